"""A user's text environment, from its registration to a trained pair."""

import io
import json
import signal

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.cli.main import main
from hierwrap.core.errors import InputError
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.registry.text_tasks import find_text_task
from hierwrap.runs.config import Config
from hierwrap.runs.text import sampling
from hierwrap.runs.text.datasets import build_dataset, import_dataset
from hierwrap.runs.text.episode_files import read_episodes
from hierwrap.runs.trainer import evaluate, train
from tests.policies.llm.test_server import server  # noqa: F401
from tests.policies.llm.tiny import tiny_model

ID = "River-v0"
FAST = {"epochs": 40, "learning_rate": 5e-3, "rank": 16, "batch_size": 64, "save_every": 999}


class River(gym.Env):
    """Wading always gets across. A jump does one time in four, and else ends the episode."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return "Cross.", {}

    def step(self, action):
        across = action == "wade" or (action == "jump" and self.np_random.random() < 0.25)
        return (
            "Ok." if across else "\x1b[2JNo.",
            float(across),
            action in ("wade", "jump"),
            False,
            {},
        )


@pytest.fixture(autouse=True)
def registered():
    hierwrap.register_text(ID, River, lambda obs, info: ("go", "wade"), max_steps=3)
    yield
    del ENVIRONMENTS[ID], gym.registry[ID]


def imported(folder, plays):
    common = {"task_description": "Cross.", "subtask": ["go"], "obs": [""], "next_obs": ["Ok."]}
    rows = [{**common, "action": [action], "score": [score]} for action, score in plays]
    (folder / "plays.json").write_text(json.dumps(rows))
    import_dataset(folder / "data", [folder / "plays.json"], env_id=ID)
    return str(folder / "data")


def config(executor="multi2", episodes=20, **settings):
    every_sample = dict.fromkeys(
        ["planner_tokens", "review_tokens", "executor_tokens", "rl_tokens"], 0
    )
    rl = FAST | {"epochs": 30, "learning_rate": 2e-3, "critic_learning_rate": 5e-3, "hidden": [16]}
    own = {"model": tiny_model(width=96), "planner_sft": FAST, "executor_sft": FAST, "rl": rl}
    tables = {"multi2": own | every_sample | {"max_tokens": 14} | settings}
    return Config(ID, executor, steps=0, episodes=episodes, worlds=20, settings=tables)


def played(folder):
    return {s.action for e in read_episodes(folder / "episodes.jsonl") for s in e.steps}


def test_offline_rl_solves_what_cloning_the_lucky_episodes_does_not(tmp_path):
    data = imported(tmp_path, [("jump", 1)] * 5 + [("jump", 0)] * 15 + [("wade", 1)] * 2)
    result = train(config(data=data).assigned(["rl.epochs=50", "rl.beta=10"]), tmp_path / "run")
    cloned = evaluate(config("multi2-sft", data=data), tmp_path / "run", tmp_path / "cloned")
    assert (played(tmp_path / "cloned"), played(tmp_path / "run")) == ({"jump"}, {"wade"})
    assert cloned.success_rate < 0.5 and result.success_rate == 1
    assert result.planner["fallbacks"] == 0
    assert set(result.details["tokens_used"]) == {"planner", "executor"}
    assert result.protocol == "seeds (20 of its episodes)"


def test_the_online_stage_finds_the_failures_that_the_dataset_lacks(tmp_path):
    data = imported(tmp_path, [("jump", 1)] * 5 + [("wade", 1)] * 3)
    online = config("multi2-online", data=data, online={"rounds": 1, "episodes": 20})
    result = train(online, tmp_path / "run")
    offline = evaluate(config(data=data), tmp_path / "run")
    assert offline.success_rate < 0.5 and result.success_rate == 1
    seeds = {e.variation for e in read_episodes(tmp_path / "run" / "online-1.jsonl")}
    assert min(seeds) >= 2000 and result.env_steps >= 8 + 20


def test_an_expert_is_enough_for_a_dataset_that_a_chat_trainer_reads(tmp_path):
    assert main(["data", "--env", ID, "--out", str(tmp_path), "--variations", "2"]) == 0
    kinds = [episode.kind for episode in read_episodes(tmp_path / "episodes.jsonl")]
    assert kinds == ["expert", "noisy", "failing"] * 2
    rows = (tmp_path / "executor-messages.jsonl").read_text().splitlines()
    assert [json.loads(row)["messages"] for row in rows] == 2 * [
        [
            {"role": "user", "content": "Goal: go\nAction:"},
            {"role": "assistant", "content": "wade [done]"},
        ]
    ]


def test_test_variations_are_refused_unless_allowed_and_named(tmp_path):
    build_dataset(tmp_path / "data", variations=1, noisy=0, failing=0, env_id=ID)
    path = tmp_path / "data" / "episodes.jsonl"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"variation": 7}))
    brief = {"data": str(path.parent), "planner_sft": {}, "executor_sft": {}, "episodes": 1}
    with pytest.raises(InputError, match="1 episodes of test variations"):
        train(config("swiftsage", **brief), tmp_path / "refused")
    result = train(config("swiftsage", allow_test_data=True, **brief), tmp_path / "allowed")
    assert "test data in training" in result.protocol


def test_an_opening_decision_whose_prompt_never_varies_keeps_its_share(tmp_path, monkeypatch):
    rows = [
        {
            "task_description": "Cross.",
            "subtask": ["scout", "go"],
            "action": ["look", "wade"],
            "obs": ["", ""],
            "next_obs": [f"Bank {number}.", "Ok."],
            "score": [0, 1],
        }
        for number in range(400)
    ]
    (tmp_path / "plays.json").write_text(json.dumps(rows))
    import_dataset(tmp_path / "data", [tmp_path / "plays.json"], env_id=ID)
    drawn = []
    balanced = sampling.balanced

    def recorded(*arguments, **keywords):
        for example in balanced(*arguments, **keywords):
            drawn.append(example.transition.action)
            yield example

    monkeypatch.setattr(sampling, "balanced", recorded)
    brief = {"planner_sft": {}, "executor_sft": {"epochs": 0.01}, "planner_tokens": 3000}
    train(config("multi2-sft", episodes=1, data=str(tmp_path / "data"), **brief), tmp_path / "run")
    assert drawn.count("scout") / len(drawn) == pytest.approx(0.5, abs=0.2)


def test_a_long_episode_of_another_environment_is_kept_whole(tmp_path):
    steps = {"action": ["focus on x"] * 60, "obs": ["a"] * 60, "next_obs": ["a"] * 60}
    record = {"task_description": "Two\nlines.", "score": [0] * 59 + [1], **steps}
    (tmp_path / "long.json").write_text(json.dumps(record))
    counts = import_dataset(tmp_path / "data", [tmp_path / "long.json"], env_id=ID)
    (episode,) = read_episodes(tmp_path / "data" / "episodes.jsonl")
    assert (counts["planner_samples"], episode.description) == (8, "Two\nlines.")
    assert find_text_task(ID).training.is_learnable(episode, review=False)
    with pytest.raises(InputError, match="was made for River-v0"):
        other = config(data=str(tmp_path / "data")).updated({"env_id": "HierTextCraft-v0"})
        train(other, tmp_path / "run")


def test_play_shows_escape_codes_as_text(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("swim\nwade"))
    assert main(["play", ID, "--planner", "rule"]) == 0
    shown = capsys.readouterr().out
    assert "\x1b" not in shown and r"\x1b[2JNo." in shown and shown.endswith("Solved.\n")


@pytest.mark.parametrize(
    ("make_env", "expert", "message"),
    [
        (River, None, "has no expert"),
        (River, lambda obs, info: "wade", r"Return \(subgoal, action\)"),
        (lambda: gym.make("CartPole-v1"), None, "takes strings"),
    ],
)
def test_a_registration_that_cannot_give_a_dataset(make_env, expert, message, tmp_path):
    del gym.registry[ID]
    hierwrap.register_text(ID, make_env, expert)
    with pytest.raises(InputError, match=message):
        build_dataset(tmp_path, env_id=ID)


@pytest.mark.parametrize(("executor", "planned"), [("multi2", True), ("react", False)])
def test_a_served_model_plays_every_role(executor, planned, server, tmp_path):  # noqa: F811
    served = config(executor, episodes=1, model="openai:echo")
    result = evaluate(served)
    used = result.details["tokens_used"]
    assert sum(used.values()) == 10 * len(server.requests) and ("planner" in used) == planned
    assert result.details["action_sources"] == {"llm": 3}
    with pytest.raises(InputError, match="cannot be trained"):
        train(served.updated({"executor": "single"}), tmp_path)


def test_each_role_may_be_its_own_served_model(server):  # noqa: F811
    evaluate(config(episodes=1, model="openai:doer", planner_model="openai:thinker"))
    models = [request["model"] for request in server.requests]
    assert (models[0], models.count("doer")) == ("thinker", 3)  # one request for each action


def test_a_resume_may_change_the_settings_of_rl_until_that_has_begun(tmp_path):
    data = imported(tmp_path, [("jump", 0), ("wade", 1)])
    brief = {"epochs": 2, "save_every": 1}
    first = config(episodes=1, data=data, planner_sft=brief, executor_sft=brief, rl=brief)
    changed = first.assigned(["rl.beta=1"])

    def interrupt(stage, done, total):
        if stage == "executor-sft":
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(first, tmp_path / "cut", progress=interrupt)
    with pytest.raises(InputError, match="started with epochs=2"):
        train(first.assigned(["executor_sft.epochs=3"]), tmp_path / "cut", resume=True)
    train(changed, tmp_path / "cut", resume=True)
    train(changed, tmp_path / "whole")
    cut, whole = tmp_path.glob("*/executor/adapter_model.safetensors")
    assert cut.read_bytes() == whole.read_bytes()
    with pytest.raises(InputError, match="started with beta=1"):
        train(first, tmp_path / "cut", resume=True)
