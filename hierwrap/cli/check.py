"""``hierwrap check``: does what ``hierwrap.check`` does, and exits with 1 if it finds a mistake."""

import argparse

from hierwrap.cli.flags import add_config_flags, given_keys
from hierwrap.core.errors import require
from hierwrap.runs.api import CHECKED_DECISIONS, TRIAL_SECONDS
from hierwrap.runs.targets import training_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="ID|PRESET|FILE.toml")
    add_config_flags(parser, "planner", "executor", "steps", "seed", "device")
    parser.add_argument(
        "--tune-planner", action="store_true", help="estimate a run in which the planner learns"
    )
    parser.add_argument(
        "--decisions",
        type=int,
        default=CHECKED_DECISIONS,
        metavar="N",
        help="the most decisions to show of each episode",
    )
    parser.add_argument(
        "--trial-seconds",
        type=float,
        default=TRIAL_SECONDS,
        metavar="S",
        help="how long to train, to estimate a full run; 0 gives no estimate",
    )


def run(args: argparse.Namespace) -> int:
    keys = given_keys(args)
    if args.tune_planner:
        keys["tune_planner"] = True
    config, _ = training_config(args.config, keys, resume=False, assignments=args.set)
    require("train", "torch", "safetensors")
    from hierwrap.runs.checking.checker import check_config

    report = check_config(config, args.decisions, args.trial_seconds)
    print(report)
    return 1 if report.mistakes else 0
