"""Trains a *study*: a run for each seed, and for each combination of the settings swept over."""

import functools
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote as escape

from hierwrap.core.errors import InputError, quote
from hierwrap.runs.config import Config
from hierwrap.runs.folder import check_free, resumed_config
from hierwrap.runs.identity import Identity, identify
from hierwrap.runs.progress import Progress, silent
from hierwrap.runs.progress_relay import relaying_progress, writing_progress
from hierwrap.runs.result import Result, stored_result
from hierwrap.runs.trainer import check, train
from hierwrap.runs.workers import Workers

MAX_RUNS = 10_000
# Matches "3" or "0-4", with a hyphen or an en dash. 18 digits always fit in a 64-bit integer.
_SEEDS = re.compile(r"(\d{1,18})(?:\s*[-–]\s*(\d{1,18}))?")


def read_seeds(text: str) -> list[int]:
    """Read seeds and ranges of seeds.

    >>> read_seeds("0-2, 7")
    [0, 1, 2, 7]
    """
    spans = [_read_span(part) for part in text.split(",")]
    if not all(spans):  # an unreadable or a reversed span is an empty range
        raise InputError(f"Cannot read the seeds {quote(text)}. Write them as in 0-4 or 0,3,7.")
    _check_size(sum(map(len, spans)))
    return list(dict.fromkeys(itertools.chain(*spans)))


def expand(config: Config, seeds: Sequence[int], sweeps: Sequence[str]) -> dict[str, Config]:
    """Return a config for every seed and mix of ``KEY=A,B,...`` values, by its folder's name.

    >>> list(expand(Config("HierNavigation-v0", "qmix"), [0], ["planner=rule,lora:a/b"]))
    ['planner=rule/seed=0', 'planner=lora%3Aa%2Fb/seed=0']
    """
    axes = [_assignments(sweep) for sweep in sweeps]
    axes.append([f"seed={seed}" for seed in seeds])
    _check_size(math.prod(map(len, axes)))
    runs = {}
    for assignments in itertools.product(*axes):
        name = "/".join(escape(assignment, safe="=") for assignment in assignments)
        runs[name] = config.assigned(assignments)
    return runs


def train_study(
    runs: dict[str, Config],
    out: Path,
    resume: bool,
    workers: Workers,
    progress: Progress = silent,
    track: str = "",
) -> dict[str, Result]:
    """Train each run in its own folder under ``out``, and return the results by name.

    Every config and every folder is checked before the first run starts. A folder must be empty
    or, with ``resume``, hold a run with the same settings and the same *identity*: the digests of
    what a config only names, such as the user's code and a frozen executor's weights.

    Args:
        progress: Receives the number of finished runs, as the stage ``"runs"``. It also receives
            each run's stages, and those calls come from another thread.
    """
    jobs = []
    folders = {name: out.absolute() / name for name in runs}
    identities: dict[str, Identity] = {}
    for name, config in runs.items():
        folder = folders[name]
        if resume:
            config = resumed_config(config, folder)
        # The seeds of one setting need to be checked only once.
        settings = repr(config.updated({"seed": 0}))
        if settings not in identities:
            check(config)
            identities[settings] = identify(config)
        check_free(folder, config, identities[settings], resume)
        jobs.append((config, folder))
    results: dict[int, Result] = {}
    progress("runs", 0, len(jobs))
    with relaying_progress(folders, progress):
        for index, result in workers.map(functools.partial(_train_one, track=track), jobs):
            results[index] = result
            progress("runs", len(results), len(jobs))
    return {name: results[index] for index, name in enumerate(runs)}


def _train_one(job: tuple[Config, Path], track: str) -> Result:
    config, folder = job
    # train would return a stored result too, but only after building the environment to check it.
    stored = None if track else stored_result(folder)
    if stored is not None:
        return stored
    with writing_progress(folder) as progress:
        return train(config, folder, resume=True, progress=progress, track=track)


def _read_span(text: str) -> range:
    """Return the seeds of a text such as ``3`` or ``0-4``. Any other text gives an empty range."""
    match = _SEEDS.fullmatch(text.strip())
    if match is None:
        return range(0)
    first, last = match.groups()
    return range(int(first), int(last or first) + 1)


def _assignments(sweep: str) -> list[str]:
    """Return a ``KEY=VALUE`` text for each value of ``KEY=A,B,...``."""
    key, _, listed = sweep.partition("=")
    values = [value.strip() for value in listed.split(",")]
    if not key.strip() or not all(values):
        raise InputError(f"--sweep takes KEY=A,B,..., not {quote(sweep)}.")
    return [f"{key.strip()}={value}" for value in values]


def _check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(f"That makes {runs:,} runs, and the limit is {MAX_RUNS:,}. Ask for fewer.")
