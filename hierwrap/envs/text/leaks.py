"""Recognises a test episode by how it starts, for imported files that name no variation."""

import enum
import re
from collections.abc import Collection, Iterable
from itertools import islice, pairwise
from typing import NamedTuple, Self

from hierwrap.core.episodes import Episode

# Resets may be slow, so the search for a test opening among the train variations ends here.
_MOST_TRAIN_OPENINGS = 2000
_WORD = re.compile(r"(?<!\w)-(?=\d)\w+|[^\W_]+")

Wording = set[str | tuple[str, str]]
"""A text's words, and its pairs of neighbouring words."""


class Leak(enum.Enum):
    """Why an episode must not be trained on. Each value completes the phrase "it holds 3 ..."."""

    TEST = "episodes of test variations"
    UNREADABLE = "episodes whose task is not in the environment's words, and may be a test's"


def words_of(text: str) -> str:
    """Return a text's words in lower case, with a space round each, so that ``in`` finds them.

    >>> words_of("Goal:\\nCool it to -10!")
    ' goal cool it to -10 '
    """
    words = _WORD.findall(text.casefold())
    return " ".join(["", *words, ""])


class Opening(NamedTuple):
    """How an episode starts: `words_of` its task, and of its first observation."""

    task: str
    observation: str

    @classmethod
    def of(cls, task: str, observation: str) -> Self:
        """Return the opening with these texts."""
        return cls(words_of(task), words_of(observation))


class HeldOutOpenings:
    """The openings that an evaluation plays, and that no train variation shares.

    Args:
        tested: The opening of each tested variation.
        trained: The openings of the train variations. Only as many are read as are needed.
    """

    def __init__(self, tested: Iterable[Opening], trained: Iterable[Opening]) -> None:
        tested = list(tested)
        self._known = set(tested)
        self._held_out = set(tested)
        self._trained_tasks = set()

        # If no opening recurs among the tests, there are too many for a search to meet one again.
        openings_recur = len(self._known) < len(tested)
        search_length = _MOST_TRAIN_OPENINGS if openings_recur else len(tested)
        for opening in islice(trained, search_length):
            self._known.add(opening)
            self._held_out.discard(opening)
            self._trained_tasks.add(opening.task)
            if not self._held_out:
                break

        self._tasks = {opening.task for opening in self._known}
        observations = {opening.observation for opening in self._known}
        self._task_wording = _common_wording(self._tasks)
        self._observation_wording = _common_wording(observations)

    def leak(self, episode: Episode) -> Leak | None:
        """Return why an episode must not be trained on, or ``None`` if it may be."""
        if not self._held_out:
            return None
        text = words_of(f"{episode.description}\n{episode.start.observation}")
        wording = _wording(text)
        if not wording or not self._task_wording <= wording:
            return Leak.UNREADABLE

        task = _longest_within(text, self._tasks)
        if task is None or all(opening.task != task for opening in self._held_out):
            return None
        if task not in self._trained_tasks:
            return Leak.TEST

        # Training has this task too, so the first observation decides.
        if text == task or not self._observation_wording <= wording:
            return Leak.UNREADABLE
        observations = [opening.observation for opening in self._known if opening.task == task]
        observation = _longest_within(text.replace(task, " ", 1), observations)
        return Leak.TEST if (task, observation) in self._held_out else None


def _wording(text: str) -> Wording:
    words = text.split()
    return {*words, *pairwise(words)}


def _common_wording(texts: Collection[str]) -> Wording:
    """Return the wording that all texts share. A text that lacks it is not the environment's."""
    if not texts:
        return set()
    return set.intersection(*map(_wording, texts))


def _longest_within(text: str, candidates: Iterable[str]) -> str | None:
    """Return the longest candidate in a text, which may have labels or instructions round it."""
    found = [candidate for candidate in candidates if candidate in text]
    return max(sorted(found), key=len, default=None)
