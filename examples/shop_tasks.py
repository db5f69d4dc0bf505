"""A shop in which only the planner can read the order. Importing this registers ``Shop-v0``.

The executor is rewarded for going to the shelf that its subgoal names, so it can be trained under
random subgoals. Those win a third of the episodes.
"""

import gymnasium as gym

import hierwrap

SHELF_OF_ORDER = {
    "A baker needs flour, yeast and eggs for the morning bread.": "left",
    "The swimming pool has run out of soap, shampoo and towels!": "right",
}
SHELVES = ["left", "middle", "right"]


class Shop(gym.Env):
    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(len(SHELVES))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.order = str(self.np_random.choice(list(SHELF_OF_ORDER)))
        return 0, {"order": self.order, "shelf": ""}

    def step(self, action):
        shelf = SHELVES[action]
        is_right = shelf == SHELF_OF_ORDER[self.order]
        return 0, float(is_right), True, False, {"shelf": shelf, "is_success": is_right}


def make(planner="random"):
    return hierwrap.SubgoalWrapper(
        Shop(),
        planner,
        describe=lambda obs, info: info["order"],
        options=lambda obs, info: SHELVES,
        reached=lambda subgoal, obs, info: info["shelf"] == subgoal,
        channel=hierwrap.OneHotChannel(SHELVES),
    )


hierwrap.register("Shop-v0", make)
