"""ScienceWorld as a `TextTask`, for models that read only the game's words."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from hierwrap.core.episodes import Episode, Job
from hierwrap.core.llm import LLM
from hierwrap.envs.scienceworld.demonstrations import spoil
from hierwrap.envs.scienceworld.raw_demonstrations import tour_with_looks, with_looks
from hierwrap.envs.scienceworld.task import ScienceWorldTask, shared_world
from hierwrap.envs.text.raw_view import RAW_PROMPTS, find_raw_prompts
from hierwrap.envs.text.task import Augment

_COLOURS = ("red", "green", "blue", "orange", "yellow", "black", "purple", "violet")
_COLOURED = re.compile(rf"\b({'|'.join(_COLOURS)}) (box|wire|light bulb)")
_SPECIES = re.compile(r"(?:to grow an?|life stages of the) (.+?)(?: plant|[.,])")
_LONGEST_PLAN = 14


def text_task(prompt: str = "short") -> ScienceWorldTask:
    return (RawScienceWorldTask if prompt in RAW_PROMPTS else ScienceWorldTask)(prompt)


class RawScienceWorldTask(ScienceWorldTask):
    _tour = staticmethod(tour_with_looks)

    def __init__(self, prompt: str) -> None:
        self.prompt, self.prompts = prompt, find_raw_prompts(prompt)
        shipped = {"planner": "scienceworld-raw-v1", "executor": "scienceworld-raw-executor-v1"}
        self.adapters = shipped if prompt == "raw-short" else {}

    def demonstrate(
        self, job: Job, kinds: Sequence[str], rng: np.random.Generator, llm: LLM | None
    ) -> list[Episode]:
        for demo in super().demonstrate(job, [], rng, llm):
            if shown := with_looks(shared_world(), demo):
                return [shown, *(spoil(shared_world(), shown, kind, rng) for kind in kinds)]
        return []

    def plans(self, subgoals: Sequence[str]) -> list[range]:
        """A plan runs up to a subgoal whose outcome has to be read."""
        ends = [0]
        for end, subgoal in enumerate(subgoals, 1):
            is_full = end == len(subgoals) or end - ends[-1] == _LONGEST_PLAN
            if is_full or subgoal.startswith(("look ", "measure ", "read ")):
                ends.append(end)
        return [range(*span) for span in pairwise(ends)]

    def is_learnable(self, episode: Episode, review: bool) -> bool:
        return episode.is_demonstration

    def skill(self, subgoal: str) -> str:
        return "go" if subgoal.startswith("go to ") else "other"

    def augment(self, demonstrations: Sequence[Episode]) -> Augment | None:
        rename = super().augment(demonstrations)
        return rename and partial(_rename_and_recolour, rename)

    def subject(self, episode: Episode) -> str:
        species = _SPECIES.search(episode.description)
        return species[1] if species else super().subject(episode)


def _rename_and_recolour(
    rename: Augment, episode: Episode, prompt: str, rng: np.random.Generator
) -> Callable[[str], str]:
    colours = dict(zip(_COLOURS, rng.permutation(_COLOURS), strict=True))
    renamed = rename(episode, prompt, rng)
    return lambda text: _COLOURED.sub(lambda m: f"{colours[m[1]]} {m[2]}", renamed(text))
