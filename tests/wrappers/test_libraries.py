import gymnasium as gym
import numpy as np
import pytest
import torch
from tianshou.algorithm.algorithm_base import Policy
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv

import hierwrap
from hierwrap.wrappers.stack import stack
from tests.fakes import PARTS, RIGHT, Corridor, Corridors, Script


def navigation():
    return hierwrap.batched_env("HierNavigation-v0", 2, planner="rule", max_steps=3)


def flat(obs):
    return torch.cat([obs["observation"], obs["subgoal"]], dim=-1).numpy()


ACTIONS = np.arange(8).reshape(2, 4)


@pytest.mark.parametrize("joint", [True, False])
def test_tianshou_sees_the_same_episode_as_the_batch(joint):
    batch = navigation()
    rows = hierwrap.to_tianshou(navigation(), joint=joint)
    batch.reset(seed=4)
    rows.reset(seed=4)
    for _ in range(3):
        obs, rewards, _, truncated, _ = batch.step(ACTIONS, autoreset=False)
        row_obs, row_rewards, _, row_truncated, infos = rows.step(
            ACTIONS if joint else ACTIONS.ravel()
        )
    np.testing.assert_array_equal(row_obs.obs.reshape(2, 4, 8), flat(obs))
    np.testing.assert_array_equal(row_obs.state[-1], batch.state()[-1])
    np.testing.assert_allclose(
        row_rewards, rewards.mean(1) if joint else rewards.ravel(), atol=1e-7
    )
    np.testing.assert_allclose(
        row_rewards, [i["env_reward"] + i["subgoal_reward"] for i in infos], atol=1e-7
    )
    assert row_truncated.all()
    assert truncated.all()
    assert len(row_truncated) == len(rows)
    assert row_obs.obs[0] in rows.observation_space[0]


def test_a_part_of_a_team_cannot_be_stepped():
    rows = hierwrap.to_tianshou(navigation(), joint=False)
    rows.reset()
    with pytest.raises(ValueError, match="multiple of the team's size, 4"):
        rows.step([0, 0], [0, 1])


def test_sb3_gets_the_last_observation_and_the_time_out():
    batch = navigation()
    rows = hierwrap.to_sb3(navigation())
    rows.seed(4)
    rows.reset()
    batch.reset(seed=4)
    for _ in range(3):
        obs, rewards, *_, info = batch.step(ACTIONS)
        row_obs, row_rewards, done, infos = rows.step(ACTIONS.ravel())
    np.testing.assert_array_equal(row_obs, flat(obs).reshape(8, 8))
    np.testing.assert_array_equal(row_rewards, rewards.ravel())
    np.testing.assert_array_equal(infos[5]["terminal_observation"], flat(info["final_obs"])[1, 1])
    assert done.all()
    assert all(i["TimeLimit.truncated"] for i in infos)


def test_a_text_subgoal_becomes_distinct_features():
    teams = [hierwrap.ParallelSubgoalWrapper(Corridors(), Script("3", "-3", "3"), **PARTS)]
    teams += [hierwrap.ParallelSubgoalWrapper(Corridors(), "none") for _ in range(2)]
    first, other, same = hierwrap.to_sb3(stack(teams)).reset()
    assert (first == same).all()
    assert (first != other).any()


class Rightward(Policy):
    def forward(self, batch, state=None):
        return Batch(act=np.full(len(batch), RIGHT))


def test_text_of_any_length_and_nested_observations_survive_tianshous_buffer():
    texts = ["go", "a much longer subgoal, with a comma and an é", "x" * 900]
    space = gym.spaces.Dict(deep=gym.spaces.Dict(place=Corridor.observation_space))
    nested = gym.wrappers.TransformObservation(Corridor(), lambda o: {"deep": {"place": o}}, space)
    env = hierwrap.SubgoalWrapper(nested, Script(*texts), describe=lambda *_: "", replan_every=1)
    buffer = VectorReplayBuffer(8, 1)
    collector = Collector(Rightward(env.action_space), DummyVectorEnv([lambda: env]), buffer)
    collector.collect(n_step=6, reset_before_collect=True)
    assert buffer[:].obs.subgoal.tolist() == texts * 2
    assert buffer[:].obs_next.deep.place.ravel().tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("entries", [2, 4])
def test_a_mask_of_the_wrong_length_is_refused(entries):
    class Mismatched(Corridor):
        def reset(self, **arguments):
            return super().reset(**arguments)[0], {"action_mask": np.ones(entries, np.int8)}

    env_id = f"Mismatched{entries}-v0"
    hierwrap.register(env_id, lambda: hierwrap.SubgoalWrapper(Mismatched(), "none"))
    with pytest.raises(hierwrap.HierwrapError, match=f"needs 3 entries.*has {entries}"):
        hierwrap.to_sb3(hierwrap.batched_env(env_id)).reset()
