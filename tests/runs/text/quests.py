"""A quest of three steps, with the rewards and the infos of many kinds of environment."""

from functools import partial

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.runs.text.evaluation import run_protocol

ID = "Quest-v0"
PATH = ["dig", "lift", "open"]
INVALID = "No."


class Quest(gym.Env):
    """``rewards`` are those of the three steps, and ``tell`` makes an info of the steps done."""

    def __init__(self, rewards=(1, 1, 1), cost=0, tell=lambda done: {}):
        self.rewards = rewards
        self.cost = cost
        self.tell = tell

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.done = 0
        self.clock = 0
        return "Get the gold.", self.info()

    def step(self, action):
        self.clock += 1
        if action != PATH[self.done]:
            return INVALID, -self.cost, action == "quit", False, self.info()
        reward = self.rewards[self.done] - self.cost
        self.done += 1
        return "Ok.", reward, self.done == 3, False, self.info()

    def info(self):
        return {"done": self.done, "clock": self.clock, **self.tell(self.done)}


def expert(obs, info):
    return "go", PATH[info["done"]]


@pytest.fixture
def register():
    """Yield a function that registers the quest. Its keywords go to ``register_text``."""

    def register_quest(quest=None, expert=expert, max_steps=6, **scoring):
        make_env = partial(Quest, **(quest or {}))
        hierwrap.register_text(ID, make_env, expert, max_steps=max_steps, **scoring)

    yield register_quest
    for registry in (ENVIRONMENTS, gym.registry):
        registry.pop(ID, None)


def play(*scripts, **arguments):
    """Evaluate one episode for each list of actions. A player waits when its list runs out."""

    def player(turns):
        return [[*scripts[turn.world], *["wait"] * 9][len(turn.steps)] for turn in turns]

    arguments = {"planner": "none", "worlds": len(scripts), "episodes": len(scripts), **arguments}
    return run_protocol(player, env_id=ID, **arguments)
