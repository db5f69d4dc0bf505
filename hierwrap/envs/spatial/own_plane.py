"""Subgoals on the plane of a user's own environment."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hierwrap.core.arrays import Array, to_numpy
from hierwrap.core.errors import InputError, check_number, quote
from hierwrap.core.functions import as_flags, check_function
from hierwrap.core.scene import Scene
from hierwrap.envs.spatial.assembly import check_prompt, spatial_parts
from hierwrap.envs.spatial.survey import SpatialScene, along

PointOf = Callable[[Any, dict[str, Any]], Array]
IsFree = Callable[[np.ndarray, Any, dict[str, Any]], Array]


def plane_options(
    position: PointOf,
    goal: PointOf,
    stride: float,
    *,
    is_free: IsFree | None = None,
    prompt: str = "compact",
    subgoals: str = "directions",
) -> dict[str, Any]:
    """Return the keyword arguments with which one wrapper gives subgoals on your plane.

    Args:
        position, goal: ``(obs, info) -> (x, y)``, with y to the north. Under a
            ``BatchedSubgoalWrapper`` they get the whole batch, and return ``[worlds, agents, 2]``.
        stride: How far away a subgoal lies: about eight steps.
        is_free: ``(points, obs, info) -> booleans``: which of ``[..., 2]`` points an agent may
            stand on. ``obs`` and ``info`` are those of the world's first agent.
        prompt: ``"compact"`` (words), ``"detailed"`` (numbers) or ``"team"`` (numbers, in one
            prompt for the whole team, as in L2M2).
        subgoals: ``"directions"``, or ``"positions"`` for any point within a stride.

    >>> import gymnasium as gym, hierwrap
    >>> plane = plane_options(lambda obs, info: (obs % 4, -(obs // 4)), lambda *_: (3, -3), 1)
    >>> env = hierwrap.SubgoalWrapper(gym.make("FrozenLake-v1"), "rule", **plane)
    >>> env.reset(seed=0)[1]["subgoal"]
    'southeast'
    """
    check_prompt(prompt, {})
    check_number("stride", stride)
    if stride <= 0:
        raise InputError(f"stride must be above 0, not {stride}.")
    check_function("position", position)
    check_function("goal", goal)
    if is_free is not None:
        check_function("is_free", is_free)
    extend_scene = partial(_spatial_scene, position, goal, stride, is_free)
    return spatial_parts(stride, prompt, subgoals) | {"extend_scene": extend_scene}


@dataclass
class _FunctionGround:
    is_free: IsFree | None
    scene: Scene

    def is_clear(self, worlds: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        clear = np.ones(ends.shape[:2], bool)
        if self.is_free is not None:
            points = along(starts, ends)
            for world in np.unique(worlds):
                view = self.scene.view(world, self.scene.present[world].argmax())
                rows = worlds == world
                answers = to_numpy(self.is_free(points[rows], *view))
                if answers.dtype != bool:  # a distance to the nearest wall would read as "free"
                    as_flags("is_free", answers.ravel().tolist())
                clear[rows] = answers.all(axis=-1)
        return clear


def _spatial_scene(
    position: PointOf, goal: PointOf, stride: float, is_free: IsFree | None, scene: Scene
) -> SpatialScene:
    positions, goals = _points("position", position, scene), _points("goal", goal, scene)
    ground = _FunctionGround(is_free, scene)
    return SpatialScene(
        scene.obs, scene.info, scene.present, positions, {"goal": goals}, stride, ground
    )


def _points(name: str, function: PointOf, scene: Scene) -> np.ndarray:
    """Return ``[worlds, agents, 2]``. Gymnasium's and PettingZoo's agents are asked one by one."""
    points = np.zeros((*scene.present.shape, 2), np.float32)
    is_batch = isinstance(scene.info, dict)
    places = [np.s_[:, :]] if is_batch else zip(*scene.present.nonzero(), strict=True)
    for place in places:
        found = to_numpy(result := function(*scene.view(*place)))
        is_point = found.shape in ((2,), points[place].shape) and found.dtype.kind in "iuf"
        if not (is_point and np.isfinite(found).all()):
            raise InputError(
                f"{name} returned {quote(result)}. Return a finite (x, y) for each agent."
            )
        points[place] = found
    return points
