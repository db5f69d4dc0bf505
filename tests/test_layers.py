"""Imports point one way: cli, runs, registry, then policies, envs and wrappers, and last core."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
RANKS = {"core": 0, "wrappers": 1, "envs": 2, "policies": 3, "registry": 4, "runs": 5, "cli": 6}
MODULE_IN_A_STRING = re.compile(r"hierwrap(\.\w+)+\.?(:\w*)?")
BENCHMARK_PACKAGES = (
    "scienceworld",
    "vmas",
    "smac",
    "textcraft",
    "textworld_express",
    "minigrid",
    "lbforaging",
    "crafter",
)


def imports(path):
    """Yield the dotted parts of each module that a file imports, or names in an entry point."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module.split(".")
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.Constant) and MODULE_IN_A_STRING.fullmatch(str(node.value)):
            yield node.value.partition(":")[0].split(".")


def files(layer):
    found = [*ROOT.glob(f"{layer}/**/*.py"), *ROOT.glob(f"hierwrap/{layer}/**/*.py")]
    assert found
    return found


def test_no_layer_imports_one_above_it():
    upward = [
        (path.name, name)
        for layer, rank in RANKS.items()
        for path in files(layer)
        for name in imports(path)
        if name[0] == "hierwrap" and len(name) > 1 and RANKS.get(name[1], 0) > rank
    ]
    assert not upward


def test_the_core_imports_no_torch():
    assert "torch" not in {name[0] for path in files("core") for name in imports(path)}


def test_shared_code_imports_no_benchmark():
    shared = [path for layer in ("runs", "policies", "wrappers", "core") for path in files(layer)]
    strays = [
        (path.name, name)
        for path in shared
        for name in imports(path)
        if (name[:2] == ["hierwrap", "envs"] and name[2] != "text") or name[0] in BENCHMARK_PACKAGES
    ]
    assert not strays
