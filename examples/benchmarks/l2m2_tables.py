"""Trains and evaluates every row of the VMAS results, and prints the tables. It resumes.

python examples/benchmarks/l2m2_tables.py OUT [ROW ...]
"""

import argparse
import tempfile
from pathlib import Path

from hierwrap.cli.main import main as hierwrap
from hierwrap.runs.folder import stored_config
from hierwrap.runs.reports.formats import to_csv
from hierwrap.runs.reports.groups import find_groups
from hierwrap.runs.reports.table import results_table
from hierwrap.runs.trainer import evaluate

ZERO_SHOT = "planner=hf:google/flan-t5-small"
OVER_SHIPPED_EXECUTOR = [
    "tune_planner=true",
    "frozen_executor=passage",
    "tuning.method=hashed-actor",
]
FLAT_NAVIGATION = ["planner=none", "gamma=0.8"]
FLAT_PASSAGE = ["planner=none", "gamma=0.98", "n_step=8", "epoch_length=400"]
LONG_FLAT_PASSAGE = [*FLAT_PASSAGE, "worlds=512", "updates=4", "batch_size=192"]

# A row's preset, number of seeds, and changes to the preset.
TRAINED = {
    "navigation/llm": ("navigation", 5, []),
    "navigation/flat": ("navigation", 5, FLAT_NAVIGATION),
    "navigation/falcon": ("navigation", 5, ["planner=falcon:{out}/navigation.falcon"]),
    "passage/llm": ("passage", 5, []),
    "passage/flat-200k": ("passage", 5, [*FLAT_PASSAGE, "steps=204800"]),
    "passage/flat-1.5m": ("passage", 3, [*LONG_FLAT_PASSAGE, "steps=1536000"]),
    "outcomes/llm": ("passage-outcomes", 3, []),
    "outcomes/table": ("passage-outcomes", 3, ["planner=table"]),
    "outcomes/first": ("passage-outcomes", 1, ["planner=first", "tune_planner=false"]),
    "outcomes/random": ("passage-outcomes", 1, ["planner=random", "tune_planner=false"]),
    "outcomes/flat": ("passage", 3, [*LONG_FLAT_PASSAGE, "steps=716800", "episodes=128"]),
    "outcomes/frozen": (
        "passage",
        1,
        [ZERO_SHOT, *OVER_SHIPPED_EXECUTOR, "steps=307200", "episodes=128"],
    ),
}

# The row whose executors are used, frozen, and the changes for evaluation.
DIRECT = "env.channel=goal"
REUSED = {
    "navigation/direct-llm": ("navigation/flat", [DIRECT, "planner=lora:navigation-v1"]),
    "navigation/direct-zero-shot": ("navigation/flat", [DIRECT, ZERO_SHOT]),
    "navigation/direct-falcon": (
        "navigation/flat",
        [DIRECT, "planner=falcon:{out}/navigation.falcon"],
    ),
    "navigation/16-agents": ("navigation/llm", ["n_agents=16"]),
    "navigation/32-agents": ("navigation/llm", ["n_agents=32"]),
    "passage/transfer": (
        "navigation/llm",
        ["env_id=HierPassage-v0", "planner=lora:passage-v1", "observe_gap=false"],
    ),
    "passage/rule": ("passage/llm", ["planner=rule"]),
    "passage/random": ("passage/llm", ["planner=random"]),
    "passage/falcon": ("passage/llm", ["planner=falcon:{out}/passage.falcon"]),
    "passage/zero-shot": ("passage/llm", [ZERO_SHOT]),
    "passage/16-agents": ("passage/llm", ["n_agents=16"]),
    "passage/positions": ("passage/llm", ["planner=rule", "subgoals=positions"]),
}

# The commands that make the planners which rows name.
PLANNERS = {
    "navigation.falcon": "falcon navigation",
    "passage.falcon": "falcon passage --decisions 60000",
}


def command(*words):
    if hierwrap([str(word) for word in words]):
        raise SystemExit(1)


def prepare(changes, out):
    for name, words in PLANNERS.items():
        if any(change.endswith(name) for change in changes) and not (out / name).exists():
            command(*words.split(), "--out", out / name)
    return [change.format(out=out) for change in ("pictures=false", *changes)]


def run_row(name, out, quick):
    if name in TRAINED:
        preset, seeds, changes = TRAINED[name]
        changes = prepare(changes, out) + ["steps=64", "episodes=1", "max_steps=2"] * quick
        flags = "--seeds", "0" if quick else f"0-{seeds - 1}", "--workers", 1, "--resume"
        command("train", preset, *flags, "--out", out / name, *(f"--set={c}" for c in changes))
        return
    source, changes = REUSED[name]
    changes = prepare(changes, out)
    for run in sorted((out / source).glob("seed=*")):
        if not (out / name / run.name / "result.json").exists():
            evaluate(stored_config(run).assigned(changes), run, out / name / run.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?")
    parser.add_argument("rows", nargs="*", default=[*TRAINED, *REUSED])
    parser.add_argument("--quick", action="store_true", help="only check that the script runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = args.out or Path(scratch)
        for row in ["navigation/flat", "navigation/direct-llm"] if args.quick else args.rows:
            run_row(row, out, args.quick)
        print(to_csv(results_table(find_groups([out]))))
