"""Does Tianshou's DQN learn a task with much walking faster under subgoals than without?

The planner is a rule that reads observations only. Each run is stored as it ends, so the same
command resumes. `--tune` tries each discount on the first seed, for both planners alike.
"""

import argparse
import itertools
import json
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from matplotlib.figure import Figure
from tianshou.algorithm.modelfree.dqn import DQN, DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from torch import nn

import hierwrap  # noqa: F401

TASK = "use-thermometer"
ENCODING_SIZE = 64
MAX_ACTIONS = 64
HORIZON = 30
TEXTS = ("task", "observation", "summary", "subgoal")
GRID = [{"gamma": gamma} for gamma in (0.8, 0.95)]
CHOSEN = {"rule": GRID[0], "none": GRID[0]}


class CandidateScorer(nn.Module):
    """Scores each candidate action against the state, like DRRN (He et al., 2016)."""

    def __init__(self, width=64):
        super().__init__()
        self.state = nn.Sequential(nn.Linear(len(TEXTS) * ENCODING_SIZE, width), nn.ReLU())
        self.query = nn.Linear(width, ENCODING_SIZE + len(TEXTS) + 1)

    def forward(self, obs, state=None, info=None):
        texts = torch.as_tensor(np.stack([obs[key] for key in TEXTS], axis=1))
        actions = torch.as_tensor(obs.action_encodings)
        similarities = actions @ texts.mT
        features = torch.cat([actions, similarities, torch.ones_like(actions[..., :1])], dim=-1)
        query = self.query(self.state(texts.flatten(1)))
        return (features @ query[..., None])[..., 0], state


class ForTianshou(gym.Wrapper):
    """Tianshou reads ``obs["mask"]``, and copies every info into its buffer."""

    def reset(self, **arguments):
        return self._convert(*self.env.reset(**arguments))

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        obs, info = self._convert(obs, info)
        return obs, reward, terminated, truncated, info

    def _convert(self, obs, info):
        return {**obs, "mask": obs["action_mask"]}, {"score": info["score"]}


def make(planner, split):
    env = gym.make(
        "HierScienceWorld-v0",
        task=TASK,
        split=split,
        planner=planner,
        max_steps=HORIZON,
        encoder=f"hash:{ENCODING_SIZE}",
        actions="discrete",
        max_actions=MAX_ACTIONS,
    )
    return ForTianshou(env)


def evaluate(policy, env, split, episodes):
    """Return the greedy policy's mean task score on evenly spaced variations. Failure counts 0."""
    scores = []
    flat = env.unwrapped
    flat.split = split
    variations = flat.variations(TASK)
    spacing = len(variations) // episodes
    for variation in variations[::spacing][:episodes]:
        obs, info = env.reset(options={"variation": variation})
        over = False
        while not over:
            with torch.no_grad():
                action = policy(Batch(obs=Batch([obs]), info={})).act[0]
            obs, _, terminated, truncated, info = env.step(action)
            over = terminated or truncated
        scores.append(max(0, info["score"]))
    return float(np.mean(scores))


def learn(envs, seed, gamma, *, split, points, steps, episodes):
    """Return the score after every ``steps`` steps of training."""
    torch.manual_seed(seed)
    np.random.seed(seed)
    train_env, test_env = envs
    train_env.reset(seed=seed)
    policy = DiscreteQLearningPolicy(model=CandidateScorer(), action_space=train_env.action_space)
    dqn = DQN(policy=policy, optim=AdamOptimizerFactory(3e-3), gamma=gamma, target_update_freq=50)
    buffer = VectorReplayBuffer(points * steps, 1)
    collector = Collector(dqn, DummyVectorEnv([lambda: train_env]), buffer, exploration_noise=True)
    curve = []

    def before_collecting(epoch, step):
        policy.set_eps_training(max(0.1, 1 - 2 * step / (points * steps)))
        if step == (len(curve) + 1) * steps:
            curve.append(evaluate(policy, test_env, split, episodes))

    dqn.run_training(
        OffPolicyTrainerParams(
            training_collector=collector,
            training_fn=before_collecting,
            max_epochs=points,
            epoch_num_steps=steps,
            collection_step_num_env_steps=10,
            update_step_num_gradient_steps_per_sample=0.3,
            batch_size=32,
            show_progress=False,
            verbose=False,
        )
    )
    return [*curve, evaluate(policy, test_env, split, episodes)]


def curves_of(planner, runs, budget, folder):
    """Yield the curve of each (seed, settings), from its file if it has run before."""
    envs = make(planner, "train"), make(planner, "train")
    for seed, settings in runs:
        name = "-".join(map(str, [planner, seed, *settings.values(), *budget.values()]))
        path = folder / f"{name}.json"
        if not path.exists():
            path.write_text(json.dumps(learn(envs, seed, **settings, **budget)))
        print(planner, f"seed {seed}", settings, path.read_text(), flush=True)
        yield json.loads(path.read_text())
    for env in envs:
        env.close()


def draw(curves, steps, path):
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for planner, runs in curves.items():
        x = steps * np.arange(1, runs.shape[1] + 1)
        axes.plot(x, runs.mean(axis=0), marker="o", label=f'planner="{planner}"')
        axes.fill_between(x, runs.min(axis=0), runs.max(axis=0), alpha=0.2)
    axes.set(xlabel="training steps", ylabel="task score", title=f"DQN on {TASK}", ylim=(0, 100))
    axes.legend()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few steps under one planner")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs", "scienceworld-subgoals"))
    args = parser.parse_args()
    torch.set_num_threads(1)
    folder = Path(tempfile.mkdtemp()) if args.quick else args.out
    folder.mkdir(parents=True, exist_ok=True)
    budget = {"split": "dev", "points": 5, "steps": 600, "episodes": 10}
    if args.quick:
        budget |= {"points": 1, "steps": 20, "episodes": 1}
    planners = ["rule"] if args.quick else list(CHOSEN)
    seeds = [0] if args.quick or args.tune else [0, 1, 2]
    curves = {}
    for planner in planners:
        settings = GRID if args.tune else [CHOSEN[planner]]
        runs = itertools.product(seeds, settings)
        curves[planner] = np.array(list(curves_of(planner, runs, budget, folder)))
        print(planner, "mean", curves[planner].mean(axis=0).round(1).tolist())
    if not args.tune:
        draw(curves, budget["steps"], folder / "curves.png")


if __name__ == "__main__":
    main()
