"""MOSMAC's navigation task without the game."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from hierwrap.core.arrays import Array, Tree, to_numpy
from hierwrap.envs.starcraft import features
from hierwrap.envs.starcraft.coarse_map import ExploredMaps
from hierwrap.envs.starcraft.courses import ARRIVAL_RADIUS, draw_course
from hierwrap.envs.starcraft.field import Field, FieldSettings
from hierwrap.envs.starcraft.ground import Ground
from hierwrap.envs.starcraft.maps import Terrain
from hierwrap.envs.starcraft.motion import MOVE_AMOUNT, action_masks, allowed, move, spawn

STRIDE = 8 * MOVE_AMOUNT
"""L2M2's planner moves eight times as far as a unit."""


class TerrainWorlds(Field):
    """Each episode is played on one of the terrains, drawn from the world's seed."""

    command_features = features.COMMAND

    def __init__(
        self,
        terrains: Sequence[Terrain],
        worlds: int,
        agents: int,
        speed: float,
        device: str,
        settings: FieldSettings,
    ) -> None:
        super().__init__(worlds, agents, 0, STRIDE, device, settings)
        self.ground, self.speed = Ground(terrains, worlds), speed
        self._set_spaces(features.observation_size(agents), state=4 * agents)
        self._starts = self.positions.copy()
        if settings.explored_map and not settings.coarse_map:
            self.explored = ExploredMaps(self.ground)

    @property
    def fingerprint(self) -> str:
        """A digest of the maps and their trips, so that a run notices a changed file."""
        contents = [
            (t.cliffs.shape, t.cliffs.tobytes(), t.start, t.target, t.waypoints)
            for t in self.ground.terrains
        ]
        return hashlib.sha256(repr(contents).encode()).hexdigest()[:16]

    def reset(self, worlds: np.ndarray, seed: int | None) -> tuple[Tree, dict[str, Any]]:
        for world in np.flatnonzero(worlds).tolist():
            rng = self._generator(world, seed)
            self.ground.chosen[world] = rng.integers(len(self.ground.terrains))
            # The course has a generator to itself, so that waypoints do not change the spawns.
            course_rng = np.random.default_rng(rng.integers(2**63))
            course = draw_course(self.ground.terrain(world), self.settings.waypoints, course_rng)
            start = np.array(course.points[0])
            self.positions[world] = spawn(self.ground, world, start, len(self.agents), rng)
            self._starts[world] = self.positions[world]
            self._start_course(world, course)
        self.masks = action_masks(self.ground, self.positions)
        return self._observe(), self._tensors({"is_success": np.zeros(self.num_envs, bool)})

    def step(self, actions: Array, worlds: np.ndarray | None = None) -> tuple[Any, ...]:
        moving = np.arange(self.num_envs) if worlds is None else np.flatnonzero(worlds)
        wanted = to_numpy(actions).astype(np.intp)
        played = allowed(wanted, self.masks)
        before = self._distances(self.positions)
        self.positions[moving] = move(
            self.ground, moving, self.positions[moving], played[moving], self.speed
        )
        self.masks = action_masks(self.ground, self.positions)
        after, at_start = self._distances(self.positions), self._distances(self._starts)
        won = self._pass_targets(moving[(after[moving] < ARRIVAL_RADIUS).all(axis=1)])
        reward = features.team_reward(before, after, at_start, won).astype(np.float32)
        outcome = reward[:, None].repeat(len(self.agents), axis=1), won, np.zeros_like(won)
        info = {"is_success": won, "battle_won": won, "action_masked": played != wanted}
        return self._observe(), *map(self._tensors, outcome), self._tensors(info)

    def state(self) -> torch.Tensor:
        """Return SMAC's state: each unit's health, weapon cooldown, and offset from the centre."""
        units = np.zeros((*self.alive.shape, 4), np.float32)
        units[..., 0], units[..., 2:] = 1, self.positions / self.ground.size - 0.5
        return self._tensors(units.reshape(self.num_envs, -1))

    def _observations(self) -> np.ndarray:
        return features.observe(self.ground, self.positions, self.masks, self.targets)

    def _distances(self, positions: np.ndarray) -> np.ndarray:
        offsets = positions - self.targets[:, None]
        return np.hypot(offsets[..., 0], offsets[..., 1])

    def _pass_targets(self, arrived: np.ndarray) -> np.ndarray:
        """Send teams that have gathered on to their next waypoint. Return those at the goal."""
        won = np.zeros(self.num_envs, bool)
        self.must_replan[:] = False
        for world in arrived.tolist():
            if len(self.routes[world]) == 1:
                won[world] = True
            else:
                self._pass_waypoint(world)
        return won
