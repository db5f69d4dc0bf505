"""Assembles the parts that give subgoals on a plane, as keyword arguments for any wrapper.

``spatial_parts`` is for an environment that builds a ``SpatialScene`` itself, as VMAS's do.
``plane_options`` builds that scene for a user's environment, from two or three functions.

A *scene* is the state of all worlds at one step, as the hierarchy's parts see it. A *stride* is the
distance from an agent to a subgoal that names a direction.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hierwrap.core.arrays import Array, to_numpy
from hierwrap.core.errors import InputError, check_choice, check_number, quote
from hierwrap.core.functions import as_flags, check_function
from hierwrap.core.scene import Scene
from hierwrap.envs.spatial.rules import GreedyRule
from hierwrap.envs.spatial.survey import SpatialScene, sample_lines
from hierwrap.envs.spatial.targets import OffsetChannel, TargetReward, locate
from hierwrap.envs.spatial.translators import (
    CompactTranslator,
    DetailedTranslator,
    PositionTranslator,
)

PointOf = Callable[[Any, dict[str, Any]], Array]
"""A user's ``(obs, info) -> (x, y)``."""

IsFree = Callable[[np.ndarray, Any, dict[str, Any]], Array]
"""A user's ``(points, obs, info) -> booleans``."""


def plane_options(
    position: PointOf,
    goal: PointOf,
    stride: float,
    *,
    is_free: IsFree | None = None,
    prompt: str = "compact",
    subgoals: str = "directions",
) -> dict[str, Any]:
    """Return the keyword arguments with which a wrapper gives subgoals on your plane.

    Args:
        position: ``(obs, info) -> (x, y)``: where the agent is, with y to the north. Under a
            ``BatchedSubgoalWrapper`` it gets the whole batch, and returns ``[worlds, agents, 2]``.
        goal: Where the agent should go, as a function like ``position``.
        stride: The distance from an agent to its subgoal. Take what it covers in about 8 steps.
        is_free: ``(points, obs, info) -> booleans``: which of the ``[..., 2]`` points an agent may
            stand on. ``obs`` and ``info`` are those of the world's first agent.
        prompt: ``"compact"`` (words), ``"detailed"`` (numbers) or ``"team"`` (numbers, in one
            prompt for the whole team, as in L2M2).
        subgoals: ``"directions"`` for the eight compass directions and the goal, or
            ``"positions"`` for any point within a stride.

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

    parts = spatial_parts(stride, prompt, subgoals)
    parts["extend_scene"] = _UserPlane(position, goal, stride, is_free).extend_scene
    return parts


def spatial_parts(
    stride: float, prompt: str, subgoals: str, rule_type: type[GreedyRule] = GreedyRule
) -> dict[str, Any]:
    """Return a wrapper's keyword arguments, for an environment that has a ``SpatialScene``.

    Args:
        stride, prompt, subgoals: As for ``plane_options``.
        rule_type: The class of the planner that ``planner="rule"`` selects.
    """
    check_choice("kind of subgoals", subgoals, ["directions", "positions"])
    translator: DetailedTranslator
    if subgoals == "positions":
        translator = PositionTranslator()
    elif prompt == "compact":
        translator = CompactTranslator()
    else:
        translator = DetailedTranslator()
    return {
        "translator": translator,
        "team": prompt == "team",
        "rule": rule_type(positions=subgoals == "positions"),
        "channel": OffsetChannel(),
        "reward": TargetReward(stride),
        # Turns each new subgoal, a name or an (x, y), into the point that the agent should reach.
        "locate": locate,
    }


def check_prompt(prompt: str, options: Mapping[str, object]) -> None:
    """Refuse an unknown kind of prompt, and a ``describe`` among the wrapper's ``options``."""
    check_choice("prompt", prompt, ["compact", "detailed", "team"])
    if options.get("describe"):
        raise InputError(
            "This environment writes its own prompts. "
            "Pass prompt_template= to add to them, or translator= to replace them."
        )


@dataclass(frozen=True)
class _UserPlane:
    """A plane as a user's functions describe it."""

    position: PointOf
    goal: PointOf
    stride: float
    is_free: IsFree | None

    def extend_scene(self, scene: Scene) -> SpatialScene:
        """Return the scene with the agents' positions, their goals and the obstacles added."""
        return SpatialScene(
            scene.obs,
            scene.info,
            scene.present,
            positions=_collect_points("position", self.position, scene),
            landmarks={"goal": _collect_points("goal", self.goal, scene)},
            stride=self.stride,
            obstacles=_UserObstacles(self.is_free, scene),
        )


@dataclass
class _UserObstacles:
    """``Obstacles`` that ask a user's ``is_free`` about points along each line."""

    is_free: IsFree | None
    scene: Scene

    def is_clear(self, worlds: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return ``[n, k]``: whether the straight line from each start to each of its ends is free.

        Args:
            worlds: ``[n]``: the world of each start.
            starts: ``[n, 2]``.
            ends: ``[n, k, 2]``.
        """
        clear = np.ones(ends.shape[:2], bool)
        if self.is_free is None:
            return clear

        points = sample_lines(starts, ends)  # [n, k, samples, 2]
        for world in np.unique(worlds):
            first_agent = self.scene.present[world].argmax()
            obs, info = self.scene.view(world, first_agent)
            in_world = worlds == world
            free = to_numpy(self.is_free(points[in_world], obs, info))
            if free.dtype != bool:
                # Refuse other numbers: a distance to the nearest wall would count as "free".
                as_flags("is_free", free.ravel().tolist())
            clear[in_world] = free.all(axis=-1)
        return clear


def _collect_points(name: str, function: PointOf, scene: Scene) -> np.ndarray:
    """Return ``[worlds, agents, 2]``: the point that a user's function gives for each agent."""
    points = np.zeros((*scene.present.shape, 2), np.float32)
    # A batched environment is asked once, and a Gymnasium or PettingZoo one agent by agent.
    is_batch = isinstance(scene.info, dict)
    indices = [np.s_[:, :]] if is_batch else zip(*scene.present.nonzero(), strict=True)
    for index in indices:
        obs, info = scene.view(*index)
        result = function(obs, info)
        point = to_numpy(result)
        has_shape = point.shape in ((2,), points[index].shape)
        is_numeric = point.dtype.kind in "iuf"  # signed, unsigned or floating
        if not (has_shape and is_numeric and np.isfinite(point).all()):
            raise InputError(
                f"{name} returned {quote(result)}. Return a finite (x, y) for each agent."
            )
        points[index] = point
    return points
