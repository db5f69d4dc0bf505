"""``openai:MODEL`` against a stand-in on loopback that misbehaves on cue."""

import json
import os
import pickle
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import hierwrap
from hierwrap.cli.main import main
from hierwrap.core.errors import PlannerError
from hierwrap.policies.llm import server as server_module
from hierwrap.policies.llm.disk_cache import DiskCache
from hierwrap.policies.llm.server import ServerLLM
from hierwrap.policies.llm.specs import openai as from_spec

KEY = "sk-made-up-0123456789"


class Handler(BaseHTTPRequestHandler):
    """Answers with the prompt in capitals, or with the last option, unless a cue says otherwise.

    Each request takes one cue from ``server.cues``:

    - bytes are the body of a response with status 200, and a function returns such bytes;
    - a number is an error's status, and a pair is its status and its message;
    - ``"hang"`` never answers, and ``"meet"`` waits at ``server.barrier``;
    - ``"empty"``, ``"parts"`` and ``"length"`` change the completion.

    ``server.refused`` maps a request's field to the message with which it is refused.
    """

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        cue = self.server.cues.pop(0) if self.server.cues else "answer"
        if callable(cue):
            cue = cue(request)
        if isinstance(cue, bytes):
            self.respond(200, cue)
            return
        if cue == "hang":
            self.server.released.wait(10)
            return
        if cue == "meet":
            self.server.barrier.wait(10)

        refused = self.server.refused.keys() & request.keys()
        if refused:
            self.respond_with_error(400, self.server.refused[min(refused)])
        elif isinstance(cue, int):
            self.respond_with_error(cue, f"refused {self.headers['Authorization']}")
        elif isinstance(cue, tuple):
            self.respond_with_error(*cue)
        else:
            self.respond_with_completion(request, cue)

    def respond_with_completion(self, request, cue):
        content = request["messages"][-1]["content"].upper()
        if request.get("response_format"):
            schema = request["response_format"]["json_schema"]["schema"]
            content = json.dumps({"subgoal": schema["properties"]["subgoal"]["enum"][-1]})
        if cue == "empty":
            content = ""
        if cue == "parts":
            content = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": content}]
        choice = {
            "message": {"role": "assistant", "content": content},
            "finish_reason": "length" if cue == "length" else "stop",
        }
        self.respond(200, json.dumps({"choices": [choice], "usage": {"total_tokens": 10}}).encode())

    def respond_with_error(self, status, message):
        self.respond(status, json.dumps({"error": {"message": message}}).encode())

    def respond(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, request):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.cues = []
        server.released = threading.Event()
        server.model = request.node.name
        server.refused = {}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setattr(server_module, "_FIRST_WAIT_SECONDS", 0)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.released.set()
        server.shutdown()


def test_requests_run_at_once_and_duplicates_are_merged(server):
    server.cues = ["meet"] * 4
    server.barrier = threading.Barrier(4)
    llm = ServerLLM(server.model)
    assert llm.batch([*"abcd", "a"]) == [*"ABCD", "A"]
    assert len(server.requests) == 4
    assert llm.tokens == 40
    assert llm.cache_hits == 1


def test_a_pickled_model_holds_no_key(server):
    llm = ServerLLM(server.model)
    llm("a")
    assert KEY.encode() not in pickle.dumps(llm)


@pytest.mark.parametrize("cues", [[429, 429], [500, 503], ["hang"]], ids=str)
def test_a_passing_fault_is_tried_again(server, cues):
    server.cues = list(cues)
    assert ServerLLM(server.model, timeout=1, retries=2)("a") == "A"
    assert len(server.requests) == len(cues) + 1


@pytest.mark.parametrize(("cue", "tries"), [(500, 2), (401, 1)])
def test_a_lasting_fault_is_reported_without_the_key(server, cue, tries):
    server.cues = [cue] * 9
    with pytest.raises(PlannerError, match=rf"{cue}.*Bearer \[key\]") as caught:
        ServerLLM(server.model, retries=1)("a")
    assert caught.value.__context__ is None
    assert len(server.requests) == tries


def test_an_occasional_empty_reply_is_rejected_and_not_cached(server):
    llm = ServerLLM(server.model)
    server.cues = ["answer", "empty", "answer", "empty"]
    assert [llm(prompt) for prompt in "xyy"] == ["X", "", "Y"]
    env = hierwrap.parallel_env("HierPassage-v0", planner=llm, n_agents=1)
    assert env.reset(seed=0)[1]["agent_0"]["subgoal_source"] == "llm"
    assert "It was empty" in server.requests[-1]["messages"][0]["content"]


def test_a_server_without_schemas_is_asked_in_words(server):
    server.refused = {"response_format": "This response_format type is unavailable."}
    llm = ServerLLM(server.model, concurrency=1)
    assert llm.choose(["a", "x"], [["b", "c"]] * 2)[0] == "A\nREPLY WITH ONE OF: B; C."
    assert ["response_format" in request for request in server.requests] == [True, False, False]


def test_another_400_leaves_schemas_on(server):
    llm = ServerLLM(server.model)
    server.cues = [(400, "The prompt is too long.")] * 2
    with pytest.raises(PlannerError, match="too long"):
        llm.choose(["a"], [["b", "c"]])
    server.cues = [400]
    assert [llm.choose([p], [["b", "c"]])[0][0] for p in "ax"] == ["A", "c"]


def test_a_reasoning_model_is_asked_without_the_fields_that_it_refuses(server):
    server.refused = {
        "max_tokens": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        "temperature": "Unsupported value: 'temperature' does not support 0 with this model.",
    }
    llm = ServerLLM(server.model, concurrency=1)
    with pytest.warns(UserWarning, match="takes no temperature"):
        assert llm.choose(["a", "b"], [["c"]] * 2) == ["c", "c"]
    assert len(server.requests) == 4
    assert server.requests[-1]["max_completion_tokens"] == 150
    with pytest.raises(PlannerError, match="temperature"):
        ServerLLM(server.model, temperature=0.7)("a")


@pytest.mark.filterwarnings("ignore:.*takes no temperature")
def test_the_samples_of_a_model_that_refuses_temperature_0_are_never_cached(server, tmp_path):
    server.refused = {"temperature": "Unsupported value: 'temperature' does not support 0."}
    for _ in range(2):
        llm = ServerLLM(server.model, cache=tmp_path / "plans")
        llm("a")
        llm("a")
    answered = [request for request in server.requests if "temperature" not in request]
    assert len(answered) == 4


@pytest.mark.filterwarnings("ignore:.*takes no temperature")
def test_a_refused_temperature_leaves_the_digest_by_which_a_run_resumes(server):
    server.refused = {"temperature": "Unsupported value: 'temperature' does not support 0."}
    llm = ServerLLM(server.model)
    llm("a")
    assert llm.settings_digest == ServerLLM(server.model).settings_digest


def test_content_may_come_in_parts(server):
    server.cues = ["parts"]
    assert ServerLLM(server.model)("a") == "A"


def test_a_cut_off_reply_is_rejected_and_not_stored(server, tmp_path):
    server.cues = ["length"]
    llm = ServerLLM(server.model, cache=tmp_path / "plans")
    env = hierwrap.parallel_env("HierPassage-v0", planner=llm, n_agents=1)
    with pytest.warns(UserWarning, match="Raise max_tokens"):
        env.reset(seed=0)
    assert "cut off" in server.requests[1]["messages"][0]["content"]
    with closing(sqlite3.connect(tmp_path / "plans")) as database:
        assert len(database.execute("SELECT * FROM replies").fetchall()) == 1


def test_a_spec_sets_every_field_of_the_request(server, monkeypatch):
    url = os.environ["OPENAI_BASE_URL"]
    monkeypatch.delenv("OPENAI_BASE_URL")
    turns = [{"role": "user", "content": "Up?"}, {"role": "assistant", "content": "north"}]
    from_spec(
        f"m?base_url={url}&system=Plan %26 go.&turns={json.dumps(turns)}&stop=%0A&seed=3"
        '&reasoning_effort=low&temperature=none&max_tokens=none&top_p=0.5&kwargs={"a":false}'
    )("a")
    messages = [
        {"role": "system", "content": "Plan & go."},
        *turns,
        {"role": "user", "content": "a"},
    ]
    fields = {"stop": ["\n"], "seed": 3, "reasoning_effort": "low", "top_p": 0.5}
    assert server.requests == [
        {"model": "m", "messages": messages, **fields, "kwargs": {"a": False}}
    ]


def test_the_released_request_and_cache_key_stay(server, tmp_path):
    cache = tmp_path / "plans"
    url = os.environ["OPENAI_BASE_URL"]
    key = [url, f"openai:{server.model}", 150]
    DiskCache(cache).answer(key, [("old", ())], lambda _: ["stored"])
    assert ServerLLM(server.model, cache=cache).batch(["old", "a"]) == ["stored", "A"]
    messages = [{"role": "user", "content": "a"}]
    released = {"model": server.model, "messages": messages, "temperature": 0, "max_tokens": 150}
    assert server.requests == [released]


def test_whatever_can_change_a_reply_misses_the_cache_and_changes_the_digest(server):
    turns = 'turns=[{"role": "user", "content": "x"}]'
    new = ["system=x", turns, "stop=x", "seed=0", "reasoning_effort=low", "top_k=1"]
    old = ["retries=1", "max_tokens=9", "max_tokens=none", "temperature=1", "temperature=none"]
    llms = [from_spec(f"{server.model}?{option}") for option in new + old]
    assert [llm("a") for llm in llms] == ["A"] * len(server.requests)
    assert len({llm.settings_digest for llm in llms}) == len(llms)
    assert len({llm.fingerprint for llm in llms}) == len(new) + 1


def test_votes_undo_a_taste_for_the_last_option(server):
    prompts = [f"{n}: a; b; c" for n in range(9)]
    options = [["a", "b", "c"]] * 9
    assert set(ServerLLM(server.model).choose(prompts, options)) == {"c"}
    voter = from_spec(f"{server.model}?votes=3")
    assert set(voter.choose(prompts, options)) > {"c"}
    assert voter.cache_hits == 3
    assert any(r["messages"][0]["content"].startswith("0: b; c; a\n") for r in server.requests)


def test_a_budget_stops_a_run_cleanly_and_no_key_reaches_its_folder(
    server, tmp_path, capsys, monkeypatch
):
    flags = ["--planner", f"openai:{server.model}?budget=1500&concurrency=1&temperature=1"]
    small = "worlds=1", "episodes=1", "max_steps=8", "epoch_length=8", "pictures=false"
    flags += ["--steps", "4000", "--out", str(tmp_path), *(f"--set={change}" for change in small)]
    assert main(["train", "navigation", *flags]) == 2
    assert "budget of 1,500 tokens" in capsys.readouterr().err
    assert len(server.requests) == 150
    assert hierwrap.load(tmp_path).executor
    assert not any(KEY.encode() in p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())
    monkeypatch.setenv("OPENAI_BASE_URL", os.environ["OPENAI_BASE_URL"] + "/other")
    assert main(["train", "navigation", *flags, "--resume"]) == 2
    assert "started with planner's server and decoding settings=" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ("m?budgt=1", "mean 'budget'"),
        ("m?timeout=x", "number"),
        ("m?api_key=x", "OPENAI_API_KEY"),
        ("m?base_url=http://me:secret@127.0.0.1/v1", "password"),
        ("m?stream=true", "hierwrap sets it"),
        ("m?turns=hello", "list of messages"),
        ("m?system=this & that", "%26"),
    ],
)
def test_a_bad_option_is_named(spec, why):
    with pytest.raises(ValueError, match=why):
        from_spec(spec)
