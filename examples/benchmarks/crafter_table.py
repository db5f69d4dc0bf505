"""Trains the rows of the Crafter table, and prints each row's score.

    python examples/benchmarks/crafter_table.py OUT [ROW ...] [--seeds 0 1 2] [--pixels]

The official score is over all training episodes. The script resumes, and skips finished runs.
"""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

import gymnasium as gym
import torch

import hierwrap
from hierwrap.envs.crafter import scores, task
from hierwrap.envs.crafter.flat import CrafterEnv
from hierwrap.policies.planners.novelty import Rarity

FLAT_PPO = {
    "planner": "none",
    "tune_planner": False,
    "executor": "independent-ppo",
    "worlds": 32,
    "width": 256,
    "gamma": 0.95,
    "gae_lambda": 0.65,
    "learning_rate": 1e-3,
    "rollout": 32,
    "batch_size": 256,
    "standardize": True,
    "epoch_length": 6250,
}
# The language model has no part in training, so the row leaves out its distillation, which
# `hierwrap train crafter` adds. The run's own test is under random subgoals, and `print_controls`
# adds the small network's.
WITHOUT_LANGUAGE_MODEL = {"planner": "table", "evaluation.planner": "random"}
ROWS = {
    "hierarchy": WITHOUT_LANGUAGE_MODEL,
    "flat": FLAT_PPO,
    "flat-with-bonus": FLAT_PPO | {"env_id": "CrafterWithBonus-v0", "evaluation.env.bonus": False},
    "flat-q": {"planner": "none", "tune_planner": False},
    "rule": {"env_id": "CrafterWithRule-v0", "planner": "rule", "tune_planner": False},
}
# From pixels, these settings keep a run within two CPU hours. Each learner then trains on every
# step about twice, and neither was tuned for this input.
FOR_PIXELS = {
    "hierarchy": {"hindsight_updates": 1, "batch_size": 64, "learning_rate": 5e-4},
    "flat": {"passes": 2},
}
# For each thing to make: what it costs, and what must be in view.
RECIPES = {
    "make wood pickaxe": ({"wood": 1}, ["table"]),
    "make wood sword": ({"wood": 1}, ["table"]),
    "make stone pickaxe": ({"wood": 1, "stone": 1}, ["table"]),
    "make stone sword": ({"wood": 1, "stone": 1}, ["table"]),
    "place stone": ({"stone": 1}, []),
    "place furnace": ({"stone": 4}, ["table"]),
    "make iron pickaxe": ({"wood": 1, "coal": 1, "iron": 1}, ["table", "furnace"]),
    "make iron sword": ({"wood": 1, "coal": 1, "iron": 1}, ["table", "furnace"]),
}
# For each material: the tool that mining it needs, and how much of it to hold.
MINING = {
    "diamond": ("iron_pickaxe", 1),
    "iron": ("stone_pickaxe", 2),
    "coal": ("wood_pickaxe", 2),
    "stone": ("wood_pickaxe", 5),
}


def rule(obs, info):
    """A hand-written planner that knows the recipes. It is only a reference."""
    held = info["inventory"]
    seen = info["nearby"]
    done = {name.replace("_", " ") for name, count in info["achievements"].items() if count}
    for creature in ["zombie", "skeleton"]:
        if creature in seen and held["wood_sword"] and f"defeat {creature}" not in done:
            return f"defeat {creature}"
    if "water" in seen and (held["drink"] < 5 or "collect drink" not in done):
        return "collect drink"
    if "cow" in seen and (held["food"] < 6 or "eat cow" not in done):
        return "eat cow"
    if held["energy"] < 3:
        return "wake up"
    for name, (costs, stations) in RECIPES.items():
        if name in done or any(held[item] < amount for item, amount in costs.items()):
            continue
        if all(station in seen for station in stations):
            return name
        if "table" not in seen and held["wood"] >= 3:
            return "place table"
        if "table" in seen and held["stone"] >= 4:
            return "place furnace"
    for material, (tool, amount) in MINING.items():
        if material in seen and held[tool] and held[material] < amount:
            return f"collect {material}"
    if held["wood"] < 4:
        return "collect wood"
    if "place plant" not in done:
        return "place plant" if held["sapling"] else "collect sapling"
    return "collect iron" if held["stone_pickaxe"] else "collect stone"


class SharedBonus:
    """The planner's bonus, over all the worlds of one run. It falls to 0 over ``steps``."""

    def __init__(self, steps):
        self.rarity = Rarity()
        self.steps = steps
        self.steps_done = 0

    def __call__(self, world, events):
        self.steps_done += 1
        weight = max(0, 1 - self.steps_done / self.steps)
        if not events:
            return 0.0
        earlier = torch.tensor([[self.rarity.count(world, event) for event in events]])
        bonuses = Rarity.bonuses(self.rarity.rates(events), torch.ones(earlier.shape), earlier)
        return weight * float(sum(bonuses))


class WithBonus(gym.Wrapper):
    """Adds a SharedBonus for every event to the reward, for a learner without a planner."""

    bonus = None
    counts = None

    def reset(self, **keywords):
        obs, info = self.env.reset(**keywords)
        if self.counts is not None:
            self.bonus.rarity.end_episode(id(self))
        self.counts = task.events(obs, info)
        return obs, info

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        counts = task.events(obs, info)
        events = [name for name, count in counts.items() if count > self.counts[name]]
        self.counts = counts
        return obs, reward + self.bonus(id(self), events), terminated, truncated, info


def crafter_with_bonus(planner="none", observation="symbolic", bonus=True, **parts):
    """Return Crafter with the bonus. Evaluation has none, or it would change the counts."""
    env = CrafterEnv(observation)
    return hierwrap.SubgoalWrapper(
        WithBonus(env) if bonus else env,
        planner,
        describe=task.describe,
        events=task.events,
        metrics=scores.achievements,
        score=scores.crafter_score,
        **parts,
    )


def crafter_with_rule(planner="rule", **parts):
    return task.make(planner, rule=rule, **parts)


hierwrap.register("CrafterWithBonus-v0", crafter_with_bonus)
hierwrap.register("CrafterWithRule-v0", crafter_with_rule)


def measure(row, folder, keys):
    """Return a row's result for one seed."""
    if keys["observation"] == "pixels":
        keys = keys | FOR_PIXELS.get(row, {})
    if row == "flat-with-bonus":
        WithBonus.bonus = SharedBonus(keys["steps"])
        if not (folder / "result.json").exists():  # no checkpoint holds the bonus's counts
            shutil.rmtree(folder, ignore_errors=True)
    return hierwrap.train("crafter", folder, resume=True, **ROWS[row] | keys).result


def summary(figures):
    return f"{statistics.mean(figures):.1f} ({', '.join(f'{each:.1f}' for each in figures)})"


def print_controls(folders):
    """Print the scores of other planners over the hierarchy's executors, on the same episodes."""
    for name, spec in {"its small network": "tuned:{}/planner/actor", "none": "none"}.items():
        results = [hierwrap.evaluate(folder, planner=spec.format(folder)) for folder in folders]
        print(f"  under {name}: {summary([result['score'] for result in results])}", flush=True)


def main(out, rows, seeds, keys):
    for row in rows:
        folders = {seed: out / keys["observation"] / f"{row}-{seed}" for seed in seeds}
        results = [measure(row, folder, keys | {"seed": seed}) for seed, folder in folders.items()]
        official = summary([result.get("train_score") or 0 for result in results])
        final = summary([result["score"] for result in results])
        tested = "under random subgoals" if row == "hierarchy" else "with the final weights"
        print(f"{row}: {official} over training, and {final} {tested}", flush=True)
        if row == "hierarchy":
            print_controls(list(folders.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?")
    parser.add_argument("rows", nargs="*", default=list(ROWS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--pixels", action="store_true", help="the benchmark's own input")
    parser.add_argument("--quick", action="store_true", help="only check the rule and the bonus")
    args = parser.parse_args()
    if args.quick:
        WithBonus.bonus = SharedBonus(steps=10)
        env = crafter_with_bonus("rule", rule=rule)
        env.reset(seed=0)
        print("the rule starts with:", env.step(0)[-1]["subgoal"])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            observation = "pixels" if args.pixels else "symbolic"
            keys = {"steps": args.steps, "observation": observation, "pictures": False}
            main(args.out or Path(scratch), args.rows, args.seeds, keys)
