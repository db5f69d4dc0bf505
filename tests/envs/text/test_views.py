"""A user sets what the raw views show."""

import pytest

from hierwrap.core.errors import InputError
from hierwrap.envs.text.raw_view import RawTranslator
from hierwrap.envs.text.transcript import Transcript
from hierwrap.envs.text.views import find_raw_prompts

MEMORY = (
    Transcript.begin("Cook.", "A kitchen.")
    .after("read book", "Fry an egg.")
    .after("open fridge", "It is open now.")
    .after("take egg", "You have the egg.", ("fry egg", "look"))
)


def test_a_kept_observation_outlasts_the_window():
    prompt = find_raw_prompts("raw?keep=read&planner_steps=1").planner(MEMORY, [])
    assert prompt == "Cook.\nKept: Fry an egg.\nDid: take egg\nSeen: You have the egg.\nPlan:"


def test_the_planner_reads_what_was_done_and_not_what_it_asked_for():
    view = find_raw_prompts("raw-actions?planner_steps=0")
    assert view.planner(MEMORY, ["take milk", "fry milk"]) == "Cook.\nDone: take egg\nPlan:"


@pytest.mark.parametrize(("subgoal", "answer"), [("fry egg", "yes"), ("eat egg", "no")])
def test_the_executor_reads_whether_its_subgoal_is_valid(subgoal, answer):
    view = find_raw_prompts("raw-actions?executor_task=0&executor_steps=2&executor_each=5")
    assert view.executor(MEMORY, subgoal, 0).splitlines() == [
        "Done: read book",
        "Did: open fridge",
        "Seen: It is",
        "Did: take egg",
        "Seen: You h",
        f"Goal: {subgoal}",
        f"Possible: {answer}",
        "Action:",
    ]


@pytest.mark.parametrize("option", ["keep=read", "planner_each=9", "task=9"])
def test_an_option_changes_the_planners_fingerprint(option):
    changed = RawTranslator(find_raw_prompts(f"raw?{option}"))
    assert changed.template != RawTranslator(find_raw_prompts("raw")).template


@pytest.mark.parametrize(
    ("prompt", "message"),
    [("raw?kep=read", "keep"), ("raw?task=-1", "must be a count"), ("raw?actions=1", "option")],
)
def test_a_bad_option_is_refused(prompt, message):
    with pytest.raises(InputError, match=message):
        find_raw_prompts(prompt)
