"""``hierwrap train``."""

import argparse
import json
from pathlib import Path

from hierwrap.cli.flags import (
    add_config_flags,
    add_worker_flags,
    apply_config_flags,
    chosen_workers,
)
from hierwrap.cli.printing import print_result, print_table, progress_bars
from hierwrap.runs.config import Config, read_config
from hierwrap.runs.folder import CONFIG, unused_folder
from hierwrap.runs.recipes import train
from hierwrap.runs.studies import expand, read_seeds, train_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="PRESET|FILE.toml")
    add_config_flags(parser, "planner", "executor", "steps", "episodes", "seed", "device")
    parser.add_argument(
        "--tune-planner", action="store_true", help="the planner learns from the task's reward too"
    )
    parser.add_argument(
        "--frozen-executor", metavar="PRESET|RUN_DIR", help="and it alone, over this executor"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="the run folder; default runs/NAME")
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--seeds", metavar="0-4", help="train a run for each of these seeds")
    parser.add_argument(
        "--sweep", action="append", default=[], metavar="KEY=A,B", help="and for each value"
    )
    add_worker_flags(parser)


def run(args: argparse.Namespace) -> None:
    tuning = {key: getattr(args, key) for key in ("tune_planner", "frozen_executor")}
    config = read_config(args.config).updated({k: v for k, v in tuning.items() if v})
    config = apply_config_flags(config, args)
    out = args.out or _default_folder(Path(args.config), args.resume)
    if args.seeds is None and not args.sweep and not args.ray:
        _train_one(config, out, args)
    else:
        _train_many(config, out, args)


def _train_one(config: Config, out: Path, args: argparse.Namespace) -> None:
    with progress_bars() as progress:
        result = train(config, out, args.resume, progress)
    print_result(result, args.json)
    if not args.json:
        print(f"run folder    {out}")
        if pictures := sorted(path for path in out.iterdir() if path.suffix in (".png", ".gif")):
            print(f"pictures      {', '.join(map(str, pictures))}")


def _train_many(config: Config, out: Path, args: argparse.Namespace) -> None:
    seeds = [config.seed] if args.seeds is None else read_seeds(args.seeds)
    runs = expand(config, seeds, args.sweep)
    with progress_bars() as progress:
        results = train_study(
            runs, out, args.resume, chosen_workers(args, *runs.values()), progress
        )
    if args.json:
        print(json.dumps({name: result.to_table() for name, result in results.items()}))
        return
    print_table([(out / name, result) for name, result in results.items()], "run")


def _default_folder(source: Path, resume: bool) -> Path:
    if not resume:
        return unused_folder(Path("runs"), source.stem)
    if source.name == CONFIG:
        return source.parent
    earlier = [*Path("runs").glob(source.stem), *Path("runs").glob(f"{source.stem}-[0-9]*")]
    return max(earlier, key=lambda path: path.stat().st_mtime, default=Path("runs", source.stem))
