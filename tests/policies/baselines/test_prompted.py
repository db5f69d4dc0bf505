from hierwrap.policies.baselines.react import ReAct
from hierwrap.policies.baselines.reflexion import Reflexion
from hierwrap.policies.executors.text.actor import View
from tests.policies.scripted import ScriptedLLM

REPLIES = {
    "Thought:": "Heat it.\nAction: x",
    "Action:": "activate stove\nResult:",
    "?": "Use a pot.",
}


def test_react_acts_on_its_own_thought():
    llm = ScriptedLLM(REPLIES)
    assert ReAct(llm)([View(task="Boil water.")]) == [("activate stove", "llm")]
    assert llm.prompts[1] == llm.prompts[0] + " Heat it.\nAction:"


def test_the_prompt_does_not_grow_with_the_episode():
    llm = ScriptedLLM(REPLIES)
    ReAct(llm)([View(history=[("wait", "Nothing. " * 500)] * steps) for steps in (5, 500)])
    assert llm.prompts[0] == llm.prompts[1]
    assert len(llm.prompts[0]) < 500


def test_a_lesson_reaches_its_own_episode_alone():
    llm = ScriptedLLM(REPLIES)
    agent = Reflexion(llm)
    agent.reflect(View(history=[("eat soap", "Ugh.")], episode="a"), score=12)
    agent([View(episode="a"), View(episode="b")])
    review, same, other = llm.prompts[:3]
    assert "eat soap" in review
    assert "12 of 100" in review
    assert "Use a pot." in same
    assert "Use a pot." not in other
