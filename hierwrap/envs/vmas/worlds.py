"""Any VMAS scenario as a batched environment on a plane, ready for ``BatchedSubgoalWrapper``."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from vmas.simulator.core import Entity, Landmark, Sphere
from vmas.simulator.environment import Environment
from vmas.simulator.scenario import BaseScenario

from hierwrap.core.arrays import Array, map_tree, to_numpy
from hierwrap.core.errors import InputError, check_choice, check_count
from hierwrap.envs.spatial.canvas import Canvas
from hierwrap.envs.spatial.survey import SpatialScene
from hierwrap.envs.spatial.worlds import PlaneWorlds
from hierwrap.envs.vmas.obstacles import VmasObstacles
from hierwrap.envs.vmas.simulator import Readings, Simulator
from hierwrap.wrappers.batched import Info

# The stride is the distance from an agent to its subgoal. A force of 1 moves an agent 0.04 a step
# at top speed, and the planner of the L2M2 paper sets its subgoals eight such steps away.
_STRIDE_AT_FULL_FORCE = 0.32
_MAX_ENTITIES = 1000
_DEFAULT_RADIUS = 0.05  # for drawing an agent or a goal that is not round
_GOAL_COLOUR = "#8fd694"


def _ball_is_at_goal(scenario: BaseScenario) -> torch.Tensor:
    return (scenario.ball.state.pos - scenario.goal.state.pos).norm(dim=1) <= 0.01


# VMAS reports only that an episode has ended. These two tables say whether that is a success.
_ENDS_ONLY_IN_SUCCESS = {
    "dispersion",
    "dropout",
    "joint_passage",
    "joint_passage_size",
    "navigation",
    "passage",
    "reverse_transport",
    "transport",
}
_IS_SUCCESS_AT_END: dict[str, Callable[[BaseScenario], torch.Tensor]] = {
    "balance": lambda scenario: ~scenario.on_the_ground,
    "ball_passage": _ball_is_at_goal,
    "buzz_wire": lambda scenario: ~scenario.collided,
    "football": lambda scenario: scenario._sparse_reward_blue > 0,
}


class VmasWorlds(PlaneWorlds):
    """The worlds of one scenario, whose agents must all have the same actions.

    An observation that is shorter than another agent's is padded with zeros.

    Args:
        scenario: The name of a stock scenario (one that comes with VMAS),
            or an instance of one of hierwrap's.
        num_envs, device, render_mode: As for ``PlaneWorlds``.
        continuous: Whether actions are forces, or else discrete.
        arguments: Passed to the scenario.
        goal: The name of the landmark that all agents head for. The default is an agent's ``goal``
            attribute, or else the landmark named "goal", or else the first.

    Attributes:
        goal_indices: For each agent, the index of its goal among the world's landmarks. It is
            empty if the world has no landmark.
    """

    scene_type = SpatialScene

    def __init__(
        self,
        scenario: str | BaseScenario,
        num_envs: int,
        device: str,
        continuous: bool,
        render_mode: str | None,
        arguments: dict[str, Any],
        goal: str | None = None,
    ) -> None:
        # Sizes are checked before VMAS allocates anything.
        for name, count in arguments.items():
            if name.startswith(("n_", "num_")) and isinstance(count, int):
                check_count(name, count, least=0, most=_MAX_ENTITIES)
        n_agents = arguments.get("n_agents", getattr(scenario, "n_agents", 1))
        super().__init__(num_envs, n_agents, device, render_mode)

        self.simulator = Simulator(scenario, num_envs, self.device, continuous, **arguments)
        self._stock_name = scenario if isinstance(scenario, str) else None
        env = self.simulator.env
        self.agents = [agent.name for agent in env.agents]
        self.agent_radius = _radius_of(env.agents[0])

        self.observation_space, self.action_space = _spaces(env)
        self._obs_size = gym.spaces.flatdim(self.observation_space)
        state_size = len(self.agents) * self._obs_size
        self.state_space = gym.spaces.Box(-np.inf, np.inf, (state_size,), np.float32)

        # VMAS multiplies an action by u_multiplier to get the force.
        force = float(np.max(env.agents[0].action.u_multiplier))
        self.stride = _STRIDE_AT_FULL_FORCE * force
        self.obstacles = VmasObstacles(self.simulator, self.stride)
        self.goal_indices = _goal_indices(env, goal)

    def reset(self, worlds: np.ndarray, seed: int | None) -> tuple[torch.Tensor, Info]:
        """Reset the worlds in the boolean mask ``worlds``, and return all worlds' observations."""
        self._store(self.simulator.reset(worlds, seed))
        self._landmarks = self.landmarks()
        won = torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)
        return self._obs, self._info_with_success(won)

    def step(
        self, actions: Array, worlds: np.ndarray | None = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor, Info]:
        """Step all worlds, or only those in the boolean mask ``worlds``.

        Args:
            actions: Forces ``[worlds, agents, features]``, or integers ``[worlds, agents]``.

        Returns:
            The observations ``[worlds, agents, features]``, the rewards ``[worlds, agents]``,
            ``terminated`` and ``truncated`` (always false), each ``[worlds]``, and the info.
        """
        actions = torch.as_tensor(actions, device=self.device)
        agent_actions = actions.reshape(self.num_envs, len(self.agents), -1).unbind(1)
        readings, rewards, terminated = self.simulator.step(list(agent_actions), worlds)
        self._store(readings)

        won = terminated.clone()
        if self._stock_name is not None:
            # Only a stock scenario has landmarks that move, or can end in failure.
            self._landmarks = self.landmarks()
            if self._stock_name in _IS_SUCCESS_AT_END:
                won &= _IS_SUCCESS_AT_END[self._stock_name](self.simulator.scenario)
        truncated = torch.zeros_like(terminated)
        return self._obs, rewards, terminated, truncated, self._info_with_success(won)

    def state(self) -> torch.Tensor:
        """Return ``[worlds, agents × features]``: all observations, side by side."""
        return self._obs.flatten(1)

    def scene(self, obs: torch.Tensor, info: Info) -> SpatialScene:
        """Return the observations, with the positions of the agents and of their landmarks."""
        return self.scene_type(
            obs,
            self._info,
            present=np.ones((self.num_envs, len(self.agents)), bool),
            positions=positions_of(self.simulator.env.agents),
            landmarks=self._landmarks,
            stride=self.stride,
            obstacles=self.obstacles,
        )

    def landmarks(self) -> dict[str, np.ndarray]:
        """Return the points that the planner is shown, by name, each ``[worlds, agents, 2]``."""
        # Of all the landmarks in VMAS's sense, which include walls, only the goals are shown.
        if not self.goal_indices:
            return {}
        return {"goal": positions_of(self._goals())}

    def steer(self, offsets: torch.Tensor) -> torch.Tensor:
        """A scripted executor: return the actions that push each agent towards its subgoal.

        Args:
            offsets: ``[..., 2]``, the vector from each agent to its subgoal.

        Returns:
            Forces ``[..., 2]`` whose larger component is ±1, or discrete actions ``[...]``.
        """
        largest = offsets.abs().amax(-1, keepdim=True).clamp(min=1e-6)
        force = offsets / largest
        if isinstance(self.action_space, gym.spaces.Box):
            return force
        # A discrete action has one base-3 digit for each axis: 0 rests, 1 is back and 2 forward.
        # The threshold is about tan(22.5°), which picks the nearest of the eight directions.
        is_back = force < -0.4
        is_forward = force > 0.4
        digits = is_back * 1 + is_forward * 2
        return digits[..., 0] * 3 + digits[..., 1]

    def backdrop(self, world: int) -> Canvas:
        """Return a picture of a world's obstacles and goals, without its agents."""
        edge = 1.1 * self.obstacles.half_width
        canvas = Canvas(-edge, edge)
        self.obstacles.draw(canvas, world)
        for goal in self._goals():
            canvas.disc(to_numpy(goal.state.pos[world]), _radius_of(goal), _GOAL_COLOUR)
        return canvas

    def _goals(self) -> list[Landmark]:
        return [self.simulator.world.landmarks[index] for index in self.goal_indices]

    def _store(self, readings: Readings) -> None:
        """Stack the agents' observations and infos, as ``[worlds, agents, ...]``."""
        padded = []
        for obs in readings.obs:
            missing = self._obs_size - obs.shape[1]
            padded.append(torch.nn.functional.pad(obs, (0, missing)) if missing > 0 else obs)
        self._obs = torch.stack(padded, dim=1)
        self._info = map_tree(lambda *values: torch.stack(values, dim=1), *readings.infos)

    def _info_with_success(self, won: torch.Tensor) -> Info:
        if self._can_succeed():
            return self._info | {"is_success": won}
        return self._info

    def _can_succeed(self) -> bool:
        """Return false for a scenario that never ends, or ends only in failure."""
        name = self._stock_name
        if name == "give_way":
            return self.simulator.scenario.done_on_completion
        if name == "discovery":
            return not self.simulator.scenario.targets_respawn
        return name is None or name in _ENDS_ONLY_IN_SUCCESS or name in _IS_SUCCESS_AT_END


def positions_of(entities: Sequence[Entity]) -> np.ndarray:
    """Return ``[worlds, entities, 2]``."""
    return to_numpy(torch.stack([entity.state.pos for entity in entities], dim=1))


def _radius_of(entity: Entity) -> float:
    return entity.shape.radius if isinstance(entity.shape, Sphere) else _DEFAULT_RADIUS


def _spaces(env: Environment) -> tuple[gym.Space, gym.Space]:
    """Return one agent's observation and action spaces. VMAS's are those of the old ``gym``."""
    shapes = [space.shape for space in env.observation_space]
    actions = env.action_space[0]
    observes_dicts = None in shapes
    if observes_dicts or any(space != actions for space in env.action_space):
        raise InputError(
            "This scenario's agents differ in their actions, or observe dicts. "
            "Give it to ParallelSubgoalWrapper as a PettingZoo environment."
        )
    observation_space = gym.spaces.Box(-np.inf, np.inf, max(shapes), np.float32)
    if env.continuous_actions:
        return observation_space, gym.spaces.Box(actions.low, actions.high)
    return observation_space, gym.spaces.Discrete(actions.n)


def _goal_indices(env: Environment, goal_name: str | None) -> list[int]:
    """Return the index of each agent's goal among the landmarks, as ``VmasWorlds`` describes."""
    landmarks = env.world.landmarks
    names = [landmark.name for landmark in landmarks]
    if goal_name is not None:
        check_choice("landmark", goal_name, names)
        return [names.index(goal_name) for _ in env.agents]
    if not landmarks:
        return []

    default = names.index("goal") if "goal" in names else 0
    indices = []
    for agent in env.agents:
        goal = getattr(agent, "goal", None)
        indices.append(landmarks.index(goal) if goal in landmarks else default)
    return indices
