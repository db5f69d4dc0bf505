"""The flags that several commands share."""

import argparse
import os
from pathlib import Path
from typing import Any

from hierwrap.cli.imports import add_import_flag
from hierwrap.runs.config import Config
from hierwrap.runs.workers import Workers

# The config keys that have a flag of their own, with its type, its metavar and its help.
_KEY_FLAGS = {
    "planner": (str, "SPEC", "who chooses subgoals; see 'hierwrap list'"),
    "executor": (str, "NAME", "who pursues them; see 'hierwrap list'"),
    "steps": (int, "N", "the training budget, in steps over all worlds"),
    "episodes": (int, "N", "how many episodes to evaluate"),
    "seed": (int, "N", "the seed of the run"),
    "device": (str, "NAME", "a torch device"),
}


def add_config_flags(parser: argparse.ArgumentParser, *keys: str) -> None:
    """Add the flags of some config keys, with ``--set`` and ``--import``."""
    for key in keys:
        value_type, metavar, text = _KEY_FLAGS[key]
        parser.add_argument(f"--{key}", type=value_type, metavar=metavar, help=text)
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a key of the run, a setting of the executor or an argument of the environment",
    )
    add_import_flag(parser)


def given_keys(args: argparse.Namespace) -> dict[str, Any]:
    """Return the config keys that were given by their own flags."""
    return {key: vars(args)[key] for key in _KEY_FLAGS if vars(args).get(key) is not None}


def apply_config_flags(config: Config, args: argparse.Namespace) -> Config:
    """Return a config changed first by the keys' own flags, and then by each ``--set``."""
    return config.with_keys(given_keys(args)).assigned(args.set)


def add_adapter_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say where an adapter is written, and how it is trained."""
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the PEFT folder")
    parser.add_argument("--epochs", type=float, help="passes over the prompts to be copied")
    parser.add_argument("--learning-rate", type=float, help="the peak rate")
    parser.add_argument("--rank", type=int, help="the adapter's rank")


def add_worker_flags(parser: argparse.ArgumentParser, default: int = 0) -> None:
    """Add ``--workers`` and ``--ray``. ``default`` is the default number of workers."""
    parser.add_argument(
        "--workers",
        type=int,
        default=default,
        metavar="N",
        help="how many processes work; 0 is one for each core, or for each GPU with --device cuda",
    )
    parser.add_argument("--ray", default="", metavar="ADDRESS", help="work on this Ray cluster")


def chosen_workers(args: argparse.Namespace, *configs: Config) -> Workers:
    """Return the workers that the flags ask for, with a GPU each if the configs need one."""
    devices = [config.device for config in configs]
    if configs:  # a language model may be on another device than the executor
        devices.append(os.environ.get("HIERWRAP_LLM_DEVICE", ""))
    needs_gpu = any(device.startswith("cuda") for device in devices)
    # Each worker first imports the modules of --import. A device such as "cuda:1" names its GPU,
    # so the workers are not assigned one.
    return Workers(
        args.workers,
        args.ray,
        modules=tuple(vars(args).get("modules", ())),
        gpus=int(needs_gpu),
        names_gpu=any(device.startswith("cuda:") for device in devices),
    )
