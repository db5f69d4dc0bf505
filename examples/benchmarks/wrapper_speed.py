"""Times the batched wrapper, with a cached planner, against the same environment bare.

Both sides take the same actions and reset finished episodes. The bare side is a plain loop that
stacks nothing. Name cases to run only those: cartpole, spread, navigation, workers.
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

WORLDS, ROUNDS = (2, 1) if QUICK else (64, 9)
LANDMARKS = {"red": 4, "green": 6, "blue": 8}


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
        return math.hypot(obs[LANDMARKS[landmark]], obs[LANDMARKS[landmark] + 1])

    return hierwrap.ParallelSubgoalWrapper(
        simple_spread_v4.parallel_env(),
        cached,
        describe=lambda obs, info: f"{min(LANDMARKS, key=lambda l: distance(l, obs))}: nearest.",  # noqa: E741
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


def draw(batch, steps):
    shape = 3 if QUICK else steps, batch.num_envs, len(batch.agents)
    return np.random.default_rng(0).integers(batch.action_space.n, size=shape)


def wrapped(batch, actions):
    batch.reset(seed=0)
    for row in actions:
        batch.step(row)


def bare_single(envs, actions):
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    for row in actions:
        for env, action in zip(envs, row[:, 0], strict=True):
            if any(env.step(action)[2:4]):
                env.reset()


def bare_team(envs, actions):
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    for row in actions:
        for env, own in zip(envs, row, strict=True):
            env.step(dict(zip(env.agents, own, strict=True)))
            if not env.agents:
                env.reset()


def bare_batch(worlds, actions):
    worlds.reset(np.ones(worlds.num_envs, bool), 0)
    for row in actions:
        if (won := worlds.step(row)[2]).any():
            worlds.reset(won.numpy(), None)


def race(label, batch, bare, flat, actions):
    sides = functools.partial(wrapped, batch, actions), functools.partial(bare, flat, actions)
    sides[0]()  # fills the cache
    times = np.array([[seconds(side) for side in sides] for _ in range(ROUNDS)])
    (ours, theirs), steps = np.median(times, axis=0), len(actions) * batch.num_envs
    print(
        f"{label}, {batch.num_envs} worlds: {np.median(times[:, 1] / times[:, 0]):.2f} of bare; "
        f"{steps / ours:,.0f} against {steps / theirs:,.0f} steps a second; "
        f"{(ours - theirs) / steps * 1e6:.1f} µs added to a world's step"
    )


def time_cartpole():
    batch, flat = (
        hierwrap.batched_env("SpeedCartPole-v0", WORLDS),
        [cartpole().env for _ in range(WORLDS)],
    )
    race("CartPole", batch, bare_single, flat, draw(batch, 100))


def time_spread():
    batch, flat = (
        hierwrap.batched_env("SpeedSpread-v0", WORLDS),
        [spread().env for _ in range(WORLDS)],
    )
    race("simple spread", batch, bare_team, flat, draw(batch, 25))


def time_navigation():
    for worlds in [2] if QUICK else [64, 1024]:
        batch = hierwrap.batched_env("HierNavigation-v0", worlds)
        other = hierwrap.batched_env("HierNavigation-v0", worlds, planner="none")
        actions = torch.as_tensor(draw(batch, 99))
        race("navigation", batch, bare_batch, other.env, actions)
        race('navigation, with planner="none" as bare', batch, wrapped, other, actions)


def time_workers():
    """This one is timed by the clock, so it needs two idle cores."""
    batches = [hierwrap.batched_env("SpeedSlow-v0", 8, env_workers=count) for count in (1, 2)]
    actions, times = draw(batches[0], 15), []
    for batch in batches * ROUNDS:
        start = time.perf_counter()
        wrapped(batch, actions)
        times.append(time.perf_counter() - start)
    print(f"two workers, 8 worlds: {np.median(np.divide(times[::2], times[1::2])):.2f} times one")
    for batch in batches:
        batch.close()


if __name__ == "__main__":
    torch.set_num_threads(1)
    named = [name for name in sys.argv[1:] if name != "--quick"]
    for case in named or ["cartpole", "spread", "navigation", "workers"]:
        globals()[f"time_{case}"]()
