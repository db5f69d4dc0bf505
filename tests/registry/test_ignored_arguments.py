"""An argument that an entry point drops is refused, as its run would be mislabelled."""

import functools

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.core.errors import InputError
from hierwrap.registry.entries import Entry


def wrap(planner="rule", **arguments):
    env = gym.make("CartPole-v1")
    parts = {"describe": lambda obs, info: "A pole.", "rule": lambda obs, info: "balance"}
    return hierwrap.SubgoalWrapper(env, planner, **parts, **arguments)


def drops_keywords(planner="rule", size=3, **arguments):
    return wrap(planner)


def drops_planner(planner="rule", **arguments):
    return wrap("rule", **arguments)


def reads_in_a_closure(planner="rule", **arguments):
    return (lambda: wrap(planner, **arguments))()


def reads_its_locals(planner="rule", replan_every=8):
    return wrap(**locals())


def create(entry_point, **arguments):
    return Entry(entry_point, team=False, summary="").create(**arguments)


@pytest.mark.parametrize(
    ("entry_point", "name", "value"),
    [
        (drops_keywords, "replan_every", 2),
        (drops_keywords, "nonsense", 2),
        (drops_keywords, "size", 2),
        (drops_planner, "planner", "hf:google/flan-t5-small"),
        (drops_planner, "planner", str.upper),
    ],
)
def test_a_dropped_argument_is_refused(entry_point, name, value):
    with pytest.raises(InputError, match=f"{entry_point.__name__} ignored {name}="):
        create(entry_point, **{name: value})


@pytest.mark.parametrize(
    "entry_point", [wrap, reads_in_a_closure, reads_its_locals, functools.partial(wrap)]
)
def test_an_argument_that_is_passed_on_takes_effect(entry_point):
    assert create(entry_point, planner="rule", replan_every=2).hierarchy.schedule.every == 2


def test_a_planner_that_the_entry_point_has_anyway_is_accepted():
    assert create(drops_planner, planner="rule").hierarchy.spec == "rule"


def test_a_render_mode_may_be_dropped():
    assert create(drops_keywords, render_mode="rgb_array").render_mode is None
