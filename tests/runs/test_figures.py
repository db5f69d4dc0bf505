"""A run's figure is measured on what was trained, and says what it is."""

import csv
import json
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from safetensors.numpy import load_file

import hierwrap
from hierwrap.cli.main import main
from hierwrap.policies.planners import stand_in
from hierwrap.runs import metrics
from hierwrap.wrappers import batch
from tests.fakes import PARTS, Corridor

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(Overriding environment|fallback decides|seems to ignore)"
)
NUMERIC = PARTS | {"channel": hierwrap.OneHotChannel(["-3", "0", "3", "9"]), "max_steps": 12}


class Alternate(gym.Env):
    """Shows nothing, and rewards each action that differs from the last. One action gets stuck."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.last = None
        return np.float32([0]), {}

    def step(self, action):
        side = bool(np.sum(action) > 0)
        reward = float(self.last not in (None, side))
        self.last = side
        return np.float32([0]), reward, False, False, {}


class ContinuousAlternate(Alternate):
    action_space = gym.spaces.Box(-1, 1, (1,))


class Gauge(gym.Env):
    """Reads 999 or 1001, and is won by saying which."""

    observation_space = gym.spaces.Box(0, 2000, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        self.reading = np.float32([999 + 2 * self.side])
        return self.reading, {}

    def step(self, action):
        won = bool(action == self.side)
        return self.reading, float(won), True, False, {"is_success": won}


class Centre(gym.ObservationWrapper):
    """A user's own normaliser."""

    def __init__(self, env):
        super().__init__(env)
        self.total = 0.0
        self.seen = 0

    def observation(self, observation):
        self.total += float(observation[0])
        self.seen += 1
        return np.float32(observation - self.total / self.seen)


def register(make_env, default_planner="none", **parts):
    def make(planner=default_planner, **arguments):
        return hierwrap.SubgoalWrapper(make_env(), planner, **parts | arguments)

    hierwrap.register("Own-v0", make)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = 'env_id = "Own-v0"\nexecutor = "independent-q"\nsteps = 48\nworlds = 2\nepisodes = 4\n'
    Path("own.toml").write_text(keys + "pictures = false\n")


def train(*flags, out="a"):
    return main(["train", "own.toml", f"--out={out}", "--set=epoch_length=12", *flags])


def result(folder="a"):
    return json.loads(Path(folder, "result.json").read_text())


def curve(folder="a"):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def report(*folders):
    assert main(["report", *folders, "--force"]) == 0
    return list(csv.DictReader(Path("report.csv").read_text("utf-8").splitlines()))


def interrupted(monkeypatch, *flags, out="a"):
    with monkeypatch.context() as patch:
        patch.setattr(metrics, "add_row", lambda *_: signal.raise_signal(signal.SIGINT))
        assert train(*flags, out=out) == 130


def test_without_a_success_signal_the_rate_is_null_and_blank():
    register(Alternate, max_steps=4)
    train()
    assert result()["success_rate"] is None
    assert report("a")[0]["success %"] == ""


@pytest.mark.parametrize(
    ("executor", "kind"),
    [
        ("independent-ppo", Alternate),
        ("independent-ppo", ContinuousAlternate),
        ("sb3-ppo", ContinuousAlternate),
        ("sac", Alternate),
    ],
)
def test_the_dev_episodes_choose_sampling_where_the_likeliest_action_is_stuck(executor, kind):
    register(kind, max_steps=12)
    train(f"--executor={executor}")
    assert result()["deterministic"] is False
    assert result()["mean_return"] > 2
    assert not hierwrap.load("a").executor.deterministic

    assert main(["eval", "a", "--out=again"]) == 0
    assert result("again")["mean_return"] == result()["mean_return"]

    assert main(["eval", "a", "--set=deterministic=true", "--out=likeliest"]) == 0
    assert result("likeliest")["mean_return"] == 0


def test_an_evaluation_chooses_on_dev_if_training_did_not():
    register(Alternate, max_steps=12)
    train("--executor=independent-ppo", "--set=deterministic=true")
    assert main(["eval", "a", "--set=deterministic=auto", "--out=b"]) == 0
    assert result("b")["deterministic"] is False


@pytest.mark.parametrize("executor", ["independent-q", "dqn"])
def test_a_q_learner_samples_with_its_last_epsilon(executor):
    register(Alternate, max_steps=12)
    train(f"--executor={executor}", "--set=deterministic=false", "--set=final_epsilon=1.0")
    assert result()["mean_return"] > 2


@pytest.mark.parametrize("normaliser", [gym.wrappers.NormalizeObservation, Centre])
def test_what_a_normaliser_learnt_reaches_evaluation_and_load(normaliser):
    register(lambda: normaliser(Gauge()))
    flags = "--steps=400", "--episodes=32", "--set=epoch_length=100", "--set=learning_rate=0.01"
    train(*flags)
    assert result()["success_rate"] == curve()[-1]["success_rate"] == 1

    run = hierwrap.load("a")
    wins = []
    for seed in range(8):
        env = gym.make("Own-v0", planner=run.planner)
        wins.append(env.step(run.executor(env.reset(seed=seed)[0]))[1])
    assert wins == [1] * 8


def test_an_executor_refuses_to_act_until_a_normaliser_is_restored():
    register(lambda: gym.wrappers.NormalizeObservation(Gauge()))
    train()
    run = hierwrap.load("a")
    env = gym.make("Own-v0")
    with pytest.raises(hierwrap.HierwrapError, match=r"run\.restore\(env\)"):
        run.executor(env.reset(seed=0)[0])
    run.restore(env)
    assert abs(env.get_wrapper_attr("obs_rms").mean.item() - 1000) < 1
    assert run.executor(env.reset(seed=0)[0]) in env.action_space


def test_a_run_behind_a_normaliser_resumes_exactly(monkeypatch):
    register(lambda: gym.wrappers.NormalizeObservation(Gauge()))
    train(out="whole")
    interrupted(monkeypatch)
    assert train("--resume") == 0
    resumed, whole = (load_file(f"{run}/executor.safetensors") for run in ("a", "whole"))
    np.testing.assert_equal(resumed, whole)


def test_an_infinite_observation_stops_a_run(capsys):
    register(lambda: gym.wrappers.TransformObservation(Gauge(), lambda x: x * np.inf, None))
    assert train() == 2
    assert "observation holds NaN or infinity after the reset" in capsys.readouterr().err


def test_an_endless_episode_is_an_error_that_names_the_setting(monkeypatch, capsys):
    monkeypatch.setattr(batch, "ENDLESS_EPISODE", 50)
    register(lambda: gym.make("CliffWalking-v1"))
    assert train() == 2
    assert "--set max_steps=" in capsys.readouterr().err
    assert train("--set=max_steps=20") == 0


def test_a_run_that_has_begun_can_be_given_a_limit_for_its_evaluations(monkeypatch):
    register(Gauge)
    interrupted(monkeypatch)
    assert train("--resume", "--set=evaluation.env.max_steps=5") == 0


def test_an_environments_own_time_limit_may_be_longer(monkeypatch):
    monkeypatch.setattr(batch, "ENDLESS_EPISODE", 50)
    register(lambda: gym.wrappers.TimeLimit(Alternate(), 60))
    assert train() == 0


def test_a_new_runs_seeds_suit_every_way_of_seeding():
    class OldWay(Gauge):
        def reset(self, *, seed=None, options=None):
            if seed is not None:
                np.random.RandomState(np.int32(seed))
            return super().reset(seed=seed)

    register(OldWay)
    assert train("--seed=123456789012") == 0


def test_a_preset_keeps_the_episodes_of_its_published_figure():
    assert hierwrap.load("navigation").config.episode_seed("test") == 12120223962365952


def test_an_unfinished_run_says_so_when_it_is_evaluated(monkeypatch, capsys):
    register(Gauge)
    interrupted(monkeypatch)
    assert main(["eval", "a", "--out=b"]) == 0
    assert "unfinished run" in capsys.readouterr().out
    assert report("b")[0]["weights"] == "unfinished"


def test_evaluations_of_one_run_are_one_seed_without_an_interval():
    register(Gauge)
    train()
    for seed in range(3):
        main(["eval", "a", f"--seed={seed}", f"--out=evaluations/{seed}"])
    (row,) = report("evaluations")
    assert (row["seeds"], row["evaluations"], row["return low"]) == ("1", "3", "")


def test_evaluations_of_several_seeds_are_pooled_and_other_training_is_not():
    register(Gauge)
    for name, flag in {"a": "--seed=0", "b": "--seed=1", "c": "--set=max_steps=9"}.items():
        train(flag, out=name)
        main(["eval", name, "--seed=5", "--set=max_steps=1", f"--out=evaluations/{name}"])
    assert [row["seeds"] for row in report("evaluations")] == ["2", "1"]


@pytest.mark.parametrize("executor", ["independent-q", "sb3-ppo"])
def test_a_frozen_executor_keeps_its_weights_and_its_steps_are_counted(executor, capsys):
    register(Corridor, "table", **NUMERIC)
    train(f"--executor={executor}", "--planner=random")
    train(f"--executor={executor}", "--tune-planner", "--frozen-executor=a", "--seed=1", out="b")
    assert "48 for the executor beforehand" in capsys.readouterr().out
    assert report("b")[0]["executor's earlier steps"] == "48"
    np.testing.assert_equal(*(load_file(f"{run}/executor.safetensors") for run in "ab"))


def test_an_entry_points_default_table_is_tuned_and_each_point_says_who_planned():
    register(Corridor, "table", **NUMERIC)
    assert train("--tune-planner") == 0
    assert result()["planner"]["spec"] == "table:a/planner"
    assert {point["planner"] for point in curve()} == {"actor"}


def test_a_run_whose_planner_is_not_written_yet_says_to_resume(monkeypatch):
    register(Corridor, "table", **NUMERIC)
    monkeypatch.setattr(stand_in, "write_table", lambda *_: signal.raise_signal(signal.SIGINT))
    assert train("--tune-planner") == 130
    with pytest.raises(hierwrap.HierwrapError, match="--resume"):
        hierwrap.load("a")


def test_every_place_that_shows_a_figure_shows_the_share_of_fallbacks(capsys):
    register(Corridor, lambda prompt: "nonsense", **NUMERIC)
    train("--seeds=0", "--workers=1")
    main(["compare", "a/seed=0"])
    main(["eval", "a/seed=0"])
    lines = capsys.readouterr().out.splitlines()
    assert sum("100.0%" in line for line in lines) == 3
    assert report("a")[0]["fallbacks %"] == "100.0"
    assert curve("a/seed=0")[-1]["fallback_rate"] == 1
