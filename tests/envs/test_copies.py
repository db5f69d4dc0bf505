"""A copy of an environment goes on from where the original was, and independently."""

import copy
import pickle

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import data_equivalence

import hierwrap


def pickled(env):
    return pickle.loads(pickle.dumps(env))


def play(env, steps=10):
    env.action_space.seed(0)
    outcomes = [env.step(env.action_space.sample())[:4] for _ in range(steps)]
    next_obs, _ = env.reset()
    return outcomes, next_obs


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled])
@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        ("HierNavigation-v0", {}),
        ("HierPassage-v0", {"planner": "random", "continuous": True}),
        ("HierNavigation-v0", {"planner": "none", "scenario": "flocking"}),
        ("HierNavigation-v0", {"planner": "none", "scenario": "joint_passage"}),
        (
            "HierTerrain-v0",
            {"planner": "rule", "map_count": 1, "waypoints": True, "explored_map": True},
        ),
    ],
)
def test_a_copy_plays_the_same_episodes(duplicate, env_id, arguments):
    env = gym.make(env_id, **arguments)
    env.reset(seed=0)
    env.step(env.action_space.sample())
    twin = duplicate(env)
    assert data_equivalence(play(twin), play(env), exact=True)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled])
@pytest.mark.parametrize("make", [hierwrap.parallel_env, hierwrap.batched_env])
def test_the_other_wrappers_are_copied_too(duplicate, make):
    env = make("HierPassage-v0", planner="rule")
    assert repr(duplicate(env).reset(seed=1)[0]) == repr(env.reset(seed=1)[0])
