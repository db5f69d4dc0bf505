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
from hierwrap.envs.spatial.survey import SpatialScene, as_spatial

_CELLS_PER_SIDE = 48
_BONUS_IN_STRIDES = 0.05


def locate(situations: Situations) -> Array:
    """Return the points that new subgoals stand for: names, or ``(x, y)`` pairs."""
    scene = as_spatial(situations.scene)
    subgoals = situations.subgoals.items[situations.places]
    indices = {name: index for index, name in enumerate(scene.subgoal_names)}
    texts = situations.subgoals.texts[situations.places].tolist()
    named = np.fromiter(map(indices.get, texts, itertools.repeat(-1)), int, len(texts))
    _, ends = scene.reach(situations.worlds, situations.agents)
    targets = ends[np.arange(len(ends)), named]
    for index in np.flatnonzero(named < 0):
        targets[index] = _point(subgoals[index], scene)
    return like(targets, scene.positions)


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
        self.bonus = _BONUS_IN_STRIDES * stride
        self._cells: Array = None
        self._before: Array = None
        self._had_bonus: Array = None

    def begin(self, scene: Scene, worlds: np.ndarray) -> None:
        if self._cells is None or tuple(self._cells.shape) != scene.present.shape:
            self._allocate(as_spatial(scene))
        self._ledger[worlds] = np.nan
        self._was_reached[worlds] = False
        self._cells[worlds] = -1

    def assign(self, situations: Situations) -> Array:
        scene, place = as_spatial(situations.scene), (situations.worlds, situations.agents)
        xp, targets = namespace(scene.positions), situations.subgoals.targets[place]
        now = -_length(targets - scene.positions[place])
        holds = now >= -scene.stride / 4
        old, new = (*place, self._cells[place]), (*place, _cell(targets, scene.stride / 4))
        self._ledger[old], self._was_reached[old] = self._paid_up_to[place], self._had_bonus[place]
        self._paid_up_to[place] = xp.where(xp.isnan(self._ledger[new]), now, self._ledger[new])
        self._had_bonus[place] = self._was_reached[new] | holds
        self._cells[place], self._before[place] = new[2], now
        return holds

    def score(self, scene: Scene, subgoals: Subgoals) -> tuple[Array, Array]:
        scene = as_spatial(scene)
        now = -_length(_offsets(scene, subgoals))
        counts = like(subgoals.active & scene.present, now)
        gain = payable(now, self._before, self._paid_up_to) * counts
        reached = (now >= -scene.stride / 4) & counts
        pay = gain + self.bonus * (reached & ~self._had_bonus)
        self._paid_up_to += gain
        self._had_bonus |= reached
        self._before = now
        return pay, reached

    def _allocate(self, scene: SpatialScene) -> None:
        def zeros(dtype: type, *extra: int) -> Array:
            return like(np.zeros((*scene.present.shape, *extra), dtype), scene.positions)

        # The spare last cell takes the entry of an agent that has had no target yet.
        cells = _CELLS_PER_SIDE**2 + 1
        self._ledger, self._was_reached = zeros(np.float32, cells), zeros(bool, cells)
        self._paid_up_to, self._before = zeros(np.float32), zeros(np.float32)
        self._cells, self._had_bonus = zeros(np.int64), zeros(bool)


def _offsets(scene: SpatialScene, subgoals: Subgoals) -> Array:
    if subgoals.targets is None:
        return namespace(scene.positions).zeros_like(scene.positions)
    return (subgoals.targets - scene.positions) * like(subgoals.active[..., None], scene.positions)


def _length(offsets: Array) -> Array:
    return namespace(offsets).hypot(offsets[..., 0], offsets[..., 1])


def _cell(points: Array, side: float) -> Array:
    """Number the cells of a grid that wraps round. A clash can only withhold pay."""
    xp = namespace(points)
    cells = xp.asarray(points // side, dtype=xp.int64) % _CELLS_PER_SIDE
    return cells[:, 0] * _CELLS_PER_SIDE + cells[:, 1]


def _point(subgoal: Any, scene: SpatialScene) -> np.ndarray:
    point = np.asarray(subgoal)
    if point.shape != (2,) or point.dtype.kind not in "iuf" or not np.isfinite(point).all():
        names = ", ".join(scene.subgoal_names)
        raise PlannerError(f"{quote(subgoal)} is no subgoal here. Give (x, y) or one of: {names}.")
    return point
