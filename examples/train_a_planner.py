"""Trains Stable-Baselines3's PPO as the planner over a frozen executor, and then plans with it."""

import sys

from sb3_contrib import MaskablePPO

import hierwrap

executor = hierwrap.load("navigation").executor  # a run folder, or a preset that ships weights
boss = hierwrap.planner_env("HierNavigation-v0", executor, num_envs=32)
model = MaskablePPO("MlpPolicy", hierwrap.to_sb3(boss), 3e-3, n_steps=4, batch_size=256, gamma=0.8)
model.learn(512 if "--quick" in sys.argv else 25_000)


def choose(features, available):
    return model.predict(features, action_masks=available, deterministic=True)[0]


team = hierwrap.parallel_env("HierNavigation-v0", planner=hierwrap.PolicyPlanner(choose))
obs, infos = team.reset(seed=0)
while team.agents:
    obs, *_, infos = team.step({agent: executor(obs[agent]) for agent in team.agents})
print("{subgoal_source} planned last: {subgoal}; success: {is_success}".format(**infos["agent_0"]))
