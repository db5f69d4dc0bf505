"""Gives MiniGrid's DoorKey a language model's subgoals, with four small functions.

The agent acts at random. Each printed line shows the current subgoal and the step's reward.
"""

import gymnasium as gym
import minigrid
import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX, STATE_TO_IDX

import hierwrap

TARGETS = {"fetch the key": "key", "open the door": "door", "reach the goal": "goal"}
AGENT_X = 3  # the agent's place in its 7 × 7 view
AGENT_Y = 6
OUT_OF_SIGHT = 10  # the distance of an object that is not in view


def cells_with(thing, obs):
    """Return the (x, y) of each cell in the agent's view that holds this kind of object."""
    object_ids = obs["image"][..., 0]
    return [(x, y) for x, y in np.argwhere(object_ids == OBJECT_TO_IDX[thing])]


def has_key(obs):
    """A carried object shows in the cell of the agent."""
    return (AGENT_X, AGENT_Y) in cells_with("key", obs)


def describe(obs, info):
    verb = "have" if has_key(obs) else "lack"
    return f"Task: {obs['mission']}. You {verb} the key."


def options(obs, info):
    return list(TARGETS)


def progress(subgoal, obs, info):
    """Rises from −1 to 0 as the agent nears the subgoal's object."""
    cells = cells_with(TARGETS[subgoal], obs)
    distances = [abs(x - AGENT_X) + abs(y - AGENT_Y) for x, y in cells]
    return -min(distances, default=OUT_OF_SIGHT) / OUT_OF_SIGHT


def reached(subgoal, obs, info):
    if subgoal == "fetch the key":
        return has_key(obs)
    if subgoal == "open the door":
        states = obs["image"][..., 2]
        return any(states[cell] == STATE_TO_IDX["open"] for cell in cells_with("door", obs))
    return False  # reaching the goal ends the episode


gym.register_envs(minigrid)
env = hierwrap.SubgoalWrapper(
    gym.make("MiniGrid-DoorKey-5x5-v0"),
    planner="hf:google/flan-t5-small",
    describe=describe,
    options=options,
    progress=progress,
    reached=reached,
)
obs, info = env.reset(seed=0)
for step in range(30):
    obs, reward, terminated, truncated, info = env.step(env.action_space.sample())
    print(f"{step:2}  {obs['subgoal']:15}  reward {reward:+.2f}")
    if terminated or truncated:
        break
