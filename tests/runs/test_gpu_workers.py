"""Workers and GPUs. Torch's count of GPUs is patched, so CUDA itself is not run."""

import argparse
import os

import pytest
import torch

from hierwrap.cli.flags import chosen_workers
from hierwrap.runs.config import read_config


def workers_for(monkeypatch, device, gpus, count=0):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    config = read_config("navigation").updated({"device": device})
    return chosen_workers(argparse.Namespace(workers=count, ray=""), config)


def visible_gpus(workers, count):
    """Return the GPUs that each of so many pieces sees."""
    return [value for _, value in workers.map(os.getenv, ["CUDA_VISIBLE_DEVICES"] * count)]


def test_each_gpu_gets_one_worker_which_sees_only_that_gpu(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert sorted(visible_gpus(workers_for(monkeypatch, "cuda", gpus=3), 3)) == ["0", "1", "2"]


def test_more_workers_share_the_gpus_that_a_scheduler_allows(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    workers = workers_for(monkeypatch, "cuda", gpus=2, count=3)
    assert sorted(visible_gpus(workers, 3)) == ["5", "5", "7"]


@pytest.mark.parametrize(("device", "gpus"), [("cuda", 1), ("cuda:1", 4)])
def test_one_gpu_takes_its_runs_one_at_a_time(monkeypatch, device, gpus):
    workers = workers_for(monkeypatch, device, gpus)
    processes = dict(workers.map(lambda _: os.getpid(), range(5)))
    assert set(processes.values()) == {os.getpid()}
