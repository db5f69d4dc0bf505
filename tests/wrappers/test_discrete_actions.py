import gymnasium as gym
import numpy as np
import pytest

from hierwrap.core.encoders import HashingEncoder
from hierwrap.core.errors import InputError
from hierwrap.wrappers.discrete_actions import DiscreteActions

MOVES = {"left": 0, "down": 1, "right": 2}


def lake(offered=("left", None, "down", "right"), size=5, encoder=None):
    env = gym.make("FrozenLake-v1", is_slippery=False)
    env = gym.wrappers.TransformAction(env, MOVES.get, gym.spaces.Text(5))
    return DiscreteActions(env, lambda obs, info: offered, size, encoder)


def test_mask_texts_and_encodings_agree():
    env = lake(encoder="hash:8")
    obs, info = env.reset(seed=0)
    assert obs in env.observation_space
    assert info["actions"] == ("left", "", "down", "right", "")
    assert obs["action_mask"].tolist() == [1, 0, 1, 1, 0]
    assert env.action_masks().tolist() == [1, 0, 1, 1, 0]
    assert np.array_equal(obs["action_encodings"], HashingEncoder(8)(info["actions"]))


def test_an_index_plays_its_text_and_a_masked_one_the_first():
    env = lake()
    env.reset(seed=0)
    assert [env.step(index)[0]["observation"] for index in (3, 1, 2)] == [1, 0, 4]


def test_candidates_beyond_the_size_are_left_out():
    assert lake(size=3).reset(seed=0)[1]["actions"] == ("left", "", "down")


def test_a_step_before_a_reset_is_refused():
    with pytest.raises(gym.error.ResetNeeded):
        lake().step(0)


def test_an_index_beyond_the_size_is_refused():
    env = lake()
    env.reset(seed=0)
    with pytest.raises(InputError, match="from 0 to 4"):
        env.step(5)


def test_an_empty_list_of_candidates_is_refused():
    with pytest.raises(InputError, match="at least one"):
        lake([None]).reset()


def test_wrapping_twice_is_refused():
    with pytest.raises(InputError, match="Wrap only once"):
        DiscreteActions(lake(), lambda obs, info: ["0"], 1)
