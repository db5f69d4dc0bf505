"""A field is a batch of worlds with units on a map: the simulator's, or the real game's.

``Field`` holds what the two have in common. The planner's parts read only its arrays, so the same
prompts, rule and rewards serve both.

A *course* is a graph of waypoints from the start to the goal, and a *route* is one path through it.
At a *fork*, two waypoints may come next. A subgoal such as "north" leads at most one *stride* away.
"""

import abc
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import torch

from hierwrap.core.arrays import Array, Tree, like, map_tree, to_numpy
from hierwrap.core.settings import Settings
from hierwrap.envs.spatial.canvas import Canvas
from hierwrap.envs.spatial.worlds import PlaneWorlds
from hierwrap.envs.starcraft.courses import ARRIVAL_RADIUS, Course
from hierwrap.envs.starcraft.maps import draw_terrain
from hierwrap.envs.starcraft.motion import FIRST_ATTACK, FIRST_MOVE, MOVES, STOP, UNIT_RADIUS
from hierwrap.envs.starcraft.occupancy import OccupancyGrids
from hierwrap.envs.starcraft.scene import (
    ATTACK,
    GOAL,
    OTHER_WAYPOINT,
    WAYPOINT,
    FieldScene,
    VisitMemory,
)
from hierwrap.envs.starcraft.shortest_paths import ExploredMaps, overview_of
from hierwrap.wrappers.batched import Info

NO_ENEMY = -1
_NO_BRANCH = -1

# How the scripted executor scores its actions. A move scores from about -1 to 1.
_IDLE_SCORE = -9
_STOP_ON_ARRIVAL_SCORE = 9
_ATTACK_SCORE = 99

_WAYPOINT_COLOUR = "#1d6b33"
_GOAL_COLOUR = "#2e9e44c0"
_ENEMY_COLOUR = "#c00000"

StepResult = tuple[Tree, torch.Tensor, torch.Tensor, torch.Tensor, Info]
"""Observations, rewards, terminated, truncated and info."""


@dataclass(frozen=True)
class FieldSettings(Settings):
    """The settings of a field, which the entry points ``terrain``, ``smac`` and ``mosmac`` build.

    Attributes:
        waypoints: Whether the planner is offered the next waypoint, in place of the goal.
        choose_route: Whether the planner chooses the branch at a fork. Otherwise it is random.
        memory: Whether the planner is told where each unit has been, and which subgoals failed.
        coarse_map: Whether distances follow the shortest path over a coarse map.
        render_mode: ``"rgb_array"`` or ``None``.
        explored_map: Whether distances follow the shortest path round only the cliffs that the team
            has seen in this episode. The simulator then keeps those maps in ``Field.explored``.
    """

    waypoints: bool = False
    choose_route: bool = True
    memory: bool = True
    coarse_map: bool = False
    render_mode: str | None = None
    explored_map: bool = False


class Field(PlaneWorlds):
    """``Worlds`` of units on a map. A subclass's ``reset`` and ``step`` keep the arrays current.

    Attributes:
        positions: ``[worlds, agents, 2]``: where each unit is.
        alive: ``[worlds, agents]``: a mask of the living units.
        masks: ``[worlds, agents, actions]``: the allowed actions.
        enemies: ``[worlds, enemies, 2]``: where each enemy is.
        enemy_health: ``[worlds, enemies]``: the fraction that is left.
        enemy_in_sight: ``[worlds, enemies]``: which living enemies any unit can see.
        attack_targets: ``[worlds, agents]``: the enemy that a subgoal names, or ``NO_ENEMY``.
        courses: Each world's course.
        routes: For each world, the indices of the points of its course that it must still pass.
        targets: ``[worlds, 2]``: the first of those points, which is the team's current target.
        goals: ``[worlds, 2]``: the last of those points.
        must_replan: ``[worlds]``: whether the last step passed a waypoint, or brought enemies into
            sight where there were none.
    """

    agent_radius = UNIT_RADIUS
    grids: OccupancyGrids
    explored: ExploredMaps | None = None

    def __init__(
        self,
        num_envs: int,
        n_agents: int,
        n_enemies: int,
        stride: float,
        device: str,
        settings: FieldSettings,
    ) -> None:
        super().__init__(num_envs, n_agents, device, settings.render_mode)
        self.agents = [f"agent_{index}" for index in range(n_agents)]
        self.n_enemies = n_enemies
        self.stride = stride
        self.settings = settings
        n_actions = FIRST_ATTACK + n_enemies
        self.action_space = gym.spaces.Discrete(n_actions)
        self.memory = VisitMemory(num_envs, n_agents, stride) if settings.memory else None
        self._rngs = [np.random.default_rng() for _ in range(num_envs)]

        self.positions = np.zeros((num_envs, n_agents, 2), np.float32)
        self.alive = np.ones((num_envs, n_agents), bool)
        self.masks = np.zeros((num_envs, n_agents, n_actions), np.int8)

        self.enemies = np.zeros((num_envs, n_enemies, 2), np.float32)
        self.enemy_health = np.zeros((num_envs, n_enemies), np.float32)
        self.enemy_in_sight = np.zeros((num_envs, n_enemies), bool)
        self.attack_targets = np.full((num_envs, n_agents), NO_ENEMY)

        # Placeholders, until the first reset.
        self.courses = [Course.through((0, 0), (0, 0))] * num_envs
        self.routes = [[1] for _ in range(num_envs)]
        self.targets = np.zeros((num_envs, 2), np.float32)
        self.goals = np.zeros((num_envs, 2), np.float32)
        self.must_replan = np.zeros(num_envs, bool)
        # At a fork that the planner has yet to settle: the index and place of the other waypoint.
        self._other_branches = np.full(num_envs, _NO_BRANCH)
        self._other_waypoints = np.zeros((num_envs, 2), np.float32)

    @property
    def command_features(self) -> slice | None:
        """The features of the flat observation that point at the current target, if any do.

        The channel may overwrite them, so that they point at the subgoal instead.
        """
        return None

    @abc.abstractmethod
    def flat_observations(self) -> np.ndarray:
        """Return ``[worlds, agents, features]``: the observations, without their action masks."""

    def scene(self, obs: Tree, info: Info) -> FieldScene:
        """Return what the planner's parts read: where the units and the landmarks are.

        A *landmark* is a place that a subgoal can name: the goal, a waypoint or an enemy.
        """
        # For each landmark: where it is, [worlds, 2], and whether it is offered, [worlds].
        places = {GOAL: self.goals}
        offered = [np.full(self.num_envs, not self.settings.waypoints)]
        if self.settings.waypoints:
            places[WAYPOINT] = self.targets
            offered.append(np.ones(self.num_envs, bool))
            places[OTHER_WAYPOINT] = self._other_waypoints
            offered.append(self._other_branches != _NO_BRANCH)
        for enemy in range(self.n_enemies):
            # Where an unseen enemy stands must not show, even as a bearing. The goal stands in.
            in_sight = self.enemy_in_sight[:, enemy]
            place = np.where(in_sight[:, None], self.enemies[:, enemy], self.goals)
            places[ATTACK.format(enemy)] = place
            offered.append(in_sight)

        n_agents = len(self.agents)
        landmarks = {name: place[:, None].repeat(n_agents, 1) for name, place in places.items()}
        return FieldScene(
            obs,
            info={},
            present=self.alive.copy(),
            positions=self.positions.copy(),
            landmarks=landmarks,
            stride=self.stride,
            obstacles=self.grids,
            offered=np.stack(offered, axis=1),
        )

    def distances_to_target(self, worlds: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return ``[n, k]``: the distance from ``[n, k, 2]`` points to their world's target.

        It is measured in a straight line, or along the shortest path if the planner has a map.
        """
        distances = np.linalg.norm(points - self.targets[worlds, None], axis=-1)
        if not self.settings.coarse_map and self.explored is None:
            return distances

        distances = distances.astype(float)
        for world in np.unique(worlds).tolist():
            if self.explored is None:
                known_map = overview_of(self.grids.terrain(world))
            else:
                known_map = self.explored.of(world)
            in_world = worlds == world
            along_path = known_map.distances(points[in_world], self.targets[world])
            # These maps are made of coarse squares, and a path is 0 long within the target's.
            distances[in_world] = np.maximum(distances[in_world], along_path)
        return distances

    def choose_branch(self, world: int, other: bool) -> None:
        """Settle a world's open fork for the whole team, by keeping its route or taking the other.

        A fork is settled only once, because switching back and forth would farm reward.
        """
        branch = self._other_branches[world]
        if branch == _NO_BRANCH:
            return
        # Drawn in either case, so that the choice does not shift the world's later random draws.
        other_route = self.courses[world].route(branch, self._rngs[world])
        self._set_route(world, other_route if other else self.routes[world], passed=None)

    def steer(self, offsets: Array) -> Array:
        """A scripted executor: return the ``[worlds, agents]`` actions that follow the subgoals.

        A unit attacks its target if it can, stops if it has arrived, and otherwise takes the
        allowed move that goes farthest along its offset.

        Args:
            offsets: ``obs["subgoal"]``, which begins with the offset to the target in strides.
        """
        directions = to_numpy(offsets)[..., :2]  # [worlds, agents, 2]
        # A unit has arrived when its Manhattan distance to the target is less than one cell.
        has_arrived = np.abs(directions).sum(axis=-1) * self.stride < 1
        # [worlds, agents, enemies]
        is_target = self.attack_targets[..., None] == np.arange(self.n_enemies)

        scores = np.full(self.masks.shape, -np.inf)
        scores[..., :FIRST_MOVE] = _IDLE_SCORE
        scores[..., FIRST_MOVE:FIRST_ATTACK] = directions @ MOVES.T
        scores[..., STOP][has_arrived] = _STOP_ON_ARRIVAL_SCORE
        scores[..., FIRST_ATTACK:][is_target] = _ATTACK_SCORE
        actions = np.where(self.masks, scores, -np.inf).argmax(axis=-1)
        return like(actions, offsets)

    def backdrop(self, world: int) -> Canvas:
        """Return a picture of a world without its units, which the base class draws on top."""
        canvas = draw_terrain(self.grids.terrain(world))
        for waypoint in self.courses[world].points[1:-1]:
            canvas.ring(np.array(waypoint), ARRIVAL_RADIUS, _WAYPOINT_COLOUR)
        canvas.disc(self.goals[world], ARRIVAL_RADIUS, _GOAL_COLOUR)
        for enemy in self.enemies[world, self.enemy_health[world] > 0]:
            canvas.disc(enemy, UNIT_RADIUS, _ENEMY_COLOUR)
        return canvas

    def _set_spaces(self, obs_size: int, state_size: int) -> None:
        self.observation_space = gym.spaces.Dict(
            observation=gym.spaces.Box(-np.inf, np.inf, (obs_size,), np.float32),
            action_mask=gym.spaces.MultiBinary(self.masks.shape[-1]),
        )
        self.state_space = gym.spaces.Box(-np.inf, np.inf, (state_size,), np.float32)

    def _seeded_rng(self, world: int, seed: int | None) -> np.random.Generator:
        """Return a world's generator, which a reset with a seed replaces."""
        if seed is not None:
            self._rngs[world] = np.random.default_rng(seed + world)
        return self._rngs[world]

    def _start_course(self, world: int, course: Course) -> None:
        """Begin a world's episode on a course, with a random route."""
        self.courses[world] = course
        self.goals[world] = course.points[-1]
        start, *route = course.route(first=0, rng=self._rngs[world])
        self._set_route(world, route, passed=start)
        self.must_replan[world] = False
        self.attack_targets[world] = NO_ENEMY
        if self.memory is not None:
            self.memory.clear(world)
        if self.explored is not None:
            self.explored.clear(world)

    def _pass_waypoint(self, world: int) -> None:
        passed, *route = self.routes[world]
        self._set_route(world, route, passed)
        self.must_replan[world] = True

    def _set_route(self, world: int, route: list[int], passed: int | None) -> None:
        """Send a team along a route. If the point just ``passed`` is a fork, offer its branches."""
        course = self.courses[world]
        self.routes[world] = route
        self.targets[world] = course.points[route[0]]

        other = None
        if self.settings.choose_route and passed is not None:
            other = course.other_branch(passed, taken=route[0])
        if other is None:
            self._other_branches[world] = _NO_BRANCH
            self._other_waypoints[world] = self.targets[world]
        else:
            self._other_branches[world] = other
            self._other_waypoints[world] = course.points[other]

    def _observe(self) -> Tree:
        if self.explored is not None:
            self.explored.reveal(self.positions)
        obs = {"observation": self.flat_observations(), "action_mask": self.masks}
        return self._to_tensors(obs)

    def _reset_result(self) -> tuple[Tree, Info]:
        info = {"is_success": np.zeros(self.num_envs, bool)}
        return self._observe(), self._to_tensors(info)

    def _step_result(
        self, rewards: np.ndarray, terminated: np.ndarray, truncated: np.ndarray, info: Info
    ) -> StepResult:
        return self._observe(), *self._to_tensors((rewards, terminated, truncated, info))

    def _to_tensors(self, arrays: Tree) -> Tree:
        """Return copies on the device, which later steps do not write over."""
        return map_tree(lambda array: torch.as_tensor(array.copy(), device=self.device), arrays)
