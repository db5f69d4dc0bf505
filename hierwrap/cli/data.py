"""``hierwrap data``: builds or imports a text dataset, and prints its counts.

A text benchmark has several *tasks*, and each task has numbered instances, its *variations*. The
*cutter* is the rule or the language model that splits a demonstration into subgoals.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from hierwrap.cli.flags import add_worker_flags, chosen_workers
from hierwrap.core.errors import InputError
from hierwrap.core.llm import LLM
from hierwrap.core.specs import make_llm
from hierwrap.registry.text_tasks import DEFAULT_TEXT_ENV
from hierwrap.runs.progress import progress_bars
from hierwrap.runs.tables import read_assignment
from hierwrap.runs.text.datasets import build_dataset, import_dataset

_COUNT_FLAGS = {
    "variations": "the most train variations of each task; default 10",
    "noisy": "rollouts of each with harmless random actions; default 1",
    "failing": "rollouts of each with a mistake that fails it; default 1",
    "seed": "the seed of these draws; default 0",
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
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="an argument of the game")
    add("--out", type=Path, metavar="DIR", help="the folder; default data/ENVIRONMENT")
    add("--tasks", metavar="NAMES", help="names or ids with commas, or a protocol; default all")
    for name, text in _COUNT_FLAGS.items():
        add(f"--{name}", type=int, metavar="N", help=text)
    add("--cutter", default="rule", metavar="SPEC", help="who cuts subgoals: rule, or a model")
    add(
        "--import",
        dest="sources",
        action="extend",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="read files of episodes or chats, such as Multi²'s or AgentGym's, instead of playing",
    )
    add(
        "--drop-test-data",
        action="store_true",
        help="with --import, leave out the episodes that training would refuse as a test's",
    )
    add_worker_flags(parser, default=1)


def run(args: argparse.Namespace) -> None:
    # For example, "HierScienceWorld-v0" gives "scienceworld".
    env_name = args.env.removeprefix("Hier").partition("-v")[0].lower()
    folder = args.out or Path("data", env_name)
    counts = _import(args, folder) if args.sources else _build(args, folder)
    _print_counts(counts, folder)


def _import(args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """Make a dataset from the files of ``--import``, and return its counts."""
    unused = list(_given(args, "tasks", *_COUNT_FLAGS))
    for name, default in {"workers": 1, "ray": ""}.items():
        if vars(args)[name] != default:
            unused.append(name)
    if unused:
        flags = " and ".join(f"--{name}" for name in unused)
        raise InputError(f"--import plays no episodes, so {flags} would do nothing. Leave it out.")
    return import_dataset(
        folder,
        args.sources,
        env_id=args.env,
        prompt=args.prompt,
        drop_test_data=args.drop_test_data,
        llm=_cutter(args.cutter),
        env_arguments=dict(map(read_assignment, args.set)),
    )


def _build(args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """Make a dataset by playing the environment, and return its counts."""
    if args.drop_test_data:
        raise InputError(
            "Only train variations are played, so --drop-test-data would do nothing. "
            "Leave it out, or add --import."
        )
    with progress_bars() as progress:
        return build_dataset(
            folder,
            **_given(args, "tasks", *_COUNT_FLAGS),
            llm=_cutter(args.cutter),
            workers=chosen_workers(args),
            progress=partial(progress, "variations"),
            env_id=args.env,
            prompt=args.prompt,
            env_arguments=dict(map(read_assignment, args.set)),
        )


def _given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return the value of each named flag that is on the command line, by the flag's name."""
    values = vars(args)
    return {name: values[name] for name in names if values[name] is not None}


def _cutter(spec: str) -> LLM | None:
    """Return the language model that ``--cutter`` names, or ``None`` for the rule."""
    llm = make_llm(spec)
    if llm is None and spec != "rule":
        raise InputError(f"--cutter takes 'rule' or a model such as 'hf:MODEL', not {spec!r}.")
    return llm


def _print_counts(counts: dict[str, Any], folder: Path) -> None:
    def listing(key: str) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in counts[key].items()) or "none"

    print(f"episodes  {listing('episodes')}")
    print(f"solved    {counts['solved']:,}")
    print(f"cut by    {listing('subgoal_sources')}")
    samples = f"{counts['planner_samples']:,} planner, {counts['executor_samples']:,} executor"
    print(f"samples   {samples}")
    # These are the variations that the expert could not solve. The notes count other omissions.
    print(f"left out  {len(counts['left_out'])}")
    for note, count in counts["notes"].items():
        print(f"note      {count:,} {note}")
    print(f"folder    {folder}")
