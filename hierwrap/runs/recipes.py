"""Training, evaluating and loading, for any executor in the registry."""

import dataclasses
import importlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, cast

from hierwrap.core.errors import InputError
from hierwrap.core.files import write_text
from hierwrap.core.specs import PlannerLike
from hierwrap.registry.executors import find_executor
from hierwrap.runs.config import Config
from hierwrap.runs.folder import METRICS, claim
from hierwrap.runs.result import RESULT, Result, stored_result
from hierwrap.runs.workers import IN_PROCESS, Workers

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
    """A trained run. Its ``planner`` can be passed as ``planner=`` to any face."""

    config: Config
    executor: Any
    planner: PlannerLike


def silent(stage: str, done: int, total: int) -> None:
    """Show no progress."""


def check(config: Config) -> None:
    """Refuse a config that cannot work."""
    _recipe(config).check(config)


def train(config: Config, out: Path, resume: bool = False, progress: Progress = silent) -> Result:
    """Train into a run folder, and return the evaluation of the final weights."""
    recipe, start = _recipe(config), time.monotonic()
    recipe.check(config)
    with claim(out, config, resume):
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
    recipe.check(config.updated({"steps": 0}))
    if out is None:
        return _finish(recipe.evaluate(config, run, None, progress, workers), start, None)
    if (out / METRICS).exists() or (run is not None and out.resolve() == run.resolve()):
        raise InputError(f"{out} holds a run's own results. Give --out another folder.")
    with claim(out, config, resume=True):
        return _finish(recipe.evaluate(config, run, out, progress, workers), start, out)


def load_run(config: Config, folder: Path | None) -> Run:
    """Load a run's weights, or else shipped ones."""
    config = config.for_evaluation(folder)
    recipe = _recipe(config)
    return Run(config, recipe.load_executor(config, folder), recipe.load_planner(config, folder))


def _recipe(config: Config) -> Recipe:
    return cast(Recipe, importlib.import_module(find_executor(config.executor).recipe))


def _finish(result: Result, start: float, folder: Path | None) -> Result:
    result = dataclasses.replace(
        result, seconds=round(result.seconds + time.monotonic() - start, 1)
    )
    if folder is not None:
        write_text(folder / RESULT, json.dumps(result.to_table(), indent=2) + "\n")
    return result
