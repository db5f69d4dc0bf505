"""CPU time until 95% of navigation's dev episodes are won: our preset, and BenchMARL's QMIX.

Each run has a new process, and pays for its imports. Ours also pays for its language model, from a
cold cache, and for its evaluations and checkpoints. BenchMARL's evaluations are free.
"""

import argparse
import contextlib
import io
import os
import sys
import tempfile
import time
from pathlib import Path

from timing import QUICK, afresh

GOAL, EPISODES, HORIZON = (0.0, 2, 3) if QUICK else (0.95, 64, 100)
TASK = {"n_agents": 4, "agents_with_same_goal": 4, "collisions": False, "shared_rew": True}
# Where BenchMARL's fine_tuned/vmas settings for off-policy learners differ from its defaults.
TUNED = {"gamma": 0.9, "exploration_anneal_frames": 1_000_000, "off_policy_n_envs_per_worker": 60}
SHORT = {"off_policy_collected_frames_per_batch": 180, "off_policy_n_optimizer_steps": 1}
QUIET = {"evaluation": False, "loggers": [], "create_json": False}


class Stop(Exception):
    """Ends a run. Its arguments are the CPU seconds, the steps and the best success rate."""


def ours(seed, folder, give_up):
    from hierwrap.runs.config import read_config
    from hierwrap.runs.records import read_records
    from hierwrap.runs.trainer import train

    def look(*_, is_over=False):
        if (path := folder / "metrics.jsonl").exists():
            *_, (_, last) = read_records(path)
            if last["success_rate"] >= GOAL or last["env_steps"] >= give_up or is_over:
                raise Stop(time.process_time(), last["env_steps"], last["success_rate"])

    config = read_config("navigation").updated({"seed": seed, "episodes": EPISODES})
    short = ["steps=12", "worlds=2", "epoch_length=3", f"max_steps={HORIZON}"] * QUICK
    train(config.assigned(short), folder, progress=look)
    look(is_over=True)


def benchmarl(seed, folder, give_up):
    import torch
    from benchmarl.algorithms import QmixConfig
    from benchmarl.environments import VmasTask
    from benchmarl.experiment import Callback, Experiment, ExperimentConfig
    from benchmarl.models.mlp import MlpConfig

    class Judge(Callback):
        free = best = 0.0

        def on_train_end(self, *_):
            start = time.process_time()
            rate, steps = success_rate(experiment.policy, seed), experiment.total_frames
            print(f"{steps:,} steps, {start - self.free:.0f} s: {rate:.0%}", file=sys.stderr)
            self.best = max(self.best, rate)
            if rate >= GOAL or steps >= give_up:
                raise Stop(start - self.free, steps, self.best)
            self.free += time.process_time() - start

    torch.set_num_threads(1)
    task, config = VmasTask.NAVIGATION.get_from_yaml(), ExperimentConfig.get_from_yaml()
    task.config |= TASK
    vars(config).update(TUNED | QUIET | (SHORT if QUICK else {}))
    config.save_folder = str(folder)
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
    from hierwrap.runs.rollout import play, summarise
    from hierwrap.runs.seeds import episode_seed

    def act(obs):
        seen = obs["observation"]
        team = TensorDict({"observation": seen}, seen.shape[:2])
        return policy(TensorDict({"agents": team}, len(seen)))["agents", "action"]

    env = hierwrap.batched_env("HierNavigation-v0", EPISODES, planner="none", max_steps=HORIZON)
    with torch.no_grad(), set_exploration_type(ExplorationType.DETERMINISTIC):
        first_seed = episode_seed("dev", seed, size="64-bit")
        return summarise(play(env, act, first_seed, EPISODES))["success_rate"]


def race(learner, seed, give_up):
    with tempfile.TemporaryDirectory() as folder:
        try:
            learner(seed, Path(folder), give_up)
        except Stop as stop:
            return stop.args


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0] if QUICK else [0, 1, 2])
    parser.add_argument("--give-up", type=int, default=600_000, help="after this many steps")
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    args = parser.parse_args()
    os.environ.pop("HIERWRAP_PLAN_CACHE", None)
    for seed in args.seeds:
        for learner in (ours, benchmarl):
            spent, steps, rate = afresh(race, learner, seed, args.give_up)
            verdict = "reached" if rate >= GOAL else "gave up at a best of"
            print(f"{learner.__name__}, seed {seed}: {verdict} {rate:.0%}", end=" ")
            print(f"after {spent:.0f} s and {steps:,} steps", flush=True)
