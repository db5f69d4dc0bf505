"""Trains on the tasks of chain_tasks.py with the default settings, and prints the controls too.

    python examples/benchmarks/chains.py OUT [ROW ...] [--seeds 0 1 2]

The script resumes, and skips the runs that have finished.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import chain_tasks

import hierwrap

TASKS = {"Smithy-v0": chain_tasks.smithy, "Bakery-v0": chain_tasks.bakery}
SHARED = {"executor": "independent-q", "steps": 100_000, "episodes": 100, "pictures": False}
ROWS = {
    "language-model": {"tune_planner": True},
    "no-novelty": {"tune_planner": True, "planner": "table", "tuning": {"novelty": 0}},
    "table": {"tune_planner": True, "planner": "table"},
    "flat": {"planner": "none"},
}


def random_over_perfect_executor(make, episodes):
    """Return the success in percent of random subgoals, which a script pursues by the shortest way.

    The script gives up on a subgoal at once if the goods for it are lacking, which costs no step.
    """
    wins = 0
    env = make(planner="none").unwrapped
    for seed in range(episodes):
        env.reset(seed=seed)
        is_over = False
        while not is_over:
            goods = [good for good in env.stations if env.can_make(good)]
            if not goods:
                break
            for action in env.way_to(env.np_random.choice(goods)):
                _, reward, terminated, truncated, _ = env.step(action)
                wins += reward
                is_over = terminated or truncated
                if is_over:
                    break
    return 100 * wins / episodes


def main(out, rows, tasks, seeds, settings):
    for task in tasks:
        rate = random_over_perfect_executor(TASKS[task], episodes=10 * settings["episodes"])
        print(f"{task}, random subgoals over a perfect executor: {rate:.1f}%")
        for row in rows:
            keys = settings | ROWS[row]
            folders = {seed: out / task / f"{row}-{seed}" for seed in seeds}
            runs = [
                hierwrap.train(task, folder, resume=True, seed=seed, **keys)
                for seed, folder in folders.items()
            ]
            rates = [100 * run.result["success_rate"] for run in runs]
            by_seed = ", ".join(f"{rate:.0f}" for rate in rates)
            print(f"{task}, {row}: {statistics.mean(rates):.1f}% ({by_seed})", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?")
    parser.add_argument("rows", nargs="*", default=list(ROWS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tasks", nargs="+", default=list(TASKS))
    parser.add_argument("--quick", action="store_true", help="only check that the script runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = args.out or Path(scratch)
        if args.quick:
            main(out, ["flat"], args.tasks, [0], SHARED | {"steps": 64, "episodes": 2})
        else:
            main(out, args.rows, args.tasks, args.seeds, SHARED)
