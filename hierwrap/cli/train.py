"""``hierwrap train``: one run as ``hierwrap.train`` makes it, or one for each seed and value."""

import argparse
import json
from pathlib import Path

from hierwrap.cli.flags import (
    add_config_flags,
    add_worker_flags,
    chosen_workers,
    given_keys,
)
from hierwrap.cli.printing import print_result, print_table
from hierwrap.runs.config import Config
from hierwrap.runs.progress import progress_bars
from hierwrap.runs.studies import expand, read_seeds, train_study
from hierwrap.runs.targets import run_folder, training_config
from hierwrap.runs.trainer import train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="PRESET|FILE.toml|ID")
    add_config_flags(parser, "planner", "executor", "steps", "episodes", "seed", "device")
    parser.add_argument(
        "--tune-planner", action="store_true", help="the planner learns from the task's reward too"
    )
    parser.add_argument(
        "--frozen-executor",
        metavar="PRESET|RUN_DIR",
        help="only the planner learns, over this executor",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="the run folder; default runs/NAME")
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--seeds", metavar="0-4", help="train a run for each of these seeds")
    parser.add_argument(
        "--sweep", action="append", default=[], metavar="KEY=A,B", help="train a run for each value"
    )
    parser.add_argument(
        "--track",
        default="",
        metavar="TRACKER[:PROJECT]",
        help="send the config, the metrics and the pictures to wandb or trackio",
    )
    add_worker_flags(parser)


def run(args: argparse.Namespace) -> None:
    keys = given_keys(args)
    if args.tune_planner:
        keys["tune_planner"] = True
    if args.frozen_executor:
        keys["frozen_executor"] = args.frozen_executor
    # args.set holds the texts of --set KEY=VALUE. The default run folder is named after source.
    config, source = training_config(args.config, keys, args.resume, args.set)
    out = run_folder(args.out, source, args.resume)
    if args.seeds is None and not args.sweep and not args.ray:
        _train_one(config, out, args)
    else:
        _train_many(config, out, args)


def _train_one(config: Config, out: Path, args: argparse.Namespace) -> None:
    with progress_bars() as progress:
        result = train(config, out, args.resume, progress, args.track)
    print_result(result, as_json=args.json)
    if args.json:
        return
    print(f"run folder    {out}")
    pictures = sorted(path for path in out.iterdir() if path.suffix in (".png", ".gif"))
    if pictures:
        print(f"pictures      {', '.join(map(str, pictures))}")


def _train_many(config: Config, out: Path, args: argparse.Namespace) -> None:
    """Train a run for each combination of ``--seeds`` and ``--sweep``, and print their results."""
    seeds = [config.seed] if args.seeds is None else read_seeds(args.seeds)
    # Each run's config, by the name of its folder within out, such as "planner=rule/seed=0".
    runs = expand(config, seeds, args.sweep)
    workers = chosen_workers(args, *runs.values())
    with progress_bars() as progress:
        results = train_study(runs, out, args.resume, workers, progress, args.track)
    if args.json:
        print(json.dumps({name: result.to_table() for name, result in results.items()}))
        return
    print_table([(out / name, result) for name, result in results.items()], heading="run")
