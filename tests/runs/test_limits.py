"""Huge sizes are refused before anything is allocated, or else cost only what the run uses."""

import resource

import psutil
import pytest

from hierwrap.cli.main import main

SMALL = "--planner rule --steps 8 --episodes 1 --set worlds=2 --set pictures=false"


@pytest.fixture(autouse=True)
def memory_cap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**32, hard))
    yield
    resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


@pytest.mark.parametrize(
    ("preset", "changes", "limit"),
    [
        ("navigation", "width=1e9", "8,192"),
        ("navigation", "buffer_size=1e12", "100,000,000"),
        ("navigation", "seed=1e30", "9,223,372,036,854,775,807"),
        ("navigation", "batch_size=1e6 width=8192", "268435456"),
        ("navigation", "steps=1e12", "1000000"),
        ("passage-outcomes", "tuning.rank=1e9", "4,096"),
        ("passage-outcomes", "tuning.epochs=1e9", "10,000"),
        ("textcraft", "noisy=1e11", "1,000,000"),
        ("textcraft", "online.episodes=1e11", "1,000,000"),
        ("textcraft", "rl.hidden=[1000000000]", "8192"),
    ],
)
def test_a_huge_size_is_refused_with_its_limit(preset, changes, limit, capsys, tmp_path):
    assert main(["train", preset, *(f"--set={change}" for change in changes.split())]) == 2
    assert limit in capsys.readouterr().err and not any(tmp_path.iterdir())


@pytest.mark.parametrize("flags", ["--set buffer_size=1e8", "--executor mappo --set rollout=1e6"])
def test_a_buffer_is_no_larger_than_its_run(flags):
    assert main(f"train navigation {SMALL} --set max_steps=4 {flags}".split()) == 0
