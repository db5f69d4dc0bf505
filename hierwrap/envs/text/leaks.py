"""Recognises a test episode by how it starts, for imported files that name no variation.

A *variation* is a numbered instance of a task, and belongs to the train, dev or test split. A
*leak* is a test episode in the training data, which would inflate the results.
"""

import enum
import re
from collections.abc import Collection, Iterable
from itertools import islice, pairwise
from typing import NamedTuple, Self

from hierwrap.core.episodes import Episode

# Resets may be slow, so the search for a test opening among the train variations ends here.
_MOST_TRAIN_OPENINGS = 2000
# A run of letters and digits, such as "pot", or a negative number with its sign, such as "-10". The
# hyphen in "room-2" is no sign, so that text has the words "room" and "2".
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

        # If all the tested openings differ, the environment has so many openings that a long search
        # of the train variations is unlikely to meet a tested one.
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
        has_task_wording = self._task_wording <= wording
        if not wording or not has_task_wording:
            return Leak.UNREADABLE

        task = _longest_within(text, self._tasks)
        if task is None or all(opening.task != task for opening in self._held_out):
            return None
        if task not in self._trained_tasks:
            return Leak.TEST

        # Training has this task too, so the first observation decides.
        has_observation_wording = self._observation_wording <= wording
        if text == task or not has_observation_wording:
            return Leak.UNREADABLE
        observations = [opening.observation for opening in self._known if opening.task == task]
        text_without_task = text.replace(task, " ", 1)
        observation = _longest_within(text_without_task, observations)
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
    # Sorting breaks a tie in the same way, whatever the order of the candidates.
    return max(sorted(found), key=len, default=None)
