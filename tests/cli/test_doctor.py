import sys

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.cli.main import main
from hierwrap.envs import installation
from hierwrap.registry import doctor


@pytest.fixture
def report(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("SC2PATH", str(tmp_path / "Star Craft"))

    def run():
        assert main(["doctor"]) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def wrong_smac(monkeypatch, tmp_path):
    (tmp_path / "smac").mkdir()
    (tmp_path / "smac" / "__init__.py").write_text("raise SystemExit('It was imported.')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "smac", raising=False)


def test_the_game_and_its_maps_are_reported_missing_and_then_found(report, tmp_path):
    text = report()
    assert "missing  StarCraft II" in text and "Run: export SC2PATH=" in text
    assert "missing  SMAC maps" in text and "flan-t5-small" in text and "GPU" in text
    for folder in ("Versions/Base75689", "Maps/SMAC_Maps"):
        (tmp_path / "Star Craft" / folder).mkdir(parents=True)
    (tmp_path / "Star Craft/Maps/SMAC_Maps/3m.SC2Map").touch()
    text = report()
    assert "ok       StarCraft II" in text and "ok       SMAC maps: 1 in" in text
    assert "missing  MOSMAC maps" in text


@pytest.mark.parametrize("env_id", ["HierSMAC-v0", "HierMOSMAC-v0"])
def test_the_wrong_smac_gets_the_same_line_from_an_id_and_the_doctor(report, wrong_smac, env_id):
    with pytest.raises(hierwrap.HierwrapError, match=r"optimiser.*pip uninstall -y smac") as caught:
        gym.make(env_id)
    assert "\n" not in str(caught.value)
    assert str(caught.value).partition("Run: ")[2] in report()


def test_a_bare_folder_named_smac_is_no_installation(monkeypatch, tmp_path):
    (tmp_path / "smac").mkdir()
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, "smac", raising=False)
    assert installation.smac_package().detail == "not installed"


def test_missing_java_and_a_missing_model_get_a_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert "install" in doctor.java().fix
    assert all(model.fix.startswith(f"hf download {model.name}") for model in doctor.models())
