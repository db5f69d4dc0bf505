"""``history=N``: what the planner is told of its earlier subgoals."""

import numpy as np
import pytest

import hierwrap
from tests.fakes import Corridor, Corridors

HEADING = "Earlier subgoals, oldest first:"


def first_lines(steps, **parts):
    """Return the first line of each prompt, for a planner that names the subgoals a, b, c, ..."""
    lines = []

    def planner(prompt):
        lines.append(prompt.splitlines()[0])
        return "abcdefgh"[len(lines) - 1]

    env = hierwrap.SubgoalWrapper(
        Corridor(), planner, describe=lambda obs, info: "Here.", replan_every=1, **parts
    )
    env.reset(seed=0)
    for step in range(steps):
        env.step(step % 2)
    env.reset(seed=0)
    return lines


def test_the_last_subgoals_are_listed_with_their_endings_until_the_episode_ends():
    lines = first_lines(3, history=2, reached=lambda subgoal, obs, info: subgoal == "b")
    assert lines == [
        f"{HEADING} none.",
        f"{HEADING} a (not reached).",
        f"{HEADING} a (not reached); b (reached).",
        f"{HEADING} b (reached); c (not reached).",
        f"{HEADING} none.",
    ]


def test_a_subgoal_that_is_repeated_while_it_holds_is_still_called_reached():
    prompts = []
    env = hierwrap.SubgoalWrapper(
        Corridor(),
        lambda prompt: prompts.append(prompt) or "stay",
        describe=lambda obs, info: "Here.",
        reached=lambda subgoal, obs, info: True,
        replan_every=1,
        history=3,
    )
    env.reset(seed=0)
    for action in (0, 1, 0):
        env.step(action)
    assert prompts[-1].startswith(f"{HEADING} stay (reached); stay (reached); stay (reached).")


def test_a_subgoal_that_nothing_can_reach_is_not_called_a_failure():
    assert first_lines(1, history=1)[1] == f"{HEADING} a (ended)."


def test_without_a_history_the_prompt_is_unchanged():
    assert set(first_lines(2)) == {"Here."}


def test_a_template_goes_round_the_history():
    assert first_lines(0, history=1, prompt_template="Go! {prompt}")[0] == f"Go! {HEADING} none."


def test_a_teams_prompt_has_each_agents_history():
    prompts = []

    def planner(prompt):
        prompts.append(prompt)
        return "a: left\nb: right"

    env = hierwrap.ParallelSubgoalWrapper(
        Corridors(("a", "b")),
        planner,
        describe=lambda obs, info: "Here.",
        team=True,
        history=1,
        replan_every=1,
    )
    env.reset(seed=0)
    env.step({"a": 0, "b": 1})
    assert f"a\n{HEADING} left (ended).\nHere.\n\nb\n{HEADING} right (ended)." in prompts[-1]


def test_equal_states_with_different_histories_do_not_share_an_answer():
    def planner(prompt):
        return "south" if "north (" in prompt.splitlines()[0] else "north"

    planner.temperature = 0  # which lets a planner reuse the answer to a translator's key
    env = hierwrap.batched_env("HierNavigation-v0", 1, planner=planner, history=1, replan_every=1)
    env.reset(seed=0)
    stand_still = np.zeros((1, 4), int)
    subgoals = [env.step(stand_still)[-1]["subgoal"][0, 0] for _ in range(3)]
    assert subgoals == ["south", "north", "south"]


@pytest.mark.parametrize("history", [-1, 257, 1.5, "3"])
def test_a_bad_length_is_refused(history):
    with pytest.raises(ValueError, match="history"):
        first_lines(0, history=history)


def test_a_history_needs_a_prompt():
    with pytest.raises(ValueError, match="Give describe="):
        hierwrap.SubgoalWrapper(Corridor(), "none", history=1)
