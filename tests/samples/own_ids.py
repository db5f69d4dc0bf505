"""The ids of a user of release 0.1.0, whose runs are in ``format-1/runs``. Never change them."""

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

import hierwrap

PLACES = ["0", "3", "7"]


class Line(gym.Env):
    """Walk to the last of eight cells."""

    observation_space = gym.spaces.Discrete(8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(2, 7))
        return self.observe(), {"cell": self.cell}

    def step(self, action):
        self.cell = int(np.clip(self.cell + 2 * action - 1, 0, 7))
        won = self.cell == 7
        return self.observe(), float(won), won, False, {"cell": self.cell, "is_success": won}

    def observe(self):
        return self.cell


class PicturedLine(Line):
    observation_space = gym.spaces.Box(0, 255, (8, 8, 3), np.uint8)

    def observe(self):
        picture = np.zeros((8, 8, 3), np.uint8)
        picture[:, self.cell] = 255
        return picture


class DictLine(Line):
    observation_space = gym.spaces.Dict(
        cell=gym.spaces.Discrete(8),
        ends=gym.spaces.Box(0, 7, (2,), np.float32),
        action_mask=gym.spaces.MultiBinary(2),
    )

    def observe(self):
        ends = np.array([self.cell, 7 - self.cell], np.float32)
        return {"cell": self.cell, "ends": ends, "action_mask": np.int8([self.cell > 0, 1])}


class Lines(ParallelEnv):
    """Two agents, each on a line of its own. The first to arrive wins for both."""

    metadata = {"name": "lines"}  # noqa: RUF012
    possible_agents = ("a", "b")
    state_space = gym.spaces.Box(0, 7, (2,), np.float32)

    def __init__(self):
        self.lines = {agent: DictLine() for agent in self.possible_agents}

    def observation_space(self, agent):
        return DictLine.observation_space

    def action_space(self, agent):
        return DictLine.action_space

    def state(self):
        return np.float32([line.cell for line in self.lines.values()])

    def reset(self, seed=None, options=None):
        self.agents = list(self.lines)
        seeds = (None, None) if seed is None else (seed, seed + 1)
        rows = [line.reset(seed=s) for line, s in zip(self.lines.values(), seeds, strict=True)]
        return tuple(dict(zip(self.lines, part, strict=True)) for part in zip(*rows, strict=True))

    def step(self, actions):
        rows = [line.step(actions[agent]) for agent, line in self.lines.items()]
        obs, rewards, ended, truncated, infos = (
            dict(zip(self.lines, part, strict=True)) for part in zip(*rows, strict=True)
        )
        if won := any(ended.values()):
            self.agents = []
        return obs, rewards, dict.fromkeys(self.lines, won), truncated, infos


def model(prompt):
    return "3" if "cell 2" in prompt else "7"


def parts():
    return {
        "describe": lambda obs, info: f"You are in cell {info['cell']}.",
        "options": lambda obs, info: PLACES,
        "progress": lambda subgoal, obs, info: -abs(int(subgoal) - info["cell"]),
        "reached": lambda subgoal, obs, info: int(subgoal) == info["cell"],
        "channel": hierwrap.OneHotChannel(PLACES),
        "max_steps": 4,
    }


def line(planner=model):
    return hierwrap.SubgoalWrapper(Line(), planner, **parts())


def pictured_line(planner=model):
    return hierwrap.SubgoalWrapper(PicturedLine(), planner, **parts())


def lines(planner=model):
    return hierwrap.ParallelSubgoalWrapper(Lines(), planner, **parts())


hierwrap.register("StoredLine-v0", line)
hierwrap.register("StoredPicturedLine-v0", pictured_line)
hierwrap.register("StoredLines-v0", lines, team=True)
