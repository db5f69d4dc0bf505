"""A run's ``code.json``, which says what must be imported and installed to play the run again.

A *need* is a name in the run's config that the user registered, such as an id, with the module that
registers it. Nothing here imports anything: the record is read only to tell the user what to do.
"""

import contextlib
import functools
import importlib.metadata
import json
import platform
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import read_versioned, write_text
from hierwrap.core.specs import SPECS
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.registry.executors import EXECUTORS
from hierwrap.registry.origins import ORIGINS
from hierwrap.registry.planner_learners import PLANNER_LEARNERS
from hierwrap.runs.source_copy import SOURCE, copy_source, import_argument

CODE = "code.json"
_FORMAT = 1
_REGISTRIES: dict[str, Mapping[str, object]] = {
    "id": ENVIRONMENTS,
    "executor": EXECUTORS,
    "planner": SPECS,
    "tuning method": PLANNER_LEARNERS,
}


class Need(NamedTuple):
    """A name that must be registered before a run can be loaded.

    Attributes:
        kind: ``"id"``, ``"executor"``, ``"planner"`` or ``"tuning method"``.
        module: What ``--import`` takes to register it. It is empty if no module does that.
    """

    kind: str
    name: str
    module: str

    @property
    def is_met(self) -> bool:
        return self.name.lower() in map(str.lower, _REGISTRIES[self.kind])

    @property
    def flag(self) -> str:
        """The flag that meets the need, as a shell reads it."""
        return f"--import {shlex.quote(self.module)}"


def write_code_record(run: Path, names: list[tuple[str, str]]) -> None:
    """Write ``code.json`` and the copy of the user's source, unless the run has them already.

    Args:
        names: The kind and the name of everything that the run's config names.
    """
    if (run / CODE).exists():
        return
    origins = {}
    for kind, name in names:
        if (kind, name.lower()) in ORIGINS:
            origins[kind, name] = ORIGINS[kind, name.lower()]
    copy_source(origins.values(), run / SOURCE)
    needs = [Need(*key, import_argument(origin))._asdict() for key, origin in origins.items()]
    record = {
        "format": _FORMAT,
        "needs": needs,
        "python": platform.python_version(),
        "packages": _installed_versions(),
    }
    write_text(run / CODE, json.dumps(record, indent=2) + "\n")


def stored_needs(run: Path) -> list[Need]:
    """Return what a run needs its user to register. Without ``code.json``, the list is empty."""
    record = _read_code_record(run)
    if not record:
        return []
    try:
        needs = [Need(**fields) for fields in record["needs"]]
        is_sound = all(need.kind in _REGISTRIES and "".join(need).isprintable() for need in needs)
    except (KeyError, TypeError):
        is_sound = False
    if not is_sound:
        raise InputError(f"{run / CODE} has needs that cannot be read. Restore or remove it.")
    return needs


def stored_versions(run: Path) -> dict[str, str]:
    """Return the version of ``"python"`` and of each package. Without ``code.json``, none."""
    record = _read_code_record(run)
    if not record:
        return {}
    match record:
        case {"python": str(python), "packages": dict(packages)}:
            return {**packages, "python": python}
    raise InputError(f"{run / CODE} has versions that cannot be read. Restore or remove it.")


def _read_code_record(run: Path) -> dict[str, Any]:
    return read_versioned(run / CODE, _FORMAT) or {}


@contextlib.contextmanager
def naming_missing_imports(run: Path | None) -> Iterator[None]:
    """Replace an error about a name that is not registered by one that names its module."""
    try:
        yield
    except InputError as error:
        needs = [] if run is None else stored_needs(run)
        missing = [need for need in needs if need.module and not need.is_met]
        causes = [need for need in missing if quote(need.name).lower() in str(error).lower()]
        if run is None or not causes:
            raise
        flags = " ".join(dict.fromkeys(need.flag for need in missing))
        message = (
            f"{run} needs the {causes[0].kind} {quote(causes[0].name)}, which is not registered. "
            f"Add {flags}, or import that first in Python."
        )
        if (run / SOURCE).is_dir():
            message += (
                f" {run / SOURCE} has a copy of the code. Read it first, and then copy its files "
                "into the current folder."
            )
        raise InputError(message) from None


@functools.cache
def _installed_versions() -> dict[str, str]:
    """Return the version of every installed package, by name."""
    versions: dict[str, str] = {}
    for distribution in importlib.metadata.distributions():  # the one that is imported comes first
        metadata = distribution.metadata
        versions.setdefault(str(metadata["Name"]).lower(), metadata["Version"])
    return dict(sorted(versions.items()))
