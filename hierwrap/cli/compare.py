"""``hierwrap compare``: evaluates one executor under its planner and under the controls.

The controls are baseline planners that ignore the prompt: ``random`` takes any option, ``first``
takes the first option, and ``none`` gives no subgoals.
"""

import argparse
import json
import warnings
from pathlib import Path

from hierwrap.cli.flags import add_config_flags, given_keys
from hierwrap.cli.printing import print_table
from hierwrap.runs.config import Config
from hierwrap.runs.progress import progress_bars
from hierwrap.runs.result import Result
from hierwrap.runs.targets import evaluation_config
from hierwrap.runs.trainer import evaluate

_CONTROLS = ("random", "first", "none")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PRESET|RUN_DIR")
    add_config_flags(parser, "planner", "episodes", "seed", "device")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")


def run(args: argparse.Namespace) -> None:
    config, folder = evaluation_config(args.source, given_keys(args), args.set)
    results = [_evaluate(config, folder)]
    with warnings.catch_warnings():
        # This warning says that a planner seems to ignore its prompt, as a control is meant to.
        warnings.filterwarnings("ignore", "The planner took")
        results += [_evaluate(config.updated({"planner": spec}), folder) for spec in _CONTROLS]
    if args.json:
        print(json.dumps([result.to_table() for result in results]))
        return
    executor = "an unfinished run's executor" if results[0].is_unfinished else "one executor"
    print_table(
        [(result.planner["spec"], result) for result in results],
        f"planner, over {executor} and the same {results[0].episodes} episodes",
    )


def _evaluate(config: Config, folder: Path | None) -> Result:
    with progress_bars() as progress:
        return evaluate(config, folder, progress=progress)
