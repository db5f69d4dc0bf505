"""A VMAS environment whose worlds can be seeded, reset and paused separately.

VMAS has one random state for all its environments in a process, and steps all worlds together.
This module works round both, without changing what any one world does.
"""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import torch
import vmas
from vmas.simulator.core import Agent
from vmas.simulator.environment import Environment
from vmas.simulator.environment.environment import local_seed
from vmas.simulator.scenario import BaseScenario

from hierwrap.core.errors import InputError, check_choice
from hierwrap.envs.vmas.scatter import HasBatchedLayout, Scatter

RandomState = list[object]
"""The states of torch's, numpy's and Python's generators, in the order that VMAS keeps them."""


class Readings(NamedTuple):
    """An observation and an info for each agent. Every tensor has a row for each world."""

    obs: list[torch.Tensor]
    infos: list[dict[str, torch.Tensor]]


class Simulator:
    """A VMAS environment with a private random state, and a seed for each world.

    Args:
        scenario: The name of a scenario (a task) that comes with VMAS, or an instance.
        num_envs: The number of worlds.
        device: Where the physics runs.
        continuous: Whether actions are forces. Otherwise they are discrete.
        **arguments: Passed to the scenario.
    """

    def __init__(
        self,
        scenario: str | BaseScenario,
        num_envs: int,
        device: torch.device,
        continuous: bool,
        **arguments: Any,
    ) -> None:
        if isinstance(scenario, str):
            check_choice("VMAS scenario", scenario, vmas.scenarios + vmas.mpe_scenarios)
        self.device = device
        self._world_rngs = [np.random.default_rng() for _ in range(num_envs)]
        self._seed(random.SystemRandom().getrandbits(32))

        with self._private_random_state(), warnings.catch_warnings():
            # VMAS only warns of an argument that the scenario does not take.
            warnings.filterwarnings("error", "Scenario kwargs")
            try:
                self.env = vmas.make_env(
                    scenario,
                    num_envs,
                    device,
                    continuous_actions=continuous,
                    clamp_actions=True,
                    terminated_truncated=True,
                    **arguments,
                )
            except UserWarning as warning:
                raise InputError(f"{warning} Check them against VMAS's scenario.") from None
        self.scenario = self.env.scenario
        self.world = self.env.world
        self._has_batched_layout = isinstance(self.scenario, HasBatchedLayout)

        # A silent agent has no communication action, and u_noise is noise on its force, u.
        action_is_one_force = all(
            agent.silent and not agent.action.u_noise for agent in self.env.agents
        )
        if action_is_one_force and not continuous:
            self.env._set_action = _ForceTable(self.env)

    def __getstate__(self) -> bytes:
        # VMAS's entities hold lambdas, and its scenarios' classes are in no importable module.
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def reset(self, worlds: np.ndarray, seed: int | None) -> Readings:
        """Reset the worlds in a mask, world ``i`` with ``seed + i``, and observe all worlds."""
        indices = np.flatnonzero(worlds)
        if seed is not None:
            # A list of seeds, such as [1, 0], can make this base negative for a later world.
            self._seed(seed % 2**64)
            for world in indices.tolist():
                self._world_rngs[world] = np.random.default_rng(seed + world)
        seeds = [int(self._world_rngs[world].integers(2**32)) for world in indices.tolist()]

        with self._private_random_state() as state:
            if seeds and self._has_batched_layout:
                self.world.reset(None if worlds.all() else indices)
                # This places the entities of all these worlds in one call. A Scatter draws each
                # world's random points from that world's seed alone.
                self.scenario.lay_out(indices, Scatter(seeds))
            else:
                for world, layout_seed in zip(indices.tolist(), seeds, strict=True):
                    self._reset_one(world, layout_seed, state)
            obs, infos = self.env.get_from_scenario(
                get_observations=True, get_rewards=False, get_infos=True, get_dones=False
            )
        return Readings(obs, infos)

    def step(
        self, actions: list[torch.Tensor], worlds: np.ndarray | None = None
    ) -> tuple[Readings, torch.Tensor, torch.Tensor]:
        """Step all worlds, or only those in the mask ``worlds``.

        Args:
            actions: ``[worlds, action features]`` for each agent.
            worlds: A boolean mask. The worlds outside it stay as they are, with no reward and no
                termination.

        Returns:
            The readings, the rewards ``[worlds, agents]``, and ``terminated`` ``[worlds]``.
        """
        paused = None if worlds is None else ~worlds
        with self._private_random_state(), self._pausing(paused):
            obs, agent_rewards, terminated, _, infos = self.env.step(actions)
        # Some scenarios give each agent's rewards as [worlds, 1].
        rewards = torch.stack(agent_rewards, dim=1).flatten(1)
        if worlds is None:
            return Readings(obs, infos), rewards, terminated

        # VMAS observed the paused worlds before they were put back. Resetting none observes again.
        readings = self.reset(np.zeros_like(worlds), seed=None)
        moved = torch.as_tensor(worlds, device=self.device)
        return readings, rewards * moved[:, None], terminated & moved

    def _seed(self, seed: int) -> None:
        """Seed what the worlds share: the draws that a scenario makes during a step."""
        self._cuda_seeds = np.random.default_rng(seed)
        self._random_state: RandomState = [
            torch.Generator().manual_seed(seed).get_state(),
            np.random.RandomState(seed % 2**32).get_state(),
            random.Random(int(seed)).getstate(),
        ]

    def _reset_one(self, world: int, seed: int, state: RandomState) -> None:
        """Let the scenario lay out one world, with torch seeded for that world alone."""
        state[0] = torch.Generator().manual_seed(seed).get_state()  # torch's state comes first
        for generator in _cuda_generators(self.device):
            generator.manual_seed(seed)
        with local_seed(state):
            self.world.reset(world)
            self.scenario.reset_world_at(world)

    @contextmanager
    def _private_random_state(self) -> Iterator[RandomState]:
        """Make VMAS draw from this simulator's random state, and restore the global one after.

        VMAS loads the generators from one class-level list around each of its calls, so that list's
        contents are swapped. VMAS ignores CUDA's generator, which is therefore seeded here.
        """
        shared = Environment.vmas_random_state
        saved = list(shared)
        shared[:] = self._random_state
        saved_cuda = {}
        for generator in _cuda_generators(self.device):
            saved_cuda[generator] = generator.get_state()
            generator.manual_seed(int(self._cuda_seeds.integers(2**63)))
        try:
            yield shared
        finally:
            self._random_state = list(shared)
            shared[:] = saved
            for generator, state in saved_cuda.items():
                generator.set_state(state)

    @contextmanager
    def _pausing(self, worlds: np.ndarray | None) -> Iterator[None]:
        """Undo a step in the worlds of a mask, by restoring their rows of every batched tensor."""
        if worlds is None:
            yield
            return

        entities = self.world.entities
        holders = [self.scenario, *entities, *(entity.state for entity in entities)]
        saved = []
        for holder in holders:
            for name, value in vars(holder).items():
                # A tensor is taken to be batched if it has a row for each world.
                if isinstance(value, torch.Tensor) and value.shape[:1] == worlds.shape:
                    saved.append((holder, name, value[worlds].clone()))
        yield
        for holder, name, rows in saved:
            # A step may have replaced the tensor, so it is looked up again.
            vars(holder)[name][worlds] = rows


class _ForceTable:
    """Replaces VMAS's conversion of a discrete action to a force, which takes a third of a step.

    The table is filled by running that conversion once for each agent and action.
    """

    def __init__(self, env: Environment) -> None:
        self._forces: dict[str, torch.Tensor] = {}
        for agent in env.agents:
            forces = []
            for action in range(env.get_agent_action_space(agent).n):
                env._set_action(torch.full((env.num_envs, 1), action, device=env.device), agent)
                forces.append(agent.action.u[0])
            self._forces[agent.name] = torch.stack(forces)
            agent.action.u = torch.zeros_like(agent.action.u)

    def __call__(self, actions: torch.Tensor, agent: Agent) -> None:
        """Set an agent's force in every world, from its ``[worlds, 1]`` discrete actions."""
        agent.action.u = self._forces[agent.name].index_select(0, actions[:, 0].long())


def _cuda_generators(device: torch.device) -> list[torch.Generator]:
    """Return the default generator of a CUDA device, or none for any other device."""
    if device.type != "cuda":
        return []
    return [torch.cuda.default_generators[device.index]]
