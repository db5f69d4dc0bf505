"""The base class of local and served language models: their interface, votes and caches.

Every public method turns its arguments into `Question` tuples and calls `_answer`. At temperature
0, `_answer` looks in memory, then in the plan cache on disk, and only then calls the subclass's
`_query_model`. At any other temperature nothing is cached.

The *plan cache* is an optional SQLite file of replies, which lasts from one run to the next. A
*vote* asks one question several times with its options in rotated orders, and takes the commonest
reply. This counters a model's bias toward a position in the list.
"""

import abc
import functools
import hashlib
import itertools
import json
import math
import os
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from cachetools import LRUCache

from hierwrap.core.errors import InputError, check_count, quote
from hierwrap.core.llm import Conversation
from hierwrap.policies.llm.disk_cache import DiskCache, is_whole
from hierwrap.policies.llm.questions import Prompt, Question, as_prompt, as_texts, rotations

CacheKey: TypeAlias = tuple[str | int | None, ...]

CACHE_VARIABLE = "HIERWRAP_PLAN_CACHE"
_REPLIES_IN_MEMORY = 50_000
_MEMORY_LOCK = threading.Lock()


class CachingLLM(abc.ABC):
    """A language model that writes replies, chooses among options, and caches greedy replies.

    Args:
        temperature: The sampling temperature. Replies are cached only at 0.
        max_tokens: The length at which a written reply is cut off.
        votes: In how many orders of its options a choice is asked. The commonest reply wins.
        cache: The path of a plan cache. The default is in ``HIERWRAP_PLAN_CACHE``.

    Attributes:
        cache_hits: The number of questions that did not have to reach the model.
        tokens_used: The tokens of the prompts that reached the model, and of its replies to them.
    """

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
        self.temperature = temperature
        self.max_tokens = max_tokens
        self.votes = votes
        self.cache_hits = 0
        self.tokens_used = 0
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
        # A reply that is no option must not stay cached. A planner drops the replies that it
        # rejects, but a text executor does not, so they are dropped here.
        for prompt, choices, reply in zip(prompts, options, replies, strict=True):
            if reply not in choices:
                self._forget(rotations((prompt, tuple(choices)), self.votes))
        return replies

    @property
    def fingerprint(self) -> str:
        """Names the model that answers. A stored run resumes only under an equal fingerprint."""
        if self.votes > 1:
            return f"{self._model_id}+{self.votes}votes"
        return self._model_id

    @property
    @abc.abstractmethod
    def settings_digest(self) -> str:
        """A digest of every setting that can change a reply, in ``fingerprint`` or not."""

    @property
    @abc.abstractmethod
    def _model_id(self) -> str:
        """Names the model. Stored files hold it, so a new setting's default must not change it."""

    @property
    @abc.abstractmethod
    def _cache_key(self) -> CacheKey:
        """Everything that decides a reply at temperature 0, besides the question."""

    @abc.abstractmethod
    def _query_model(self, questions: list[Question]) -> list[str]:
        """Return the model's reply to each question, without using the caches.

        Either all the questions have options, or none has.
        """

    def _should_store(self, reply: str) -> bool:
        """Return whether a new reply is stored on disk. A blank, cut-off or garbled one is not."""
        return is_whole(reply)

    def _should_remember(self, reply: str) -> bool:
        """Return whether a new reply goes into the cache in memory."""
        return self._should_store(reply)

    def _choose(self, prompts: Sequence[Prompt], options: Sequence[Sequence[str]]) -> list[str]:
        if len(prompts) != len(options) or any(len(choices) == 0 for choices in options):
            raise InputError("choose() needs one list of options per prompt, and none empty.")
        checked_options = [as_texts(choices, "options") for choices in options]
        questions = list(zip(prompts, checked_options, strict=True))
        if self.votes > 1 and questions:
            return self._vote(questions)
        return self._answer(questions)

    def _vote(self, questions: list[Question]) -> list[str]:
        """Ask each question in several orders of its options, and return the commonest replies."""
        ballots = [rotations(question, self.votes) for question in questions]
        asked = list(itertools.chain.from_iterable(ballots))
        hits_before = self.cache_hits
        replies = iter(self._answer(asked))
        # Callers count one hit for a question, however many rotations it has. So the hits are
        # divided by the mean number of rotations for each question.
        rotation_hits = self.cache_hits - hits_before
        self.cache_hits = hits_before + rotation_hits * len(questions) // len(asked)

        winners = []
        for question, ballot in zip(questions, ballots, strict=True):
            votes = list(itertools.islice(replies, len(ballot)))
            winner = _commonest(question, votes)
            winners.append(winner)
            # The caller checks only the winner, so an invalid losing vote is dropped here.
            _, options = question
            invalid = []
            for rotation, vote in zip(ballot, votes, strict=True):
                if vote != winner and vote not in options:
                    invalid.append(rotation)
            self._forget(invalid)
        return winners

    def _answer(self, questions: list[Question]) -> list[str]:
        """Return a reply to each question. At temperature 0, equal questions are asked once."""
        if self.temperature != 0:
            return self._query_model(questions) if questions else []

        memory = _memory(self._cache_key, self._disk)
        replies: dict[Question, str] = {}
        missing = []
        with _MEMORY_LOCK:
            for question in dict.fromkeys(questions):
                if question in memory:
                    replies[question] = memory[question]
                else:
                    missing.append(question)

        new_replies = self._answer_from_disk_or_model(missing) if missing else []
        with _MEMORY_LOCK:
            for question, reply in zip(missing, new_replies, strict=True):
                replies[question] = reply
                if self._should_remember(reply):
                    memory[question] = reply
        self.cache_hits += len(questions) - len(missing)
        return [replies[question] for question in questions]

    def _answer_from_disk_or_model(self, questions: list[Question]) -> list[str]:
        if self._disk is None:
            return self._query_model(questions)
        replies, hits = self._disk.answer(
            self._cache_key, questions, self._query_model, self._should_store
        )
        self.cache_hits += hits
        return replies

    def _forget(self, questions: list[Question]) -> None:
        """Drop the replies to these questions from both caches."""
        if not questions or self.temperature != 0:
            return
        memory = _memory(self._cache_key, self._disk)
        with _MEMORY_LOCK:
            for question in questions:
                memory.pop(question, None)
        if self._disk is not None:
            self._disk.remove(self._cache_key, questions)


def clear_replies_in_memory() -> None:
    """Make every model of this process forget its greedy replies. A plan cache keeps its own."""
    with _MEMORY_LOCK:
        _memory.cache_clear()


def digest(*values: object) -> str:
    """Return a hash of JSON values, as 16 hexadecimal digits.

    >>> digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1})
    True
    """
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def _commonest(question: Question, votes: list[str]) -> str:
    """Return the commonest vote.

    A hash breaks ties. Taking the first of the tied votes would bring back the model's bias toward
    a position in the original list.
    """
    counts = Counter(votes)
    return max(counts, key=lambda vote: (counts[vote], digest(question, vote)))


@functools.lru_cache(maxsize=16)
def _memory(cache_key: CacheKey, disk: DiskCache | None) -> LRUCache[Question, str]:
    """Return the in-memory cache that this process's models with equal settings share.

    The arguments serve only as the key under which ``lru_cache`` keeps the result.
    """
    return LRUCache(maxsize=_REPLIES_IN_MEMORY)
