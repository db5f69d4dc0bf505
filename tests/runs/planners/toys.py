"""Tasks with a sparse reward, on which neither level can win without the other."""

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

import hierwrap

PLACES = ["well", "mill", "barn", "forge", "chapel", "market"]
SITES = dict(zip(PLACES, np.array([(0, 6), (6, 6), (6, 0), (0, 0), (3, 1)]), strict=False))


class Errands(gym.Env):
    """Visit the places on a list, in order. The list is in the info, where no executor sees it.

    Every place is a corridor of ``distance`` steps, and a wrong place ends the episode.
    """

    def __init__(self, places, errands, distance, prize):
        self.places, self.errands, self.distance, self.prize = places, errands, distance, prize
        self.observation_space = gym.spaces.Box(0, 1, (places,))
        self.action_space = gym.spaces.Discrete(places)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.list = self.np_random.integers(self.places, size=self.errands).tolist()
        self.walked = np.zeros(self.places, np.float32)
        return self._observe(None)

    def step(self, action):
        self.walked[action] += 1
        arrived, is_wrong = self.walked[action] == self.distance, False
        if arrived:
            self.walked[:], is_wrong = 0, self.list[0] != action
            self.list = self.list if is_wrong else self.list[1:]
        obs, info = self._observe(PLACES[action] if arrived else None)
        return obs, self.prize * (not self.list), bool(is_wrong or not self.list), False, info

    def _observe(self, at):
        info = {"at": at, "list": self.list, "is_success": not self.list}
        return self.walked / self.distance, info | {"noise": self.np_random.random()}


def errands(planner="table", places=3, errands=2, distance=2, prize=1.0, noisy=False, **parts):
    def describe(obs, info):
        clock = f" The time is {24 * info['noise']:.4f}." if noisy else ""
        return f"You need the {PLACES[info['list'][0]]}.{clock}"

    defaults = {
        "options": lambda obs, info: PLACES[:places],
        "reached": lambda subgoal, obs, info: info["at"] == subgoal,
        "channel": hierwrap.OneHotChannel(PLACES[:places]),
        "max_steps": 4 * errands * distance,
    }
    env = Errands(places, errands, distance, prize)
    return hierwrap.SubgoalWrapper(env, planner, describe=describe, **defaults | parts)


def misled_errands(planner="table"):
    """Its rule is right, except that it takes the barn for the well."""
    return errands(planner, rule=lambda obs, info: PLACES[info["list"][0] % 2])


def free_errands(planner="none"):
    """One errand without options. The first character of the planner's text decides the place."""

    def place_of(subgoal):
        return PLACES[ord(subgoal[0]) % 2]

    return errands(
        planner,
        places=2,
        errands=1,
        distance=1,
        options=None,
        retries=0,
        reached=lambda subgoal, obs, info: info["at"] == place_of(subgoal),
        channel=lambda subgoal, obs, info: np.array(PLACES[:2]) == place_of(subgoal or "?"),
    )


class Vault(gym.Env):
    """On a 7 × 7 grid, visit three of five sites in a fixed order. A fourth undoes it all."""

    order, trap = ("barn", "well", "mill"), "chapel"
    observation_space, action_space = gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.seals = self.np_random.integers(2, 5, size=2), 0
        return self._observe()

    def step(self, action):
        self.place = np.clip(self.place + [(0, 1), (0, -1), (1, 0), (-1, 0)][action], 0, 6)
        self.seals += (self.place == SITES[self.order[self.seals]]).all()
        self.seals *= (self.place != SITES[self.trap]).any()
        obs, info = self._observe()
        return obs, float(info["is_success"]), info["is_success"], False, info

    def _observe(self):
        distances = {name: np.abs(site - self.place).sum() for name, site in SITES.items()}
        info = {"seals": self.seals, "distances": distances, "is_success": bool(self.seals == 3)}
        return np.float32(self.place / 6), info


def vault(planner="table"):
    """The executor reads the subgoal's text, and the options leave out where the agent stands."""
    return hierwrap.SubgoalWrapper(
        Vault(),
        planner,
        describe=lambda obs, info: f"You hold {info['seals']} seals.",
        options=lambda obs, info: [name for name, far in info["distances"].items() if far],
        progress=lambda subgoal, obs, info: -info["distances"][subgoal] / 6,
        reached=lambda subgoal, obs, info: info["distances"][subgoal] == 0,
        max_steps=80,
    )


class Posts(ParallelEnv):
    """Like agents must man different posts, among those that are open, within three steps."""

    metadata, render_mode = {}, None

    def __init__(self, agents, posts, prize):
        self.possible_agents = [f"guard_{index}" for index in range(agents)]
        self.posts, self.prize, self.rng = posts, prize, np.random.default_rng()
        self.spaces = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(posts)

    def observation_space(self, agent):
        return self.spaces[0]

    def action_space(self, agent):
        return self.spaces[1]

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.steps = list(self.possible_agents), 0
        self.open = sorted(self.rng.choice(self.posts, len(self.agents), replace=False).tolist())
        return self._observe(dict.fromkeys(self.agents), won=False)

    def step(self, actions):
        self.steps += 1
        won = sorted(map(int, actions.values())) == self.open
        obs, infos = self._observe({agent: PLACES[a] for agent, a in actions.items()}, won)
        rewards, ended, cut = (
            dict.fromkeys(self.agents, value) for value in (self.prize * won, won, self.steps == 3)
        )
        self.agents = [] if won or self.steps == 3 else self.agents
        return obs, rewards, ended, cut, infos

    def _observe(self, places, won):
        shared = {"open": [PLACES[post] for post in self.open], "is_success": won}
        obs = dict.fromkeys(self.agents, np.float32([self.steps / 3]))
        return obs, {agent: shared | {"at": place} for agent, place in places.items()}


def posts(planner="table", agents=2, posts=4, prize=1.0, **parts):
    defaults = {
        "describe": lambda obs, info: f"Open: {', '.join(info['open'])}.",
        "options": lambda obs, info: PLACES[:posts],
        "reached": lambda subgoal, obs, info: info["at"] == subgoal,
        "channel": hierwrap.OneHotChannel(PLACES[:posts]),
        "team": True,
    }
    return hierwrap.ParallelSubgoalWrapper(Posts(agents, posts, prize), planner, **defaults | parts)


hierwrap.register("Errands-v0", errands)
hierwrap.register("MisledErrands-v0", misled_errands)
hierwrap.register("FreeErrands-v0", free_errands)
hierwrap.register("Vault-v0", vault)
hierwrap.register("Posts-v0", posts, team=True)


def obedient(obs, info=None):
    """A scripted executor for both tasks."""
    return obs["subgoal"].argmax(-1)
