"""``hierwrap.train`` and ``hierwrap.evaluate``, as a script or a notebook calls them."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch

import hierwrap
from hierwrap.cli.main import main
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.runs.metrics import read_metrics
from tests.fakes import PARTS, Corridor, Corridors
from tests.policies.llm.tiny import tiny_model
from tests.runs.text.quests import ID as QUEST
from tests.runs.text.quests import register  # noqa: F401

TINY = {"steps": 40, "worlds": 2, "episodes": 2, "epoch_length": 10, "pictures": False}
CHANNEL = {"channel": hierwrap.OneHotChannel(["-3", "0", "3", "9"])}


def corridor(planner="first", max_steps=5):
    return hierwrap.SubgoalWrapper(Corridor(), planner, max_steps=max_steps, **PARTS, **CHANNEL)


def corridors(planner="first"):
    team = Corridors(("a", "b"))
    return hierwrap.ParallelSubgoalWrapper(team, planner, max_steps=5, **PARTS, **CHANNEL)


def with_horizon(horizon):
    def make(planner="first"):
        return corridor(planner, horizon)

    return make


def episode_lengths(folder):
    lines = (folder / "episodes.jsonl").read_text().splitlines()
    return {json.loads(line)["steps"] for line in lines}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids_before = set(ENVIRONMENTS)
    yield
    for env_id in set(ENVIRONMENTS) - ids_before:
        del ENVIRONMENTS[env_id]
        gym.registry.pop(env_id, None)


def test_a_function_is_enough_and_the_result_is_the_stored_one(tmp_path):
    run = hierwrap.train(corridor, **TINY)
    assert run.folder == tmp_path / "runs" / "corridor"
    assert run.result == json.loads((run.folder / "result.json").read_text())


def test_a_function_may_make_a_team():
    assert hierwrap.train(corridors, executor="qmix", **TINY).result["agents"] == 2


def test_keys_reach_the_run_the_executor_and_the_environment():
    run = hierwrap.train(corridor, seed=3, gamma=0.5, max_steps=4, **TINY)
    assert run.config.seed == 3
    assert run.config.executor_settings.gamma == 0.5
    assert episode_lengths(run.folder) == {4}


def test_python_and_the_command_line_give_one_result(capsys):
    hierwrap.register("Corridor-v0", corridor)
    run = hierwrap.train("Corridor-v0", "a", **TINY)
    flags = [f"--set={key}={value}" for key, value in TINY.items()]
    assert main(["train", "Corridor-v0", "--out=b", "--json", *flags]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed | {"seconds": 0} == run.result | {"seconds": 0}


def test_evaluate_takes_a_run_or_its_folder():
    run = hierwrap.train(corridor, **TINY)
    assert hierwrap.evaluate(run)["total"] == run.result["total"]
    assert hierwrap.evaluate(run.folder, episodes=3)["episodes"] == 3


def test_the_planner_may_be_a_callable():
    run = hierwrap.train(corridor, planner=lambda prompt: "9", **TINY)
    other = hierwrap.evaluate(run, planner=lambda prompt: "3")
    assert other["choices"]["subgoals"]["3"]["chosen"] == other["choices"]["chosen"]
    again = hierwrap.evaluate(run)  # both callables are named <lambda>
    assert again["choices"]["subgoals"]["9"]["chosen"] == again["choices"]["chosen"]


def test_a_run_keeps_its_environment_when_another_function_has_its_name(tmp_path):
    short = hierwrap.train(with_horizon(2), **TINY)
    hierwrap.train(with_horizon(4), **TINY)
    hierwrap.evaluate(short, out=tmp_path / "again")
    assert episode_lengths(tmp_path / "again") == {2}


def test_a_function_never_replaces_a_registered_id():
    with pytest.raises(hierwrap.HierwrapError, match="taken"):
        hierwrap.train(corridor, env_id="CartPole-v1", **TINY)


def test_a_folder_is_not_trained_into_twice_unless_it_is_resumed():
    first = hierwrap.train(corridor, "a", **TINY)
    with pytest.raises(hierwrap.HierwrapError, match="resume"):
        hierwrap.train(corridor, "a", **TINY)
    assert hierwrap.train(corridor, "a", resume=True, **TINY).result == first.result


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"stepss": 5}, "steps"),
        ({"size": 5}, "size"),
        ({"max_steps": print}, "entry-point function"),
    ],
)
def test_a_bad_key_is_refused_before_anything_is_written(keys, message, tmp_path):
    with pytest.raises(hierwrap.HierwrapError, match=message):
        hierwrap.train(corridor, **TINY, **keys)
    assert not (tmp_path / "runs").exists()


def test_torchs_threads_are_left_as_they_were():
    threads = torch.get_num_threads()
    hierwrap.train(corridor, threads=threads + 1, **TINY)
    assert torch.get_num_threads() == threads


def test_the_curve_has_its_own_number_of_episodes():
    run = hierwrap.train(corridor, dev_episodes=7, **TINY)
    baseline = hierwrap.train(corridor, **TINY)
    extra_decisions = run.result["planner"]["decisions"] - baseline.result["planner"]["decisions"]
    assert extra_decisions > 0
    assert run.result["episodes"] == 2


def test_a_text_run_has_the_results_and_the_curve_of_a_numeric_one(register):  # noqa: F811
    register(max_score=3)
    tokens = {"planner_tokens": 100, "review_tokens": 0, "executor_tokens": 100, "rl_tokens": 100}
    model = tiny_model("encoder-decoder")
    text = hierwrap.train(QUEST, model=model, variations=2, episodes=2, max_tokens=2, **tokens)
    numeric = hierwrap.train(corridor, **TINY)
    for run in (text, numeric):
        assert {"choices", "total", "tasks"} <= run.result.keys()
        assert (run.folder / "curve.png").exists()
    points = [row["stage"] for row in read_metrics(text.folder) if "success_rate" in row]
    assert points == ["executor-sft on dev", "executor on dev"]


def test_a_text_setting_that_the_executor_never_reads_is_refused(register):  # noqa: F811
    register(max_score=3)
    with pytest.raises(hierwrap.HierwrapError, match="cannot take effect"):
        hierwrap.train(QUEST, executor="multi2-sft", rl_tokens=500)


class OnlyRight(gym.Wrapper):
    """Says in its info that only the last action is allowed."""

    def reset(self, **arguments):
        obs, info = super().reset(**arguments)
        return obs, {**info, "action_mask": np.int8([0, 0, 1])}

    def step(self, action):
        *outcome, info = super().step(action)
        return *outcome, {**info, "action_mask": np.int8([0, 0, 1])}


def test_a_loaded_executor_does_not_act_without_the_mask_that_it_trained_with():
    def masked(planner="first"):
        flat = OnlyRight(Corridor())
        return hierwrap.SubgoalWrapper(flat, planner, max_steps=5, **PARTS, **CHANNEL)

    run = hierwrap.train(masked, **TINY)
    obs, info = masked().reset(seed=0)
    assert run.executor(obs, info) == 2
    assert run.executor(obs, {"action_mask": None}) in range(3)
    with pytest.raises(hierwrap.HierwrapError, match=r"executor\(obs, info\)"):
        run.executor(obs)
