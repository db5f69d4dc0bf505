"""The Crafter adapter plays the package's own game, repeatably, and shows only the agent's view."""

import importlib

import crafter
import gymnasium as gym
import numba
import numpy as np
import opensimplex
import pytest
from crafter import objects
from gymnasium.utils.env_checker import check_env

import hierwrap
from hierwrap.envs.crafter import features, generation
from hierwrap.envs.crafter.flat import CrafterEnv
from hierwrap.envs.crafter.game import KINDS
from hierwrap.registry.shipped import shipped_run
from hierwrap.runs.rollout import play, summarise

NOOP = 0
LEFT = 1
DO = 5
MIDNIGHT = 210
ACTIONS = np.random.default_rng(0).integers(17, size=60).tolist()


@pytest.fixture(scope="module", autouse=True)
def compiled_noise():
    """Compile the noise, although the tests turn Numba off: a world would take two seconds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUMBA_DISABLE_JIT", "0")
        numba.config.reload_config()
        for module in (opensimplex.internals, opensimplex.api, generation):
            importlib.reload(module)
        started()
    numba.config.reload_config()


def started(seed=0, **arguments):
    env = CrafterEnv(**arguments)
    env.reset(seed=seed)
    return env


def creatures(game):
    return [(type(each), each.pos.tolist()) for each in game._world.objects]


def put(env, offset, creature):
    world = env.game._world
    world.add(creature(world, env.game.player.pos + offset))


@pytest.mark.parametrize("observation", ["symbolic", "pixels"])
def test_gymnasium_accepts_it(observation):
    check_env(CrafterEnv(observation), skip_render_check=True)


@pytest.mark.parametrize("seed", [0, 1, 2**40])
def test_its_worlds_are_those_of_the_package(seed):
    env = started(seed)
    original = crafter.Env(seed=seed)
    original.reset()
    assert np.array_equal(env.game._world._mat_map, original._world._mat_map)
    assert creatures(env.game) == creatures(original)
    assert env.game._world.random.uniform() == original._world.random.uniform()


def test_its_pixels_and_rewards_are_those_of_the_package():
    env = started(observation="pixels")
    original = crafter.Env(seed=0)
    original.reset()
    # The package's own order of creatures differs from process to process.
    balance = original._balance_chunk
    original._balance_chunk = lambda chunk, objs: balance(
        chunk, sorted(objs, key=lambda each: tuple(each.pos))
    )
    env.game._step = original._step = MIDNIGHT
    for action in ACTIONS:
        obs, reward, _, _, info = env.step(action)
        picture, original_reward, _, original_info = original.step(action)
        assert np.array_equal(obs, picture)
        assert reward == original_reward
        assert info["achievements"] == original_info["achievements"]
    assert creatures(env.game) == creatures(original)


def test_the_creature_that_is_removed_does_not_depend_on_the_order_of_a_set():
    survivors = []
    for order in (list, reversed):
        env = started()
        world = env.game._world
        chunk = (0, 12, 0, 12)
        for x in range(12):
            if world[x, 0][1] is None:
                world.add(objects.Zombie(world, (x, 0), env.game.player))
        for _ in range(10):
            in_chunk = [each for each in world.objects if each in world.chunks[chunk]]
            env.game._balance_chunk(chunk, list(order(in_chunk)))
        survivors.append(creatures(env.game))
    assert survivors[0] == survivors[1]


def test_a_seed_replays_its_episode_whether_or_not_it_is_rendered():
    env = CrafterEnv(render_mode="rgb_array")
    plays = []
    for renders in (False, True):
        env.reset(seed=3)
        env.game._step = MIDNIGHT  # only the night's picture needs random numbers
        if renders:
            assert env.render().shape == (288, 288, 3)
        plays.append(([env.step(action)[0].tolist() for action in ACTIONS], creatures(env.game)))
    assert plays[0] == plays[1]


def test_a_reset_without_a_seed_gives_another_world():
    env = started()
    first = env.game._world._mat_map
    env.reset()
    assert not np.array_equal(first, env.game._world._mat_map)


def test_death_terminates_and_the_horizon_truncates():
    env = started()
    env.game._step = 9998
    assert env.step(NOOP)[2:4] == (False, False)
    assert env.step(NOOP)[2:4] == (False, True)
    env.game.player.health = 0
    assert env.step(NOOP)[2:4] == (True, False)


@pytest.mark.parametrize(("offset", "is_seen"), [((4, -3), True), ((5, 0), False), ((0, 4), False)])
def test_only_the_agents_view_is_shown(offset, is_seen):
    env = started()
    env.game._world[env.game.player.pos + offset] = "diamond"
    obs, _, _, _, info = env.step(NOOP)
    nearest = features.split(obs)["nearest"][KINDS.index("diamond")]
    assert nearest.tolist() == ([1, 1, -1] if is_seen else [0, 0, 0])
    assert ("diamond" in info["nearby"]) == is_seen
    assert set(info) == {"achievements", "inventory", "nearby", "daylight"}


def test_the_vector_shows_what_is_faced_and_what_is_collected():
    env = started()
    env.game._world[env.game.player.pos + np.array([-1, 0])] = "tree"
    put(env, (0, 2), objects.Plant)
    before = features.split(env.step(LEFT)[0])
    after = features.split(env.step(DO)[0])
    assert KINDS[before["faced"].argmax()] == "tree"
    assert before["facing"].tolist() == [1, 0, 0, 0]
    assert before["cells"][:, KINDS.index("plant")].sum() == 1
    assert before["nearest"][KINDS.index("tree")].tolist() == [1, -0.25, 0]
    assert after["inventory"][5] == pytest.approx(1 / 9)  # wood
    assert np.flatnonzero(after["unlocked"]).tolist() == [6]  # collect_wood


@pytest.mark.parametrize("corner", [(0, 0), (62, 63)])
def test_the_view_at_a_corner_matches_the_map(corner):
    env = started()
    world = env.game._world
    world.move(env.game.player, corner)
    view = env.game.view()
    for x, y in np.ndindex(view.shape):
        material, creature = world[corner[0] + x - 4, corner[1] + y - 3]
        if creature in (None, env.game.player):
            assert KINDS[view[x, y]] == (material or "edge")


def test_the_id_has_22_metrics_and_the_crafter_score():
    batch = hierwrap.batched_env("HierCrafter-v0", 2, device=None, planner="none", max_steps=40)
    episodes = play(batch, lambda obs: np.full((2, 1), DO), seed=0, count=2)
    figures = summarise(episodes, batch.hierarchy.task_score)
    unlocked = {name: rate for name, rate in figures["metrics"].items() if rate}
    assert len(figures["metrics"]) == 22
    assert unlocked == {"collect_sapling": 1}
    assert figures["score"] == pytest.approx(101 ** (1 / 22) - 1)


@pytest.mark.parametrize("arguments", [{"observation": "text"}, {"render_mode": "ansi"}])
@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_an_unknown_argument_is_refused(arguments):
    with pytest.raises(hierwrap.HierwrapError, match="Give"):
        gym.make("HierCrafter-v0", planner="none", **arguments)


def test_the_shipped_agent_makes_tools_under_its_small_planner():
    planner = f"tuned:{shipped_run('crafter')}/small-network"
    result = hierwrap.evaluate("crafter", episodes=2, planner=planner)
    assert result["metrics"]["make_wood_pickaxe"] > 0


def test_the_preset_plays_under_its_language_model():
    result = hierwrap.evaluate("crafter", episodes=1, max_steps=24)
    assert result["planner"]["spec"].startswith("lora:")
    assert result["metrics"]["collect_wood"] + result["metrics"]["collect_sapling"] > 0
