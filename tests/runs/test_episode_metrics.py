"""``metrics=`` and ``score=`` reach results, curves and reports, and bad values are refused."""

import csv
import json
import math

import gymnasium as gym
import numpy as np
import pytest
from pettingzoo import ParallelEnv

import hierwrap
from hierwrap.cli.printing import print_result
from hierwrap.runs.metrics import read_metrics
from hierwrap.runs.records import read_records
from hierwrap.runs.reports.curves import draw_curves
from hierwrap.runs.reports.page import write_report
from hierwrap.runs.result import stored_result
from hierwrap.runs.rollout import play, play_steps
from hierwrap.wrappers.stack import stack
from hierwrap.wrappers.tally import Tally
from tests.runs.text import quests
from tests.runs.text.quests import register  # noqa: F401

COUNTER = gym.spaces.Box(0, 99, (1,))
ONE_ACTION = gym.spaces.Discrete(1)
HOSTILE = "=<b>$\\x$"
"""A name that would be a formula in CSV, markup in HTML, and broken mathematics in a plot."""


class Fuse(gym.Env):
    """Counts its steps, and ends after a random number of them, from 1 to 9."""

    observation_space = COUNTER
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.length = self.np_random.integers(1, 10)
        self.steps = 0
        return np.float32([0]), {}

    def step(self, action):
        self.steps += 1
        return np.float32([self.steps]), 1.0, bool(self.steps == self.length), False, {}


class Leavers(ParallelEnv):
    """Agent 1 leaves after one step, and agent 4 after four."""

    metadata = {"name": "leavers"}  # noqa: RUF012
    possible_agents = (1, 4)

    def __init__(self, last_observation):
        self.last_observation = last_observation

    def observation_space(self, agent):
        return COUNTER

    def action_space(self, agent):
        return ONE_ACTION

    def reset(self, seed=None, options=None):
        self.steps = 0
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, np.float32([0])), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.steps += 1
        ended = {agent: agent == self.steps for agent in self.agents}
        self.agents = [agent for agent in ended if not ended[agent]]
        observing = ended if self.last_observation else self.agents
        obs = dict.fromkeys(observing, np.float32([self.steps]))
        infos = {agent: {} for agent in observing}
        return obs, dict.fromkeys(ended, 0.0), ended, dict.fromkeys(ended, False), infos


class ArrayFuses:
    """Two worlds that end after one step and after three, and write over their observations."""

    num_envs = 2
    agents = ("a",)
    observation_space = COUNTER
    action_space = ONE_ACTION

    def __init__(self):
        self.steps = np.zeros((2, 1, 1), np.float32)

    def reset(self, worlds, seed):
        self.steps[worlds] = 0
        return self.steps, {}

    def step(self, actions, worlds=None):
        self.steps += 1
        ended = self.steps.ravel() == [1, 3]
        return self.steps, np.zeros((2, 1)), ended, np.zeros(2, bool), {}


def measure(obs, info):
    return {"steps": obs[0], HOSTILE: obs[0] > 5}


def squared_mean(means):
    return means["steps"] ** 2


def fuse(planner="none", **arguments):
    defaults = {"metrics": measure, "score": squared_mean}
    return hierwrap.SubgoalWrapper(Fuse(), planner, **(defaults | arguments))


def played(wrapper, count=1):
    batch = stack([wrapper], device=None)
    actions = np.zeros((1, len(batch.agents)), int)
    return play(batch, lambda obs: actions, seed=0, count=count)


def train(out, **keys):
    sizes = {"steps": 120, "worlds": 2, "epoch_length": 20, "episodes": 12, "dev_episodes": 4}
    return hierwrap.train(fuse, out, executor="independent-q", **sizes, **keys)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("runs") / "seed=0")


def test_a_truncated_episode_is_measured_at_its_last_step():
    episodes = played(fuse(max_steps=2), count=8)
    assert [episode.metrics["steps"] for episode in episodes] == [e.length for e in episodes]


@pytest.mark.parametrize(("last_observation", "mean"), [(True, 2.5), (False, 1.5)])
def test_a_team_has_the_mean_of_each_agents_last_observation(last_observation, mean):
    team = hierwrap.ParallelSubgoalWrapper(Leavers(last_observation), "none", metrics=measure)
    assert played(team)[0].metrics["steps"] == mean


def test_batched_worlds_are_tallied_before_they_reset():
    batch = hierwrap.BatchedSubgoalWrapper(ArrayFuses(), "none", metrics=measure)
    batch.tally = Tally(worlds=2, can_be_reached=False)
    play_steps(batch, lambda obs: np.zeros((2, 1), int), seed=0, steps=4)
    figures = batch.tally.figures()
    assert figures["train_episodes"] == 5
    assert figures["train_metrics"]["steps"] == (4 * 1 + 3) / 5


def test_worlds_in_workers_are_measured():
    def lengths(obs, info):
        return {"steps": info["episode"]["l"]}

    def pole(planner="none", **arguments):
        flat = gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1"))
        return hierwrap.SubgoalWrapper(flat, planner, metrics=lengths, **arguments)

    hierwrap.register("MeasuredPole-v0", pole)
    batch = hierwrap.batched_env("MeasuredPole-v0", 2, device=None, env_workers=1)
    episodes = play(batch, lambda obs: np.zeros((2, 1), int), seed=0, count=3)
    batch.close()
    assert [episode.metrics["steps"] for episode in episodes] == [e.length for e in episodes]


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        (lambda obs, info: 3, "Return a dict"),
        (lambda obs, info: {"a": "3"}, "metrics.*a.*finite number"),
        (lambda obs, info: {"a": math.nan}, "finite number"),
        (lambda obs, info: {"a": [1, 2]}, "finite number"),
        (lambda obs, info: {"a": {"b": 1}}, "finite number"),
        (lambda obs, info: {3: 1}, "one line of text"),
        (lambda obs, info: {"a\nb": 1}, "one line of text"),
        (lambda obs, info: {str(obs[0]): 1}, "same names"),
        (lambda obs: {}, "function of"),
        (None, "Give metrics= too"),
    ],
)
def test_bad_metrics_are_refused(metrics, message):
    with pytest.raises(hierwrap.HierwrapError, match=message):
        played(fuse(metrics=metrics), count=8)


def test_a_score_that_is_no_number_is_refused():
    with pytest.raises(hierwrap.HierwrapError, match="score gave nan"):
        tally = Tally(worlds=1, can_be_reached=False, score=lambda means: math.nan)
        tally.add_metrics({"steps": 1.0})
        tally.figures()


def test_a_result_has_the_means_of_its_stored_episodes(run):
    records = [record for _, record in read_records(run.folder / "episodes.jsonl")]
    lengths = [record["steps"] for record in records]
    assert [record["metrics"]["steps"] for record in records] == lengths
    assert run.result["metrics"]["steps"] == pytest.approx(np.mean(lengths))


def test_the_score_and_its_interval_come_from_the_means(run):
    interval = run.result["metrics_intervals"]["steps"]
    assert interval[0] < run.result["metrics"]["steps"] < interval[1]
    assert run.result["score"] == pytest.approx(run.result["mean_return"] ** 2)
    assert run.result["total"]["score_interval"] == pytest.approx(np.square(interval), rel=0.01)


def test_each_epoch_has_the_figures_of_its_dev_and_training_episodes(run):
    rows = read_metrics(run.folder)
    assert len(rows) == 3
    for row in rows:  # a return is the number of steps
        assert row["metrics"]["steps"] == pytest.approx(row["mean_return"])
        assert row["score"] == pytest.approx(row["mean_return"] ** 2)
        assert row["train_metrics"]["steps"] == pytest.approx(row["train_return"])


def test_the_training_score_weighs_every_episode_alike(run):
    rows = read_metrics(run.folder)
    counts = [row["train_episodes"] for row in rows]
    mean = np.average([row["train_return"] for row in rows], weights=counts)
    assert len(set(counts)) > 1
    assert run.result["train_episodes"] == sum(counts)
    assert run.result["train_score"] == pytest.approx(mean**2)


def test_a_printed_result_has_the_training_score(run, capsys):
    print_result(stored_result(run.folder))
    assert f"{run.result['train_score']:.2f} over all" in capsys.readouterr().out


def test_a_curve_has_a_panel_for_each_metric(run):
    rows = read_metrics(run.folder)
    panels = {axes.get_title(): axes for axes in draw_curves({"run": [rows]}).axes}
    assert list(panels["steps"].lines[0].get_ydata()) == [row["mean_return"] for row in rows]


def test_a_report_pools_seeds_and_keeps_names_as_text(run, tmp_path):
    other = train(tmp_path / "seed=1", seed=1)
    write_report([run.folder, other.folder], tmp_path / "report.html")
    (row,) = csv.DictReader((tmp_path / "report.csv").read_text("utf-8").splitlines())
    means = sorted(each.result["metrics"]["steps"] for each in (run, other))
    scores = [each.result["train_score"] for each in (run, other)]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert float(row["metrics/steps"]) == pytest.approx(np.mean(means), abs=1e-3)
    assert float(row["metrics/steps low"]) == pytest.approx(means[0], abs=1e-3)
    assert float(row["training score"]) == pytest.approx(np.mean(scores), abs=0.06)
    assert f"train_metrics/{HOSTILE}" in row
    assert "<td>=&lt;b&gt;" in page
    assert "<b>" not in page


def test_a_report_of_one_run_has_intervals_over_episodes(run, tmp_path):
    write_report([run.folder], tmp_path / "report.html")
    table = (tmp_path / "report.md").read_text("utf-8")
    assert "{:.1f} to {:.1f}".format(*run.result["total"]["score_interval"]) in table
    assert "{:.3f} to {:.3f}".format(*run.result["metrics_intervals"]["steps"]) in table


def test_a_text_result_has_metrics(register):  # noqa: F811
    register({}, max_score=3, metrics=lambda obs, info: {"done": info["done"]})
    result = quests.play(quests.PATH, quests.PATH[:1])
    assert json.loads(json.dumps(result.to_table()))["metrics"] == {"done": 2}
