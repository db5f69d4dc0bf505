"""Trains Stable-Baselines3's PPO as the planner over a frozen executor, and then plans with it."""

import sys

from sb3_contrib import MaskablePPO

import hierwrap

STEPS = 512 if "--quick" in sys.argv else 25_000

# In a planner's environment an action is a subgoal, and the executor plays until that one ends.
executor = hierwrap.load("navigation").executor  # a run folder, or a preset that ships weights
planner_env = hierwrap.planner_env("HierNavigation-v0", executor, num_envs=32)
model = MaskablePPO(
    "MlpPolicy",
    hierwrap.to_sb3(planner_env),
    learning_rate=3e-3,
    n_steps=4,
    batch_size=256,
    gamma=0.8,
)
model.learn(STEPS)


def choose(features, available):
    """Return the index of each agent's next subgoal, given a mask of the available ones."""
    subgoals, _ = model.predict(features, action_masks=available, deterministic=True)
    return subgoals


# Play one episode, with the trained policy in the place of a language model.
env = hierwrap.parallel_env("HierNavigation-v0", planner=hierwrap.PolicyPlanner(choose))
obs, infos = env.reset(seed=0)
while env.agents:
    actions = {agent: executor(obs[agent]) for agent in env.agents}
    obs, rewards, terminations, truncations, infos = env.step(actions)
info = infos["agent_0"]
print(f"{info['subgoal_source']} planned last: {info['subgoal']}; success: {info['is_success']}")
