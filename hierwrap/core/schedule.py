"""When to plan again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hierwrap.core.errors import check_count
from hierwrap.core.scene import Scene
from hierwrap.core.subgoals import Ending


@dataclass(frozen=True)
class Schedule:
    """Ends a subgoal when it is reached, declared done, stuck or out of steps.

    Args:
        every: The most steps that a subgoal lasts. ``None`` sets no limit.
        stuck: ``(obs, info) -> bool``. A stuck agent loses its queue too.
        together: Whether a team plans again as soon as one of its agents does.
        keep_queue: Whether a subgoal that runs out of steps gives way to the next in its queue,
            instead of to a new plan.

    >>> scene = Scene.from_views([[(0, {}), (0, {})]])
    >>> never = np.zeros((1, 2), bool)
    >>> Schedule(every=8).endings(scene, np.array([[7, 8]]), never, never) == Ending.EXPIRED
    array([[False,  True]])
    """

    every: int | None = 8
    stuck: Callable[[Any, dict[str, Any]], bool] | None = None
    together: bool = False
    keep_queue: bool = False

    def __post_init__(self) -> None:
        if self.every is not None:
            check_count("replan_every", self.every)

    def endings(
        self, scene: Scene, ages: np.ndarray, reached: np.ndarray, declared: np.ndarray
    ) -> np.ndarray:
        """Return an ``Ending`` for every agent."""
        endings = np.zeros(ages.shape, np.int8)
        if self.every is not None:
            endings[ages >= self.every] = Ending.EXPIRED
        if self.stuck is not None:
            for world, agent in np.argwhere(scene.present).tolist():
                if self.stuck(*scene.view(world, agent)):
                    endings[world, agent] = Ending.STUCK
        endings[declared] = Ending.DECLARED
        endings[reached] = Ending.REACHED
        return endings

    def for_teams(self, endings: np.ndarray, playing: np.ndarray) -> np.ndarray:
        """Under ``together``, end a whole team's subgoals with that of a member who plays on."""
        if self.together:
            replanning = (endings * playing).any(axis=1, keepdims=True)
            endings[replanning & (endings == 0)] = Ending.EXPIRED
        return endings

    def continues_queue(self, endings: np.ndarray) -> np.ndarray:
        """Return who goes on to the next subgoal in its queue, instead of to the planner."""
        return (endings >= Ending.DECLARED) | ((endings == Ending.EXPIRED) & self.keep_queue)
