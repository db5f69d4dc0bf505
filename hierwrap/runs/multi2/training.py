"""The stages of training, for each method. Every stage writes a PEFT folder, and resumes."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from hierwrap.policies.executors.text.implicit_q import Transition, learn_implicit_q
from hierwrap.policies.llm import training
from hierwrap.policies.llm.backbone import load_backbone
from hierwrap.policies.llm.finetune import finetune
from hierwrap.runs.board import log_scalars
from hierwrap.runs.config import Config
from hierwrap.runs.folder import METRICS
from hierwrap.runs.multi2.experience import gather, gather_tours, names_in
from hierwrap.runs.multi2.lessons import (
    Lesson,
    by_kind,
    draw,
    executor_lessons,
    flat_lessons,
    planner_lessons,
    usual,
)
from hierwrap.runs.multi2.review import mean_losses
from hierwrap.runs.multi2.settings import Cloning, Settings
from hierwrap.runs.recipes import Progress
from hierwrap.runs.records import append_records, resume_records, write_records
from hierwrap.runs.scienceworld.episodes import Episode
from hierwrap.runs.scienceworld.samples import is_demonstration, planner_samples

Role = Callable[[Episode], Iterable[Lesson]]

_LONGEST_DEMONSTRATION = 50
_STEPS_PER_POINT = 10


class Trainer:
    """Trains a method's adapters into the subfolders that `agents.METHODS` names."""

    def __init__(self, config: Config, folder: Path, progress: Progress) -> None:
        self._folder, self._progress, self._seed = folder, progress, config.seed
        self._settings: Settings = config.executor_settings
        self._tokens = load_backbone(self._settings.model).tokens
        self._episodes = gather(config, folder, progress)
        self._demonstrations = [e for e in self._episodes if _is_learnable(e)]
        self._names = names_in(self._demonstrations)
        self._tours: list[Episode] = []
        self._begun: set[str] = set()

    @property
    def env_steps(self) -> int:
        return sum(len(episode.steps) for episode in [*self._episodes, *self._tours])

    def multi2(self, rl: bool) -> None:
        """Clone the planner and the executor apart, then improve the executor (algorithms 1, 2)."""
        settings = self._settings
        plans, actions = self._hierarchical_draws(settings.planner_tokens)
        first = "planner-sft" if settings.review_tokens else "planner"
        self._clone(first, plans, settings.planner_sft)
        if settings.review_tokens:
            self._clone("planner", self._review(first), settings.planner_sft, start=first)
        self._clone("executor-sft", actions, settings.executor_sft)
        if rl:
            episodes = self._episodes + self._tours
            self._improve("executor", self._draw(executor_lessons, episodes, settings.rl_tokens))

    def glider(self, rl: bool) -> None:
        """Train one adapter for both roles, which only their prompts tell apart."""
        tokens = self._settings.planner_tokens + self._settings.review_tokens
        plans, actions = self._hierarchical_draws(tokens)
        self._clone("shared-sft", plans + actions, self._settings.planner_sft)
        if rl:
            half = -(-self._settings.rl_tokens // 2)
            plans = self._draw(self._planner_lessons, self._demonstrations, half)
            actions = self._draw(executor_lessons, self._episodes + self._tours, half)
            self._improve("shared", plans + actions)

    def flat(self, rl: bool) -> None:
        """Train one adapter that goes from the task straight to actions."""
        settings = self._settings
        tokens = settings.planner_tokens + settings.review_tokens + settings.executor_tokens
        actions = self._draw(flat_lessons, self._demonstrations, tokens, vote=True)
        self._clone("flat-sft", actions, settings.executor_sft)
        if rl:
            self._improve("flat", self._draw(flat_lessons, self._episodes, settings.rl_tokens))

    def _hierarchical_draws(self, tokens: int) -> tuple[list[Transition], list[Transition]]:
        settings, shown = self._settings, self._demonstrations
        self._tours = gather_tours(settings.tours, self._seed, self._folder)
        return (
            self._draw(self._planner_lessons, shown, tokens),
            self._draw(executor_lessons, shown + self._tours, settings.executor_tokens, vote=True),
        )

    def _review(self, stage: str) -> list[Transition]:
        """Draw again, with most practice where a planner's loss is highest.

        It can copy by now, so it is also shown the furnishings that no prompt lists.
        """
        settings = self._settings
        shown = filter(_is_short_demonstration, self._episodes)
        lessons = [lesson for episode in shown for lesson in self._planner_lessons(episode)]
        losses = mean_losses(self._folder / stage, by_kind(lessons))
        rest = self._length, settings.rename, self._names, self._seed + 1, losses
        return draw(lessons, settings.review_tokens, *rest)

    def _planner_lessons(self, episode: Episode) -> Iterable[Lesson]:
        return planner_lessons(episode, self._settings.whole_plan)

    def _draw(
        self, role: Role, episodes: Sequence[Episode], tokens: int, vote: bool = False
    ) -> list[Transition]:
        lessons = [lesson for episode in episodes for lesson in role(episode)]
        lessons = usual(lessons) if vote and tokens else lessons
        return draw(lessons, tokens, self._length, self._settings.rename, self._names, self._seed)

    def _length(self, step: Transition) -> int:
        return sum(map(len, self._tokens.pair(step.prompt, step.action)))

    def _clone(
        self, stage: str, steps: list[Transition], settings: Cloning, start: str = ""
    ) -> None:
        finetune(
            self._settings.model,
            [(step.prompt, step.action) for step in steps],
            self._folder / stage,
            dataclasses.replace(settings, seed=settings.seed + self._seed),
            start=self._folder / start if start else None,
            progress=self._recorder(stage),
        )

    def _improve(self, stage: str, steps: list[Transition]) -> None:
        settings = self._settings.rl
        learn_implicit_q(
            self._settings.model,
            steps,
            self._folder / stage,
            dataclasses.replace(settings, seed=settings.seed + self._seed),
            start=self._folder / f"{stage}-sft",
            progress=self._recorder(stage),
        )

    def _recorder(self, stage: str) -> training.Progress:
        return partial(self._record, stage, time.process_time())

    def _forget_from(self, stage: str, step: int) -> None:
        """Drop the rows that a killed run wrote after its last checkpoint."""
        rows = [row for _, row in resume_records(self._folder / METRICS)]
        kept = (row for row in rows if row["stage"] != stage or row["step"] < step)
        write_records(self._folder / METRICS, kept)

    def _record(self, stage: str, start: float, done: int, total: int, loss: float) -> None:
        if stage not in self._begun:
            self._forget_from(stage, done)
            self._begun.add(stage)
        seconds = round(time.process_time() - start, 1)
        row = {"stage": stage, "step": done, "loss": round(loss, 4), "cpu_seconds": seconds}
        append_records(self._folder / METRICS, [row])
        if done % _STEPS_PER_POINT == 0:
            log_scalars(self._folder, done, row, f"{stage}/")
        self._progress(stage, done, total)


def _is_short_demonstration(episode: Episode) -> bool:
    """In a long one the solver gives up on its experiment, and answers from hidden knowledge."""
    return is_demonstration(episode) and len(episode.steps) <= _LONGEST_DEMONSTRATION


def _is_learnable(episode: Episode) -> bool:
    """Return whether a short demonstration focuses only on what its prompts show."""
    if not _is_short_demonstration(episode):
        return False
    listed = {thing.name for memory in episode.memories() for thing in memory.in_reach}
    asked = ((s["reply"].partition("focus on ")[2], s["prompt"]) for s in planner_samples(episode))
    return all(name in listed and f" {name}" in prompt for name, prompt in asked if name)
