"""Gives MiniGrid's DoorKey a language model's subgoals, with four small functions."""

import gymnasium as gym
import minigrid
from minigrid.core.constants import OBJECT_TO_IDX

import hierwrap

TARGETS = {"fetch the key": "key", "open the door": "door", "reach the goal": "goal"}


def cells(obs, thing):
    """Return where a thing is in the agent's view. The agent stands at (3, 6)."""
    return list(zip(*(obs["image"][..., 0] == OBJECT_TO_IDX[thing]).nonzero(), strict=True))


def reached(subgoal, obs, info):
    if subgoal == "fetch the key":
        return (3, 6) in cells(obs, "key")  # a carried thing shows in the agent's own cell
    return subgoal == "open the door" and any(obs["image"][c][2] == 0 for c in cells(obs, "door"))


def progress(subgoal, obs, info):
    return -min((abs(x - 3) + abs(y - 6) for x, y in cells(obs, TARGETS[subgoal])), default=10) / 10


def describe(obs, info):
    return (
        f"Task: {obs['mission']}. You {'have' if (3, 6) in cells(obs, 'key') else 'lack'} the key."
    )


gym.register_envs(minigrid)
env = hierwrap.SubgoalWrapper(
    gym.make("MiniGrid-DoorKey-5x5-v0"),
    planner="hf:google/flan-t5-small",
    describe=describe,
    options=lambda obs, info: TARGETS,
    progress=progress,
    reached=reached,
)
obs, info = env.reset(seed=0)
for step in range(30):
    obs, reward, terminated, truncated, info = env.step(env.action_space.sample())
    print(f"{step:2}  {obs['subgoal']:15}  reward {reward:+.2f}")
    if terminated or truncated:
        break
