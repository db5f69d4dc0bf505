"""What a planner may reply, and what follows."""

import re
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hierwrap
from hierwrap.core.errors import PlannerError
from hierwrap.core.parts import Rejection
from hierwrap.core.replies import read_option, read_sentences, split_by_agent
from hierwrap.core.replies.answers import find_json
from hierwrap.envs.spatial.survey import DIRECTIONS
from tests.fakes import RIGHT, STAY, WRAPPER_KINDS, Script, corridor

every_face = pytest.mark.parametrize("kind", WRAPPER_KINDS)
COMPASS = {"options": lambda obs, info: DIRECTIONS, "progress": None, "reached": None}
GOOD = [
    "northeast",
    "```\nnortheast\n```",
    '```json\n{"subgoal": "northeast"}\n```',
    "<think>south or west? No.</think>\nnortheast",
    "I would head northeast from here.",
    "1. northeast",
    "NorthEast",
    "north-east",
    "North East.",
    "Not south. Go northeast!",
    "South is blocked.\n**Answer:** northeast",
]
BAD = {
    "": "empty",
    "<think>Let me see, north": "cut off",
    "northe": "names none",
    "north or south": "conflicting",
    "north " * 200_000: "too long",
}


@every_face
@pytest.mark.parametrize("reply", GOOD)
def test_a_valid_answer_is_accepted_in_any_format(kind, reply):
    env = corridor(kind, Script(reply), **COMPASS)
    assert env.reset()[0]["subgoal"] == "northeast"
    assert env.hierarchy.report()["rejected"] == 0


@every_face
@pytest.mark.parametrize("reply", BAD, ids=BAD.values())
def test_a_bad_answer_is_rejected_and_the_next_prompt_says_why(kind, reply):
    llm = Script(reply, "west")
    env = corridor(kind, llm, **COMPASS)
    assert env.reset()[0]["subgoal"] == "west"
    first, second = llm.prompts
    assert BAD[reply] in second.removeprefix(first)
    assert len(second) < len(first) + 200
    assert [env.hierarchy.report()[key] for key in ("calls", "rejected", "fallbacks")] == [2, 1, 0]


@every_face
@pytest.mark.parametrize(
    ("fallback", "subgoals"), [("keep", {"3"}), ("none", {""}), ("random", {"-3", "0", "3", "9"})]
)
def test_after_the_retries_the_fallback_decides_with_one_warning(kind, fallback, subgoals):
    llm = Script("3", *["?"] * 99)
    env = corridor(kind, llm, retries=1, replan_every=1, fallback=fallback)
    env.reset(seed=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        infos = [env.step(STAY)[4] for _ in range(3)]
    assert len(caught) == 1
    assert {info["subgoal"] for info in infos} <= subgoals
    assert {info["subgoal_source"] for info in infos} == {"fallback"}
    assert [env.hierarchy.report()[key] for key in ("calls", "rejected", "fallbacks")] == [7, 6, 3]


@every_face
@pytest.mark.parametrize(
    ("reply", "error", "message"),
    [(OSError("no power"), OSError, "no power"), (42, PlannerError, "42, of type int")],
)
def test_a_broken_planner_reaches_the_caller_and_a_reset_still_works(kind, reply, error, message):
    env = corridor(kind, Script("3", reply, "9"), replan_every=1)
    env.reset()
    with pytest.raises(error, match=message):
        env.step(STAY)
    assert env.reset()[0]["subgoal"] == "9"


@every_face
def test_a_queue_is_followed_without_asking_again(kind):
    llm = Script("1. 3\n2. 9")
    env = corridor(kind, llm, queue=True)
    env.reset()
    assert [env.step(RIGHT)[0]["subgoal"] for _ in range(4)] == ["3", "3", "9", "9"]
    assert len(llm.prompts) == 1


def passage(llm, **arguments):
    return hierwrap.parallel_env("HierPassage-v0", planner=llm, n_agents=2, **arguments)


def test_a_blocked_direction_is_rejected_without_a_hint():
    llm = Script("north")
    env = passage(llm, replan_every=1)
    env.reset(seed=0)
    with pytest.warns(UserWarning, match="fallback"):
        for _ in range(40):
            env.step(dict.fromkeys(env.agents, 2))  # north, into the wall
    corrections = {prompt.partition("\n")[2].split("\n")[0] for prompt in llm.prompts}
    assert corrections == {
        "",
        "Your reply was rejected. 'north' is blocked or not available here. Answer again.",
    }


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("agent_0: east\nagent_7: east", "'agent_7' is not one of the agents"),
        ("agent_0: east", "no subgoal for agent_1"),
        ("agent_0: east\nagent_1: east\nagent_1: south", "conflicting"),
    ],
)
def test_a_team_reply_is_checked_for_every_agent(reply, why):
    llm = Script(reply, "Agent 1 - West\nAGENT_0: west")
    _, infos = passage(llm, prompt="team").reset(seed=0)
    assert why in llm.prompts[1]
    assert [info["subgoal"] for info in infos.values()] == ["west", "west"]


@given(
    st.text(max_size=200)
    | st.lists(st.sampled_from([*GOOD, *DIRECTIONS, "a_1:", "\n"])).map(" ".join)
)
def test_any_text_is_read_or_rejected(reply):
    for read in (
        lambda: read_option(reply, DIRECTIONS) in DIRECTIONS,
        lambda: all(read_sentences(reply)),
        lambda: len(split_by_agent(reply, ["a_0", "a_1"])) == 2,
    ):
        try:
            assert read()
        except Rejection as rejection:
            assert len(str(rejection)) < 200


@given(
    st.sampled_from(DIRECTIONS),
    st.sampled_from([str.upper, str.title, str]),
    st.sampled_from(["{}", "- {}.", "`{}`", "Go {} now"]),
)
def test_every_direction_reads_as_itself(direction, case, frame):
    assert read_option(frame.format(case(direction)), DIRECTIONS) == direction


@pytest.mark.parametrize("point", ["({:.2f}, {:.2f})", "the point (x={:.2f}, y={:.2f})"])
def test_a_point_is_read_only_where_it_is_chosen(point):
    def llm(prompt):
        here = map(float, re.search(r"Position: \((\S+), (\S+)\)", prompt).groups())
        return ("Go to " if "rejected" in prompt else "Never go to ") + point.format(*here)

    env = passage(llm, subgoals="positions")
    env.reset(seed=0)
    assert [env.hierarchy.report()[key] for key in ("rejected", "fallbacks")] == [2, 0]


def test_a_key_that_comes_twice_is_rejected_wherever_the_json_starts():
    with pytest.raises(hierwrap.Rejection, match="twice"):
        find_json('Here you go: {"subgoal": "a", "subgoal": "b"}')
