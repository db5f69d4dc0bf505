"""What ten times the worlds, the agents or the steps cost, with a warm cache.

A preset's shipped executor plays under its LLM planner, so worlds end and reset all the time.
"""

import statistics

import torch
from timing import QUICK, seconds

import hierwrap

BASE = (
    {"worlds": 1, "agents": 1, "steps": 1} if QUICK else {"worlds": 256, "agents": 4, "steps": 200}
)


def make_player(run, worlds, agents, steps):
    env = hierwrap.batched_env(run.config.env_id, worlds, n_agents=agents)

    def play():
        obs, _ = env.reset(seed=0)
        for _ in range(steps):
            obs, *_ = env.step(run.executor(obs))

    play()  # fills the cache
    return play


if __name__ == "__main__":
    torch.set_num_threads(1)
    for preset in ["navigation"] if QUICK else ["navigation", "passage"]:
        run = hierwrap.load(preset)
        small = make_player(run, **BASE)
        for name, count in BASE.items():
            large = make_player(run, **BASE | {name: 10 * count})
            ratio = statistics.median(seconds(large) / seconds(small) for _ in range(3))
            print(f"{preset}, {count:,} to {10 * count:,} {name}: {ratio:.1f} times", flush=True)
