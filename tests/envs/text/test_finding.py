"""Subgoals are found in unlabelled episodes."""

from hypothesis import given
from hypothesis import strategies as st

from hierwrap.core.episodes import Episode, Step
from hierwrap.envs.text.finding import SubgoalFinder, with_subgoals
from hierwrap.envs.text.raw_view import split_subgoals

COLOURS = ["red", "blue", "green"] * 4


def episode(*steps, task="Escape.", solved=True):
    """A step is an action, or an action with its observation and its score."""
    made = [Step(step, "Ok.") if isinstance(step, str) else Step(*step) for step in steps]
    if solved:
        made[-1] = Step(made[-1].action, made[-1].observation, 100)
    return Episode("main", 0, "expert", task, Step("", ""), tuple(made))


def names(cut):
    return [step.subgoal for step in cut.steps if step.done]


def walk(steps):
    return [f"go {number}" for number in range(steps)]


def test_without_partial_scores_the_steady_verbs_end_subgoals():
    demos = [episode(*walk(n), "take key", *walk(4 - n % 3), "unlock door") for n in range(1, 5)]
    assert names(SubgoalFinder(demos).cut(demos[2])) == ["take key", "unlock door"]


def test_a_verb_that_scores_ends_a_subgoal_before_a_steadier_one():
    def demo(gems):
        return episode(
            "wake up", "look", *[("grab gem", "Ok.", n + 1) for n in range(gems)], "leave"
        )

    finder = SubgoalFinder([demo(1), demo(2), demo(1)])
    assert finder.key_verbs == {"grab", "leave"}


def test_a_reward_at_every_step_still_gives_subgoals_of_several_actions():
    demo = episode(*[(f"{verb} it", "Ok.", 10 * n) for n, verb in enumerate("abcdef", 1)])
    assert 1 < len(names(SubgoalFinder([demo]).cut(demo))) <= 4


def test_episodes_with_one_verb_are_cut_evenly():
    demo = episode(*walk(9))
    assert names(SubgoalFinder([demo]).cut(demo)) == ["go 2", "go 5", "go 8"]


def test_a_name_leaves_out_what_the_planner_cannot_know_yet():
    demos = [
        episode(("search", f"A {colour} key.", 0), (f"take {colour} key", "Ok.", 50), "go", "exit")
        for colour in COLOURS
    ]
    assert names(SubgoalFinder(demos).cut(demos[0])) == ["take key", "exit"]


def test_a_name_keeps_a_word_that_another_word_foretells():
    tools = {"Roast.": "oven", "Grill.": "barbeque"}
    demos = [
        episode(("go", f"An {tool}.", 0), (f"use {tool}", "Ok.", 50), "go", "eat", task=task)
        for task, tool in list(tools.items()) * 5
    ]
    assert names(SubgoalFinder(demos).cut(demos[1])) == ["use barbeque", "eat"]


def test_a_failure_is_relabelled_with_what_it_reached():
    demos = [episode("go", ("take key", "Ok.", 50), "go", "exit")]
    failure = episode("go", "go", "take hat", "go", task="A hat.", solved=False)
    relabelled = SubgoalFinder(demos).relabel(failure)
    assert [step.subgoal for step in relabelled.steps] == ["take hat"] * 3


@given(
    st.lists(st.lists(st.text("ab ;", max_size=5), min_size=1, max_size=9), min_size=1, max_size=4)
)
def test_every_step_gets_a_subgoal_that_a_planner_can_say(paths):
    for path, cut in zip(paths, with_subgoals([episode(*path) for path in paths]), strict=True):
        assert [step.action for step in cut.steps] == path
        assert cut.steps[-1].done
        assert all(len(split_subgoals(step.subgoal)) == 1 for step in cut.steps)
