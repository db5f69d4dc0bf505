"""Training, evaluating and loading, for any executor in the registry."""

import dataclasses
import importlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, cast

import gymnasium as gym

from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import write_text
from hierwrap.core.specs import PlannerLike
from hierwrap.core.statistics import PlannerWithStatistics, Statistics
from hierwrap.registry.executors import find_executor
from hierwrap.runs.config import Config
from hierwrap.runs.folder import METRICS, claim, resumed_config
from hierwrap.runs.identity import identify, stored_identity
from hierwrap.runs.origin import check_planner_is_tuned, describe_origin
from hierwrap.runs.result import RESULT, Result, stored_result
from hierwrap.runs.workers import IN_PROCESS, Workers
from hierwrap.wrappers.batch import Batch

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, its work done, and its work in all."""


class Recipe(Protocol):
    """A module that runs one family of executors."""

    def check(self, config: Config) -> None:
        """Refuse a config that cannot work, before anything is written."""

    def train(self, config: Config, folder: Path, progress: Progress) -> Result:
        """Train, going on from whatever the folder holds, and evaluate the final weights."""

    def evaluate(
        self,
        config: Config,
        run: Path | None,
        out: Path | None,
        progress: Progress,
        workers: Workers,
    ) -> Result:
        """Evaluate a run's weights, or else shipped ones. ``out`` is for episodes, if given."""

    def load_executor(self, config: Config, run: Path | None) -> Any:
        """Return the run's executor, ready to act."""

    def load_planner(self, config: Config, run: Path | None) -> PlannerLike:
        """Return the planner that the run was evaluated with."""


@dataclass(frozen=True)
class Run:
    """A trained run. Its ``planner`` can be passed as ``planner=`` to any wrapper."""

    config: Config
    executor: Any
    planner: PlannerLike | PlannerWithStatistics
    statistics: Statistics | None = None

    def restore(self, env: Any) -> None:
        """Give an environment's normalisers what they learnt in this run.

        An environment that is made with ``planner=run.planner`` has that already.
        """
        batch = env if isinstance(env, Batch) else _batch_of(env)
        if self.statistics is not None:
            batch.restore_statistics(self.statistics)


def _batch_of(env: Any) -> Batch:
    try:
        return env.get_wrapper_attr("batch") if isinstance(env, gym.Wrapper) else env.batch
    except AttributeError:
        raise InputError(f"{quote(env)} has no subgoal wrapper. Give restore one.") from None


def silent(stage: str, done: int, total: int) -> None:
    """Show no progress."""


def check(config: Config) -> None:
    """Refuse a config that cannot work."""
    _recipe(config).check(config)


def train(config: Config, out: Path, resume: bool = False, progress: Progress = silent) -> Result:
    """Train into a run folder, and return the evaluation of the final weights."""
    recipe, start = _recipe(config), time.monotonic()
    if resume:
        config = resumed_config(config, out)
    recipe.check(config)
    with claim(out, config, identify(config), resume):
        return stored_result(out) or _finish(recipe.train(config, out, progress), start, out)


def evaluate(
    config: Config,
    run: Path | None = None,
    out: Path | None = None,
    progress: Progress = silent,
    workers: Workers = IN_PROCESS,
) -> Result:
    """Evaluate a run's weights, or shipped ones. An evaluation into ``out`` can be resumed."""
    recipe, start = _recipe(config), time.monotonic()
    check_planner_is_tuned(config, run)
    recipe.check(config.updated({"steps": 0}))
    origin = describe_origin(run)

    def play() -> Result:
        result = recipe.evaluate(config, run, out, progress, workers)
        result = dataclasses.replace(result, details=result.details | {"evaluated": origin})
        return _finish(result, start, out)

    if out is None:
        return play()
    if (out / METRICS).exists() or (run is not None and out.resolve() == run.resolve()):
        raise InputError(f"{out} holds a run's own results. Give --out another folder.")
    is_guarded = stored_identity(out) is not None or (out / "protocol.json").exists()
    if not is_guarded and stored_result(out) is not None:
        raise InputError(
            f"{out} holds an evaluation of unknown weights. Give --out another folder."
        )
    config = resumed_config(config, out)
    identity = dataclasses.replace(identify(config), weights=origin["weights"])
    with claim(out, config, identity, resume=True):
        return play()


def load_run(config: Config, folder: Path | None) -> Run:
    """Load a run's weights, or else shipped ones."""
    config = config.for_evaluation(folder)
    check_planner_is_tuned(config, folder)
    recipe = _recipe(config)
    executor = recipe.load_executor(config, folder)
    planner = recipe.load_planner(config, folder)
    statistics = getattr(executor, "statistics", None)
    if statistics is None:
        return Run(config, executor, planner)
    return Run(config, executor, PlannerWithStatistics(planner, statistics), statistics)


def _recipe(config: Config) -> Recipe:
    return cast(Recipe, importlib.import_module(find_executor(config.executor).recipe))


def _finish(result: Result, start: float, folder: Path | None) -> Result:
    result = dataclasses.replace(
        result, seconds=round(result.seconds + time.monotonic() - start, 1)
    )
    if folder is not None:
        identity = stored_identity(folder)
        details = result.details | {"identity": identity and identity.digest}
        result = dataclasses.replace(result, details=details)
        write_text(folder / RESULT, json.dumps(result.to_table(), indent=2, allow_nan=False) + "\n")
    return result
