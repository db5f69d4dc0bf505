"""``hierwrap report``: compares finished runs in one HTML page, and prints the files written."""

import argparse
from pathlib import Path

from hierwrap.core.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="or a folder of runs")
    parser.add_argument("--out", type=Path, default=Path("report.html"), metavar="FILE.html")
    parser.add_argument("--names", nargs="+", default=[], metavar="NAME", help="one for each row")
    parser.add_argument("--force", action="store_true", help="replace an earlier report")


def run(args: argparse.Namespace) -> None:
    require("train", "matplotlib", "scipy")
    from hierwrap.runs.reports.page import write_report

    for path in write_report(args.runs, args.out, force=args.force, names=args.names):
        print(path)
