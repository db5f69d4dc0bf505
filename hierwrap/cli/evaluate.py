"""``hierwrap eval``."""

import argparse
from pathlib import Path

from hierwrap.cli.flags import add_config_flags, apply_config_flags
from hierwrap.cli.printing import print_result, progress_bars
from hierwrap.registry.shipped import presets, shipped_run
from hierwrap.runs.config import read_config
from hierwrap.runs.folder import CONFIG, stored_config
from hierwrap.runs.recipes import evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PRESET|RUN_DIR")
    add_config_flags(parser, "planner", "executor", "episodes", "seed", "device")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="keep the episodes here, and resume from them"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> None:
    folder = Path(args.source)
    is_run = (folder / CONFIG).is_file() or (folder.is_dir() and args.source not in presets())
    config = stored_config(folder) if is_run else read_config(args.source)
    config = apply_config_flags(config.for_evaluation(), args)
    with progress_bars() as progress:
        result = evaluate(
            config, folder if is_run else shipped_run(args.source), args.out, progress
        )
    print_result(result, args.json)
