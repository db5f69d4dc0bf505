"""The recipe behind every executor that is a network."""

import dataclasses
from contextlib import closing
from pathlib import Path

import torch

from hierwrap.core.errors import InputError, check_count
from hierwrap.core.files import atomic_write
from hierwrap.core.specs import PlannerLike, make_llm
from hierwrap.policies.executors.executor import NetworkExecutor
from hierwrap.runs.config import Config
from hierwrap.runs.evaluation import evaluate_run
from hierwrap.runs.executors import make_env, make_learner, read_executor, stored_statistics
from hierwrap.runs.planners.tuning import tunable_model
from hierwrap.runs.recipes import Progress
from hierwrap.runs.reports.curves import draw_curves
from hierwrap.runs.result import Result, add_counts
from hierwrap.runs.seeds import seeded
from hierwrap.runs.training import stored_notes, train_executor
from hierwrap.runs.workers import Workers

_MAX_EPOCHS = 1_000_000
_MAX_ACTIVATIONS = 2**28


def check(config: Config) -> None:
    _check_sizes(config)
    torch.set_num_threads(config.threads)
    described = []
    for stage in (config, config.for_evaluation()):
        with closing(make_env(stage, 1)) as env, seeded(config.seed):
            described.append(make_learner(stage, env).describe())
            env.hierarchy.report()  # finds the planner's model, or says why not
            if stage.tune_planner:
                tunable_model(env.hierarchy, stage.tuning)
    trained, needed = (" with ".join(description.values()) for description in described)
    if trained != needed:
        raise InputError(f"Training gives {trained}, but [evaluation] needs {needed}. Match them.")


def train(config: Config, folder: Path, progress: Progress) -> Result:
    earlier = (stored_notes(folder) or {}).get("metrics")
    notes = train_executor(config, folder, progress)
    result = evaluate_run(config.for_evaluation(folder), folder, folder)
    title = f"{config.executor} on {config.env_id}"
    with atomic_write(folder / "curve.png") as scratch:
        draw_curves({title: [notes["metrics"]]}).savefig(scratch, format="png", dpi=110)
    counts = add_counts(result.planner, notes["planner"])
    seconds = earlier[-1]["seconds"] if earlier else 0
    return dataclasses.replace(result, planner=counts, seconds=seconds)


def evaluate(
    config: Config, run: Path | None, out: Path | None, progress: Progress, workers: Workers
) -> Result:
    """One process is enough: the episodes are played as a batch."""
    return evaluate_run(config, _trained(run), out)


def load_executor(config: Config, run: Path | None) -> NetworkExecutor:
    """Open the environment for its spaces alone: a planner that is named may be out of reach."""
    with closing(make_env(config, 1, **{"planner": "none"} if config.planner else {})) as env:
        executor, _ = read_executor(config, _trained(run), env)
    executor.statistics = stored_statistics(_trained(run))
    return executor


def load_planner(config: Config, run: Path | None) -> PlannerLike:
    if config.planner:
        return make_llm(config.planner) or config.planner
    with closing(make_env(config, 1)) as env:
        planner = env.hierarchy.planner
    return getattr(planner, "llm", planner) or "none"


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


def _trained(run: Path | None) -> Path:
    if run is None:
        raise InputError("No weights ship for this config. Train it, and give the run folder.")
    return run
