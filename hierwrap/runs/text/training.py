"""The stages of training, for each method. Every stage writes a PEFT folder, and resumes."""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from hierwrap.core.episodes import Episode
from hierwrap.core.errors import InputError
from hierwrap.envs.text.task import TextTask
from hierwrap.envs.text.trained_views import VIEW_FILE, TrainedView, read_view, write_view
from hierwrap.policies.executors.text.implicit_q import Online, Transition, learn_implicit_q
from hierwrap.policies.llm.backbone import Backbone, load_backbone
from hierwrap.policies.llm.finetune import finetune
from hierwrap.policies.llm.forward import reply_losses
from hierwrap.policies.llm.sources import find_adapter
from hierwrap.policies.storage import CHECKPOINT
from hierwrap.runs.config import Config
from hierwrap.runs.folder import EPISODES, METRICS
from hierwrap.runs.recipes import Progress
from hierwrap.runs.records import append_records, resume_records, write_records
from hierwrap.runs.tensorboard import log_scalars
from hierwrap.runs.text import sampling
from hierwrap.runs.text.agents import METHODS
from hierwrap.runs.text.datasets import build_dataset, check_no_test_data, check_origin
from hierwrap.runs.text.episode_files import read_episodes
from hierwrap.runs.text.evaluation import find_protocol
from hierwrap.runs.text.online import explore
from hierwrap.runs.text.sampling import Example, Stratum, executor_examples, flat_examples
from hierwrap.runs.text.settings import CloningSettings, Multi2Settings

Role = Callable[[TextTask, Episode], Iterable[Example]]

_STEPS_PER_POINT = 10
_PROBES_PER_STRATUM = 6


class Trainer:
    """Trains a method's adapters into the subfolders that `agents.METHODS` names."""

    def __init__(self, config: Config, task: TextTask, folder: Path, progress: Progress) -> None:
        self._task, self._folder, self._progress, self._seed = task, folder, progress, config.seed
        self._config = config
        self._settings: Multi2Settings = config.executor_settings
        is_flat = not METHODS[config.executor].planner
        first_stage = self._settings.executor_sft if is_flat else self._settings.planner_sft
        self._first_stage = self._settings.for_stage(first_stage, self._seed)
        # The backbone itself is not held, so that a stage in another dtype can replace it.
        self._tokens = self._first_stage.backbone(self._settings.model).tokens
        self._episodes = _load_dataset(config, task, folder, progress)
        self._demonstrations = [
            e for e in self._episodes if task.training.is_learnable(e, review=False)
        ]
        self._augment = task.training.augment(self._demonstrations)
        self._planner = partial(sampling.planner_examples, whole_plan=self._settings.whole_plan)
        tested = find_protocol(task, self._settings.protocol).tasks
        self._shares = dict.fromkeys(tested, self._settings.protocol_weight)
        self._auxiliary_episodes: list[Episode] = []
        self._begun: set[str] = set()
        # Release 0.1.0 counted equal samples once, and its checkpoints need the same draw again.
        is_old_run = any(self._was_begun_without_view(path.name) for path in folder.glob("*/"))
        self._count_repeats = task.training.count_repeats and not is_old_run

    @property
    def env_steps(self) -> int:
        return sum(len(episode.steps) for episode in self._episodes + self._auxiliary_episodes)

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
            examples = self._examples(executor_examples, self._episodes + self._auxiliary_episodes)
            self._improve("executor", self._draw(examples, settings.rl_tokens))

    def glider(self, rl: bool) -> None:
        """Train one adapter for both roles, which only their prompts tell apart."""
        settings = self._settings
        plans, actions = self._hierarchical_draws(settings.planner_tokens + settings.review_tokens)
        self._clone("shared-sft", plans + actions, settings.planner_sft)
        if rl:
            half = -(-settings.rl_tokens // 2)
            plans = self._draw(self._examples(self._planner, self._demonstrations), half)
            examples = self._examples(executor_examples, self._episodes + self._auxiliary_episodes)
            self._improve("shared", plans + self._draw(examples, half))

    def flat(self, rl: bool) -> None:
        """Train one adapter that goes from the task straight to actions."""
        settings = self._settings
        tokens = settings.planner_tokens + settings.review_tokens + settings.executor_tokens
        examples = self._examples(flat_examples, self._demonstrations)
        self._clone("flat-sft", self._draw(examples, tokens, vote=True), settings.executor_sft)
        if rl:
            examples = self._examples(flat_examples, self._episodes)
            self._improve("flat", self._draw(examples, settings.rl_tokens))

    def online(self) -> None:
        """Improve the executor on its own play, in rounds (the third stage of Multi²'s code)."""
        settings, start = self._settings.online, "executor"
        online = Online(self._folder / start, settings.kl)
        for number in range(1, settings.rounds + 1):
            show = partial(self._progress, f"play {number}")
            played = explore(self._config, self._task, self._folder / start, number, show)
            self._episodes += played
            steps = self._draw(self._examples(executor_examples, played), settings.tokens)
            stage = "executor-online" + f"-{number}" * (number < settings.rounds)
            self._improve(stage, steps, start, online)
            start = stage

    def _hierarchical_draws(self, tokens: int) -> tuple[list[Transition], list[Transition]]:
        settings, path = self._settings, self._folder / "tours.jsonl"
        if settings.tours and not path.exists():
            auxiliary = self._task.training.auxiliary_episodes(settings.tours, self._seed)
            write_records(path, map(Episode.to_record, auxiliary))
        self._auxiliary_episodes = list(read_episodes(path)) if settings.tours else []
        self._task.close()
        plans = self._examples(self._planner, self._demonstrations)
        actions = self._examples(executor_examples, self._demonstrations + self._auxiliary_episodes)
        return self._draw(plans, tokens), self._draw(actions, settings.executor_tokens, vote=True)

    @torch.no_grad()
    def _review(self, stage: str) -> list[Transition]:
        """Draw the planner's examples again, most often where a few probes find a high loss."""
        shown = [e for e in self._episodes if self._task.training.is_learnable(e, review=True)]
        examples, backbone = self._examples(self._planner, shown), self._review_backbone()
        rng, losses = np.random.default_rng(0), {}
        with backbone.using(backbone.load_adapter(find_adapter(self._folder / stage))):
            for stratum, own in sampling.stratify(examples).items():
                probes = (
                    own[i].transition for i in rng.permutation(len(own))[:_PROBES_PER_STRATUM]
                )
                samples = [backbone.tokens.pair(probe.prompt, probe.action) for probe in probes]
                # Rounded, so that a resumed run draws the same samples on another machine.
                losses[stratum] = round(reply_losses(backbone, samples).mean().item(), 1)
        return self._draw(examples, self._settings.review_tokens, losses=losses)

    def _review_backbone(self) -> Backbone:
        """Release 0.1.0 probed in float32, and its checkpoints need the same draw again."""
        if self._was_begun_without_view("planner"):
            return load_backbone(self._settings.model)
        return self._first_stage.backbone(self._settings.model)

    def _was_begun_without_view(self, stage: str) -> bool:
        folder = self._folder / stage
        return (folder / CHECKPOINT).exists() and not (folder / VIEW_FILE).exists()

    def _note_view(self, stage: str, steps: list[Transition], start: str) -> None:
        """Store beside a stage's adapter what it reads, and how much room its replies need."""
        if self._was_begun_without_view(stage):  # It goes on to the result that it would have had.
            return
        lengths = [len(self._tokens.reply(step.action)) for step in steps]
        earlier = read_view(self._folder / start, self._task.prompt) if start else None
        if earlier is not None:
            lengths.append(earlier.reply_tokens)
        whole_plan = self._settings.whole_plan and stage.startswith(("planner", "shared"))
        view = TrainedView(self._task.prompt, whole_plan, max(lengths, default=0))
        write_view(self._folder / stage, view)

    def _examples(self, role: Role, episodes: Sequence[Episode]) -> list[Example]:
        return [example for episode in episodes for example in role(self._task, episode)]

    def _draw(
        self,
        examples: list[Example],
        tokens: int,
        vote: bool = False,
        losses: Mapping[Stratum, float] | None = None,
    ) -> list[Transition]:
        """Return balanced and partly reworded steps until the tokens are spent; for 0, all."""
        if not tokens:
            return [example.transition for example in examples]
        rng, drawn = np.random.default_rng(self._seed + (losses is not None)), []
        examples = sampling.majority_vote(examples) if vote else examples
        stream = sampling.balanced(examples, rng, losses, self._shares, self._count_repeats)
        for (prompt, action, reward, after), _, episode in stream:
            if self._augment and rng.random() < self._settings.rename:
                reword = self._augment(episode, prompt, rng)
                prompt, action, after = reword(prompt), reword(action), after and reword(after)
            drawn.append(Transition(prompt, action, reward, after))
            if (tokens := tokens - sum(map(len, self._tokens.pair(prompt, action)))) <= 0:
                break
        return drawn

    def _clone(
        self, stage: str, steps: list[Transition], settings: CloningSettings, start: str = ""
    ) -> None:
        self._note_view(stage, steps, start)
        finetune(
            self._settings.model,
            [(step.prompt, step.action) for step in steps],
            self._folder / stage,
            self._settings.for_stage(settings, self._seed),
            start=self._folder / start if start else None,
            progress=partial(self._record, stage, time.process_time()),
        )

    def _improve(
        self, stage: str, steps: list[Transition], start: str = "", online: Online | None = None
    ) -> None:
        start = start or f"{stage}-sft"
        self._note_view(stage, steps, start)
        learn_implicit_q(
            self._settings.model,
            steps,
            self._folder / stage,
            self._settings.for_stage(self._settings.rl, self._seed),
            start=self._folder / start,
            online=online,
            progress=partial(self._record, stage, time.process_time()),
        )

    def _record(self, stage: str, start: float, done: int, total: int, loss: float) -> None:
        path = self._folder / METRICS
        if stage not in self._begun:  # Drop what a killed run wrote after its last checkpoint.
            rows = [row for _, row in resume_records(path)]
            write_records(path, (r for r in rows if r["stage"] != stage or r["step"] < done))
            self._begun.add(stage)
        seconds = round(time.process_time() - start, 1)
        row = {"stage": stage, "step": done, "loss": round(loss, 4), "cpu_seconds": seconds}
        append_records(path, [row])
        if done % _STEPS_PER_POINT == 0:
            log_scalars(self._folder, done, row, f"{stage}/")
        self._progress(stage, done, total)


def _load_dataset(config: Config, task: TextTask, run: Path, progress: Progress) -> list[Episode]:
    """Return the dataset's episodes, after building or resuming it if the run has to."""
    settings: Multi2Settings = config.executor_settings
    data = Path(settings.data) if settings.data else run / "data"
    if not settings.data:
        tested, weight = find_protocol(task, settings.protocol).tasks, settings.protocol_weight
        counts = {
            t: math.ceil(settings.variations / (1 if t in tested else weight)) for t in task.tasks
        }
        counts |= settings.task_variations
        is_even = weight == 1 and not settings.task_variations
        build_dataset(
            data,
            settings.tasks or tested,
            variations=settings.variations if is_even else counts,
            noisy=settings.noisy,
            failing=settings.failing,
            seed=config.seed,
            progress=partial(progress, "data"),
            env_id=config.env_id,
            prompt=task.prompt,
        )
    check_origin(data, config.env_id)
    episodes = _first_steps(read_episodes(data / EPISODES), config.steps)
    if not settings.allow_test_data:
        check_no_test_data(data, task, episodes)
    if not any(episode.score == 100 for episode in episodes):
        raise InputError(f"{data} has no solved episode to learn from. Build it again, larger.")
    return episodes


def _first_steps(episodes: Iterable[Episode], steps: int) -> list[Episode]:
    """Take episodes from each task in turn, until they hold this many steps. 0 takes all."""
    tasks = defaultdict(list)
    for episode in episodes:
        tasks[episode.task].append(episode)
    mixed = [e for row in itertools.zip_longest(*tasks.values()) for e in row if e]
    before = itertools.accumulate((len(episode.steps) for episode in mixed), initial=0)
    return [e for e, used in zip(mixed, before, strict=False) if not steps or used < steps]
