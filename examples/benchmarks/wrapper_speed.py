"""Times the wrappers, with a cached planner, against the same environments without them.

Both sides take the same actions and reset finished episodes. They take turns within one run, and
each figure is the median over the rounds. Name cases to run only those:

    single      one CartPole, against three of Gymnasium's stock wrappers
    cartpole    a batch of CartPoles, against a plain loop that stacks nothing
    spread      a batch of PettingZoo teams, likewise
    navigation  a batch of VMAS worlds, against the bare batch
    workers     two worker processes, against one
"""

import functools
import math
import sys
import time

import gymnasium as gym
import numpy as np
import torch
from mpe2 import simple_spread_v4
from timing import QUICK, seconds

import hierwrap

WORLDS = 2 if QUICK else 64
ROUNDS = 1 if QUICK else 9
LANDMARKS = {"red": 4, "green": 6, "blue": 8}
"""Where the offset to each landmark starts in an observation of simple spread."""


@functools.cache
def cached(prompt):
    """Stands for a model whose replies are all in the cache: it takes the word before the colon."""
    return prompt.partition(":")[0]


def cartpole():
    sides = {"left": -0.1, "right": 0.1}
    return hierwrap.SubgoalWrapper(
        gym.make("CartPole-v1"),
        cached,
        describe=lambda obs, info: f"{'left' if obs[2] < 0 else 'right'}: the pole leans there.",
        options=lambda obs, info: sides,
        progress=lambda side, obs, info: -abs(obs[0] - sides[side]),
        reached=lambda side, obs, info: abs(obs[0] - sides[side]) < 0.01,
        channel=hierwrap.OneHotChannel(sides),
    )


def spread():
    def distance(landmark, obs):
        column = LANDMARKS[landmark]
        return math.hypot(obs[column], obs[column + 1])

    def describe(obs, info):
        nearest = min(LANDMARKS, key=lambda landmark: distance(landmark, obs))
        return f"{nearest}: nearest."

    return hierwrap.ParallelSubgoalWrapper(
        simple_spread_v4.parallel_env(),
        cached,
        describe=describe,
        options=lambda obs, info: LANDMARKS,
        progress=lambda landmark, obs, info: -distance(landmark, obs),
        reached=lambda landmark, obs, info: distance(landmark, obs) < 0.1,
        channel=hierwrap.OneHotChannel(LANDMARKS),
    )


class Slow(gym.Wrapper):
    """Computes for 5 ms in each step."""

    def step(self, action):
        end = time.process_time() + 0.005
        while time.process_time() < end:
            pass
        return super().step(action)


hierwrap.register("SpeedCartPole-v0", cartpole)
hierwrap.register("SpeedSpread-v0", spread, team=True)
hierwrap.register(
    "SpeedSlow-v0", lambda: hierwrap.SubgoalWrapper(Slow(gym.make("CartPole-v1")), "none")
)


def random_actions(batch, steps):
    """Return actions shaped ``[steps, worlds, agents]``."""
    shape = (3 if QUICK else steps, batch.num_envs, len(batch.agents))
    return np.random.default_rng(0).integers(batch.action_space.n, size=shape)


def play_one(env, actions):
    env.reset(seed=0)
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()


def play_wrapped(batch, actions):
    batch.reset(seed=0)
    for row in actions:
        batch.step(row)


def play_bare_envs(envs, actions):
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    for row in actions:
        for env, action in zip(envs, row[:, 0], strict=True):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()


def play_bare_teams(envs, actions):
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    for row in actions:
        for env, team_actions in zip(envs, row, strict=True):
            env.step(dict(zip(env.agents, team_actions, strict=True)))
            if not env.agents:
                env.reset()


def play_bare_batch(worlds, actions):
    worlds.reset(np.ones(worlds.num_envs, bool), 0)
    for row in actions:
        _, _, terminated, _, _ = worlds.step(row)
        if terminated.any():
            worlds.reset(terminated.numpy(), None)


def take_turns(ours, theirs, rounds=ROUNDS):
    """Return the CPU seconds of two functions in each round, as two vectors."""
    ours()  # fills the cache
    times = np.array([[seconds(ours), seconds(theirs)] for _ in range(rounds)])
    return times[:, 0], times[:, 1]


def race(label, batch, play_bare, bare, actions):
    our_times, bare_times = take_turns(
        lambda: play_wrapped(batch, actions), lambda: play_bare(bare, actions)
    )
    steps = len(actions) * batch.num_envs
    ours = np.median(our_times) / steps
    theirs = np.median(bare_times) / steps
    print(
        f"{label}, {batch.num_envs} worlds: {np.median(bare_times / our_times):.2f} of bare; "
        f"{1 / ours:,.0f} against {1 / theirs:,.0f} steps a second; "
        f"{(ours - theirs) * 1e6:.1f} µs added to a world's step"
    )


def time_single():
    """The time of a step includes its share of the resets and of the planning."""
    wrapped = cartpole()
    stock = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    stock = gym.wrappers.NormalizeReward(stock)
    stock = gym.wrappers.RecordEpisodeStatistics(stock)
    actions = np.random.default_rng(0).integers(2, size=100 if QUICK else 500)
    our_times, stock_times = take_turns(
        lambda: play_one(wrapped, actions), lambda: play_one(stock, actions), 5 * ROUNDS
    )
    ours = np.median(our_times) / len(actions)
    theirs = np.median(stock_times) / len(actions)
    print(
        f"CartPole, one wrapper: {np.median(our_times / stock_times):.2f} times the cost of three "
        f"stock wrappers; {ours * 1e6:.0f} against {theirs * 1e6:.0f} µs a step"
    )


def time_cartpole():
    batch = hierwrap.batched_env("SpeedCartPole-v0", WORLDS)
    envs = [cartpole().env for _ in range(WORLDS)]
    race("CartPole", batch, play_bare_envs, envs, random_actions(batch, 100))


def time_spread():
    batch = hierwrap.batched_env("SpeedSpread-v0", WORLDS)
    envs = [spread().env for _ in range(WORLDS)]
    race("simple spread", batch, play_bare_teams, envs, random_actions(batch, 25))


def time_navigation():
    for worlds in [2] if QUICK else [64, 1024]:
        batch = hierwrap.batched_env("HierNavigation-v0", worlds)
        unplanned = hierwrap.batched_env("HierNavigation-v0", worlds, planner="none")
        actions = torch.as_tensor(random_actions(batch, 99))
        race("navigation", batch, play_bare_batch, unplanned.env, actions)
        race('navigation, with planner="none" as bare', batch, play_wrapped, unplanned, actions)


def time_workers():
    """This case is timed by the clock, so it needs two idle cores."""
    one = hierwrap.batched_env("SpeedSlow-v0", 8, env_workers=1)
    two = hierwrap.batched_env("SpeedSlow-v0", 8, env_workers=2)
    actions = random_actions(one, 15)

    def clock_seconds(batch):
        start = time.perf_counter()
        play_wrapped(batch, actions)
        return time.perf_counter() - start

    speedups = [clock_seconds(one) / clock_seconds(two) for _ in range(ROUNDS)]
    print(f"two workers, 8 worlds: {np.median(speedups):.2f} times one")
    one.close()
    two.close()


CASES = {
    "single": time_single,
    "cartpole": time_cartpole,
    "spread": time_spread,
    "navigation": time_navigation,
    "workers": time_workers,
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    named = [name for name in sys.argv[1:] if name != "--quick"]
    for case in named or CASES:
        CASES[case]()
