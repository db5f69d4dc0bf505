"""Turns subgoals into target positions, and targets into observations and rewards.

A *stride* is the distance from an agent to a subgoal that names a direction. In shapes, ``n`` is
the number of agents that have just been given a subgoal.
"""

import itertools

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import Array, like, namespace
from hierwrap.core.errors import PlannerError, quote
from hierwrap.core.rewards import progress_rewards
from hierwrap.core.scene import Scene, Situations
from hierwrap.core.subgoals import Subgoal, Subgoals
from hierwrap.envs.spatial.survey import SpatialScene, as_spatial, gather, length_of

_BONUS_IN_STRIDES = 0.05

# The grid by which `TargetReward` tells whether two targets are the same subgoal.
_CELLS_PER_SIDE = 48
_NO_TARGET_CELL = _CELLS_PER_SIDE**2  # the cell of an agent that has had no target yet
_N_CELLS = _NO_TARGET_CELL + 1


def locate(situations: Situations) -> np.ndarray:
    """Return ``[n, 2]``: the target of each new subgoal, which is a name or an ``(x, y)``."""
    scene = as_spatial(situations.scene)
    worlds, agents = situations.places

    # The column of each subgoal among the named ones, or -1 for a point.
    column_of = {name: column for column, name in enumerate(scene.subgoal_names)}
    texts = situations.subgoals.texts[worlds, agents].tolist()
    columns = np.fromiter(map(column_of.get, texts, itertools.repeat(-1)), int, len(texts))

    positions = gather(scene.positions, worlds, agents)
    endpoints = scene.endpoints(worlds, agents, positions)  # [n, named subgoals, 2]
    # This is endpoints[row, column] for each row. The loop overwrites those whose column is -1.
    targets = gather(endpoints, np.arange(len(columns)), columns)
    for row in np.flatnonzero(columns < 0).tolist():
        subgoal = situations.subgoals.items[worlds[row], agents[row]]
        targets[row] = _as_point(subgoal, scene)
    return targets


class OffsetChannel:
    """Fills ``obs["subgoal"]`` with the offset to the target in strides, or zeros without one."""

    space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, Array]:
        scene = as_spatial(scene)
        return {"subgoal": _offsets_to_targets(scene, subgoals) / scene.stride}


class GoalChannel:
    """Writes the target over the goal, so that an executor trained without subgoals follows it.

    ``obs["subgoal"]`` stays zero, as it was in that executor's training.

    Args:
        features: Where the flat observation holds the goal's offset.
        sign: 1 if that offset is goal − position, and −1 if it is position − goal.
    """

    space = OffsetChannel.space

    def __init__(self, features: slice, sign: int) -> None:
        self.features = features
        self.sign = sign

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, Array]:
        xp = namespace(scene.obs)
        # ``xp`` is numpy or torch, whichever holds the observations, and ``like`` converts to it.
        offsets = like(_offsets_to_targets(as_spatial(scene), subgoals), scene.obs)
        has_subgoal = like(subgoals.active[..., None], scene.obs)
        obs = xp.asarray(scene.obs, copy=True)
        goal_offsets = obs[..., self.features]
        obs[..., self.features] = xp.where(has_subgoal, self.sign * offsets, goal_offsets)
        return {"observation": obs, "subgoal": xp.zeros_like(offsets)}


class TargetReward:
    """Rewards the decrease in distance to the target, and adds a bonus on arrival.

    Progress is minus the distance to the target. Within an episode, the same progress toward the
    same subgoal is rewarded only once, and so is its bonus. Targets are continuous, so those in one
    cell of a grid count as the same subgoal. A cell's side and the radius of arrival are both a
    quarter of a stride.
    """

    def __init__(self, stride: float) -> None:
        self.bonus = _BONUS_IN_STRIDES * stride
        self._radius = stride / 4
        self._allocate((0, 0))

    def _allocate(self, shape: tuple[int, ...]) -> None:
        # [worlds, agents]: the record of each agent's current target.
        self._cells = np.zeros(shape, int)
        self._last_progress = np.zeros(shape, np.float32)
        self._rewarded_up_to = np.zeros(shape, np.float32)
        self._had_bonus = np.zeros(shape, bool)
        # [worlds, agents, cells]: the records of its earlier targets. NaN marks an unused cell.
        self._rewarded_up_to_by_cell = np.zeros((*shape, _N_CELLS), np.float32)
        self._had_bonus_by_cell = np.zeros((*shape, _N_CELLS), bool)

    def begin(self, scene: Scene, worlds: np.ndarray) -> None:
        """Forget the targets of the worlds in a mask, whose episodes begin."""
        if self._cells.shape != scene.present.shape:
            self._allocate(scene.present.shape)
        self._cells[worlds] = _NO_TARGET_CELL
        self._rewarded_up_to_by_cell[worlds] = np.nan
        self._had_bonus_by_cell[worlds] = False

    def assign(self, situations: Situations) -> np.ndarray:
        """Switch agents to their new targets. Return an ``[n]`` mask of those already there."""
        worlds, agents = situations.places
        targets = gather(situations.subgoals.targets, worlds, agents)
        positions = gather(as_spatial(situations.scene).positions, worlds, agents)
        progress = -length_of(targets - positions)
        is_there = progress >= -self._radius
        cells = _cell_of(targets, self._radius)

        # Flat indices, with take and put, are several times as fast as tuples of indices.
        rows = np.ravel_multi_index((worlds, agents), self._cells.shape)
        old_slots = rows * _N_CELLS + self._cells.take(rows)
        new_slots = rows * _N_CELLS + cells

        # Store the record of each old target under its cell.
        self._rewarded_up_to_by_cell.put(old_slots, self._rewarded_up_to.take(rows))
        self._had_bonus_by_cell.put(old_slots, self._had_bonus.take(rows))

        # Load the record of each new target. A target that needs no move earns no bonus.
        stored = self._rewarded_up_to_by_cell.take(new_slots)
        self._rewarded_up_to.put(rows, np.where(np.isnan(stored), progress, stored))
        self._had_bonus.put(rows, self._had_bonus_by_cell.take(new_slots) | is_there)
        self._cells.put(rows, cells)
        self._last_progress.put(rows, progress)
        return is_there

    def score(self, scene: Scene, subgoals: Subgoals) -> tuple[np.ndarray, np.ndarray]:
        """Return a step's rewards, and who is at the target. Both are ``[worlds, agents]``."""
        progress = -length_of(_offsets_to_targets(as_spatial(scene), subgoals))
        has_target = subgoals.active & scene.present
        # A loss of progress counts in full, and a gain only where it exceeds ``_rewarded_up_to``.
        gain = progress_rewards(progress, self._last_progress, self._rewarded_up_to) * has_target
        reached = (progress >= -self._radius) & has_target
        rewards = gain + self.bonus * (reached & ~self._had_bonus)

        self._rewarded_up_to += gain
        self._had_bonus |= reached
        self._last_progress = progress
        return rewards, reached


def _offsets_to_targets(scene: SpatialScene, subgoals: Subgoals) -> np.ndarray:
    """Return ``[worlds, agents, 2]``: target − position, or zeros for an agent without a target."""
    if subgoals.targets is None:
        return np.zeros_like(scene.positions)
    offsets = subgoals.targets - scene.positions
    offsets[~subgoals.active] = 0
    return offsets


def _cell_of(points: np.ndarray, side: float) -> np.ndarray:
    """Return ``[n]``: the cell of each point, in a grid that wraps round.

    Two distant targets may share a cell. That can withhold a reward, but never adds one.
    """
    coordinates = (points // side).astype(int) % _CELLS_PER_SIDE
    return coordinates[:, 0] * _CELLS_PER_SIDE + coordinates[:, 1]


def _as_point(subgoal: Subgoal, scene: SpatialScene) -> np.ndarray:
    point = np.asarray(subgoal)
    if point.shape != (2,) or point.dtype.kind not in "iuf" or not np.isfinite(point).all():
        names = ", ".join(scene.subgoal_names)
        raise PlannerError(f"{quote(subgoal)} is no subgoal here. Give (x, y) or one of: {names}.")
    return point
