"""A benchmark, a planner learner and an executor from outside the package, each in one file."""

import json
import shutil
import signal
from pathlib import Path

import pytest

import hierwrap
from hierwrap.cli.main import main
from hierwrap.runs import metrics
from hierwrap.runs.user_modules import import_module

PLUGINS = sorted((Path(__file__).parent / "plugins").glob("*.py"))
IMPORTS = [f"--import={path}" for path in PLUGINS]
SHORT = ["--steps=960", "--set=worlds=8", "--set=epoch_length=40", "--set=pictures=false"]
BANDIT = ["--tune-planner", "--set=tuning.method=bandit", "--set=tuning.rollout=32"]
FLAGS = {
    "benchmark": ["--executor=independent-q"],
    "planner learner": ["--executor=independent-q", "--planner=first", *BANDIT],
    "executor": ["--executor=reinforce", "--set=rollout=4"],
}


def train(plugin, out, *more):
    return main(["train", "PluginShop-v0", *IMPORTS, *SHORT, *FLAGS[plugin], f"--out={out}", *more])


def result_of(run):
    return json.loads((run / "result.json").read_text())


def curve_of(run):
    rows = metrics.read_metrics(run)
    return [{key: row[key] for key in row if key != "seconds"} for row in rows]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    for plugin in FLAGS:
        assert train(plugin, folder / plugin) == 0
    return folder


@pytest.mark.parametrize("plugin", FLAGS)
def test_it_learns(runs, plugin):
    assert result_of(runs / plugin)["success_rate"] == 1


def test_the_learners_starting_planner_fails_over_the_same_executor(runs):
    control = hierwrap.evaluate(runs / "planner learner", planner="first")
    assert control["success_rate"] < 0.6


def test_the_curve_and_the_result_say_that_the_learner_planned(runs):
    run = runs / "planner learner"
    assert {row["planner"] for row in curve_of(run)} == {"bandit"}
    assert result_of(run)["planner"]["fingerprint"].startswith("bandit+")


@pytest.mark.parametrize("plugin", FLAGS)
def test_it_resumes_to_the_unbroken_run(runs, plugin, tmp_path, monkeypatch):
    add_row = metrics.add_row

    def add_row_and_interrupt(*arguments):
        add_row(*arguments)
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(metrics, "add_row", add_row_and_interrupt)
        assert train(plugin, tmp_path) == 130
    assert len(curve_of(tmp_path)) == 1
    assert train(plugin, tmp_path, "--resume") == 0
    assert curve_of(tmp_path) == curve_of(runs / plugin)
    assert result_of(tmp_path)["choices"] == result_of(runs / plugin)["choices"]


def test_a_resumed_learner_has_the_unbroken_ones_state(runs, tmp_path):
    unbroken = runs / "planner learner"
    shutil.copytree(unbroken, tmp_path / "run")
    shutil.rmtree(tmp_path / "run" / "planner")
    (tmp_path / "run" / "result.json").unlink()
    assert train("planner learner", tmp_path / "run", "--resume") == 0
    stored = "planner/learner.safetensors"
    assert (tmp_path / "run" / stored).read_bytes() == (unbroken / stored).read_bytes()


def test_a_report_has_a_row_for_each(runs, tmp_path):
    assert main(["report", str(runs), "--out", str(tmp_path / "report.html")]) == 0
    rows = (tmp_path / "report.csv").read_text("utf-8-sig").splitlines()
    assert {row.split(",")[0] for row in rows} >= set(FLAGS)


def test_each_is_listed(capsys):
    assert main(["list", *IMPORTS]) == 0
    assert {"PluginShop-v0", "bandit", "reinforce"} <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("tuning", "message"),
    [
        ({"method": "bandits"}, "bandit"),
        ({"method": "bandit", "arguments": {"epsilom": 0.1}}, "epsilon"),
    ],
)
def test_a_mistake_in_the_learners_settings_names_the_fix(tuning, message, tmp_path):
    for path in PLUGINS:
        import_module(str(path))
    with pytest.raises(hierwrap.HierwrapError, match=message):
        hierwrap.train("PluginShop-v0", tmp_path, tune_planner=True, tuning=tuning)
