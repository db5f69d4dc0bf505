"""Prompts and options for a batch of situations, for planners that choose among options.

Decisions, lookup tables and trained planners all see a situation as a ``Question``.

A *situation* is one agent that needs a subgoal. A *teacher* is a planner, such as a rule, whose
choices serve as labels. A translator's *keys* are integers that are equal only for situations with
equal prompts.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache

from hierwrap.core.abilities import HasKeys, implements
from hierwrap.core.errors import InputError, quote
from hierwrap.core.options import numbered
from hierwrap.core.parts import Translator
from hierwrap.core.scene import Situation, Situations
from hierwrap.core.subgoals import Plan, first_subgoal
from hierwrap.core.values import text_of, value_of

_CACHE_SIZE = 100_000
_Result = TypeVar("_Result")


class Question(NamedTuple):
    """A prompt and the replies that it offers. A prompt for free text offers none."""

    prompt: str
    options: tuple[str, ...]


Labels = dict[Question, Counter[str]]
"""For each distinct question, how often a teacher chose each option."""


class Questions:
    """Calls a translator for a batch of situations, through a cache if it has ``keys``.

    Args:
        translator: Writes the prompts and reads the replies.
        options_for: The name of a caller that needs options, for the error that a free-text prompt
            then raises. If it is empty, free text is allowed.
    """

    def __init__(self, translator: Translator, options_for: str = "") -> None:
        self.translator = translator
        self._options_for = options_for
        self._cache: LRUCache[Hashable, Any] = LRUCache(_CACHE_SIZE)

    def ask(self, situations: Situations) -> list[Question]:
        """Return each situation's question."""

        def write(row: int) -> Question:
            situation = situations[row]
            options = self.translator.choices(situation)
            needs_options = bool(self._options_for)
            if options is None and needs_options:
                raise InputError(f"{self._options_for} needs options= to choose from.")
            return Question(self.translator.prompt(situation), tuple(options or ()))

        return self._cached(write, situations, tags=[()] * len(situations))

    def read(self, replies: Sequence[str | None], situations: Situations) -> list[Plan]:
        """Return the plan that each chosen option stands for, or ``None`` for no choice."""

        def read_row(row: int) -> Plan:
            reply = replies[row]
            return None if reply is None else self.translator.read(reply, situations[row])

        return self._cached(read_row, situations, tags=replies)

    def label(self, plan: Plan, question: Question, situation: Situation) -> str | None:
        """Return the option that a teacher's plan starts with, or ``None`` if it chose nothing."""
        is_empty = plan is None or (isinstance(plan, list) and not plan)
        if is_empty or not question.options:
            return None
        name = self.option_name(plan, question, situation)
        if name not in question.options:
            raise InputError(
                f"rule gave {quote(name)}, which is not an option here, so no planner can learn "
                f"it. Return one of {quote(question.options)}, or None."
            )
        return name

    def option_name(self, plan: Plan, question: Question, situation: Situation) -> str:
        """Return the name that a plan's first subgoal has among a question's options.

        The name is the subgoal's text, unless several options print alike.
        """
        subgoal = first_subgoal(plan)
        text = text_of(subgoal)
        if numbered(text, 2) not in question.options:  # no second option, such as "door (2)"
            return text
        value = value_of(subgoal)
        for name in question.options:
            if name.startswith(text):
                option = first_subgoal(self.translator.read(name, situation))
                if value_of(option) == value:
                    return name
        return text

    def _cached(
        self, compute: Callable[[int], _Result], situations: Situations, tags: Sequence[Hashable]
    ) -> list[_Result]:
        """Return ``compute(row)`` for each row. Rows with equal keys and tags share a result.

        A row's tag is whatever else its result depends on: the reply in ``read``, and the empty
        tuple in ``ask``. The tags also keep the two kinds of result apart in the one cache.
        """
        translator = self.translator
        if not implements(translator, HasKeys):
            return [compute(row) for row in range(len(situations))]
        keys = list(zip(translator.keys(situations).tolist(), tags, strict=True))
        row_of_key = {key: row for row, key in enumerate(keys)}
        results = {}
        for key, row in row_of_key.items():
            results[key] = self._cache[key] if key in self._cache else compute(row)
        self._cache.update(results)
        return [results[key] for key in keys]
