"""The examples and doc snippets of the current release run unchanged.

They are read from git history. What today's files hold unchanged is left to ``test_docs.py``.
"""

import functools
import re
import subprocess
from pathlib import Path

import pytest

from tests import test_docs as today
from tests.example_outputs import has_its_line
from tests.test_public_names import PROMISED

RELEASE = "f96ced7"
IMPORT = re.compile(r"^\s*from (hierwrap\S*) import (.+)", re.MULTILINE)


def git(*arguments):
    command = ["git", "-C", today.ROOT, *arguments]
    return subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout


@functools.cache
def released_files():
    try:
        paths = git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs", "examples")
    except (OSError, subprocess.CalledProcessError):
        return {}
    texts = [path for path in paths.splitlines() if path.endswith((".md", ".py"))]
    return {Path(path): git("show", f"{RELEASE}:{path}") for path in texts}


def uses_public_names_only(source):
    """Some benchmarks measure internal modules, which the API's page promises nothing about."""
    imports = IMPORT.findall(source)
    names = {f"{module}:{name}" for module, listed in imports for name in listed.split(", ")}
    return names <= PROMISED["names"].keys()


def changed_pages():
    current = [[], *(today.BLOCK.findall(page.read_text("utf-8")) for page in today.PAGES)]
    pages = {path: text for path, text in released_files().items() if path.suffix == ".md"}
    return [path for path, text in pages.items() if today.BLOCK.findall(text) not in current]


def changed_examples():
    current = {script.read_text("utf-8") for script in today.SCRIPTS}
    return [
        path
        for path, text in released_files().items()
        if path.suffix == ".py"
        and text not in current
        and ("benchmarks" not in path.parts or uses_public_names_only(text))
    ]


@pytest.fixture(autouse=True)
def release(tmp_path, monkeypatch):
    if not released_files():
        pytest.skip(f"This checkout has no history back to {RELEASE}.")
    for path, text in released_files().items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text, "utf-8")
    monkeypatch.chdir(tmp_path)


def test_the_release_is_read_whole():
    sources = [text for path, text in released_files().items() if path.suffix == ".py"]
    assert len(released_files()) == 61
    assert sum(map(uses_public_names_only, sources)) == 15


@pytest.mark.parametrize("page", changed_pages(), ids=str)
def test_a_released_pages_snippets_run(page):
    today.run_snippets(page)


@pytest.mark.parametrize("script", changed_examples(), ids=str)
def test_a_released_example_runs(script, monkeypatch, capsys):
    today.run_example(script.resolve(), monkeypatch)
    output = capsys.readouterr().out
    assert has_its_line(script, output), output
