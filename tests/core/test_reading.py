"""A reply is read rightly or rejected. ``replies.jsonl`` holds hard ones, model-labelled."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hierwrap.core.parts import Rejection
from hierwrap.core.replies import MAX_REPLY_LENGTH, read_option, read_sentences, split_by_agent

WAYS = ["north", "south", "east", "west", "northeast"]
SAMPLES = Path(__file__).with_name("replies.jsonl").read_text("utf-8").splitlines()

# In these, @ is the option that is meant, and ~ another.
EMPHASES = ["{}", "**{}**", "*{}*", "`{}`", '"{}"', "__{}__"]
CHOICES = [
    *["@", "@.", "@!", "- @", "3. @", "b) @", "## @", "> @", "[@]", "```\n@\n```", "  @ \r\n"],
    *["Sure! @", "Okay, @.", "Certainly.\n\n@", "Sure, here is the next subgoal:\n@"],
    *["Answer: @", "**Answer**: @", "**Answer: @**", "ACTION: @", "### Final answer\n@"],
    *["Thought: ~ is not open.\nAction: @", "Subgoal: @\nReason: ~ is blocked.", "Next move: @"],
    *["~ is far. My choice: @", "Answer:\n\n@", "Answer: @\nThis brings us closer to the goal."],
    *["<think>~?</think>@", "~, hm</think>\n@", "[THINK]~[/THINK]@", "<answer>\n@\n</answer>"],
    *["So the answer is $\\boxed{@}$.", "As ~ is blocked, we get \\(\\boxed{\\text{@}}\\)"],
    *["Go @ now", "I'll go with @.", "I\u2019d choose @.", "Let's head @.", "I am moving @."],
    *["The best subgoal is @.", "The next subgoal should be: @", "@ is the best choice."],
    *["The agent should move to the @.", "I think we should go @.", "I recommend going @."],
    *["Go @ because it is closer to the goal.", "@, toward the goal", "Head @ to avoid the wall."],
    *["To reach the goal, go @.", "The goal is @. I will go @.", "Not ~. Go @!", "@ it is."],
    *["Based on the distances, the best way to the goal is @.", "@ (it is the closest)"],
    *["I choose @. It gets us closer. Good luck!", "The answer is:\n@", "You should go @ next."],
    *["~ is far.\nSo the final answer is @.", "Sure, here's my answer: @", "subgoal=@", "Let's @"],
    *["Action: @\nObservation:", "I've decided to go @.", "\ufeff@"],
]
JSON = [
    '{"subgoal": "@"}',
    "{'action': '@'}",
    '["@"]',
    'Here you go:\n```json\n{\n "why": "not ~",\n "next_subgoal": "@"\n}\n```',
]
DOUBTFUL = [
    *["Don't go @.", "Never @", "Avoid @.", "Anything but @.", "Stay clear of @.", "Skip @."],
    *["I refuse to go @.", "Going @ is pointless.", "@ is a trap.", "@ is not the best choice."],
    *["I would go @ if I could.", "Maybe @", "@?", "Should I go @?", "@ or ~", "@, then ~", "@/~"],
    *["I went @.", "I came from the @.", "Stop going @.", "Go opposite to @", "~~@~~", "@ ❌"],
    *["@. No, wait.", "@\nScratch that.", "Go @. Just kidding.", "@. That is a bad idea."],
    *["Answer: @\nActually, no.", "Answer: @\nAnswer: ~", "Answer: not @", "Answer: @ or ~"],
    *["Answer: @\nCorrection: ~", "Answer: @\nReason: oops, I mean ~", "Wrong answer: @"],
    *["The goal is @.", "Blocked: @.", "Blocked:\n- @", "Obstacles\n@", "Current subgoal: @"],
    *["Available subgoals: @", "The goal is @. Blocked: nothing. Where to?", "Not @. Go @."],
    *["Do not choose:\n@", "Do not write this:\nAnswer: @", "I won't say \\boxed{@}"],
    *["Thought: go @", "<think>@", "<think>@</think>", "@ is blocked", "Go @, but later."],
    *['{"blocked": "@"}', '{"subgoal": "@", "subgoal": "~"}', '{"subgoal": ["@", "~"]}'],
    *['{"subgoal": "@", "revised_subgoal": "~"}', '{"subgoal": "@', 'Never {"subgoal": "@"}'],
    *["'@' is blocked or not available here.", "Go @ to lose.", "@ is the worst option.", "@..."],
    *["@ is best avoided.", "@ is closest to the enemy.", "@ is clear.", "These are shut.\n@"],
    *["@. It leads to a cliff.", "e.g. @", "!@", "Go @ because", "I am unsure. @.", "Option @"],
]
TEAMS = [
    "agent_0: @\nagent_1: ~",
    "agent_1 - ~\nagent_0 - @",
    "Sure! Here is the plan:\n\n1. **Agent 0**: @\n2. **Agent 1:** ~\n\nGood luck!",
    "Sure! For agent_0: @ | For agent_1: ~",
    "agent | subgoal\n--- | ---\nagent_0 | @\nagent_1 | ~",
    "agent_0 = @, agent_1 = ~.",
    "agent_0: @ agent_1: ~",
    "Agent 0 should go @. Agent 1 should go ~.",
    "### agent_0\nSubgoal: @\nReason: ~ is shut.\n### agent_1\nSubgoal: ~",
    "agent_0 is near the wall.\nFinal answer:\nagent_0 -> @\nagent_1 -> ~",
    "<think>agent_0: ~</think><answer>agent_0: @; agent_1: ~</answer>",
    "| Agent | Why | Subgoal |\n|---|---|---|\n| agent_0 | ~ is shut | @ |\n| agent_1 | - | ~ |",
    '{"subgoals": {"agent_0": {"subgoal": "@", "why": "not ~"}, "agent_1": "~"}}',
    '```json\n[{"name": "agent_1", "action": "~"}, {"name": "agent_0", "action": "@"}]\n```',
]
DOUBTFUL_TEAMS = [
    "Previous subgoals:\nagent_0: @\nagent_1: ~",
    "agent_0: @\nagent_1: ~\nNo, swap them.",
    "agent_0: not @\nagent_1: ~",
    "agent_0: @\nagent_1: ~\nagent_0: ~",
    "agent_0: @\nagent_1: ~\nFinal answer: @",
    "agent_0 is @ of the goal.\nagent_1 is ~ of the goal.",
    "| Agent | Blocked |\n|--|--|\n| agent_0 | @ |\n| agent_1 | ~ |",
    '{"blocked": {"agent_0": "@", "agent_1": "~"}}',
    '{"agent_0": "@", "agent_1": null}',
]


def read(reply, options, team=False):
    """Return the subgoal, or a team's list of them, or ``None`` for a rejection."""
    try:
        parts = split_by_agent(reply, ["agent_0", "agent_1"]) if team else [reply]
        subgoals = [read_option(p, options) if options else read_sentences(p)[0] for p in parts]
    except Rejection:
        return None
    return subgoals if team else subgoals[0]


def fill(form, meant="north", other="south"):
    return form.replace("~~", "\0").replace("~", other).replace("@", meant).replace("\0", "~~")


@pytest.mark.parametrize("sample", [*map(json.loads, SAMPLES)], ids=lambda s: ascii(s["reply"]))
def test_a_hard_reply_is_never_misread(sample):
    subgoal = read(sample["reply"], sample["options"], team=isinstance(sample["right"], list))
    assert subgoal == sample["right"] or (subgoal is None and not sample["must_accept"])


def test_every_plain_form_is_accepted():
    assert [form for form in CHOICES + JSON if read(fill(form), WAYS) != "north"] == []
    assert [form for form in TEAMS if read(fill(form), WAYS, True) != ["north", "south"]] == []


def test_every_doubtful_form_is_rejected():
    assert [form for form in DOUBTFUL if read(fill(form), WAYS)] == []
    assert [form for form in DOUBTFUL_TEAMS if read(fill(form), WAYS, team=True)] == []


@pytest.mark.parametrize("form", ["Sure! @", "<answer>@</answer>", "Thought: hm\nAction: @", *JSON])
def test_a_free_subgoal_is_read_without_its_formatting(form):
    assert read(fill(form, "open the door"), None) == "open the door"


OPTION_SETS = [
    WAYS,
    ["pick up key", "pick up red key", "open door 1", "open door 12"],
    ["(1, 2)", "(-1, 2)", "(1, -2)", "(12, 2)", "(1.2, 2)"],
    ["x+", "x-", "+x", "-x", "x"],
    ["Mars", "mars", "MARS"],
    ["set_a", "set-a", "seta"],
    ["向北", "向南", "केला", "🔴"],
]


@settings(max_examples=400)
@given(
    st.sampled_from(OPTION_SETS).flatmap(st.permutations),
    st.sampled_from(CHOICES + DOUBTFUL),
    st.sampled_from(EMPHASES),
)
def test_any_option_in_any_form_is_read_as_itself_or_rejected(options, form, emphasis):
    subgoal = read(fill(form, emphasis.format(options[0]), options[1]), options)
    assert subgoal is None or (subgoal == options[0] and form in CHOICES)


@given(st.sampled_from(OPTION_SETS).flatmap(st.permutations), st.sampled_from(EMPHASES))
def test_options_that_differ_only_in_sign_case_or_punctuation_stay_distinct(options, emphasis):
    for form in ("@", "Answer: @.", "I choose @."):
        assert read(fill(form, emphasis.format(options[0])), options) == options[0]


@pytest.mark.parametrize("piece", ["<think>", "[", '{"action":', "go ", "*", "a. ", "sure ", " "])
def test_a_long_repetitive_reply_is_rejected(piece):
    reply = piece * (MAX_REPLY_LENGTH // 10 // len(piece)) + "x north"
    assert read(reply, WAYS) is None
    assert read(reply, WAYS, team=True) is None
