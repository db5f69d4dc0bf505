"""Imported episodes name no variation, so each environment recognises its tests by their text."""

import json
from dataclasses import replace

import gymnasium as gym
import pytest

from hierwrap.core.episodes import Episode, Step
from hierwrap.core.errors import InputError
from hierwrap.envs.scienceworld.parsing import ROOMS
from hierwrap.envs.scienceworld.task import ScienceWorldTask, shared_world
from hierwrap.envs.text.gym_task import GymTextTask
from hierwrap.envs.text.leaks import Leak
from hierwrap.envs.textcraft import TextCraftTask
from hierwrap.runs.config import Config
from hierwrap.runs.text.datasets import check_no_test_data, import_dataset
from hierwrap.runs.text.episode_files import read_episodes
from hierwrap.runs.trainer import train
from tests.policies.llm.tiny import tiny_model

COMMANDS = "Crafting commands:\ncraft 1 hopper using 5 iron ingot, 1 chest"
HELD_OUT_GOAL = "lectern"
TRAIN_GOAL = "hopper minecart"


def imported(description, observation=""):
    return Episode("", -1, "imported", description, Step("", observation), (Step("go", "", 100),))


@pytest.mark.parametrize(
    ("description", "leak"),
    [
        (f"{COMMANDS}\n\nGoal: craft {HELD_OUT_GOAL}.", Leak.TEST),
        (f"craft {HELD_OUT_GOAL}\n\n{COMMANDS}", Leak.TEST),
        (f"{COMMANDS} GOAL: Craft {HELD_OUT_GOAL.title()}", Leak.TEST),
        (f"craft {TRAIN_GOAL}\n\n{COMMANDS}", None),
        (f"{COMMANDS}\nMake me a {HELD_OUT_GOAL}!", Leak.UNREADABLE),
        (f"{COMMANDS}\nGoal: craft a nice {HELD_OUT_GOAL}.", Leak.UNREADABLE),
    ],
)
def test_textcraft_goes_by_the_goal(description, leak):
    assert TextCraftTask().imports.leak(imported(description)) is leak


@pytest.fixture
def goal_first(tmp_path):
    steps = {"action": ["inventory"], "obs": [""], "next_obs": ["Nothing."], "score": [1]}
    tasks = [f"craft {goal}\n\n{COMMANDS}" for goal in (TRAIN_GOAL, HELD_OUT_GOAL)]
    path = tmp_path / "goal-first.json"
    path.write_text(json.dumps([{"task_description": task, **steps} for task in tasks]))
    return path


def test_an_imported_held_out_goal_is_refused(goal_first, tmp_path):
    import_dataset(tmp_path / "data", [goal_first], env_id="HierTextCraft-v0")
    episodes = read_episodes(tmp_path / "data" / "episodes.jsonl")
    with pytest.raises(InputError, match="holds 1 episodes of test variations"):
        check_no_test_data(tmp_path, TextCraftTask(), episodes)


def test_training_refuses_a_planners_columns_whose_task_begins_with_a_held_out_goal(tmp_path):
    observations = ["[]. Current observation: (start)", "['inventory'] Current observation: Ok."]
    columns = {
        "task_description": [f"You are a planner.\n craft {HELD_OUT_GOAL}\n\n{COMMANDS}"],
        "subtask": [["look in the bag"]],
        "obs": [[f"Group action:{text}" for text in observations]],
        "reward": [[1]],
        "done": [[True]],
    }
    (tmp_path / "high.json").write_text(json.dumps(columns))
    import_dataset(tmp_path / "data", [tmp_path / "high.json"], env_id="HierTextCraft-v0")
    settings = {"multi2": {"model": tiny_model(), "data": str(tmp_path / "data")}}
    with pytest.raises(InputError, match="holds 1 episodes of test variations"):
        train(Config("HierTextCraft-v0", "multi2", settings=settings), tmp_path / "run")


def test_test_data_can_be_dropped_and_the_rest_reads_as_the_live_task(goal_first, tmp_path):
    arguments = {"env_id": "HierTextCraft-v0", "drop_test_data": True}
    counts = import_dataset(tmp_path / "data", [goal_first], **arguments)
    (episode,) = read_episodes(tmp_path / "data" / "episodes.jsonl")
    assert episode.description == f"{COMMANDS}\n\nGoal: craft {TRAIN_GOAL}."
    assert counts["notes"] == {"episodes of test variations, dropped": 1}


def task_that_starts_with(observation_of_seed):
    class Env(gym.Env):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return observation_of_seed(seed), {}

    return GymTextTask(Env)


@pytest.mark.parametrize(
    ("description", "leak"),
    [
        ("Open locker 7.", Leak.TEST),
        ("Be brief.\nTask: OPEN  locker 7", Leak.TEST),
        ("Open locker 7000.", None),
        ("Locker 7 must be opened.", Leak.UNREADABLE),
    ],
)
def test_a_users_environment_goes_by_the_task(description, leak):
    task = task_that_starts_with(lambda seed: f"Open locker {seed}.")
    assert task.imports.leak(imported(description)) is leak


@pytest.mark.parametrize(
    ("observation", "leak"),
    [("You are in room 7.", Leak.TEST), ("You are in room 7000.", None), ("", Leak.UNREADABLE)],
)
def test_the_first_observation_decides_where_the_task_never_varies(observation, leak):
    task = task_that_starts_with(
        lambda s: {"task": "Leave.", "observation": f"You are in room {s}."}
    )
    assert task.imports.leak(imported("Leave.", observation)) is leak


def test_a_start_that_training_meets_too_is_no_test_data():
    task = task_that_starts_with(lambda seed: f"Open locker {seed % 30}.")
    assert task.imports.leak(imported("Open locker 7.")) is None


def test_a_variation_that_the_file_names_decides():
    task = task_that_starts_with(lambda seed: "Leave.")
    episode = task.imports.adapt(replace(imported("Leave."), variation=7))
    assert task.imports.leak(episode) is Leak.TEST


@pytest.fixture(scope="module")
def scienceworld():
    task = ScienceWorldTask()
    yield task
    task.close()


def tour_of(task, split):
    """Return a look at each room of a split's last variation, as an imported episode."""
    simulator = shared_world().simulator
    description = simulator.load(task, simulator.variations(task, split)[-1], "teleportAction")
    looks = [Step("look around", simulator.step(f"teleport to {room}").look) for room in ROOMS]
    return replace(imported(description), steps=tuple(looks))


@pytest.mark.parametrize(("split", "leak"), [("train", None), ("test", Leak.TEST)])
def test_scienceworld_goes_by_the_task(scienceworld, split, leak):
    assert scienceworld.imports.leak(tour_of("identify-life-stages-2", split)) is leak


@pytest.mark.parametrize(("split", "leak"), [("train", None), ("test", Leak.TEST)])
def test_scienceworld_goes_by_what_was_seen_where_the_splits_share_a_task(
    scienceworld, split, leak
):
    assert scienceworld.imports.leak(tour_of("chemistry-mix-paint-secondary-color", split)) is leak


def test_scienceworld_does_not_pass_a_task_that_it_never_sets(scienceworld):
    assert scienceworld.imports.leak(imported("Find an old animal.")) is Leak.UNREADABLE


def test_a_room_in_the_tasks_turn_becomes_the_first_observation():
    room = "This room is called the hallway."
    episode = ScienceWorldTask().imports.adapt(imported(f"Boil water.\n{room}"))
    assert (episode.description, episode.start.observation) == ("Boil water.", room)
