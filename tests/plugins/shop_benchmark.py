"""A benchmark in one file: fetch what an order asks for, which only the planner can read."""

import gymnasium as gym

import hierwrap

ORDERS = ["Bring bread.", "We are out of soap.", "Find nails."]
SHELVES = ["shelf A", "shelf B", "shelf C"]


class Shop(gym.Env):
    """One step. The action is a shelf, and the right shelf earns the prize."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(3)

    def __init__(self, prize):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted = self.np_random.integers(3)
        return 0, {"order": ORDERS[self.wanted], "visited": None}

    def step(self, action):
        is_right = bool(action == self.wanted)
        info = {"is_success": is_right, "visited": SHELVES[action]}
        return 0, self.prize * is_right, True, False, info


def make(planner="rule", prize=1.0):
    return hierwrap.SubgoalWrapper(
        Shop(prize),
        planner,
        describe=lambda obs, info: info["order"],
        options=lambda obs, info: SHELVES,
        reached=lambda subgoal, obs, info: info["visited"] == subgoal,
        rule=lambda obs, info: SHELVES[ORDERS.index(info["order"])],
        channel=hierwrap.OneHotChannel(SHELVES),
    )


hierwrap.register("PluginShop-v0", make, summary="fetch what an order asks for")
