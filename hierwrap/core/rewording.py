"""Recognises a free-text subgoal that says in new words what an earlier one said.

The words cannot tell that: "go to 3" and "go to -3" differ less than two paraphrases do. So
subgoals are compared by what the user's ``progress`` and ``reached`` answer for them.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hierwrap.core.functions import as_flags, as_numbers
from hierwrap.core.scene import View
from hierwrap.core.values import snapshot

MAX_COMPARED = 256
"""The most earlier subgoals that a new one is compared with, which bounds the cost of a step."""

_WORD = re.compile(r"-?\d+(?:\.\d+)?|[^\W\d_]+|[<>=+]")


def new_ground(now: float, before: float, rewarded_up_to: float) -> float:
    """Return the change in progress, less any gain that was rewarded before.

    This is ``rewards.payable`` for one agent, for whom numpy is several times slower.
    """
    return min(now - before, max(now, rewarded_up_to) - rewarded_up_to)


@dataclass(eq=False)
class _Wording:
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
    achieved, and the new one also holds in the state where the old one was achieved. They cover
    the same ground for as long as their progress is equal. Where progress depends on the words, it
    need only rise and fall together, provided that they seem to have the same goal or differ in
    nothing but case and punctuation.

    Args:
        progress, reached: The user's functions of ``(subgoal, obs, info)``.
    """

    def __init__(
        self, progress: Callable[..., Any] | None, reached: Callable[..., Any] | None
    ) -> None:
        self._progress = progress
        self._reached = reached
        self._by_text: dict[str, _Wording] = {}
        self._compared: dict[_Wording, None] = {}
        """An ordered set of distinct subgoals, with the most recently met last."""
        self._current: _Wording | None = None
        self._agreed_at_start: list[_Wording] = []
        self._equal_progress: list[_Wording] = []
        self._parallel_progress: list[_Wording] = []

    def start(self, text: str, progress: float, holds: bool, view: View) -> None:
        """Take up a subgoal, and find the earlier ones that it may be a rewording of."""
        self._remember_current()
        current = self._by_text.get(text)
        if current is None:
            current = _Wording(text, _WORD.findall(text.casefold()), progress, progress)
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

    def gain(self, progress: float, view: View) -> float:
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
        gain = min(new_ground(progress, before, wording.rewarded_up_to) for wording in equal)

        scales = self._follow_parallel(rise, view)
        for earlier, scale in scales.items():
            own_before = earlier.progress - scale * rise
            own_gain = new_ground(earlier.progress, own_before, earlier.rewarded_up_to)
            if rise > 0:
                gain = min(gain, own_gain / scale)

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
        """Drop the subgoals whose progress went another way. Return the others' relative rises."""
        scales = {}
        parallel = []
        for earlier in self._parallel_progress:
            before = earlier.progress
            earlier.progress = self._measure(earlier.text, view)
            own_rise = earlier.progress - before
            if own_rise * rise > 0:
                scales[earlier] = own_rise / rise
            if earlier in scales or own_rise == rise == 0:
                parallel.append(earlier)
        self._parallel_progress = parallel
        return scales

    def _remember_current(self) -> None:
        """Keep the subgoal that has ended, unless earlier ones already stand for all it did."""
        current = self._current
        if current is None:
            return
        same_ground = self._equal_progress + self._parallel_progress
        for earlier in same_ground:
            self._remember(earlier)
        if self._equal_progress and current.text not in self._by_text:
            current.rewarded_up_to = self._equal_progress[0].rewarded_up_to
        has_own_ground = self._progress is not None and not same_ground
        if has_own_ground or current.achieved_at is not None:
            self._by_text[current.text] = current
            self._remember(current)
        while len(self._compared) > MAX_COMPARED:
            oldest = next(iter(self._compared))
            oldest.achieved_at = None
            del self._compared[oldest]

    def _remember(self, wording: _Wording) -> None:
        self._compared.pop(wording, None)
        self._compared[wording] = None

    def _held_before(self, text: str, earlier: _Wording) -> bool:
        """Return whether a subgoal holds in the state where an earlier one was achieved."""
        return earlier.achieved_at is not None and self._holds(text, earlier.achieved_at)

    # The two calls below pair a subgoal with a state in which nobody held it. A user's function
    # may fail there, say on an object that has since gone, which shows that the subgoals differ.

    def _holds(self, text: str, view: View) -> bool:
        assert self._reached is not None
        try:
            return bool(as_flags("reached", [self._reached(text, *view)])[0])
        except Exception:
            return False

    def _measure(self, text: str, view: View) -> float:
        assert self._progress is not None
        try:
            return float(as_numbers("progress", [self._progress(text, *view)])[0])
        except Exception:
            return math.nan
