"""``hierwrap eval``."""

import argparse
from pathlib import Path

from hierwrap.cli.flags import (
    add_config_flags,
    add_worker_flags,
    apply_config_flags,
    chosen_workers,
    read_source,
)
from hierwrap.cli.printing import print_result, progress_bars
from hierwrap.registry.shipped import shipped_run
from hierwrap.runs.config import Config
from hierwrap.runs.recipes import evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PRESET|RUN_DIR")
    add_config_flags(parser, "planner", "executor", "episodes", "seed", "device")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="keep the episodes here, and resume from them"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_worker_flags(parser, default=1)


def read_evaluation(args: argparse.Namespace) -> tuple[Config, Path | None]:
    """Return what the arguments say to evaluate, and the folder of its weights."""
    config, folder = read_source(args.source)
    folder = folder or shipped_run(args.source)
    return apply_config_flags(config.for_evaluation(folder), args), folder


def run(args: argparse.Namespace) -> None:
    config, folder = read_evaluation(args)
    with progress_bars() as progress:
        result = evaluate(config, folder, args.out, progress, chosen_workers(args, config))
    print_result(result, args.json)
