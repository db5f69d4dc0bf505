"""Looks for the Java runtime that ScienceWorld's simulator needs, for ``hierwrap doctor``."""

from hierwrap.envs.installation import Finding, first_line_of, java_program


def check_java() -> list[Finding]:
    """Start Java, and report its version or how to install it."""
    program = java_program()
    version = first_line_of(program, "-version") if program else ""
    if version:
        return [Finding("Java", version)]
    fix = "sudo apt install default-jre-headless"
    return [Finding("Java", "not found, or it does not start", fix)]
