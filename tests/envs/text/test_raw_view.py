import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hierwrap.core.llm import CutOff
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.scene import Scene, Situation
from hierwrap.envs.text.raw_view import RawTranslator
from hierwrap.envs.text.transcript import Transcript
from hierwrap.envs.text.views import RAW_PROMPTS

TEXTS = st.text("ab \n", max_size=2000)


def test_the_executor_reads_only_the_steps_under_its_subgoal():
    memory = Transcript("Task.", (("", "zero"), ("a", "one"), ("b", "two"), ("c", "three")))
    prompt = RAW_PROMPTS["raw"].executor(memory, "goal", steps=1)
    assert prompt == "Goal: goal\nSeen: two\nDid: c\nSeen: three\nAction:"


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(TEXTS, st.lists(TEXTS.map(lambda text: text * 9), min_size=1, max_size=9))
def test_a_prompt_is_bounded_and_shows_the_start_of_the_latest_observation(task, observations):
    memory = Transcript(task, (("", ""), *(("act", seen) for seen in observations)))
    prompts = RAW_PROMPTS["raw"]
    for prompt in (prompts.planner(memory, ["goal"] * 99), prompts.executor(memory, "goal", 9)):
        assert len(prompt) < 1400
        assert observations[-1][:600].strip() in prompt


@pytest.mark.parametrize(
    ("replies", "subgoal"),
    [
        ([CutOff("get a; get b; ge"), "get c"], "get c"),
        ([CutOff("get a; ge"), CutOff("get b; ge")], "get b"),
        ([CutOff("get a; ge"), CutOff("get b\nge")], "get b"),
        ([CutOff("get a; ge"), CutOff("get")], None),
    ],
)
def test_a_cut_off_plan_gives_its_whole_subgoals_only_on_the_last_try(replies, subgoal):
    answers = iter(replies)
    translator = RawTranslator(RAW_PROMPTS["raw"], queue=True)
    planner = LLMPlanner(lambda prompt: next(answers), translator, retries=1)
    scene = Scene.from_views([[("", {"transcript": Transcript("Task.", (("", ""),))})]])
    assert planner.plan([Situation(scene, 0, 0, "agent", [], None)]) == [subgoal and [subgoal]]
