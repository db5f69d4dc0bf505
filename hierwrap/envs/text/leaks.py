"""Recognises a test episode by how it starts, where an imported file names no variation."""

import enum
import re
from collections.abc import Collection, Iterable
from itertools import islice, pairwise
from typing import NamedTuple, Self

from hierwrap.core.episodes import Episode

# Resets may be slow, so the search for a tested start among the train variations ends here.
_MOST_TRAIN_STARTS = 2000
_WORD = re.compile(r"(?<!\w)-(?=\d)\w+|[^\W_]+")


class Leak(enum.Enum):
    """Why an episode must not be trained on."""

    TEST = "episodes of test variations"
    UNREADABLE = "episodes whose task is not in the environment's words, and may be a test's"


def words_of(text: str) -> str:
    """Return a text's words in lower case, with a space round each, so that ``in`` finds them.

    >>> words_of("Goal:\\nCool it to -10!")
    ' goal cool it to -10 '
    """
    return " ".join(["", *_WORD.findall(text.casefold()), ""])


class Start(NamedTuple):
    """The words of an episode's task, and those of its first observation."""

    task: str
    observation: str

    @classmethod
    def of(cls, task: str, observation: str) -> Self:
        return cls(words_of(task), words_of(observation))


class HeldOutStarts:
    """The starts that an evaluation plays, and that training would not meet by itself.

    Args:
        tested: The start of each tested variation.
        trained: The starts of the train variations. Only as many are taken as are needed.
    """

    def __init__(self, tested: Iterable[Start], trained: Iterable[Start]) -> None:
        listed = list(tested)
        self._known = set(listed)
        self._held_out = set(listed)
        self._trained_tasks = set()
        # If no start recurs among the tests, there are too many to meet one again by searching.
        recurs = len(self._known) < len(listed)
        for start in islice(trained, _MOST_TRAIN_STARTS if recurs else len(listed)):
            self._known.add(start)
            self._held_out.discard(start)
            self._trained_tasks.add(start.task)
            if not self._held_out:
                break
        self._tasks = {start.task for start in self._known}
        self._task_wording = _common_wording(self._tasks)
        self._observation_wording = _common_wording({start.observation for start in self._known})

    def leak(self, episode: Episode) -> Leak | None:
        """Return why an episode must not be trained on, or ``None`` if it may be."""
        if not self._held_out:
            return None
        text = words_of(f"{episode.description}\n{episode.start.observation}")
        wording = _wording(text)
        if not wording or not self._task_wording <= wording:
            return Leak.UNREADABLE
        task = _longest_within(text, self._tasks)
        if task is None or all(start.task != task for start in self._held_out):
            return None
        if task not in self._trained_tasks:
            return Leak.TEST

        # Training has this task too, so the first observation decides.
        if text == task or not self._observation_wording <= wording:
            return Leak.UNREADABLE
        observations = [start.observation for start in self._known if start.task == task]
        observation = _longest_within(text.replace(task, " ", 1), observations)
        return Leak.TEST if (task, observation) in self._held_out else None


def _wording(text: str) -> set[str | tuple[str, str]]:
    """Return a text's words, and its pairs of neighbouring words."""
    words = text.split()
    return {*words, *pairwise(words)}


def _common_wording(texts: Collection[str]) -> set[str | tuple[str, str]]:
    """Return what the environment always says. A text without it is worded otherwise."""
    return set.intersection(*map(_wording, texts)) if texts else set()


def _longest_within(text: str, candidates: Iterable[str]) -> str | None:
    """Return the longest candidate in a text, which may have labels or instructions round it."""
    found = [candidate for candidate in candidates if candidate in text]
    return max(sorted(found), key=len, default=None)
