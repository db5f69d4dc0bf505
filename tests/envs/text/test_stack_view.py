import gymnasium as gym
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hierwrap.core.errors import InputError
from hierwrap.core.parts import Rejection
from hierwrap.envs.text.gym_task import GymTextTask
from hierwrap.envs.text.lookup import relevant_lines
from hierwrap.envs.text.transcript import Transcript
from hierwrap.envs.text.views import find_raw_prompts

VIEW = find_raw_prompts("raw-stack")
SUBGOALS = st.sampled_from(["boil water", "fill pot", "find cup"])


class Kitchen(gym.Env):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return "Make tea.", {}

    def step(self, action):
        return f"You {action}.", 0.0, False, False, {"is_success": False}


def test_a_planner_adds_to_the_stack_and_then_goes_on_with_what_waits():
    replies = iter(["drink tea; boil water", "boil water; fill pot", "next", "Next", "next"])
    env = GymTextTask(Kitchen, prompt="raw-stack").make(lambda prompt: next(replies))
    _, info = env.reset(seed=0)
    stacks = [info["subgoal"]]
    for number in range(4):
        *_, info = env.step(f"count to {number} [done]")
        stacks.append(info["subgoal"])
    assert stacks == [
        "drink tea; boil water",
        "drink tea; boil water; fill pot",
        "drink tea; boil water",
        "drink tea",
        "drink tea; boil water",  # nothing was left, so the first stack starts again
    ]


def test_both_roles_read_only_the_top_of_the_stack():
    memory = Transcript.begin("Make tea.", "").after("open tap", "It runs.")
    stack = "drink tea; fill pot"
    assert VIEW.planner(memory, [stack]) == (
        "Make tea.\nDone: fill pot\nDid: open tap\nSeen: It runs.\nPlan:"
    )
    assert VIEW.executor(memory, stack, steps=0) == "Goal: fill pot\nStep: 1\nAction:"
    assert VIEW.executor(memory, stack, steps=1) == (
        "Goal: fill pot\nStep: 2\nDid: open tap\nSeen: It runs.\nAction:"
    )


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.lists(SUBGOALS, max_size=3), max_size=8))
def test_the_reply_that_is_taught_gives_the_stack_that_was_played(additions):
    earlier = ["drink tea"]
    for added in additions:
        stack = VIEW.subgoal_for("; ".join(added) or "next", earlier)
        assert VIEW.subgoal_for(VIEW.reply_for(stack, earlier), earlier) == stack
        earlier.append(stack)


def test_next_is_rejected_before_any_subgoal():
    with pytest.raises(Rejection, match="No subgoal is waiting"):
        VIEW.subgoal_for("next", earlier=[])


def test_a_stack_cannot_grow_without_end():
    with pytest.raises(Rejection, match="At most 100"):
        VIEW.subgoal_for("a; b", earlier=["; ".join(["c"] * 100)])


def test_an_expert_that_drops_a_waiting_subgoal_is_refused():
    with pytest.raises(InputError, match="drops a subgoal that waited"):
        VIEW.reply_for("fill pot", earlier=["drink tea; boil water"])


def test_a_stack_takes_neither_a_queue_nor_found_subgoals():
    with pytest.raises(InputError, match="Leave out the queue"):
        GymTextTask(Kitchen, prompt="raw-stack").make("none", queue=True)
    with pytest.raises(InputError, match="Give raw-stack an expert"):
        GymTextTask(Kitchen, prompt="raw-stack", demonstration=lambda obs, info: [])


MANUAL = (
    "Manual:\nPaint hides old rust.\nOld rust needs oil.\nOld bread is hard.\nIce melts.\nFix it."
)


@pytest.mark.parametrize(
    ("count", "entries"),
    [
        (1, ["Old rust needs oil."]),
        (2, ["Paint hides old rust.", "Old rust needs oil."]),
        (9, ["Paint hides old rust.", "Old rust needs oil.", "Old bread is hard."]),
    ],
)
def test_the_longest_and_then_the_earliest_match_chooses_a_tasks_lines(count, entries):
    shown = relevant_lines(MANUAL, "You see OLD RUST.", count)
    assert shown.splitlines() == ["Manual:", *entries, "Fix it."]


def test_a_flat_agent_gets_the_same_lines_as_the_planner():
    view = find_raw_prompts("raw?task_lines=1")
    memory = Transcript.begin(MANUAL, "").after("look", "You see ice.")
    assert view.planner(memory, []).startswith("Manual:\nIce melts.\nFix it.\n")
    assert view.executor(memory, "", 1).startswith("Manual:\nIce melts.\nFix it.\n")
