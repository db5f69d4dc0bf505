import pytest

from hierwrap.core.llm import CutOff
from hierwrap.policies.baselines.swiftsage import SwiftSage
from hierwrap.policies.multi2.actor import Actor, View
from tests.policies.scripted import ScriptedLLM

REPLIES = {"lost": "fly away", "fine": "wait [done]"}
VIEWS = [View(prompt, options=["go", "wait"], repeated={"wait"}) for prompt in REPLIES]


def test_without_remedies_the_reply_stands():
    assert Actor(ScriptedLLM(REPLIES))(VIEWS) == [("fly away", "llm"), ("wait [done]", "llm")]


def test_constraining_replaces_only_what_cannot_be_formed():
    llm = ScriptedLLM(REPLIES)
    decisions = Actor(llm, constrain=True)(VIEWS)
    assert decisions == [("wait [done]", "llm, constrained"), ("wait [done]", "llm")]
    assert llm.options == [["go", "go [done]", "wait", "wait [done]"]]


def test_breaking_a_loop_bars_the_repeated_action():
    decisions = Actor(ScriptedLLM(REPLIES), break_loops=True, declares=False)(VIEWS)
    assert decisions == [("fly away", "llm"), ("go", "llm, out of a loop")]


def test_with_nothing_allowed_the_reply_stands():
    actor = Actor(ScriptedLLM(REPLIES), constrain=True, break_loops=True)
    assert actor([View("fine", options=["wait"], repeated={"wait"})]) == [("wait [done]", "llm")]


@pytest.mark.parametrize(
    ("reply", "tidies", "source"),
    [
        ("open do", False, "llm, cut off"),
        ("Action: open do", True, "llm, cut off"),
        ("<think>The door", True, "llm, cut off"),
        ("open door\nResult: It op", True, "llm"),
    ],
)
def test_an_action_that_was_cut_off_says_so(reply, tidies, source):
    actor = Actor(ScriptedLLM({"?": CutOff(reply)}), tidies=tidies)
    assert actor([View("?")])[0][1] == source


def test_swiftsage_keeps_the_note_that_an_action_was_cut_off():
    actor = Actor(ScriptedLLM({"?": CutOff("open do")}))
    assert SwiftSage(actor, actor)([View("?")]) == [("open do", "swift, cut off")]
