"""``hierwrap data``."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from hierwrap.cli.flags import add_worker_flags, chosen_workers
from hierwrap.cli.printing import progress_bars
from hierwrap.core.errors import InputError
from hierwrap.core.llm import LLM
from hierwrap.core.specs import make_llm
from hierwrap.registry.text_tasks import DEFAULT_TEXT_ENV
from hierwrap.runs.text.datasets import build_dataset, import_dataset

_COUNTS = {
    "variations": (10, "the most train variations of each task"),
    "noisy": (1, "rollouts of each with harmless random actions"),
    "failing": (1, "rollouts of each with a mistake that spoils it"),
    "seed": (0, "the seed of these draws"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--env", default=DEFAULT_TEXT_ENV, metavar="ID", help=f"default {DEFAULT_TEXT_ENV}")
    add(
        "--module",
        dest="modules",
        action="append",
        default=[],
        metavar="NAME",
        help="first import this module, which may register the id",
    )
    add("--prompt", metavar="NAME", help="the prompts to write, such as raw")
    add("--out", type=Path, metavar="DIR", help="the folder; default data/ENVIRONMENT")
    add("--tasks", default="all", metavar="NAMES", help="names or ids with commas, or a protocol")
    for name, (default, text) in _COUNTS.items():
        add(f"--{name}", type=int, default=default, metavar="N", help=f"{text}; default {default}")
    add("--cutter", default="rule", metavar="SPEC", help="who cuts subgoals: rule, or a model")
    add(
        "--import",
        dest="sources",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="read episode files as Multi², Glider or ETO publish them, instead of playing",
    )
    add_worker_flags(parser, default=1)


def run(args: argparse.Namespace) -> None:
    args.out = args.out or Path("data", args.env.removeprefix("Hier").partition("-v")[0].lower())
    view = {"env_id": args.env, "prompt": args.prompt}
    counts = import_dataset(args.out, args.sources, **view) if args.sources else _build(args, view)
    _print_counts(counts, args.out)


def _build(args: argparse.Namespace, view: dict[str, Any]) -> dict[str, Any]:
    with progress_bars() as progress:
        return build_dataset(
            args.out,
            args.tasks,
            **{name: getattr(args, name) for name in _COUNTS},
            llm=_cutter(args.cutter),
            workers=chosen_workers(args),
            progress=partial(progress, "variations"),
            **view,
        )


def _cutter(spec: str) -> LLM | None:
    if (llm := make_llm(spec)) is None and spec != "rule":
        raise InputError(f"--cutter takes 'rule' or a model such as 'hf:MODEL', not {spec!r}.")
    return llm


def _print_counts(counts: dict[str, Any], folder: Path) -> None:
    def listing(key: str) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in counts[key].items()) or "none"

    print(f"episodes  {listing('episodes')}")
    print(f"cut by    {listing('subgoal_sources')}")
    print("samples   {planner_samples:,} planner, {executor_samples:,} executor".format(**counts))
    print(f"left out  {len(counts['left_out'])}")
    print(f"folder    {folder}")
