"""``hierwrap doctor``: prints what is installed, and the command for each thing that is not."""

import argparse

from hierwrap.cli.imports import add_import_flag
from hierwrap.registry.doctor import diagnose


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_import_flag(parser)


def run(args: argparse.Namespace) -> None:
    for heading, findings in diagnose().items():
        print(heading)
        for finding in findings:
            is_missing = bool(finding.fix)
            if is_missing:
                print(f"  missing  {finding.name}: {finding.detail}")
                print(f"           Run: {finding.fix}")
            else:
                print(f"  ok       {finding.name}: {finding.detail}")
