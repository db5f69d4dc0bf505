"""``hierwrap falcon``."""

import argparse
import dataclasses
from contextlib import closing
from pathlib import Path

from hierwrap.cli.flags import add_config_flags, apply_config_flags, read_source
from hierwrap.cli.printing import progress_bars
from hierwrap.core.errors import InputError, check_count, require
from hierwrap.policies.planners.falcon_network import Settings
from hierwrap.runs.folder import replacing

_DEV_EPISODES = 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="PRESET|RUN_DIR",
        help="a preset's simulated high-level task, or a run's frozen executor",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--start", type=Path, metavar="FILE", help="a controller to go on from")
    parser.add_argument("--decisions", type=int, default=20_000, help="steps of the planner")
    for field in dataclasses.fields(Settings):
        parser.add_argument(f"--{field.name.replace('_', '-')}", type=float, default=field.default)
    add_config_flags(parser, "seed")


def run(args: argparse.Namespace) -> None:
    require("train", "torch", "safetensors")
    from hierwrap.policies.planners.falcon import read_falcon, to_bytes
    from hierwrap.runs.planners.falcon import make_task, new_network, success_rate, train_falcon

    check_count("--decisions", args.decisions)
    if args.out.exists():
        raise InputError(f"{args.out} exists already. Change --out.")
    args.out.parent.mkdir(parents=True, exist_ok=True)
    config, folder = read_source(args.source)
    config = apply_config_flags(config, args)
    settings = Settings(**{f.name: getattr(args, f.name) for f in dataclasses.fields(Settings)})
    with closing(make_task(config, folder)) as task, progress_bars() as progress:
        network = read_falcon(args.start) if args.start else new_network(task, settings)
        network.settings = settings
        train_falcon(network, task, args.decisions, config.seed, progress)
        with replacing(args.out) as scratch:
            scratch.write_bytes(to_bytes(network))
        rate = success_rate(network, task, config.seed, max(1, _DEV_EPISODES // task.num_envs))
    print(f"{len(network.weights[0]) - 1:,} nodes; {rate:.1%} success on this task's dev seeds")
    print(f"planner spec: falcon:{args.out}")
