"""A VMAS environment whose worlds can be seeded, reset and stepped one by one."""

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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
        self._random_state = _random_state(random.SystemRandom().getrandbits(32))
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

    def reset(self, worlds: np.ndarray, seed: int | None) -> list[torch.Tensor]:
        """Reset the worlds in a mask, each from its own generator, and return all observations."""
        chosen = np.flatnonzero(worlds)
        if seed is not None:
            self._random_state = _random_state(seed)
            for world in chosen.tolist():
                self._rngs[world] = np.random.default_rng(seed + world)
        seeds = [int(self._rngs[world].integers(2**32)) for world in chosen.tolist()]
        with self._own_random_state() as state:
            if seeds and hasattr(self.scenario, "lay_out"):
                self.world.reset(None if worlds.all() else chosen)
                self.scenario.lay_out(chosen, Scatter(seeds))
            else:
                self._reset_in_turn(dict(zip(chosen.tolist(), seeds, strict=True)), state)
            return self.env.get_from_scenario(True, False, False, False)[0]

    def step(self, actions: list[torch.Tensor], worlds: np.ndarray | None = None) -> list[Any]:
        """Return observations, rewards and terminations. Worlds outside the mask stay put."""
        with self._own_random_state(), self._frozen(None if worlds is None else ~worlds):
            obs, rewards, terminated, _, _ = self.env.step(actions)
        if worlds is None:
            return [obs, rewards, terminated]
        moved = torch.as_tensor(worlds, device=self.env.device)
        obs = self.reset(np.zeros_like(worlds), None)
        return [obs, [reward * moved for reward in rewards], terminated & moved]

    def _reset_in_turn(self, seeds: dict[int, int], state: list[Any]) -> None:
        for world, seed in seeds.items():
            state[0] = torch.Generator().manual_seed(seed).get_state()
            with local_seed(state):
                self.world.reset(world)
                self.scenario.reset_world_at(world)

    @contextmanager
    def _own_random_state(self) -> Iterator[list[Any]]:
        """Lend our state to the one list that VMAS swaps in around each of its calls."""
        shared = Environment.vmas_random_state
        theirs, shared[:] = shared[:], self._random_state
        try:
            yield shared
        finally:
            self._random_state, shared[:] = shared[:], theirs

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


def _random_state(seed: int) -> list[Any]:
    return [
        torch.Generator().manual_seed(seed).get_state(),
        np.random.RandomState(seed % 2**32).get_state(),
        random.Random(int(seed)).getstate(),
    ]
