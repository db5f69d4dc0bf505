"""The recipe behind every team executor."""

import dataclasses
from contextlib import closing
from pathlib import Path

import torch

from hierwrap.core.errors import InputError
from hierwrap.core.specs import PlannerLike, make_llm
from hierwrap.policies.executors.team import TeamExecutor
from hierwrap.runs.config import Config
from hierwrap.runs.recipes import Progress
from hierwrap.runs.result import Result, add_counts
from hierwrap.runs.team.evaluation import evaluate_run
from hierwrap.runs.team.executors import describe_executor, learner_type, make_env, read_executor
from hierwrap.runs.team.pictures import draw_curve
from hierwrap.runs.team.training import stored_history, train_executor
from hierwrap.runs.workers import Workers


def check(config: Config) -> None:
    torch.set_num_threads(config.threads)
    described = []
    for stage in (config, config.for_evaluation()):
        with closing(make_env(stage, 1)) as env:
            learner_type(stage).check(env)
            learner_type(stage).make_network(env, stage.executor_settings)
            described.append(describe_executor(stage, env))
            env.hierarchy.report()  # finds the planner's model, or says why not
    trained, needed = (" with ".join(description.values()) for description in described)
    if trained != needed:
        raise InputError(f"Training gives {trained}, but [evaluation] needs {needed}. Match them.")


def train(config: Config, folder: Path, progress: Progress) -> Result:
    earlier_seconds = stored_history(folder).seconds
    history = train_executor(config, folder, progress)
    result = evaluate_run(config.for_evaluation(), folder, folder)
    title = f"{config.executor} on {config.env_id}, planner {result.planner['spec']}"
    draw_curve(history.metrics, title, folder / "curve.png")
    counts = add_counts(result.planner, history.planner)
    return dataclasses.replace(result, planner=counts, seconds=earlier_seconds)


def evaluate(
    config: Config, run: Path | None, out: Path | None, progress: Progress, workers: Workers
) -> Result:
    """One process is enough: a team's episodes are played as a batch."""
    return evaluate_run(config, _trained(run), out)


def load_executor(config: Config, run: Path | None) -> TeamExecutor:
    """Open the environment for its spaces alone: a planner that is named may be out of reach."""
    with closing(make_env(config, 1, **{"planner": "none"} if config.planner else {})) as env:
        return read_executor(config, _trained(run), env)[0]


def load_planner(config: Config, run: Path | None) -> PlannerLike:
    if config.planner:
        return make_llm(config.planner) or config.planner
    with closing(make_env(config, 1)) as env:
        planner = env.hierarchy.planner
    return getattr(planner, "llm", planner) or "none"


def _trained(run: Path | None) -> Path:
    if run is None:
        raise InputError("No weights ship for this config. Train it, and give the run folder.")
    return run
