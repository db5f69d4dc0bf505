"""Recognises a free-text subgoal that says in new words what an earlier one said.

The words alone cannot show that: "go to 3" and "go to -3" differ less than two paraphrases do. So
subgoals are compared by what the user's ``progress`` and ``reached`` answer for them.

A *wording* is one free-text subgoal. A *view* is one agent's ``(obs, info)``. A subgoal *holds* in
a state where ``reached`` is true for it.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from hierwrap.core.functions import as_flags, as_numbers
from hierwrap.core.scene import View
from hierwrap.core.values import snapshot

MAX_COMPARED = 256
"""The most earlier subgoals that a new one is compared with, which bounds the cost of a step."""

# A signed number, a word, or one of < > = +. So "go to x=-3!" gives go, to, x, = and -3.
_WORD = re.compile(r"-?\d+(?:\.\d+)?|[^\W\d_]+|[<>=+]")


def progress_reward(now: float, before: float, rewarded_up_to: float) -> float:
    """Return the change in progress, less any gain that was rewarded before.

    The change alone could be exploited: walk back under another subgoal, and be rewarded for the
    same way when the first subgoal returns. So a loss always counts, and a gain counts only above
    the level that this subgoal has been rewarded up to.

    >>> progress_reward(3.0, 2.0, rewarded_up_to=2.0), progress_reward(3.0, 2.0, rewarded_up_to=5.0)
    (1.0, 0.0)
    """
    unrewarded = max(now, rewarded_up_to) - rewarded_up_to
    return min(now - before, unrewarded)


@dataclass(eq=False)
class _Wording:
    """One free-text subgoal, and what it has been rewarded for."""

    text: str
    words: list[str]
    """The text without case and punctuation."""
    rewarded_up_to: float
    progress: float
    """Its progress at the latest state where it was measured."""
    achieved_at: View | None = None
    """A copy of the observation and the info at which it first held."""


class Wordings:
    """One agent's free-text subgoals in one episode.

    Two subgoals have the same goal if they agree when the new one is given, both hold when it is
    achieved, and the new one also holds in the state where the old one was achieved. Two subgoals
    share their rewarded progress for as long as their progress is equal. As ``progress`` may depend
    on the words, it is also enough that the two rise and fall together ("parallel"), provided that
    the subgoals seem to have the same goal or differ only in case and punctuation.

    Args:
        progress: The user's ``(subgoal, obs, info) -> float``.
        reached: The user's ``(subgoal, obs, info) -> bool``.

    >>> wordings = Wordings(lambda text, obs, info: -abs(obs - 3), None)
    >>> wordings.start("go to 3", progress=-3, holds=False, view=(0, {}))
    >>> wordings.reward_progress(-2, view=(1, {}))
    1
    >>> wordings.start("walk to three", progress=-3, holds=False, view=(0, {}))
    >>> wordings.reward_progress(-2, view=(1, {}))
    0
    """

    def __init__(
        self, progress: Callable[..., float] | None, reached: Callable[..., bool] | None
    ) -> None:
        self._progress = progress
        self._reached = reached
        self._by_text: dict[str, _Wording] = {}
        self._compared: dict[_Wording, None] = {}
        """An ordered set of distinct subgoals, with the most recently met last."""
        self._current: _Wording | None = None
        # The earlier subgoals that the current one may be a rewording of:
        self._agreed_at_start: list[_Wording] = []
        """The achieved subgoals for which ``reached`` agreed with the current one at its start."""
        self._equal_progress: list[_Wording] = []
        """The subgoals whose progress has equalled the current one's ever since its start."""
        self._parallel_progress: list[_Wording] = []
        """The subgoals whose progress has risen and fallen with the current one's ever since."""

    def start(self, text: str, progress: float, holds: bool, view: View) -> None:
        """Take up a subgoal, and find the earlier ones that it may be a rewording of.

        ``progress`` and ``holds`` are the user's answers for the new subgoal in the state ``view``.
        """
        self._remember_current()
        current = self._by_text.get(text)
        if current is None:
            words = _WORD.findall(text.casefold())
            current = _Wording(text, words, rewarded_up_to=progress, progress=progress)
        current.progress = progress
        self._current = current

        self._agreed_at_start = []
        self._equal_progress = []
        self._parallel_progress = []
        for earlier in self._compared:
            if earlier is current:
                continue
            agrees = earlier.achieved_at is not None and self._holds(earlier.text, view) == holds
            if agrees:
                self._agreed_at_start.append(earlier)
            if self._progress is None:
                continue
            earlier.progress = self._measure(earlier.text, view)
            if math.isclose(earlier.progress, progress):
                self._equal_progress.append(earlier)
            elif earlier.words == current.words or (agrees and self._held_before(text, earlier)):
                self._parallel_progress.append(earlier)

    def reward_progress(self, progress: float, view: View) -> float:
        """Return the reward for a step's progress, less what any wording was rewarded for."""
        current = self._current
        assert current is not None
        before = current.progress
        current.progress = progress
        rise = progress - before

        self._equal_progress = [
            earlier
            for earlier in self._equal_progress
            if math.isclose(self._measure(earlier.text, view), progress)
        ]
        equal = [current, *self._equal_progress]
        gain = min(progress_reward(progress, before, wording.rewarded_up_to) for wording in equal)

        # A parallel subgoal measures progress in other units, and ``scale`` converts to them. The
        # gain is capped by what each such subgoal would still be rewarded for in this step.
        scales = self._follow_parallel(rise, view)
        for earlier, scale in scales.items():
            earlier_before = earlier.progress - scale * rise
            earlier_gain = progress_reward(earlier.progress, earlier_before, earlier.rewarded_up_to)
            if rise > 0:
                gain = min(gain, earlier_gain / scale)

        for wording in equal:
            wording.rewarded_up_to += gain
        for earlier, scale in scales.items():
            earlier.rewarded_up_to += scale * gain
        return gain

    def achieve(self, view: View) -> list[str]:
        """Note that the current subgoal holds. Return its earlier wordings."""
        current = self._current
        assert current is not None
        synonyms = [
            earlier
            for earlier in self._agreed_at_start
            if self._holds(earlier.text, view) and self._held_before(current.text, earlier)
        ]
        for earlier in synonyms:
            self._remember(earlier)
        if not synonyms and current.achieved_at is None:
            obs, info = view
            current.achieved_at = snapshot(obs), snapshot(info)
        return [earlier.text for earlier in synonyms]

    def _follow_parallel(self, rise: float, view: View) -> dict[_Wording, float]:
        """Drop the parallel subgoals whose progress went another way in this step.

        Returns:
            For each that moved the same way, its change in progress divided by ``rise``.
        """
        scales = {}
        parallel = []
        for earlier in self._parallel_progress:
            before = earlier.progress
            earlier.progress = self._measure(earlier.text, view)
            earlier_rise = earlier.progress - before
            if earlier_rise * rise > 0:  # both rose, or both fell
                scales[earlier] = earlier_rise / rise
            if earlier in scales or (earlier_rise == 0 and rise == 0):
                parallel.append(earlier)
        self._parallel_progress = parallel
        return scales

    def _remember_current(self) -> None:
        """Keep the subgoal that has ended, unless earlier ones already stand for all it did."""
        current = self._current
        if current is None:
            return
        same_progress = self._equal_progress + self._parallel_progress
        for earlier in same_progress:
            self._remember(earlier)
        if self._equal_progress and current.text not in self._by_text:
            current.rewarded_up_to = self._equal_progress[0].rewarded_up_to
        has_distinct_progress = self._progress is not None and not same_progress
        if has_distinct_progress or current.achieved_at is not None:
            self._by_text[current.text] = current
            self._remember(current)
        while len(self._compared) > MAX_COMPARED:
            oldest = next(iter(self._compared))
            oldest.achieved_at = None
            del self._compared[oldest]

    def _remember(self, wording: _Wording) -> None:
        """Make a subgoal the most recently met."""
        self._compared.pop(wording, None)
        self._compared[wording] = None

    def _held_before(self, text: str, earlier: _Wording) -> bool:
        """Return whether a subgoal holds in the state where an earlier one was achieved."""
        return earlier.achieved_at is not None and self._holds(text, earlier.achieved_at)

    # The two calls below pair a subgoal with a state in which nobody held it. A user's function
    # may fail there, say on an object that has since gone, which shows that the subgoals differ.

    def _holds(self, text: str, view: View) -> bool:
        """Return what ``reached`` answers for a subgoal in a state, or ``False`` if it fails."""
        assert self._reached is not None
        try:
            return bool(as_flags("reached", [self._reached(text, *view)])[0])
        except Exception:
            return False

    def _measure(self, text: str, view: View) -> float:
        """Return what ``progress`` answers for a subgoal in a state, or NaN if it fails."""
        assert self._progress is not None
        try:
            return float(as_numbers("progress", [self._progress(text, *view)])[0])
        except Exception:
            return math.nan
