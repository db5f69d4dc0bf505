"""Any VMAS scenario as a flat batched environment on a plane."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from vmas.simulator.scenario import BaseScenario

from hierwrap.core.arrays import Array, map_tree, to_numpy
from hierwrap.core.errors import InputError, check_choice, check_count
from hierwrap.envs.spatial.canvas import Canvas
from hierwrap.envs.spatial.survey import SpatialScene
from hierwrap.envs.spatial.worlds import PlaneWorlds
from hierwrap.envs.vmas.obstacles import Obstacles
from hierwrap.envs.vmas.simulator import Simulator

# A full force moves an agent 0.04 a step at top speed. L2M2's planner moves eight times as far.
_STRIDE_AT_FULL_FORCE = 0.32
_MAX_ENTITIES = 1000

# These stock scenarios also end when the team fails. Each function tells the wins among the ends.
_WON: dict[Any, Callable[[Any], Any]] = {
    "balance": lambda scenario: ~scenario.on_the_ground,
    "ball_passage": lambda s: (s.ball.state.pos - s.goal.state.pos).norm(dim=1) <= 0.01,
    "buzz_wire": lambda scenario: ~scenario.collided,
    "football": lambda scenario: scenario._sparse_reward_blue > 0,
}
# These end only when the team wins. The other stock scenarios never end, or only in failure.
_ENDS_IN_A_WIN = {
    *("dispersion", "dropout", "joint_passage", "joint_passage_size", "navigation", "passage"),
    *("reverse_transport", "transport"),
}


class VmasWorlds(PlaneWorlds):
    """A scenario's agents, which must have the same actions. Short observations end in zeros.

    Args:
        goal: The name of the landmark that all agents head for. The default is an agent's ``goal``
            attribute, or else the landmark named "goal", or else the first.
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
        for name, count in arguments.items():
            if name.startswith(("n_", "num_")) and isinstance(count, int):
                check_count(name, count, least=0, most=_MAX_ENTITIES)
        n_agents = arguments.get("n_agents", getattr(scenario, "n_agents", 1))
        super().__init__(num_envs, n_agents, device, render_mode)
        self.simulator = Simulator(scenario, num_envs, self.device, continuous, **arguments)
        self._name = scenario if isinstance(scenario, str) else None
        env = self.simulator.env
        self.agents = [agent.name for agent in env.agents]
        self.agent_radius = getattr(env.agents[0].shape, "radius", 0.05)
        self.observation_space, self.action_space = _spaces(env)
        self._features = gym.spaces.flatdim(self.observation_space)
        size = len(self.agents) * self._features
        self.state_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)
        self.stride = _STRIDE_AT_FULL_FORCE * float(np.max(env.agents[0].action.u_multiplier))
        self.ground = Obstacles(self.simulator, self.stride)
        self.goals = _goal_indices(env, goal)
        """For each agent, an index into the world's landmarks. Empty if it has none."""

    def reset(self, worlds: np.ndarray, seed: int | None) -> tuple[torch.Tensor, dict[str, Any]]:
        self._observe(*self.simulator.reset(worlds, seed))
        self._landmarks = self.landmarks()
        return self._obs, self._with_success(torch.zeros_like(self._obs[:, 0, 0], dtype=torch.bool))

    def step(self, actions: Array, worlds: np.ndarray | None = None) -> tuple[Any, ...]:
        actions = torch.as_tensor(actions, device=self.device)
        rows = actions.reshape(self.num_envs, len(self.agents), -1).unbind(1)
        obs, infos, rewards, ended = self.simulator.step(list(rows), worlds)
        self._observe(obs, infos)
        if self._name is not None:  # in our own scenarios, landmarks stand still
            self._landmarks = self.landmarks()
        won = ended.clone()
        if self._name in _WON:
            won &= _WON[self._name](self.simulator.scenario)
        return self._obs, rewards, ended, torch.zeros_like(ended), self._with_success(won)

    def state(self) -> torch.Tensor:
        return self._obs.flatten(1)

    def scene(self, obs: torch.Tensor, info: dict[str, Any]) -> SpatialScene:
        present = np.ones((self.num_envs, len(self.agents)), bool)
        positions = positions_of(self.simulator.env.agents)
        return self.scene_type(
            obs, self._info, present, positions, self._landmarks, self.stride, self.ground
        )

    def landmarks(self) -> dict[str, np.ndarray]:
        """Return the points that the planner is shown, by name: ``[world, agent, 2]``."""
        goals = [self.simulator.world.landmarks[index] for index in self.goals]
        return {"goal": positions_of(goals)} if goals else {}

    def steer(self, offsets: torch.Tensor) -> torch.Tensor:
        """Return the actions that push each agent along an offset: a scripted executor."""
        push = offsets / offsets.abs().amax(-1, keepdim=True).clamp(min=1e-6)
        if isinstance(self.action_space, gym.spaces.Box):
            return push
        axes = (push < -0.4) * 1 + (push > 0.4) * 2
        return axes[..., 0] * 3 + axes[..., 1]

    def backdrop(self, world: int) -> Canvas:
        edge = 1.1 * self.ground.half_width
        canvas = Canvas(-edge, edge)
        self.ground.draw(canvas, world)
        for goal in [self.simulator.world.landmarks[index] for index in self.goals]:
            radius = getattr(goal.shape, "radius", 0.05)
            canvas.disc(to_numpy(goal.state.pos[world]), radius, "#8fd694")
        return canvas

    def _with_success(self, won: torch.Tensor) -> dict[str, Any]:
        """Return the info, with ``is_success`` if it is known that this scenario ends in a win."""
        scenario = self.simulator.scenario
        can_be_won = (
            self._name is None
            or self._name in _ENDS_IN_A_WIN | _WON.keys()
            or (self._name == "give_way" and scenario.done_on_completion)
            or (self._name == "discovery" and not scenario.targets_respawn)
        )
        return self._info | {"is_success": won} if can_be_won else self._info

    def _observe(self, obs: list[torch.Tensor], infos: list[dict[str, Any]]) -> None:
        """Stack the agents' observations and infos, as ``[world, agent, ...]``."""
        if any(own.shape[1] < self._features for own in obs):
            obs = [torch.nn.functional.pad(own, (0, self._features - own.shape[1])) for own in obs]
        self._obs = torch.stack(obs, dim=1)
        self._info = map_tree(lambda *values: torch.stack(values, dim=1), *infos)


def positions_of(entities: list[Any]) -> np.ndarray:
    """Return ``[world, entity, 2]``."""
    return to_numpy(torch.stack([entity.state.pos for entity in entities], dim=1))


def _spaces(env: Any) -> tuple[gym.Space, gym.Space]:
    """Return one agent's spaces. VMAS gives them as old Gym's."""
    shapes, action = [space.shape for space in env.observation_space], env.action_space[0]
    if None in shapes or any(space != action for space in env.action_space):
        raise InputError(
            "This scenario's agents differ in their actions, or observe dicts. "
            "Give it to ParallelSubgoalWrapper as a PettingZoo environment."
        )
    observations = gym.spaces.Box(-np.inf, np.inf, max(shapes), np.float32)
    if env.continuous_actions:
        return observations, gym.spaces.Box(action.low, action.high)
    return observations, gym.spaces.Discrete(action.n)


def _goal_indices(env: Any, name: str | None) -> list[int]:
    landmarks = env.world.landmarks
    names = [landmark.name for landmark in landmarks]
    if name is not None:
        check_choice("landmark", name, names)
        return [names.index(name)] * len(env.agents)
    shared = names.index("goal") if "goal" in names else 0
    own = [getattr(agent, "goal", None) for agent in env.agents]
    return [landmarks.index(goal) if goal in landmarks else shared for goal in own if landmarks]
