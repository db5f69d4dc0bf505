"""How the trainer checks, trains, evaluates and loads a run whose executor is a network.

This module implements ``ExecutorKind`` of ``hierwrap.runs.trainer``.

A *learner* builds and trains the executor's network. A run's *notes* are stored with its weights,
and hold each epoch's ``metrics`` and the ``planner``'s counts so far. ``config.for_evaluation()``
applies the table ``[evaluation]``. Given a run's folder, it also uses any planner tuned there.
"""

import dataclasses
from contextlib import closing
from pathlib import Path

from hierwrap.core.errors import InputError, check_count
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.specs import PlannerLike, make_llm
from hierwrap.core.statistics import Statistics
from hierwrap.policies.executors.executor import NetworkExecutor
from hierwrap.policies.training import Stage, seeded
from hierwrap.registry.environments import find
from hierwrap.runs.config import PLANNER, Config
from hierwrap.runs.numeric.evaluation import evaluate_on_test
from hierwrap.runs.numeric.executors import (
    folder_of_weights,
    make_env,
    make_learner,
    read_learner,
    stored_statistics,
)
from hierwrap.runs.numeric.stages import ExecutorRL, JointRL, stored_notes
from hierwrap.runs.numeric.tuning_methods import planner_learner_for
from hierwrap.runs.planners.distillation import distillation_stages
from hierwrap.runs.progress import Progress
from hierwrap.runs.result import Result, add_counts
from hierwrap.runs.workers import Workers

_MAX_EPOCHS = 1_000_000
_MAX_ACTIVATIONS = 2**28  # of one layer for one minibatch, which is 1 GiB in float32


def check(config: Config) -> None:
    """Refuse a config that cannot work, by building its environments and its learners."""
    _check_sizes(config)
    trained = _describe_executor(config)
    evaluated = _describe_executor(config.for_evaluation())
    if trained != evaluated:
        raise InputError(
            f"Training gives {trained}, but [evaluation] needs {evaluated}. Match them."
        )


def plan_training(config: Config, run: Path, progress: Progress) -> "_Training":
    """Return the stages of a run, and the way to its final result."""
    return _Training(config, run, progress)


class _Training:
    """The stages of one run, and the evaluation that follows them."""

    def __init__(self, config: Config, run: Path, progress: Progress) -> None:
        self._config = config
        self._run = run
        self._progress = progress
        notes = stored_notes(run) or {}
        earlier_epochs = notes.get("metrics")
        self._seconds_before_resume = earlier_epochs[-1]["seconds"] if earlier_epochs else 0

    def stages(self) -> list[Stage]:
        if not self._config.tune_planner:
            return [ExecutorRL(self._config, self._run, self._progress)]
        joint_rl = JointRL(self._config, self._run, self._progress)
        # What to distil is known only after the RL stage has run, so a function is passed.
        distillation = distillation_stages(
            lambda: joint_rl.distillation, self._run / PLANNER, self._config, self._progress
        )
        return [joint_rl, *distillation]

    def final_result(self) -> Result:
        """Evaluate the final weights. The planner's counts cover the training too.

        The result's ``seconds`` are those spent before a resume. The trainer adds the time since.
        """
        config = self._config.for_evaluation(self._run)
        result = evaluate_on_test(config, self._run, self._run, self._progress)
        notes = stored_notes(self._run) or {}
        counts = add_counts(result.planner, notes["planner"])
        result = result.with_details(**notes.get("all_training", {}))
        return dataclasses.replace(result, planner=counts, seconds=self._seconds_before_resume)


def evaluate(
    config: Config, run: Path | None, out: Path | None, progress: Progress, workers: Workers
) -> Result:
    """Play the test episodes. They form one batch, so this needs no other workers."""
    return evaluate_on_test(config, folder_of_weights(run), out, progress)


def load_executor(config: Config, run: Path | None) -> tuple[NetworkExecutor, Statistics | None]:
    """Return a run's executor, and what its environment's wrappers had learnt."""
    run = folder_of_weights(run)
    # Only the spaces are needed here, and a planner that the config names may be out of reach.
    changes = {"planner": "none"} if config.planner else {}
    with closing(make_env(config, worlds=1, **changes)) as env:
        learner, _ = read_learner(config, run, env)
        executor = learner.executor(env)
        executor.needs_mask_in_info = learner.has_mask_in_info()
    executor.statistics = stored_statistics(run)
    return executor, executor.statistics


def load_planner(config: Config, run: Path | None) -> PlannerLike:
    """Return the planner that a run is evaluated with, in a form that any wrapper takes."""
    if config.planner:
        return make_llm(config.planner) or config.planner
    with closing(make_env(config, worlds=1)) as env:
        planner = env.hierarchy.planner
    if isinstance(planner, LLMPlanner):
        return planner.llm
    return planner or "none"


def _describe_executor(config: Config) -> str:
    """Return the algorithm and the spaces of a config's executor."""
    with closing(make_env(config, worlds=1)) as env, seeded(config.seed):
        description = make_learner(config, env).describe()
        env.hierarchy.report()  # finds the planner's model, or says why it cannot
        if config.tune_planner:
            planner_learner_for(config, env).close()  # refuses a planner that cannot be tuned
            if find(config.env_id).ignored(["planner"]):
                raise InputError(
                    f"The entry point of {config.env_id} ignores planner=, so the tuned planner "
                    "could not be evaluated. Pass it on to the wrapper."
                )
    return " with ".join(description.values())


def _check_sizes(config: Config) -> None:
    """Refuse settings that are each within their limits, but not together."""
    settings = config.executor_settings
    if 0 < config.steps < config.worlds:
        raise InputError(
            f"steps={config.steps} is less than one step of all {config.worlds} worlds. "
            "Raise steps, or lower worlds."
        )
    epochs = config.steps // (config.worlds * settings.epoch_length)
    check_count("steps / (worlds × epoch_length)", epochs, least=0, most=_MAX_EPOCHS)
    check_count("batch_size × width", settings.batch_size * settings.width, most=_MAX_ACTIVATIONS)
