"""Small tasks that reward only the end of a chain of events. Importing this registers them.

    hierwrap train Smithy-v0 --import examples/benchmarks/chain_tasks.py --executor independent-q \
        --tune-planner --steps 100000

Each wrapper is given ``describe`` and ``events``, and nothing else.
"""

import gymnasium as gym
import numpy as np

import hierwrap

MOVES = [(0, 1), (0, -1), (1, 0), (-1, 0)]


class Crafting(gym.Env):
    """Walk on a grid, and use the station underfoot to turn some goods into another.

    Args:
        stations: For each good, the cell where it is made and the goods that making it uses up.
        tools: For each good, another that must be held to make it, and is not used up.
        goal: The good that wins the episode.
        counts_stock: Whether a counter is the number of goods held, or the number ever made.
    """

    action_space = gym.spaces.Discrete(len(MOVES) + 1)
    most_held = 3

    def __init__(self, size, stations, tools, goal, horizon, counts_stock):
        self.size = size
        self.stations = stations
        self.tools = tools
        self.goal = goal
        self.horizon = horizon
        self.counts_stock = counts_stock
        self.observation_space = gym.spaces.Box(0, 1, (2 * size + len(stations),))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.np_random.integers(self.size, size=2)
        self.stock = dict.fromkeys(self.stations, 0)
        self.made = dict.fromkeys(self.stations, 0)
        self.steps = 0
        return self._observe()

    def step(self, action):
        if action < len(MOVES):
            self.cell = np.clip(self.cell + MOVES[action], 0, self.size - 1)
        else:
            self._use_station()
        self.steps += 1
        obs, info = self._observe()
        has_won = info["is_success"]
        return obs, float(has_won), has_won, self.steps == self.horizon, info

    def can_make(self, good):
        """Return whether the agent holds what a good needs. No planner or executor calls this."""
        _, inputs = self.stations[good]
        has_tool = good not in self.tools or self.stock[self.tools[good]] > 0
        has_inputs = all(self.stock[name] >= count for name, count in inputs.items())
        return has_tool and has_inputs and self.stock[good] < self.most_held

    def way_to(self, good):
        """Return the actions that go to a good's station and use it, for a scripted control."""
        cell, _ = self.stations[good]
        dx, dy = cell - self.cell
        moves = [(np.sign(dx), 0)] * abs(dx) + [(0, np.sign(dy))] * abs(dy)
        return [*map(MOVES.index, moves), len(MOVES)]

    def _use_station(self):
        for good, (cell, inputs) in self.stations.items():
            if tuple(self.cell) == cell and self.can_make(good):
                for name, count in inputs.items():
                    self.stock[name] -= count
                self.stock[good] += 1
                self.made[good] += 1

    def _observe(self):
        position = self.cell[:, None] == np.arange(self.size)
        stock = np.array(list(self.stock.values())) / self.most_held
        info = {
            "stock": dict(self.stock),
            "counters": dict(self.stock if self.counts_stock else self.made),
            "is_success": self.stock[self.goal] > 0,
        }
        return np.concatenate([position, stock], axis=None, dtype=np.float32), info


def describe(obs, info):
    held = [f"{count} {good}" for good, count in info["stock"].items() if count]
    return f"You hold: {', '.join(held) or 'nothing'}."


def counters(obs, info):
    return info["counters"]


def smithy(planner="hf:google/flan-t5-small", **arguments):
    """Two wood make a pickaxe, which mines ore. Two ore make an ingot, and that and wood a sword.

    A campfire wastes wood, and berries are of no use. The counters are the goods held.
    """
    stations = {
        "berry": ((2, 2), {}),
        "campfire": ((0, 2), {"wood": 1}),
        "wood": ((0, 0), {}),
        "pickaxe": ((4, 0), {"wood": 2}),
        "ore": ((4, 4), {}),
        "ingot": ((1, 4), {"ore": 2}),
        "sword": ((3, 2), {"ingot": 1, "wood": 1}),
    }
    env = Crafting(5, stations, {"ore": "pickaxe"}, "sword", horizon=60, counts_stock=True)
    return hierwrap.SubgoalWrapper(env, planner, describe=describe, events=counters, **arguments)


def bakery(planner="hf:google/flan-t5-small", **arguments):
    """Two wheat make flour, and flour and two water make dough, which is baked with two logs.

    Feeding the hens wastes wheat, and tea wastes water. The counters are the goods ever made.
    """
    stations = {
        "tea": ((3, 3), {"water": 1}),
        "hen feed": ((1, 1), {"wheat": 1}),
        "log": ((5, 5), {}),
        "water": ((0, 5), {}),
        "wheat": ((0, 0), {}),
        "flour": ((4, 0), {"wheat": 2}),
        "dough": ((2, 4), {"flour": 1, "water": 2}),
        "bread": ((5, 2), {"dough": 1, "log": 2}),
    }
    env = Crafting(6, stations, {}, "bread", horizon=70, counts_stock=False)
    return hierwrap.SubgoalWrapper(env, planner, describe=describe, events=counters, **arguments)


hierwrap.register("Smithy-v0", smithy)
hierwrap.register("Bakery-v0", bakery)
