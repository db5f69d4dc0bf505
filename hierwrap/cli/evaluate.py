"""``hierwrap eval``: evaluates a run or a preset, as ``hierwrap.evaluate`` does."""

import argparse
from pathlib import Path

from hierwrap.cli.flags import (
    add_config_flags,
    add_worker_flags,
    chosen_workers,
    given_keys,
)
from hierwrap.cli.printing import print_result
from hierwrap.runs.progress import progress_bars
from hierwrap.runs.targets import evaluation_config
from hierwrap.runs.trainer import evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PRESET|RUN_DIR")
    add_config_flags(parser, "planner", "executor", "episodes", "seed", "device")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="keep the episodes here, and resume from them"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_worker_flags(parser, default=1)


def run(args: argparse.Namespace) -> None:
    # The keys come from flags such as --seed, and args.set holds the texts of --set KEY=VALUE.
    # The folder is that of the weights to evaluate, or None if there is no such folder.
    config, folder = evaluation_config(args.source, given_keys(args), args.set)
    with progress_bars() as progress:
        workers = chosen_workers(args, config)
        result = evaluate(config, run=folder, out=args.out, progress=progress, workers=workers)
    print_result(result, as_json=args.json)
