"""Finds finished runs, and groups those that differ in their seed alone."""

import json
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
from scipy.special import stdtrit

from hierwrap.core.errors import InputError
from hierwrap.core.files import errors_about
from hierwrap.runs.folder import CONFIG, METRICS
from hierwrap.runs.records import read_records
from hierwrap.runs.result import RESULT, Result, stored_result
from hierwrap.runs.tables import read_toml


class Estimate(NamedTuple):
    """A mean over seeds, and the half-width of its 95% Student interval. One seed gives none.

    >>> print(Estimate.of([1.0, 2.0, 3.0]).text(digits=2), Estimate.of([1.0]).text(digits=0))
    2.00 ± 2.48 1
    """

    mean: float
    margin: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        if len(values) == 1:
            return cls(values[0], None)
        error = np.std(values, ddof=1) / np.sqrt(len(values))
        return cls(float(np.mean(values)), float(stdtrit(len(values) - 1, 0.975) * error))

    def text(self, digits: int) -> str:
        return " ± ".join(f"{part:.{digits}f}" for part in self if part is not None)


@dataclass(frozen=True)
class Finished:
    folder: Path
    config: dict[str, Any]
    result: Result

    @property
    def treatment(self) -> str:
        """All that the runs of a group share: the config but for its seed, and the planner."""
        trains_planner = self.result.protocol is not None and not self.config.get("planner")
        is_own = trains_planner or self.config.get("tune_planner")
        planner = None if is_own else self.result.planner.get("fingerprint")
        return json.dumps([self.config | {"seed": 0}, planner], default=str)

    @property
    def curve(self) -> list[dict[str, Any]]:
        """The evaluations on dev seeds during training."""
        path = self.folder / METRICS
        rows = [row for _, row in read_records(path)] if path.exists() else []
        return [row for row in rows if isinstance(row, dict) and "success_rate" in row]


def find_groups(paths: Iterable[Path]) -> dict[str, list[Finished]]:
    """Return the runs in or below some folders, under a name for each group."""
    groups: dict[str, list[Finished]] = {}
    for folder in dict.fromkeys(folder for path in paths for folder in _run_folders(path)):
        run = _read(folder)
        runs = groups.setdefault(run.treatment, [])
        if twin := next((r for r in runs if r.config.get("seed") == run.config.get("seed")), None):
            warnings.warn(f"{folder} repeats {twin.folder}, and is left out.", stacklevel=2)
        else:
            runs.append(run)
    homes = [_home(runs) for runs in groups.values()]
    root = os.path.commonpath([home.parent for home in homes])
    return {
        unquote(home.relative_to(root).as_posix()): runs
        for home, runs in zip(homes, groups.values(), strict=True)
    }


def _run_folders(path: Path) -> list[Path]:
    results = sorted(path.resolve().rglob(RESULT))
    if not (folders := [found.parent for found in results if found.with_name(CONFIG).exists()]):
        raise InputError(f"There is no finished run in {path}. Check the path, or use --resume.")
    return folders


def _read(folder: Path) -> Finished:
    result = stored_result(folder)
    assert result is not None
    with errors_about(folder / CONFIG):
        return Finished(folder, read_toml(folder / CONFIG), result)


def _home(runs: list[Finished]) -> Path:
    first = runs[0].folder
    only_seeds = first.name.startswith("seed=") and len(runs) == len([*first.parent.glob("seed=*")])
    return first.parent if only_seeds else first
