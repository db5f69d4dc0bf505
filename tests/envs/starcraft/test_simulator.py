"""HierTerrain-v0: its physics, rewards, prompts and rule."""

import itertools
import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env, data_equivalence

import hierwrap
from hierwrap.envs.starcraft import Terrain
from hierwrap.envs.starcraft.courses import MOSMAC
from hierwrap.envs.starcraft.maps import cell_of
from hierwrap.envs.starcraft.motion import STOP, UNIT_RADIUS
from hierwrap.runs.rollout import play, summarise
from tests.team_checks import KeySpy, check_parallel_api

ID = "HierTerrain-v0"
NORTH, SOUTH, EAST, WEST = range(2, 6)
pytestmark = pytest.mark.filterwarnings("ignore:.*(Box observation|rendered image)")


def walled(*blocked, start=(20.5, 32.5), target=(58.5, 32.5)):
    cliffs = np.zeros((64, 64), bool)
    for part in blocked:
        cliffs[part] = True
    return Terrain(cliffs, np.ones(cliffs.shape), start, target)


DEAD_END = walled(np.s_[18:47, 40:42], np.s_[18:20, 26:42], np.s_[45:47, 26:42])


def placed(positions, terrain=None, **arguments):
    arguments = {"planner": "none", "map": terrain or walled()} | arguments
    env = hierwrap.batched_env(ID, n_agents=len(positions), **arguments)
    env.reset(seed=0)
    env.env.positions[0] = positions
    env.step(torch.full((1, len(positions)), STOP))
    return env


def success(worlds=8, **arguments):
    env = hierwrap.batched_env(ID, worlds, **arguments)
    episodes = play(env, lambda obs: env.env.steer(obs["subgoal"]), 0, worlds)
    return summarise(episodes)["success_rate"]


def test_the_default_planner_passes_gymnasiums_check():
    env = gym.make(ID)
    check_env(env.unwrapped)
    assert set(env.reset(seed=0)[1]["subgoal_source"]) == {"llm"}
    assert env.unwrapped.hierarchy.report()["fallbacks"] == 0


@pytest.mark.parametrize(
    "arguments",
    [{}, {"planner": "none"}, {"planner": "random", "waypoints": True, "coarse_map": True}],
)
def test_pettingzoos_checks_pass_and_observations_lie_in_their_spaces(arguments):
    check_parallel_api(ID, map_count=2, **arguments)


def test_make_vec_gives_the_same_observations_in_both_modes():
    episodes = []
    for mode in ("sync", "async"):
        envs = gym.make_vec(ID, 2, mode, planner="random", map_count=2)
        episodes.append([envs.reset(seed=0)[0], envs.step(np.full((2, 4), NORTH))[0]])
        envs.close()
    assert data_equivalence(*episodes)


def test_a_world_plays_alike_alone_and_in_a_batch_and_leaves_global_generators_alone():
    before = random.getstate(), np.random.get_state()[1].tolist()
    alone = hierwrap.batched_env(ID, 1, planner="rule", map_count=3)
    batch = hierwrap.batched_env(ID, 3, planner="rule", map_count=3)
    one = alone.reset(seed=7)[0]
    many = batch.reset(seed=5)[0]
    for _ in range(150):
        for key in one:
            torch.testing.assert_close(one[key][0], many[key][2])
        one = alone.step(alone.env.steer(one["subgoal"]))[0]
        many = batch.step(batch.env.steer(many["subgoal"]))[0]
    assert before == (random.getstate(), np.random.get_state()[1].tolist())


@pytest.mark.parametrize(
    ("action", "shift"),
    [
        (0, (0, 0)),
        (STOP, (0, 0)),
        (NORTH, (0, 2)),
        (SOUTH, (0, -2)),
        (EAST, (2, 0)),
        (WEST, (-2, 0)),
    ],
)
def test_the_six_actions(action, shift):
    env = placed([(20.5, 20.5)])
    info = env.step(torch.tensor([[action]]))[4]
    np.testing.assert_allclose(env.env.positions[0, 0] - 20.5, shift)
    assert info["action_masked"].item() == (action == 0)


def test_a_cliff_one_cell_thick_stops_a_unit_and_masks_the_move():
    env = placed([(20.6, 20.5)], walled(np.s_[:60, 22]))
    obs = env.step(torch.tensor([[EAST]]))[0]
    assert 21 < env.env.positions[0, 0, 0] < 22
    assert obs["action_mask"][0, 0].tolist() == [0, 1, 1, 1, 0, 1]


def test_units_do_not_pass_through_each_other():
    env = placed([(20, 20), (25, 20)])
    for _ in range(5):
        env.step(torch.tensor([[EAST, WEST]]))
    assert np.diff(env.env.positions[0, :, 0]) == pytest.approx(2 * UNIT_RADIUS, abs=1e-3)


def test_a_crowd_is_never_pushed_off_the_walkable_ground():
    env = hierwrap.batched_env(ID, 16, planner="rule", memory=False, n_agents=12, map_count=4)
    obs, _ = env.reset(seed=0)
    for _ in range(80):
        obs = env.step(env.env.steer(obs["subgoal"]))[0]
        for world, units in enumerate(env.env.positions):
            assert all(env.env.grids.terrain(world).walkable[cell_of(unit)] for unit in units)


def test_a_win_needs_every_unit_within_five_and_earns_200_of_265():
    env = placed([(58, 32), (58, 35), (58, 29), (52, 32.5)])
    *_, terminated, _, info = env.step(torch.full((1, 4), STOP))
    assert not terminated
    assert info["env_reward"].sum() == 0
    at_start = np.linalg.norm(env.env._spawn_positions[0, 3] - (58.5, 32.5))
    *_, terminated, truncated, info = env.step(torch.tensor([[STOP, STOP, STOP, EAST]]))
    assert terminated
    assert not truncated
    assert info["is_success"]
    assert info["battle_won"]
    assert info["env_reward"][0, 0] == pytest.approx((200 + 10 * 2 / at_start) * 20 / 265)


def test_the_goal_does_not_count_before_the_waypoints():
    env = placed([MOSMAC.points[13]], map="flat", waypoints=True)
    assert not env.step(torch.tensor([[STOP]]))[2]


@pytest.mark.parametrize(
    ("choose_route", "routes"),
    [
        (True, {(1, 2, 7, 8, 12, 13)}),
        (False, {(1, 2, 7, 8, 12, 13), (1, 2, 3, 4, 5, 8, 12, 13), (1, 6, 9, 10, 11, 12, 13)}),
    ],
)
def test_the_planner_chooses_at_forks_or_else_the_environment_draws(choose_route, routes):
    arguments = {"map": "flat", "waypoints": True, "choose_route": choose_route}
    env = hierwrap.batched_env(ID, 16, planner="rule", **arguments)
    seen = []

    def act(obs):
        seen.append([route[0] for route in env.env.routes])
        return env.env.steer(obs["subgoal"])

    assert summarise(play(env, act, 0, 16))["success_rate"] == 1
    taken = set()
    for targets in zip(*seen, strict=True):
        taken.add(tuple(target for target, _ in itertools.groupby(targets)))
    assert taken == routes


def test_memory_or_a_coarse_map_leads_out_of_a_dead_end_that_holds_the_greedy_rule():
    task = {"map": DEAD_END, "max_steps": 250}
    assert success(planner="rule", memory=False, **task) == 0
    assert success(planner="rule", **task) == 1
    assert success(planner="rule", memory=False, coarse_map=True, **task) == 1


def test_an_explored_map_leads_out_of_the_dead_end_sooner_than_the_memory_alone():
    task = {"map": DEAD_END, "max_steps": 60, "planner": "rule"}
    assert success(explored_map=True, **task) > success(**task)


def test_an_explored_map_holds_only_the_cliffs_seen_in_this_episode():
    env = placed([(20.5, 32.5)], walled(np.s_[5:60, 48:50]), explored_map=True)
    assert not env.env.explored.of(0).blocked.any()
    for _ in range(10):
        env.step(torch.tensor([[EAST]]))
    cliffs = np.argwhere(env.env.explored.of(0).blocked)
    assert len(cliffs)
    assert np.linalg.norm(cliffs - (32, 40), axis=1).max() < 11
    env.reset()
    assert not env.env.explored.of(0).blocked.any()


def test_the_shipped_planner_leads_the_shipped_executor_out_of_the_dead_end():
    env = hierwrap.batched_env(ID, map=DEAD_END, explored_map=True)
    assert play(env, hierwrap.load("terrain").executor, 0, 1)[0].success
    assert env.hierarchy.report()["fallbacks"] == 0


def test_a_team_that_starts_on_its_goal_wins_without_nan():
    env = gym.make(ID, planner="rule", map="flat", start=(50, 50), target=(50, 50), n_agents=1)
    env.reset(seed=0)
    _, reward, terminated, _, _ = env.step([STOP])
    assert terminated
    assert np.isfinite(reward)


def test_walking_back_and_forth_earns_nothing():
    env = placed([(20.5, 32.5)], planner="rule", replan_every=1)
    total = 0
    for action in [EAST, WEST] * 20:
        total += env.step(torch.tensor([[action]]))[1].item()
    assert total <= 1e-4


@pytest.mark.parametrize(
    ("channel", "shown", "command"), [("offset", 1, 0), ("goal", 0, 1), ("both", 1, 1)]
)
def test_channels_show_a_subgoal_or_write_it_over_the_command(channel, shown, command):
    env = gym.make(ID, planner=lambda prompt: "north", map="flat", channel=channel)
    obs, _ = env.reset(seed=0)
    np.testing.assert_allclose(obs["subgoal"][0], [0, shown], atol=1e-6)
    assert (obs["observation"][0, 16] == pytest.approx(16 / 120)) == command


def prompts(reply="west", steps=0, **arguments):
    seen = []

    def llm(prompt):
        seen.append(prompt)
        return reply

    env = gym.make(ID, planner=llm, n_agents=1, **arguments)
    env.reset(seed=0)
    for _ in range(steps):
        env.step([STOP])
    return seen


def test_the_compact_prompt_ranks_ways_and_remembers_what_failed():
    task = {"map": "flat", "start": (30, 40), "target": (100, 50), "replan_every": 1}
    first, second = prompts("East, toward the goal.", 1, **task)
    assert first.startswith("Nearest first: east new, northeast new, southeast new, north new, ")
    assert second == first.replace(": east new", ": east old")
    assert prompts("east", 1, memory=False, **task) == [first, first]


def test_a_blocked_way_is_rejected_and_the_model_is_told():
    with pytest.warns(UserWarning, match="fallback"):
        seen = prompts("east", map=DEAD_END, start=(37, 32), prompt="detailed")
    assert "Obstacles: east, northeast, southeast." in seen[0]
    assert "'east' is blocked" in seen[1]


def test_only_the_coarse_map_shows_ground_beyond_a_stride():
    far_wall = walled(np.s_[5:60, 48:50])
    for prompt in ("compact", "detailed"):
        with_wall = prompts("east", map=far_wall, prompt=prompt)
        without_wall = prompts("east", map=walled(), prompt=prompt)
        assert with_wall == without_wall
    assert "#....T" in prompts(map=far_wall, prompt="detailed", coarse_map=True)[0]


def test_one_prompt_can_plan_for_the_whole_team():
    reply = "agent_0: waypoint\nagent_1: north"
    env = gym.make(
        ID, planner=lambda _: reply, prompt="team", n_agents=2, waypoints=True, map="flat"
    )
    assert env.reset(seed=0)[1]["subgoal"] == ("waypoint", "north")


def test_equal_keys_mean_equal_prompts():
    env = hierwrap.batched_env(ID, 8, planner="rule", waypoints=True, map_count=4)
    spy = KeySpy(env.hierarchy)
    obs, _ = env.reset(seed=0)
    for _ in range(60):
        obs = env.step(env.env.steer(obs["subgoal"]))[0]
    assert spy.count_distinct() > 30


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"map": "no such.SC2Map"}, "no map file"),
        ({"map": 3}, "a name, a path or a Terrain"),
        ({"map": DEAD_END, "start": (41, 30)}, "start .41, 30. lies on a blocked cell"),
        ({"map": "flat", "target": (128, 3)}, "outside the 128 × 128 map"),
        ({"map": walled(np.s_[3]), "target": (1, 1)}, "cannot be reached from the start"),
        ({"start": (1, float("nan"))}, "finite number"),
        ({"start": "middle"}, "a point such as"),
        ({"waypoint": True}, "Did you mean 'waypoints'"),
        ({"memory": "no"}, "memory must be"),
        ({"speed": 3}, "at most 2"),
        ({"n_agents": 99}, "limit is 16"),
        ({"map_count": 10**9}, "limit is 256"),
        ({"device": "gpu"}, "device"),
    ],
)
def test_bad_arguments_name_the_cause(arguments, message):
    with pytest.raises(hierwrap.HierwrapError, match=message):
        hierwrap.batched_env(ID, planner="rule", **arguments)
