"""What a translator asks in each situation, worked out once where it promises equal prompts."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from cachetools import LRUCache

from hierwrap.core.parts import Translator
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan


class Question(NamedTuple):
    """A prompt and its options, which are ``None`` where the reply is free text."""

    prompt: str
    options: tuple[str, ...] | None


class Questions:
    """Asks a translator about a batch of situations, with a cache if it has ``keys``."""

    def __init__(self, translator: Translator) -> None:
        self.translator = translator
        self._cache: LRUCache[Hashable, Any] = LRUCache(100_000)

    def ask(self, situations: Situations) -> list[Question]:
        def write(index: int) -> Question:
            options = self.translator.choices(situation := situations[index])
            prompt = self.translator.prompt(situation)
            return Question(prompt, None if options is None else tuple(options))

        return self._cached(write, situations, [()] * len(situations))

    def read(self, replies: Sequence[str | None], situations: Situations) -> list[Plan]:
        """Return the plan that each chosen option stands for, or ``None`` for no choice."""

        def read(index: int) -> Plan:
            reply = replies[index]
            return None if reply is None else self.translator.read(reply, situations[index])

        return self._cached(read, situations, replies)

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
