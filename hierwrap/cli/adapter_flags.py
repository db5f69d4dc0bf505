"""The flags that ``teach`` and ``tune`` share."""

import argparse
from pathlib import Path
from typing import Any


def add_adapter_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the PEFT folder")
    parser.add_argument("--epochs", type=float, default=12, help="passes over the prompts")
    parser.add_argument("--learning-rate", type=float, default=3e-3)
    parser.add_argument("--rank", type=int, default=4, help="the adapter's rank")


def adapter_settings(args: argparse.Namespace, seed: int) -> Any:
    from hierwrap.policies.llm.finetune import Settings

    return Settings(
        epochs=args.epochs,
        learning_rate=args.learning_rate,
        rank=args.rank,
        alpha=2 * args.rank,
        seed=seed,
    )
