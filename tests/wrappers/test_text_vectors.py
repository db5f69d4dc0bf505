import gymnasium as gym
import numpy as np
import pytest

import hierwrap
from hierwrap.core.encoders import HashingEncoder, make_encoder
from hierwrap.core.errors import InputError
from hierwrap.wrappers.text_vectors import TextToVector


def lake(space=None):
    space = space or gym.spaces.Dict({"text": gym.spaces.Text(9), "cell": gym.spaces.Discrete(16)})
    env = gym.make("FrozenLake-v1")
    return gym.wrappers.TransformObservation(env, lambda c: {"text": f"at {c}", "cell": c}, space)


def test_hashing_does_not_depend_on_the_process():
    # CRC-32 of "a" is 0xE8B7BE43: odd, so the sign is +, and half of it is 1 modulo 8.
    assert HashingEncoder(8)(["A"])[0].tolist() == [0, 1, 0, 0, 0, 0, 0, 0]


def test_rows_have_unit_length_and_tell_word_order():
    rows = HashingEncoder()(["put cup in box", "put box in cup", "", "?!", "ünïcode \ud800"])
    assert np.linalg.norm(rows, axis=1) == pytest.approx([1, 1, 0, 0, 1])
    assert 0.3 < rows[0] @ rows[1] < 0.9


def test_changing_a_row_does_not_change_the_cache():
    encode = HashingEncoder()
    encode(["go north"])[:] = 0
    assert encode(["go north"]).any()


def test_sentence_vectors_follow_meaning():
    pot, pan, door = make_encoder("sentence")(["heat the pot", "warm a saucepan", "open the door"])
    assert pot @ pan > pot @ door + 0.1


def test_only_the_texts_of_a_dict_are_replaced():
    env = TextToVector(lake(), "hash:16")
    obs, _ = env.reset(seed=0)
    assert obs in env.observation_space
    assert obs["cell"] == 0
    assert np.array_equal(obs["text"], HashingEncoder(16)(["at 0"])[0])


def test_the_worlds_of_a_batch_share_a_named_encoder():
    assert TextToVector(lake()).encoder is TextToVector(lake()).encoder


@pytest.mark.parametrize(
    ("encoder", "message"),
    [("hash:x", "hash:SIZE"), ("hash:0", "at least 1"), ("bert", "Unknown encoder"), (len, "size")],
)
def test_bad_encoders(encoder, message):
    with pytest.raises(InputError, match=message):
        make_encoder(encoder)


def test_an_observation_without_text_is_refused():
    with pytest.raises(InputError, match="found no Text"):
        TextToVector(gym.make("FrozenLake-v1"))


@pytest.mark.parametrize("env_id", ["HierNavigation-v0", "HierTerrain-v0", "HierForaging-v0"])
def test_any_environment_can_show_the_meaning_of_its_subgoals(env_id):
    env = hierwrap.batched_env(env_id, 2, planner="first", channel="sentence")
    obs, info = env.reset(seed=0)
    encoder = make_encoder("sentence:sentence-transformers/all-MiniLM-L12-v2")
    (expected,) = encoder([info["subgoal"][1, 0]])
    assert np.array_equal(obs["subgoal"][1, 0], expected)


def test_a_single_environment_takes_an_encoder_as_its_channel():
    env = hierwrap.SubgoalWrapper(lake(), "rule", rule=lambda obs, info: "go", channel="hash:8")
    obs, _ = env.reset(seed=0)
    assert obs["subgoal"] in env.observation_space["subgoal"]
    assert np.array_equal(obs["subgoal"], HashingEncoder(8)(["go"])[0])


def test_an_unknown_channel_is_refused():
    with pytest.raises(InputError, match="sentence"):
        hierwrap.SubgoalWrapper(lake(), "none", channel="sentance")
