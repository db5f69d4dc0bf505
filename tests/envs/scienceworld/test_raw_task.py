import re
from contextlib import closing
from dataclasses import replace

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.core.episodes import Episode, Step
from hierwrap.envs.scienceworld.task import shared_world
from hierwrap.registry.text_tasks import find_text_task
from hierwrap.runs.text.samples import executor_samples, planner_samples
from hierwrap.runs.text.sampling import planner_examples

ID = "HierScienceWorld-v0"


@pytest.mark.parametrize("prompt", ["raw-short", "full"])
def test_training_and_play_have_the_same_planner_prompts(prompt):
    with closing(find_text_task(ID, prompt)) as task:
        (demo,) = task.demonstrate(("find-animal", 3), [], None, None)
    samples = list(planner_samples(task, demo))
    asked = []

    def planner(question):
        asked.append(question)
        return samples[len(asked) - 1]["reply"]

    with gym.make(ID, task="find-animal", planner=planner, prompt=prompt) as env:
        env.reset(options={"variation": 3})
        for sample in executor_samples(task, demo):
            *_, info = env.step(sample["reply"])
    assert info["is_success"]
    assert asked == [sample["prompt"] for sample in samples]
    if prompt == "raw-short":
        first, second = (e.transition for e in planner_examples(task, demo, whole_plan=True))
        assert first.action == "go to outside; look around"
        assert second.action.startswith("focus on")
        assert "called the outside" in second.prompt


def raw_demonstration(name, variation):
    with closing(find_text_task(ID, "raw-short")) as task:
        (demo,) = task.demonstrate((name, variation), [], None, None)
    assert demo.score == 100
    return demo


def test_the_expert_looks_before_it_picks_a_pot_and_waits_in_long_steps():
    subgoals = [step.subgoal for step in raw_demonstration("grow-plant", 12).steps if step.done]
    pot = subgoals.index("put apple seed in flower pot 2")
    assert subgoals[pot - 2 : pot] == ["go to greenhouse", "look around"]
    assert "wait" in subgoals
    assert "wait1" not in subgoals


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("freeze", "open freezer"),
        ("identify-life-stages-2", "focus on apple tree in the seedling stage"),
    ],
)
def test_what_the_executor_cannot_guess_is_a_subgoal_of_its_own(name, action):
    (step,) = (step for step in raw_demonstration(name, 0).steps if step.action.startswith(action))
    assert step.done
    assert step.subgoal == step.action


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("test-conductivity", r"seeing (on, .* |off, .* non)conductive"),
        ("use-thermometer", r"seeing -?\d+, the .* is (above|below) .* degrees celsius"),
    ],
)
def test_a_verdict_gives_its_reason_from_the_prompt(name, reason):
    task = find_text_task(ID, "raw-short")
    demo = raw_demonstration(name, 0)
    *_, last = (e.transition for e in planner_examples(task, demo, whole_plan=True))
    assert re.fullmatch(rf"{reason}, so put .* box", last.action)
    finding, condition, box = re.match(r"seeing (.+?), (.+), so .* (\w+ box)", last.action).groups()
    assert f"If {condition}, place it in the {box}" in last.prompt
    assert re.search(rf"Seen: .* {finding}\b", last.prompt)
    assert demo.steps[-1].action.endswith(box)
    assert task.training.reached(demo)[-1]


@pytest.mark.parametrize(
    ("variation", "state", "verdict"),
    [
        (50, "liquid chocolate", "below 50.0"),
        (200, "liquid gallium", "below 150.0"),
        (171, "lead", "above 200.0"),  # a blast furnace would overshoot during a wait
    ],
)
def test_a_melting_point_follows_from_the_last_look_and_reading(variation, state, verdict):
    demo = raw_demonstration("measure-melting-point-known-substance", variation)
    *_, look = (step for step in demo.steps if step.action == "look at metal pot")
    degrees = int(re.match(r"seeing (\d+),", demo.steps[-1].subgoal)[1])
    side, threshold = verdict.split()
    assert not any(step.observation.startswith("No known") for step in demo.steps)
    assert re.search(rf"(containing|called) {state}\)", look.observation)
    assert verdict in demo.steps[-1].subgoal
    assert (degrees > float(threshold)) == (side == "above")


def test_the_planner_sees_the_vessel_before_it_pours_paint():
    demo = raw_demonstration("chemistry-mix-paint-secondary-color", 1)
    _, last = planner_examples(find_text_task(ID, "raw-short"), demo, whole_plan=True)
    assert "mix bowl" in last.transition.action
    assert "a bowl" in last.transition.prompt


@pytest.mark.parametrize(
    ("description", "species"),
    [
        ("Your task is to grow a apple plant from seed.", "apple"),
        ("Your task is to grow a cherry. This will require growing several plants.", "cherry"),
        ("Your task is to focus on the 4 life stages of the blue jay, starting", "blue jay"),
        ("Your task is to focus on the life stages of the pea plant, starting", "pea"),
    ],
)
def test_only_the_raw_view_renames_a_species(description, species):
    episode = Episode("", -1, "tidied", description, Step("", ""), (Step("wait", ""),))
    assert find_text_task(ID, "raw-short").training.subject(episode) == species
    assert find_text_task(ID, "short").training.subject(episode) == ""


def test_under_the_raw_view_only_the_executor_or_the_clock_ends_a_subgoal():
    with gym.make(ID, planner=lambda _: "go to hallway", prompt="raw", replan_every=3) as env:
        env.reset(options={"variation": 1})
        actions = ["open door to hallway", "go to hallway", "wait1", "wait1 [done]"]
        steps = [env.step(action)[4] for action in actions]
        assert env.get_wrapper_attr("hierarchy").report()["calls"] == 3
    assert not any(info["subgoal_reached"] for info in steps)


def test_done_after_free_text_is_rewarded_only_in_a_solved_episode():
    claim = Step("look around", "A room.", subgoal="find the answer", done=True)
    unsolved = Episode("", -1, "imported", "Task.", Step("", ""), (claim,))
    solved = replace(unsolved, steps=(replace(claim, score=100),))
    assert [find_text_task(ID).training.reached(e) for e in (unsolved, solved)] == [[False], [True]]


def test_a_task_that_was_never_played_closes_without_making_a_world():
    shared_world().close()
    shared_world.cache_clear()
    find_text_task(ID).close()
    assert shared_world.cache_info().currsize == 0


def test_the_shipped_raw_agent_solves_a_dev_variation():
    run = hierwrap.load("scienceworld-raw")
    view = {"planner": run.planner, "prompt": "raw-short", "queue": True}
    with gym.make(ID, task="find-plant", split="dev", max_steps=30, **view) as env:
        _, info = env.reset(options={"variation": 150})
        over = [False]
        while not any(over):
            _, _, *over, info = env.step(run.executor.act(info))
    assert info["is_success"]
    assert info["subgoal_source"] == "llm"
