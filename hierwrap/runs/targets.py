"""Turns what a user names, in Python or on the command line, into a config and a folder.

A config holds only names. So a function that is given as the environment or as the planner is
registered here, under a name that is made from the function's name. *Keys* are the settings that a
user gives as keyword arguments, and an *entry point* is a function that makes an environment.
"""

import dataclasses
import functools
import inspect
import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pettingzoo
import tomli_w

from hierwrap.core.errors import InputError, quote
from hierwrap.core.llm_planner import name_of
from hierwrap.core.specs import SPECS
from hierwrap.core.statistics import PlannerWithStatistics
from hierwrap.registry.environments import ENVIRONMENTS, register
from hierwrap.registry.planners import register_planner
from hierwrap.registry.shipped import presets, shipped_run
from hierwrap.runs.config import Config, read_config
from hierwrap.runs.folder import CONFIG, latest_folder, stored_config, unused_folder
from hierwrap.runs.hub import fetch_run, is_hub_id
from hierwrap.runs.trainer import Run, load_run

PathLike = str | os.PathLike[str]

_RUNS = Path("runs")
# This summary marks the ids and the planner specs that were registered here, and may be replaced.
_AUTOMATIC = "registered by hierwrap.train"


def training_config(
    target: PathLike | Callable[..., Any],
    keys: Mapping[str, Any],
    resume: bool,
    assignments: Sequence[str] = (),
) -> tuple[Config, Path]:
    """Return the config of a run, and the path from which its default folder is named.

    Args:
        target: As for ``hierwrap.train``.
        assignments: ``KEY=VALUE`` texts, which are applied after the keys.
    """
    keys = _storable(keys)
    if callable(target):
        given_id = keys.pop("env_id", None)
        env_id = _register_entry_point(target, given_id, keys)
        source = Path(env_id.rpartition("-v")[0] or env_id)  # "Maze-v0" gives "Maze"
        base = read_config(env_id)
    else:
        source = Path(target).expanduser()
        base = read_config(source)
    config = base.with_keys(keys).assigned(assignments)
    if not resume:  # a run that has begun goes on with whatever it was allowed to begin with
        _refuse_unused_keys(config, base, training=True)
    return config, source


def run_folder(out: PathLike | None, source: Path, resume: bool) -> Path:
    """Return the folder to train into, which is ``out`` if that is given.

    The default is a new folder under ``runs/``, named after ``source``. A resumed run takes the
    latest such folder, unless ``source`` is a run's ``config.toml``, which names its folder.
    """
    if out is not None:
        return Path(out).expanduser()
    name = source.name.removesuffix(".toml")
    if not resume:
        return unused_folder(_RUNS, name)
    if source.name == CONFIG:
        return source.parent
    return latest_folder(_RUNS, name)


def evaluation_config(
    run: Run | PathLike, keys: Mapping[str, Any], assignments: Sequence[str] = ()
) -> tuple[Config, Path | None]:
    """Return what to evaluate, and the folder of its weights.

    That folder is ``None`` for a text preset, whose adapters ship under their own names.
    """
    if isinstance(run, Run):
        _register_again(run)
        base = run.config
        weights = run.folder
    else:
        stored, folder = read_source(run)
        weights = folder or shipped_run(str(run))
        base = stored.for_evaluation(weights)
    config = base.with_keys(_storable(keys)).assigned(assignments)
    _refuse_unused_keys(config, base, training=False)
    return config, weights


def frozen_executor_config(
    run: Run | PathLike, keys: Mapping[str, Any]
) -> tuple[Config, Path | None]:
    """Do as `evaluation_config` does, but keep the environment in which the run trained.

    The table ``[evaluation]`` may name held-out tasks, on which no planner must learn.
    """
    _, weights = evaluation_config(run, {})
    if isinstance(run, Run):
        trained = run.config if weights is None else stored_config(weights)
    else:
        trained, _ = read_source(run)
    config = trained.updated({"evaluation": None}).for_evaluation(weights)
    return config.with_keys(_storable(keys)), weights


def read_source(source: PathLike) -> tuple[Config, Path | None]:
    """Return the config of a preset, a TOML file or a run folder, and the run folder, if any."""
    folder = _local_path(source)
    is_run = (folder / CONFIG).is_file()
    if is_run or (folder.is_dir() and str(source) not in presets()):
        return stored_config(folder), folder
    return read_config(folder), None


def load(run_dir: PathLike) -> Run:
    """Load a run folder, or the weights that ship with a preset."""
    folder = _local_path(run_dir)
    name = str(run_dir).lower()
    if name in presets() and not folder.exists():
        run = load_run(read_config(name), shipped_run(name))
    else:
        run = load_run(stored_config(folder), folder)
    # The run remembers what its id and its planner spec mean now, for _register_again.
    registered = ENVIRONMENTS[run.config.env_id], SPECS.get(run.config.planner)
    return dataclasses.replace(run, registered=registered)


def _local_path(source: PathLike) -> Path:
    """Return a path as it is, or the folder into which a run from the Hub has been downloaded."""
    return fetch_run(str(source)) if is_hub_id(source) else Path(source).expanduser()


def _register_again(run: Run) -> None:
    """Give a run's names back the functions that they had, as two functions may share a name."""
    if run.registered is None:
        return
    environment, planner = run.registered
    if environment.summary == _AUTOMATIC and ENVIRONMENTS.get(run.config.env_id) != environment:
        _replace_id(run.config.env_id, environment.entry_point, environment.team)
    if planner is not None and planner.summary == _AUTOMATIC:
        SPECS[run.config.planner] = planner


def _refuse_unused_keys(config: Config, base: Config, training: bool) -> None:
    """Refuse a text run's setting that differs from ``base`` and would have no effect."""
    if config.is_text and config != base:
        # Reading the settings names a missing optional dependency, before the import fails on it.
        config.executor_settings  # noqa: B018
        from hierwrap.runs.text.unused_settings import refuse_unused

        refuse_unused(config, base, training)


def _storable(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys with their values converted for TOML, and refuse a value that cannot be.

    A planner that is given as an object is registered, and replaced by its spec.
    """
    storable: dict[str, Any] = {}
    for key, value in keys.items():
        # A loaded run's planner comes paired with the run's statistics. Only the planner is kept.
        if isinstance(value, PlannerWithStatistics):
            value = value.planner
        if isinstance(value, Mapping):
            value = _storable(value)
        elif isinstance(value, Run):
            value = str(value.folder)
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
        elif isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        elif key == "planner" and not isinstance(value, str | None):
            value = _register_planner(value)
        elif value is not None:
            _check_is_toml(key, value)
        storable[key] = value
    return storable


def _check_is_toml(key: str, value: object) -> None:
    try:
        tomli_w.dumps({key: value})
    except TypeError:
        raise InputError(
            f"A run's config cannot store {key}={quote(value)}. Give numbers, strings, lists and "
            "dicts here, and set anything else within the entry-point function."
        ) from None


def _register_planner(planner: Any) -> str:
    """Register a callable or a Planner, and return its spec."""
    # The function My_rule gets the spec "python-my_rule", and a lambda gets "python-lambda".
    name = "python-" + re.sub(r"\W+", "-", _short_name(planner)).strip("-").lower()
    register_planner(name, planner, summary=_AUTOMATIC)
    return name


def _register_entry_point(
    function: Callable[..., Any], env_id: str | None, keys: Mapping[str, Any]
) -> str:
    """Return the id of an entry-point function, and register the function if it has none."""
    for known_id, entry in ENVIRONMENTS.items():
        if entry.entry_point is function and env_id in (None, known_id):
            return known_id

    # The function make_maze gets the id "make_maze-v0", and a lambda gets "lambda-v0".
    env_id = env_id or re.sub(r"\W+", "", _short_name(function)) + "-v0"
    is_ours = env_id in ENVIRONMENTS and ENVIRONMENTS[env_id].summary == _AUTOMATIC
    if env_id in gym.registry and not is_ours:
        raise InputError(f"The id {env_id} is taken. Give env_id= another name for this function.")

    # Only what the function returns tells whether it makes a team. To call it, the keys must be
    # sorted into the environment's and the others, which takes a registered id.
    _replace_id(env_id, function, team=False)
    try:
        arguments = read_config(env_id).with_keys(keys).env_arguments
        _replace_id(env_id, function, team=_makes_team(function, arguments))
    except BaseException:
        del ENVIRONMENTS[env_id], gym.registry[env_id]
        raise
    return env_id


def _makes_team(function: Callable[..., Any], arguments: dict[str, Any]) -> bool:
    """Return whether an entry point makes batched worlds or a PettingZoo environment."""
    signature = inspect.signature(function)
    if "num_envs" in signature.parameters:
        return True
    try:
        signature.bind(**arguments)
    except TypeError:
        return False  # the run's check says what is wrong with the arguments
    env = function(**arguments)
    if isinstance(env, gym.Env | pettingzoo.ParallelEnv):
        env.close()
    return isinstance(env, pettingzoo.ParallelEnv)


def _replace_id(env_id: str, entry_point: str | Callable[..., Any], team: bool) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Overriding environment")
        register(env_id, entry_point, team=team, summary=_AUTOMATIC)


def _short_name(function: object) -> str:
    """Return a function's name, or an object's class name, without the scopes around it."""
    if isinstance(function, functools.partial):
        function = function.func
    return name_of(function).rpartition(".")[2]
