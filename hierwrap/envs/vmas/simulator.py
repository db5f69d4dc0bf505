"""A VMAS environment whose worlds can be seeded, reset and stepped one by one."""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cloudpickle
import numpy as np
import torch
import vmas
from vmas.simulator.environment import Environment
from vmas.simulator.environment.environment import local_seed

from hierwrap.core.errors import InputError, check_choice
from hierwrap.envs.vmas.scatter import Scatter


class Simulator:
    """Holds a VMAS environment and random state of its own, which VMAS would share.

    A scenario that has ``lay_out(worlds, scatter)`` is reset in one go, and any other in turn.
    """

    def __init__(
        self, scenario: Any, num_envs: int, device: torch.device, continuous: bool, **arguments: Any
    ) -> None:
        if isinstance(scenario, str):
            check_choice("VMAS scenario", scenario, vmas.scenarios + vmas.mpe_scenarios)
        self._rngs = [np.random.default_rng() for _ in range(num_envs)]
        self.device = device
        self._seed(random.SystemRandom().getrandbits(32))
        with self._own_random_state(), warnings.catch_warnings():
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
        self.scenario, self.world = self.env.scenario, self.env.world
        if not continuous and all(a.silent and not a.action.u_noise for a in self.env.agents):
            self.env._set_action = _ActionTable(self.env)

    def __getstate__(self) -> bytes:
        """VMAS's entities hold lambdas, and its scenarios' classes are in no importable module."""
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def reset(self, worlds: np.ndarray, seed: int | None) -> list[Any]:
        """Reset the worlds in a mask, each from its own seed. Return all observations and infos."""
        chosen = np.flatnonzero(worlds)
        if seed is not None:
            self._seed(seed)
            for world in chosen.tolist():
                self._rngs[world] = np.random.default_rng(seed + world)
        seeds = [int(self._rngs[world].integers(2**32)) for world in chosen.tolist()]
        with self._own_random_state() as state:
            if seeds and hasattr(self.scenario, "lay_out"):
                self.world.reset(None if worlds.all() else chosen)
                self.scenario.lay_out(chosen, Scatter(seeds))
            else:
                self._reset_in_turn(dict(zip(chosen.tolist(), seeds, strict=True)), state)
            return self.env.get_from_scenario(True, False, True, False)

    def step(self, actions: list[torch.Tensor], worlds: np.ndarray | None = None) -> list[Any]:
        """Return observations, infos, rewards and terminations. Other ``worlds`` stay put."""
        with self._own_random_state(), self._frozen(None if worlds is None else ~worlds):
            obs, rewards, terminated, _, infos = self.env.step(actions)
        rewards = torch.stack(rewards, dim=1).flatten(1)  # some scenarios' are [worlds, 1]
        if worlds is None:
            return [obs, infos, rewards, terminated]
        moved = torch.as_tensor(worlds, device=self.device)
        return [
            *self.reset(np.zeros_like(worlds), None),
            rewards * moved[:, None],
            terminated & moved,
        ]

    def _seed(self, seed: int) -> None:
        self._device_seeds = np.random.default_rng(seed)
        self._random_state = [
            torch.Generator().manual_seed(seed).get_state(),
            np.random.RandomState(seed % 2**32).get_state(),
            random.Random(int(seed)).getstate(),
        ]

    def _reset_in_turn(self, seeds: dict[int, int], state: list[Any]) -> None:
        for world, seed in seeds.items():
            state[0] = torch.Generator().manual_seed(seed).get_state()
            for generator in _cuda_generators(self.device):
                generator.manual_seed(seed)
            with local_seed(state):
                self.world.reset(world)
                self.scenario.reset_world_at(world)

    @contextmanager
    def _own_random_state(self) -> Iterator[list[Any]]:
        """Lend our state to the one list that VMAS swaps in around its calls. It ignores CUDA's."""
        shared = Environment.vmas_random_state
        theirs, shared[:] = shared[:], self._random_state
        cuda_states = {
            generator: generator.get_state() for generator in _cuda_generators(self.device)
        }
        for generator in cuda_states:
            generator.manual_seed(int(self._device_seeds.integers(2**63)))
        try:
            yield shared
        finally:
            self._random_state, shared[:] = shared[:], theirs
            for generator, state in cuda_states.items():
                generator.set_state(state)

    @contextmanager
    def _frozen(self, worlds: np.ndarray | None) -> Iterator[None]:
        """Put these worlds' rows of every batched tensor back afterwards, as VMAS moves all."""
        if worlds is None:
            yield
            return
        entities = self.world.entities
        saved = [
            (owner, name, value[worlds].clone())
            for owner in (self.scenario, *entities, *(entity.state for entity in entities))
            for name, value in vars(owner).items()
            if isinstance(value, torch.Tensor) and value.shape[:1] == worlds.shape
        ]
        yield
        for owner, name, rows in saved:
            getattr(owner, name)[worlds] = rows


class _ActionTable:
    """Looks up the force of a discrete action. VMAS spends a third of a step on working it out."""

    def __init__(self, env: Environment) -> None:
        self._forces = {}
        for agent in env.agents:
            forces = []
            for action in range(env.get_agent_action_space(agent).n):
                env._set_action(torch.full((env.num_envs, 1), action, device=env.device), agent)
                forces.append(agent.action.u[0])
            self._forces[agent.name] = torch.stack(forces)
            agent.action.u = torch.zeros_like(agent.action.u)

    def __call__(self, actions: torch.Tensor, agent: Any) -> None:
        agent.action.u = self._forces[agent.name].index_select(0, actions[:, 0].long())


def _cuda_generators(device: torch.device) -> list[torch.Generator]:
    return [torch.cuda.default_generators[device.index]] if device.type == "cuda" else []
