"""``teach`` and ``tune``, on a tiny model."""

import json

import pytest

import hierwrap
from hierwrap.cli.main import main
from hierwrap.policies.executors.executor import NetworkExecutor
from hierwrap.registry.shipped import shipped_run
from hierwrap.runs.planners.feedback import Transition, best_choices
from hierwrap.runs.rollout import play, summarise
from tests.fakes import obedient
from tests.policies.llm.tiny import tiny_model

LESSON = ["--set=n_agents=2", "--set=worlds=64", "--learning-rate=0.02", "--rank=8"]


def test_teaching_raises_the_agreement_with_the_rule(tmp_path):
    flags = "--model", tiny_model(), "--steps=640", "--epochs=40", "--out", str(tmp_path)
    assert main(["teach", "navigation", *LESSON, *flags]) == 0
    report = json.loads((tmp_path / "agreement.json").read_text())
    assert report["taught_agreement"] > report["zero_shot_agreement"] + 0.2


def test_tuning_on_outcomes_raises_the_return(tmp_path, monkeypatch):
    # Navigation's own executor finds the goal under almost any planner.
    monkeypatch.setattr(NetworkExecutor, "__call__", staticmethod(obedient))

    def mean_return(planner):
        env = hierwrap.batched_env("HierNavigation-v0", 16, planner=planner, n_agents=2)
        return summarise(play(env, obedient, 0, 16))["mean_return"]

    bare = f"hf:{tiny_model()}"
    flags = "--planner", bare, "--steps=19200", "--epochs=100", "--out", str(tmp_path)
    assert main(["tune", str(shipped_run("navigation")), *LESSON, *flags]) == 0
    assert mean_return(f"lora:{tmp_path}") > mean_return(bare) + 0.5


def test_a_detour_is_credited_with_the_goal_that_it_leads_to():
    wall, gap, beyond = range(3)
    tries = [
        Transition(wall, 0, False, wall),
        Transition(wall, 1, False, gap),
        Transition(gap, 0, False, beyond),
        Transition(gap, 1, False, wall),
        Transition(beyond, 1, True, beyond),
    ]
    assert best_choices(tries * 20, choices=2) == {wall: 1, gap: 0, beyond: 1}
    assert best_choices(tries[:4] * 20, choices=2) == best_choices([], choices=2) == {}


@pytest.mark.parametrize("planner", ["rule", "none"])
def test_only_a_local_model_can_be_tuned(planner, tmp_path, capsys):
    run = str(shipped_run("navigation"))
    assert main(["tune", run, "--planner", planner, "--out", str(tmp_path)]) == 2
    assert "Only a local model" in capsys.readouterr().err
