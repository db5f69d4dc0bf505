"""What the simulator and the real game have in common, as the planner sees them."""

import abc
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from hierwrap.core.arrays import Array, Tree, like, map_tree, to_numpy
from hierwrap.core.settings import Settings
from hierwrap.envs.spatial.canvas import Canvas
from hierwrap.envs.spatial.worlds import PlaneWorlds
from hierwrap.envs.starcraft.coarse_map import ExploredMaps, coarse_map_of
from hierwrap.envs.starcraft.courses import ARRIVAL_RADIUS, Course
from hierwrap.envs.starcraft.drawing import draw_terrain
from hierwrap.envs.starcraft.ground import Ground
from hierwrap.envs.starcraft.memory import Memory
from hierwrap.envs.starcraft.motion import FIRST_ATTACK, FIRST_MOVE, MOVES, STOP, UNIT_RADIUS
from hierwrap.envs.starcraft.scene import ATTACK, GOAL, OTHER_WAYPOINT, WAYPOINT, FieldScene


@dataclass(frozen=True)
class FieldSettings(Settings):
    """What every StarCraft id takes. ``terrain`` describes them."""

    waypoints: bool = False
    choose_route: bool = True
    memory: bool = True
    coarse_map: bool = False
    render_mode: str | None = None
    explored_map: bool = False


class Field(PlaneWorlds):
    """``Worlds`` of units on a map. A subclass's ``reset`` and ``step`` update these arrays."""

    agent_radius = UNIT_RADIUS
    ground: Ground
    explored: ExploredMaps | None = None
    command_features: slice | None = None
    """The features of the flat observation that point at the current target, if any do."""

    def __init__(
        self,
        worlds: int,
        agents: int,
        enemies: int,
        stride: float,
        device: str,
        settings: FieldSettings,
    ) -> None:
        super().__init__(worlds, agents, device, settings.render_mode)
        self.enemy_count, self.stride = enemies, stride
        self.agents = [f"agent_{index}" for index in range(agents)]
        self.settings = settings
        self.action_space = gym.spaces.Discrete(FIRST_ATTACK + enemies)
        self.memory = Memory(worlds, agents, stride) if settings.memory else None
        self.positions = np.zeros((worlds, agents, 2), np.float32)
        self.alive = np.ones((worlds, agents), bool)
        self.masks = np.zeros((worlds, agents, FIRST_ATTACK + enemies), np.int8)
        self.enemies = np.zeros((worlds, enemies, 2), np.float32)
        self.enemy_health = np.zeros((worlds, enemies), np.float32)
        self.enemy_in_sight = np.zeros((worlds, enemies), bool)
        self.attack_targets = np.full((worlds, agents), -1)
        """The enemy that each unit is told to attack, or -1."""
        self.goals, self.targets, self._branches = np.zeros((3, worlds, 2), np.float32)
        self.must_replan = np.zeros(worlds, bool)
        """The worlds in whose last step a waypoint was passed, or the first enemy was seen."""
        self.courses = [Course.through((0, 0), (0, 0))] * worlds
        self.routes: list[list[int]] = [[1] for _ in range(worlds)]
        """For each world, the points still to pass. The first is the current target."""
        self._forks = np.full(worlds, -1)
        self._rngs = [np.random.default_rng() for _ in range(worlds)]

    @abc.abstractmethod
    def _observations(self) -> np.ndarray:
        """Return ``[worlds, agents, features]``."""

    def scene(self, obs: Tree, info: dict[str, Any]) -> FieldScene:
        everywhere = np.ones(self.num_envs, bool)
        visible = {GOAL: (self.goals, everywhere & (not self.settings.waypoints))}
        if self.settings.waypoints:
            visible[WAYPOINT] = self.targets, everywhere
            visible[OTHER_WAYPOINT] = self._branches, self._forks >= 0
        for enemy, seen in enumerate(self.enemy_in_sight.T):
            # Where an unseen enemy stands must not show, not even as a bearing.
            place = np.where(seen[:, None], self.enemies[:, enemy], self.goals)
            visible[ATTACK.format(enemy)] = place, seen
        agents = len(self.agents)
        landmarks = {name: at[:, None].repeat(agents, axis=1) for name, (at, _) in visible.items()}
        offered = np.stack([shown for _, shown in visible.values()], axis=1)
        alive, positions = self.alive.copy(), self.positions.copy()
        return FieldScene(
            obs,
            {},
            alive,
            positions,
            landmarks,
            self.stride,
            obstacles=self.ground,
            offered=offered,
        )

    def distances_left(self, worlds: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return ``[n, k]``: to the current target, in a straight line or over a map."""
        distances = np.linalg.norm(points - self.targets[worlds, None], axis=-1)
        if not self.settings.coarse_map and self.explored is None:
            return distances
        distances = distances.astype(float)
        for world in np.unique(worlds).tolist():
            rows, terrain = worlds == world, self.ground.terrain(world)
            known = self.explored.of(world) if self.explored else coarse_map_of(terrain)
            distances[rows] = np.maximum(
                distances[rows], known.distances(points[rows], self.targets[world])
            )
        return distances

    def choose_branch(self, world: int, other: bool) -> None:
        """Settle an open fork for the whole team. Switching back and forth would farm reward."""
        if self._forks[world] >= 0:
            route = self.courses[world].route(self._forks[world], self._rngs[world])
            self._set_route(world, route if other else self.routes[world], passed=None)

    def steer(self, offsets: Array) -> Array:
        """Return the allowed moves that go most along these offsets: a scripted executor."""
        # A move gains at most 1. So an attack comes first, then stopping on arrival, then moves.
        gains, ways = np.full(self.masks.shape, -np.inf), to_numpy(offsets)[..., :2]
        is_target = self.attack_targets[..., None] == np.arange(self.enemy_count)
        gains[..., :FIRST_MOVE] = -9
        gains[..., FIRST_MOVE:FIRST_ATTACK] = ways @ MOVES.T
        gains[..., STOP][np.abs(ways).sum(axis=-1) * self.stride < 1] = 9
        gains[..., FIRST_ATTACK:][is_target] = 99
        return like(np.where(self.masks, gains, -np.inf).argmax(axis=-1), offsets)

    def backdrop(self, world: int) -> Canvas:
        canvas, course = draw_terrain(self.ground.terrain(world)), self.courses[world]
        for point in course.points[1:-1]:
            canvas.ring(np.array(point), ARRIVAL_RADIUS, "#1d6b33")
        canvas.disc(self.goals[world], ARRIVAL_RADIUS, "#2e9e44c0")
        for enemy in self.enemies[world, self.enemy_health[world] > 0]:
            canvas.disc(enemy, UNIT_RADIUS, "#c00000")
        return canvas

    def _set_spaces(self, features: int, state: int) -> None:
        self.observation_space = gym.spaces.Dict(
            observation=gym.spaces.Box(-np.inf, np.inf, (features,), np.float32),
            action_mask=gym.spaces.MultiBinary(self.masks.shape[-1]),
        )
        self.state_space = gym.spaces.Box(-np.inf, np.inf, (state,), np.float32)

    def _generator(self, world: int, seed: int | None) -> np.random.Generator:
        if seed is not None:
            self._rngs[world] = np.random.default_rng(seed + world)
        return self._rngs[world]

    def _start_course(self, world: int, course: Course) -> None:
        """Start an episode's course, on a random route."""
        self.courses[world], self.goals[world] = course, course.points[-1]
        self._set_route(world, course.route(0, self._rngs[world])[1:], passed=0)
        self.must_replan[world], self.attack_targets[world] = False, -1
        if self.memory is not None:
            self.memory.clear(np.array([world]))
        if self.explored is not None:
            self.explored.clear(world)

    def _pass_waypoint(self, world: int) -> None:
        passed, *rest = self.routes[world]
        self._set_route(world, rest, passed)
        self.must_replan[world] = True

    def _set_route(self, world: int, route: list[int], passed: int | None) -> None:
        course, may_choose = self.courses[world], self.settings.choose_route
        other = course.other(passed, route[0]) if may_choose and passed is not None else None
        self.routes[world], self._forks[world] = route, -1 if other is None else other
        self.targets[world] = course.points[route[0]]
        self._branches[world] = course.points[route[0] if other is None else other]

    def _observe(self) -> Tree:
        if self.explored is not None:
            self.explored.look(self.positions)
        return self._tensors({"observation": self._observations(), "action_mask": self.masks})

    def _tensors(self, arrays: Tree) -> Tree:
        return map_tree(lambda array: torch.as_tensor(array.copy(), device=self.device), arrays)
