"""The base class of local and served models, with their caches in memory and on disk."""

import abc
import functools
import math
import os
import threading
from collections.abc import Hashable, Sequence
from pathlib import Path

from cachetools import LRUCache

from hierwrap.core.errors import InputError, quote
from hierwrap.policies.llm.disk_cache import DiskCache, Question

CACHE_VARIABLE = "HIERWRAP_PLAN_CACHE"
_MEMORY_LOCK = threading.Lock()


class CachingLLM(abc.ABC):
    """At temperature 0, a question reaches the model only if neither memory nor disk has it."""

    _caches_empty_replies = True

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
        with _MEMORY_LOCK:
            replies = {question: memory.get(question, "") for question in questions}
            new = [question for question in replies if question not in memory]
        replies.update(zip(new, self._ask_disk(new) if new else [], strict=True))
        with _MEMORY_LOCK:
            memory.update((q, replies[q]) for q in new if replies[q] or self._caches_empty_replies)
        self.cache_hits += len(questions) - len(new)
        return [replies[question] for question in questions]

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
def _memory(owner: Hashable) -> LRUCache[Question, str]:
    return LRUCache(maxsize=50_000)
