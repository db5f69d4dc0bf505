"""Speed, memory and repeatability beside the stock ScienceWorld, on the same gold paths."""

import argparse
import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
from scienceworld import ScienceWorldEnv

from hierwrap.envs.scienceworld import ScienceWorld
from hierwrap.envs.scienceworld.options import action_options
from hierwrap.envs.scienceworld.tasks import TASKS

TIMED_ACTIONS = 30  # Of each path. The stock wrapper needs seconds for a step in a grown garden.
WARM_UP_PASSES = 5  # Java compiles its hot code only after many calls.


class Ours:
    """The whole registered environment, with a planner and subgoal rewards."""

    def __init__(self):
        self.env = gym.make("HierScienceWorld-v0", split="test", planner="rule", max_steps=None)
        self.pid = self.env.unwrapped.simulator.jvm.pid

    def reset(self, task, variation):
        self.info = self.env.reset(options={"task": task, "variation": variation})[1]

    def step(self, action):
        obs, _, done, _, self.info = self.env.step(action)
        return obs["observation"], self.info["score"], done


class StockWrapper:
    def __init__(self):
        self.env = ScienceWorldEnv(envStepLimit=10**9)
        self.pid = self.env._gateway.java_process.pid

    def reset(self, task, variation):
        self.env.load(task, variation)
        self.env.reset()

    def step(self, action):
        text, _, done, info = self.env.step(action)
        return text, info["score"], done


class StockSimulator(StockWrapper):
    """The unchanged jar, without the wrapper's listing of valid actions."""

    def reset(self, task, variation):
        self.env.load(task, variation)
        self.step("look around")

    def step(self, action):
        text, score = self.env.server.step(action), round(100 * self.env.server.getScore())
        return text, score, score < 0 or self.env.server.getCompleted()


def gold_paths(tasks, count):
    with ScienceWorld(split="test") as env:
        return [(t, v, env.gold_path(t, v)) for t in tasks for v in env.variations(t)[:count]]


def replay(player, task, variation, actions):
    """Return what each step gave, and the seconds of the reset followed by those of each step."""
    outcomes, times = [], [time.perf_counter()]
    player.reset(task, variation)
    times.append(time.perf_counter())
    for action in actions:
        outcomes.append(player.step(action))
        times.append(time.perf_counter())
        if outcomes[-1][-1]:
            break
    return outcomes, np.diff(times)


def megabytes(player):
    return round(psutil.Process(player.pid).memory_info().rss / 1e6)


def measure_speed(paths):
    """Take turns path by path, so that any other load slows both alike."""
    players, seconds = (Ours(), StockWrapper()), ([], [])
    for task, variation, actions in paths[1::2] * WARM_UP_PASSES:
        for player in players:
            replay(player, task, variation, actions[:2])
    for task, variation, actions in paths[::2]:
        for player, own in zip(players, seconds, strict=True):
            own.append(replay(player, task, variation, actions[:TIMED_ACTIONS])[1])
    for name, part in {"steps": slice(1, None), "resets": slice(1)}.items():
        ours, stock = (1000 * np.concatenate([path[part] for path in own]) for own in seconds)
        for average in (np.mean, np.median):
            fast, slow = average(ours), average(stock)
            label = f"{len(ours)} {name}, {average.__name__}"
            print(f"{label}: {fast:.1f} ms, stock {slow:.1f} ms, {slow / fast:.1f} times as fast")
    print("JVM memory: {} MB, stock {} MB".format(*map(megabytes, players)))


def measure_memory(paths, steps=100_000):
    """Play random actions in episodes of 100 steps, on each task in turn."""
    player, rng, sizes = Ours(), np.random.default_rng(0), []
    for episode in range(steps // 100):
        player.reset(*paths[episode % len(paths)][:2])
        for _ in range(100):
            options = action_options(player.info["memory"])[:40]
            if player.step(str(rng.choice([a for a in options if a and "focus" not in a])))[-1]:
                player.reset(*paths[episode % len(paths)][:2])
        sizes.append((megabytes(player), round(psutil.Process().memory_info().rss / 1e6)))
        if len(sizes) % 100 == 0:
            print("{:,} steps: JVM {} MB, Python {} MB".format(100 * len(sizes), *sizes[-1]))
    print(f"JVM memory over {steps:,} steps: at most {max(sizes)[0]} MB")


def replay_all(kind, paths):
    player = kind()
    return [replay(player, *path)[0] for path in paths]


def replay_twice(kind, paths):
    """Replay in two fresh processes, in opposite orders, and return the episodes of the first."""
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        first, second = pool.map(replay_all, [kind] * 2, [paths, paths[::-1]])
    same = sum(one == other for one, other in zip(first, second[::-1], strict=True))
    print(f"{kind.__name__}: same text and scores in two processes on {same} of {len(paths)}")
    return first


def measure_repeatability(paths):
    episodes = (replay_twice(kind, paths) for kind in (Ours, StockSimulator))
    ours, stock = ([[step[1] for step in steps] for steps in own] for own in episodes)
    pairs = list(zip(ours, stock, strict=True))
    print(f"{sum(map(len, ours))} steps; {sum(own[-1] == 100 for own in ours)} paths reach 100")
    print(f"same final score as stock: {sum(own[-1] == other[-1] for own, other in pairs)}")
    print(f"same score at every step: {sum(own == other for own, other in pairs)}")
    for path, (own, other) in zip(paths, pairs, strict=True):
        if own != other:
            print(f"  {path[:2]}: {own[-1]} in {len(own)} steps, stock {other[-1]} in {len(other)}")


def main():
    parts = {"speed": measure_speed, "memory": measure_memory, "repeat": measure_repeatability}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=parts, default=list(parts))
    parser.add_argument("--paths", type=Path, default=Path("runs", "scienceworld-gold-paths.json"))
    parser.add_argument("--quick", action="store_true", help="the speed on one short path")
    args = parser.parse_args()
    if args.quick:
        return measure_speed(gold_paths(["lifespan-longest-lived"], 1))
    if not args.paths.exists():
        args.paths.parent.mkdir(parents=True, exist_ok=True)
        args.paths.write_text(json.dumps(gold_paths(TASKS, 2)))
    for name in args.only:
        parts[name](json.loads(args.paths.read_text()))
    return None


if __name__ == "__main__":
    main()
