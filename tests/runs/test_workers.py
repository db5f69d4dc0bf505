"""Local processes and a real two-node Ray cluster on loopback give the same results."""

import argparse
import socket
from pathlib import Path

import pytest

from hierwrap.cli.flags import chosen_workers
from hierwrap.core.errors import HierwrapError
from hierwrap.runs.config import read_config
from hierwrap.runs.scienceworld.datasets import build_dataset
from hierwrap.runs.scienceworld.evaluation import run_protocol
from hierwrap.runs.studies import expand, train_study
from hierwrap.runs.workers import IN_PROCESS, Workers
from tests.cluster import loopback_cluster
from tests.runs.pieces import count_gpus, work
from tests.runs.text.test_evaluation import SHORT, TERMS, walker


@pytest.fixture(scope="module")
def ray_address():
    with loopback_cluster(PYTHONPATH=str(Path(__file__).parents[2])) as address:
        yield address


@pytest.fixture(params=["processes", "ray"])
def workers(request):
    return Workers(2, request.getfixturevalue("ray_address") if request.param == "ray" else "")


def test_a_killed_worker_costs_only_its_current_piece(workers, tmp_path):
    pieces = [(tmp_path / name, name == "b") for name in "abcd"]
    assert dict(workers.map(work, pieces)) == dict(enumerate("abcd"))
    assert [log.read_text() for log, _ in pieces] == [".", "..", ".", "."]


@pytest.mark.parametrize(("deaths", "message"), [(9, "killed 3 times"), (-1, r"^Bad piece\.$")])
def test_a_piece_that_cannot_succeed_is_reported(workers, deaths, message, tmp_path):
    with pytest.raises(HierwrapError, match=message):
        list(workers.map(work, [(tmp_path / "a", deaths), (tmp_path / "b", 0)]))


@pytest.mark.parametrize(("device", "gpus"), [("cpu", 0), ("cuda", 1)])
def test_a_run_on_cuda_asks_ray_for_a_gpu(ray_address, device, gpus):
    config = read_config("navigation").updated({"device": device})
    workers = chosen_workers(argparse.Namespace(workers=1, ray=ray_address), config)
    assert dict(workers.map(count_gpus, [None])) == {0: gpus}


def test_a_study_on_ray_gives_the_local_results(ray_address, tmp_path):
    small = "steps=40", "worlds=2", "episodes=2", "max_steps=10", "planner=rule", "pictures=false"
    runs = expand(read_config("navigation").assigned(small), [0, 1], [])
    here = train_study(runs, tmp_path / "here", False, IN_PROCESS)
    there = train_study(runs, tmp_path / "there", False, Workers(2, ray_address))
    returns = [result.mean_return for result in here.values()]
    assert [result.mean_return for result in there.values()] == returns
    assert returns[0] != returns[1]


def test_a_dataset_built_on_ray_has_the_local_bytes(ray_address, tmp_path):
    def build(folder, workers):
        build_dataset(folder, "lifespan-longest-lived", variations=2, workers=workers)
        return (folder / "executor.jsonl").read_bytes()

    here = build(tmp_path / "here", IN_PROCESS)
    assert here != b""
    assert build(tmp_path / "there", Workers(2, ray_address)) == here


def test_scienceworld_scores_on_ray_are_the_local_ones(ray_address):
    def evaluate(workers):
        return run_protocol(walker, SHORT, episodes=2, worlds=1, workers=workers, **TERMS)

    here = evaluate(IN_PROCESS)
    assert here.score > 0
    assert evaluate(Workers(2, ray_address)) == here


def test_an_address_without_a_cluster_is_refused_at_once():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        workers = Workers(ray=f"127.0.0.1:{unlistening.getsockname()[1]}")
        with pytest.raises(HierwrapError, match="Cannot join a Ray cluster"):
            list(workers.map(abs, [1]))
