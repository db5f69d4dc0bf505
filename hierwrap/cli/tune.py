"""``hierwrap tune``."""

import argparse
from pathlib import Path

from hierwrap.cli.adapter_flags import adapter_settings, add_adapter_flags
from hierwrap.cli.flags import add_config_flags, apply_config_flags
from hierwrap.cli.printing import progress_bars
from hierwrap.runs.folder import stored_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN_DIR", help="whose executor plays")
    add_adapter_flags(parser)
    add_config_flags(parser, "planner", "steps", "seed")


def run(args: argparse.Namespace) -> None:
    config = apply_config_flags(stored_config(args.folder).for_evaluation(), args)
    settings = adapter_settings(args, config.seed)
    from hierwrap.runs.planners.feedback import tune

    with progress_bars() as progress:
        report = tune(config, args.folder, args.out, settings, progress)
    print("learnt {prompts:,} prompts from {decisions:,} decisions".format(**report))
    print(f"planner spec: lora:{args.out}")
