"""Trains and evaluates the rows of MiniGrid and foraging, and prints them. It resumes.

python examples/benchmarks/public_benchmarks.py OUT [PRESET ...]
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from hierwrap.runs.config import read_config
from hierwrap.runs.folder import METRICS, stored_config
from hierwrap.runs.records import read_records
from hierwrap.runs.result import stored_result
from hierwrap.runs.trainer import evaluate, train

CONTROLS = {"random": "random", "first": "first", "zero-shot": "hf:google/flan-t5-small"}
FLAT = ["planner=none", "tune_planner=false", "pictures=false"]
FULL_VIEW = "observe_mission=true observe_objects=true"
FLAT_TRIALS = {
    "minigrid": [f"{FULL_VIEW} gamma=0.97 n_step=8"],
    "foraging": ["gamma=0.9", "gamma=0.99", "gamma=0.97 n_step=8", "gamma=0.8"],
}


def hierarchical(config, out, seed):
    """Return the result of the tuned planner, and of each control over the same executor."""
    run = out / f"llm-{seed}"
    results = {"llm": train(config.updated({"seed": seed}), run, True)}
    for name, planner in {**CONTROLS, "small-network": f"tuned:{run}/planner/actor"}.items():
        control = stored_config(run).for_evaluation().updated({"planner": planner})
        folder = out / f"{name}-{seed}"
        results[name] = stored_result(folder) or evaluate(control, run, folder)
    return results


def flat(configs, out, seeds):
    """Return the flat learner's result for each seed, with the trial that did best on dev."""

    def run(trial, seed):
        return train(configs[trial].updated({"seed": seed}), out / f"flat-{trial}-{seed}", True)

    def on_dev(trial):
        run(trial, 0)
        *_, (_, last) = read_records(out / f"flat-{trial}-0" / METRICS)
        return last["success_rate"], last["mean_return"]

    best = max(range(len(configs)), key=on_dev)
    return [run(best, seed) for seed in seeds]


def main(args, out):
    for preset in args.presets:
        config, rows = read_config(preset), {}
        trials = [config.assigned(FLAT + trial.split()) for trial in FLAT_TRIALS[preset]]
        if args.quick:
            print(preset, config.planner, *(trial.planner for trial in trials))
            continue
        for seed in [] if args.only == "flat" else args.seeds:
            for name, result in hierarchical(config, out / preset, seed).items():
                rows.setdefault(name, []).append(result)
        if args.only != "llm":
            rows["flat"] = flat(trials, out / preset, args.seeds)
        for name, results in rows.items():
            rates = [100 * result.success_rate for result in results]
            print(preset, name, f"{statistics.mean(rates):.1f}", [round(r, 1) for r in rates])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?")
    parser.add_argument("presets", nargs="*", default=list(FLAT_TRIALS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", choices=["llm", "flat"], help="the rows with a planner, or not")
    parser.add_argument("--quick", action="store_true", help="only check the configs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments, arguments.out or Path(scratch))
