"""The run folders of earlier releases evaluate and resume. Never rewrite a sample: add new ones.

Each sample holds one config twice: finished, and killed half-way. Pictures, TensorBoard files and
the 8 MB of a finished text critic were taken out.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from hierwrap.cli.main import main
from hierwrap.runs.identity import weights_digest

SAMPLES = Path(__file__).parent / "samples"
RUNS = sorted((SAMPLES / "format-1" / "runs").iterdir())
OWN_IDS = "--import", str(SAMPLES / "own_ids.py")
FIGURES = ("success_rate", "mean_return", "episodes", "score")


@pytest.fixture(params=RUNS, ids=lambda path: path.name)
def sample(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / request.param.name)


def assert_same_result(printed, run, keys=FIGURES):
    new, old = json.loads(printed), json.loads((run / "result.json").read_bytes())
    if run.parent.name.startswith("own-team"):
        # These were stored when one agent's success counted for its team. Each agent that arrives
        # earns 1, so an episode in which both do has a mean return of 1.
        episodes = map(json.loads, (run / "episodes.jsonl").read_text().splitlines())
        old["success_rate"] = np.mean([episode["return"] == 1 for episode in episodes])
    assert [new[key] for key in keys] == pytest.approx([old[key] for key in keys], abs=1e-3)
    assert new["planner"]["fallbacks"] == old["planner"]["fallbacks"]


def test_a_finished_run_evaluates_to_its_result(sample, capsys):
    assert main(["eval", str(sample / "finished"), "--json", *OWN_IDS]) == 0
    assert_same_result(capsys.readouterr().out, sample / "finished")


@pytest.mark.parametrize("name", ["own-line-tuned-table", "scienceworld-multi2"])
def test_an_export_holds_all_the_weights(name, tmp_path):
    run = SAMPLES / "format-1" / "runs" / name / "finished"
    assert main(["export", str(run), "--out", str(tmp_path)]) == 0
    assert weights_digest(tmp_path) == weights_digest(run)
    assert not list(tmp_path.rglob("checkpoint*"))


def test_a_finished_run_is_reported(sample):
    assert main(["report", str(sample / "finished"), "--out", str(sample / "report.html")]) == 0


def test_a_killed_run_resumes_to_the_finished_one(sample, capsys):
    killed, finished = sample / "killed", sample / "finished"
    assert main(["train", str(killed / "config.toml"), "--resume", "--json", *OWN_IDS]) == 0
    assert_same_result(capsys.readouterr().out, finished, (*FIGURES, "env_steps"))
    stored = [*finished.glob("executor.safetensors"), *finished.glob("*/adapter_model.safetensors")]
    assert stored
    for path in stored:
        resumed = load_file(killed / path.relative_to(finished))
        unbroken = load_file(path)
        assert resumed.keys() == unbroken.keys()
        for name, weights in unbroken.items():
            np.testing.assert_allclose(resumed[name], weights, atol=1e-4, err_msg=name)
