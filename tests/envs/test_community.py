"""MiniGrid, BabyAI and level-based foraging keep upstream's rules, and use public names only."""

import ast
import re
from pathlib import Path

import gymnasium as gym
import lbforaging
import minigrid
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import hierwrap
from hierwrap.envs.minigrid.wrappers import HELD_OUT
from tests.fakes import Script
from tests.team_checks import check_parallel_api

LEFT, RIGHT, FORWARD, PICK_UP, DROP, TOGGLE = range(6)
pytestmark = pytest.mark.filterwarnings("ignore:.*(Box observation|unwrapped|out of date)")


def ids_of(package):
    specs = gym.registry.items()
    return [name for name, spec in specs if str(spec.entry_point).startswith(package.__name__)]


@pytest.mark.parametrize("folder", ["minigrid", "foraging", "crafter"])
def test_a_folder_imports_only_public_names(folder):
    paths = list((Path(hierwrap.__file__).parent / "envs" / folder).glob("*.py"))
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    ours = {name for name in modules if name.startswith("hierwrap.")}
    assert all(name.startswith(f"hierwrap.envs.{folder}") for name in ours)
    used = {
        n.attr for n in nodes if isinstance(n, ast.Attribute) and ast.unparse(n.value) == "hierwrap"
    }
    assert used
    assert used <= set(hierwrap.__all__)


def test_the_libraries_checks_pass():
    check_env(gym.make("HierMiniGrid-v0", planner="random"), skip_render_check=True)
    check_parallel_api("HierForaging-v0", planner="random")


@pytest.mark.parametrize(
    ("env_id", "task"), [("HierMiniGrid-v0", "CartPole-v1"), ("HierForaging-v0", "")]
)
def test_another_packages_id_is_refused(env_id, task):
    with pytest.raises(hierwrap.HierwrapError, match="Give one such as"):
        gym.make(env_id, task=task, planner="none")


def test_synonyms_reword_the_mission_and_leave_the_options():
    level = {"task": "BabyAI-PutNextLocal-v0", "planner": "random"}
    _, plain = gym.make("HierMiniGrid-v0", **level).reset(seed=3)
    _, reworded = gym.make("HierMiniGrid-v0", synonyms=True, **level).reset(seed=3)
    assert plain["mission"] == "put the red key next to the grey key"
    assert reworded["mission"] == "place the red key beside the gray key"
    assert reworded["subgoal"] == plain["subgoal"]


def test_every_minigrid_id_resets_and_steps():
    # The ids that generate levels by wave function collapse need minigrid's own extra.
    tasks = [task for task in ids_of(minigrid) if "WFC" not in task]
    for task in tasks:
        env = gym.make("HierMiniGrid-v0", task=task, planner="random", observe_mission=True)
        env.reset(seed=0)
        assert env.step(FORWARD)[0] in env.observation_space, task
    assert len(tasks) > 150


def test_foraging_ids_of_all_sizes_reset_and_step():
    tasks = ids_of(lbforaging)
    for task in tasks[::7]:
        env = hierwrap.parallel_env("HierForaging-v0", task=task, planner="first")
        env.reset(seed=0)
        obs = env.step(dict.fromkeys(env.agents, 1))[0]
        assert obs["agent_0"] in env.observation_space("agent_0"), task
    assert len(tasks) > 1000


def test_the_memory_is_true_and_holds_only_what_was_in_view():
    env = gym.make("HierMiniGrid-v0", planner="random")
    stock = gym.make("MiniGrid-LockedRoom-v0")
    env.reset(seed=0)
    stock.reset(seed=0)
    game = stock.unwrapped
    viewed = set()
    wandering = np.random.default_rng(0).choice([LEFT, FORWARD, FORWARD, TOGGLE], 150)
    for action in [LEFT, RIGHT, *wandering]:
        info = env.step(action)[4]
        view, reward, *_ = stock.step(action)
        for cell in np.ndindex(game.width, game.height):
            place = game.relative_coords(*cell)
            if place is not None and view["image"][place][0]:
                viewed.add(cell)
        assert info["env_reward"] == reward
    memory = info["memory"]
    shift = np.subtract(memory.position, game.agent_pos)
    known = {tuple(cell) for cell in np.argwhere(memory.grid[..., 0]) - shift}
    assert {(x, y) for x, y in known if 0 <= x < game.width and 0 <= y < game.height} == viewed
    for cell in viewed:
        assert (memory.grid[*(cell + shift)] == game.grid.encode()[cell]).all()
    assert memory.offset(game.front_pos + shift) == (1, 0)
    assert memory.offset(game.agent_pos + game.right_vec + shift) == (0, 1)


def test_subgoals_are_reached_in_turn_on_the_way_to_the_goal():
    plan = Script("pick up yellow key", "open yellow door", "go to goal")
    env = gym.make("HierMiniGrid-v0", task="MiniGrid-DoorKey-5x5-v0", planner=plan)
    env.reset(seed=1)  # the key is ahead, and the door to the left
    infos = [env.step(a)[4] for a in (PICK_UP, LEFT, TOGGLE, FORWARD, FORWARD, RIGHT, FORWARD)]
    assert [info["subgoal_reached"] for info in infos] == [1, 0, 1, 0, 0, 0, 1]
    assert [info["is_success"] for info in infos] == [0] * 6 + [1]


def test_an_action_is_barred_only_while_it_is_known_to_change_nothing():
    env = gym.make("HierMiniGrid-v0", task="MiniGrid-DoorKey-5x5-v0", planner="none")
    assert env.reset(seed=1)[1]["action_mask"].all()  # the key is ahead
    masks = [env.step(action)[4]["action_mask"] for action in (FORWARD, DROP, PICK_UP)]
    assert [np.flatnonzero(mask == 0).tolist() for mask in masks] == [[2], [2, 4], []]


def test_a_slip_costs_until_it_is_mended():
    plan = Script("go to yellow door")
    env = gym.make("HierMiniGrid-v0", task="MiniGrid-DoorKey-5x5-v0", planner=plan, slip_cost=0.5)
    env.reset(seed=1)
    rewards = [env.step(action)[4]["subgoal_reward"] for action in (PICK_UP, DROP)]
    assert rewards == pytest.approx([-0.5, 0.5])


def test_dropping_an_object_is_no_discovery():
    plan = Script("pick up yellow key", "explore")
    env = gym.make("HierMiniGrid-v0", task="MiniGrid-DoorKey-5x5-v0", planner=plan)
    env.reset(seed=1)
    assert [env.step(action)[4]["subgoal_reached"] for action in (PICK_UP, DROP)] == [True, False]


def test_the_executors_view_turns_with_the_agent():
    env = gym.make("HierMiniGrid-v0", task="MiniGrid-DoorKey-5x5-v0", planner="none")
    env.reset(seed=1)
    views = [env.step(LEFT)[0]["observation"][:-1].reshape(5, 7, 7) for _ in range(4)]
    portable_plane = views[3][3]  # after a full turn, the key is ahead again
    door_plane = views[0][4]  # after one turn, the door is
    assert np.argwhere(portable_plane).tolist() == [[4, 3]]
    assert np.argwhere(door_plane).tolist() == [[4, 3]]


def objects_named_in(missions):
    env = gym.make(
        "HierMiniGrid-v0", task="BabyAI-PutNextLocal-v0", planner="none", missions=missions
    )
    texts = [env.reset(seed=seed)[1]["mission"] for seed in range(40)]
    return set(re.findall(r"\w+ (?:key|ball|box)", " ".join(texts)))


def test_held_out_missions_name_just_the_held_out_objects():
    assert objects_named_in("held-out") == HELD_OUT


def test_training_missions_name_all_the_other_objects():
    named = objects_named_in("train")
    assert named.isdisjoint(HELD_OUT)
    assert len(named) == 12


def test_foragers_get_upstreams_rewards_and_see_what_it_shows():
    task = "Foraging-2s-6x6-2p-1f-v3"
    env = hierwrap.parallel_env("HierForaging-v0", task=task, planner="first")
    outcomes = set()
    for seed in range(12):
        stock = gym.make(task, disable_env_checker=True)
        rng = np.random.default_rng(seed)
        env.reset(seed=seed)
        stock.reset(seed=seed)
        while env.agents:
            actions = rng.integers(6, size=2)
            *_, terminated, truncated, infos = env.step(dict(zip(env.agents, actions, strict=True)))
            obs, rewards, over, *_ = stock.step(actions)
            for view, reward, info in zip(obs, rewards, infos.values(), strict=True):
                sees_the_food = view[2] > 0
                assert info["env_reward"] == reward
                assert len(info["sight"].foods) == sees_the_food
        assert over
        assert terminated["agent_0"] == info["is_success"]
        assert truncated["agent_0"] != info["is_success"]
        outcomes.add(info["is_success"])
    assert outcomes == {True, False}
