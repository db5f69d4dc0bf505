"""CPU time until 95% of navigation's dev episodes are won: our preset, and BenchMARL's QMIX.

Each run has a new process, and pays for its imports. Ours also pays for its language model, from a
cold cache, and for its evaluations and checkpoints. BenchMARL's evaluations are free.
"""

import contextlib
import io
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from timing import QUICK, afresh

GOAL, EPISODES, HORIZON = (0.0, 2, 3) if QUICK else (0.95, 64, 100)
SEEDS = range(1 if QUICK else 3)
TASK = {"n_agents": 4, "agents_with_same_goal": 4, "collisions": False, "shared_rew": True}
# Where BenchMARL's fine_tuned/vmas settings for off-policy learners differ from its defaults.
TUNED = {"gamma": 0.9, "exploration_anneal_frames": 1_000_000, "off_policy_n_envs_per_worker": 60}
SHORT = {"off_policy_collected_frames_per_batch": 180, "off_policy_n_optimizer_steps": 1}
QUIET = {"evaluation": False, "loggers": [], "create_json": False}
GIVE_UP = 600_000


class Reached(Exception):
    """Stops a run. Its arguments are the CPU seconds and the steps that were needed."""


def ours(seed, folder):
    from hierwrap.runs.config import read_config
    from hierwrap.runs.recipes import train
    from hierwrap.runs.records import read_records

    def look(*_):
        if (folder / "metrics.jsonl").exists() and (last := newest())["success_rate"] >= GOAL:
            raise Reached(time.process_time(), last["env_steps"])

    def newest():
        return [row for _, row in read_records(folder / "metrics.jsonl")][-1]

    config = read_config("navigation").updated({"seed": seed, "episodes": EPISODES})
    short = ["steps=12", "worlds=2", "epoch_length=3", f"max_steps={HORIZON}"] * QUICK
    train(config.assigned(short), folder, progress=look)
    if newest()["success_rate"] >= GOAL:
        raise Reached(time.process_time(), newest()["env_steps"])


def benchmarl(seed, folder):
    import torch
    from benchmarl.algorithms import QmixConfig
    from benchmarl.environments import VmasTask
    from benchmarl.experiment import Callback, Experiment, ExperimentConfig
    from benchmarl.models.mlp import MlpConfig

    class Judge(Callback):
        free = 0.0

        def on_train_end(self, *_):
            start = time.process_time()
            rate, steps = success_rate(experiment.policy, seed), experiment.total_frames
            print(f"{steps:,} steps, {start - self.free:.0f} s: {rate:.0%}", file=sys.stderr)
            if rate >= GOAL:
                raise Reached(start - self.free, steps)
            self.free += time.process_time() - start

    torch.set_num_threads(1)
    task, config = VmasTask.NAVIGATION.get_from_yaml(), ExperimentConfig.get_from_yaml()
    task.config |= TASK
    vars(config).update(TUNED | QUIET | (SHORT if QUICK else {}))
    vars(config).update(max_n_frames=GIVE_UP, save_folder=str(folder))
    experiment = Experiment(
        task, QmixConfig.get_from_yaml(), MlpConfig.get_from_yaml(), seed, config
    )
    experiment.callbacks.append(Judge())  # only now, as the experiment pickles those it is given
    with contextlib.redirect_stdout(io.StringIO()):
        experiment.run()


def success_rate(policy, seed):
    """Play the dev episodes that judge our own run, without subgoals."""
    import torch
    from tensordict import TensorDict
    from torchrl.envs import ExplorationType, set_exploration_type

    import hierwrap
    from hierwrap.runs.seeds import episode_seed
    from hierwrap.runs.team.playing import play, summarise

    def act(obs):
        seen = obs["observation"]
        team = TensorDict({"observation": seen}, seen.shape[:2])
        return policy(TensorDict({"agents": team}, len(seen)))["agents", "action"]

    env = hierwrap.batched_env("HierNavigation-v0", EPISODES, planner="none", max_steps=HORIZON)
    with torch.no_grad(), set_exploration_type(ExplorationType.DETERMINISTIC):
        return summarise(play(env, act, episode_seed("dev", seed), EPISODES))["success_rate"]


def race(learner, seed):
    with tempfile.TemporaryDirectory() as folder:
        try:
            learner(seed, Path(folder))
        except Reached as reached:
            return reached.args
    return float("inf"), 0


if __name__ == "__main__":
    os.environ.pop("HIERWRAP_PLAN_CACHE", None)
    times = {ours: [], benchmarl: []}
    for seed in SEEDS:
        for learner, own in times.items():
            spent, steps = afresh(race, learner, seed)
            own.append(spent)
            print(f"{learner.__name__}, seed {seed}: {spent:.0f} s, {steps:,} steps", flush=True)
    ratio = statistics.median(times[benchmarl]) / statistics.median(times[ours])
    print(f"ours is {ratio:.1f} times as fast, by the medians")
