"""The navigation and passage tasks, with their prompts, channels and rules."""

import numpy as np
import pytest
import torch

import hierwrap
from hierwrap.runs.rollout import play, summarise
from tests.fakes import Script
from tests.team_checks import KeySpy


def scripted_success(env_id, worlds=8, **arguments):
    env = hierwrap.batched_env(env_id, worlds, **arguments)
    episodes = play(env, lambda obs: env.env.steer(obs["subgoal"]), seed=0, count=worlds)
    return summarise(episodes)["success_rate"]


@pytest.mark.parametrize("env_id", ["HierNavigation-v0", "HierPassage-v0"])
@pytest.mark.parametrize("subgoals", ["directions", "positions"])
def test_following_the_rule_wins(env_id, subgoals):
    assert scripted_success(env_id, planner="rule", subgoals=subgoals) >= 0.75


@pytest.mark.parametrize("env_id", ["HierNavigation-v0", "HierPassage-v0"])
def test_following_the_shipped_adapter_wins(env_id):
    assert scripted_success(env_id, worlds=2) == 1


@pytest.mark.parametrize("env_id", ["HierNavigation-v0", "HierPassage-v0"])
def test_following_random_subgoals_loses(env_id):
    assert scripted_success(env_id, planner="random", worlds=4) == 0


def test_every_world_draws_its_own_gap_and_goal():
    env = hierwrap.batched_env("HierPassage-v0", 16, planner="none")
    env.reset(seed=0)
    gaps, goals = (env.scene.landmarks[name][:, 0] for name in ("gap", "goal"))
    assert len(set(gaps[:, 0])) == len(set(goals[:, 0])) == 16
    assert abs(np.corrcoef(gaps[:, 0], goals[:, 0])[0, 1]) < 0.7
    assert (env.scene.positions[..., 1] < -0.1).all()
    assert (goals[:, 1] > 0.1).all()


def test_the_wall_stops_agents_outside_the_gap():
    env = hierwrap.batched_env("HierPassage-v0", 8, planner="none", n_agents=1)
    env.reset(seed=0)
    aside = np.abs(env.scene.positions - env.scene.landmarks["gap"])[:, 0, 0] > 0.15
    for _ in range(60):
        env.step(torch.full((8, 1), 2))
    assert aside.any()
    assert (env.scene.positions[aside, 0, 1] < 0).all()


@pytest.mark.parametrize(
    ("env_id", "arguments", "agents"),
    [
        ("HierPassage-v0", {"scenario": "passage"}, 5),
        ("HierNavigation-v0", {"scenario": "dropout", "scenario_arguments": {"n_agents": 3}}, 3),
        ("HierNavigation-v0", {"n_agents": 32}, 32),
        ("HierPassage-v0", {"n_agents": 16}, 16),
    ],
)
def test_other_scenarios_and_large_teams_run(env_id, arguments, agents):
    env = hierwrap.batched_env(env_id, 2, planner="rule", **arguments)
    env.reset(seed=0)
    obs, *_, info = env.step(torch.zeros(2, agents, dtype=int))
    assert obs["subgoal"].shape == (2, agents, 2)
    assert (info["subgoal_source"] == "rule").all()


def test_stepping_some_worlds_leaves_the_rest_exactly_as_they_were():
    paused = hierwrap.batched_env("HierNavigation-v0", 2, planner="rule")
    plain = hierwrap.batched_env("HierNavigation-v0", 2, planner="rule")
    paused.reset(seed=0)
    plain.reset(seed=0)
    actions = torch.full((2, 4), 4)
    for _ in range(10):
        paused.step(actions, worlds=np.array([True, False]))
    for _ in range(10):
        ours = paused.step(actions)
        theirs = plain.step(actions)
        assert torch.equal(ours[0]["subgoal"][1], theirs[0]["subgoal"][1])
        assert torch.equal(ours[1][1], theirs[1][1])


def test_the_goal_channel_writes_the_subgoal_over_the_goal():
    offset, goal = (
        hierwrap.batched_env("HierNavigation-v0", planner="rule", channel=name).reset(seed=0)[0]
        for name in ("offset", "goal")
    )
    assert torch.allclose(goal["observation"][..., 4:6], -0.32 * offset["subgoal"], atol=1e-6)
    assert torch.equal(goal["observation"][..., :4], offset["observation"][..., :4])
    assert not goal["subgoal"].any()


def test_the_detailed_prompt_holds_the_papers_facts():
    llm = Script("south")
    env = hierwrap.batched_env("HierNavigation-v0", planner=llm, n_agents=2, prompt="detailed")
    env.reset(seed=1)
    (x, y) = env.scene.positions[0, 0]
    goal = env.scene.landmarks["goal"][0, 0]
    assert f"Position: ({x:.2f}, {y:.2f})" in llm.prompts[0]
    assert f"{np.linalg.norm(goal - (x, y)):.2f} away" in llm.prompts[0]
    assert f" west {np.linalg.norm(goal - (x - 0.32, y)):.2f}" in llm.prompts[0]
    assert "Obstacles: east." in llm.prompts[0]  # the arena's edge


def test_equal_keys_mean_equal_prompts_and_choices():
    env = hierwrap.batched_env("HierPassage-v0", 8, planner="rule")
    spy = KeySpy(env.hierarchy)
    play(env, lambda obs: env.env.steer(obs["subgoal"]), seed=0, count=8)
    assert spy.count_distinct() > 50


@pytest.mark.parametrize(("reply", "why"), [("(9, 9)", "too far"), ("here", "named 0 points")])
def test_a_position_is_verified(reply, why):
    def llm(prompt):
        position = prompt.partition("Position: ")[2].partition(")")[0]
        return position + ")" if why in prompt else reply

    env = hierwrap.batched_env("HierPassage-v0", planner=llm, n_agents=1, subgoals="positions")
    assert env.reset(seed=0)[0]["subgoal"].abs().max() < 0.05
    assert env.hierarchy.report()["rejected"] == 1


@pytest.mark.parametrize("env_id", ["HierNavigation-v0", "HierPassage-v0"])
def test_the_table_of_forces_moves_agents_exactly_as_vmas_does(env_id):
    quick = hierwrap.batched_env(env_id, 2, planner="none")
    plain = hierwrap.batched_env(env_id, 2, planner="none")
    del plain.env.simulator.env._set_action
    quick.reset(seed=0)
    plain.reset(seed=0)
    for actions in np.random.default_rng(0).integers(9, size=(20, 2, len(quick.agents))):
        quick_obs = quick.step(actions)[0]
        plain_obs = plain.step(actions)[0]
        assert torch.equal(quick_obs["observation"], plain_obs["observation"])


@pytest.mark.parametrize("env_id", ["HierNavigation-v0", "HierPassage-v0"])
def test_a_world_starts_the_same_whether_it_is_reset_alone_or_with_all(env_id):
    env = hierwrap.batched_env(env_id, 2, planner="none")
    starts = []
    for mask in ([True, True], [False, True]):
        env.reset()
        env.step(torch.full((2, len(env.agents)), 4))
        obs, _ = env.reset(seed=0, options={"reset_mask": np.array(mask)})
        starts.append(obs["observation"][1])
    assert torch.equal(*starts)


def test_each_world_may_have_any_seed():
    env = hierwrap.batched_env("HierNavigation-v0", num_envs=2, planner="rule")
    obs, _ = env.reset(seed=[0, 0])
    torch.testing.assert_close(obs["observation"][0], obs["observation"][1])
