import pytest

from hierwrap.policies.executors.executor import NetworkExecutor
from hierwrap.runs.trainer import train
from tests.runs.planners import toys
from tests.runs.planners.configs import config


@pytest.fixture
def frozen(tmp_path, monkeypatch):
    """Return a function that gives the folder of a run whose executor obeys its subgoals."""
    monkeypatch.setattr(NetworkExecutor, "__call__", staticmethod(toys.obedient))

    def make(**changes):
        untuned = {"tune_planner": False, "planner": "none", "steps": 0}
        train(config(**changes | untuned), tmp_path / "frozen")
        return str(tmp_path / "frozen")

    return make
