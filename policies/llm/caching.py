"""What local and served models share: three ways to ask, with two caches behind them."""

import abc
import functools
import math
import os
from collections.abc import Hashable, Sequence
from pathlib import Path

from hierwrap.core.errors import InputError, quote
from hierwrap.policies.llm.disk_cache import DiskCache
from hierwrap.policies.llm.memory_cache import Question, ReplyCache

CACHE_VARIABLE = "HIERWRAP_PLAN_CACHE"


class CachingLLM(abc.ABC):
    """At temperature 0, a question reaches the model only if neither memory nor disk has it."""

    _means_empty = True
    """Whether an empty reply is the model's answer, and not perhaps a passing fault."""

    def __init__(
        self, temperature: float, max_tokens: int, cache: str | os.PathLike[str] | None
    ) -> None:
        if not 0 <= temperature < math.inf:
            raise InputError(f"temperature must be 0 or more, not {quote(temperature)}.")
        if max_tokens < 1:
            raise InputError(f"max_tokens must be 1 or more, not {quote(max_tokens)}.")
        self.temperature, self.max_tokens, self.cache_hits = temperature, max_tokens, 0
        path = cache or os.environ.get(CACHE_VARIABLE)
        self._disk = DiskCache(Path(path).expanduser().absolute()) if path else None

    def __call__(self, prompt: str) -> str:
        """Return the reply to one prompt."""
        return self.batch([prompt])[0]

    def batch(self, prompts: Sequence[str]) -> list[str]:
        """Return one reply for each prompt."""
        return self._answer([(prompt, ()) for prompt in _texts(prompts, "prompts")])

    def choose(self, prompts: Sequence[str], options: Sequence[Sequence[str]]) -> list[str]:
        """Return, for each prompt, the option that the model would reply with."""
        if len(prompts) != len(options) or not all(map(len, options)):
            raise InputError("choose() needs one list of options per prompt, and none empty.")
        lists = [_texts(choices, "options") for choices in options]
        return self._answer(list(zip(_texts(prompts, "prompts"), lists, strict=True)))

    @property
    @abc.abstractmethod
    def _identity(self) -> tuple[str | int, ...]:
        """All that decides a reply, besides the question."""

    @abc.abstractmethod
    def _ask(self, questions: list[Question]) -> list[str]: ...

    def _answer(self, questions: list[Question]) -> list[str]:
        if self.temperature > 0:
            return self._ask(questions) if questions else []
        memory = _memory((self._identity, self._disk))
        replies, hits = memory.answer(questions, self._ask_disk, self._means_empty)
        self.cache_hits += hits
        return replies

    def _ask_disk(self, questions: list[Question]) -> list[str]:
        if self._disk is None:
            return self._ask(questions)
        replies, hits = self._disk.answer(self._identity, questions, self._ask)
        self.cache_hits += hits
        return replies


def _texts(texts: Sequence[str], what: str) -> tuple[str, ...]:
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"The {what} must be a list of strings, not {quote(texts)}.")
    return tuple(texts)


@functools.lru_cache(maxsize=16)
def _memory(owner: Hashable) -> ReplyCache:
    return ReplyCache()
