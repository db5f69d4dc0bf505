"""A subgoal keeps its identity and its value, and options have one order and one check."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import gymnasium as gym
import numpy as np
import pytest
import torch

import hierwrap
from hierwrap.core.values import value_of
from hierwrap.envs.spatial import plane_options
from tests.fakes import LEFT, RIGHT, STAY, WRAPPER_KINDS, Corridor, Script, corridor
from tests.runs.planners import toys

pytestmark = pytest.mark.filterwarnings("ignore:.*the fallback decides")


class Plain:
    def __init__(self, cell):
        self.cell = cell


class Masked(Plain):
    def __str__(self):
        return "the place"


@dataclass
class Record:
    cell: Any


@dataclass(frozen=True)
class FrozenMasked:
    cell: int

    def __str__(self):
        return "the place"


def wrap(planner, env=None, **functions):
    return hierwrap.SubgoalWrapper(
        env or Corridor(), planner, describe=lambda obs, info: "", **functions
    )


def rewards(env, actions):
    env.reset(seed=0)
    return [env.step(action)[4]["subgoal_reward"] for action in actions]


def reusing_corridor():
    buffer = np.zeros(1, np.float32)

    def overwrite(obs):
        buffer[:] = obs
        return buffer

    return gym.wrappers.TransformObservation(Corridor(), overwrite, Corridor.observation_space)


HOLDERS = {
    "array": (lambda view: view, lambda subgoal: subgoal),
    "tensor": (torch.from_numpy, lambda subgoal: subgoal),
    "tuple": (lambda view: ("at", view), lambda subgoal: subgoal[1]),
    "list": (lambda view: [view], lambda subgoal: subgoal[0]),
    "dict": (lambda view: {"at": view}, lambda subgoal: subgoal["at"]),
    "dataclass": (Record, lambda subgoal: subgoal.cell),
    "object": (Masked, lambda subgoal: subgoal.cell),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_view_of_a_reused_buffer_stays_where_it_was(holder):
    pack, unpack = HOLDERS[holder]
    env = wrap(
        "first",
        reusing_corridor(),
        options=lambda obs, info: [pack(obs[:1])],
        progress=lambda subgoal, obs, info: -abs(obs[0] - float(unpack(subgoal)[0])),
    )
    assert rewards(env, [RIGHT, RIGHT, LEFT]) == [-1, -1, 1]


def test_queues_histories_and_decisions_keep_what_a_subgoal_was():
    seen = []

    class Twice:
        def plan(self, situations):
            seen.append([attempt.subgoal.cell[0] for attempt in situations[0].history])
            return [[Plain(situations[0].obs), Plain(situations[0].obs)]]

    env = wrap(Twice(), reusing_corridor(), replan_every=1)
    decisions = []
    with env.hierarchy.listen(decisions.append):
        rewards(env, [RIGHT] * 4)
    assert seen[-1] == [0, 0, 2, 2]
    assert [decision.subgoal.cell[0] for decision in decisions] == [0, 0, 2, 2, 4]


def test_an_unchanged_subgoal_is_the_users_own_object():
    well = Plain(np.array([1]))
    env = wrap(
        "first", options=lambda *_: [well], reached=lambda s, obs, _: s is well and obs[0] == 1
    )
    assert rewards(env, [RIGHT]) == [1]


def test_an_object_that_declines_to_be_copied_stays_live():
    class Door(Plain):
        def __deepcopy__(self, memo):
            return self

    door = Door("shut")
    env = wrap("first", options=lambda *_: [door], reached=lambda s, *_: s.cell == "open")
    env.reset()
    door.cell = "open"
    assert env.step(STAY)[4]["subgoal_reward"] == 1


def test_a_thing_whose_attribute_is_assigned_to_stays_live():
    door = Plain("shut")
    env = wrap("first", options=lambda *_: [door], reached=lambda s, *_: s.cell == "open")
    env.reset()
    door.cell = "open"
    assert env.step(STAY)[4]["subgoal_reward"] == 1


def long_array(cell):
    return np.array([0] * 1000 + [cell] + [0] * 1000)


ALIKE = {
    "object": (Masked, lambda subgoal: subgoal.cell),
    "frozen dataclass": (FrozenMasked, lambda subgoal: subgoal.cell),
    "long array": (long_array, lambda subgoal: subgoal[1000]),
}


@pytest.mark.parametrize("kind", ALIKE)
def test_options_that_print_alike_can_each_be_chosen_and_rewarded_once(kind):
    make, cell = ALIKE[kind]
    text = str(make(1))
    env = wrap(
        Script(text, f"{text} (2)"),
        options=lambda obs, info: [make(1), make(0), make(1)],
        reached=lambda subgoal, obs, info: obs[0] == cell(subgoal),
        channel=hierwrap.OneHotChannel([make(1), make(0)]),
    )
    decisions = []
    with env.hierarchy.listen(decisions.append):
        assert rewards(env, [RIGHT, LEFT] * 2) == [1, 1, 0, 0]
    assert [decision.choice for decision in decisions] == [0, 1, 0, 1, 0]
    obs, *_, info = env.step(RIGHT)
    assert obs["subgoal"].tolist() == [0, 1]
    assert info["subgoal_changed"]


def cyclic(cell):
    subgoal = Plain(cell)
    subgoal.itself = subgoal
    return subgoal


@pytest.mark.parametrize(
    "make", [Plain, Masked, Record, Decimal, cyclic, long_array, torch.tensor, lambda n: {n, "a"}]
)
def test_a_value_tells_what_is_equal(make):
    assert value_of(make(1)) == value_of(make(1))
    assert value_of(make(1)) != value_of(make(2))


PRINT_PROMPTS = """
import gymnasium as gym, hierwrap
class Place:
    def __init__(self, name): self.name = name
names = ["well", "mill", "barn", "forge", "chapel"]
pairs = {frozenset(pair) for pair in zip(names, names[1:])}
for options in set(names), frozenset(names), set(map(Place, names)), pairs:
    env = hierwrap.SubgoalWrapper(
        gym.make("CartPole-v1"), "random", describe=lambda *_: "", options=lambda *_: options,
        channel=hierwrap.OneHotChannel(options),
    )
    with env.hierarchy.listen(lambda decision: print(decision.prompt)):
        print(env.reset(seed=0)[0]["subgoal"])
"""


def test_a_set_of_options_has_the_same_order_in_every_process():
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", PRINT_PROMPTS], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in ("1", "2")
    )
    assert b"barn; chapel; forge; mill; well" in first
    assert first == second


def table(folder, options):
    """Store the answer "3" for the start of the corridor, as format 1 does."""
    prompt = f"You are at 0.\nAvailable subgoals: {'; '.join(options)}.\nName the next subgoal."
    stored = {"format": 1, "answers": [[prompt, options, "3"]]}
    (folder / "table.json").write_text(json.dumps(stored))
    return f"table:{folder}"


@pytest.mark.parametrize("stored_order", [["0", "3", "9"], ["9", "0", "3"]])
def test_a_table_answers_whatever_the_order_of_its_options(tmp_path, stored_order):
    env = corridor("gymnasium", table(tmp_path, stored_order), options=lambda *_: {"0", "3", "9"})
    info = env.reset()[1]
    assert (info["subgoal"], info["subgoal_source"]) == ("3", "table")


def test_a_prompt_that_a_table_lacks_is_a_counted_fallback(tmp_path):
    env = corridor("gymnasium", table(tmp_path, ["-3", "0", "3", "9"]), replan_every=1)
    env.reset()
    assert env.step(RIGHT)[4]["subgoal_source"] == "fallback"
    report = env.hierarchy.report()
    assert (report["fallbacks"], report["decisions"]) == (1, 2)


def test_a_table_needs_no_entry_for_a_single_option():
    env = corridor("gymnasium", "table", options=lambda *_: ["3"])
    assert env.reset()[1]["subgoal_source"] == "table"


def test_a_subgoal_from_a_queue_is_no_decision():
    env = corridor("gymnasium", Script("3\n9"), queue=True)
    assert rewards(env, [RIGHT] * 4) == [1, 1, 2, 1]
    assert env.hierarchy.report()["decisions"] == 1


class Insisting:
    def plan(self, situations):
        return ["4"] * len(situations)


@pytest.mark.parametrize("kind", WRAPPER_KINDS)
@pytest.mark.parametrize("rule", [lambda *_: "4", lambda *_: ["3", "4"], Insisting()])
def test_a_rule_must_answer_with_an_option(kind, rule):
    with pytest.raises(hierwrap.HierwrapError, match="rule gave '4', which is not an option"):
        corridor(kind, "rule", rule=rule).reset()


def test_a_rule_is_checked_as_a_fallback_too():
    env = corridor("gymnasium", Script("nonsense"), rule=lambda *_: "4", fallback="rule")
    with pytest.raises(hierwrap.HierwrapError, match="not an option"):
        env.reset()


def test_a_rule_cannot_pass_for_an_option_by_printing_like_it():
    env = wrap("rule", options=lambda *_: [long_array(1)], rule=lambda *_: long_array(2))
    with pytest.raises(hierwrap.HierwrapError, match="not an option"):
        env.reset()


@pytest.mark.parametrize("answer", [(2, 5), (np.int64(2), 5.0), "(2, 5)"])
def test_a_rule_may_equal_an_option_or_name_it(answer):
    env = wrap(
        "rule",
        options=lambda *_: [(2, 5)],
        rule=lambda *_: answer,
        channel=lambda subgoal, obs, info: subgoal,
    )
    assert env.reset()[0]["subgoal"].tolist() == [2, 5]


def test_a_rule_that_falls_back_obeys_forbid():
    env = corridor(
        "pettingzoo",
        Script("nonsense"),
        rule=lambda *_: "9",
        fallback="rule",
        forbid=lambda assignment: "9" in assignment.values(),
    )
    assert env.reset()[1]["subgoal"] == ""


def test_is_free_must_answer_yes_or_no():
    plane = plane_options(
        lambda obs, info: (obs[0], 0),
        lambda obs, info: (9, 0),
        stride=1,
        is_free=lambda points, obs, info: points[..., 0] - 0.3,
    )
    with pytest.raises(hierwrap.HierwrapError, match="is_free gave"):
        hierwrap.SubgoalWrapper(Corridor(), "rule", **plane).reset()


def test_a_planner_env_refuses_an_option_that_no_action_stands_for():
    offered = ["well"]
    boss = hierwrap.planner_env("Errands-v0", toys.obedient, options=lambda *_: offered)
    offered.append("mill")
    with pytest.raises(hierwrap.HierwrapError, match=r"'mill'.*subgoal_names="):
        boss.reset(seed=0)
