"""``openai:MODEL`` against a stand-in on loopback that misbehaves on cue."""

import json
import pickle
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import hierwrap
from hierwrap.cli.main import main
from hierwrap.core.errors import PlannerError
from hierwrap.policies.llm.server import ServerLLM
from hierwrap.policies.llm.specs import openai as from_spec

KEY = "sk-made-up-0123456789"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        cue = self.server.cues.pop(0) if self.server.cues else "answer"
        if cue == "hang":
            self.server.released.wait(10)
            return
        if cue == "meet":
            self.server.barrier.wait(10)
        text = request["messages"][0]["content"].upper()
        if schema := request.get("response_format"):
            options = schema["json_schema"]["schema"]["properties"]["subgoal"]["enum"]
            text = json.dumps({"subgoal": options[-1]})
        message = {"role": "assistant", "content": None if cue == "empty" else text}
        body = {"choices": [{"message": message}], "usage": {"total_tokens": 10}}
        if failed := isinstance(cue, int):
            body = {"error": {"message": f"refused {self.headers['Authorization']}"}}
        self.send_response(cue if failed else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, request):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.cues, server.released = [], [], threading.Event()
        server.model = request.node.name
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.released.set()
        server.shutdown()


def test_requests_run_at_once_and_duplicates_are_merged(server):
    server.cues, server.barrier = ["meet"] * 4, threading.Barrier(4)
    llm = ServerLLM(server.model)
    assert llm.batch([*"abcd", "a"]) == [*"ABCD", "A"]
    assert (len(server.requests), llm.tokens, llm.cache_hits) == (4, 40, 1)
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
    assert caught.value.__context__ is None and len(server.requests) == tries


def test_an_empty_reply_is_rejected_and_not_cached(server):
    server.cues = ["empty"]
    env = hierwrap.parallel_env("HierPassage-v0", planner=f"openai:{server.model}", n_agents=1)
    for _ in range(2):
        assert env.reset(seed=0)[1]["agent_0"]["subgoal_source"] == "llm"
    assert "It was empty" in server.requests[1]["messages"][0]["content"]
    assert (env.hierarchy.report()["rejected"], env.hierarchy.report()["tokens"]) == (1, 20)
    assert ServerLLM(server.model, temperature=0).batch(["x"]) == ["X"]
    server.cues = ["empty"]
    assert [ServerLLM(server.model)("y") for _ in range(2)] == ["", "Y"]


def test_a_server_without_schemas_is_asked_in_words(server):
    server.cues = [400]
    assert ServerLLM(server.model).choose(["a"], [["b", "c"]]) == ["A\nREPLY WITH ONE OF: B; C."]


def test_a_budget_stops_a_run_cleanly_and_no_key_reaches_its_folder(server, tmp_path, capsys):
    flags = ["--planner", f"openai:{server.model}?budget=1500&concurrency=1&temperature=1"]
    small = "worlds=1", "episodes=1", "max_steps=8", "epoch_length=8", "pictures=false"
    flags += ["--steps", "4000", "--out", str(tmp_path), *(f"--set={change}" for change in small)]
    assert main(["train", "navigation", *flags]) == 2
    assert "budget of 1,500 tokens" in capsys.readouterr().err
    assert len(server.requests) == 150
    assert hierwrap.load(tmp_path).executor
    assert not any(KEY.encode() in p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())


@pytest.mark.parametrize(
    ("spec", "why"), [("m?budgt=1", "mean 'budget'"), ("m?timeout=x", "number")]
)
def test_a_bad_option_is_named(spec, why):
    with pytest.raises(ValueError, match=why):
        from_spec(spec)
