"""A user's own environment and planner, from the entry point to the report."""

import csv
import json
import shutil
import signal

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env

import hierwrap
from hierwrap.cli.main import main
from hierwrap.runs import metrics
from hierwrap.runs.config import read_config
from hierwrap.runs.planners.teaching import label_prompts
from tests.fakes import PARTS, Corridor, Corridors

NUMERIC = PARTS | {"channel": hierwrap.OneHotChannel(["-3", "0", "3", "9"]), "max_steps": 12}
MODULE = (
    "import hierwrap\nhierwrap.register_planner('Far', lambda prompt: '9', summary='the end')\n"
)


def solo(planner=lambda prompt: "3", **arguments):
    return hierwrap.SubgoalWrapper(Corridor(), planner, **NUMERIC | arguments)


def team(planner="random", **arguments):
    return hierwrap.ParallelSubgoalWrapper(Corridors("ab"), planner, **NUMERIC | arguments)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hierwrap.register("Own-v0", solo)
    keys = 'env_id = "Own-v0"\nexecutor = "qmix"\nsteps = 48\nworlds = 2\nepisodes = 2\n'
    (tmp_path / "own.toml").write_text(keys + "[settings.qmix]\nepoch_length = 12\n")


pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")


def train(*flags):
    return main(["train", "own.toml", *flags])


def rows(*arguments):
    assert main(["report", *arguments, "--force"]) == 0
    with open("report.csv", encoding="utf-8") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def test_a_single_agent_learns_under_a_named_planner_and_makes_a_figure(tmp_path, capsys):
    (tmp_path / "my code").mkdir()
    (tmp_path / "my code" / "own_planners.py").write_text(MODULE)
    flags = "--import", "my code/own_planners.py"
    assert main(["list", *flags]) == 0 and "the end" in capsys.readouterr().out
    assert train(*flags, "--sweep=planner=far,none", "--workers=1", "--steps=600", "--out=a") == 0
    far, flat = rows("a", "--names", "Ours", "Flat")
    assert (far["runs"], far["planner"], far["seeds"]) == ("Ours", "far", "1")
    assert flat["calls"] == "0" and (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")
    run = hierwrap.load("a/planner=far/seed=0")
    obs, _ = (env := gym.make("Own-v0", planner=run.planner)).reset()
    for _ in range(5):
        obs, *_ = env.step(run.executor(obs))
    assert obs["observation"] == [5]


def test_a_report_keeps_planners_apart_and_counts_a_seed_once():
    assert train("--out=runs/a") == 0
    shutil.copytree("runs/a", "runs/copy")
    hierwrap.register("Own-v0", lambda: solo(str))
    with pytest.warns(UserWarning, match="was rejected. .*conflicting"):
        assert train("--out=runs/b") == 0
    with pytest.warns(UserWarning, match="repeats"):
        assert [(row["runs"], row["seeds"]) for row in rows("runs")] == [("a", "1"), ("b", "1")]


def test_a_run_keeps_its_template_and_refuses_another(tmp_path, capsys):
    (template := tmp_path / "t.txt").write_text("Think hard. " * 300 + "\n{prompt}")
    assert train("--set=prompt_template=t.txt", "--out=a") == 0
    template.write_text("Hurry. {prompt}")
    assert train("--set=prompt_template=t.txt", "--out=a", "--resume") == 2
    template.unlink()
    capsys.readouterr()
    assert main(["eval", "a", "--json"]) == 0
    again, stored = map(
        json.loads, (capsys.readouterr().out, (tmp_path / "a/result.json").read_text())
    )
    assert again["planner"]["fingerprint"] == stored["planner"]["fingerprint"]


def test_a_run_does_not_resume_under_another_planner(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(metrics, "add_row", lambda *_: signal.raise_signal(signal.SIGINT))
        assert train("--out=a") == 130
    hierwrap.register("Own-v0", lambda: solo("random"))
    assert train("--out=a", "--resume") == 2
    assert "other code for the entry point, planner" in capsys.readouterr().err


def test_a_run_that_fails_at_once_leaves_its_folder_free(capsys):
    hierwrap.register("Own-v0", lambda: solo(describe=lambda obs, info: None))
    assert train("--out=a") == 2 and "describe gave None" in capsys.readouterr().err
    hierwrap.register("Own-v0", solo)
    assert train("--out=a") == 0


def test_a_rule_that_is_a_function_gives_lessons():
    def rule(obs, info):
        return "9" if obs[0] > 0 else "3"

    hierwrap.register("Own-v0", lambda planner: solo(planner, rule=rule))
    lessons = label_prompts([read_config("own.toml")], "train", detour_rate=0.3)
    answers = {prompt.partition(".")[0]: set(said) for (prompt, _), said in lessons.items()}
    assert answers["You are at 0"] == {"3"} and len(answers) > 1


def test_an_executor_takes_a_pettingzoo_teams_observations():
    executor = hierwrap.load("navigation").executor
    obs, _ = hierwrap.parallel_env("HierNavigation-v0", planner="rule").reset(seed=0)
    assert executor(obs) == {agent: executor(own) for agent, own in obs.items()}


@pytest.mark.parametrize("entry_point", [solo, lambda: solo()])
def test_stable_baselines_makes_its_own_vector_env(entry_point):
    hierwrap.register("Own-v0", entry_point)
    assert make_vec_env("Own-v0", 2).reset()["subgoal"].shape == (2, 4)


@pytest.mark.parametrize(
    ("entry_point", "is_team", "message"),
    [
        (lambda: solo(), False, r"takes \(\)\. Unknown argument 'planner'.*\*\*arguments"),
        (lambda planner, size: solo(), False, "missing a required argument: 'size'"),
        (lambda **_: solo(), False, "ignored planner='none'"),
        (lambda planner: Corridors(), True, "Return one of hierwrap's"),
        (lambda planner: None, False, "returned None"),
        (team, False, "team=True"),
        (solo, True, "team=False"),
    ],
)
def test_a_bad_entry_point_is_named_with_the_fix(entry_point, is_team, message):
    hierwrap.register("Own-v0", entry_point, team=is_team)
    with pytest.raises(hierwrap.HierwrapError, match=message):
        gym.make("Own-v0", planner="none")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"describe": lambda obs: ""}, r"function of \(obs, info\), but it takes \(obs\)"),
        ({"planner": lambda obs, info: ""}, r"function of \(prompt\)"),
        ({"options": lambda obs, info: "3"}, "options gave '3'. Return a list"),
        ({"progress": lambda *_: np.zeros(2)}, "progress gave array.*one finite number"),
        ({"reached": lambda *_: None}, "reached gave None. Return True or False"),
        ({"channel": ["3"]}, "no Channel"),
        ({"channel": hierwrap.OneHotChannel}, "no Channel"),
        ({"planner": "google/flan-t5-small"}, "needs hf: before"),
    ],
)
def test_a_bad_function_is_named_with_the_fix(arguments, message):
    with pytest.raises(hierwrap.HierwrapError, match=message):
        solo(**arguments).reset()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('env_id = "Elsewhere-v0"\nexecutor = "qmix"', "--import MODULE"),
        ("learning_rate = 1", r"[settings.EXECUTOR]"),
        ('env_id = "Own-v0"\nexecutor = "qmix"\n[settings]\ngamma = 1', "under [settings.qmix]"),
    ],
)
def test_a_misplaced_key_is_shown_its_place(tmp_path, text, message, capsys):
    (tmp_path / "own.toml").write_text(text)
    assert train() == 2 and message in capsys.readouterr().err
