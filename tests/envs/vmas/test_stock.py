"""VMAS's stock scenarios, under a user's functions."""

import numpy as np
import pytest
import torch
import vmas

import hierwrap
from hierwrap.envs.vmas import simulator
from tests.fakes import Script

UNLIKE_ACTIONS = {"simple_speaker_listener", "simple_world_comm"}
CAN_BE_WON = {
    "balance",
    "ball_passage",
    "buzz_wire",
    "dispersion",
    "dropout",
    "football",
    "joint_passage",
    "joint_passage_size",
    "navigation",
    "passage",
    "reverse_transport",
    "transport",
}
SIDES = {
    "describe": lambda obs, info: f"The first feature is {obs[0]:.2f}.",
    "options": lambda obs, info: ["less", "more"],
    "progress": lambda subgoal, obs, info: obs[0] if subgoal == "more" else -obs[0],
    "channel": hierwrap.OneHotChannel(["less", "more"]),
}


def stock(scenario, env_id="HierNavigation-v0", **arguments):
    return hierwrap.batched_env(env_id, 2, scenario=scenario, **arguments)


@pytest.mark.parametrize(
    "scenario", sorted({*vmas.scenarios, *vmas.mpe_scenarios} - UNLIKE_ACTIONS)
)
def test_a_scenario_takes_the_users_functions(scenario):
    small = {"road_traffic": {"n_agents": 4}, "sampling": {"n_gaussians": 1}}.get(scenario)
    llm = Script("more")
    env = stock(scenario, planner=llm, scenario_arguments=small, **SIDES)
    before = env.reset(seed=0)[0]["observation"][..., 0].clone()
    assert llm.prompts[0].startswith(f"The first feature is {before[0, 0]:.2f}.")
    actions = torch.full(before.shape, 6)
    obs, rewards, terminated, _, info = env.step(actions, autoreset=False)
    assert rewards.shape == before.shape
    assert terminated.shape == (2,)
    if scenario in CAN_BE_WON:
        assert info["is_success"].shape == (2,)
    else:
        assert "is_success" not in info
    assert obs["observation"].shape[2:] == env.observation_space["observation"].shape
    torch.testing.assert_close(info["subgoal_reward"], obs["observation"][..., 0] - before)
    assert not env.step(actions, worlds=np.array([True, False]))[1][1].any()
    assert env.render().shape == (384, 384, 3)


@pytest.mark.parametrize("scenario", sorted(UNLIKE_ACTIONS))
def test_agents_with_unlike_actions_are_sent_to_the_pettingzoo_wrapper(scenario):
    with pytest.raises(hierwrap.HierwrapError, match=r"differ in their actions.*ParallelSubgoal"):
        stock(scenario, planner="none")


@pytest.mark.parametrize("env_id", ["HierNavigation-v0", "HierPassage-v0"])
@pytest.mark.parametrize(
    "scenario", ["discovery", "transport", "balance", "wheel", "wind_flocking"]
)
def test_no_model_is_told_of_a_goal_that_the_task_does_not_have(scenario, env_id):
    with pytest.raises(hierwrap.HierwrapError, match="describe"):
        stock(scenario, env_id, planner=Script("east"))


def test_the_rule_warns_of_a_guessed_goal():
    with pytest.warns(UserWarning, match="not the task of transport"):
        stock("transport", planner="rule")


def test_a_named_landmark_is_the_goal():
    env = stock("transport", planner=Script("east"), goal="package 0")
    env.reset(seed=0)
    package = env.env.simulator.scenario.packages[0].state.pos
    np.testing.assert_array_equal(env.scene.landmarks["goal"][:, 0], package)


def test_a_scenarios_info_reaches_the_users_functions_and_the_caller():
    llm = Script("on")
    env = stock("discovery", planner=llm, describe=lambda obs, info: str(sorted(info)))
    env.reset(seed=0)
    assert "targets_covered" in llm.prompts[0]
    assert env.step(torch.zeros(2, 5, dtype=int))[4]["targets_covered"].shape == (2, 5)


def test_planner_env_offers_the_users_options():
    arguments = {"scenario": "wheel", "executor": lambda obs: torch.zeros(1, 4, dtype=int)}
    assert hierwrap.planner_env("HierNavigation-v0", **arguments, **SIDES).action_space[0].n == 2


def test_a_dropped_package_is_no_success():
    env = stock("balance", planner="none")
    env.reset(seed=0)
    for _ in range(100):
        *_, terminated, _, info = env.step(torch.tensor([[2, 1, 1]] * 2))
        assert not info["is_success"].any()
        if terminated.any():
            break
    assert terminated.any()


def test_a_devices_generator_is_seeded_for_each_world_and_then_restored(monkeypatch):
    """A second CPU generator stands in for CUDA's."""
    generator = torch.Generator()
    draws = []
    monkeypatch.setattr(simulator, "_cuda_generators", lambda device: [generator])
    env = stock("transport", planner="none")
    scenario = env.env.simulator.scenario
    reset = scenario.reset_world_at

    def reset_and_draw(world):
        draws.append(torch.rand(1, generator=generator).item())
        reset(world)

    scenario.reset_world_at = reset_and_draw
    for seed in (0, 1):
        before = generator.get_state()
        env.reset(seed=seed)
        assert torch.equal(generator.get_state(), before)
    # World 1 under seed 0 and world 0 under seed 1 both have the seed 1.
    assert draws[1] == draws[2]
    assert draws[0] != draws[1]
    assert draws[2] != draws[3]


@pytest.mark.parametrize("env_id", ["HierNavigation-v0", "HierPassage-v0"])
def test_a_team_size_that_a_scenario_would_ignore_is_refused(env_id):
    with pytest.raises(hierwrap.HierwrapError, match="scenario_arguments"):
        hierwrap.batched_env(env_id, scenario="navigation", n_agents=8, planner="none")
