"""A served model's reply is used only if it is a whole answer to the whole prompt."""

import json
import os
import sqlite3
from contextlib import closing

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.cli.main import main
from hierwrap.core.errors import PlannerError
from hierwrap.core.llm import CutOff
from hierwrap.policies.baselines.react import ReAct
from hierwrap.policies.llm.disk_cache import DiskCache
from hierwrap.policies.llm.server import ServerLLM
from hierwrap.policies.multi2.actor import Actor, View
from tests.policies.llm.test_server import KEY, server  # noqa: F401


def completion(content="left", reason="stop", usage=None, **message):
    choice = {"message": {"content": content, **message}, "finish_reason": reason}
    return json.dumps({"choices": [choice], "usage": usage}).encode()


FAULTS = {
    "error": (b'{"error": {"message": "out of memory"}}', "out of memory"),
    "plain error": (b'{"error": "overloaded"}', "overloaded"),
    "old vllm error": (b'{"object": "error", "message": "engine dead"}', "engine dead"),
    "error in a choice": (
        b'{"choices": [{"message": {"content": "left"}, "error": {"message": "gone"}}]}',
        "gone",
    ),
    "list": (b"[]", "not a chat completion"),
    "no choices": (b'{"choices": []}', "no message"),
    "null choice": (b'{"choices": [null]}', "no message"),
    "cut json": (completion()[:30], "not JSON"),
    "no body": (b"", "not JSON"),
    "html": (b"<html>Please sign in</html>", "Please sign in"),
    "filtered": (completion(reason="content_filter"), "content_filter"),
    "failed": (completion(reason="error"), "did not finish"),
    "aborted": (completion(reason="abort"), "abort"),
    "unfinished": (completion(reason=None), "null"),
    "tool": (completion(None, tool_calls=[{"id": "1"}]), "called a tool"),
    "refusal": (completion(None, refusal="I cannot help"), "I cannot help"),
    "null content": (completion(None), "no text"),
    "empty": (completion(""), "empty"),
    "reasoning only": (completion("", reasoning_content="left?"), "only reasoning"),
    "thinking tags only": (completion("<think>left?</think>"), "only reasoning"),
    "cut off in thought": (completion(None, "length", reasoning="Hm"), "Raise max_tokens"),
}


@pytest.fixture
def served(server):  # noqa: F811
    return server


def pole(llm, **arguments):
    return hierwrap.SubgoalWrapper(
        gym.make("CartPole-v1"),
        llm,
        describe=lambda obs, info: "A pole.",
        options=lambda obs, info: ["left", "right"],
        **arguments,
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lasting_fault_is_retried_and_then_raised_with_its_cause(served, fault):
    body, cause = FAULTS[fault]
    served.cues = [body] * 9
    with pytest.raises(PlannerError, match=cause):
        pole(ServerLLM(served.model, retries=2)).reset(seed=0)
    assert len(served.requests) == 3


def test_a_server_that_recovers_is_heard(served):
    served.cues = [body for body, _ in FAULTS.values()]
    assert ServerLLM(served.model, retries=len(FAULTS))("a") == "A"


@pytest.mark.parametrize("agent", [Actor, ReAct])
def test_a_text_executor_does_not_play_on_a_failing_server(served, agent):
    served.cues = [FAULTS["error"][0]] * 9
    with pytest.raises(PlannerError, match="out of memory"):
        agent(ServerLLM(served.model, retries=1))([View("Act.")])


def test_a_run_on_a_failing_server_fails(served, tmp_path, capsys):
    served.cues = [FAULTS["error"][0]] * 99
    flags = ["--planner", f"openai:{served.model}?retries=0", "--out", str(tmp_path)]
    assert main(["train", "navigation", *flags, "--set=worlds=1", "--steps=8"]) == 2
    assert "out of memory" in capsys.readouterr().err


def test_a_server_that_falls_silent_is_an_error(served):
    served.cues = ["answer", *["empty"] * 99]
    with pytest.raises(PlannerError, match="empty"):
        ServerLLM(served.model, concurrency=1).batch(list("abcdefghij"))


@pytest.mark.parametrize("reason", ["stop", "eos_token", "stop_sequence", "eos"])
def test_each_servers_name_for_a_natural_end_is_accepted(served, reason):
    served.cues = [completion(reason=reason)]
    assert ServerLLM(served.model, retries=0)("a") == "left"


@pytest.mark.parametrize(("written", "kind"), [(3, str), (150, CutOff)])
@pytest.mark.filterwarnings("ignore:A reply of")
def test_without_a_finish_reason_the_count_of_tokens_decides(served, written, kind):
    body = {"choices": [{"message": {"content": "left"}}], "usage": {"completion_tokens": written}}
    served.cues = [json.dumps(body).encode()]
    assert type(ServerLLM(served.model)("a")) is kind


def test_an_error_in_a_200_is_reported_without_credentials(served, monkeypatch):
    url = os.environ["OPENAI_BASE_URL"].replace("//", "//me:hunter2@")
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    served.cues = [json.dumps({"error": f"{KEY} and hunter2 are wrong"}).encode()]
    with pytest.raises(PlannerError, match=r"\[key\] and \[key\] are wrong"):
        ServerLLM(served.model, retries=0)("a")


@pytest.mark.filterwarnings("ignore:.*fallback")
@pytest.mark.parametrize("votes", [1, 2])
def test_rejected_replies_stay_in_no_cache(served, tmp_path, votes):
    llm = ServerLLM(served.model, cache=tmp_path / "plans", votes=votes)
    env = pole(llm)
    served.cues = [completion("garbage")] * 3 * votes
    assert env.reset(seed=0)[1]["subgoal_source"] == "fallback"
    with closing(sqlite3.connect(tmp_path / "plans")) as database:
        assert database.execute("SELECT * FROM replies").fetchall() == []
    assert env.reset(seed=0)[1]["subgoal_source"] == "llm"


def test_a_stored_reply_that_is_rejected_is_replaced_without_using_a_retry(served, tmp_path):
    env = pole(ServerLLM(served.model, cache=tmp_path / "plans"), retries=0)
    key = [os.environ["OPENAI_BASE_URL"], f"openai:{served.model}", 150]
    prompt = "A pole.\nAvailable subgoals: left; right.\nName the next subgoal."
    question = [(prompt, ("left", "right"))]
    cache = DiskCache(tmp_path / "plans")
    cache.answer(key, question, lambda _: ["garbage"])
    assert env.reset(seed=0)[1]["subgoal_source"] == "llm"
    assert cache.answer(key, question, None) == (["right"], 1)


def test_an_executors_reply_that_is_no_option_is_not_cached(served):
    served.cues = [completion("garbage")]
    llm = ServerLLM(served.model)
    turns = [{"role": "user", "content": "Act."}]
    assert [llm.chat([turns], [["wait"]]) for _ in range(2)] == [["garbage"], ["wait"]]


def test_an_occasional_reply_with_only_reasoning_is_not_cached(served):
    llm = ServerLLM(served.model)
    served.cues = ["answer", completion("<think>left?</think>")]
    assert [llm(prompt) for prompt in "xyy"] == ["X", "<think>left?</think>", "Y"]


def tokens_in(messages):
    """Count as a tokenizer might: three tokens for every two words."""
    return sum(len(message["content"].split()) for message in messages) * 3 // 2


def with_context(size):
    """Answer as Ollama does: drop the oldest turns, then cut the last, and count what is left."""

    def answer(request):
        messages = request["messages"]
        while len(messages) > 1 and tokens_in(messages) > size:
            messages = messages[1:]
        return completion(usage={"prompt_tokens": min(tokens_in(messages), size)})

    return answer


@pytest.mark.parametrize(("words", "context"), [(10_000, 2048), (1500, 2048), (5000, 3000)])
def test_a_prompt_that_the_server_cut_is_an_error_that_names_the_context(served, words, context):
    served.cues = [with_context(context)] * 2
    with pytest.raises(PlannerError, match=f"context size .* {context} tokens"):
        ServerLLM(served.model)("word " * words)


def test_a_conversation_whose_first_turn_was_dropped_is_an_error(served):
    served.cues = [with_context(2048)] * 2
    turns = [{"role": role, "content": "word " * 900} for role in ("user", "assistant", "user")]
    with pytest.raises(PlannerError, match="context size"):
        ServerLLM(served.model).chat([turns])


def test_a_prompt_that_happens_to_have_a_round_length_is_used(served):
    served.cues = [with_context(4096)] * 2
    assert ServerLLM(served.model)("word " * 1366) == "left"


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 0},
        {"prompt_tokens": 3900},
        {"prompt_tokens": 200, "prompt_tokens_details": {"cached_tokens": 3700}},
        {"prompt_tokens": 200, "cache_read_input_tokens": 3700},
    ],
    ids=["uncounted", "whole", "cached apart", "read from cache"],
)
def test_a_long_prompt_that_was_read_or_cached_takes_one_request(served, usage):
    served.cues = [completion(usage=usage)]
    assert ServerLLM(served.model)("word " * 3000) == "left"
    assert len(served.requests) == 1


def test_a_server_that_counts_only_uncached_tokens_is_cleared_by_a_second_request(served):
    served.cues = [completion(usage={"prompt_tokens": 200}), with_context(8192)]
    assert ServerLLM(served.model)("word " * 3000) == "left"
