"""Looks for the Java runtime that ScienceWorld and TextWorldExpress need."""

import os
import shutil
from pathlib import Path

from hierwrap.core.errors import MissingDependencyError
from hierwrap.envs.installation import Finding, first_line_of


def check_java() -> list[Finding]:
    """Start Java, and report its version or how to install it."""
    program = java_program()
    version = first_line_of(program, "-version") if program else ""
    if version:
        return [Finding("Java", version)]
    fix = "sudo apt install default-jre-headless"
    return [Finding("Java", "not found, or it does not start", fix)]


def find_java() -> str:
    """Return the path of ``java``, or say how to install it."""
    java = java_program()
    if not java:
        raise MissingDependencyError(
            "This simulator needs Java: run `sudo apt install default-jre-headless` (Debian,"
            " Ubuntu), `brew install openjdk` (macOS) or `conda install openjdk`."
        )
    return java


def java_program() -> str | None:
    """Return the path of ``java``, or ``None``. The ``PATH`` is searched before ``JAVA_HOME``."""
    program = shutil.which("java")
    home = os.environ.get("JAVA_HOME")
    if program is None and home:
        return shutil.which("java", path=Path(home, "bin"))
    return program
