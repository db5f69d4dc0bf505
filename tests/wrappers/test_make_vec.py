"""``gym.make_vec`` plans in one batch, and gives what Gymnasium's own vector environment gives."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import hierwrap
from tests.fakes import PARTS, Corridor, Corridors

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")


class Remarks(Corridor):
    """Has an action mask, and an info key that only some steps give."""

    def step(self, action):
        *outcome, info = super().step(action)
        remark = {"remark": 7} if self.place > 0 else {}
        return *outcome, info | remark | {"action_mask": np.int8([self.place > 0, 1, 1])}


class Coins:
    """A batch that can only move all of its worlds at once."""

    agents = ("a", "b")
    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(0, 1, (1,))

    def __init__(self, num_envs):
        self.num_envs = num_envs

    def reset(self, worlds, seed):
        return np.zeros((self.num_envs, 2, 1), np.float32), {}

    def step(self, actions):
        obs, info = self.reset(None, None)
        return obs, np.float32(actions), actions.all(axis=1), np.zeros(self.num_envs, bool), info


def one_agent(planner="random"):
    return hierwrap.SubgoalWrapper(Remarks(), planner, replan_every=2, max_steps=5, **PARTS)


def team(planner="random", member=Corridor):
    corridors = Corridors("ab")
    corridors.worlds = {agent: member() for agent in "ab"}
    return hierwrap.ParallelSubgoalWrapper(corridors, planner, replan_every=2, max_steps=5, **PARTS)


def coins(num_envs, device, planner="random"):
    return hierwrap.BatchedSubgoalWrapper(Coins(num_envs), planner, **PARTS)


hierwrap.register("VecOne-v0", one_agent)
hierwrap.register("VecWrapped-v0", lambda: gym.wrappers.ClipReward(one_agent(), -1, 0))
hierwrap.register("VecTeam-v0", team, team=True)
hierwrap.register("VecCoins-v0", coins, team=True)


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(part) for key, part in value.items()}
    if isinstance(value, tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        return [comparable(part) for part in value]
    return value


def play(envs):
    envs.action_space.seed(0)
    seen = [envs.reset(seed=0)]
    for _ in range(14):
        seen.append(envs.step(envs.action_space.sample()))
        finished = seen[-1][2] | seen[-1][3]
        if envs.metadata["autoreset_mode"] == AutoresetMode.DISABLED and finished.any():
            seen.append(envs.reset(options={"reset_mask": finished}))
    envs.close()
    return [comparable(step) for step in seen]


@pytest.mark.parametrize("env_id", ["VecOne-v0", "VecWrapped-v0", "VecTeam-v0", "VecCoins-v0"])
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("limit", [None, 2, -1])
def test_it_gives_what_the_sync_mode_gives(env_id, mode, limit):
    ours = gym.make_vec(env_id, 3, max_episode_steps=limit, autoreset_mode=mode)
    theirs = gym.make_vec(env_id, 3, "sync", {"autoreset_mode": mode}, max_episode_steps=limit)
    np.testing.assert_equal(play(ours), play(theirs))


class Batches:
    """A language model that notes how many prompts each call had."""

    def __init__(self):
        self.sizes = []

    def __call__(self, prompt):
        return self.batch([prompt])[0]

    def batch(self, prompts):
        self.sizes.append(len(prompts))
        return ["3"] * len(prompts)


@pytest.mark.parametrize(("env_id", "agents"), [("VecOne-v0", 1), ("VecTeam-v0", 2)])
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_all_worlds_plan_in_one_batch_after_an_autoreset(env_id, agents, mode):
    model = Batches()
    envs = gym.make_vec(env_id, 3, planner=model, max_episode_steps=1, autoreset_mode=mode)
    envs.reset(seed=0)
    for _ in range(2):
        envs.step(np.ones(envs.action_space.shape, int))
    assert len(model.sizes) > 1
    assert set(model.sizes) == {3 * agents}


def test_a_finished_world_is_not_stepped_when_autoreset_is_disabled():
    envs = gym.make_vec("VecOne-v0", 2, max_episode_steps=1, autoreset_mode="Disabled")
    envs.reset(seed=0)
    envs.step([1, 1])
    with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
        envs.step([1, 1])


def test_masks_in_the_info_answer_a_call_of_action_masks():
    envs = gym.make_vec("VecOne-v0", 2)
    envs.reset(seed=0)
    envs.step([0, 2])
    np.testing.assert_equal(envs.call("action_masks"), [[0, 1, 1], [1, 1, 1]])


def test_an_info_key_that_only_some_agents_give_has_a_mask_of_agents():
    envs = gym.make_vec("VecTeam-v0", 3, member=Remarks)
    envs.reset(seed=0)
    info = envs.step(np.array([[2, 1], [1, 1], [2, 2]]))[4]
    assert info["remark"].tolist() == [[7, 0], [0, 0], [7, 7]]
    assert info["_remark"].tolist() == [True, False, True]
    assert info["has_remark"][0].tolist() == [True, False]


def test_a_spec_makes_the_vector_again():
    envs = gym.make_vec(gym.make("VecOne-v0", max_episode_steps=1).spec, 2)
    again = gym.make_vec(envs.spec)
    again.reset(seed=0)
    assert again.step([1, 1])[3].tolist() == [True, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"autoreset_mode": "same_step"}, "mean 'SameStep'"), ({"max_episode_steps": 0}, "least 1")],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(hierwrap.HierwrapError, match=message):
        gym.make_vec("VecOne-v0", 2, **arguments)
