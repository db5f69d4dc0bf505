"""The folder that a run writes to, which never holds the results of two experiments.

A run is recognised by its config and its *identity*: digests of the user's code, and of the models
and files that the config names. Format 1 is the older layout of a run folder.
"""

import contextlib
import dataclasses
import itertools
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w

from hierwrap.core.errors import InputError
from hierwrap.core.files import lock_folder, write_text
from hierwrap.core.resume import check_resumable
from hierwrap.policies.planners.settings import AUTO, HASHED_ACTOR, TuningSettings
from hierwrap.runs.code_record import CODE
from hierwrap.runs.config import Config, read_config
from hierwrap.runs.identity import IDENTITY, Identity, stored_identity, write_identity
from hierwrap.runs.migrations import KEYS_SINCE_FORMAT_2, TUNING_KEYS_WITH_NEW_DEFAULTS
from hierwrap.runs.result import RESULT, stored_result
from hierwrap.runs.source_copy import SOURCE
from hierwrap.runs.tables import merged, nested
from hierwrap.runs.unused_so_far import settings_unused_so_far

CONFIG = "config.toml"
METRICS = "metrics.jsonl"
EPISODES = "episodes.jsonl"
EXECUTOR = "executor.safetensors"
PROTOCOL = "protocol.json"
TRACKING = "tracking.json"

_WRITTEN_BEFORE_TRAINING = {CONFIG, CODE, SOURCE, TRACKING}


@contextlib.contextmanager
def claim(folder: Path, config: Config, identity: Identity, resume: bool) -> Iterator[None]:
    """Hold a folder for one run. It must be empty, or hold this same run if that is resumed."""
    check_free(folder, config, identity, resume)
    with lock_folder(folder):
        check_free(folder, config, identity, resume)  # another run may have come and gone meanwhile
        is_new = not (folder / CONFIG).exists()
        is_unfinished = stored_result(folder) is None
        # A run from format 1 has no identity. It gets one that guards its later resumes.
        # from_start is then false, as that identity says nothing of the steps already taken.
        if is_new or (is_unfinished and stored_identity(folder) is None):
            write_identity(folder, dataclasses.replace(identity, from_start=is_new))
        if is_new or stored_config(folder).to_table() != config.to_table():
            write_text(folder / CONFIG, tomli_w.dumps(config.to_table()))
        try:
            yield
        except Exception:
            if is_new and set(_contents(folder)) <= _WRITTEN_BEFORE_TRAINING:
                # Nothing is lost, and a corrected run may then start here.
                shutil.rmtree(folder / SOURCE, ignore_errors=True)
                for name in (CODE, TRACKING, CONFIG, IDENTITY):
                    (folder / name).unlink(missing_ok=True)
            raise


def unused_folder(parent: Path, name: str) -> Path:
    """Return ``parent/name``, or the first of ``name-2``, ``name-3``, ... that does not exist."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(parent / name for name in names if not (parent / name).exists())


def latest_folder(parent: Path, name: str) -> Path:
    """Return the most recently changed of the folders that ``unused_folder`` gave for a name."""
    numbered_name = re.compile(rf"{re.escape(name)}(-\d+)?")  # such as "maze" or "maze-2"
    earlier = [path for path in parent.glob("*") if numbered_name.fullmatch(path.name)]
    return max(earlier, key=lambda path: path.stat().st_mtime, default=parent / name)


def check_is_run(folder: Path) -> None:
    """Refuse a folder that holds no run."""
    if not folder.exists():
        raise InputError(f"{folder} is not a run folder: it does not exist. Check the path.")
    if not (folder / CONFIG).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {CONFIG}. Name one run.")


def stored_config(folder: Path) -> Config:
    """Return the config in a run folder."""
    check_is_run(folder)
    return read_config(folder / CONFIG)


def resumed_config(config: Config, folder: Path) -> Config:
    """Return the config with which to resume the run in a folder.

    The run keeps the stored value of each key whose default has changed, unless ``config`` sets it.
    """
    if not (folder / CONFIG).is_file():
        return config
    return keep_stored_defaults(config, stored_config(folder))


def keep_stored_defaults(config: Config, stored: Config) -> Config:
    """Return ``config`` with the stored value of each key whose default has changed.

    A key that ``config`` sets to anything but its default stays as it is.
    """
    defaults = {field.name: field.default for field in dataclasses.fields(Config)}
    not_given = [key for key in KEYS_SINCE_FORMAT_2 if vars(config)[key] == defaults[key]]
    changes = {key: vars(stored)[key] for key in not_given}
    if stored.tuning.method == HASHED_ACTOR and config.tuning.method in (AUTO, HASHED_ACTOR):
        # That method was once the default, so a command that began such a run need not name it.
        given = vars(config.tuning)
        tuning_defaults = vars(TuningSettings())
        changes["tuning"] = {
            key: vars(stored.tuning)[key]
            for key in TUNING_KEYS_WITH_NEW_DEFAULTS
            if given[key] == tuning_defaults[key]
        }
    if config.tuning.step_size is None and stored.tuning.step_size is not None:
        changes.setdefault("tuning", {})["step_size"] = stored.tuning.step_size
    return config.updated(changes)


def check_free(folder: Path, config: Config, identity: Identity, resume: bool) -> None:
    """Refuse a folder that holds anything but this very run.

    The settings of a stage that has not begun may differ.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    if not _contents(folder):
        return
    if not resume:
        raise InputError(f"{folder} is not empty. Add --resume to go on with it, or change --out.")
    started_with = stored_config(folder)
    before = _identifying_settings(started_with)
    now = _identifying_settings(config)
    gains_limit = _evaluation_limit(before) is None and _evaluation_limit(now) is not None
    if gains_limit and stored_result(folder) is None:
        # A run whose evaluation never ended may be given a time limit for it.
        before = merged(before, {"evaluation": {"env": {"max_steps": _evaluation_limit(now)}}})
    has_begun_test = any((folder / name).exists() for name in (EPISODES, PROTOCOL, RESULT))
    for key in settings_unused_so_far(started_with, folder, has_begun_test):
        removal = nested(key, None)
        before = merged(before, removal)
        now = merged(now, removal)
    check_resumable(folder, before, now)
    stored = stored_identity(folder)
    if stored is not None:
        identity.check_same(stored, folder)
    else:
        _check_against_result(folder, config, identity)


def _check_against_result(folder: Path, config: Config, identity: Identity) -> None:
    """Compare what a result tells of its planner and inputs, for a run that has no identity."""
    result = stored_result(folder)
    if result is None:
        return
    contents = identity.contents
    planner = contents.get("evaluation's planner") or contents.get("planner")
    # Only the result of a text environment has a protocol.
    if planner is not None and result.protocol is None and not config.tune_planner:
        check_resumable(folder, {"planner": result.planner["fingerprint"]}, {"planner": planner})
    inputs = contents.get("evaluation's map") or contents.get("map") or contents.get("dataset")
    if result.details.get("inputs") is not None:
        check_resumable(folder, {"inputs": result.details["inputs"]}, {"inputs": inputs})


def _evaluation_limit(settings: dict[str, Any]) -> int | None:
    """Return the ``max_steps`` that ``[evaluation.env]`` sets, if it sets one."""
    return settings["evaluation"].get("env", {}).get("max_steps")


def _identifying_settings(config: Config) -> dict[str, Any]:
    """Return the settings that decide a run's result.

    The case of the environment's keys does not count, and nor does ``env_workers``, the number of
    processes that step the worlds.
    """
    arguments = {key.lower(): value for key, value in config.env.items()}
    return config.to_table() | {"env": arguments, "env_workers": None}


def _contents(folder: Path) -> list[str]:
    """Return the names in a folder, without hidden files and the identity."""
    return [path.name for path in folder.glob("[!.]*") if path.name != IDENTITY]
