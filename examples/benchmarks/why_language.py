"""Tunes planners with and without pretraining, and scores them on words that training never had.

    python examples/benchmarks/why_language.py OUT [ROW ...] [--seeds 0 1 2]

The tasks are those of word_tasks.py. Each run is a process of its own, whose whole CPU time is
reported. The script resumes, and skips the runs that have finished.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import torch
import transformers
import word_tasks

import hierwrap

MODEL = "google/flan-t5-small"
TEST_EPISODES = 400
DEFAULTS = "--executor independent-q --tune-planner --steps 30000"
# The direct method plans over the executor of the same seed's run with a table.
DIRECT = (
    "--executor independent-q --tune-planner --set tuning.method=direct --set tuning.rank=8 "
    "--set worlds=8 --set tuning.rollout=32"
)
# Each row's flags for each of its tasks.
ROWS = {
    "table": dict.fromkeys(["Sorting-v0", "Routing-v0"], f"{DEFAULTS} --planner table"),
    "pretrained": dict.fromkeys(["Sorting-v0", "Routing-v0"], DEFAULTS),
    "random-weights": dict.fromkeys(
        ["Sorting-v0", "Routing-v0"], f"{DEFAULTS} --planner hf:random-model"
    ),
    "direct": {
        "Sorting-v0": f"{DIRECT} --steps 2000 --frozen-executor table/Sorting-v0/SEED",
        "Routing-v0": f"{DIRECT} --steps 8000 --frozen-executor table/Routing-v0/SEED",
        "FreeSorting-v0": f"{DIRECT} --steps 4000 --frozen-executor table/Sorting-v0/SEED",
    },
}


def write_random_model(folder):
    """Write the model as it was before its pretraining, with the same tokenizer."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(MODEL)
    transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)


def cpu_seconds_of(command):
    """Run a command, and return the CPU time that it took."""
    before = os.times()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system


def success_on_test_words(run, **keys):
    with warnings.catch_warnings(action="ignore"):  # a table's fallbacks are printed instead
        result = hierwrap.evaluate(run, split="test", episodes=TEST_EPISODES, **keys)
    return {"success": 100 * result["success_rate"], "fallbacks": 100 * result["fallback_rate"]}


def measure(row, task, seed, flags):
    """Return the figures of one run by the name of their row. A table's run gives two rows."""
    run = Path(row, task, str(seed))
    record = run.with_suffix(".json")
    if not record.exists():
        shutil.rmtree(run, ignore_errors=True)  # a resumed run would seem to take less time
        words = flags.replace("SEED", str(seed)).split()
        command = [sys.executable, "-m", "hierwrap", "train", task, "--import", word_tasks.__file__]
        seconds = cpu_seconds_of([*command, *words, f"--seed={seed}", f"--out={run}"])
        if row == "table":
            figures = {
                "table": success_on_test_words(run, fallback="random"),
                "hashed words": success_on_test_words(run, planner=f"tuned:{run}/planner/actor"),
            }
        else:
            figures = {row: success_on_test_words(run)}
        for each in figures.values():
            each["seconds"] = seconds
        record.write_text(json.dumps(figures))
    return json.loads(record.read_bytes())


def print_row(name, task, runs):
    means = {key: statistics.mean(run[key] for run in runs) for key in runs[0]}
    by_seed = ", ".join(f"{run['success']:.1f}" for run in runs)
    print(
        f"{name}, {task}: {means['success']:.1f}% ({by_seed}) in {means['seconds']:.0f} CPU "
        f"seconds, with {means['fallbacks']:.1f}% fallbacks",
        flush=True,
    )


def main(rows, seeds, tasks):
    if "random-weights" in rows and not Path("random-model").exists():
        write_random_model("random-model")
    for row in rows:
        for task, flags in ROWS[row].items():
            if tasks and task not in tasks:
                continue
            runs = [measure(row, task, seed, flags) for seed in seeds]
            for name in runs[0]:
                print_row(name, task, [run[name] for run in runs])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?")
    parser.add_argument("rows", nargs="*", default=list(ROWS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tasks", nargs="+", help="only these ids")
    parser.add_argument("--quick", action="store_true", help="only check that the script runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = args.out or Path(scratch)
        out.mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(out):
            if args.quick:
                ROWS["table"] = {"Sorting-v0": "--planner table --tune-planner --steps 256"}
                main(["table"], [0], None)
            else:
                main(args.rows, args.seeds, args.tasks)
