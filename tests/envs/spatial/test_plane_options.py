"""Subgoals on a user's plane, with public names only."""

import gymnasium as gym
import numpy as np
import pytest
from mpe2 import simple_v3

import hierwrap
from hierwrap.envs.spatial import plane_options
from tests.fakes import Script

PLANE = gym.spaces.Box(-np.inf, np.inf, (4,), np.float32)
PUSHES = gym.spaces.Box(-1, 1, (2,), np.float32)


class Boats:
    """A batch of boats that observe their position and a harbour's."""

    num_envs = 3
    agents = ("a", "b")
    observation_space = PLANE
    action_space = PUSHES

    def __init__(self):
        self.obs = np.zeros((3, 2, 4), np.float32)

    def reset(self, worlds, seed):
        self.obs[worlds] = np.random.default_rng(seed).uniform(-9, 9, self.obs.shape)[worlds]
        return self.obs.copy(), {}

    def step(self, actions):
        self.obs[..., :2] += actions
        won = (np.abs(self.obs[..., :2] - self.obs[..., 2:]) < 1).all(axis=(1, 2))
        return self.obs.copy(), np.zeros((3, 2)), won, np.zeros(3, bool), {"is_success": won}


class Boat(gym.Env):
    """One boat, with a round island between it and the harbour."""

    observation_space = PLANE
    action_space = PUSHES

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = np.float32([-3, 0, 9, 0])
        return self.obs.copy(), {"island": 2}

    def step(self, action):
        self.obs[:2] += action
        won = bool(np.abs(self.obs[:2] - self.obs[2:]).max() < 1)
        return self.obs.copy(), float(won), won, False, {"island": 2, "is_success": won}


def at_sea(**arguments):
    defaults = {
        "position": lambda obs, info: obs[..., :2],
        "goal": lambda obs, info: obs[..., 2:],
        "stride": 3,
    }
    return plane_options(**(defaults | arguments))


def is_water(points, obs, info):
    return np.linalg.norm(points, axis=-1) > info["island"]


def boat(planner="rule"):
    return hierwrap.SubgoalWrapper(Boat(), planner, max_steps=40, **at_sea(is_free=is_water))


@pytest.mark.parametrize("subgoals", ["directions", "positions"])
def test_a_batch_that_follows_the_rule_arrives_and_is_rewarded(subgoals):
    env = hierwrap.BatchedSubgoalWrapper(Boats(), "rule", **at_sea(subgoals=subgoals))
    obs = env.reset(seed=0)[0]
    won = np.zeros(3, bool)
    for step in range(40):
        obs, rewards, terminated, _, _ = env.step(obs["subgoal"].clip(-1, 1))
        if step == 0:
            assert (rewards > 0.1).all()
        won |= terminated
    assert won.all()


def test_a_gymnasium_agent_is_led_round_an_obstacle():
    env = boat()
    terminated = False
    truncated = False
    obs, _ = env.reset(seed=0)
    while not (terminated or truncated):
        obs, _, terminated, truncated, _ = env.step(obs["subgoal"].clip(-1, 1))
        assert obs in env.observation_space
        assert np.linalg.norm(obs["observation"][:2]) > 1.9
    assert terminated


def test_the_model_reads_navigations_prompt_about_the_users_plane():
    llm = Script("north")
    _, info = boat(llm).reset(seed=0)
    assert info["subgoal"] == "north"
    assert llm.prompts == ["The goal is east. Blocked: east. Where to?"]


def test_a_pettingzoo_agent_gets_nearer_to_its_landmark():
    """Its observation holds no position, so the landmark is the origin."""
    plane = plane_options(lambda obs, info: -obs[2:4], lambda obs, info: (0, 0), stride=0.3)
    env = hierwrap.ParallelSubgoalWrapper(simple_v3.parallel_env(max_cycles=60), "rule", **plane)
    obs = env.reset(seed=0)[0]["agent_0"]
    distances = []
    while env.agents:
        distances.append(np.linalg.norm(obs["observation"][2:]))
        x, y = obs["subgoal"] - obs["observation"][:2]
        obs = env.step({"agent_0": 1 + np.argmax([-x, x, -y, y])})[0]["agent_0"]
    assert distances[0] > 0.5
    assert distances[-1] < 0.15


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_a_registered_plane_runs_as_a_batch():
    hierwrap.register("OwnBoat-v0", boat)
    obs, info = hierwrap.batched_env("OwnBoat-v0", 2).reset(seed=0)
    assert obs["subgoal"].shape == (2, 1, 2)
    assert info["subgoal"][1, 0] == "northeast"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stride": 0}, "above 0"),
        ({"goal": (1, 2)}, r"goal must be a function of \(obs, info\)"),
        ({"is_free": lambda points: True}, r"is_free must be a function of \(points, obs, info\)"),
        ({"position": lambda obs, info: obs}, r"position returned .* finite \(x, y\)"),
        ({"goal": lambda obs, info: (np.nan, 0)}, "goal returned"),
        ({"prompt": "compakt"}, "Did you mean 'compact'"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(hierwrap.HierwrapError, match=message):
        hierwrap.SubgoalWrapper(Boat(), "rule", **at_sea(**arguments)).reset(seed=0)
