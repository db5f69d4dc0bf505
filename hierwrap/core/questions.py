"""What a translator asks in each situation, worked out once where it promises equal prompts."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from cachetools import LRUCache

from hierwrap.core.errors import InputError, quote
from hierwrap.core.options import numbered
from hierwrap.core.parts import Translator
from hierwrap.core.scene import Situation, Situations
from hierwrap.core.subgoals import Plan, Subgoal
from hierwrap.core.values import text_of, value_of


class Question(NamedTuple):
    """A prompt and its options, of which free text has none."""

    prompt: str
    options: tuple[str, ...]


Labels = dict[Question, Counter[str]]
"""Each distinct prompt with its options, and how often a rule gave each answer."""


class Questions:
    """Asks a translator about a batch of situations, with a cache if it has ``keys``.

    Args:
        options_for: Who needs options, if anyone. Free text is then an error that names them.
    """

    def __init__(self, translator: Translator, options_for: str = "") -> None:
        self.translator, self._options_for = translator, options_for
        self._cache: LRUCache[Hashable, Any] = LRUCache(100_000)

    def ask(self, situations: Situations) -> list[Question]:
        def write(index: int) -> Question:
            options = self.translator.choices(situation := situations[index])
            if options is None and self._options_for:
                raise InputError(f"{self._options_for} needs options= to choose from.")
            return Question(self.translator.prompt(situation), tuple(options or ()))

        return self._cached(write, situations, [()] * len(situations))

    def read(self, replies: Sequence[str | None], situations: Situations) -> list[Plan]:
        """Return the plan that each chosen option stands for, or ``None`` for no choice."""

        def read(index: int) -> Plan:
            reply = replies[index]
            return None if reply is None else self.translator.read(reply, situations[index])

        return self._cached(read, situations, replies)

    def label(self, plan: Plan, question: Question, situation: Situation) -> str | None:
        """Return the option that a teacher chose, or ``None`` if it made no choice."""
        if plan is None or (isinstance(plan, list) and not plan) or not question.options:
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

        That is its text, unless several options print alike.
        """
        subgoal = _first(plan)
        text = text_of(subgoal)
        if numbered(text, 2) not in question.options:
            return text
        value = value_of(subgoal)
        for name in question.options:
            if name.startswith(text):
                option = _first(self.translator.read(name, situation))
                if value_of(option) == value:
                    return name
        return text

    def _cached(
        self, compute: Callable[[int], Any], situations: Situations, tags: Sequence[Hashable]
    ) -> list[Any]:
        if not hasattr(self.translator, "keys"):
            return list(map(compute, range(len(situations))))
        keys = list(zip(self.translator.keys(situations).tolist(), tags, strict=True))
        indices = {key: index for index, key in enumerate(keys)}
        found = {k: self._cache[k] if k in self._cache else compute(i) for k, i in indices.items()}
        self._cache.update(found)
        return [found[key] for key in keys]


def _first(plan: Plan) -> Subgoal:
    return plan[0] if isinstance(plan, list) else plan
