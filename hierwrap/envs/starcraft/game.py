"""The real game as a field: the flat environments of ``HierSMAC-v0`` and ``HierMOSMAC-v0``.

Each world is one upstream environment, which runs one StarCraft II process. "Upstream" is the
``smac`` or the ``mosmac`` package.

A *field* is a batch of worlds with units on a map. SMAC, the StarCraft Multi-Agent Challenge, is a
benchmark of battles. In its variant MOSMAC, a team also travels along a *course* of waypoints.
A course may fork, and a *route* lists the indices of the points that the team must still pass.

The base class, `Field`, owns the arrays that the hierarchy reads, such as ``positions`` and the
action ``masks``, and the classes here keep them current. One of them, ``must_replan``, marks the
worlds whose subgoals end because the last step passed a waypoint or brought enemies into sight.
"""

import contextlib
import io
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import torch

from hierwrap.core.arrays import Array, Tree, to_numpy
from hierwrap.envs.starcraft.courses import MOSMAC, Course
from hierwrap.envs.starcraft.features import COMMAND_SIZE
from hierwrap.envs.starcraft.field import Field, FieldSettings, StepResult
from hierwrap.envs.starcraft.maps import Terrain
from hierwrap.envs.starcraft.motion import replace_masked
from hierwrap.envs.starcraft.occupancy import OccupancyGrids
from hierwrap.wrappers.batched import Info

Game: TypeAlias = Any
"""SMAC's untyped ``StarCraft2Env``, or its like. It launches its process at its first reset."""

Unit: TypeAlias = Any
"""The game's protocol buffer for one unit."""


class SmacWorlds(Field):
    """SMAC's battles. The goal is the point across the map from where the team starts.

    Args:
        make_game: Returns a new game with a given seed. The game must report time-outs, as upstream
            does with ``continuing_episode=True``.
    """

    def __init__(
        self,
        make_game: Callable[[int], Game],
        num_envs: int,
        stride: float,
        device: str,
        settings: FieldSettings,
    ) -> None:
        self._make_game = make_game
        self.games = [make_game(0) for _ in range(num_envs)]
        game = self.games[0]
        super().__init__(num_envs, game.n_agents, game.n_enemies, stride, device, settings)

        obs_size = game.get_obs_size()
        state_size = game.get_state_size()
        self._set_spaces(obs_size, state_size)
        self._observations = np.zeros((num_envs, game.n_agents, obs_size), np.float32)
        self._states = np.zeros((num_envs, state_size), np.float32)
        self._can_reuse_process = np.zeros(num_envs, bool)
        self._knows_map = False

    def reset(self, worlds: np.ndarray, seed: int | None) -> tuple[Tree, Info]:
        for world in np.flatnonzero(worlds).tolist():
            rng = self._seeded_rng(world, seed)
            # Upstream takes a seed only at launch. And until one episode has ended, each of its
            # resets launches another process and leaks the last.
            if seed is not None or not self._can_reuse_process[world]:
                self.games[world].close()
                self.games[world] = self._make_game(int(rng.integers(2**31)))
                self._can_reuse_process[world] = False
            self._reset_game(world)
            self._read_game(world)
            if not self._knows_map:
                self._read_map(self.games[world])
        return self._reset_result()

    def step(self, actions: Array, worlds: np.ndarray | None = None) -> StepResult:
        requested = to_numpy(actions).astype(np.intp)
        played = replace_masked(requested, self.masks)  # upstream would fail an assertion
        moving = range(self.num_envs) if worlds is None else np.flatnonzero(worlds).tolist()

        rewards = np.zeros(self.alive.shape, np.float32)
        terminated = np.zeros(self.num_envs, bool)
        truncated = np.zeros(self.num_envs, bool)
        won = np.zeros(self.num_envs, bool)
        crashed = np.zeros(self.num_envs, bool)
        self.must_replan[:] = False
        for world in moving:
            reward, ended, game_info = self._step_game(world, played[world].tolist())
            rewards[world] = reward
            won[world] = game_info.get("battle_won", False)
            # After a lost connection, upstream ends the episode without a verdict.
            crashed[world] = "battle_won" not in game_info
            truncated[world] = crashed[world] or game_info.get("episode_limit", False)
            terminated[world] = ended and not truncated[world]
            if ended:
                self._can_reuse_process[world] = not crashed[world]

        info = {
            "is_success": won,
            "battle_won": won,
            "action_masked": played != requested,
            "dead_allies": (~self.alive).sum(axis=1),
            "dead_enemies": (self.enemy_health == 0).sum(axis=1),
            "game_crashed": crashed,
        }
        return self._step_result(rewards, terminated, truncated, info)

    def state(self) -> torch.Tensor:
        return self._to_tensors(self._states)

    def flat_observations(self) -> np.ndarray:
        return self._observations

    def close(self) -> None:
        self._can_reuse_process[:] = False
        for game in self.games:
            game.close()

    def _reset_game(self, world: int) -> None:
        game = self.games[world]
        game.reset()
        x, y = _positions_of(game.agents.values()).mean(axis=0).tolist()
        opposite = (game.map_x - x, game.map_y - y)
        self._start_course(world, Course.through((x, y), opposite))

    def _step_game(self, world: int, actions: list[int]) -> tuple[float, bool, Info]:
        """Return upstream's reward, whether its episode has ended, and its info."""
        saw_enemies = self.enemy_in_sight[world].any()
        outcome = self.games[world].step(actions)
        self._read_game(world)
        self.must_replan[world] = self.enemy_in_sight[world].any() and not saw_enemies
        return outcome

    def _read_map(self, game: Game) -> None:
        """Take the map that all worlds share. Only a running game knows it."""
        passable = np.asarray(game.pathing_grid, bool).T  # upstream indexes it [x, y]
        terrain = Terrain(cliffs=~passable, levels=np.ones(passable.shape))
        self.grids = OccupancyGrids([terrain], self.num_envs)
        self._knows_map = True

    def _read_game(self, world: int) -> None:
        """Copy the state of a world's game into the field's arrays."""
        game = self.games[world]
        self._observations[world] = game.get_obs()
        self._states[world] = game.get_state()
        self.masks[world] = game.get_avail_actions()
        self.positions[world] = _positions_of(game.agents.values())
        self.alive[world] = [unit.health > 0 for unit in game.agents.values()]
        self.enemies[world] = _positions_of(game.enemies.values())
        self.enemy_health[world] = [_health_fraction(unit) for unit in game.enemies.values()]

        sight_ranges = np.array([game.unit_sight_range(agent) for agent in game.agents])
        offsets = self.enemies[world, :, None] - self.positions[world]  # [enemies, agents, 2]
        # [enemies, agents]
        is_seen_by = (np.linalg.norm(offsets, axis=-1) < sight_ranges) & self.alive[world]
        self.enemy_in_sight[world] = is_seen_by.any(axis=1) & (self.enemy_health[world] > 0)


class MosmacWorlds(SmacWorlds):
    """MOSMAC's long-horizon tasks. The field chooses the route, and the game judges arrival."""

    @property
    def command_features(self) -> slice | None:
        """The features of an observation that point at the team's current target, if any do."""
        game = self.games[0]
        if not (game.obs_direction_command and game.obs_distance_target):
            return None
        # The command, which points at the current target, ends upstream's movement features.
        end = game.get_obs_move_feats_size()
        return slice(end - COMMAND_SIZE, end)

    def _reset_game(self, world: int) -> None:
        course = mosmac_course(self.settings.waypoints)
        self._start_course(world, course)
        route = list(self.routes[world])
        self.games[world].reset(path_sequences=route, final_target_index=course.goal)

    def _step_game(self, world: int, actions: list[int]) -> tuple[float, bool, Info]:
        # Upstream prints at every waypoint, which would corrupt the output of 'eval --json'.
        with contextlib.redirect_stdout(io.StringIO()):
            outcome = super()._step_game(world, actions)
        if self.games[world].target_SP_id != self.routes[world][0]:
            self._pass_waypoint(world)
        return outcome

    def _set_route(self, world: int, route: list[int], passed: int | None) -> None:
        """Send a team along a route, in the field and in the game.

        ``passed`` is the point that the team has just left, or ``None`` if it has only settled a
        fork. If that point is a fork, the field may offer its other branch to the planner.
        """
        super()._set_route(world, route, passed)
        # Upstream calls the points of its course strategic positions, or SPs.
        game = self.games[world]
        game.current_path = list(route)
        game.target_SP_id = route[0]
        game.target_SP_loc = self.courses[world].points[route[0]]


def mosmac_course(waypoints: bool) -> Course:
    """Return MOSMAC's course, or only its start and its goal."""
    if waypoints:
        return MOSMAC
    return Course.through(MOSMAC.points[0], MOSMAC.points[-1])


def _positions_of(units: Iterable[Unit]) -> np.ndarray:
    """Return ``[units, 2]``, even if there are none."""
    return np.array([(unit.pos.x, unit.pos.y) for unit in units]).reshape(-1, 2)


def _health_fraction(unit: Unit) -> float:
    """Return the fraction of a unit's health and shield that is left."""
    if unit.health <= 0:  # upstream zeroes a dead unit's health, but not its shield
        return 0.0
    return (unit.health + unit.shield) / (unit.health_max + unit.shield_max)
