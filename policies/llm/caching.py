"""The base class of local and served models, with their caches in memory and on disk."""

import abc
import functools
import hashlib
import itertools
import json
import math
import os
import threading
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

from cachetools import LRUCache

from hierwrap.core.errors import InputError, check_count, quote
from hierwrap.core.llm import Conversation
from hierwrap.policies.llm.disk_cache import DiskCache, is_whole
from hierwrap.policies.llm.questions import Prompt, Question, as_prompt, as_texts, rotations

CACHE_VARIABLE = "HIERWRAP_PLAN_CACHE"
_MEMORY_LOCK = threading.Lock()


class CachingLLM(abc.ABC):
    """At temperature 0, a question reaches the model only if neither memory nor disk has it."""

    _is_deterministic = True
    """Whether asking again must give the same reply, so that a bad one is worth keeping too."""

    def __init__(
        self,
        temperature: float | None,
        max_tokens: int | None,
        votes: int,
        cache: str | os.PathLike[str] | None,
    ) -> None:
        if temperature is not None and not 0 <= temperature < math.inf:
            raise InputError(f"temperature must be 0 or more, not {quote(temperature)}.")
        if max_tokens is not None and max_tokens < 1:
            raise InputError(f"max_tokens must be 1 or more, not {quote(max_tokens)}.")
        check_count("votes", votes, most=100)
        self.temperature, self.max_tokens, self.votes = temperature, max_tokens, votes
        self.cache_hits = 0
        self.tokens_used = 0
        """The tokens of the prompts that reached the model, and of its replies to them."""
        path = cache or os.environ.get(CACHE_VARIABLE)
        self._disk = DiskCache(Path(path).expanduser().absolute()) if path else None

    def __call__(self, prompt: str) -> str:
        """Return the reply to one prompt."""
        return self.batch([prompt])[0]

    def batch(self, prompts: Sequence[str]) -> list[str]:
        """Return one reply for each prompt."""
        return self._answer([(prompt, ()) for prompt in as_texts(prompts, "prompts")])

    def choose(self, prompts: Sequence[str], options: Sequence[Sequence[str]]) -> list[str]:
        """Return, for each prompt, the option that the model would reply with."""
        return self._choose(as_texts(prompts, "prompts"), options)

    def chat(
        self, conversations: Sequence[Conversation], options: Sequence[Sequence[str]] | None = None
    ) -> list[str]:
        """Return the next reply in each conversation: one of its options, if there are any."""
        prompts = [as_prompt(conversation) for conversation in conversations]
        if options is None:
            return self._answer([(prompt, ()) for prompt in prompts])
        replies = self._choose(prompts, options)
        # A text executor plays a reply as it is, so here one that is no option is rejected.
        for prompt, choices, reply in zip(prompts, options, replies, strict=True):
            if reply not in choices:
                self._forget(rotations((prompt, tuple(choices)), self.votes))
        return replies

    @property
    def fingerprint(self) -> str:
        """Names the model that answers. A stored run resumes only under an equal one."""
        return self._model_id + f"+{self.votes}votes" * (self.votes > 1)

    @property
    @abc.abstractmethod
    def settings_digest(self) -> str:
        """A digest of all that can change a reply, with what ``fingerprint`` leaves out."""

    @property
    @abc.abstractmethod
    def _model_id(self) -> str:
        """Stored runs and caches hold this, so a new setting must add nothing at its default."""

    @property
    @abc.abstractmethod
    def _cache_key(self) -> tuple[str | int | None, ...]:
        """All that decides a reply at temperature 0, besides the question."""

    @abc.abstractmethod
    def _ask(self, questions: list[Question]) -> list[str]: ...

    def _choose(self, prompts: Sequence[Prompt], options: Sequence[Sequence[str]]) -> list[str]:
        if len(prompts) != len(options) or not all(map(len, options)):
            raise InputError("choose() needs one list of options per prompt, and none empty.")
        lists = [as_texts(choices, "options") for choices in options]
        questions = list(zip(prompts, lists, strict=True))
        return self._vote(questions) if self.votes > 1 and questions else self._answer(questions)

    def _vote(self, questions: list[Question]) -> list[str]:
        """Ask each question in several orders of its options, and take the commonest reply."""
        ballots, hits = [rotations(question, self.votes) for question in questions], self.cache_hits
        asked = list(itertools.chain(*ballots))
        replies, winners = iter(self._answer(asked)), []
        self.cache_hits = hits + (self.cache_hits - hits) * len(questions) // len(asked)
        for question, ballot in zip(questions, ballots, strict=True):
            votes = list(itertools.islice(replies, len(ballot)))
            counts = Counter(votes)
            # A hash breaks ties, as the first reply would bring the bias back.
            winners.append(max((n, digest(question, r), r) for r, n in counts.items())[-1])
            # Only the winner is verified later, so a losing vote must be an option to be kept.
            valid = {*question[1], winners[-1]}
            self._forget([q for q, vote in zip(ballot, votes, strict=True) if vote not in valid])
        return winners

    def _answer(self, questions: list[Question]) -> list[str]:
        if self.temperature != 0:
            return self._ask(questions) if questions else []
        memory = _memory((self._cache_key, self._disk))
        with _MEMORY_LOCK:
            replies = {question: memory.get(question, "") for question in questions}
            new = [question for question in replies if question not in memory]
        replies.update(zip(new, self._ask_disk(new) if new else [], strict=True))
        with _MEMORY_LOCK:
            memory.update(
                (q, replies[q]) for q in new if self._is_deterministic or is_whole(replies[q])
            )
        self.cache_hits += len(questions) - len(new)
        return [replies[question] for question in questions]

    def _forget(self, questions: list[Question]) -> None:
        if not questions or self.temperature != 0:
            return
        memory = _memory((self._cache_key, self._disk))
        with _MEMORY_LOCK:
            for question in questions:
                memory.pop(question, None)
        if self._disk is not None:
            self._disk.remove(self._cache_key, questions)

    def _ask_disk(self, questions: list[Question]) -> list[str]:
        if self._disk is None:
            return self._ask(questions)
        replies, hits = self._disk.answer(self._cache_key, questions, self._ask)
        self.cache_hits += hits
        return replies


def digest(*values: object) -> str:
    """Return a short hash of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


@functools.lru_cache(maxsize=16)
def _memory(owner: Hashable) -> LRUCache[Question, str]:
    return LRUCache(maxsize=50_000)
