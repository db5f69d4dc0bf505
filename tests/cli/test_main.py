import errno
import json
import os
import shutil
import signal
from pathlib import Path

import filelock
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hierwrap
from hierwrap.cli.main import main
from hierwrap.policies.executors.learners.base import Budget
from hierwrap.runs.numeric.stages import stored_notes

SMALL = [
    "--steps=80",
    "--episodes=2",
    "--set=worlds=2",
    "--set=max_steps=12",
    "--set=epoch_length=20",
]
PLAIN = [*SMALL, "--planner=rule", "--set=pictures=false"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "a run"
    assert main(["train", "navigation", *SMALL, "--out", str(folder)]) == 0
    return folder


def test_a_run_folder_holds_what_is_promised(run):
    result = json.loads((run / "result.json").read_text())
    assert (result["format"], result["episodes"], result["env_steps"]) == (2, 2, 80)
    assert result["planner"]["spec"] == "lora:navigation-v1"
    assert result["planner"]["fingerprint"].startswith("google/flan-t5-small@")
    assert result["planner"]["cache_hits"] > result["planner"]["fallbacks"] == 0
    metrics, episodes = (
        [json.loads(line) for line in (run / name).read_text().splitlines()]
        for name in ("metrics.jsonl", "episodes.jsonl")
    )
    assert [row["env_steps"] for row in metrics] == [40, 80]
    first = episodes[0]["transcript"][0]
    assert [exchange["reply"] for exchange in first["exchanges"]] == first["subgoal"]
    with Image.open(run / "episodes.gif") as film:
        assert film.n_frames > 2
    assert {path.name for path in run.glob("*.png")} == {
        "curve.png",
        "subgoals.png",
        "trajectories.png",
    }
    assert [
        e.step for e in EventAccumulator(str(run / "tensorboard")).Reload().Tensors("loss")
    ] == [40, 80]


def test_eval_repeats_the_final_evaluation(run, capsys):
    assert main(["eval", str(run), "--json"]) == 0
    again, stored = (
        json.loads(capsys.readouterr().out),
        json.loads((run / "result.json").read_text()),
    )
    assert again.keys() == stored.keys() | {"evaluated"}
    assert again["mean_return"] == stored["mean_return"]


def test_a_stored_config_trains_the_same_run_again(run, tmp_path, capsys):
    assert main(["train", str(run / "config.toml"), "--out", str(tmp_path), "--json"]) == 0
    stored = json.loads((run / "result.json").read_text())
    assert json.loads(capsys.readouterr().out)["mean_return"] == stored["mean_return"]


def test_a_preset_evaluates_its_shipped_weights(capsys):
    assert main(["eval", "navigation", "--episodes=4"]) == 0
    assert "100.0% of 4 episodes" in capsys.readouterr().out


def test_list_names_everything(capsys):
    assert main(["list"]) == 0
    listed = capsys.readouterr().out
    assert all(name in listed for name in ("HierPassage-v0", "navigation", "openai:MODEL", "qmix"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train navigaton", "Did you mean 'navigation'"),
        ("train nothing.toml", "There is no file"),
        ("train navigation --planer rule", "Did you mean '--planner'"),
        ("train navigation --planner randm", "Did you mean 'random'"),
        ("train navigation --executor qmx", "Did you mean 'qmix'"),
        ("train navigation --set n_agent=3", "Did you mean 'n_agents'"),
        ("train navigation --set learning_rat=3", "Did you mean 'learning_rate'"),
        ("train navigation --set env_id=HierPasage-v0", "Did you mean 'HierPassage-v0'"),
        ("train navigation --steps -1", "steps must be from 0 to"),
        ("train navigation --import no_such_module", "Cannot import"),
        ("train navigation --planner rule --sweep continuous=false,true", "are continuous"),
        ("eval .", "not a run folder"),
        ("report .", "no finished run"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(words, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not any(tmp_path.iterdir())


def test_a_run_folder_is_never_overwritten_or_shared(run, capsys):
    before = {path: path.read_bytes() for path in run.glob("*.*")}
    command = ["train", "navigation", *SMALL, "--out", str(run)]
    assert main(command) == main([*command, "--resume", "--seed=1"]) == 2
    with filelock.FileLock(run / ".run.lock"):
        assert main([*command, "--resume"]) == 2
    errors = capsys.readouterr().err
    assert all(text in errors for text in ("not empty", "started with seed=", "Another job"))
    assert all(path.read_bytes() == content for path, content in before.items())


def test_an_evaluation_does_not_replace_another_runs_results(run, tmp_path, capsys):
    twin = shutil.copytree(run, tmp_path / "twin")
    assert main(["eval", str(run), "--out", str(twin)]) == 2
    assert "holds a run's own results" in capsys.readouterr().err


def test_a_run_that_names_no_planner_loads_the_environments_own(run, tmp_path):
    config = shutil.copytree(run, tmp_path / "twin") / "config.toml"
    config.write_text(config.read_text().replace("lora:navigation-v1", ""))
    env = hierwrap.batched_env("HierNavigation-v0", planner=hierwrap.load(config.parent).planner)
    stored = json.loads((run / "result.json").read_text())["planner"]
    assert env.hierarchy.report()["fingerprint"] == stored["fingerprint"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_epoch_and_exits(number, tmp_path, monkeypatch):
    report = Budget.report

    def interrupt(self, epoch, steps):
        if steps == 3:
            os.kill(os.getpid(), number)
        return report(self, epoch, steps)

    monkeypatch.setattr(Budget, "report", interrupt)
    assert main(["train", "navigation", *PLAIN, "--out", str(tmp_path)]) == 130
    assert stored_notes(tmp_path)["env_steps"] == 40


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path, monkeypatch, capsys):
    write = Path.write_bytes

    def fill(path, content):
        if (tmp_path / "checkpoint.safetensors").exists():
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    command = ["train", "navigation", *PLAIN, "--out", str(tmp_path)]
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill)
        assert main(command) == 2
    assert "No space left" in capsys.readouterr().err
    assert stored_notes(tmp_path)["env_steps"] == 40
    assert main([*command, "--resume"]) == 0


def test_damaged_weights_are_named(run, tmp_path):
    (tmp_path / "config.toml").write_bytes((run / "config.toml").read_bytes())
    (tmp_path / "executor.safetensors").write_bytes(
        (run / "executor.safetensors").read_bytes()[:-9]
    )
    with pytest.raises(hierwrap.HierwrapError, match="is damaged"):
        hierwrap.load(tmp_path)


@pytest.mark.parametrize("preset", ["navigation-direct", "passage-transfer"])
def test_the_papers_other_modes_are_one_command(preset, tmp_path, capsys):
    flags = "--set=pictures=false", "--set=evaluation.planner=rule", "--json"
    assert main(["train", preset, *SMALL, *flags, "--out", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out)["planner"]["spec"] == "rule"
    step = json.loads((tmp_path / "episodes.jsonl").read_text().splitlines()[0])["transcript"][0]
    assert all(step["subgoal"]) and len(step["action"]) == (5 if "passage" in preset else 4)
