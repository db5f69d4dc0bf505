"""A run's metrics reach TensorBoard, a callback, trackio and wandb, each point once."""

import json
import signal
from pathlib import Path

import gymnasium as gym
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hierwrap
from hierwrap.cli.main import main
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.runs.metrics import read_metrics
from tests.fakes import PARTS, Corridor

ID = "Tracked-v0"
TINY = {"steps": 60, "worlds": 2, "episodes": 2, "epoch_length": 10}
RUN = Path("run")


def corridor(planner="first"):
    channel = hierwrap.OneHotChannel(["-3", "0", "3", "9"])
    return hierwrap.SubgoalWrapper(Corridor(), planner, max_steps=5, channel=channel, **PARTS)


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hierwrap.register(ID, corridor)
    yield
    del ENVIRONMENTS[ID], gym.registry[ID]


def train_with_a_stop(**keys):
    """Stop a run after its first epoch, and then resume it."""
    with pytest.raises(KeyboardInterrupt):
        hierwrap.train(ID, RUN, callback=lambda row: signal.raise_signal(signal.SIGINT), **keys)
    return hierwrap.train(ID, RUN, resume=True, **keys)


def test_a_callback_gets_each_row_of_the_metrics():
    rows = []
    hierwrap.train(ID, RUN, callback=rows.append, **TINY)
    assert [{"format": 1, **row} for row in rows] == read_metrics(RUN)


def test_a_resumed_run_has_one_tensorboard_file_with_the_whole_curve():
    train_with_a_stop(**TINY)
    (file,) = (RUN / "tensorboard").iterdir()
    events = EventAccumulator(str(file), size_guidance={"tensors": 0}).Reload()
    assert [point.step for point in events.Tensors("mean_return")] == [20, 40, 60]


def test_trackio_gets_one_run_with_its_config_curve_result_and_picture():
    run = train_with_a_stop(track="trackio:mazes", **TINY)
    hierwrap.train(ID, RUN, resume=True, track="trackio:mazes", **TINY)  # sends nothing again

    from trackio.sqlite_storage import SQLiteStorage
    from trackio.utils import MEDIA_DIR

    (record,) = SQLiteStorage.get_run_records("mazes")
    *curve, last = SQLiteStorage.get_logs("mazes", record["name"])
    losses = [(row["env_steps"], row["loss"]) for row in read_metrics(RUN)]
    assert [(point["step"], point["loss"]) for point in curve] == losses
    assert last["test/mean_return"] == run.result["mean_return"]
    assert (MEDIA_DIR / last["pictures/curve.png"]["file_path"]).is_file()
    assert SQLiteStorage.get_run_config("mazes", record["name"])["env_id"] == ID


def test_wandb_gets_a_finished_runs_whole_curve_offline(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for folder in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{folder}_DIR", str(tmp_path / "home"))
    import wandb

    hierwrap.train(ID, RUN, **TINY)
    try:
        status = main(["train", "run/config.toml", "--resume", "--track", "wandb", "--json"])
    finally:
        wandb.teardown()
    assert status == 0
    assert json.loads(capsys.readouterr().out)["env_steps"] == 60

    (log,) = Path("wandb").glob("offline-run-*/run-run-*.wandb")
    sent = log.read_bytes()
    assert all(repr(row["loss"]).encode() in sent for row in read_metrics(RUN))
    assert ID.encode() in sent
    assert list(log.parent.glob("files/media/images/pictures/curve*.png"))


@pytest.mark.parametrize(("track", "words"), [("wanb", "'wandb'"), ("wandb:a/b", "project")])
def test_a_wrong_destination_is_refused_before_anything_is_written(track, words):
    with pytest.raises(hierwrap.HierwrapError, match=words):
        hierwrap.train(ID, RUN, track=track, **TINY)
    assert not RUN.exists()


@pytest.mark.parametrize("record", [{"name": "run"}, {"name": "run", "sent": {"wandb:a": None}}])
def test_a_damaged_record_of_what_was_sent_is_named(record):
    hierwrap.train(ID, RUN, **TINY)
    (RUN / "tracking.json").write_text(json.dumps({"format": 1, **record}))
    with pytest.raises(hierwrap.HierwrapError, match=r"tracking\.json.*sent"):
        hierwrap.train(ID, RUN, resume=True, track="trackio", **TINY)
