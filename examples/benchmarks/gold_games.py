"""Trains two small text games from gold paths and valid actions, with no other setting.

    python examples/benchmarks/gold_games.py OUT [--seed 0]

The script resumes, and skips finished runs.
"""

import argparse
import tempfile
from pathlib import Path

from gold_tasks import Chests, Potions

import hierwrap

GAMES = {"Chests-v0": Chests, "Potions-v0": Potions}
for name, game in GAMES.items():
    hierwrap.register_text(
        name,
        game,
        demonstration=lambda obs, info: info["gold"],
        valid_actions=lambda obs, info: info["valid"],
    )


def play_at_random(name, episodes):
    result = hierwrap.evaluate(name, executor="random-action", episodes=episodes)
    print(f"{name}: {result['success_rate']:.0%} solved by chance", flush=True)


def main(out, names, seed):
    for name in names:
        result = hierwrap.train(
            name, out / f"{name}-{seed}", resume=True, seed=seed, episodes=0
        ).result
        subgoals = sum(result["subgoal_sources"].values()) / result["episodes"]
        print(
            f"{name}: {result['success_rate']:.0%} solved, in {result['mean_steps']:.1f} steps "
            f"and {subgoals:.1f} subgoals, after {result['seconds'] / 60:.0f} minutes",
            flush=True,
        )
        play_at_random(name, episodes=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?")
    parser.add_argument("games", nargs="*", default=list(GAMES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="only play random valid actions")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.quick:
            for name in GAMES:
                play_at_random(name, episodes=10)
        else:
            main(args.out or Path(scratch), args.games, args.seed)
