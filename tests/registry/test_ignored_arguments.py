"""An argument that an entry point drops is refused, as its run would be mislabelled."""

import functools

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.core.errors import InputError
from hierwrap.registry.entries import Entry
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.runs.config import Config, config_from_table


@pytest.fixture(autouse=True)
def _forget_ids():
    yield
    for name in ("Sized-v0", "fixed_table-v0"):
        ENVIRONMENTS.pop(name, None)
        gym.registry.pop(name, None)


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


def test_a_planner_that_would_be_dropped_after_tuning_is_refused_before_it(tmp_path):
    def fixed_table(planner="table"):
        return wrap("table", options=lambda obs, info: ["balance"])

    with pytest.raises(InputError, match="tuned planner could not be evaluated"):
        hierwrap.train(fixed_table, tmp_path / "run", tune_planner=True, steps=64)
    assert not (tmp_path / "run").exists()


def test_a_run_of_format_1_is_read_without_the_keys_that_had_no_effect():
    def sized(planner="rule", size=3, max_steps=9):
        return wrap(planner, max_steps=max_steps)

    hierwrap.register("Sized-v0", sized)
    stored = Config("Sized-v0", "dqn", env={"size": 5, "MAX_STEPS": 4}).to_table()
    assert config_from_table(stored | {"format": 1}).env == {"MAX_STEPS": 4}


def test_a_render_mode_may_be_dropped():
    assert create(drops_keywords, render_mode="rgb_array").render_mode is None
