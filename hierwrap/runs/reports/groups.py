"""Finds finished runs, and groups those that differ in their seed alone."""

import json
import os
import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hierwrap.core.errors import InputError
from hierwrap.core.files import errors_about
from hierwrap.runs.folder import CONFIG, METRICS
from hierwrap.runs.records import read_records
from hierwrap.runs.result import Result, stored_result
from hierwrap.runs.tables import read_toml


@dataclass(frozen=True)
class FinishedRun:
    folder: Path
    config: dict[str, Any]
    result: Result

    @property
    def treatment(self) -> str:
        """All that the runs of a group share: the config but for its seed, and what it named."""
        trains_planner = self.result.protocol is not None and not self.config.get("planner")
        is_own = trains_planner or self.config.get("tune_planner")
        planner = None if is_own else self.result.planner.get("fingerprint")
        # A text run's steps are its dataset's, and differ from seed to seed.
        budget = self.result.protocol or self.result.env_steps
        contents = planner, budget, self.result.details.get("inputs")
        return json.dumps([self.config | {"seed": 0}, *contents], default=str, sort_keys=True)

    @property
    def is_whole(self) -> bool:
        """Whether a run that has a learning curve took all the steps of its config."""
        missing = self.config.get("steps", 0) - self.result.env_steps
        return not self.curve or missing < self.config.get("worlds", 1)

    @property
    def curve(self) -> list[dict[str, Any]]:
        """The evaluations on dev seeds during training."""
        path = self.folder / METRICS
        rows = [row for _, row in read_records(path)] if path.exists() else []
        return [row for row in rows if isinstance(row, dict) and "success_rate" in row]


Groups = dict[str, list[FinishedRun]]


def find_groups(paths: Iterable[Path]) -> Groups:
    """Return the runs in or below some folders, under a name for each group.

    Unfinished and repeated runs are left out, each with a warning.
    """
    groups: Groups = {}
    for run in {run.folder: run for path in paths for run in _finished_runs(path)}.values():
        runs = groups.setdefault(run.treatment, [])
        if twin := next((r for r in runs if r.config.get("seed") == run.config.get("seed")), None):
            warnings.warn(f"{run.folder} repeats {twin.folder}, and is left out.", stacklevel=2)
        else:
            runs.append(run)
    parents = Counter(runs[0].folder.parent for runs in groups.values())
    homes = [_home(runs[0].folder, parents) for runs in groups.values()]
    root = os.path.commonpath([home.parent for home in homes])
    return {
        unquote(home.relative_to(root).as_posix()): runs
        for home, runs in zip(homes, groups.values(), strict=True)
    }


def _finished_runs(path: Path) -> list[FinishedRun]:
    runs = []
    for config in sorted(path.resolve().rglob(CONFIG)):
        if result := stored_result(folder := config.parent):
            with errors_about(config):
                run = FinishedRun(folder, read_toml(config), result)
            if run.is_whole:
                runs.append(run)
                continue
        warnings.warn(f"{folder} did not finish its training, and is left out.", stacklevel=3)
    if not runs:
        raise InputError(f"There is no finished run in {path}. Check the path, or use --resume.")
    return runs


def _home(first: Path, parents: Counter[Path]) -> Path:
    """Return the folder that names a group: that of its seeds, unless another group shares it."""
    return first.parent if first.name.startswith("seed=") and parents[first.parent] == 1 else first
