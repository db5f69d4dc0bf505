"""Gives a user's text environment a score out of 100 and a success flag, if its signals tell them.

Environments report progress in many ways: rewards, ``info["score"]`` on any scale, or a flag.
The *scale* is the number of points that a perfect episode earns. If nothing states it,
`RecordScore` assumes a usual one. It notes any evidence against the scale as a *doubt*, so that a
result leaves out a figure that it would otherwise have to guess.
"""

import math
from dataclasses import dataclass
from typing import Any, SupportsFloat

import gymnasium as gym

from hierwrap.core.errors import InputError, check_number
from hierwrap.core.functions import as_flags, as_numbers, check_function
from hierwrap.core.success import Success

VERDICT = "verdict"
"""The key of a `Verdict` in an info, and in an episode's record."""
SETBACKS = "setbacks"
"""The key in an info of the actions that have lowered the episode's score."""
ADVICE = (
    "Give register_text success=, a function (obs, info) -> bool, and max_score=, the score or "
    "the return of a perfect episode."
)
"""Ends every message about a score or a success that could not be measured."""

_SUCCESS_KEYS = ("is_success", "success", "won")
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Verdict:
    """What is known about an episode so far.

    Attributes:
        total_return: The sum of the environment's rewards.
        success: Whether the task is solved, or ``None`` if nothing tells.
        has_signal: Whether ``success`` was stated, instead of being read from the score.
        doubt: The evidence against the score's scale. It is empty if there is none.
        raw_score: The environment's ``info["score"]``, if it has given one.
    """

    total_return: float
    success: bool | None
    has_signal: bool
    doubt: str
    raw_score: object = None

    def to_record(self) -> dict[str, Any]:
        """Return what an evaluation stores with the episode."""
        return {
            "return": self.total_return,
            "success": self.success,
            "has_signal": self.has_signal,
            "doubt": self.doubt,
        }


def check_scoring(success: Success | None, max_score: float | None) -> None:
    """Refuse arguments that `RecordScore` cannot use."""
    if success is not None:
        check_function("success", success)
    if max_score is not None:
        check_number("max_score", max_score)
        if max_score <= 0:
            raise InputError(f"max_score must be above 0, not {max_score}.")


class RecordScore(gym.Wrapper):
    """Adds ``info["score"]`` out of 100, a `Verdict`, and ``info["is_success"]`` if that is known.

    An episode's points are the environment's ``info["score"]``. If it gives none, they are the
    return. The added score is 100 exactly when the task is known to be solved.

    Args:
        success: ``(obs, info) -> bool``, asked after each step. The default reads ``is_success``,
            ``success`` or ``won`` in the info. Without those, full points are a success.
        max_score: The points of a perfect episode. The default is ``info["max_score"]``. Without
            that, a score is taken to run to 100 and a return to 1, until an episode shows
            otherwise.
    """

    def __init__(
        self, env: gym.Env, success: Success | None = None, max_score: float | None = None
    ) -> None:
        super().__init__(env)
        check_scoring(success, max_score)
        self._success = success
        self._max_score = max_score

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._steps = 0
        self._return = 0.0
        self._raw_score: object = None
        self._stated_max = self._max_score
        # Success as the environment or success= states it, or None while nothing has.
        self._stated_success: bool | None = None if self._success is None else False
        self._points = 0.0
        self._score = 0
        self._has_step_penalties = False
        self._had_full_points = False
        self._doubt = ""
        self._setbacks: tuple[str, ...] = ()
        self._read_info(info)
        return obs, self._judge(info, terminated=False, gained=False)

    def step(self, action: str) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        gain = self._number("The reward", reward)
        self._return += gain
        points_before = self._points
        self._read_info(info)
        if self._success is not None:
            self._stated_success = bool(as_flags("success", [self._success(obs, info)])[0])
        if gain < 0 and not terminated and self._raw_score is None:
            self._has_step_penalties = True
        score_before = self._score
        info = self._judge(info, bool(terminated), gained=self._points > points_before)
        if self._score < score_before:
            self._setbacks += (action,)
        return obs, reward, terminated, truncated, {**info, SETBACKS: self._setbacks}

    @property
    def _full_points(self) -> float:
        """The points of a perfect episode. If unstated, they are 1 in return or 100 in score."""
        if self._stated_max is not None:
            return self._stated_max
        return 1 if self._raw_score is None else 100

    @property
    def _has_full_points(self) -> bool:
        return math.isclose(self._points, self._full_points, rel_tol=_TOLERANCE)

    def _read_info(self, info: dict[str, Any]) -> None:
        """Note what an info states. A key that it leaves out keeps its last value."""
        if info.get("score") is not None:
            self._raw_score = info["score"]
        if self._raw_score is None:
            self._points = self._return
        else:
            self._points = self._number('info["score"]', self._raw_score)
        if self._max_score is None and info.get("max_score") is not None:
            stated = self._number('info["max_score"]', info["max_score"])
            self._stated_max = stated if stated > 0 else None
        success_keys = [key for key in _SUCCESS_KEYS if info.get(key) is not None]
        if success_keys and self._success is None:
            key = success_keys[0]
            name = f'info["{key}"] at step {self._steps}'
            self._stated_success = bool(as_flags(name, [info[key]])[0])

    def _number(self, name: str, value: object) -> float:
        """Return a value as a float. If it is no number, the error calls it ``name``."""
        return float(as_numbers(f"{name} at the environment's step {self._steps}", [value])[0])

    def _judge(self, info: dict[str, Any], terminated: bool, gained: bool) -> dict[str, Any]:
        """Return the info with the score and the verdict. ``gained`` says that points rose."""
        # Evidence lasts for the whole episode. A small score is in doubt only while it is small.
        self._doubt = self._doubt or self._evidence_against_scale(terminated, gained)
        doubt = self._doubt or self._looks_like_small_scale()
        success = self._decide_success(terminated, doubt)
        if self._has_full_points or self._points > self._full_points:
            self._had_full_points = True

        # A return on an unknown scale says nothing about progress, so the score then stands still.
        if doubt == "" or self._raw_score is not None:
            # The cap is 99, because 100 is kept for an episode that is known to be solved.
            self._score = min(round(100 * self._points / self._full_points), 99)
        has_signal = self._stated_success is not None
        verdict = Verdict(self._return, success, has_signal, doubt, self._raw_score)
        info = {**info, "score": 100 if success else self._score, VERDICT: verdict}
        if success is not None:
            info["is_success"] = success
        return info

    def _decide_success(self, terminated: bool, doubt: str) -> bool | None:
        """Return whether the task is solved, or ``None`` if the signals do not tell."""
        if self._stated_success is not None:
            return self._stated_success
        if terminated and self._has_full_points and not self._had_full_points:
            return True
        if doubt != "":
            return None
        return self._has_full_points

    def _evidence_against_scale(self, terminated: bool, gained: bool) -> str:
        """Return what this step shows that the scale in use cannot explain, or an empty text."""
        kind = "return" if self._raw_score is None else "score"
        points = f"a {kind} of {self._points:g}"
        if self._points > self._full_points and not self._has_full_points:
            return f"An episode reached {points}, which is above {self._full_points:g}."

        ends_on_partial_gain = terminated and gained and not self._has_full_points
        may_be_a_win = ends_on_partial_gain and self._stated_success is None
        if may_be_a_win and (self._stated_max is None or self._has_step_penalties):
            return f"An episode ended on a gain with {points}, which may be a win or a loss."
        if self._stated_max is not None:
            return ""

        # The scale is only assumed, so anything that does not fit it counts against it.
        if self._has_step_penalties:
            return "Some steps have a negative reward, so a win need not have a return of 1."
        if self._stated_success and not self._has_full_points and self._points != 0:
            return f"An episode succeeded with {points}."
        is_won = terminated if self._stated_success is None else self._stated_success
        if self._has_full_points and not is_won:
            return f"An episode reached {points} and was not won."
        return ""

    def _looks_like_small_scale(self) -> str:
        """Return a doubt about a positive score of at most 1 on an assumed scale, or an empty text.

        Such a score is more often a share or a count than a hundredth of the task.
        """
        if self._stated_max is None and self._raw_score is not None and 0 < self._points <= 1:
            return f"An episode has a score of {self._points:g}, which may not be out of 100."
        return ""
