"""Trains an executor, its planner or both. Each epoch ends in an evaluation and a checkpoint."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

from hierwrap.core.resume import check_resumable, decoding_of
from hierwrap.policies.planners.actor_planner import ActorPlanner
from hierwrap.policies.storage import CHECKPOINT, read_tensors, with_prefix
from hierwrap.policies.training import Learner, Metrics, State, train
from hierwrap.registry.shipped import find_run
from hierwrap.runs.budget import Budget
from hierwrap.runs.config import PLANNER, Config
from hierwrap.runs.evaluation import evaluate_on_dev, evaluation_env
from hierwrap.runs.executors import (
    ENCODING,
    EXECUTOR,
    as_learnt_state,
    load_weights,
    make_env,
    make_learner,
    read_learner,
    write_executor,
)
from hierwrap.runs.folder import METRICS, stored_config
from hierwrap.runs.learners.base import ExecutorLearner
from hierwrap.runs.planners.provenance import executor_steps, planner_steps
from hierwrap.runs.planners.tuning import PlannerLearner
from hierwrap.runs.recipes import Progress
from hierwrap.runs.records import write_records
from hierwrap.runs.result import add_counts
from hierwrap.runs.seeds import seeded
from hierwrap.runs.tensorboard import log_scalars
from hierwrap.wrappers.batched import BatchedSubgoalWrapper


def stored_notes(folder: Path) -> dict[str, Any] | None:
    """Return a run's ``env_steps``, ``metrics`` and ``planner`` so far, if it has begun."""
    stored = [folder / name for name in (CHECKPOINT, EXECUTOR) if (folder / name).exists()]
    return read_tensors(stored[0])[1] if stored else None


def train_executor(config: Config, folder: Path, progress: Progress) -> dict[str, Any]:
    """Spend the budget, from the folder's checkpoint if it has one. Return ``stored_notes``."""
    notes = stored_notes(folder)
    if notes is not None and not (folder / CHECKPOINT).exists():
        if notes["env_steps"] == config.whole_steps:
            return notes
        notes = None  # the checkpoint is lost, so the run starts again
    with (
        closing(make_env(config, config.worlds)) as env,
        closing(evaluation_env(config.for_evaluation())) as dev_env,
    ):
        budget = Budget(config, env.max_steps, progress)
        with seeded(config.seed):
            executor, earlier_steps = _start_executor(config, env, budget, notes)
            monitor = Monitor(executor, dev_env, folder, earlier_steps)
            planner = PlannerLearner(executor, dev_env) if config.tune_planner else None
        learners: list[Learner] = [planner or executor, monitor]
        history = train(learners, len(budget.lengths), folder / CHECKPOINT, {}, monitor.publish)
        if not history:
            monitor.publish(0, history)
        if planner:
            planner.finish(folder / PLANNER, progress)
    # The buffer in it is large, and nothing is left to resume.
    (folder / CHECKPOINT).unlink(missing_ok=True)
    return read_tensors(folder / EXECUTOR)[1]


def _start_executor(
    config: Config, env: BatchedSubgoalWrapper, budget: Budget, notes: dict[str, Any] | None
) -> tuple[ExecutorLearner, int | None]:
    """Return the executor's Learner, ready to play, and the steps that it has trained on so far."""
    if not config.frozen_executor:
        executor = make_learner(config, env, notes)
        executor.start(budget)
        return executor, 0
    run = find_run(config.frozen_executor)
    executor, stored = read_learner(config, run, env)
    executor.start(budget)
    load_weights(executor, run)  # starting may have built a new network
    if stored_config(run).frozen_executor:
        return executor, executor_steps(run, stored)
    return executor, stored["env_steps"]


class Monitor:
    """The last of a run's Learners. It scores the executor on dev seeds, and counts the costs.

    Args:
        executor_steps: Those that trained a frozen executor before this run.
    """

    def __init__(
        self,
        learner: ExecutorLearner,
        dev_env: BatchedSubgoalWrapper,
        folder: Path,
        executor_steps: int | None = 0,
    ) -> None:
        self._config = learner.config.for_evaluation()
        self._executor_steps = executor_steps
        self._is_frozen = bool(learner.config.frozen_executor)
        if self._config.deterministic != "auto":
            learner.deterministic = bool(self._config.deterministic)
        self._learner, self._dev_env, self._folder = learner, dev_env, folder
        self._env_steps, self._earlier_counts, self._started = 0, State(), time.monotonic()
        self._map = getattr(learner.env.env, "fingerprint", None)  # a digest of the worlds' files
        self._planner_steps = planner_steps(learner.env.hierarchy.planner)

    def learn(self, epoch: int) -> Metrics:
        choose = self._is_auto and self._learner.has_distribution and not self._is_frozen
        scores = evaluate_on_dev(self._learner, self._dev_env, self._config, choose)
        hierarchy = self._dev_env.hierarchy
        is_stand_in = isinstance(hierarchy.planner, ActorPlanner)
        scores["planner"] = ActorPlanner.source if is_stand_in else hierarchy.spec
        self._env_steps = self._learner.budget.steps_before(epoch + 1)
        seconds = round(time.monotonic() - self._started, 1)
        return {"env_steps": self._env_steps, **scores, "seconds": seconds}

    def state_dict(self) -> State:
        state = self._notes() | {"deterministic": self._learner.deterministic}
        for world, learnt in enumerate(self._learner.env.learnt_states()):
            state |= with_prefix(f"wrappers/{world}", learnt)
        return state

    @property
    def _is_auto(self) -> bool:
        return self._config.deterministic == "auto"

    def _notes(self) -> State:
        reports = self._learner.env.hierarchy.report(), self._dev_env.hierarchy.report()
        state = {
            "env_steps": self._env_steps,
            "planner": add_counts(*reports, self._earlier_counts),
            "decoding": decoding_of(self._learner.env.hierarchy.planner),
            "map": self._map,
        }
        return state if self._learner.first_release else state | ENCODING

    def load_state_dict(self, state: State) -> None:
        reports = state["planner"], self._learner.env.hierarchy.report()
        check_resumable(self._folder, *({"planner": report["fingerprint"]} for report in reports))
        check_resumable(self._folder, state.get("decoding", {}), self._notes()["decoding"])
        check_resumable(self._folder, {"map": state.get("map", self._map)}, {"map": self._map})
        self._env_steps, self._earlier_counts = state["env_steps"], state["planner"]
        self._started -= state["metrics"][-1]["seconds"]
        self._learner.deterministic = state.get("deterministic", self._learner.deterministic)
        worlds = range(len(self._learner.env.learnt_states()))
        learnt = [as_learnt_state(state, f"wrappers/{world}") for world in worlds]
        self._learner.env.restore_learnt_states(learnt, frozen=self._is_frozen)
        self._write(state["metrics"])

    def publish(self, epochs: int, history: list[Metrics]) -> None:
        """Write what others read: the weights that act, and the learning curve."""
        self._write(history)
        if history:
            log_scalars(self._folder, self._env_steps, history[-1])

    def _write(self, history: list[Metrics]) -> None:
        notes = self._notes() | {
            "metrics": history,
            "planner_steps": self._planner_steps,
            "executor_steps": self._executor_steps,
            "chosen_on_dev": self._is_auto and bool(history),
        }
        write_executor(self._folder, self._learner, notes)
        write_records(self._folder / METRICS, history)
