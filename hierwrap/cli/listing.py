"""``hierwrap list``."""

import argparse

from hierwrap.cli.imports import add_import_flag
from hierwrap.core.specs import SPECS
from hierwrap.policies.llm.sources import shipped_adapters
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.registry.executors import EXECUTORS
from hierwrap.registry.shipped import presets
from hierwrap.runs.config import read_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_import_flag(parser)


def run(args: argparse.Namespace) -> None:
    planners = {spec.usage: spec.summary for spec in SPECS.values()}
    planners |= {f"lora:{name}": "a shipped adapter" for name in shipped_adapters()}
    planners |= {"rule": "the environment's own rule", "none": "no subgoals: the flat task"}
    sections = {
        "Environments": {name: entry.summary for name, entry in ENVIRONMENTS.items()},
        "Presets": {name: read_config(name).summary for name in presets()},
        "Planners": planners,
        "Executors": {name: executor.summary for name, executor in EXECUTORS.items()},
    }
    width = max(len(name) for rows in sections.values() for name in rows)
    for title, rows in sections.items():
        print(title)
        for name, summary in rows.items():
            print(f"  {name:{width}}  {summary}")
