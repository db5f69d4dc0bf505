"""The part of a Hierarchy that says when a subgoal ends: an option's termination condition.

"Option" is meant here as in the options framework. A *queue* holds the later subgoals of a plan
that names several. An *ending* is the code, from ``Ending``, of why a subgoal ended.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hierwrap.core.errors import check_count
from hierwrap.core.functions import as_flags, check_function
from hierwrap.core.scene import Info, Observation, Scene
from hierwrap.core.subgoals import Ending, places_of

_EXPIRED = Ending.EXPIRED.value
_DECLARED = Ending.DECLARED.value
_REACHED = Ending.REACHED.value


@dataclass(frozen=True)
class Schedule:
    """Ends a subgoal when it is reached, declared done, stuck or out of steps.

    Every array that its methods take or return is ``[world, agent]``.

    Args:
        every: The most steps that a subgoal lasts. ``None`` sets no limit.
        stuck: ``(obs, info) -> bool``. An agent that becomes stuck loses its subgoal and its
            queue. It is planned for once, however long it stays stuck.
        together: Whether a whole team plans again as soon as one of its agents does.
        keep_queue: Whether a subgoal that runs out of steps is followed by the next in its queue,
            instead of by a new plan.

    >>> scene = Scene.from_views([[(0, {}), (0, {})]])
    >>> never = np.zeros((1, 2), bool)
    >>> Schedule(every=8).endings(scene, np.array([[7, 8]]), never, never) == Ending.EXPIRED
    array([[False,  True]])
    """

    every: int | None = 8
    stuck: Callable[[Observation, Info], bool] | None = None
    together: bool = False
    keep_queue: bool = False

    def __post_init__(self) -> None:
        if self.every is not None:
            check_count("replan_every", self.every)
        if self.stuck is not None:
            check_function("stuck", self.stuck)

    def endings(
        self, scene: Scene, ages: np.ndarray, reached: np.ndarray, declared: np.ndarray
    ) -> np.ndarray:
        """Return an ``Ending`` for every agent. The Hierarchy adds ``STUCK``.

        Args:
            scene: What the last step led to.
            ages: The steps since each agent was given its subgoal.
            reached: The mask of the agents that have reached their subgoals.
            declared: The mask of the agents that have said that their subgoals are done.
        """
        # Zero is ``Ending.NOT_YET``. Where several endings apply, the last one below wins.
        endings = np.zeros(ages.shape, np.int8)
        if self.every is not None:
            endings[ages >= self.every] = _EXPIRED
        endings[declared] = _DECLARED
        endings[reached] = _REACHED
        return endings

    def who_is_stuck(self, scene: Scene) -> np.ndarray:
        """Return the mask of the agents that are present and stuck."""
        stuck = np.zeros_like(scene.present)
        if self.stuck is not None:
            places = places_of(scene.present)
            observations, infos = scene.views(places)
            stuck[places] = as_flags("stuck", list(map(self.stuck, observations, infos)))
        return stuck

    def for_teams(self, endings: np.ndarray, playing: np.ndarray) -> np.ndarray:
        """Return ``endings``, which is changed in place if teams plan ``together``.

        When the subgoal of an agent in the mask ``playing`` has ended, its teammates' unfinished
        subgoals expire.
        """
        if self.together:
            has_ended = endings != 0
            team_replans = (has_ended & playing).any(axis=1, keepdims=True)
            endings[team_replans & ~has_ended] = _EXPIRED
        return endings

    def continues_queue(self, endings: np.ndarray) -> np.ndarray:
        """Return the mask of the agents that may go on with their queues, without a new plan."""
        continues = (endings == _DECLARED) | (endings == _REACHED)
        if self.keep_queue:
            continues |= endings == _EXPIRED
        return continues
