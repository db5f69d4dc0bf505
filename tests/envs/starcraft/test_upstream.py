"""Whole episodes through upstream's classes. They skip where those are not installed."""

import os
import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test

import hierwrap
from hierwrap.cli.main import main
from hierwrap.envs.starcraft import Terrain, installation
from hierwrap.envs.starcraft.courses import MOSMAC
from hierwrap.envs.starcraft.motion import STOP, action_masks
from hierwrap.runs.rollout import play

SMAC_ID = "HierSMAC-v0"
MOSMAC_ID = "HierMOSMAC-v0"
TANKS = [(6, 34), (10, 38), (14, 34), (18, 38)]

pytestmark = [
    pytest.mark.skipif(bool(installation.smac_package().fix), reason="smac is not installed"),
    pytest.mark.filterwarnings("ignore:.*(Box observation|rendered image)"),
]


@pytest.fixture
def install(monkeypatch):
    def put_in_place(env_id, passable=None, enemies=None):
        from tests.envs.starcraft.stand_in import StandIn

        if env_id == SMAC_ID:
            marines = [(9, 15), (9, 16), (9, 17)], [(23, 15), (23, 16), (23, 17)]
            game = StandIn(np.ones((32, 32), bool), *marines)
        elif installation.mosmac_package().fix:
            pytest.skip("MOSMAC is not importable")
        else:
            passable = np.ones((128, 128), bool) if passable is None else passable
            game = StandIn(passable, TANKS, [(74, 67)] * 4 if enemies is None else enemies)
        monkeypatch.setattr("pysc2.run_configs.get", lambda version=None: game)
        return game

    return put_in_place


both = pytest.mark.parametrize("env_id", [SMAC_ID, MOSMAC_ID])


@both
def test_the_libraries_checks_pass_and_no_process_is_left(install, env_id):
    game = install(env_id)
    env = gym.make(env_id, planner="random", max_steps=8)
    check_env(env.unwrapped, skip_close_check=True)
    assert sum(process.running for process in game.processes) <= 2  # one is the render check's
    team = hierwrap.parallel_env(env_id, planner="rule", max_steps=8)
    parallel_api_test(team, num_cycles=10)
    parallel_seed_test(lambda: hierwrap.parallel_env(env_id, planner="random"), num_cycles=10)
    env.close()
    team.close()
    team.close()
    assert not any(process.running for process in game.processes)


@both
@pytest.mark.parametrize("planner", ["rule", "lora:terrain-v1"])
def test_a_whole_episode_is_fought_and_won(install, env_id, planner, capsys):
    install(env_id)
    env = hierwrap.batched_env(env_id, planner=planner)
    state = random.getstate()
    said = set()

    def act(obs):
        said.update(env.hierarchy.subgoals.texts[0])
        return env.env.steer(obs["subgoal"])

    (episode,) = play(env, act, 0, 1)
    assert episode.success
    assert env.env.games[0].battles_won == 1
    assert any(text.startswith("attack enemy") for text in said)
    assert capsys.readouterr().out == ""
    assert random.getstate() == state


@both
def test_time_outs_defeats_and_crashes_are_told_apart(install, env_id):
    game = install(env_id)
    env = gym.make(env_id, planner="rule", max_steps=2)
    stop = np.full(env.action_space.shape, STOP)
    env.reset(seed=0)
    assert [env.step(stop)[2:4] for _ in range(2)] == [(False, False), (False, True)]
    env.reset()
    (process,) = game.processes
    process.doomed = [1]
    obs, *_, info = env.step(stop)
    assert info["dead_allies"] == 1
    assert obs["action_mask"][:, 0].sum() == 1
    assert info["subgoal"].count("") == 1
    process.doomed = [1] * (len(stop) - 1)
    *_, terminated, truncated, info = env.step(stop)
    assert (terminated, truncated, info["battle_won"]) == (True, False, False)
    env.reset()
    process.connected = False
    *_, terminated, truncated, info = env.step(stop)
    assert (terminated, truncated, info["game_crashed"]) == (False, True, True)
    env.reset()
    assert env.step(stop)[4]["dead_allies"] == 0
    assert sum(process.running for process in game.processes) == 1


@both
def test_a_seed_reaches_the_game(install, env_id):
    game = install(env_id)
    env = gym.make(env_id, planner="none")
    for seed in (2**52, 1, 2**52):
        env.reset(seed=seed)
    first, second, third = (process.seed for process in game.processes)
    assert first == third
    assert first != second


@pytest.mark.parametrize("waypoints", [False, True])
def test_the_simulator_observes_rewards_and_ends_as_mosmac_does(install, waypoints):
    passable = np.ones((128, 128), bool)
    passable[39:41, 20:30] = passable[78:82, 80:90] = False
    install(MOSMAC_ID, passable, enemies=[])
    task = {"planner": "rule", "waypoints": waypoints, "replan_every": 12}
    real = hierwrap.batched_env(MOSMAC_ID, map="4t_vs_0t_large_complex", **task)
    ground = Terrain(~passable, np.ones(passable.shape), MOSMAC.points[0], MOSMAC.points[-1])
    ours = hierwrap.batched_env("HierTerrain-v0", map=ground, **task).env
    obs, _ = real.reset(seed=0)
    ours.reset(np.ones(1, bool), 0)
    ours.positions[:] = ours._spawn_positions[:] = real.env.positions
    won = False
    while not won:
        ours._set_route(0, real.env.routes[0], None)
        obs, _, won, late, info = real.step(real.env.steer(obs["subgoal"]), autoreset=False)
        # The stand-in has no collisions, so the simulator is given its positions.
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("hierwrap.envs.starcraft.simulator.move", lambda *_: real.env.positions)
            flat, reward, our_win, *_ = ours.step(torch.full((1, 4), STOP))
        ours._set_route(0, real.env.routes[0], None)
        if not ours.must_replan[0]:
            np.testing.assert_allclose(flat["observation"], real.env.flat_observations(), atol=1e-5)
        np.testing.assert_array_equal(action_masks(ours.grids, ours.positions), real.env.masks)
        np.testing.assert_allclose(ours.state(), real.env.state(), atol=1e-5)
        np.testing.assert_allclose(reward, info["env_reward"], atol=1e-4)
        assert (our_win, ours.must_replan[0], late) == (won, real.env.must_replan[0], False)


@pytest.mark.parametrize(("env_id", "preset"), [(SMAC_ID, "smac"), (MOSMAC_ID, "mosmac")])
def test_a_preset_trains_and_closes_every_game(install, env_id, preset, tmp_path):
    game = install(env_id)
    small = ["--steps", "40", "--set", "worlds=2", "--set", "max_steps=10", "--set", "episodes=2"]
    assert main(["train", preset, "--planner", "rule", *small, "--out", str(tmp_path / "run")]) == 0
    assert (tmp_path / "run" / "trajectories.png").exists()
    assert game.processes
    assert not any(process.running for process in game.processes)


def test_a_missing_game_or_map_gets_the_doctors_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("SC2PATH", str(tmp_path))
    for finding in (installation.game, lambda: installation.maps("SMAC")):
        with pytest.raises(hierwrap.HierwrapError) as caught:
            gym.make(SMAC_ID)
        assert finding().fix
        assert str(caught.value).endswith(finding().fix)
        (tmp_path / "Versions" / "Base75689").mkdir(parents=True, exist_ok=True)


@pytest.mark.parametrize(
    ("env_id", "arguments", "message"),
    [
        (SMAC_ID, {"map": "3n"}, "Did you mean '3m'"),
        (SMAC_ID, {"game_arguments": {"dificulty": "7"}}, "Did you mean 'difficulty'"),
        (SMAC_ID, {"game_arguments": {"seed": 1}}, "sets seed itself"),
        (SMAC_ID, {"channel": "goal"}, "no command"),
        (MOSMAC_ID, {"map": "4t"}, "long-horizon"),
    ],
)
def test_bad_arguments_name_the_cause(install, env_id, arguments, message):
    install(env_id)
    with pytest.raises(hierwrap.HierwrapError, match=message):
        gym.make(env_id, planner="rule", **arguments)


@pytest.mark.starcraft
@pytest.mark.skipif("SC2PATH" not in os.environ, reason="SC2PATH is not set")
def test_two_episodes_in_the_real_game():
    env = hierwrap.batched_env(SMAC_ID, planner="rule")
    try:
        episodes = play(env, lambda obs: env.env.steer(obs["subgoal"]), 0, 2)
    finally:
        env.close()
    assert all(episode.total_return > 0 for episode in episodes)  # only damage dealt is rewarded
