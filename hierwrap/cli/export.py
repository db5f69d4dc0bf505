"""``hierwrap export``: copies a finished run with a model card, or pushes it to the Hub."""

import argparse
from pathlib import Path

from hierwrap.core.errors import InputError
from hierwrap.runs.export import export_run
from hierwrap.runs.hub import push_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN_DIR")
    destination = parser.add_mutually_exclusive_group(required=True)
    destination.add_argument("--out", type=Path, metavar="DIR", help="a new folder for the copy")
    destination.add_argument(
        "--push", metavar="OWNER/NAME", help="a new repository on the Hugging Face Hub"
    )
    parser.add_argument("--public", action="store_true", help="anyone may read that repository")
    parser.add_argument(
        "--with-source", action="store_true", help="include your code, which may hold secrets"
    )


def run(args: argparse.Namespace) -> None:
    folder = args.folder.expanduser()
    if args.push is not None:
        print(f"pushed to {push_run(folder, args.push, args.with_source, args.public)}")
        return
    if args.public:
        raise InputError("Only a repository can be public. Leave out --public, or give --push.")
    export_run(folder, args.out.expanduser(), args.with_source)
    print(f"exported to {args.out}")
