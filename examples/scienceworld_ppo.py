"""Train Stable-Baselines3's MaskablePPO on ScienceWorld, with vectors in and an index out."""

import argparse

import gymnasium as gym
from sb3_contrib import MaskablePPO

import hierwrap  # noqa: F401

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="train for a few steps")
steps = 64 if parser.parse_args().quick else 20_000

env = gym.make(
    "HierScienceWorld-v0",
    task="use-thermometer",
    planner="rule",
    encoder="hash:64",
    actions="discrete",
    max_actions=64,
    max_steps=30,
)
# Doors keep their indices, so a plain network can learn to walk without the actions' encodings.
env = gym.wrappers.FilterObservation(env, ["observation", "summary", "subgoal"])
model = MaskablePPO("MultiInputPolicy", env, n_steps=min(steps, 512), gamma=0.8, seed=0, verbose=1)
model.learn(steps)
env.close()
