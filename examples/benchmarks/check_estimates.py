"""Compares the time that `hierwrap check` estimates for some presets with that of real runs.

    python examples/benchmarks/check_estimates.py [PRESET ...]

Each command has a process of its own, so that none finds another's models or replies in memory.
"""

import argparse
import json
import subprocess
import sys
import tempfile

ESTIMATE = "import hierwrap, sys; print(hierwrap.check(sys.argv[1]).estimate.seconds)"


def output_of(*arguments):
    done = subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def compare(preset):
    estimate = output_of("-c", ESTIMATE, preset)
    with tempfile.TemporaryDirectory() as out:
        real = output_of("-m", "hierwrap", "train", preset, "--out", out, "--json")["seconds"]
    return f"{preset}: estimated {estimate:.0f} s, took {real:.0f} s, ratio {estimate / real:.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=["navigation", "passage", "terrain"])
    parser.add_argument("--quick", action="store_true", help="only list the presets")
    args = parser.parse_args()
    for preset in args.presets:
        print(f"to compare: {preset}" if args.quick else compare(preset), flush=True)
