"""Trains a team's executor in epochs, each of which ends in a checkpoint."""

import time
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hierwrap.core.errors import InputError
from hierwrap.core.interrupts import defer_interrupts
from hierwrap.policies.executors.team import TeamExecutor
from hierwrap.policies.storage import CHECKPOINT, read_tensors, write_tensors
from hierwrap.runs.board import log_scalars
from hierwrap.runs.config import Config
from hierwrap.runs.folder import METRICS
from hierwrap.runs.recipes import Progress
from hierwrap.runs.records import write_records
from hierwrap.runs.result import add_counts
from hierwrap.runs.seeds import episode_seed, seeded
from hierwrap.runs.team.evaluation import episode_count, evaluation_env
from hierwrap.runs.team.executors import EXECUTOR, describe_executor, learner_type, make_env
from hierwrap.runs.team.learners.base import Learner
from hierwrap.runs.team.playing import play, summarise
from hierwrap.wrappers.batched import BatchedSubgoalWrapper


@dataclass
class History:
    """What a run has done so far. It is stored with the weights."""

    env_steps: int = 0
    metrics: list[dict[str, Any]] = field(default_factory=list)
    planner: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_notes(cls, notes: dict[str, Any]) -> "History":
        return cls(notes["env_steps"], notes["metrics"], notes["planner"])

    @property
    def seconds(self) -> float:
        return self.metrics[-1]["seconds"] if self.metrics else 0.0


def stored_history(folder: Path) -> History:
    stored = [folder / name for name in (CHECKPOINT, EXECUTOR) if (folder / name).exists()]
    return History.from_notes(read_tensors(stored[0])[1]) if stored else History()


def train_executor(config: Config, folder: Path, progress: Progress) -> History:
    """Train until the budget is spent, from the folder's checkpoint if it has one."""
    if (folder / EXECUTOR).exists() and not (folder / CHECKPOINT).exists():
        return stored_history(folder)
    with (
        closing(make_env(config, config.worlds)) as env,
        closing(evaluation_env(config.for_evaluation())) as dev_env,
    ):
        training = _Training(config, folder, env, dev_env, progress)
        for length in epoch_lengths(config, env.max_steps)[len(training.history.metrics) :]:
            with defer_interrupts():
                training.run_epoch(length)
        training.publish()
    # The buffer in it is large, and nothing is left to resume.
    (folder / CHECKPOINT).unlink(missing_ok=True)
    return training.history


def epoch_lengths(config: Config, horizon: int | None) -> list[int]:
    """Share out each world's steps evenly, in epochs that are long enough for an episode.

    >>> epoch_lengths(Config("HierNavigation-v0", "qmix", steps=10_000, worlds=10), 100)
    [333, 333, 334]
    """
    steps = config.steps // config.worlds
    count = max(1, steps // max(config.executor_settings.epoch_length, horizon or 0))
    return [(steps + epoch) // count for epoch in range(count) if steps]


class _Training:
    def __init__(
        self,
        config: Config,
        folder: Path,
        env: BatchedSubgoalWrapper,
        dev_env: BatchedSubgoalWrapper,
        progress: Progress,
    ) -> None:
        self.config, self.folder, self.progress = config, folder, progress
        self.env, self.dev_env, self.history = env, dev_env, History()
        with seeded(config.seed):
            self.learner: Learner = learner_type(config)(
                env, config.executor_settings, config.device
            )
        if (folder / CHECKPOINT).exists():
            tensors, notes = read_tensors(folder / CHECKPOINT)
            self.learner.restore(tensors)
            self.history = History.from_notes(notes)
            self._check_same_planner()
        self._earlier_counts = self.history.planner
        self._started = time.monotonic() - self.history.seconds

    def run_epoch(self, length: int) -> None:
        history = self.history
        seed = episode_seed("train", self.config.seed, len(history.metrics))
        with seeded(seed):
            loss = self.learner.learn(length, seed, self._tick)
        self._tick(length)
        history.env_steps += length * self.config.worlds
        scores = self._score_on_dev_seeds()
        seconds = round(time.monotonic() - self._started, 1)
        history.metrics.append(
            {"env_steps": history.env_steps, **scores, "loss": loss, "seconds": seconds}
        )
        reports = self.env.hierarchy.report(), self.dev_env.hierarchy.report()
        history.planner = add_counts(*reports, self._earlier_counts)
        write_tensors(self.folder / CHECKPOINT, self.learner.to_tensors(), asdict(history))
        self.publish()
        log_scalars(self.folder, history.env_steps, history.metrics[-1])

    def publish(self) -> None:
        """Write what others read: the weights that act, and the learning curve."""
        notes = asdict(self.history) | describe_executor(self.config, self.env)
        write_tensors(self.folder / EXECUTOR, self.learner.network.state_dict(), notes)
        write_records(self.folder / METRICS, self.history.metrics)

    def _check_same_planner(self) -> None:
        before, now = (
            r["fingerprint"] for r in (self.history.planner, self.env.hierarchy.report())
        )
        if before != now:
            raise InputError(
                f"{self.folder} was trained under the planner {before}, which is now {now}. "
                "Put that back, or change --out."
            )

    def _tick(self, steps: int) -> float:
        worlds = self.config.worlds
        done, total = self.history.env_steps + steps * worlds, self.config.steps // worlds * worlds
        self.progress("train", done, total)
        return done / total

    def _score_on_dev_seeds(self) -> dict[str, float]:
        env, config = self.dev_env, self.config.for_evaluation()
        executor = TeamExecutor(self.learner.network, env.observation_space, env.action_space)
        seed = episode_seed("dev", config.seed)
        return summarise(play(env, executor, seed, episode_count(config)))
