"""The readers of the simulator's text and of subgoals."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hierwrap.envs.scienceworld import Memory
from hierwrap.envs.scienceworld.parsing import (
    ActionEffect,
    Thing,
    read_report,
    read_room,
    read_subgoal,
)
from hierwrap.envs.scienceworld.reward import holds

KITCHEN = """This room is called the kitchen. In it, you see:
\tthe agent
\ta substance called air
\ta counter. On the counter is: a bowl (containing a banana, a potato), a drawer.
\ta stove, which is turned on. On the stove is: nothing.
\ta cupboard. The cupboard door is closed.
You also see:
\tA door to the outside (that is closed)
\tA door to the hallway (that is open)
"""
PIECES = ["You move the ", " to the ", "(containing ", ")", ", ", ". On the x is: ", "\n\t", "put "]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=20).map("".join)


def test_a_room_is_read_with_its_nesting_states_and_doors():
    room = read_room(KITCHEN)
    assert room.things == (
        Thing("counter"),
        Thing("bowl", "counter"),
        Thing("banana", "bowl"),
        Thing("potato", "bowl"),
        Thing("drawer", "counter"),
        Thing("stove", state="on"),
        Thing("cupboard", state="closed"),
    )
    assert (room.doors, room.open_doors) == (("hallway", "outside"), ("hallway",))


@pytest.mark.parametrize(
    ("text", "effect"),
    [
        ("Navigate to the Living Room!", ActionEffect("go to", "living room")),
        ("grab a metal pot from the cupboard", ActionEffect("take", "metal pot")),
        (
            "place unknown substance A in the red box",
            ActionEffect("put", "unknown substance A", "red box"),
        ),
        ("use thermometer in inventory on water", ActionEffect("measure", "water")),
        ("go to the moon", None),
        ("find something that conducts", None),
    ],
)
def test_subgoals_are_read(text, effect):
    assert read_subgoal(text) == effect


def test_a_broken_device_is_not_activated():
    report = "The stove appears broken, and can't be activated or deactivated."
    assert not holds("activate stove", Memory("").after("activate stove", report))


def test_a_circuit_holds_only_while_it_has_no_loose_end():
    links = [
        ("anode on battery", "terminal 1 on red wire"),
        ("terminal 2 on red wire", "cathode on motor"),
        ("anode on motor", "cathode on battery"),
    ]
    memory = Memory("")
    closed = []
    for report in [*map(" is now connected to ".join, links), "motor has been disconnected"]:
        memory = memory.after("connect", report)
        closed.append(holds("connect battery, motor in a circuit", memory))
    assert closed == [False, False, True, False]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(TEXTS, TEXTS)
def test_any_text_is_read_without_an_error(action, text):
    memory = Memory("").after(action, text, KITCHEN.splitlines()[0] + text, text)
    assert memory.room.name == "kitchen"
    assert memory.effect is None or memory.effect.verb == read_report(action, text).verb
    assert not holds(action, memory) or read_subgoal(action)
