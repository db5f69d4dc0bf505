"""Types for saying what a benchmark needs, and whether this machine has it.

A registration names an `Extra` and a function that returns a list of `Finding`. ``hierwrap doctor``
prints both. Each benchmark keeps that function in the ``installation.py`` of its folder.
"""

import importlib.util
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hierwrap.core.errors import MissingDependencyError

_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Finding:
    """The result of looking for one requirement, such as a program or a folder of maps.

    Attributes:
        name: What was looked for.
        detail: What was found, such as a version or ``"not installed"``.
        fix: The shell command that meets the requirement. It is empty if nothing is missing.

    >>> Finding("Java", "not found", "sudo apt install default-jre").error()
    MissingDependencyError('Java: not found. Run: sudo apt install default-jre')
    """

    name: str
    detail: str
    fix: str = ""

    def error(self) -> MissingDependencyError:
        """Return an error that says what ``hierwrap doctor`` says."""
        return MissingDependencyError(f"{self.name}: {self.detail}. Run: {self.fix}")

    def require(self) -> None:
        """Raise `error` if the requirement is not met."""
        if self.fix:
            raise self.error()


class Extra(NamedTuple):
    """Optional Python packages that one command installs.

    Attributes:
        name: One of hierwrap's extras, or any name if ``install`` is given.
        modules: The top-level modules that can be imported once the extra is installed.
        install: The shell command that installs it. The default installs hierwrap's extra.

    >>> Extra("maze", ["no_such_maze"], "pip install ./maze").check()
    Finding(name='maze', detail='lacks no_such_maze', fix='pip install ./maze')
    """

    name: str
    modules: Sequence[str]
    install: str = ""

    def check(self) -> Finding:
        """Look for the modules, without importing them."""
        missing = [name for name in self.modules if importlib.util.find_spec(name) is None]
        if not missing:
            return Finding(self.name, "installed")
        command = self.install or f'pip install ".[{self.name}]"'
        return Finding(self.name, f"lacks {', '.join(missing)}", command)


def first_line_of(*command: str) -> str:
    """Run a program and return the first line that it prints, or ``""`` if it fails."""
    try:
        process = subprocess.run(
            command, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    for line in (process.stdout + process.stderr).splitlines():
        if not line.startswith("Picked up"):  # a JVM first repeats its JAVA_TOOL_OPTIONS
            return line
    return ""
