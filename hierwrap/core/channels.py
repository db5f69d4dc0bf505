"""Channels that suit any environment."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core import trees
from hierwrap.core.arrays import Tree, to_numpy
from hierwrap.core.errors import InputError, unknown
from hierwrap.core.parts import Planner, Translator
from hierwrap.core.scene import Scene, Situations
from hierwrap.core.spaces import FreeText
from hierwrap.core.subgoals import MAX_SUBGOAL_LENGTH, Subgoal, Subgoals
from hierwrap.core.values import in_fixed_order, text_of, value_of

Encode = Callable[[Subgoal, Any, dict[str, Any]], Any]


class TextChannel:
    """Shows the subgoal's text, which is empty when there is none.

    >>> TextChannel().space
    FreeText(1000)
    """

    def __init__(self) -> None:
        self.space = FreeText(MAX_SUBGOAL_LENGTH)

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, np.ndarray]:
        return {"subgoal": _shorten(subgoals.texts)}


class OneHotChannel:
    """Shows which of a fixed list of subgoals is held; all zeros when there is none.

    >>> OneHotChannel(["left", "right"]).space
    Box(0.0, 1.0, (2,), float32)
    """

    def __init__(self, subgoals: Iterable[Subgoal]) -> None:
        listed = in_fixed_order(subgoals)
        self._texts = np.array([text_of(subgoal) for subgoal in listed], object)
        self._values = trees.objects([value_of(subgoal) for subgoal in listed])
        counts = Counter(self._texts)
        self._prints_alike = np.array([counts[text] > 1 for text in self._texts], bool)
        self._any_print_alike = self._prints_alike.any()
        self.space = gym.spaces.Box(0, 1, self._texts.shape, np.float32)

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, np.ndarray]:
        matches = subgoals.texts[..., None] == self._texts
        if self._any_print_alike:
            matches &= ~self._prints_alike | (subgoals.values[..., None] == self._values)
        unlisted = subgoals.active & ~matches.any(axis=-1)
        if unlisted.any():
            raise unknown("subgoal for this channel", subgoals.texts[unlisted][0], self._texts)
        return {"subgoal": matches.astype(np.float32)}


class FunctionChannel:
    """Shows what a function of ``(subgoal, obs, info)`` returns; zeros when there is no subgoal.

    Args:
        space: The space of its results. Without it, a Batch calls ``infer_space`` after a reset.
        translator, rule: Where that finds a subgoal to try the function on.
    """

    def __init__(
        self, function: Encode, space: Any, translator: Translator | None, rule: Planner | None
    ) -> None:
        self._function, self.space, self._translator, self._rule = function, space, translator, rule

    def infer_space(self, situations: Situations) -> None:
        """Take the space from one result. Numbers give an unbounded Box of their shape."""
        situation = situations[0]
        choices = self._translator.choices(situation) if self._translator else None
        if self._translator and choices:
            plan = self._translator.read(choices[0], situation)
        else:
            plan = self._rule.plan(situations[:1])[0] if self._rule else ""
        subgoal = plan[0] if isinstance(plan, list) else plan
        try:
            self.space = _space_of(self._function(subgoal, situation.obs, situation.info))
        except Exception as error:
            raise InputError(
                f"To find its space, channel was tried on the subgoal {subgoal!r}, and raised "
                f"{error!r}. Mend it, or give subgoal_space=."
            ) from error

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, Tree]:
        shown = subgoals.active & scene.present
        worlds, agents = shown.nonzero()
        results = list(map(self._function, subgoals.items[shown], *scene.views((worlds, agents))))
        if len(results) < shown.size:
            given, blank = iter(results), trees.blank(self.space)
            results = [next(given) if is_shown else blank for is_shown in shown.ravel().tolist()]
        try:
            return {"subgoal": trees.stack(self.space, results, shown.shape)}
        except (TypeError, ValueError, KeyError) as error:
            raise InputError(
                f"channel gave a value that is not in {self.space} ({error}). "
                "Return the same shape every time."
            ) from None


def _space_of(value: Any) -> gym.Space:
    if isinstance(value, dict):
        return gym.spaces.Dict({key: _space_of(part) for key, part in value.items()})
    if isinstance(value, str):
        return FreeText(MAX_SUBGOAL_LENGTH)
    if (numbers := to_numpy(value)).dtype.kind not in "biuf":
        raise TypeError(f"{value!r} is neither numbers nor text")
    return gym.spaces.Box(-np.inf, np.inf, numbers.shape, np.float32)


_shorten = np.frompyfunc(lambda text: text[:MAX_SUBGOAL_LENGTH], 1, 1)
