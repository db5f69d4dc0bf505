"""Finds finished runs, and groups those that differ only in their seed, for a report to pool.

A run's *identity* is a digest of the code and the files that it depends on. *Format 1* is the
older layout of a run folder, which records no identity.
"""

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

# The runs of one group may differ in these settings.
_NO_EFFECT_ON_FIGURES = ("seed", "format", "env_workers", "pictures", "summary")


@dataclass(frozen=True)
class FinishedRun:
    """A folder with a result: of a training run, or of an evaluation of one.

    Attributes:
        config: The contents of the folder's ``config.toml``, as a dict.
    """

    folder: Path
    config: dict[str, Any]
    result: Result

    @property
    def treatment(self) -> str:
        """A key that is equal for the seeds of one experiment: their settings, code and inputs."""
        details = self.result.details
        evaluated = details.get("evaluated", {})  # names the run whose weights were evaluated
        settings = {
            key: self.config[key] for key in self.config if key not in _NO_EFFECT_ON_FIGURES
        }
        shared = {
            "settings": settings,
            "identity": details.get("identity"),
            # A planner that the run trains differs from seed to seed.
            "planner": None if self._trains_planner else self.result.planner.get("fingerprint"),
            # A text run's steps are its dataset's, and differ from seed to seed.
            "budget": self.result.protocol or self.result.env_steps,
            "inputs": details.get("inputs"),  # a digest of the dataset that a text run was given
            "rules": details.get("rules"),  # the fields of a text run's evaluation protocol
            # A digest of the evaluated run's identity and settings other than its seed, and
            # whether that run had finished.
            "evaluated": [evaluated.get("experiment"), evaluated.get("finished")],
        }
        return json.dumps(shared, default=str, sort_keys=True)

    @property
    def _trains_planner(self) -> bool:
        """Whether the run tunes its planner, or is a text run whose config names no planner."""
        is_text_run = self.result.protocol is not None
        if is_text_run and not self.config.get("planner"):
            return True
        return bool(self.config.get("tune_planner"))

    @property
    def is_evaluation(self) -> bool:
        """Whether ``hierwrap eval`` wrote it, so that its seed only chose the episodes."""
        details = self.result.details
        if "identity" in details:
            return "evaluated" in details
        return not (self.folder / METRICS).exists()  # format 1 did not say

    @property
    def training_seed(self) -> int | None:
        """The seed with which the agent was trained, or ``None`` if that is not recorded."""
        if self.is_evaluation:
            return self.result.details.get("evaluated", {}).get("seed")
        return self.config.get("seed")

    @property
    def is_complete(self) -> bool:
        """Whether a run that has a learning curve took all the steps of its config."""
        if self.result.protocol is not None:  # A text run's steps only limit its dataset.
            return True
        missing = self.config.get("steps", 0) - self.result.env_steps
        # The worlds step together, so a complete run may lack less than one step of each world.
        return not self.curve or missing < self.config.get("worlds", 1)

    @functools.cached_property
    def curve(self) -> list[dict[str, Any]]:
        """The evaluations on dev seeds during training, each with the name of its planner."""
        path = self.folder / METRICS
        rows = [row for _, row in read_records(path)] if path.exists() else []
        # While a planner is tuned, the policy that RL trains makes the plans.
        planner = "actor" if self.config.get("tune_planner") else self.result.planner.get("spec")
        points = [row for row in rows if isinstance(row, dict) and "mean_return" in row]
        return [{"planner": planner, **point} for point in points]


Groups = dict[str, list[FinishedRun]]
"""The runs of each experiment, under the name of its row in a report."""


def find_groups(paths: Iterable[Path]) -> Groups:
    """Return the runs in or below some folders, under a name for each group.

    Unfinished and repeated runs are left out, each with a warning.
    """
    runs = {}
    for path in paths:
        for run in _finished_runs(path):
            runs[run.folder] = run  # the paths may overlap

    by_treatment: dict[str, list[FinishedRun]] = {}
    seen: dict[Hashable, FinishedRun] = {}
    for run in runs.values():
        key = (run.treatment, run.training_seed, run.config.get("seed"))
        if key in seen:
            warnings.warn(
                f"{run.folder} repeats {seen[key].folder}, and is left out.", stacklevel=2
            )
        else:
            seen[key] = run
            by_treatment.setdefault(run.treatment, []).append(run)

    groups = list(by_treatment.values())
    names = _names([group[0].folder for group in groups])
    return dict(zip(names, groups, strict=True))


def by_training(runs: Iterable[FinishedRun]) -> list[list[FinishedRun]]:
    """Group runs by training seed. Each list has one agent's run, or its several evaluations."""
    agents: dict[int | None, list[FinishedRun]] = {}
    for run in runs:
        agents.setdefault(run.training_seed, []).append(run)
    return list(agents.values())


def _finished_runs(path: Path) -> list[FinishedRun]:
    """Return the complete runs in or below a folder, and warn of each incomplete one."""
    runs = []
    for config in sorted(path.resolve().rglob(CONFIG)):
        folder = config.parent
        result = stored_result(folder)
        if result is not None:
            run = FinishedRun(folder, _read_settings(config), result)
            if run.is_complete:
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


def _names(folders: list[Path]) -> list[str]:
    """Name each group by a relative path, given the folder of each group's first run.

    Runs in ``qmix/seed=0`` and ``qmix/seed=1`` are named ``qmix``, unless another group is there.
    """
    groups_in = Counter(folder.parent for folder in folders)
    paths = []
    for folder in folders:
        is_named_by_parent = folder.name.startswith("seed=") and groups_in[folder.parent] == 1
        paths.append(folder.parent if is_named_by_parent else folder)
    root = os.path.commonpath([path.parent for path in paths])
    return [unquote(path.relative_to(root).as_posix()) for path in paths]
