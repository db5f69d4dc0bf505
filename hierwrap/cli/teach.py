"""``hierwrap teach``."""

import argparse

from hierwrap.cli.adapter_flags import adapter_settings, add_adapter_flags
from hierwrap.cli.flags import add_config_flags, apply_config_flags
from hierwrap.cli.printing import progress_bars
from hierwrap.runs.config import read_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="PRESET|FILE.toml")
    parser.add_argument(
        "--also",
        action="append",
        default=[],
        metavar="PRESET|FILE.toml",
        help="another setting that the same adapter is to plan in",
    )
    parser.add_argument("--model", default="google/flan-t5-small", help="MODEL[@REVISION]")
    add_adapter_flags(parser)
    add_config_flags(parser, "steps", "seed")


def run(args: argparse.Namespace) -> None:
    config, *others = (
        apply_config_flags(read_config(source).for_evaluation(), args)
        for source in (args.config, *args.also)
    )
    settings = adapter_settings(args, config.seed)
    from hierwrap.runs.planners.teaching import teach

    with progress_bars() as progress:
        report = teach(config, args.model, args.out, settings, progress, others)
    print(
        "agreement with the rule on {decisions_examined:,} fresh decisions: "
        "{zero_shot_agreement:.1%} zero-shot, {taught_agreement:.1%} taught".format(**report)
    )
    print(f"planner spec: lora:{args.out}")
