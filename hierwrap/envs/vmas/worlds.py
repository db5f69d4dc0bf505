"""Any VMAS scenario as a flat batched environment on a plane."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from vmas.simulator.scenario import BaseScenario

from hierwrap.core.arrays import Array, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.envs.spatial.canvas import Canvas
from hierwrap.envs.spatial.survey import SpatialScene
from hierwrap.envs.spatial.worlds import PlaneWorlds
from hierwrap.envs.vmas.obstacles import Obstacles
from hierwrap.envs.vmas.simulator import Simulator

# A full force moves an agent 0.04 a step at top speed. L2M2's planner moves eight times as far.
_STRIDE_AT_FULL_FORCE = 0.32


class VmasWorlds(PlaneWorlds):
    """A scenario's agents, which must be alike. Success is the scenario's own ``done``.

    An agent's goal is its ``goal`` attribute, or else the landmark named "goal", or else the first.
    """

    def __init__(
        self,
        scenario: str | BaseScenario,
        num_envs: int,
        device: str,
        continuous: bool,
        render_mode: str | None,
        arguments: dict[str, Any],
    ) -> None:
        super().__init__(device, render_mode)
        self.simulator = simulator = Simulator(
            scenario, num_envs, self.device, continuous, **arguments
        )
        self.num_envs, self._members = num_envs, simulator.env.agents
        self.agent_radius = getattr(self._members[0].shape, "radius", 0.05)
        self.agents = [member.name for member in self._members]
        self.observation_space, self.action_space = _spaces(simulator.env)
        size = len(self.agents) * gym.spaces.flatdim(self.observation_space)
        self.state_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)
        self.stride = _STRIDE_AT_FULL_FORCE * float(np.max(self._members[0].action.u_multiplier))
        half_width = simulator.world.x_semidim or getattr(simulator.scenario, "world_spawning_x", 1)
        self.ground = Obstacles(simulator.world, half_width, self.stride)
        self._goals = [_goal_of(member, simulator.world) for member in self._members]

    def reset(self, worlds: np.ndarray, seed: int | None) -> tuple[torch.Tensor, dict[str, Any]]:
        self._obs = torch.stack(self.simulator.reset(worlds, seed), dim=1)
        return self._obs, {}

    def step(self, actions: Array, worlds: np.ndarray | None = None) -> tuple[Any, ...]:
        actions = torch.as_tensor(actions, device=self.device)
        rows = actions.reshape(self.num_envs, len(self.agents), -1).unbind(1)
        obs, rewards, won = self.simulator.step(list(rows), worlds)
        self._obs = torch.stack(obs, dim=1)
        timed_out = torch.zeros_like(won)
        return self._obs, torch.stack(rewards, dim=1), won, timed_out, {"is_success": won.clone()}

    def state(self) -> torch.Tensor:
        return self._obs.flatten(1)

    def scene(self, obs: torch.Tensor, info: dict[str, Any]) -> SpatialScene:
        present = np.ones((self.num_envs, len(self.agents)), bool)
        positions, goals = self.points(self._members), self.points(self._goals)
        return SpatialScene(obs, {}, present, positions, {"goal": goals}, self.ground, self.stride)

    def points(self, entities: list[Any]) -> Array:
        """Return positions, ``[world, entity, 2]``. On the CPU, numpy is quicker at this size."""
        points = torch.stack([entity.state.pos for entity in entities], dim=1)
        return points.numpy() if points.is_cpu else points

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
        for goal in self._goals:
            radius = getattr(goal.shape, "radius", 0.05)
            canvas.disc(to_numpy(goal.state.pos[world]), radius, "#8fd694")
        return canvas


def _spaces(env: Any) -> tuple[gym.Space, gym.Space]:
    """Return one agent's spaces. VMAS gives them as old Gym's."""
    obs, action = env.observation_space[0], env.action_space[0]
    alike = all(s == obs for s in env.observation_space) and obs.shape is not None
    if not alike or any(space != action for space in env.action_space):
        raise InputError(
            "This scenario's agents differ in their spaces. Choose one of like agents."
        )
    observations = gym.spaces.Box(-np.inf, np.inf, obs.shape, np.float32)
    if env.continuous_actions:
        return observations, gym.spaces.Box(action.low, action.high)
    return observations, gym.spaces.Discrete(action.n)


def _goal_of(agent: Any, world: Any) -> Any:
    named = [landmark for landmark in world.landmarks if landmark.name == "goal"]
    candidates = [getattr(agent, "goal", None), *named, *world.landmarks]
    for candidate in candidates:
        if hasattr(candidate, "state"):
            return candidate
    raise InputError("This scenario has no landmark to head for. Choose one that has a goal.")
