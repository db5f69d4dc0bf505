"""The records of subgoals."""

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.core.errors import InputError
from hierwrap.core.subgoals import Ending
from tests.fakes import PARTS, STAY, Corridors, Script, corridor


def test_the_decisions_of_an_episode_hold_every_reward_however_long_they_last():
    env = hierwrap.SubgoalWrapper(
        gym.make("MountainCar-v0"),
        "first",
        describe=lambda obs, info: "A valley.",
        options=lambda obs, info: ["right"],
        progress=lambda subgoal, obs, info: obs[0],
        replan_every=20,
        max_steps=45,
    )
    decisions = []
    with env.hierarchy.listen(decisions.append):
        start = env.reset(seed=0)[0]["observation"]
        infos = [env.step(2)[-1] for _ in range(45)]
    assert [(d.steps, d.env_reward, d.ending, d.truncated) for d in decisions] == [
        (20, -20, Ending.EXPIRED, False),
        (20, -20, Ending.EXPIRED, False),
        (5, -5, Ending.NOT_YET, True),
    ]
    assert [row[1] for d in decisions for row in d.rewards] == [i["subgoal_reward"] for i in infos]
    assert (decisions[0].obs == start).all()
    assert decisions[0].choice == 0


class Cycle:
    """A rule with a memory: each answer is the next of its subgoals."""

    def __init__(self):
        self.asked = 0

    def plan(self, situations):
        self.asked += 1
        return [["-3", "3", "9"][self.asked % 3]] * len(situations)


def opened(env, steps, **listening):
    """Return the Decisions that a reset and some steps open."""
    decisions = []
    with env.hierarchy.listen(on_open=decisions.append, **listening):
        env.reset(seed=0)
        for _ in range(steps):
            env.step(STAY)
    return decisions


def test_a_decision_has_its_exchanges_when_it_is_opened():
    env = corridor("gymnasium", Script("the moon", "3"))
    seen = []
    with env.hierarchy.listen(on_open=lambda d: seen.extend(d.exchanges), exchanges=True):
        env.reset(seed=0)
        assert [(e.reply, bool(e.rejection)) for e in seen] == [("the moon", True), ("3", False)]


def test_exchanges_are_gathered_only_on_request():
    (decision,) = opened(corridor("gymnasium", Script("3")), 0)
    assert decision.exchanges == []


def test_a_teams_exchange_belongs_to_its_first_agent():
    env = hierwrap.ParallelSubgoalWrapper(Corridors("ab"), Script("a: 3\nb: 9"), team=True, **PARTS)
    first, second = opened(env, 0, exchanges=True)
    assert [exchange.agent for exchange in first.exchanges] == [None]
    assert second.exchanges == []


def test_a_subgoal_from_a_queue_is_marked_and_has_no_label():
    env = corridor("gymnasium", Script("3\n9"), queue=True, reached=None, replan_every=1)
    decisions = opened(env, 1, teacher=Cycle())
    assert [(d.text, d.from_queue, d.label) for d in decisions] == [
        ("3", False, "3"),
        ("9", True, None),
    ]


def test_a_teacher_labels_decisions_without_making_them():
    decisions = opened(corridor("gymnasium", Script("9"), replan_every=1), 2, teacher=Cycle())
    assert [(d.text, d.label) for d in decisions] == [("9", "3"), ("9", "9"), ("9", "-3")]


def test_a_teacher_that_is_the_planner_is_asked_once():
    rule = Cycle()
    decisions = opened(corridor("gymnasium", rule, replan_every=1), 2, teacher=rule)
    assert [(d.text, d.label) for d in decisions] == [("3", "3"), ("9", "9"), ("-3", "-3")]


def test_a_teacher_that_is_the_fallback_is_asked_once():
    rule = Cycle()
    env = corridor("gymnasium", Script("the moon"), replan_every=1, fallback=rule)
    with pytest.warns(UserWarning, match="fallback"):
        decisions = opened(env, 1, teacher=rule)
    assert [(d.text, d.label) for d in decisions] == [("3", "3"), ("9", "9")]


def test_a_student_is_handed_the_teachers_plans():
    class Contrary:
        def plan(self, situations):
            raise AssertionError

        def plan_from_teacher(self, situations, teacher_plans):
            return [str(-int(plan)) for plan in teacher_plans]

    (decision,) = opened(corridor("gymnasium", Contrary()), 0, teacher=Cycle())
    assert (decision.text, decision.label) == ("-3", "3")


def test_two_listeners_cannot_have_different_teachers():
    env = corridor("gymnasium", "first")
    with env.hierarchy.listen(teacher=Cycle()), pytest.raises(InputError, match="teacher"):
        opened(env, 0, teacher=Cycle())
