"""Situations that break similar tools, in every wrapper where they can occur."""

import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st

import hierwrap
from hierwrap.wrappers.stack import stack
from tests.fakes import (
    END,
    LEFT,
    PARTS,
    PLACES,
    RIGHT,
    STAY,
    WRAPPER_KINDS,
    Corridor,
    Corridors,
    Script,
    corridor,
)

every_wrapper = pytest.mark.parametrize("kind", WRAPPER_KINDS)
TEAMS = ["HierNavigation-v0", "HierPassage-v0"]


def earnings(env, actions):
    env.reset(seed=0)
    return sum(env.step(action)[4]["subgoal_reward"] for action in actions)


@every_wrapper
def test_max_steps_truncates_after_exactly_that_many(kind):
    env = corridor(kind, Script("3"), max_steps=4)
    for _ in range(2):
        env.reset()
        ends = [tuple(map(bool, env.step(STAY)[2:4])) for _ in range(4)]
        assert ends == [(False, False)] * 3 + [(False, True)]


@every_wrapper
def test_a_win_on_the_last_step_is_no_truncation(kind):
    env = corridor(kind, Script("9"), max_steps=END)
    env.reset()
    *_, (_, _, terminated, truncated, info) = (env.step(RIGHT) for _ in range(END))
    assert terminated
    assert not truncated
    assert info["is_success"]


@every_wrapper
def test_the_reward_is_the_tasks_plus_the_weighted_subgoals(kind):
    env = corridor(kind, Script("3", "9"), subgoal_weight=0.5)
    env.reset()
    steps = [env.step(RIGHT) for _ in range(END)]
    assert [step[1] for step in steps] == [0.5, 0.5, 1, 0.5, 0.5, 0.5, 0.5, 0.5, 2]
    obs, *_, info = steps[2]
    assert obs["subgoal"] == info["subgoal"] == "9"
    assert info["subgoal_reached"]
    assert info["subgoal_changed"]
    assert not info["is_success"]
    assert (info["subgoal_source"], info["env_reward"]) == ("llm", 0)


def test_an_episode_that_ends_inside_a_batch_changes_no_other_world():
    llm = Script("9", "-3", "0")
    teams = [hierwrap.ParallelSubgoalWrapper(Corridors(), llm, replan_every=99, **PARTS)]
    env = stack([*teams, hierwrap.ParallelSubgoalWrapper(Corridors(), llm, **PARTS)])
    env.reset()
    for _ in range(END):
        obs, _, terminated, _, info = env.step(torch.tensor([[RIGHT], [STAY]]))
    assert terminated.tolist() == [True, False]
    assert info["final_obs"]["subgoal"].tolist() == [["9"], ["-3"]]
    assert info["final_obs"]["observation"].flatten().tolist() == [END, 0]
    assert obs["subgoal"].tolist() == [["0"], ["-3"]]
    assert obs["observation"].flatten().tolist() == [0, 0]
    assert info["is_success"].tolist() == [True, False]


@pytest.mark.parametrize("env_id", TEAMS)
def test_resetting_one_vmas_world_leaves_the_others_alone(env_id):
    plain, disturbed = (hierwrap.batched_env(env_id, 3, planner="rule") for _ in range(2))
    plain.reset(seed=1)
    disturbed.reset(seed=1)
    actions = torch.ones(3, len(plain.agents), dtype=int)
    for step in range(12):
        if step == 5:
            disturbed.reset(options={"reset_mask": np.array([True, False, False])})
        ours, theirs = (env.step(actions)[0] for env in (plain, disturbed))
    for key in ours:
        assert torch.allclose(ours[key][1:], theirs[key][1:], atol=1e-6)
    assert not torch.allclose(ours["observation"][0], theirs["observation"][0])


def with_dict_observations(key):
    space = gym.spaces.Dict({"place": PLACES, key: gym.spaces.MultiBinary(3)})
    mask = np.int8([0, 1, 1])
    return gym.wrappers.TransformObservation(Corridor(), lambda o: {"place": o, key: mask}, space)


def test_a_dict_observation_keeps_its_keys_and_its_mask():
    env = hierwrap.SubgoalWrapper(with_dict_observations("action_mask"), "none")
    obs, _ = env.reset()
    assert set(obs) == {"place", "action_mask", "subgoal"}
    assert obs["action_mask"].tolist() == [0, 1, 1]
    assert obs in env.observation_space


def test_a_key_that_is_taken_raises():
    with pytest.raises(ValueError, match="already has a key 'subgoal'"):
        hierwrap.SubgoalWrapper(with_dict_observations("subgoal"), "none")


def test_state_rendering_and_metadata_pass_through():
    channel = hierwrap.OneHotChannel(["0", "3"])
    team = hierwrap.ParallelSubgoalWrapper(Corridors("ab"), Script("3"), channel=channel, **PARTS)
    for env in (team, stack([team])):
        env.reset()
        assert np.ravel(env.state()).tolist() == [0, 0, 0, 1, 0, 1]
        assert env.state_space.shape == (6,)
        assert (env.render_mode, env.metadata["name"]) == ("ansi", "corridors")
        assert env.render() == "[0. 0.]"
    single = hierwrap.SubgoalWrapper(gym.make("FrozenLake-v1", render_mode="ansi"), "none")
    single.reset()
    assert "SFFF" not in single.render()
    assert "FHFH" in single.render()
    assert single.metadata == single.unwrapped.metadata


@pytest.mark.parametrize("batched", [False, True])
def test_agents_that_leave_or_join_do_not_disturb_the_others(batched):
    llm = Script("9", "-3", "3")
    flat = Corridors("abc", late={"c": 2})
    team = hierwrap.ParallelSubgoalWrapper(flat, llm, replan_every=99, **PARTS)
    env = stack([team]) if batched else team
    env.reset()
    asked = []
    for _ in range(END + 3):
        moves = {"a": RIGHT, "b": STAY, "c": STAY}
        env.step(np.array([[*moves.values()]]) if batched else {a: moves[a] for a in env.agents})
        asked.append(len(llm.prompts))
    assert asked == [2] + [3] * (END + 2)
    assert env.hierarchy.subgoals.texts.tolist() == [["", "-3", "3"]]


@every_wrapper
@given(walk=st.lists(st.sampled_from([LEFT, STAY, RIGHT]), max_size=8), laps=st.integers(1, 4))
def test_walking_back_and_forth_earns_no_more_than_standing_still(kind, walk, laps):
    there_and_back = walk + [2 - action for action in reversed(walk)]
    env = corridor(kind, Script("9"), replan_every=3)
    assert earnings(env, there_and_back * laps) <= 0


@every_wrapper
def test_a_planner_that_flips_cannot_be_farmed_either(kind):
    lap = [RIGHT] * 3 + [LEFT] * 3
    once, often = (earnings(corridor(kind, Script("3", "0")), lap * n) for n in (1, 10))
    assert once == often == 8


class Place:
    def __init__(self, cells):
        self.cells = cells


@pytest.mark.parametrize("kind", [Place, np.array])
def test_subgoals_are_compared_by_value(kind):
    def middle(subgoal):
        return getattr(subgoal, "cells", subgoal)[1000]

    def rule(obs, info):
        return kind([0] * 1000 + [0 if obs[0] == 3 else 3] + [0] * 1000)

    env = hierwrap.SubgoalWrapper(
        Corridor(), "rule", rule=rule, reached=lambda subgoal, obs, info: obs[0] == middle(subgoal)
    )
    assert earnings(env, ([RIGHT] * 3 + [LEFT] * 3) * 5) == 2


@pytest.mark.parametrize("env_id", TEAMS)
def test_a_vmas_team_that_paces_to_and_fro_gains_nothing_by_more_laps(env_id):
    class Shuttle:
        def plan(self, situations):
            return [(0.5 - (len(s.history) % 2) * 0.6, -0.6) for s in situations]

    env = hierwrap.batched_env(
        env_id, planner=Shuttle(), n_agents=1, replan_every=60, max_steps=999
    )
    obs, _ = env.reset(seed=0)
    rewards = []
    for _ in range(300):
        obs, *_, info = env.step(env.env.steer(obs["subgoal"]))
        rewards.append(info["subgoal_reward"].item())
    assert sum(rewards[:150]) > 0.9
    assert sum(rewards[150:]) < 0.03


def test_declaring_every_subgoal_done_earns_nothing():
    text = gym.wrappers.TransformAction(Corridor(), int, gym.spaces.Text(9))
    llm = Script("3", "0", "-3")
    env = hierwrap.SubgoalWrapper(text, llm, **PARTS)
    assert earnings(env, [f"{STAY} [done]"] * 9) == 0
    assert len(llm.prompts) == 10


@every_wrapper
def test_an_agent_that_starts_on_its_goal_is_not_planned_for_endlessly(kind):
    llm = Script("0")
    assert earnings(corridor(kind, llm, replan_every=8), [STAY] * 16) == 0
    assert len(llm.prompts) <= 4


@pytest.mark.parametrize("planner", ["rule", "random"])
def test_a_vmas_agent_that_starts_on_its_goal_sees_no_nan(planner):
    env = hierwrap.batched_env("HierNavigation-v0", planner=planner, n_agents=2)
    env.reset(seed=0)
    agent = env.env.simulator.env.agents[0]
    agent.set_pos(agent.goal.state.pos.clone(), batch_index=None)
    for _ in range(20):
        obs, reward, *_ = env.step(torch.zeros(1, 2, dtype=int))
        assert obs["subgoal"].isfinite().all()
        assert reward.isfinite().all()


@pytest.mark.parametrize("env_id", TEAMS)
def test_twins_stepped_in_turn_agree_and_leave_global_random_state_alone(env_id):
    def global_state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = global_state()
    twins = [gym.make(env_id, planner="random", max_steps=6) for _ in range(2)]
    for env in twins:
        env.reset(seed=3)
    for step in range(15):
        first, second = (env.step(np.full(env.action_space.shape, step % 9)) for env in twins)
        assert data_equivalence(first, second, exact=True)
        if first[3]:
            assert data_equivalence(*(env.reset() for env in twins))
    assert global_state() == before


@every_wrapper
def test_a_step_before_reset_and_a_strange_action_are_named(kind):
    env = corridor(kind, Script("3"))
    with pytest.raises(gym.error.ResetNeeded, match="Call reset"):
        env.step(STAY)
    env.reset()
    with pytest.raises(hierwrap.HierwrapError, match=r"7 is not in Discrete.*from 0 to 2"):
        env.step(7)


@every_wrapper
def test_a_subgoal_that_a_one_hot_channel_lacks_is_named(kind):
    env = corridor(kind, Script("9"), channel=hierwrap.OneHotChannel(["0", "3"]))
    with pytest.raises(hierwrap.HierwrapError, match="Unknown subgoal for this channel '9'"):
        env.reset()
