"""``hierwrap tune``: ``train --tune-planner`` over a run's frozen executor."""

import argparse
import shutil
from pathlib import Path

from hierwrap.cli.flags import add_adapter_flags, add_config_flags, apply_config_flags
from hierwrap.cli.printing import print_result
from hierwrap.core.errors import InputError
from hierwrap.runs.config import PLANNER
from hierwrap.runs.folder import stored_config
from hierwrap.runs.progress import progress_bars
from hierwrap.runs.trainer import train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN_DIR", help="whose executor plays")
    add_adapter_flags(parser)
    add_config_flags(parser, "planner", "steps", "seed")


def run(args: argparse.Namespace) -> None:
    changes = {
        "tune_planner": True,
        "frozen_executor": str(args.folder),
        "pictures": False,
        "tuning": {"epochs": args.epochs, "learning_rate": args.learning_rate, "rank": args.rank},
    }
    # Tuning starts from the run as it was evaluated, with its tuned planner if it has one.
    config = stored_config(args.folder).for_evaluation(args.folder)
    config = apply_config_flags(config.updated(changes), args)
    # Training happens in a subfolder, and its planner is then copied up to --out. An adapter
    # without that subfolder came from elsewhere, and must not be written over.
    run_folder = args.out / "run"
    if (args.out / "adapter_config.json").exists() and not run_folder.exists():
        raise InputError(f"{args.out} holds an adapter. Choose another folder.")
    with progress_bars() as progress:
        result = train(config, run_folder, resume=True, progress=progress)
        print_result(result)
    shutil.copytree(run_folder / PLANNER, args.out, dirs_exist_ok=True)
    print(f"planner spec: {config.tuned_spec(args.out)}")
