"""``hierwrap falcon``: trains a FALCON controller, which is the baseline planner of L2M2.

FALCON (Tan, Lu and Xiao, 2008) is a growing list of nodes, each of which ties a region of states
and an action to a value. L2M2 (Geng et al., 2025) puts a language model over multi-agent RL.

Given a run folder, the controller learns over that run's frozen executor. Given a preset, it learns
on a *simulated high-level task*, in which one agent jumps straight to each subgoal.
"""

import argparse
import dataclasses
from pathlib import Path

from hierwrap.cli.flags import add_config_flags, apply_config_flags
from hierwrap.core.errors import check_count, require
from hierwrap.policies.planners.falcon_network import Settings
from hierwrap.runs.progress import progress_bars
from hierwrap.runs.targets import read_source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="PRESET|RUN_DIR",
        help="a preset's simulated high-level task, or a run's frozen executor",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--start", type=Path, metavar="FILE", help="a controller to go on from")
    parser.add_argument("--decisions", type=int, default=20_000, help="steps of the planner")
    parser.add_argument(
        "--subgoals", nargs="+", default=[], metavar="NAME", help="choose among these only"
    )
    for field in dataclasses.fields(Settings):
        parser.add_argument(f"--{field.name.replace('_', '-')}", type=float, default=field.default)
    add_config_flags(parser, "seed")


def run(args: argparse.Namespace) -> None:
    require("train", "torch", "safetensors")
    from hierwrap.runs.planners.falcon import train_controller

    check_count("--decisions", args.decisions, most=10**8)
    config, folder = read_source(args.source)
    config = apply_config_flags(config, args)
    settings = Settings(**{name: vars(args)[name] for name in Settings.names()})
    with progress_bars() as progress:
        network, success_rate = train_controller(
            config, folder, args.out, settings, args.decisions, args.start, progress, args.subgoals
        )
    success = ""
    if success_rate is not None:
        success = f"; {success_rate:.1%} success on this task's dev seeds"
    # Each array in weights has a row for each node. The last node is uncommitted: it is a spare
    # that has learnt nothing yet.
    committed_nodes = len(network.weights[0]) - 1
    print(f"{committed_nodes:,} nodes{success}")
    print(f"planner spec: falcon:{args.out}")
