import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from hierwrap.policies.executors.text.implicit_q import Transition
from hierwrap.runs.multi2.lessons import (
    Lesson,
    balanced,
    draw,
    executor_lessons,
    flat_lessons,
    planner_lessons,
    renamed,
    usual,
)
from hierwrap.runs.scienceworld.episodes import Episode, Step

TASK = "Your task is to find the tin. First, focus on the tin."
WALK = (
    Step("open door to kitchen", "The door is now open.", 0, subgoal="go to kitchen"),
    Step("go to kitchen", "You move to the kitchen.", 25, subgoal="go to kitchen", done=True),
)


def ending_with(thing, score):
    seen = f"You focus on the {thing}."
    last = Step(f"focus on {thing}", seen, score, subgoal="focus on tin", done=score > 0)
    return Episode("boil", 0, "gold", TASK, Step("look around", ""), (*WALK, last))


def outline(lessons):
    return [(a, reward, following is None) for (_, a, reward, following), *_ in lessons]


def test_each_role_gets_its_own_rewards_and_endings():
    solved = ending_with("tin", 100)
    assert outline(planner_lessons(solved)) == [
        ("go to kitchen", 0.25, False),
        ("focus on tin", 0.75, True),
    ]
    assert outline(executor_lessons(solved)) == [
        ("open door to kitchen", 0, False),
        ("go to kitchen [done]", 1.25, True),
        ("focus on tin [done]", 1.75, True),
    ]
    assert outline(flat_lessons(solved))[1:] == [
        ("go to kitchen", 0.25, False),
        ("focus on tin", 0.75, True),
    ]


def test_a_failure_costs_and_teaches_the_planner_nothing():
    failed = ending_with("air", -100)
    assert not list(planner_lessons(failed))
    for role in (executor_lessons, flat_lessons):
        assert outline(role(failed))[-1] == ("focus on air", -1.25, True)


def test_a_whole_plan_lists_the_remaining_subgoals():
    lessons = planner_lessons(ending_with("tin", 100), whole_plan=True)
    assert [step.action for step, *_ in lessons] == ["go to kitchen; focus on tin", "focus on tin"]


def test_kinds_are_drawn_by_the_root_of_their_distinct_lessons():
    many = [Lesson(Transition(str(i), "measure", 0, None), "task", "many", "") for i in range(81)]
    one = [Lesson(Transition("now", "decide", 0, None), "task", "one", "")] * 50
    drawn = itertools.islice(balanced(many + one, np.random.default_rng(0)), 2000)
    assert Counter(lesson.kind for lesson in drawn)["one"] == pytest.approx(200, abs=40)


def test_the_kinds_with_a_high_loss_get_more_practice():
    lessons = [Lesson(Transition(kind, "a", 0, None), "", kind, "") for kind in ("hard", "known")]
    draws = balanced(lessons, np.random.default_rng(0), {("", "hard"): 9.0, ("", "known"): 0.0})
    drawn = Counter(lesson.kind for lesson in itertools.islice(draws, 800))
    assert drawn["known"] == pytest.approx(100, abs=30)


def test_an_odd_reply_is_outvoted():
    said = [("a", "look"), ("a", "take"), ("a", "take"), ("b", "look")]
    lessons = [Lesson(Transition(*pair, 0, None), "", 0, "") for pair in said]
    assert [lesson.step[:2] for lesson in usual(lessons)] == said[1:]


def test_families_get_equal_shares():
    large = [Lesson(Transition(str(i), "a", 0, None), "large", i % 5, "") for i in range(100)]
    small = [Lesson(Transition("only", "b", 0, None), "small", 0, "")]
    drawn = itertools.islice(balanced(large + small, np.random.default_rng(0)), 1000)
    assert Counter(lesson.family for lesson in drawn)["small"] == pytest.approx(500, abs=50)


def test_only_a_subject_that_names_a_thing_is_renamed():
    assert {lesson.subject for lesson in planner_lessons(ending_with("tin", 100))} == {"tin"}
    riddle = replace(ending_with("dove", 100), description="Find a bird. Then, focus on the bird.")
    assert {lesson.subject for lesson in planner_lessons(riddle)} == {""}


def test_renaming_changes_whole_words_on_both_sides():
    step = Transition("heat tin, no painting", "take tin", 0, "have tin")
    assert renamed(Lesson(step, "", 0, "tin"), r"a\1") == (
        r"heat a\1, no painting",
        r"take a\1",
        0,
        r"have a\1",
    )
    unasked = Transition("heat it", "take tin", 0, None)
    assert renamed(Lesson(unasked, "", 0, "tin"), "lead") == unasked


@pytest.mark.parametrize(("tokens", "count"), [(0, 3), (1, 1), (95, 10)])
def test_a_draw_spends_its_budget(tokens, count):
    lessons = list(executor_lessons(ending_with("tin", 100)))
    assert len(draw(lessons, tokens, lambda step: 10, 0.5, ["lead"], seed=0)) == count
