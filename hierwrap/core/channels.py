"""Channels that suit any environment: they show a subgoal as text, as a vector, or by a function.

A channel's ``encode`` returns the entries to add to the executor's observation. Its ``scene`` holds
the agents' observations and infos, and the mask ``present`` of the agents that have any. Its
``subgoals`` holds arrays indexed ``[world, agent]``: the subgoals themselves (``items``), their
``texts``, keys that only equal subgoals share (``values``), and the mask of the agents that hold a
subgoal (``active``). A *situation* is one agent that needs a subgoal.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core import trees
from hierwrap.core.arrays import Tree, any_true, to_numpy
from hierwrap.core.encoders import Encoder, make_encoder, vector_space
from hierwrap.core.errors import InputError, unknown
from hierwrap.core.parts import Planner, Translator
from hierwrap.core.scene import Info, Observation, Scene, Situations
from hierwrap.core.spaces import FreeText
from hierwrap.core.subgoals import MAX_SUBGOAL_LENGTH, Subgoal, Subgoals, first_subgoal, places_of
from hierwrap.core.values import in_fixed_order, text_of, value_of

Encode = Callable[[Subgoal, Observation, Info], Any]

# Cuts each text in an array of objects. The numbers say that it has one input and one output.
_shorten = np.frompyfunc(lambda text: text[:MAX_SUBGOAL_LENGTH], 1, 1)


class TextChannel:
    """Shows the subgoal's text, which is empty when there is no subgoal.

    >>> TextChannel().space
    FreeText(1000)
    """

    def __init__(self) -> None:
        self.space = FreeText(MAX_SUBGOAL_LENGTH)

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, np.ndarray]:
        return {"subgoal": _shorten(subgoals.texts)}


class OneHotChannel:
    """Shows which of a fixed list of subgoals an agent holds, and all zeros when it holds none.

    Args:
        subgoals: Every subgoal that a planner may give. Any other is an error.

    >>> OneHotChannel(["left", "right"]).space
    Box(0.0, 1.0, (2,), float32)
    """

    def __init__(self, subgoals: Iterable[Subgoal]) -> None:
        listed = in_fixed_order(subgoals)
        self._texts = np.array([text_of(subgoal) for subgoal in listed], object)
        self._values = trees.objects([value_of(subgoal) for subgoal in listed])
        counts = Counter(self._texts)
        self._has_unique_text = np.array([counts[text] == 1 for text in self._texts], bool)
        # An agent without a subgoal has the empty text.
        # If no listed text is empty or repeated, the texts alone therefore identify the subgoals.
        self._texts_suffice = bool(self._has_unique_text.all()) and "" not in counts
        self.space = gym.spaces.Box(0, 1, self._texts.shape, np.float32)

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, np.ndarray]:
        matches = subgoals.texts[..., None] == self._texts  # [world, agent, listed subgoal]
        if self._texts_suffice and np.count_nonzero(matches) == np.count_nonzero(subgoals.active):
            return {"subgoal": matches.astype(np.float32)}  # each subgoal has its one match

        if not self._has_unique_text.all():  # subgoals that print alike are told apart by value
            matches &= self._has_unique_text | (subgoals.values[..., None] == self._values)
        unlisted = subgoals.active & ~matches.any(axis=-1)
        if any_true(unlisted):
            raise unknown("subgoal for this channel", subgoals.texts[unlisted][0], self._texts)
        return {"subgoal": matches.astype(np.float32)}


class VectorChannel:
    """Shows an encoding of the subgoal's text, and all zeros when there is no subgoal.

    Args:
        encoder: ``"sentence[:MODEL]"`` embeds the text's meaning, so that two wordings of a subgoal
            look alike. ``"hash[:SIZE]"`` hashes its words.

    >>> VectorChannel("hash:8").space
    Box(-1.0, 1.0, (8,), float32)
    """

    def __init__(self, encoder: str | Encoder = "hash") -> None:
        self._encoder = make_encoder(encoder)
        self.space = vector_space(self._encoder)

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, np.ndarray]:
        vectors = self._encoder(subgoals.texts.ravel().tolist())
        return {"subgoal": vectors.reshape(*subgoals.texts.shape, -1)}


class FunctionChannel:
    """Shows what a function of ``(subgoal, obs, info)`` returns, and zeros without a subgoal.

    Args:
        function: Returns numbers, a text, or a dict of those.
        space: The space of its results. If this is ``None``, a Batch calls ``infer_space``.
        translator: Offers a subgoal for ``infer_space`` to try the function on.
        rule: Chooses the subgoal to try if the translator has no options.
    """

    def __init__(
        self,
        function: Encode,
        space: gym.Space | None,
        translator: Translator | None,
        rule: Planner | None,
    ) -> None:
        self._function = function
        self._space = space
        self._translator = translator
        self._rule = rule

    @property
    def has_space(self) -> bool:
        """Whether the space was given, or has been inferred."""
        return self._space is not None

    @property
    def space(self) -> gym.Space:
        assert self._space is not None, "A Batch infers the space."
        return self._space

    def infer_space(self, situations: Situations) -> None:
        """Take the space from one result. Numbers give an unbounded Box of their shape."""
        situation = situations[0]
        subgoal = self._example_subgoal(situations)
        try:
            self._space = _space_of(self._function(subgoal, situation.obs, situation.info))
        except Exception as error:
            raise InputError(
                f"To find its space, channel was tried on the subgoal {subgoal!r}, and raised "
                f"{error!r}. Check channel(subgoal, obs, info). If it is not meant to "
                "take that subgoal, give subgoal_space=."
            ) from error

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, Tree]:
        shown = subgoals.active & scene.present  # a mask, [world, agent]
        observations, infos = scene.views(places_of(shown))
        results = list(map(self._function, subgoals.items[shown], observations, infos))
        if len(results) < shown.size:  # the agents outside the mask get blank values
            remaining = iter(results)
            blank = trees.blank(self.space)
            results = [next(remaining) if is_shown else blank for is_shown in shown.flat]
        try:
            return {"subgoal": trees.stack(self.space, results, shown.shape)}
        except (TypeError, ValueError, KeyError) as error:
            raise InputError(
                f"channel gave a value that is not in {self.space} ({error}). "
                "Return the same shape every time."
            ) from None

    def _example_subgoal(self, situations: Situations) -> Subgoal:
        """Return a subgoal on which to try the function.

        It is the first agent's first option. Without options it is the rule's choice, and without
        a rule it is the empty text.
        """
        if self._translator is not None:
            situation = situations[0]
            choices = self._translator.choices(situation)
            if choices:
                return first_subgoal(self._translator.read(choices[0], situation))
        if self._rule is not None:
            plan = self._rule.plan(situations[:1])[0]
            is_empty_queue = isinstance(plan, list) and not plan
            return None if is_empty_queue else first_subgoal(plan)
        return ""


def _space_of(value: object) -> gym.Space:
    """Return an unbounded space for results like ``value``: numbers, a text or a dict of them."""
    if isinstance(value, dict):
        return gym.spaces.Dict({key: _space_of(part) for key, part in value.items()})
    if isinstance(value, str):
        return FreeText(MAX_SUBGOAL_LENGTH)
    numbers = to_numpy(value)
    if numbers.dtype.kind not in "biuf":  # boolean, integer, unsigned integer or float
        raise TypeError(f"{value!r} is neither numbers nor text")
    return gym.spaces.Box(-np.inf, np.inf, numbers.shape, np.float32)
