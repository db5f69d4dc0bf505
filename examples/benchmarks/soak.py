"""Memory and open files over a navigation run of a million steps, and 1,000 ScienceWorld resets."""

import tempfile
from pathlib import Path

import gymnasium as gym
import psutil
from timing import QUICK

from hierwrap.runs.config import read_config
from hierwrap.runs.trainer import train

STEPS, RESETS = (40, 2) if QUICK else (1_000_000, 1_000)
SHORT = ["worlds=2", "episodes=1", "max_steps=5", "pictures=false"]


class Gauge:
    """Prints what this process and its children hold, after each tenth of the work."""

    def __init__(self, remark=str):
        self.tenths, self.remark = 0, remark

    def __call__(self, stage, done, total):
        if 10 * done // total > self.tenths:
            self.tenths, own = 10 * done // total, psutil.Process()
            sizes = (
                f"{p.name()} {p.memory_info().rss / 1e6:.0f} MB, {p.num_fds()} files, "
                f"{p.num_threads()} threads"
                for p in (own, *own.children())
            )
            print(f"{stage} {done:,}: {'; '.join(sizes)} {self.remark()}", flush=True)


def live_heap(env):
    """A JVM takes up its fixed heap page by page, so only what survives a collection can leak."""
    runtime = env.unwrapped.simulator.jvm.classes.Runtime.getRuntime()
    runtime.gc()
    return f"({(runtime.totalMemory() - runtime.freeMemory()) / 1e6:.1f} MB of live heap)"


def reset_often():
    with gym.make("HierScienceWorld-v0", task="all", planner="rule") as env:
        gauge = Gauge(lambda: live_heap(env))
        for done in range(1, RESETS + 1):
            env.reset(seed=done)
            env.step("look around")
            gauge("resets", done, RESETS)


if __name__ == "__main__":
    reset_often()
    config = read_config("navigation").updated({"steps": STEPS}).assigned(SHORT * QUICK)
    with tempfile.TemporaryDirectory() as folder:
        print(f"success: {train(config, Path(folder), progress=Gauge()).success_rate:.0%}")
