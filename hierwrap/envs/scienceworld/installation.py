"""Looks for the Java runtime that ScienceWorld's simulator needs, for ``hierwrap doctor``."""

import os
import shutil
from pathlib import Path

from hierwrap.envs.installation import Finding, first_line_of


def check_java() -> list[Finding]:
    """Start Java, and report its version or how to install it."""
    program = java_program()
    version = first_line_of(program, "-version") if program else ""
    if version:
        return [Finding("Java", version)]
    fix = "sudo apt install default-jre-headless"
    return [Finding("Java", "not found, or it does not start", fix)]


def java_program() -> str | None:
    """Return the path of ``java``, or ``None``. The ``PATH`` is searched before ``JAVA_HOME``."""
    program = shutil.which("java")
    home = os.environ.get("JAVA_HOME")
    if program is None and home:
        return shutil.which("java", path=Path(home, "bin"))
    return program
