"""Lets a language model send each agent of MPE2's simple spread to a landmark.

The agents act at random. Each printed line shows every agent's subgoal and subgoal reward.
"""

import numpy as np
from mpe2 import simple_spread_v4

import hierwrap

LANDMARKS = ["red", "green", "blue"]


def distance(landmark, obs):
    offsets = obs[4:10].reshape(3, 2)  # each landmark's position, relative to the agent
    return np.linalg.norm(offsets[LANDMARKS.index(landmark)])


def describe(obs, info):
    nearest, middle, farthest = sorted(LANDMARKS, key=lambda landmark: distance(landmark, obs))
    return f"Go to the nearest landmark. {nearest} is nearest, then {middle}, then {farthest}."


env = hierwrap.ParallelSubgoalWrapper(
    simple_spread_v4.parallel_env(),
    planner="hf:google/flan-t5-small",
    describe=describe,
    options=lambda obs, info: LANDMARKS,
    progress=lambda subgoal, obs, info: -distance(subgoal, obs),
    reached=lambda subgoal, obs, info: distance(subgoal, obs) < 0.1,
    channel=hierwrap.OneHotChannel(LANDMARKS),  # numbers, for an executor that reads no text
)
obs, infos = env.reset(seed=0)
while env.agents:
    actions = {agent: env.action_space(agent).sample() for agent in env.agents}
    obs, rewards, terminations, truncations, infos = env.step(actions)
    for agent, info in infos.items():
        print(f"{agent}: {info['subgoal']:5} {info['subgoal_reward']:+.2f}", end="    ")
    print()
