"""``hierwrap doctor``."""

import argparse

from hierwrap.registry.doctor import diagnose


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command has no arguments."""


def run(args: argparse.Namespace) -> None:
    for title, findings in diagnose().items():
        print(title)
        for finding in findings:
            print(f"  {'missing' if finding.fix else 'ok':7}  {finding.name}: {finding.detail}")
            if finding.fix:
                print(f"{'':11}Run: {finding.fix}")
