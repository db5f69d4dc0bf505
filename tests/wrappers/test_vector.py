import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from hierwrap import SubgoalWrapper
from hierwrap.core.errors import InputError
from hierwrap.wrappers.vector import SubgoalVectorEnv


class Counting:
    def __init__(self):
        self.batches = []

    def __call__(self, prompt):
        raise AssertionError("A model that takes batches was asked one prompt.")

    def batch(self, prompts):
        self.batches.append(len(prompts))
        return ["1"] * len(prompts)


def lake(planner="random"):
    return SubgoalWrapper(
        gym.make("FrozenLake-v1"),
        planner,
        describe=lambda cell, info: f"You are at {cell}.",
        options=lambda cell, info: ["1", "4", "8"],
        reached=lambda subgoal, cell, info: int(subgoal) == cell,
        progress=lambda subgoal, cell, info: -abs(int(subgoal) - cell),
        replan_every=3,
        max_steps=5,
    )


def lakes(count=3, planner="random"):
    return SubgoalVectorEnv([lake(planner) for _ in range(count)])


@pytest.mark.parametrize("seed", [7, [5, 0, 5]])
def test_it_gives_what_gymnasiums_own_vector_env_gives(seed):
    ours = lakes()
    theirs = gym.vector.SyncVectorEnv([lake] * 3)
    assert data_equivalence(ours.reset(seed=seed), theirs.reset(seed=seed), exact=True)
    endings = np.zeros(2)
    for actions in np.random.default_rng(0).integers(4, size=(60, 3)):
        step = ours.step(actions)
        assert data_equivalence(step, theirs.step(actions), exact=True)
        assert step[0] in ours.observation_space
        endings += step[2].sum(), step[3].sum()
    assert endings.all()


def test_the_worlds_plan_in_one_batch():
    model = Counting()
    lakes(4, model).reset(seed=0)
    assert model.batches == [4]


def test_a_world_without_an_action_or_a_reset_stays_as_it_is():
    envs = lakes(2)
    envs.reset(seed=0)
    before, *_ = envs.step([1, 1])
    for _ in range(6):
        _, rewards, _, truncated, infos = envs.step([0, None])
        assert (rewards[1], truncated[1], infos["_subgoal"][1]) == (0, False, False)
    after, _ = envs.reset(options={"reset_mask": np.array([True, False])})
    assert all(after[key][1] == before[key][1] for key in after)


def test_misuse_is_named():
    envs = lakes(2)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    with pytest.raises(InputError, match="must reset every world"):
        envs.reset(options=[{}, None])
    with pytest.raises(InputError, match="each of the 2 worlds"):
        envs.reset(seed=[1])
    envs.reset()
    with pytest.raises(InputError, match="each of the 2 worlds"):
        envs.step([0])
    with pytest.raises(InputError, match="World 1's action 9"):
        envs.step([0, 9])
