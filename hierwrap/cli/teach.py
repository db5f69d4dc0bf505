"""``hierwrap teach``."""

import argparse
from pathlib import Path

from hierwrap.cli.flags import add_config_flags, apply_config_flags
from hierwrap.cli.printing import progress_bars
from hierwrap.runs.config import read_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="PRESET|FILE.toml")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the PEFT folder")
    parser.add_argument("--model", default="google/flan-t5-small", help="MODEL[@REVISION]")
    parser.add_argument("--epochs", type=float, default=12, help="passes over the prompts")
    parser.add_argument("--learning-rate", type=float, default=3e-3)
    parser.add_argument("--rank", type=int, default=4, help="the adapter's rank")
    add_config_flags(parser, "steps", "seed")


def run(args: argparse.Namespace) -> None:
    from hierwrap.policies.llm.finetune import Settings
    from hierwrap.runs.teaching import teach

    config = apply_config_flags(read_config(args.config), args)
    settings = Settings(
        epochs=args.epochs,
        learning_rate=args.learning_rate,
        rank=args.rank,
        alpha=2 * args.rank,
        seed=config.seed,
    )
    with progress_bars() as progress:
        report = teach(config, args.model, args.out, settings, progress)
    print(
        "agreement with the rule on {decisions_examined:,} fresh decisions: "
        "{zero_shot_agreement:.1%} zero-shot, {taught_agreement:.1%} taught".format(**report)
    )
    print(f"planner spec: lora:{args.out}")
