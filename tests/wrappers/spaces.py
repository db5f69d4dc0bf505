"""Random nested spaces, and environments that check what reaches them."""

import copy

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st
from pettingzoo import ParallelEnv

SHAPES = st.lists(st.integers(1, 3), max_size=3).map(tuple)


@st.composite
def boxes(draw):
    dtype = draw(
        st.sampled_from(
            [np.float16, np.float32, np.float64, np.int8, np.uint8, np.uint16, np.int64, np.bool_]
        )
    )
    if dtype is np.bool_:
        return spaces.Box(0, 1, draw(SHAPES), dtype)
    low = draw(st.integers(0 if np.dtype(dtype).kind == "u" else -100, 20))
    high = low + draw(st.integers(1, 100))
    if np.dtype(dtype).kind == "f":
        low, high = draw(st.sampled_from([(low, high), (-np.inf, high), (-np.inf, np.inf)]))
    return spaces.Box(low, high, draw(SHAPES), dtype)


@st.composite
def multi_discretes(draw):
    sizes = np.reshape(
        draw(st.lists(st.integers(1, 4), min_size=4, max_size=4)),
        draw(st.sampled_from([(4,), (2, 2)])),
    )
    return spaces.MultiDiscrete(sizes, start=np.full_like(sizes, draw(st.integers(-3, 3))))


NUMERIC = (
    st.builds(spaces.Discrete, st.integers(1, 5), start=st.integers(-9, 9))
    | boxes()
    | multi_discretes()
    | st.builds(spaces.MultiBinary, st.sampled_from([1, 3, [2, 2]]))
)
ONE_OF = st.lists(NUMERIC, min_size=1, max_size=2).map(spaces.OneOf)


def nested(leaves):
    def containers(parts):
        named = st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(spaces.Dict)
        return named | st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)

    return st.recursive(leaves, containers, max_leaves=4)


OBSERVATIONS = nested(NUMERIC | ONE_OF | st.just(spaces.Text(5)))
ACTIONS = nested(NUMERIC | ONE_OF)


class Mirror(gym.Env):
    """Shows random observations, and keeps the last one and the last action."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = copy.deepcopy((observation_space, action_space))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.shown = self.observation_space.sample()
        return self.shown, {}

    def step(self, action):
        assert action in self.action_space, (action, self.action_space)
        self.taken = action
        self.shown = self.observation_space.sample()
        return self.shown, 0.0, False, False, {"is_success": False}


class Mirrors(ParallelEnv):
    """A Mirror for each pair of spaces."""

    metadata = {"name": "mirrors"}  # noqa: RUF012
    render_mode = None

    def __init__(self, pairs):
        self.mirrors = {f"agent_{i}": Mirror(*pair) for i, pair in enumerate(pairs)}
        self.possible_agents = list(self.mirrors)

    def observation_space(self, agent):
        return self.mirrors[agent].observation_space

    def action_space(self, agent):
        return self.mirrors[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.mirrors)
        outcomes = {agent: mirror.reset(seed=seed) for agent, mirror in self.mirrors.items()}
        return tuple({agent: outcome[i] for agent, outcome in outcomes.items()} for i in range(2))

    def step(self, actions):
        outcomes = {agent: mirror.step(actions[agent]) for agent, mirror in self.mirrors.items()}
        return tuple({agent: outcome[i] for agent, outcome in outcomes.items()} for i in range(5))
