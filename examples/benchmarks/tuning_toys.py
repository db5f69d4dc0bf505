"""Tunes a planner with its defaults on the tests' toys: 4 worlds, 50,000 steps, a sparse reward."""

import argparse
import runpy
import tempfile
from pathlib import Path

from hierwrap.runs.config import Config
from hierwrap.runs.trainer import train

runpy.run_path(str(Path(__file__).parents[2] / "tests/runs/planners/toys.py"))

TOYS = {
    "errands": ("Errands-v0", {"places": 4, "errands": 3, "distance": 4, "prize": 100.0}),
    "vault": ("Vault-v0", {}),
    "noisy-errands": ("Errands-v0", {"places": 6, "prize": 0.01, "noisy": True}),
    "posts": ("Posts-v0", {"agents": 3, "posts": 5}),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("toys", nargs="*", default=list(TOYS))
parser.add_argument("--planner", default="hf:google/flan-t5-small")
parser.add_argument("--out", type=Path, help="keep the runs here, and resume them")
parser.add_argument("--quick", action="store_true", help="only check that the script runs")
args = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    for name in args.toys[: 1 if args.quick else None]:
        env_id, env = TOYS[name]
        planner, steps = ("table", 64) if args.quick else (args.planner, 50_000)
        config = Config(
            env_id, "independent-ppo", planner, steps, worlds=4, tune_planner=True, env=env
        ).updated({"episode_seeds": "64-bit", "deterministic": True})
        if env.get("noisy"):  # its prompts never recur, so the model would have to read each one
            config = config.updated({"tuning": {"method": "hashed-actor"}})
        result = train(config, (args.out or Path(scratch)) / name, resume=True)
        print(f"{name}: {result.success_rate:.1%} in {result.seconds:.0f} s", flush=True)
