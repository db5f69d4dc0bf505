"""Every Python block of the docs, and every example, runs."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.example_outputs import has_its_line

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# The files named *_tasks.py only register the tasks that other scripts play.
SCRIPTS = sorted(path for path in ROOT.glob("examples/**/*.py") if not path.match("*_tasks.py"))
NEEDS = {"rllib_executor.py": "ray.rllib", "gem_game.py": "gem"}


def name(path):
    return path.relative_to(ROOT).as_posix()


def run_snippets(page):
    namespace = {"__name__": "__main__"}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), namespace)
    if "env" in namespace:
        namespace["env"].close()


def run_example(script, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script), "--quick"])
    monkeypatch.syspath_prepend(script.parent)
    for helper in script.parent.glob("*.py"):  # another folder's may have been imported
        monkeypatch.delitem(sys.modules, helper.stem, raising=False)
    runpy.run_path(str(script), run_name="__main__")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=name)
def test_a_pages_snippets_run(page):
    run_snippets(page)


@pytest.mark.parametrize("script", SCRIPTS, ids=name)
def test_an_example_runs_in_its_short_form(script, monkeypatch, capsys):
    if script.name in NEEDS:
        pytest.importorskip(NEEDS[script.name], reason=".ci/frameworks installs it")
    if script.name == "trl_planner.py":  # a Trainer changes the global state of its process
        command = [sys.executable, script, "--quick"]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    else:
        run_example(script, monkeypatch)
        output = capsys.readouterr().out
    assert has_its_line(script, output), output
