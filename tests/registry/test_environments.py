"""The registered team ids, against the libraries' own checks."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env, data_equivalence

import hierwrap
from tests.fakes import PARTS, Corridor, Corridors, Script
from tests.team_checks import check_parallel_api

teams = pytest.mark.parametrize("env_id", ["HierNavigation-v0", "HierPassage-v0"])
pytestmark = pytest.mark.filterwarnings("ignore:.*(Box observation|rendered image)")


@teams
def test_the_default_planner_passes_gymnasiums_check(env_id):
    env = gym.make(env_id)
    check_env(env.unwrapped)
    assert set(env.reset(seed=0)[1]["subgoal_source"]) == {"llm"}
    assert env.unwrapped.hierarchy.report()["fallbacks"] == 0


@teams
@pytest.mark.parametrize(
    "arguments",
    [{}, {"planner": "none"}, {"planner": "rule", "continuous": True, "subgoals": "positions"}],
)
def test_pettingzoos_checks_pass_and_observations_lie_in_their_spaces(env_id, arguments):
    check_parallel_api(env_id, **arguments)


@teams
def test_the_three_apis_play_the_same_episode(env_id):
    joint = gym.make(env_id, planner="random")
    team = hierwrap.parallel_env(env_id, planner="random")
    batch = hierwrap.batched_env(env_id, 3, planner="random")
    joint.reset(seed=7)
    team.reset(seed=7)
    batch.reset(seed=5)  # its third world gets the seed 7
    for actions in np.random.default_rng(0).integers(9, size=(30, len(batch.agents))):
        obs, reward, *_, info = joint.step(actions)
        agents_obs, rewards, *_ = team.step(dict(zip(team.agents, actions, strict=True)))
        batch_obs, batch_rewards, *_, batch_info = batch.step(torch.tensor(actions).expand(3, -1))
        for key in obs:
            np.testing.assert_array_equal(obs[key], [one[key] for one in agents_obs.values()])
            np.testing.assert_allclose(obs[key], batch_obs[key][2], atol=1e-4)
        assert info["subgoal"] == tuple(batch_info["subgoal"][2])
        assert reward == pytest.approx(np.mean([*rewards.values()]), abs=1e-6)
        assert reward == pytest.approx(batch_rewards[2].mean().item(), abs=1e-4)


def make_corridor(planner="random"):
    return hierwrap.SubgoalWrapper(Corridor(), planner, max_steps=5, **PARTS)


def make_corridors(planner="random"):
    return hierwrap.ParallelSubgoalWrapper(Corridors("ab"), planner, max_steps=5, **PARTS)


hierwrap.register("HierCorridor-v0", make_corridor)
hierwrap.register("HierCorridors-v0", make_corridors, team=True)


@pytest.mark.parametrize(
    "env_id", ["HierNavigation-v0", "HierPassage-v0", "HierCorridor-v0", "HierCorridors-v0"]
)
def test_make_vec_gives_the_same_observations_in_every_mode(env_id):
    episodes = []
    for mode in ("sync", "async", None):
        envs = gym.make_vec(env_id, 2, mode, planner="random")
        steps = [envs.reset(seed=0)[0]]
        steps += [envs.step(np.ones(envs.action_space.shape, int))[0] for _ in range(12)]
        assert all(obs in envs.observation_space for obs in steps)
        episodes.append(steps)
        envs.close()
    assert data_equivalence(episodes[0], episodes[1])
    assert data_equivalence(episodes[0], episodes[2])


def test_a_users_id_works_in_processes_that_never_registered_it():
    hierwrap.register(
        "HierFresh-v0", lambda: hierwrap.SubgoalWrapper(Corridor(), "random", **PARTS)
    )
    envs = gym.make_vec("HierFresh-v0", 1, "async", {"context": "spawn"})
    assert envs.reset(seed=0)[0]["subgoal"][0] in ("-3", "0", "3", "9")
    envs.close()


def test_a_spec_survives_json():
    spec = gym.spec("HierNavigation-v0")
    assert gym.make(spec.from_json(spec.to_json()), planner="none").reset(seed=0)


class Heavy(Script):
    def __deepcopy__(self, memo):
        raise AssertionError("The model was copied.")


def test_reading_a_spec_copies_no_model():
    wrapped = hierwrap.SubgoalWrapper(gym.make("CartPole-v1"), Heavy("3"), **PARTS)
    made = [gym.make(i, planner=Heavy("3")) for i in ("HierNavigation-v0", "HierCorridor-v0")]
    for env in (wrapped, *made):
        assert gym.wrappers.RecordEpisodeStatistics(env).spec.id == env.spec.id


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hierwrap.parallel_env("HierNavigaton-v0"), "Did you mean 'HierNavigation-v0'"),
        (lambda: hierwrap.parallel_env("HierScienceWorld-v0"), "has one agent"),
        (lambda: gym.make("HierPassage-v0", n_agent=3), "Did you mean 'n_agents'"),
        (lambda: gym.make("HierPassage-v0", replan_evry=3), "Did you mean 'replan_every'"),
        (lambda: gym.make("HierPassage-v0", planner="rules"), "Did you mean 'rule'"),
        (lambda: gym.make("HierPassage-v0", planner="lora:pasage-v1"), "mean 'passage-v1'"),
        (lambda: gym.make("HierPassage-v0", max_steps=0), "at least 1"),
        (lambda: gym.make("HierNavigation-v0", scenario="balanse"), "Did you mean 'balance'"),
        (lambda: gym.make("HierNavigation-v0", scenario_arguments={"agents": 1}), "agents"),
        (lambda: hierwrap.batched_env("HierPassage-v0", device="gpu"), "cannot be used here"),
    ],
)
def test_bad_input_names_the_cause_and_the_nearest_choice(call, message):
    with pytest.raises(hierwrap.HierwrapError, match=message):
        call()


def test_importing_hierwrap_loads_nothing_heavy():
    code = "import sys, hierwrap; print({'torch', 'transformers', 'py4j', 'PIL'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
