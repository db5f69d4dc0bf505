"""The flag that brings in a user's own ids and planners."""

import argparse


def add_import_flag(parser: argparse.ArgumentParser) -> None:
    """Add ``--import``. ``hierwrap.cli.main`` imports its modules before the command runs."""
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="first import this module, which may register ids and planners",
    )
