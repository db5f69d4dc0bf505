"""The real game as a field: SMAC's ``StarCraft2Env``, or anything with its interface."""

import contextlib
import io
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

from hierwrap.core.arrays import Array, Tree, to_numpy
from hierwrap.envs.starcraft.courses import MOSMAC, Course
from hierwrap.envs.starcraft.field import Field, FieldSettings
from hierwrap.envs.starcraft.ground import Ground
from hierwrap.envs.starcraft.maps import Terrain
from hierwrap.envs.starcraft.motion import allowed

Game = Any
"""An upstream environment. It starts its StarCraft II process at its first reset."""


class SmacWorlds(Field):
    """One game for each world. The goal is the point across the map from the team's start.

    Args:
        make_game: Returns a new game with a seed. It must report time-outs, as upstream does with
            ``continuing_episode=True``.
    """

    def __init__(
        self,
        make_game: Callable[[int], Game],
        worlds: int,
        stride: float,
        device: str,
        settings: FieldSettings,
    ) -> None:
        self.games, self._make_game = [make_game(0) for _ in range(worlds)], make_game
        first = self.games[0]
        super().__init__(worlds, first.n_agents, first.n_enemies, stride, device, settings)
        features, state = first.get_obs_size(), first.get_state_size()
        self._set_spaces(features, state)
        self._features = np.zeros((*self.alive.shape, features), np.float32)
        self._states = np.zeros((worlds, state), np.float32)
        self._can_restart = np.zeros(worlds, bool)

    def reset(self, worlds: np.ndarray, seed: int | None) -> tuple[Tree, dict[str, Any]]:
        for world in np.flatnonzero(worlds).tolist():
            rng = self._generator(world, seed)
            # Upstream takes a seed only at launch. And until one episode has ended, each of its
            # resets launches another process and forgets the last.
            if seed is not None or not self._can_restart[world]:
                self.games[world].close()
                self.games[world] = self._make_game(int(rng.integers(2**31)))
                self._can_restart[world] = False
            self._begin(world, self.games[world])
            self._read(world, self.games[world])
            if not hasattr(self, "ground"):  # known only once a game runs
                cliffs = ~np.asarray(self.games[world].pathing_grid, bool).T
                self.ground = Ground([Terrain(cliffs, np.ones(cliffs.shape))], self.num_envs)
        return self._observe(), self._tensors({"is_success": np.zeros(self.num_envs, bool)})

    def step(self, actions: Array, worlds: np.ndarray | None = None) -> tuple[Any, ...]:
        wanted = to_numpy(actions).astype(np.intp)
        played = allowed(wanted, self.masks)  # upstream would fail an assertion
        rewards = np.zeros(self.alive.shape, np.float32)
        terminated, truncated, won, crashed = np.zeros((4, self.num_envs), bool)
        self.must_replan[:] = False
        for world in range(self.num_envs) if worlds is None else np.flatnonzero(worlds).tolist():
            rewards[world], ended, info = self._advance(world, played[world].tolist())
            # After a lost connection, upstream ends the episode without a verdict.
            crashed[world], won[world] = "battle_won" not in info, info.get("battle_won", False)
            truncated[world] = crashed[world] or info.get("episode_limit", False)
            terminated[world] = ended and not truncated[world]
            if ended:
                self._can_restart[world] = not crashed[world]
        info = {
            "is_success": won,
            "battle_won": won,
            "action_masked": played != wanted,
            "dead_allies": (~self.alive).sum(axis=1),
            "dead_enemies": (self.enemy_health == 0).sum(axis=1),
            "game_crashed": crashed,
        }
        outcome = map(self._tensors, (rewards, terminated, truncated, info))
        return self._observe(), *outcome

    def state(self) -> torch.Tensor:
        return self._tensors(self._states)

    def close(self) -> None:
        self._can_restart[:] = False
        for game in self.games:
            game.close()

    def _observations(self) -> np.ndarray:
        return self._features

    def _begin(self, world: int, game: Game) -> None:
        game.reset()
        x, y = _places(game.agents.values()).mean(axis=0).tolist()
        self._start_course(world, Course.through((x, y), (game.map_x - x, game.map_y - y)))

    def _advance(self, world: int, actions: list[int]) -> tuple[float, bool, dict[str, Any]]:
        game, saw_any = self.games[world], self.enemy_in_sight[world].any()
        outcome = game.step(actions)
        self._read(world, game)
        self.must_replan[world] = self.enemy_in_sight[world].any() and not saw_any
        return outcome

    def _read(self, world: int, game: Game) -> None:
        self._features[world], self._states[world] = game.get_obs(), game.get_state()
        self.masks[world] = game.get_avail_actions()
        self.positions[world] = _places(game.agents.values())
        self.alive[world] = [unit.health > 0 for unit in game.agents.values()]
        self.enemies[world] = _places(game.enemies.values())
        self.enemy_health[world] = [_health(unit) for unit in game.enemies.values()]
        sights = np.array([game.unit_sight_range(agent) for agent in game.agents])
        gaps = np.linalg.norm(self.enemies[world, :, None] - self.positions[world], axis=-1)
        seen = ((gaps < sights) & self.alive[world]).any(axis=1)
        self.enemy_in_sight[world] = seen & (self.enemy_health[world] > 0)


class MosmacWorlds(SmacWorlds):
    """MOSMAC's long-horizon games, which judge arrival themselves and are told the route."""

    @property
    def command_features(self) -> slice | None:  # type: ignore[override]
        game = self.games[0]
        if not (game.obs_direction_command and game.obs_distance_target):
            return None
        end = game.get_obs_move_feats_size()
        return slice(end - 5, end)

    def _begin(self, world: int, game: Game) -> None:
        course = mosmac_course(self.settings.waypoints)
        self._start_course(world, course)
        game.reset(path_sequences=list(self.routes[world]), final_target_index=course.goal)

    def _advance(self, world: int, actions: list[int]) -> tuple[float, bool, dict[str, Any]]:
        # Upstream prints at every waypoint, which would spoil 'eval --json'.
        with contextlib.redirect_stdout(io.StringIO()):
            outcome = super()._advance(world, actions)
        if self.games[world].target_SP_id != self.routes[world][0]:
            self._pass_waypoint(world)
        return outcome

    def _set_route(self, world: int, route: list[int], passed: int | None) -> None:
        super()._set_route(world, route, passed)
        game = self.games[world]
        game.current_path, game.target_SP_id = list(route), route[0]
        game.target_SP_loc = self.courses[world].points[route[0]]


def mosmac_course(waypoints: bool) -> Course:
    return MOSMAC if waypoints else Course.through(MOSMAC.points[0], MOSMAC.points[-1])


def _places(units: Iterable[Any]) -> np.ndarray:
    return np.array([(unit.pos.x, unit.pos.y) for unit in units]).reshape(-1, 2)


def _health(unit: Any) -> float:
    """Return the share that is left. Upstream zeroes a dead unit's health, but not its shield."""
    full = unit.health_max + unit.shield_max
    return (unit.health + unit.shield) / full if unit.health > 0 else 0.0
