"""``hierwrap compare``."""

import argparse
import json
import warnings

from hierwrap.cli.evaluate import read_evaluation
from hierwrap.cli.flags import add_config_flags
from hierwrap.runs.recipes import evaluate

_CONTROLS = ("random", "first", "none")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PRESET|RUN_DIR")
    add_config_flags(parser, "planner", "episodes", "seed", "device")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")


def run(args: argparse.Namespace) -> None:
    config, folder = read_evaluation(args)
    results = [evaluate(config, folder)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The planner took")  # as a control is meant to
        results += [evaluate(config.updated({"planner": spec}), folder) for spec in _CONTROLS]
    if args.json:
        print(json.dumps([result.to_table() for result in results]))
        return
    print(
        f"success   return  planner, over one executor and the same {results[0].episodes} episodes"
    )
    for result in results:
        print(f"{result.success_rate:7.1%} {result.mean_return:8.2f}  {result.planner['spec']}")
