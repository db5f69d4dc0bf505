"""Trains an executor with RLlib's PPO. It needs `pip install "ray[rllib]"`.

RLlib's default networks read one vector, so the observation and its subgoal are flattened.
"""

import sys

import gymnasium as gym
import numpy as np
import shop_tasks
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune import register_env

ITERATIONS = 4 if "--quick" in sys.argv else 10


def make_env(arguments):
    env = gym.wrappers.FlattenObservation(shop_tasks.make(**arguments))
    return gym.wrappers.DtypeObservation(env, np.float32)


register_env("shop", make_env)
config = (
    PPOConfig()
    .environment("shop", env_config={"planner": "random"})
    .env_runners(num_env_runners=0)  # each further runner would have a planner of its own
    .training(train_batch_size_per_learner=256, num_epochs=4, lr=3e-3)
    .debugging(seed=0)
)
algorithm = config.build_algo()
for _ in range(ITERATIONS):
    figures = algorithm.train()["env_runners"]
algorithm.stop()
# Random actions earn 0.7. Obeying random subgoals earns 1.3: 1 for the subgoal, and 0.3 for wins.
print(f"mean return, subgoal rewards included: {figures['episode_return_mean']:.1f}")
