import pytest

from hierwrap.policies.baselines.react import ReAct
from hierwrap.policies.baselines.reflexion import Reflexion
from hierwrap.policies.multi2.actor import View
from tests.policies.scripted import ScriptedLLM

REPLIES = {
    "Thought:": "Heat it.\nAction: x",
    "Action:": "activate stove\nResult:",
    "?": "Use a pot.",
}


class Narrow(ScriptedLLM):
    context_length = 1000

    def count_tokens(self, conversation):
        return sum(len(turn["content"]) for turn in conversation)


def test_react_acts_on_its_thought_and_reads_it_again_later():
    llm = ScriptedLLM(REPLIES)
    agent = ReAct(llm)
    assert agent([View(task="Boil water.")]) == [("activate stove", "llm")]
    assert llm.conversations[1] == [llm.conversations[0][0] + " Heat it.\nAction:"]
    seen = "It is on. " * 99
    agent([View(task="Boil water.", history=[("activate stove", seen)])])
    assert llm.conversations[2][1:] == [
        "Thought: Heat it.\nAction: activate stove",
        f"Observation: {seen}\nThought:",
    ]


@pytest.mark.parametrize(
    ("reply", "action"), [("<think>\nHm.\n</think>\n\nAction: wait", "wait"), ("<think>\nHm", "")]
)
def test_a_reasoning_models_thinking_is_never_played(reply, action):
    assert ReAct(ScriptedLLM({":": reply}))([View()]) == [(action, "llm")]


def test_the_oldest_steps_and_then_the_end_of_an_observation_give_way_to_the_context():
    history = [(f"act {step}", "x" * 200) for step in range(50)]
    llm = Narrow(REPLIES)
    ReAct(llm)([View(history=history), View(history=[("look", "y" * 5000)])])
    many, long = llm.conversations[:2]
    assert many[1::2] == ["Action: act 48", "Action: act 49"]
    assert "x" * 200 in many[2]
    assert sum(map(len, long)) == 800


def test_a_lesson_reaches_its_own_episode_alone():
    llm = ScriptedLLM(REPLIES)
    agent = Reflexion(llm)
    agent.reflect(View(history=[("eat soap", "Ugh.")], episode="a"), score=12)
    agent([View(episode="a"), View(episode="b")])
    review, same, other = map("".join, llm.conversations[:3])
    assert "eat soap" in review
    assert "12 of 100" in review
    assert "Use a pot." in same
    assert "Use a pot." not in other
