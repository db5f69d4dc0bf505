"""When to plan again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hierwrap.core.errors import check_count
from hierwrap.core.functions import as_flags, check_function
from hierwrap.core.scene import Scene
from hierwrap.core.subgoals import Ending


@dataclass(frozen=True)
class Schedule:
    """Ends a subgoal when it is reached, declared done, stuck or out of steps.

    Args:
        every: The most steps that a subgoal lasts. ``None`` sets no limit.
        stuck: ``(obs, info) -> bool``. An agent that becomes stuck loses its subgoal and its
            queue. It is planned for once, however long it stays stuck.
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
        if self.stuck is not None:
            check_function("stuck", self.stuck)

    def who_is_stuck(self, scene: Scene) -> np.ndarray:
        """Return a ``[world, agent]`` mask of the agents that are present and stuck."""
        stuck = np.zeros_like(scene.present)
        if self.stuck is not None:
            worlds, agents = scene.present.nonzero()
            answers = list(map(self.stuck, *scene.views((worlds, agents))))
            stuck[worlds, agents] = as_flags("stuck", answers)
        return stuck

    def endings(
        self, scene: Scene, ages: np.ndarray, reached: np.ndarray, declared: np.ndarray
    ) -> np.ndarray:
        """Return an ``Ending`` for every agent. The Hierarchy adds ``STUCK``."""
        endings = np.zeros(ages.shape, np.int8)
        if self.every is not None:
            endings[ages >= self.every] = Ending.EXPIRED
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
