"""Records what a checkout does on short seeded runs, and compares two records.

    same_results.py record old.json --checkout ../old
    same_results.py record new.json --only 'navigation*' teach
    same_results.py compare old.json new.json

A record holds each case's results, planner counts, metrics and episodes, and a digest of every
file of weights. It uses the command line alone, so it runs on any version. Compare records of one
machine only, as floating point differs between processors.
"""

import argparse
import contextlib
import fnmatch
import hashlib
import importlib
import io
import json
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from safetensors.numpy import load_file


def sets(assignments):
    return " ".join(f"--set {assignment}" for assignment in assignments.split())


SHORT = "--episodes 4 " + sets("worlds=4 max_steps=20 pictures=false")
TRAIN = f"--out run --steps 240 {SHORT} " + sets("epoch_length=30 batch_size=16")
RULE = f"train navigation --planner rule {TRAIN}"
TEXT = "--episodes 1 " + sets("env.task=lifespan-longest-lived protocol=glider")
TINY_DRAWS = sets(
    "tasks=lifespan-longest-lived variations=1 tours=1 max_tokens=2 "
    "planner_tokens=600 review_tokens=300 executor_tokens=400 rl_tokens=300"
)
PRESETS = ["navigation", "navigation-direct", "passage", "passage-transfer"]
PRESETS += ["terrain", "terrain-transfer", "terrain-waypoints"]
PPOS = ["independent-ppo", "mappo", "sb3-ppo"]
CASES = {
    **{preset: [f"train {preset} {TRAIN}"] for preset in PRESETS},
    **{name: [f"{RULE} --executor {name}"] for name in ["qmix", "vdn", "independent-q", *PPOS]},
    **{f"{name}-continuous": [f"{RULE} --executor {name} --set continuous=true"] for name in PPOS},
    "qmix-recurrent": [f"{RULE} --set recurrent=true"],
    "random-planner": [f"train passage --planner random {TRAIN}"],
    "positions": [f"{RULE} --set subgoals=positions"],
    **{
        f"shipped-{preset}": [f"eval {preset} --planner rule --episodes 8 --out run"]
        for preset in ("navigation", "passage", "terrain")
    },
    "teach": ["teach navigation --out adapter --steps 64 --epochs 1 --set worlds=4"],
    "tune": [
        f"train navigation --planner rule --out run --steps 3200 {SHORT} --set worlds=32",
        "tune run --planner lora:navigation-v1 --out adapter --steps 3200 --epochs 1",
    ],
    "falcon": ["falcon terrain-waypoints --out falcon.safetensors --decisions 384"],
    "falcon-over-executor": [
        RULE,
        "falcon run --out falcon.safetensors --decisions 64 --set worlds=64",
        "eval run --planner falcon:falcon.safetensors --out evaluated",
    ],
    "scienceworld": [f"train scienceworld --out run {TEXT} {TINY_DRAWS}"],
    "shipped-scienceworld": [f"eval scienceworld --out run {TEXT}"],
}
SLOW_IMPORTS = ["torch._dynamo", "peft", "tianshou.algorithm", "matplotlib.figure", "vmas"]


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def leaves(value, path):
    """Yield ``(path, value)`` for every scalar in nested JSON, times aside."""
    if not isinstance(value, dict | list):
        yield path, value
        return
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        if key == "transcript":
            yield f"{path}.{key}", digest(json.dumps(part, sort_keys=True).encode())
        elif not str(key).endswith("seconds"):
            yield from leaves(part, f"{path}.{key}")


def read_outputs(path):
    """Return what counts in one file. Weights are digested without their names."""
    if path.suffix == ".safetensors":
        tensors = sorted(digest(tensor.tobytes()) for tensor in load_file(path).values())
        return digest("".join(tensors).encode())
    if path.name in ("result.json", "agreement.json"):
        return json.loads(path.read_bytes())
    if path.name in ("metrics.jsonl", "episodes.jsonl"):
        return [json.loads(line) for line in path.read_bytes().splitlines()]
    return {}


def run_case(name):
    """Run a case's commands in an empty folder, and return the leaves of all that they wrote."""
    from hierwrap.cli.main import main

    start, said = time.process_time(), io.StringIO()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            statuses = [main(command.split()) for command in CASES[name]]
        outputs = {str(path): read_outputs(path) for path in sorted(Path().rglob("*.*"))}
    trouble = f", failed: {said.getvalue()}" if any(statuses) else ""
    print(f"{name}: {time.process_time() - start:.1f} s{trouble}", flush=True)
    return dict(leaves({"status": statuses, **outputs}, name))


def record(args):
    """Run each case in a fork of this process, so that none finds another's cached plans."""
    os.environ.pop("HIERWRAP_PLAN_CACHE", None)
    os.environ["NUMBA_DISABLE_JIT"] = "1"
    sys.path.insert(0, str(args.checkout.resolve()))
    for module in SLOW_IMPORTS:
        importlib.import_module(module)
    cases = {}
    for name in CASES:
        if any(fnmatch.fnmatch(name, pattern) for pattern in args.only):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
                cases[name] = process.submit(run_case, name).result()
            args.out.write_text(json.dumps(cases, indent=1) + "\n")


def differences(old, new):
    """Return a line for each old value that has changed or gone. New keys are no difference."""
    return [
        f"  {key}: {value} -> {new.get(key, 'missing')}"
        for key, value in old.items()
        if key not in new or json.dumps(new[key]) != json.dumps(value)
    ]


def compare(args):
    old, new = (json.loads(path.read_bytes()) for path in (args.old, args.new))
    found = {name: differences(old[name], new[name]) for name in old if name in new}
    for name, lines in found.items():
        print(f"{name}: {len(lines)} of {len(old[name])} values differ", *lines[:8], sep="\n")
    print(f"{len(found)} cases are in both records, of {len(old)} in {args.old}")
    sys.exit(not found or any(found.values()))


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(required=True)
    recording, comparing = commands.add_parser("record"), commands.add_parser("compare")
    recording.add_argument("out", type=Path)
    recording.add_argument("--checkout", type=Path, default=Path(__file__).parents[2])
    recording.add_argument("--only", nargs="+", default=["*"], help=f"patterns for {list(CASES)}")
    recording.set_defaults(run=record)
    comparing.add_argument("old", type=Path)
    comparing.add_argument("new", type=Path)
    comparing.set_defaults(run=compare)
    return parser.parse_args()


if __name__ == "__main__":
    if "--quick" in sys.argv:
        print(len(run_case("vdn")), "values")
    else:
        arguments = parse_arguments()
        arguments.run(arguments)
