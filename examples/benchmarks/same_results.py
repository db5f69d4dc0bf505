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
SHORT_TUNING = sets("tuning.epochs=0.1 tuning.rollout=16 tuning.advice=0")
ONE_TASK = "lifespan-longest-lived"
SCIENCEWORLD = "--episodes 1 " + sets(f"env.task={ONE_TASK} protocol=glider")
TINY_DRAWS = sets("planner_tokens=600 executor_tokens=400 rl_tokens=300")
TINY_SCIENCEWORLD = f"{SCIENCEWORLD} {TINY_DRAWS} " + sets(f"tasks={ONE_TASK} variations=1 tours=1")
TINY_TEXTCRAFT = f"--episodes 1 {TINY_DRAWS} " + sets(
    "variations=2 max_tokens=8 online.episodes=1 online.tokens=300"
)

# The presets of StarCraft II and of the papers' own models cannot run on a CPU without the game.
PRESETS = ["navigation", "navigation-direct", "passage", "passage-transfer"]
PRESETS += ["terrain", "terrain-transfer", "terrain-waypoints"]
TUNED_PRESETS = ["passage-outcomes", "babyai", "minigrid", "foraging"]
Q_LEARNERS = ["qmix", "vdn", "independent-q", "dqn"]
ACTOR_CRITICS = ["independent-ppo", "mappo", "sb3-ppo", "sac"]

CASES = {
    "qmix-recurrent": [f"{RULE} --set recurrent=true"],
    "random-planner": [f"train passage --planner random {TRAIN}"],
    "positions": [f"{RULE} --set subgoals=positions"],
    "teach": ["teach navigation --out adapter --steps 64 --epochs 1 --set worlds=4"],
    "tune": [
        f"train navigation --planner rule --out run --steps 3200 {SHORT} --set worlds=32",
        "tune run --planner lora:navigation-v1 --out adapter --steps 3200 --epochs 0.2",
    ],
    "falcon": ["falcon terrain-waypoints --out falcon.safetensors --decisions 384"],
    "falcon-over-executor": [
        RULE,
        "falcon run --out falcon.safetensors --decisions 64 --set worlds=64",
        "eval run --planner falcon:falcon.safetensors --out evaluated",
    ],
    "scienceworld": [
        f"train scienceworld --out run {TINY_SCIENCEWORLD} {sets('review_tokens=300 max_tokens=2')}"
    ],
    "scienceworld-raw": [
        f"train scienceworld-raw --executor multi2 --out run {TINY_SCIENCEWORLD} --set max_tokens=2"
    ],
    "textcraft": [f"train textcraft-multi2 --out run {TINY_TEXTCRAFT}"],
    "shipped-scienceworld": [f"eval scienceworld --out run {SCIENCEWORLD}"],
    "shipped-scienceworld-raw": [
        f"eval scienceworld-raw --executor multi2 --out run {SCIENCEWORLD}"
    ],
    "shipped-textcraft": ["eval textcraft-multi2 --out run --episodes 2"],
}
for preset in PRESETS:
    CASES[preset] = [f"train {preset} {TRAIN}"]
for preset in TUNED_PRESETS:
    CASES[preset] = [f"train {preset} {TRAIN} {SHORT_TUNING}"]
CASES["babyai"] = [f"train babyai {TRAIN} " + sets("tuning.rollout=16 tuning.random_start=0")]
for preset in ["navigation", "passage", "terrain", *TUNED_PRESETS]:
    CASES[f"shipped-{preset}"] = [f"eval {preset} --episodes 2 --set pictures=false --out run"]
for executor in Q_LEARNERS + ACTOR_CRITICS:
    CASES[executor] = [f"{RULE} --executor {executor}"]
for executor in ACTOR_CRITICS:
    CASES[f"{executor}-continuous"] = [f"{RULE} --executor {executor} --set continuous=true"]

# These are digests of a config or of a file that holds times, so they change when no result does.
NOT_RESULTS = ("identity", "experiment", "weights")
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
        elif key not in NOT_RESULTS and not str(key).endswith("seconds"):
            yield from leaves(part, f"{path}.{key}")


def read_outputs(path):
    """Return what counts in one file. Weights are digested without their names."""
    if path.suffix == ".safetensors":
        tensors = sorted(digest(tensor.tobytes()) for tensor in load_file(path).values())
        return digest("".join(tensors).encode())
    if path.name in ("result.json", "agreement.json"):
        return json.loads(path.read_bytes())
    if path.name in ("metrics.jsonl", "episodes.jsonl"):
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        # Not every version evaluates between a text run's stages, so those rows are kept apart.
        is_dev = [row.get("stage", "").endswith(" on dev") for row in rows]
        return {
            "rows": [row for row, dev in zip(rows, is_dev, strict=True) if not dev],
            "dev": [row for row, dev in zip(rows, is_dev, strict=True) if dev],
        }
    return {}


def run_case(name):
    """Run a case's commands in an empty folder, and return the leaves of all that they wrote."""
    from hierwrap.cli.main import main

    start = time.process_time()
    said = io.StringIO()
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
    recording = commands.add_parser("record")
    comparing = commands.add_parser("compare")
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
