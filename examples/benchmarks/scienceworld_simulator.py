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
        text = self.env.server.step(action)
        score = round(100 * self.env.server.getScore())
        return text, score, score < 0 or self.env.server.getCompleted()


def gold_paths(tasks, count):
    """Return ``(task, variation, actions)`` for each task's first test variations."""
    with ScienceWorld(split="test") as env:
        jobs = [(task, variation) for task in tasks for variation in env.variations(task)[:count]]
        return [(*job, env.gold_path(*job)) for job in jobs]


def replay(player, task, variation, actions):
    """Return what each step gave, and the seconds of the reset followed by those of each step."""
    outcomes = []
    times = [time.perf_counter()]
    player.reset(task, variation)
    times.append(time.perf_counter())
    for action in actions:
        text, score, done = player.step(action)
        times.append(time.perf_counter())
        outcomes.append((text, score, done))
        if done:
            break
    return outcomes, np.diff(times)


def megabytes(pid=None):
    """Return the resident memory of a process, by default this one."""
    return round(psutil.Process(pid).memory_info().rss / 1e6)


def measure_speed(paths):
    """Take turns path by path, so that any other load slows both alike."""
    ours = Ours()
    stock = StockWrapper()
    for task, variation, actions in paths[1::2] * WARM_UP_PASSES:
        for player in (ours, stock):
            replay(player, task, variation, actions[:2])

    milliseconds = {name: {ours: [], stock: []} for name in ("steps", "resets")}
    for task, variation, actions in paths[::2]:
        for player in (ours, stock):
            _, seconds = replay(player, task, variation, actions[:TIMED_ACTIONS])
            milliseconds["resets"][player].append(1000 * seconds[0])
            milliseconds["steps"][player].extend(1000 * seconds[1:])

    for name, times in milliseconds.items():
        for average in (np.mean, np.median):
            fast = average(times[ours])
            slow = average(times[stock])
            label = f"{len(times[ours])} {name}, {average.__name__}"
            print(f"{label}: {fast:.1f} ms, stock {slow:.1f} ms, {slow / fast:.1f} times as fast")
    print(f"JVM memory: {megabytes(ours.pid)} MB, stock {megabytes(stock.pid)} MB")


def measure_memory(paths, steps=100_000):
    """Play random actions in episodes of 100 steps, on each task in turn."""
    player = Ours()
    rng = np.random.default_rng(0)
    peak = 0
    for episode in range(steps // 100):
        task, variation, _ = paths[episode % len(paths)]
        player.reset(task, variation)
        for _ in range(100):
            options = action_options(player.info["memory"])[:40]
            harmless = [action for action in options if action and "focus" not in action]
            _, _, done = player.step(str(rng.choice(harmless)))
            if done:
                player.reset(task, variation)
        jvm = megabytes(player.pid)
        peak = max(peak, jvm)
        played = 100 * (episode + 1)
        if played % 10_000 == 0:
            print(f"{played:,} steps: JVM {jvm} MB, Python {megabytes()} MB")
    print(f"JVM memory over {steps:,} steps: at most {peak} MB")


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


def step_scores(kind, paths):
    """Return the score after each step of each path."""
    return [[score for _, score, _ in outcomes] for outcomes in replay_twice(kind, paths)]


def measure_repeatability(paths):
    our_scores = step_scores(Ours, paths)
    stock_scores = step_scores(StockSimulator, paths)
    pairs = list(zip(our_scores, stock_scores, strict=True))
    solved = sum(scores[-1] == 100 for scores in our_scores)
    print(f"{sum(map(len, our_scores))} steps; {solved} paths reach 100")
    print(f"same final score as stock: {sum(ours[-1] == stock[-1] for ours, stock in pairs)}")
    print(f"same score at every step: {sum(ours == stock for ours, stock in pairs)}")
    for path, (ours, stock) in zip(paths, pairs, strict=True):
        if ours != stock:
            endings = f"{ours[-1]} in {len(ours)} steps, stock {stock[-1]} in {len(stock)}"
            print(f"  {path[:2]}: {endings}")


def main():
    parts = {"speed": measure_speed, "memory": measure_memory, "repeat": measure_repeatability}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=parts, default=list(parts))
    parser.add_argument("--paths", type=Path, default=Path("runs", "scienceworld-gold-paths.json"))
    parser.add_argument("--quick", action="store_true", help="the speed on one short path")
    args = parser.parse_args()
    if args.quick:
        measure_speed(gold_paths(["lifespan-longest-lived"], 1))
        return
    if not args.paths.exists():
        args.paths.parent.mkdir(parents=True, exist_ok=True)
        args.paths.write_text(json.dumps(gold_paths(TASKS, 2)))
    for name in args.only:
        parts[name](json.loads(args.paths.read_text()))


if __name__ == "__main__":
    main()
