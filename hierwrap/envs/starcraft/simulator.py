"""MOSMAC's navigation task without the game: the flat environment of ``HierTerrain-v0``.

MOSMAC is a multi-objective variant of SMAC, the StarCraft Multi-Agent Challenge. This simulator has
MOSMAC's actions, observations and rewards, simple collisions, and no enemies. A *course* is the
graph of a start, waypoints and a goal. A *route* is the part of one path through it that a team has
yet to travel, and the team's *target* is the first point of its route.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch

from hierwrap.core.arrays import Array, Tree, to_numpy
from hierwrap.envs.spatial.survey import length_of
from hierwrap.envs.starcraft import features
from hierwrap.envs.starcraft.courses import ARRIVAL_RADIUS, draw_course
from hierwrap.envs.starcraft.field import Field, FieldSettings, StepResult
from hierwrap.envs.starcraft.maps import Terrain
from hierwrap.envs.starcraft.motion import MOVE_AMOUNT, action_masks, move, replace_masked, spawn
from hierwrap.envs.starcraft.occupancy import OccupancyGrids
from hierwrap.envs.starcraft.shortest_paths import ExploredMaps
from hierwrap.wrappers.batched import Info

STRIDE = 8 * MOVE_AMOUNT
"""How far away a subgoal that names a direction lies: eight moves, as in the method L2M2."""

_STATE_FEATURES_PER_UNIT = 4


class TerrainWorlds(Field):
    """Teams that must gather at each waypoint in turn, and then at the goal.

    Args:
        terrains: Maps of one size. Each episode draws one from its world's seed.
        speed: How far a unit moves in a step.
    """

    def __init__(
        self,
        terrains: Sequence[Terrain],
        num_envs: int,
        n_agents: int,
        speed: float,
        device: str,
        settings: FieldSettings,
    ) -> None:
        super().__init__(
            num_envs, n_agents, n_enemies=0, stride=STRIDE, device=device, settings=settings
        )
        self.grids = OccupancyGrids(terrains, num_envs)
        self.speed = speed
        self._set_spaces(features.observation_size(n_agents), _STATE_FEATURES_PER_UNIT * n_agents)
        self._spawn_positions = self.positions.copy()
        # With either setting, the planner's distances follow the shortest path over a map. A coarse
        # map shows the whole terrain, so it replaces the map of what the team has seen so far.
        if settings.explored_map and not settings.coarse_map:
            self.explored = ExploredMaps(self.grids)

    @property
    def command_features(self) -> slice:
        """The features of the flat observation that point at the team's current target."""
        return features.COMMAND_FEATURES

    @property
    def fingerprint(self) -> str:
        """A digest of the maps' cliffs and points, so that a resumed run notices a changed file."""
        contents = []
        for terrain in self.grids.terrains:
            cliffs = (terrain.cliffs.shape, terrain.cliffs.tobytes())
            contents.append((*cliffs, terrain.start, terrain.target, terrain.waypoints))
        return hashlib.sha256(repr(contents).encode()).hexdigest()[:16]

    def reset(self, worlds: np.ndarray, seed: int | None) -> tuple[Tree, Info]:
        """Reset the worlds in the boolean mask ``worlds``, and observe all worlds."""
        for world in np.flatnonzero(worlds).tolist():
            rng = self._seeded_rng(world, seed)
            self.grids.map_of_world[world] = rng.integers(len(self.grids.terrains))
            # The course has a separate generator, so that waypoints do not change the spawns.
            course_rng = np.random.default_rng(rng.integers(2**63))
            course = draw_course(self.grids.terrain(world), self.settings.waypoints, course_rng)
            start = np.array(course.points[0])
            self.positions[world] = spawn(self.grids, world, start, len(self.agents), rng)
            self._spawn_positions[world] = self.positions[world]
            self._start_course(world, course)
        self.masks = action_masks(self.grids, self.positions)
        return self._reset_result()

    def step(self, actions: Array, worlds: np.ndarray | None = None) -> StepResult:
        """Play ``[worlds, agents]`` actions in all worlds, or in those of the mask ``worlds``."""
        moving = np.arange(self.num_envs) if worlds is None else np.flatnonzero(worlds)
        requested = to_numpy(actions).astype(np.intp)
        played = replace_masked(requested, self.masks)

        before = self._distances_from(self.positions)
        self.positions[moving] = move(
            self.grids, moving, self.positions[moving], played[moving], self.speed
        )
        self.masks = action_masks(self.grids, self.positions)
        after = self._distances_from(self.positions)
        at_start = self._distances_from(self._spawn_positions)

        has_arrived = (after[moving] < ARRIVAL_RADIUS).all(axis=1)
        won = self._advance_routes(moving[has_arrived])
        team_rewards = features.team_reward(before, after, at_start, won).astype(np.float32)
        rewards = team_rewards[:, None].repeat(len(self.agents), axis=1)
        info = {"is_success": won, "battle_won": won, "action_masked": played != requested}
        return self._step_result(rewards, terminated=won, truncated=np.zeros_like(won), info=info)

    def state(self) -> torch.Tensor:
        """Return SMAC's state, ``[worlds, agents * 4]``.

        It holds each unit's health, weapon cooldown, and x and y offset from the map's centre.
        """
        units = np.zeros((*self.alive.shape, _STATE_FEATURES_PER_UNIT), np.float32)
        units[..., 0] = 1  # Nobody fights, so health stays full and the cooldown stays 0.
        units[..., 2:] = self.positions / self.grids.size - 0.5
        return self._to_tensors(units.reshape(self.num_envs, -1))

    def flat_observations(self) -> np.ndarray:
        return features.observe(self.grids, self.positions, self.masks, self.targets)

    def _distances_from(self, positions: np.ndarray) -> np.ndarray:
        """Return ``[worlds, agents]``: the distance from each position to its world's target."""
        return length_of(positions - self.targets[:, None])

    def _advance_routes(self, arrived: np.ndarray) -> np.ndarray:
        """Give each team that has arrived its next target, and return the mask of won worlds.

        Args:
            arrived: The indices of the worlds whose teams have reached their targets.
        """
        won = np.zeros(self.num_envs, bool)
        self.must_replan[:] = False
        for world in arrived.tolist():
            if len(self.routes[world]) == 1:
                won[world] = True
            else:
                self._pass_waypoint(world)
        return won
