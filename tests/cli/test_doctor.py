"""``hierwrap doctor`` says what is missing, and gives the command that installs it."""

import configparser
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.cli.main import main
from hierwrap.envs.java import check_java
from hierwrap.envs.starcraft.installation import smac_package
from hierwrap.registry.doctor import check_extras, check_models


@pytest.fixture
def game_folder(monkeypatch, tmp_path):
    folder = tmp_path / "Star Craft"
    monkeypatch.setenv("SC2PATH", str(folder))
    return folder


@pytest.fixture
def run_doctor(capsys, game_folder):
    """Return a function that runs the command and returns what it printed."""

    def run():
        assert main(["doctor"]) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def wrong_smac(monkeypatch, tmp_path):
    """Stand in for PyPI's unrelated package named smac, which must not be imported."""
    (tmp_path / "smac").mkdir()
    (tmp_path / "smac" / "__init__.py").write_text("raise SystemExit('It was imported.')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "smac", raising=False)


def test_a_missing_game_and_its_maps_are_reported(run_doctor):
    output = run_doctor()
    assert "missing  StarCraft II" in output
    assert "Run: export SC2PATH=" in output
    assert "missing  SMAC maps" in output


def test_an_installed_game_and_its_maps_are_found(run_doctor, game_folder):
    (game_folder / "Versions/Base75689").mkdir(parents=True)
    (game_folder / "Maps/SMAC_Maps").mkdir(parents=True)
    (game_folder / "Maps/SMAC_Maps/3m.SC2Map").touch()
    output = run_doctor()
    assert "ok       StarCraft II" in output
    assert "ok       SMAC maps: 1 in" in output
    assert "missing  MOSMAC maps" in output


def test_the_models_and_the_gpu_are_reported(run_doctor):
    output = run_doctor()
    assert "flan-t5-small" in output
    assert "GPU" in output


def test_every_extra_of_the_package_is_checked():
    setup = configparser.ConfigParser()
    setup.read(Path(__file__).parents[2] / "setup.cfg")
    extras = set(setup["options.extras_require"]) - {"all", "dev"}
    assert extras <= {finding.name for finding in check_extras()}


@pytest.mark.parametrize("env_id", ["HierSMAC-v0", "HierMOSMAC-v0"])
def test_an_id_and_the_doctor_give_one_fix_for_the_wrong_smac(run_doctor, wrong_smac, env_id):
    with pytest.raises(hierwrap.HierwrapError, match=r"optimiser.*pip uninstall -y smac") as caught:
        gym.make(env_id)
    message = str(caught.value)
    assert "\n" not in message
    assert message.partition("Run: ")[2] in run_doctor()


def test_a_bare_folder_named_smac_is_no_installation(monkeypatch, tmp_path):
    (tmp_path / "smac").mkdir()
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, "smac", raising=False)
    assert smac_package().detail == "not installed"


def test_missing_java_gets_a_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    (java,) = check_java()
    assert "install" in java.fix


def test_a_missing_model_gets_a_command(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    for model in check_models():
        assert model.fix.startswith(f"hf download {model.name}")
