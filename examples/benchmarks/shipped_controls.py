"""Puts controls beside the shipped MiniGrid and BabyAI agents, over the same executors.

On LockedRoom the control is a hand-written rule. On both tasks the agent also plays
without the hand-written action mask, which it trained with.
"""

import argparse
from contextlib import closing

from hierwrap.registry.shipped import shipped_run
from hierwrap.runs.config import read_config
from hierwrap.runs.numeric.executors import make_env, read_executor
from hierwrap.runs.rollout import play, summarise

ROWS = [
    ("minigrid", "the rule", {"planner": "rule"}, True),
    ("minigrid", "the LLM, without the mask", {}, False),
    ("babyai", "the LLM", {}, True),
    ("babyai", "the LLM, without the mask", {}, False),
]


def success_rate(preset, changes, with_mask):
    """Return the success rate of a preset's shipped weights on its test episodes."""
    run = shipped_run(preset)
    config = read_config(preset).for_evaluation(run).updated(changes)
    with closing(make_env(config, min(config.worlds, config.episodes))) as env:
        executor, _ = read_executor(config, run, env)
        # The mask is in the info, so an executor that is given no info has no mask.
        act = executor if with_mask else lambda obs: executor(obs)
        episodes = play(env, act, config.episode_seed("test"), config.episodes)
        return summarise(episodes)["success_rate"], env.hierarchy.fallbacks


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one episode under the rule")
    args = parser.parse_args()
    for preset, name, changes, with_mask in ROWS[:1] if args.quick else ROWS:
        short = {"episodes": 1} if args.quick else {}
        rate, fallbacks = success_rate(preset, changes | short, with_mask)
        print(f"{preset}, {name}: {rate:.1%}, with {fallbacks} fallbacks", flush=True)
