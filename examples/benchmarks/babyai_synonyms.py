"""Plays BabyAI's held-out missions in MiniGrid's words and in synonyms that training never had.

    python examples/benchmarks/babyai_synonyms.py OUT [--seeds 0 1 2]

It trains the preset, and then two small networks without pretraining over that run's executor.
The script resumes, and skips the runs that have finished.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import hierwrap
from hierwrap.envs.minigrid.task import make
from hierwrap.registry.planner_learners import load_tuned_planner

ACTOR_STEPS = 128_000
# The settings with which this method solves the level when its features are "phrases".
ACTOR_TUNING = {"method": "hashed-actor", "random_start": 0, "rollout": 256, "exploration": 0.02}


def success(run, out, **keys):
    """Return the success in percent on the test episodes."""
    return 100 * hierwrap.evaluate(run, out=out, pictures=False, **keys)["success_rate"]


def stored_actor(run, samples):
    """Return the small network of a run as a planner, which may sample as the model does."""
    env = make("BabyAI-PutNextLocal-v0", planner="none", list_options=False)
    actor = load_tuned_planner(env.hierarchy.translator, str(run / "planner" / "actor"))
    actor.explore = samples
    return actor


def measure(out, seed, quick):
    """Return the success rates of one seed, by the name of the planner."""
    rates = {}
    if quick:
        executor = "babyai"
        sizes = {"steps": 640, "episodes": 2, "dev_episodes": 1}
    else:
        run = hierwrap.train("babyai", out / f"llm-{seed}", resume=True, seed=seed)
        reworded = success(run, out / f"llm-{seed}-synonyms", synonyms=True)
        rates["language model"] = 100 * run.result["success_rate"], reworded
        rates["random"] = [
            success(run, None, planner="random", synonyms=each) for each in (False, True)
        ]
        executor = str(run.folder)
        sizes = {"steps": ACTOR_STEPS}

    for features in ["words", "phrases"]:
        folder = out / f"{features}-{seed}"
        control = hierwrap.train(
            "babyai",
            folder,
            resume=True,
            seed=seed,
            planner="table",
            fallback="random",
            frozen_executor=executor,
            tuning=ACTOR_TUNING | {"features": features},
            pictures=False,
            worlds=64,
            **sizes,
        )
        for way in ["greedy", "sampled"]:
            actor = stored_actor(folder, samples=way == "sampled")
            plain = success(control, None, planner=actor)
            reworded = success(control, None, planner=actor, synonyms=True)
            rates[f"hashed {features}, {way}"] = plain, reworded
    return rates


def summary(rates):
    return f"{statistics.mean(rates):.1f}% ({', '.join(f'{rate:.1f}' for rate in rates)})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--quick", action="store_true", help="only check that the script runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = (args.out or Path(scratch)) / "babyai"
        runs = [measure(out, seed, args.quick) for seed in ([0] if args.quick else args.seeds)]
    for name in runs[0]:
        plain, reworded = zip(*[run[name] for run in runs], strict=True)
        print(f"{name}: {summary(plain)} as trained, and {summary(reworded)} in synonyms")
