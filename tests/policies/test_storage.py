"""A damaged file of weights is refused by name, and a run never claims steps that it lost."""

import re

import numpy as np
import pytest
import torch

import tests.runs.learners.toys  # noqa: F401
from hierwrap.core.errors import InputError
from hierwrap.policies.storage import read_tensors, write_safetensors, write_tensors
from hierwrap.runs.config import Config
from hierwrap.runs.trainer import train

TENSORS = {
    "weights": torch.ones(4, 4).bfloat16(),
    "empty": np.zeros((0, 2)),
    "count": torch.tensor(3),
}


@pytest.fixture
def path(tmp_path):
    write_tensors(tmp_path / "w.safetensors", TENSORS, {"env_steps": 200})
    return tmp_path / "w.safetensors"


def test_what_was_read_outlives_its_file(path):
    tensors, notes = read_tensors(path)
    with path.open("rb+") as file:  # a mapped tensor would change with it
        file.write(bytes(path.stat().st_size))
    assert notes == {"env_steps": 200}
    assert tensors["weights"].sum() == 16


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-8] + bytes(8), lambda data: data.replace(b": 200", b": 800")]
)
def test_changed_bytes_are_refused(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{re.escape(path.name)} is damaged .*checksum"):
        read_tensors(path)


def test_nan_is_refused_even_without_a_checksum(path):
    write_safetensors(path, {"head": torch.tensor([torch.nan])}, {"hierwrap": '{"format": 1}'})
    with pytest.raises(InputError, match="head holds NaN"):
        read_tensors(path)


def test_a_run_whose_checkpoint_is_lost_starts_again(tmp_path):
    def kill(stage, done, total):
        if stage == "train" and done > 30:
            raise KeyboardInterrupt

    config = Config("Cue-v0", "vdn", steps=80, worlds=2, episodes=2).assigned(["epoch_length=10"])
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path, progress=kill)
    (tmp_path / "checkpoint.safetensors").unlink()
    seen = []
    result = train(config, tmp_path, True, lambda stage, done, total: seen.append((stage, done)))
    assert seen[0] == ("train", 0)
    assert result.env_steps == 80
