"""Finds finished runs, and groups those that differ in their seed alone."""

import functools
import json
import os
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hierwrap.core.errors import InputError
from hierwrap.core.files import errors_about
from hierwrap.runs.folder import CONFIG, METRICS
from hierwrap.runs.migrations import config_from_format_1
from hierwrap.runs.records import read_records
from hierwrap.runs.result import Result, stored_result
from hierwrap.runs.tables import read_toml

_NO_EFFECT_ON_FIGURES = ("seed", "format", "env_workers", "pictures", "summary")


@dataclass(frozen=True)
class FinishedRun:
    """A folder with a result: of a training run, or of an evaluation of one."""

    folder: Path
    config: dict[str, Any]
    result: Result

    @property
    def treatment(self) -> str:
        """All that the runs of a group share: their settings but for the seed, and identity."""
        details = self.result.details
        trains_planner = self.result.protocol is not None and not self.config.get("planner")
        is_own = trains_planner or self.config.get("tune_planner")
        evaluated = details.get("evaluated", {})
        shared = {
            "settings": {k: v for k, v in self.config.items() if k not in _NO_EFFECT_ON_FIGURES},
            "identity": details.get("identity"),
            "planner": None if is_own else self.result.planner.get("fingerprint"),
            # A text run's steps are its dataset's, and differ from seed to seed.
            "budget": self.result.protocol or self.result.env_steps,
            "inputs": details.get("inputs"),
            "rules": details.get("rules"),
            "evaluated": [evaluated.get("experiment"), evaluated.get("finished")],
        }
        return json.dumps(shared, default=str, sort_keys=True)

    @property
    def is_evaluation(self) -> bool:
        """Whether ``hierwrap eval`` wrote it, so that its seed only chose the episodes."""
        details = self.result.details
        if "identity" in details:
            return "evaluated" in details
        return not (self.folder / METRICS).exists()  # format 1 did not say

    @property
    def training(self) -> Hashable:
        """What tells the group's independently trained agents apart; ``None`` if nothing does."""
        if self.is_evaluation:
            return self.result.details.get("evaluated", {}).get("seed")
        return self.config.get("seed")

    @property
    def is_whole(self) -> bool:
        """Whether a run that has a learning curve took all the steps of its config."""
        missing = self.config.get("steps", 0) - self.result.env_steps
        return not self.curve or missing < self.config.get("worlds", 1)

    @functools.cached_property
    def curve(self) -> list[dict[str, Any]]:
        """The evaluations on dev seeds during training, each with who planned."""
        path = self.folder / METRICS
        rows = [row for _, row in read_records(path)] if path.exists() else []
        planner = "actor" if self.config.get("tune_planner") else self.result.planner.get("spec")
        points = (row for row in rows if isinstance(row, dict) and "mean_return" in row)
        return [{"planner": planner} | point for point in points]


Groups = dict[str, list[FinishedRun]]


def find_groups(paths: Iterable[Path]) -> Groups:
    """Return the runs in or below some folders, under a name for each group.

    Unfinished and repeated runs are left out, each with a warning.
    """
    groups: Groups = {}
    firsts: dict[Hashable, FinishedRun] = {}
    for run in {run.folder: run for path in paths for run in _finished_runs(path)}.values():
        first = firsts.setdefault((run.treatment, run.training, run.config.get("seed")), run)
        if first is run:
            groups.setdefault(run.treatment, []).append(run)
        else:
            warnings.warn(f"{run.folder} repeats {first.folder}, and is left out.", stacklevel=2)
    parents = Counter(runs[0].folder.parent for runs in groups.values())
    homes = [_home(runs[0].folder, parents) for runs in groups.values()]
    root = os.path.commonpath([home.parent for home in homes])
    return {
        unquote(home.relative_to(root).as_posix()): runs
        for home, runs in zip(homes, groups.values(), strict=True)
    }


def by_training(runs: Iterable[FinishedRun]) -> list[list[FinishedRun]]:
    """Return a list for each trained agent, with its one run or its several evaluations."""
    agents: dict[Hashable, list[FinishedRun]] = {}
    for run in runs:
        agents.setdefault(run.training, []).append(run)
    return list(agents.values())


def _finished_runs(path: Path) -> list[FinishedRun]:
    runs = []
    for config in sorted(path.resolve().rglob(CONFIG)):
        folder = config.parent
        result = stored_result(folder)
        if result is not None:
            run = FinishedRun(folder, _read_settings(config), result)
            if run.is_whole:
                runs.append(run)
                continue
        warnings.warn(f"{folder} did not finish its training, and is left out.", stacklevel=3)
    if not runs:
        raise InputError(f"There is no finished run in {path}. Check the path, or use --resume.")
    return runs


def _read_settings(path: Path) -> dict[str, Any]:
    """Read a config as a table, so that a report needs none of the user's modules."""
    with errors_about(path):
        table = read_toml(path)
    return config_from_format_1(table) if table.get("format") == 1 else table


def _home(first: Path, parents: Counter[Path]) -> Path:
    """Return the folder that names a group: that of its seeds, unless another group shares it."""
    return first.parent if first.name.startswith("seed=") and parents[first.parent] == 1 else first
