"""The flags that change a config."""

import argparse
import os
from pathlib import Path

from hierwrap.cli.imports import add_import_flag
from hierwrap.registry.shipped import presets
from hierwrap.runs.config import Config, read_config
from hierwrap.runs.folder import CONFIG, stored_config
from hierwrap.runs.workers import Workers

_FLAGS = {
    "planner": (str, "SPEC", "who chooses subgoals; see 'hierwrap list'"),
    "executor": (str, "NAME", "who pursues them; see 'hierwrap list'"),
    "steps": (int, "N", "the training budget, in steps over all worlds"),
    "episodes": (int, "N", "how many episodes to evaluate"),
    "seed": (int, "N", "the seed of the run"),
    "device": (str, "NAME", "a torch device"),
}


def read_source(source: str) -> tuple[Config, Path | None]:
    """Return the config of a preset, a TOML file or a run folder, and that folder if it is one."""
    folder = Path(source)
    if (folder / CONFIG).is_file() or (folder.is_dir() and source not in presets()):
        return stored_config(folder), folder
    return read_config(source), None


def add_config_flags(parser: argparse.ArgumentParser, *names: str) -> None:
    """Add the named flags, and ``--set``."""
    for name in names:
        kind, metavar, text = _FLAGS[name]
        parser.add_argument(f"--{name}", type=kind, metavar=metavar, help=text)
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a key of the run, a setting of the executor or an argument of the environment",
    )
    add_import_flag(parser)


def apply_config_flags(config: Config, args: argparse.Namespace) -> Config:
    given = {name: value for name in _FLAGS if (value := getattr(args, name, None)) is not None}
    return config.updated(given).assigned(args.set)


def add_worker_flags(parser: argparse.ArgumentParser, default: int = 0) -> None:
    parser.add_argument(
        "--workers",
        type=int,
        default=default,
        metavar="N",
        help="how many; 0 is one for each core, or for each GPU with --device cuda",
    )
    parser.add_argument("--ray", default="", metavar="ADDRESS", help="work on this Ray cluster")


def chosen_workers(args: argparse.Namespace, *configs: Config) -> Workers:
    """Return the workers that the flags ask for, with a GPU each if the configs need one."""
    devices = [config.device for config in configs]
    devices.append(os.environ.get("HIERWRAP_LLM_DEVICE", "") if configs else "")
    return Workers(
        args.workers,
        args.ray,
        modules=tuple(getattr(args, "modules", ())),
        gpus=int(any(device.startswith("cuda") for device in devices)),
        names_gpu=any(device.startswith("cuda:") for device in devices),
    )
