"""Every long stage reports its progress, and the bars show it."""

import io
import queue
import sys

import pytest

from hierwrap.runs.config import read_config
from hierwrap.runs.progress import progress_bars
from hierwrap.runs.progress_relay import relaying_progress, writing_progress
from hierwrap.runs.studies import expand, train_study
from hierwrap.runs.trainer import train
from hierwrap.runs.workers import Workers

SMALL = read_config("navigation").assigned(
    ["steps=40", "worlds=2", "episodes=2", "max_steps=10", "planner=rule", "pictures=false"]
)


def test_a_run_reports_its_training_its_dev_episodes_and_its_test(tmp_path):
    ends = []

    def note(stage, done, total):
        if done == total:
            ends.append(stage)

    train(SMALL, tmp_path, progress=note)
    assert list(dict.fromkeys(ends)) == ["train", "dev episodes", "evaluation"]


def test_a_bar_goes_on_after_a_stage_within_it(capsys):
    with progress_bars() as progress:
        progress("train", 0, 10)
        progress("dev episodes", 0, 2)
        progress("dev episodes", 2, 2)
        progress("train", 10, 10)
    assert "10/10" in capsys.readouterr().err


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("stream", "is_shown"), [(Terminal, True), (io.StringIO, False)])
def test_a_stage_within_another_is_shown_only_on_a_terminal(stream, is_shown, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])
    monkeypatch.setattr(sys, "stderr", stream())
    with progress_bars() as progress:
        progress("train", 0, 10)
        progress("dev episodes", 0, 2)
        now[0] += 5
        progress("dev episodes", 1, 2)
    assert ("dev episodes:  50%" in sys.stderr.getvalue()) == is_shown


def test_a_relay_passes_on_a_stage_and_ends_it_when_its_run_ends(tmp_path):
    reports = queue.Queue()
    with relaying_progress({"seed=0": tmp_path}, lambda *report: reports.put(report)):
        with writing_progress(tmp_path) as progress:
            progress("train", 3, 10)
            assert reports.get(timeout=30) == ("seed=0 train", 3, 10)
        while reports.get(timeout=30) != ("seed=0 train", 10, 10):
            pass
    assert list(tmp_path.iterdir()) == []


def test_a_study_reports_the_stages_of_runs_in_other_processes(tmp_path, monkeypatch):
    monkeypatch.setattr("hierwrap.runs.progress_relay._PERIOD_SECONDS", 0.01)
    stages = set()
    runs = expand(SMALL, [0, 1], [])
    train_study(runs, tmp_path, False, Workers(2), lambda stage, done, total: stages.add(stage))
    assert {"runs", "seed=0 train", "seed=1 train"} <= stages
