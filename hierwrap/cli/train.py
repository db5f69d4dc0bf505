"""``hierwrap train``."""

import argparse
from pathlib import Path

from hierwrap.cli.flags import add_config_flags, apply_config_flags
from hierwrap.cli.printing import print_result, progress_bars
from hierwrap.runs.config import read_config
from hierwrap.runs.folder import CONFIG, unused_folder
from hierwrap.runs.recipes import train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="PRESET|FILE.toml")
    add_config_flags(parser, "planner", "executor", "steps", "episodes", "seed", "device")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the run folder; default runs/NAME")
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> None:
    config = apply_config_flags(read_config(args.config), args)
    out = args.out or _default_folder(Path(args.config), args.resume)
    with progress_bars() as progress:
        result = train(config, out, args.resume, progress)
    print_result(result, args.json)
    if not args.json:
        print(f"run folder    {out}")
        if pictures := sorted(path for path in out.iterdir() if path.suffix in (".png", ".gif")):
            print(f"pictures      {', '.join(map(str, pictures))}")


def _default_folder(source: Path, resume: bool) -> Path:
    if not resume:
        return unused_folder(Path("runs"), source.stem)
    if source.name == CONFIG:
        return source.parent
    earlier = [*Path("runs").glob(source.stem), *Path("runs").glob(f"{source.stem}-[0-9]*")]
    return max(earlier, key=lambda path: path.stat().st_mtime, default=Path("runs", source.stem))
