"""``hierwrap teach``: fine-tunes a language model to plan as an environment's rule does."""

import argparse

from hierwrap.cli.flags import add_adapter_flags, add_config_flags, apply_config_flags
from hierwrap.runs.config import read_config
from hierwrap.runs.progress import progress_bars


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="PRESET|FILE.toml")
    parser.add_argument(
        "--also",
        action="append",
        default=[],
        metavar="PRESET|FILE.toml",
        help="another environment that the same adapter is to plan in",
    )
    parser.add_argument("--model", default="google/flan-t5-small", help="MODEL[@REVISION]")
    add_adapter_flags(parser)
    parser.set_defaults(epochs=12, learning_rate=3e-3, rank=4)
    add_config_flags(parser, "steps", "seed")


def run(args: argparse.Namespace) -> None:
    # The planner is taught in the environment in which it will be evaluated, so each config's
    # [evaluation] table overrides its training settings. ``steps`` is then how many environment
    # steps to play under the rule, whose choices are the labels.
    config, *others = [
        apply_config_flags(read_config(source).for_evaluation(), args)
        for source in (args.config, *args.also)
    ]
    # These load torch, which a mistake in the flags above need not wait for.
    from hierwrap.policies.llm.finetune import Settings
    from hierwrap.runs.planners.teaching import teach

    settings = Settings(
        epochs=args.epochs,
        learning_rate=args.learning_rate,
        rank=args.rank,
        alpha=2 * args.rank,  # LoRA scales its output by alpha / rank, so by 2 at any rank
        seed=config.seed,
    )
    with progress_bars() as progress:
        report = teach(config, args.model, args.out, settings, progress, others)
    print(
        "agreement with the rule on {decisions_examined:,} fresh decisions: "
        "{zero_shot_agreement:.1%} zero-shot, {taught_agreement:.1%} taught".format(**report)
    )
    print(f"planner spec: lora:{args.out}")
