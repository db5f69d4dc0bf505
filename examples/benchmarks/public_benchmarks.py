"""Trains and evaluates the rows of MiniGrid, BabyAI and foraging, and prints them. It resumes.

python examples/benchmarks/public_benchmarks.py OUT [PRESET ...]
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from hierwrap.runs.config import read_config
from hierwrap.runs.folder import METRICS, stored_config
from hierwrap.runs.recipes import evaluate, train
from hierwrap.runs.result import stored_result

CONTROLS = {"random": "random", "first": "first", "zero-shot": "hf:google/flan-t5-small"}
FLAT = ["planner=none", "tune_planner=false", "pictures=false"]
READS_MISSION = {"minigrid": True, "babyai": True, "foraging": False}
FLAT_TRIALS = [["gamma=0.9"], ["gamma=0.99"], ["gamma=0.97", "n_step=8"]]


def hierarchical(config, out, seed):
    """Return the result of the tuned planner, and of each control over the same executor."""
    run = out / f"llm-{seed}"
    results = {"llm": stored_result(run) or train(config.updated({"seed": seed}), run, True)}
    for name, planner in CONTROLS.items():
        control = stored_config(run).for_evaluation().updated({"planner": planner})
        folder = out / f"{name}-{seed}"
        results[name] = stored_result(folder) or evaluate(control, run, folder)
    return results


def flat(config, out, seed):
    """Return the result of the flat learner, with the trial that did best on seed 0's dev seeds."""

    def run(trial, seed):
        folder = out / f"flat-{trial}-{seed}"
        result = train(config.assigned([*FLAT_TRIALS[trial], f"seed={seed}"]), folder, True)
        return json.loads((folder / METRICS).read_text().splitlines()[-1]), result

    curves = [run(trial, 0)[0] for trial in range(len(FLAT_TRIALS))]
    scores = [(last["success_rate"], last["mean_return"]) for last in curves]
    return {"flat": run(scores.index(max(scores)), seed)[1]}


def main(args, out):
    for preset in args.presets:
        config, rows = read_config(preset), {}
        flat_config = config.assigned(FLAT + ["observe_mission=true"] * READS_MISSION[preset])
        if args.quick:
            print(preset, config.planner, flat_config.planner)
            continue
        for seed in args.seeds:
            results = {} if args.only == "flat" else hierarchical(config, out / preset, seed)
            results |= {} if args.only == "llm" else flat(flat_config, out / preset, seed)
            for name, result in results.items():
                rows.setdefault(name, []).append(100 * result.success_rate)
        for name, rates in rows.items():
            print(preset, name, f"{statistics.mean(rates):.1f}", [round(r, 1) for r in rates])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?")
    parser.add_argument("presets", nargs="*", default=list(READS_MISSION))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", choices=["llm", "flat"], help="the rows with a planner, or not")
    parser.add_argument("--quick", action="store_true", help="only check the configs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments, arguments.out or Path(scratch))
