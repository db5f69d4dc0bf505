"""Tells whether an imported episode is of a test variation, although its file names none.

The task's text narrows down the variations. Where both a test variation and another have that
text, the things that the episode saw decide.

A *variation* is one numbered instance of a task, and a `Job` is the pair of the two. The *house* is
all the rooms of a variation.
"""

from collections import defaultdict
from difflib import SequenceMatcher

from hierwrap.core.episodes import Episode, Job
from hierwrap.envs.scienceworld.flat import ScienceWorld
from hierwrap.envs.scienceworld.parsing import ROOMS
from hierwrap.envs.scienceworld.tasks import TASKS
from hierwrap.envs.text.leaks import Leak, words_of
from hierwrap.envs.text.task import SPLITS

# Every description of a task repeats at least this share of the task's first description.
_LEAST_LIKENESS = 0.5


class Recognizer:
    """Loads a task's variations when an episode first needs them, and remembers their words."""

    def __init__(self, world: ScienceWorld) -> None:
        self._world = world
        # By task: the words that describe its variation 0.
        self._first_descriptions: dict[str, list[str]] = {}
        # By task, and then by description: the variations that have this description.
        self._descriptions: dict[str, dict[str, list[int]]] = {}
        # By an episode's description: the jobs that it may come from.
        self._jobs: dict[str, list[Job]] = {}
        self._house_words: dict[Job, set[str]] = {}

    def leak(self, episode: Episode) -> Leak | None:
        """Return why an episode must not be trained on, or ``None`` if it may be.

        An episode is test data if a test variation fits it better than any other does.
        """
        text = _words(episode.description)
        if text not in self._jobs:
            self._jobs[text] = self._jobs_described_by(text)
        jobs = self._jobs[text]
        if not jobs:
            return Leak.UNREADABLE
        tested = [
            (task, variation)
            for task, variation in jobs
            if variation in self._world.variations(task, "test")
        ]
        others = [job for job in jobs if job not in tested]
        if not tested:
            return None
        if not others:
            return Leak.TEST

        # Some tasks, such as finding the longest-lived animal, read the same in every split.
        steps = (episode.start, *episode.steps)
        transcript = " ".join(f"{step.action} {step.observation}" for step in steps)
        seen = set(_words(transcript).split())

        def shared_words(job: Job) -> int:
            return len(seen & self._words_in_house(job))

        best_of_tests = max(map(shared_words, tested))
        # Looking through a house is slow, so the houses that were already seen go first.
        others.sort(key=lambda job: job not in self._house_words)
        if any(shared_words(job) >= best_of_tests for job in others):
            return None
        return Leak.TEST

    def _jobs_described_by(self, text: str) -> list[Job]:
        """Return the variations whose description is in the text. The likeliest task goes first."""
        likeness = {task: self._likeness(task, text) for task in TASKS}
        for task in sorted(TASKS, key=lambda task: -likeness[task]):
            if likeness[task] < _LEAST_LIKENESS:
                break
            for description, variations in self._variations_by_description(task).items():
                if description in text:
                    return [(task, variation) for variation in variations]
        return []

    def _likeness(self, task: str, text: str) -> float:
        """Return the share of the words of a task's first description that a text repeats."""
        if task not in self._first_descriptions:
            self._first_descriptions[task] = self._description((task, 0)).split()
        words = self._first_descriptions[task]
        blocks = SequenceMatcher(None, words, text.split(), autojunk=False).get_matching_blocks()
        return sum(block.size for block in blocks) / len(words)

    def _variations_by_description(self, task: str) -> dict[str, list[int]]:
        if task not in self._descriptions:
            variations = defaultdict(list)
            for split in SPLITS:
                for variation in self._world.variations(task, split):
                    variations[self._description((task, variation))].append(variation)
            self._descriptions[task] = variations
        return self._descriptions[task]

    def _description(self, job: Job) -> str:
        description = self._world.simulator.load(*job, simplifications="")
        return _words(description.removeprefix("Task Description:"))

    def _words_in_house(self, job: Job) -> set[str]:
        """Return the words in the descriptions of all of a variation's rooms."""
        if job not in self._house_words:
            simulator = self._world.simulator
            simulator.load(*job, simplifications="teleportAction,openContainers")
            looks = [simulator.step(f"teleport to {room}").look for room in ROOMS]
            self._house_words[job] = set(_words(" ".join(looks)).split())
        return self._house_words[job]


def _words(text: str) -> str:
    """Return `words_of` a text, with one spelling of "greenhouse".

    Most published datasets come from ScienceWorld 1.1, which spells it "green house".
    """
    return words_of(text).replace(" green house ", " greenhouse ")
