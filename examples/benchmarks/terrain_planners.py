"""L2M2's MOSMAC experiments on the embedded simulator: every planner over frozen executors.

For each seed, one executor is trained on random routes of waypoints, and then never again. Whatever
is finished is kept in --out, so a second call goes on where the first one stopped.
"""

import argparse
import functools
import json
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

import hierwrap
from hierwrap.cli.main import main as hierwrap_command
from hierwrap.core.arrays import pick
from hierwrap.core.files import write_text
from hierwrap.runs.config import read_config
from hierwrap.runs.result import stored_result
from hierwrap.runs.rollout import play
from hierwrap.runs.seeds import episode_seed
from hierwrap.runs.trainer import train

LLM = "lora:terrain-v1"
UNSEEN_MAPS = {"map": "generated", "map_seed": 1000, "map_count": 20}
DEV_MAP_SEED = 500
SETTINGS = {
    "waypoints": {"waypoints": True},
    "trip": {},
    "random-trips": {"start": "random", "target": "random"},
    "unseen-maps": UNSEEN_MAPS,
    "slow-trip": {"speed": 1.125, "replan_every": 20},
}
FLAT_TRIALS = {
    f"gamma={gamma},scale={scale}": {"gamma": gamma, "n_step": n_step, "reward_scale": scale}
    for gamma, n_step in [(0.9, 3), (0.98, 8)]
    for scale in (1.0, 10.0)
}
FALCON_TRIALS = {
    f"{state},{value}": [f"--state-vigilance={state}", f"--value-vigilance={value}"]
    for state, value in [(0.9, 0.5), (0.8, 0.5), (0.97, 0.5), (0.9, 0.8)]
}
# With waypoints it learns from the task's own rewards, whose returns reach 20.
FALCON_TRIALS_WITH_WAYPOINTS = {
    f"{scale},{discount}": [f"--reward-scale={scale}", f"--discount={discount}"]
    for scale in (0.05, 0.3)
    for discount in (0.9, 0.3)
}


def trials_of(row, setting):
    if row == "falcon":
        return FALCON_TRIALS_WITH_WAYPOINTS if setting == "waypoints" else FALCON_TRIALS
    return FLAT_TRIALS if row == "flat-qmix" else {}


class StraightAtTheTarget:
    """The control for the executor alone: it is told what the task tells it, and no more."""

    source = "rule"

    def plan(self, situations):
        return ["goal"] * len(situations)


ROWS = {
    "flat-qmix": {"planner": "none"},
    "route-rule": {"planner": "rule", "memory": False, "choose_route": False},
    "executor-alone": {"planner": StraightAtTheTarget()},
    "random": {"planner": "random", "memory": False},
    "greedy-rule": {"planner": "rule", "memory": False},
    "falcon": {"memory": False},
    "memory-rule": {"planner": "rule"},
    "llm-no-memory": {"planner": LLM, "memory": False},
    "llm": {"planner": LLM},
    "llm-coarse-map": {"planner": LLM, "coarse_map": True},
    "llm-zero-shot": {"planner": "hf:google/flan-t5-small"},
}


class Study:
    def __init__(self, args):
        self.args, self.out = args, args.out
        self.task = {"map": args.map, "max_steps": args.max_steps}

    def run(self, name, preset, seed, changes):
        """Return the folder of a trained executor."""
        folder = self.out / name / f"seed={seed}"
        budget = {"steps": self.args.steps, "seed": seed, "pictures": False, "evaluation": None}
        config = read_config(preset).updated({"env": self.task}).updated(budget | changes)
        if stored_result(folder) is None:
            train(config, folder, resume=True)
        return folder

    def frozen_run(self, seed):
        return self.run("executors", "terrain-waypoints", seed, {})

    def flat_run(self, setting, seed, trial):
        env = SETTINGS[setting] | {"memory": False, "explored_map": False}
        if setting == "unseen-maps":
            env["map_seed"] = 0
        changes = {"planner": "none", "env": env, "settings": {"qmix": FLAT_TRIALS[trial]}}
        return self.run(f"flat-{setting}/{trial}", "terrain", seed, changes)

    def falcon(self, setting, trial):
        """Return a controller's spec. On the complex map it may practise on the map itself."""
        if setting == "waypoints":  # the simulated high-level task has no waypoints
            source = [str(self.frozen_run(0)), "--set", "choose_route=true"]
            source += ["--subgoals", "waypoint", "other waypoint"]  # as HiSOMA's chooses
        elif setting == "unseen-maps":
            source = ["terrain"]
        else:
            changes = {"map": self.args.map} | SETTINGS[setting]
            source = ["terrain", *(f"--set={key}={value}" for key, value in changes.items())]
        if not (path := self.out / f"falcon-{setting}-{trial}.safetensors").exists():
            flags = [f"--decisions={self.args.decisions}", "--set=worlds=32"]
            flags += trials_of("falcon", setting)[trial]
            if hierwrap_command(["falcon", *source, "--out", str(path), *flags]):
                raise SystemExit(1)
        return f"falcon:{path}"

    def measure(self, row, setting):
        """Choose among a baseline's trials on dev seeds, and then test."""
        trials = list(trials_of(row, setting))[: self.args.trials]
        dev = {trial: self.play(row, setting, trial, "dev", [0]) for trial in trials}
        best = max(dev, key=lambda t: (dev[t]["success"], dev[t]["return"]), default=None)
        return self.play(row, setting, best, "test", range(self.args.seeds)) | {
            "dev": dev,
            "chosen": best,
        }

    def play(self, row, setting, trial, purpose, seeds):
        """Play every seed's episodes in one batch, each share of it under its own executor."""
        flat, each = row == "flat-qmix", self.args.episodes
        runs = [self.flat_run(setting, s, trial) if flat else self.frozen_run(s) for s in seeds]
        executors = [_executor(run) for run in runs]
        arguments = self.task | SETTINGS[setting] | ROWS[row]
        if purpose == "dev" and setting == "unseen-maps":
            arguments["map_seed"] = DEV_MAP_SEED
        if row == "falcon":
            arguments["planner"] = self.falcon(setting, trial)

        def act(obs):
            shares = (pick(obs, slice(seed * each, (seed + 1) * each)) for seed in seeds)
            return torch.cat([e(share) for e, share in zip(executors, shares, strict=True)])

        with closing(hierwrap.batched_env("HierTerrain-v0", len(seeds) * each, **arguments)) as env:
            episodes = play(env, act, episode_seed(purpose, 0, size="64-bit"), env.num_envs)
        records = [episode.to_numeric_record() for episode in episodes]
        by_seed = {
            key: np.reshape([record[key] for record in records], (-1, each)).mean(axis=1).tolist()
            for key in ("success", "return", "steps")
        }
        return by_seed | {"planner": env.hierarchy.report()}


@functools.cache
def _executor(run):
    return hierwrap.load(run).executor


def applies(row, setting):
    only_with, only_without = ("route-rule",), ("executor-alone", "llm-coarse-map")
    return row not in (only_without if setting == "waypoints" else only_with)


def table(results, key, factor, digits):
    lines = ["| planner | " + " | ".join(SETTINGS) + " |", "|---" * (1 + len(SETTINGS)) + "|"]
    for row in ROWS:
        cells = []
        for setting in SETTINGS:
            values = factor * np.array(results.get(f"{row}/{setting}", {}).get(key, []))
            figure = len(values) and f"{values.mean():.{digits}f} ± {values.std():.{digits}f}"
            cells.append(figure or ("not run" if applies(row, setting) else ""))
        lines.append(f"| {row} | " + " | ".join(cells) + " |")
    return "\n".join(lines)


def main(args):
    args.out.mkdir(parents=True, exist_ok=True)
    path, study = args.out / "results.json", Study(args)
    protocol = {key: str(getattr(args, key)) for key in ("map", "seeds", "episodes", "steps")}
    stored = (
        json.loads(path.read_text()) if path.exists() else {"format": 1, **protocol, "rows": {}}
    )
    if any(stored[key] != value for key, value in protocol.items()):
        raise SystemExit(f"{path} was made with other arguments. Change --out.")
    for row in args.rows:
        for setting in args.settings:
            if applies(row, setting) and (name := f"{row}/{setting}") not in stored["rows"]:
                stored["rows"][name] = study.measure(row, setting)
                write_text(path, json.dumps(stored, indent=1))
                print(name, f"{np.mean(stored['rows'][name]['success']):.1%}", flush=True)
    print("\nWins in percent, mean ± standard deviation over seeds\n")
    print(table(stored["rows"], "success", 100, 1))
    print("\nReturns\n")
    print(table(stored["rows"], "return", 1, 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--map", help="the path of MOSMAC's complex .SC2Map")
    parser.add_argument("--out", type=Path, default=Path("runs/terrain-planners"))
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--episodes", type=int, default=32, help="for each seed")
    parser.add_argument("--steps", type=int, default=96_000, help="to train each executor")
    parser.add_argument("--decisions", type=int, default=20_000, help="to train each FALCON")
    parser.add_argument("--trials", type=int, default=4, help="settings tried for a baseline")
    parser.add_argument("--max-steps", type=int, default=500)
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.quick:
            small = {"seeds": 1, "episodes": 2, "steps": 960, "decisions": 64, "max_steps": 10}
            small["trials"] = 1
            chosen = {"rows": ["flat-qmix", "falcon", "memory-rule"], "settings": ["trip"]}
            vars(arguments).update(small | chosen, map="flat", out=Path(scratch))
        if arguments.map is None:
            parser.error("Give --map, the path of 4t_vs_4t_large_complex.SC2Map.")
        main(arguments)
