"""Times the three faces, with a warm cache, against bare VMAS on the same actions.

Each turn is one episode: a reset and 99 steps.
"""

from functools import partial

import gymnasium as gym
import numpy as np
import torch
import vmas
from timing import QUICK, compare, seconds

import hierwrap

ID, AGENTS, STEPS = "HierNavigation-v0", 4, 3 if QUICK else 99
SCENARIO = {"n_agents": AGENTS, "agents_with_same_goal": AGENTS, "collisions": False}


def bare(worlds):
    return vmas.make_env(
        "navigation", worlds, continuous_actions=False, terminated_truncated=True, **SCENARIO
    )


def episode(env, actions):
    return seconds(lambda: [env.reset(seed=0), *(env.step(action) for action in actions)])


def race(label, ours, our_actions, peer, peer_actions):
    episode(ours, our_actions)  # fills the cache
    compare(label, partial(episode, ours, our_actions), partial(episode, peer, peer_actions))


def draw(worlds):
    return torch.as_tensor(np.random.default_rng(0).integers(9, size=(STEPS, worlds, AGENTS)))


if __name__ == "__main__":
    torch.set_num_threads(1)
    for worlds in [2] if QUICK else [64, 1024]:
        ours, peer, actions = hierwrap.batched_env(ID, worlds), bare(worlds), draw(worlds)
        race(f"{worlds} worlds", ours, actions, peer, [list(a.split(1, dim=1)) for a in actions])
        flat = hierwrap.batched_env(ID, worlds, planner="none")
        race(f"{worlds} worlds, with planner='none' as the peer", ours, actions, flat, actions)
    rows, peer_actions = draw(1)[:, 0].numpy(), [list(a.split(1, dim=1)) for a in draw(1)]
    race("Gymnasium", gym.make(ID), rows, bare(1), peer_actions)
    team = hierwrap.parallel_env(ID)
    named = [dict(zip(team.possible_agents, row, strict=True)) for row in rows]
    race("PettingZoo", team, named, bare(1), peer_actions)
