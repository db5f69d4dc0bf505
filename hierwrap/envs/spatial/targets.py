"""From subgoals to target positions, and from those to observations and rewards."""

import itertools
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import Array, like, namespace
from hierwrap.core.errors import PlannerError, quote
from hierwrap.core.rewards import payable
from hierwrap.core.scene import Scene, Situations
from hierwrap.core.subgoals import Subgoals
from hierwrap.envs.spatial.survey import SpatialScene, as_spatial, gather

_CELLS_PER_SIDE = 48
_CELLS = _CELLS_PER_SIDE**2 + 1  # the spare one is for an agent that has had no target yet
_BONUS_IN_STRIDES = 0.05


def locate(situations: Situations) -> np.ndarray:
    """Return ``[n, 2]``: the points that new subgoals stand for, be they names or ``(x, y)``."""
    scene, subgoals = as_spatial(situations.scene), situations.subgoals
    indices = {name: index for index, name in enumerate(scene.subgoal_names)}
    texts = subgoals.texts[situations.places].tolist()
    named = np.fromiter(map(indices.get, texts, itertools.repeat(-1)), int, len(texts))
    targets = gather(scene.reach(*situations.places)[1], np.arange(len(named)), named)
    for index in np.flatnonzero(named < 0).tolist():
        targets[index] = _point(
            subgoals.items[situations.worlds[index], situations.agents[index]], scene
        )
    return targets


class OffsetChannel:
    """Shows the way to the target, in strides; zeros when there is none."""

    space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, Array]:
        return {"subgoal": _offsets(as_spatial(scene), subgoals) / as_spatial(scene).stride}


class GoalChannel:
    """Writes the target over the goal, so that an executor trained without subgoals follows it.

    ``obs["subgoal"]`` stays zero, as it was in that executor's training.

    Args:
        features: Where the flat observation holds the goal's offset.
        sign: 1 if that offset is goal − position, and −1 if it is position − goal.
    """

    space = OffsetChannel.space

    def __init__(self, features: slice, sign: int) -> None:
        self.features, self.sign = features, sign

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, Array]:
        xp, offsets = namespace(scene.obs), like(_offsets(as_spatial(scene), subgoals), scene.obs)
        obs, active = xp.asarray(scene.obs, copy=True), like(subgoals.active[..., None], scene.obs)
        obs[..., self.features] = xp.where(active, self.sign * offsets, obs[..., self.features])
        return {"observation": obs, "subgoal": xp.zeros_like(offsets)}


class TargetReward:
    """Pays for the distance gained on the target, and a bonus on arrival.

    Targets in one grid cell count as the same subgoal, so going over the same ground again pays
    nothing. A cell's side and the radius of arrival are both a quarter of a stride.
    """

    def __init__(self, stride: float) -> None:
        self.bonus, self._radius = _BONUS_IN_STRIDES * stride, stride / 4
        self._allocate(0, 0)

    def _allocate(self, *shape: int) -> None:
        self._paid_up_to, self._before = np.zeros((2, *shape), np.float32)
        self._cells, self._had_bonus = np.zeros(shape, int), np.zeros(shape, bool)
        self._cell_paid_up_to = np.zeros((*shape, _CELLS), np.float32)
        self._cell_had_bonus = np.zeros((*shape, _CELLS), bool)

    def begin(self, scene: Scene, worlds: np.ndarray) -> None:
        if self._cells.shape != scene.present.shape:
            self._allocate(*scene.present.shape)
        self._cell_paid_up_to[worlds], self._cell_had_bonus[worlds] = np.nan, False
        self._cells[worlds] = _CELLS_PER_SIDE**2

    def assign(self, situations: Situations) -> np.ndarray:
        """Store each agent's account under its old cell, and take up that of its new one."""
        scene, places = as_spatial(situations.scene), situations.places
        targets = gather(situations.subgoals.targets, *places)
        now = -_length(targets - gather(scene.positions, *places))
        holds, cells = now >= -self._radius, _cell(targets, self._radius)
        # Flat indices, for take and put, are several times as fast as tuples of indices.
        rows = np.ravel_multi_index(places, self._cells.shape)
        old, new = rows * _CELLS + self._cells.take(rows), rows * _CELLS + cells
        self._cell_paid_up_to.put(old, self._paid_up_to.take(rows))
        self._cell_had_bonus.put(old, self._had_bonus.take(rows))
        paid_up_to = self._cell_paid_up_to.take(new)
        self._paid_up_to.put(rows, np.where(np.isnan(paid_up_to), now, paid_up_to))
        self._had_bonus.put(rows, self._cell_had_bonus.take(new) | holds)
        self._cells.put(rows, cells)
        self._before.put(rows, now)
        return holds

    def score(self, scene: Scene, subgoals: Subgoals) -> tuple[np.ndarray, np.ndarray]:
        now = -_length(_offsets(as_spatial(scene), subgoals))
        counts = subgoals.active & scene.present
        gain = payable(now, self._before, self._paid_up_to) * counts
        reached = (now >= -self._radius) & counts
        rewards = gain + self.bonus * (reached & ~self._had_bonus)
        self._paid_up_to += gain
        self._had_bonus |= reached
        self._before = now
        return rewards, reached


def _offsets(scene: SpatialScene, subgoals: Subgoals) -> np.ndarray:
    """Return ``[world, agent, 2]``: the way to each target, or zeros without one."""
    if subgoals.targets is None:
        return np.zeros_like(scene.positions)
    offsets = subgoals.targets - scene.positions
    offsets[~subgoals.active] = 0
    return offsets


def _length(offsets: np.ndarray) -> np.ndarray:
    return np.hypot(offsets[..., 0], offsets[..., 1])


def _cell(points: np.ndarray, side: float) -> np.ndarray:
    """Number the cells of a grid that wraps round. A clash can only withhold pay."""
    cells = (points // side).astype(int) % _CELLS_PER_SIDE
    return cells[:, 0] * _CELLS_PER_SIDE + cells[:, 1]


def _point(subgoal: Any, scene: SpatialScene) -> np.ndarray:
    point = np.asarray(subgoal)
    if point.shape != (2,) or point.dtype.kind not in "iuf" or not np.isfinite(point).all():
        names = ", ".join(scene.subgoal_names)
        raise PlannerError(f"{quote(subgoal)} is no subgoal here. Give (x, y) or one of: {names}.")
    return point
