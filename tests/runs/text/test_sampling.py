import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from hierwrap.core.episodes import Episode, Step
from hierwrap.envs.scienceworld.task import ScienceWorldTask, rename_subject
from hierwrap.policies.multi2.implicit_q import Transition
from hierwrap.runs.text.sampling import (
    Example,
    balanced,
    executor_examples,
    flat_examples,
    majority_vote,
    planner_examples,
)

GAME = ScienceWorldTask()
TASK = "Your task is to find the tin. First, focus on the tin."
WALK = (
    Step("open door to kitchen", "The door is now open.", 0, subgoal="go to kitchen"),
    Step("go to kitchen", "You move to the kitchen.", 25, subgoal="go to kitchen", done=True),
)


def ending_with(thing, score):
    seen = f"You focus on the {thing}."
    last = Step(f"focus on {thing}", seen, score, subgoal="focus on tin", done=score > 0)
    return Episode("boil", 0, "gold", TASK, Step("look around", ""), (*WALK, last))


def outline(examples):
    return [(a, reward, following is None) for (_, a, reward, following), *_ in examples]


def test_each_role_gets_its_own_rewards_and_endings():
    solved = ending_with("tin", 100)
    assert outline(planner_examples(GAME, solved, False)) == [
        ("go to kitchen", 0.25, False),
        ("focus on tin", 0.75, True),
    ]
    assert outline(executor_examples(GAME, solved)) == [
        ("open door to kitchen", 0, False),
        ("go to kitchen [done]", 1.25, True),
        ("focus on tin [done]", 1.75, True),
    ]
    assert outline(flat_examples(GAME, solved))[1:] == [
        ("go to kitchen", 0.25, False),
        ("focus on tin", 0.75, True),
    ]


def test_a_failure_costs_and_is_not_cloned():
    failed = ending_with("air", -100)
    assert not GAME.training.is_learnable(failed, review=True)
    for role in (executor_examples, flat_examples):
        assert outline(role(GAME, failed))[-1] == ("focus on air", -1.25, True)


def test_a_whole_plan_lists_the_remaining_subgoals():
    examples = planner_examples(GAME, ending_with("tin", 100), whole_plan=True)
    assert [step.action for step, *_ in examples] == ["go to kitchen; focus on tin", "focus on tin"]


def example(prompt, action, family, kind):
    return Example(Transition(prompt, action, 0, None), (family, kind), None)


def drawn(examples, count, **weights):
    draws = balanced(examples, np.random.default_rng(0), **weights)
    return Counter(part for e in itertools.islice(draws, count) for part in e.stratum)


def test_strata_are_drawn_by_the_root_of_their_distinct_examples():
    many = [example(str(i), "measure", "task", "many") for i in range(81)]
    one = [example("now", "decide", "task", "one")] * 50
    assert drawn(many + one, 2000)["one"] == pytest.approx(200, abs=40)


def test_the_strata_with_a_high_loss_get_more_practice():
    examples = [example(kind, "a", "", kind) for kind in ("hard", "known")]
    losses = {("", "hard"): 9.0, ("", "known"): 0.0}
    assert drawn(examples, 800, losses=losses)["known"] == pytest.approx(100, abs=30)


def test_an_odd_reply_is_outvoted():
    said = [("a", "look"), ("a", "take"), ("a", "take"), ("b", "look")]
    kept = majority_vote([example(*pair, "", 0) for pair in said])
    assert [e.transition[:2] for e in kept] == said[1:]


def test_families_get_equal_shares():
    large = [example(str(i), "a", "large", i % 5) for i in range(100)]
    small = [example("only", "b", "small", 0)]
    assert drawn(large + small, 1000)["small"] == pytest.approx(500, abs=50)


def test_a_family_can_be_given_a_larger_share():
    examples = [example(family, "a", family, 0) for family in ("tested", "other")]
    assert drawn(examples, 800, shares={"tested": 3})["other"] == pytest.approx(200, abs=40)


def test_only_whole_words_of_a_subject_that_is_a_thing_in_the_prompt_are_renamed():
    def renamed(episode, prompt):
        subject_of = ScienceWorldTask().training.subject
        rng = np.random.default_rng(0)
        return rename_subject([r"a\1"], subject_of, episode, prompt, rng)(prompt + " tin")

    assert renamed(ending_with("tin", 100), "heat tin, no painting") == r"heat a\1, no painting a\1"
    assert renamed(ending_with("tin", 100), "heat") == "heat tin"
    riddle = replace(ending_with("dove", 100), description="Find a bird. Then, focus on the bird.")
    assert renamed(riddle, "a bird") == "a bird tin"


@pytest.mark.parametrize("kind_of_the_others", ["opening", "later"])
def test_a_frequent_decision_whose_prompt_never_varies_gets_its_share(kind_of_the_others):
    opening = [example("Begin.", "look", "task", "opening")] * 270
    others = [
        example(str(i), "go", "task", (kind_of_the_others, "rest")[i % 2]) for i in range(730)
    ]
    draws = balanced(opening + others, np.random.default_rng(0), count_repeats=True)
    prompts = Counter(e.transition.prompt for e in itertools.islice(draws, 2000))
    assert prompts["Begin."] / 2000 == pytest.approx(0.27, abs=0.05)
