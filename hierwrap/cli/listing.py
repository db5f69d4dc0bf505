"""``hierwrap list``: prints the names of all environments, presets, planners and executors."""

import argparse

from hierwrap.cli.imports import add_import_flag
from hierwrap.core.specs import SPECS
from hierwrap.policies.llm.sources import shipped_adapters
from hierwrap.registry.entries import Entry
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.registry.executors import EXECUTORS
from hierwrap.registry.planner_learners import PLANNER_LEARNERS
from hierwrap.registry.shipped import presets
from hierwrap.runs.config import read_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_import_flag(parser)


def run(args: argparse.Namespace) -> None:
    sections = {
        "Environments": {name: _describe(entry) for name, entry in ENVIRONMENTS.items()},
        "Presets": {name: read_config(name).summary for name in presets()},
        "Planners": _planners(),
        "Executors": {name: executor.summary for name, executor in EXECUTORS.items()},
        "Tuning methods": {name: learner.summary for name, learner in PLANNER_LEARNERS.items()},
    }
    width = max(len(name) for rows in sections.values() for name in rows)
    for heading, rows in sections.items():
        print(heading)
        for name, summary in rows.items():
            print(f"  {name:{width}}  {summary}")


def _describe(entry: Entry) -> str:
    """Return an id's summary, with the command that installs any missing optional dependency."""
    install_command = "" if entry.extra is None else entry.extra.check().fix
    is_missing = bool(install_command)
    return f"{entry.summary} (needs: {install_command})" if is_missing else entry.summary


def _planners() -> dict[str, str]:
    """Return a summary for each planner spec."""
    planners = {spec.usage: spec.summary for spec in SPECS.values()}
    for name in shipped_adapters():
        planners[f"lora:{name}"] = "a shipped adapter"
    planners["rule"] = "the environment's own rule"
    planners["none"] = "no subgoals: the flat task"
    return planners
