"""A success is read by one rule on every wrapper, and is never made up."""

import gymnasium as gym
import numpy as np
import pytest
from pettingzoo import ParallelEnv

import hierwrap
from hierwrap.runs.rollout import play, summarise
from hierwrap.wrappers.stack import stack
from tests.fakes import RIGHT, WRAPPER_KINDS, corridor


class Quiet(gym.Env):
    """Is won at its first step, and says so with the given info."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(1)

    def __init__(self, info):
        self.info = info

    def reset(self, *, seed=None, options=None):
        return np.float32([0]), {}

    def step(self, action):
        return np.float32([1]), 1.0, True, False, dict(self.info)


class Scripted(ParallelEnv):
    """Each agent leaves at its own step, with its own verdict."""

    metadata = {"name": "scripted"}  # noqa: RUF012

    def __init__(self, fates, last_observation=True):
        self.fates = dict(enumerate(fates))
        self.possible_agents = list(self.fates)
        self.last_observation = last_observation

    def observation_space(self, agent):
        return Quiet.observation_space

    def action_space(self, agent):
        return Quiet.action_space

    def reset(self, seed=None, options=None):
        self.steps = 0
        self.agents = list(self.fates)
        return {a: np.float32([0]) for a in self.agents}, {a: {} for a in self.agents}

    def step(self, actions):
        self.steps += 1
        ended = {agent: self.fates[agent][0] == self.steps for agent in self.agents}
        infos = {agent: {"is_success": ended[agent] and self.fates[agent][1]} for agent in ended}
        self.agents = [agent for agent in ended if not ended[agent]]
        obs = {
            agent: np.float32([0]) for agent in (ended if self.last_observation else self.agents)
        }
        return obs, dict.fromkeys(ended, 0.0), ended, dict.fromkeys(ended, False), infos


class ArrayTeam:
    """Two worlds of two agents, in which only the second world's agents all succeed."""

    num_envs = 2
    agents = ("a", "b")
    observation_space = Quiet.observation_space
    action_space = Quiet.action_space

    def reset(self, worlds, seed):
        return np.zeros((2, 2, 1), np.float32), {}

    def step(self, actions, worlds=None):
        info = {"is_success": np.array([[True, False], [True, True]])}
        ended = np.ones(2, bool)
        return np.zeros((2, 2, 1), np.float32), np.zeros((2, 2)), ended, ~ended, info


def success_rate(wrapper):
    batch = stack([wrapper], device=None)
    actions = np.zeros((1, len(batch.agents)), int)
    return summarise(play(batch, lambda obs: actions, seed=0, count=2))["success_rate"]


@pytest.mark.parametrize("info", [{}, {"success": True}, {"won": True}, {"is_success": None}])
def test_without_a_signal_there_is_no_rate(info):
    assert success_rate(hierwrap.SubgoalWrapper(Quiet(info), "none")) is None


def test_a_wrapper_adds_no_verdict_of_its_own():
    env = hierwrap.SubgoalWrapper(Quiet({}), "none")
    env.reset()
    assert "is_success" not in env.step(0)[4]


def test_success_reads_any_key():
    env = hierwrap.SubgoalWrapper(Quiet({"won": 1.0}), "none", success=lambda _, i: i["won"])
    assert success_rate(env) == 1


@pytest.mark.parametrize("kind", WRAPPER_KINDS)
def test_success_replaces_the_environments_flag_on_every_wrapper(kind):
    env = corridor(kind, "none", success=lambda obs, info: obs[0] == 2)
    env.reset(seed=0)
    assert [bool(env.step(RIGHT)[4]["is_success"]) for _ in range(3)] == [False, True, False]


@pytest.mark.parametrize(
    ("info", "success"),
    [({"is_success": 0.4}, None), ({"is_success": "no"}, None), ({}, lambda obs, info: 0.4)],
)
def test_a_verdict_that_is_no_truth_value_is_refused(info, success):
    with pytest.raises(hierwrap.HierwrapError, match="True or False"):
        success_rate(hierwrap.SubgoalWrapper(Quiet(info), "none", success=success))


@pytest.mark.parametrize("steps", [(1, 1, 1, 1), (1, 2, 2, 3), (3, 2, 2, 1)])
@pytest.mark.parametrize("verdicts", [(1, 0, 0, 0), (1, 1, 1, 0), (0, 1, 1, 1), (1, 1, 1, 1)])
def test_a_team_succeeds_if_every_agent_does_whenever_each_leaves(steps, verdicts):
    team = hierwrap.ParallelSubgoalWrapper(Scripted(zip(steps, verdicts, strict=True)), "none")
    assert success_rate(team) == all(verdicts)


def test_an_agent_that_leaves_without_a_last_observation_keeps_its_verdict():
    flat = Scripted([(1, True), (2, True)], last_observation=False)
    assert success_rate(hierwrap.ParallelSubgoalWrapper(flat, "none")) == 1


def test_a_batch_reports_the_teams_success_of_the_episodes_that_it_resets():
    env = hierwrap.BatchedSubgoalWrapper(ArrayTeam(), "none")
    env.reset()
    assert env.step(np.zeros((2, 2), int))[4]["is_success"].tolist() == [False, True]


def test_a_vmas_scenario_that_cannot_be_won_has_no_verdict():
    env = hierwrap.batched_env("HierNavigation-v0", scenario="wheel", planner="none")
    env.reset(seed=0)
    assert "is_success" not in env.step(np.zeros((1, 4), int))[4]


class Broken(Quiet):
    observation_space = gym.spaces.Dict(x=gym.spaces.Box(-np.inf, np.inf, (1,)))

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return {"x": np.float32([0])}, {}

    def step(self, action):
        self.steps += 1
        values = {"observation": 0.0, "reward": 0.0} | (self.info if self.steps == 3 else {})
        return {"x": np.float32([values["observation"]])}, values["reward"], False, False, {}


@pytest.mark.parametrize(
    ("name", "value"), [("observation", np.nan), ("reward", np.nan), ("reward", -np.inf)]
)
@pytest.mark.parametrize("is_batch", [False, True])
def test_nan_is_an_error_that_names_the_step(name, value, is_batch):
    env = hierwrap.SubgoalWrapper(Broken({name: value}), "none")
    env, action = (stack([env]), np.zeros((1, 1), int)) if is_batch else (env, 0)
    env.reset()
    env.step(action)
    env.step(action)
    with pytest.raises(hierwrap.HierwrapError, match=f"The {name} holds NaN.* step 3 "):
        env.step(action)
