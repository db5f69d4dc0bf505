"""ScienceWorld as a `TextTask` under a raw view, for models that read only the game's words.

A *raw* view puts the observations into the prompts unparsed. In the *prepared* view of `task`, code
parses and summarises them.
"""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from hierwrap.core.episodes import Episode, Job
from hierwrap.core.llm import LLM
from hierwrap.envs.scienceworld.raw_demonstrations import tour_with_looks, with_looks
from hierwrap.envs.scienceworld.task import ScienceWorldTask, ScienceWorldTraining, shared_world
from hierwrap.envs.text.task import Augment, Reword
from hierwrap.envs.text.views import find_raw_prompts, is_raw_view

_COLOURS = ("red", "green", "blue", "orange", "yellow", "black", "purple", "violet")
_COLOURED_THING = re.compile(rf"\b({'|'.join(_COLOURS)}) (box|wire|light bulb)")  # "red box"
# The "apple" in "to grow an apple plant", or the "frog" in "life stages of the frog,".
_SPECIES = re.compile(r"(?:to grow an?|life stages of the) (.+?)(?: plant|[.,])")
_LONGEST_PLAN = 14  # in subgoals


def text_task(prompt: str = "short") -> ScienceWorldTask:
    """Return ScienceWorld's task for a prepared or a raw view. The registry calls this."""
    if is_raw_view(prompt):
        return RawScienceWorldTask(prompt)
    return ScienceWorldTask(prompt)


class RawScienceWorldTask(ScienceWorldTask):
    """ScienceWorld with demonstrations that look around, as no prompt lists the room for free."""

    def __init__(self, prompt: str) -> None:
        super().__init__(prompt, find_raw_prompts(prompt))
        self.training = _RawTraining()
        self.adapters = {}
        if prompt == "raw-short":
            self.adapters["planner"] = "scienceworld-raw-v1"
            self.adapters["executor"] = "scienceworld-raw-executor-v1"
            self.adapters["planner-play"] = "scienceworld-raw-v2"
            self.adapters["executor-play"] = "scienceworld-raw-executor-v2"

    def _demonstration(self, job: Job, llm: LLM | None) -> Episode | None:
        demo = super()._demonstration(job, llm)
        if demo is None:
            return None
        return with_looks(shared_world(), demo)


class _RawTraining(ScienceWorldTraining):
    """How a raw view's episodes become training samples. `TrainingHooks` explains the methods."""

    def is_learnable(self, episode: Episode, review: bool) -> bool:
        """Return whether to clone an episode. The same ones serve in every round of cloning."""
        return episode.is_demonstration

    def plans(self, subgoals: Sequence[str]) -> list[range]:
        """Return the spans of subgoals that the planner learns to give in one reply.

        A span ends at each subgoal whose outcome the planner has to read before it can go on.
        """
        plans = []
        start = 0
        for end, subgoal in enumerate(subgoals, 1):
            is_full = end == len(subgoals) or end - start == _LONGEST_PLAN
            if is_full or subgoal.startswith(("look ", "measure ", "read ")):
                plans.append(range(start, end))
                start = end
        return plans

    def skill(self, subgoal: str) -> str:
        """Return a subgoal's family. Each family gets an equal share of the executor's samples."""
        return "go" if subgoal.startswith("go to ") else "other"

    def augment(self, demonstrations: Sequence[Episode]) -> Augment | None:
        """Return a way to reword samples, so that a model copies names and cannot memorise them.

        The base class renames the task's subject. This also swaps the colours of boxes, wires and
        bulbs. The result is ``None`` if the demonstrations show no name to rename the subject to.
        """
        rename = super().augment(demonstrations)
        if rename is None:
            return None
        return partial(_rename_and_recolour, rename)

    def subject(self, episode: Episode) -> str:
        """Return the thing that the task is about, which `augment` renames, or "" for none."""
        species = _SPECIES.search(episode.description)
        return species[1] if species else super().subject(episode)

    def _tour(self, job: Job, rng: np.random.Generator) -> Episode:
        """Return a walk between random rooms, from which the executor learns routes."""
        return tour_with_looks(shared_world(), *job, rng)


def _rename_and_recolour(
    augment: Augment, episode: Episode, prompt: str, rng: np.random.Generator
) -> Reword:
    """Return a function that rewords a text as ``augment`` does, and then shuffles its colours."""
    new_colours = dict(zip(_COLOURS, rng.permutation(_COLOURS), strict=True))
    rename = augment(episode, prompt, rng)

    def recolour(match: re.Match[str]) -> str:
        colour, thing = match.groups()
        return f"{new_colours[colour]} {thing}"

    return lambda text: _COLOURED_THING.sub(recolour, rename(text))
