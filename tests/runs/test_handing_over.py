"""A run records the code that it needs, and plays the same after an export or from the Hub."""

import json
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.cli.main import main
from hierwrap.core.questions import Question
from hierwrap.policies.planners.controls import write_table
from hierwrap.registry.environments import ENVIRONMENTS
from tests.hub import mock_hub

ID = "Kiosk-v0"
KIOSK = f"""
import gymnasium as gym
import hierwrap
from kiosk_parts.shelves import SHELVES

def make(planner="first"):
    return hierwrap.SubgoalWrapper(
        gym.make("CartPole-v1"),
        planner,
        describe=lambda obs, info: "Go.",
        options=lambda obs, info: SHELVES,
        channel=hierwrap.OneHotChannel(SHELVES),
    )

hierwrap.register("{ID}", make)
"""
FILES = {
    "kiosk.py": KIOSK,
    "kiosk_parts/__init__.py": "",
    "kiosk_parts/shelves.py": "from .keys import KEY\nSHELVES = ['A', 'B']",
    "kiosk_parts/keys.py": "KEY = 'hunter2'",
    "unused.py": "",
}
PROMPT = "Go.\nAvailable subgoals: A; B.\nName the next subgoal."
TRAIN = ["train", ID, "--import=kiosk.py", "--steps=64", "--episodes=4", "--set=worlds=2"]


def forget_the_module():
    """Leave this process as if it had never imported the user's code."""
    for name in [name for name in sys.modules if name.startswith("kiosk")]:
        del sys.modules[name]
    ENVIRONMENTS.pop(ID, None)
    gym.registry.pop(ID, None)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The author's folder, with a run under a stored planner that lies outside the run."""
    home = tmp_path_factory.mktemp("author")
    for name, text in FILES.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)
    write_table(home / "mine", {Question(PROMPT, ("A", "B")): "B"})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setattr(sys, "path", list(sys.path))
        assert main([*TRAIN, "--planner=table:mine", "--set=pictures=false", "--out=run"]) == 0
    forget_the_module()
    return home


@pytest.fixture(autouse=True)
def home(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "author"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    forget_the_module()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with mock_hub(monkeypatch, tmp_path / "cache") as repositories:
        yield repositories


def files_in(folder):
    paths = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix() for path in paths}


def figures(result):
    return result["mean_return"], result["choices"], result["planner"]["fingerprint"]


def stored_figures(trained):
    return figures(json.loads((trained / "run/result.json").read_text()))


def move_out(tmp_path, monkeypatch):
    """Go to another folder, and remove the author's."""
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("author")


def test_a_run_copies_the_files_that_it_imports_and_no_others():
    assert files_in("run/source") == FILES.keys() - {"unused.py"}


def test_a_run_records_its_module_and_the_versions():
    record = json.loads(Path("run/code.json").read_text())
    assert record["needs"] == [{"kind": "id", "name": ID, "module": "kiosk.py"}]
    assert record["packages"]["gymnasium"] == gym.__version__


@pytest.mark.parametrize("command", [["eval", "run"], ["train", "run/config.toml", "--resume"]])
def test_an_error_names_the_missing_import_and_nothing_is_imported(command, capsys):
    assert main(command) == 2
    assert "Add --import kiosk.py," in capsys.readouterr().err
    assert ID not in ENVIRONMENTS


def test_an_error_names_the_import_of_a_planner(capsys):
    Path("kiosk_oracle.py").write_text(
        "import hierwrap\nhierwrap.register_planner('seer', 'A'.format)"
    )
    main([*TRAIN, "--import=kiosk_oracle", "--planner=seer", "--set=pictures=false", "--out=b"])
    del hierwrap.core.specs.SPECS["seer"]
    assert main(["eval", "b"]) == 2
    assert "needs the planner 'seer', which is not registered. Add --import kiosk_oracle.py" in (
        capsys.readouterr().err
    )


def test_an_export_plays_the_same_elsewhere_from_its_source(trained, tmp_path, monkeypatch, capsys):
    assert main(["export", "run", "--out", "../gift", "--with-source"]) == 0
    move_out(tmp_path, monkeypatch)
    capsys.readouterr()
    assert main(["eval", "gift", "--import", "gift/source/kiosk.py", "--json"]) == 0
    assert figures(json.loads(capsys.readouterr().out)) == stored_figures(trained)


@pytest.mark.parametrize(("text", "warnings"), [('"Go."  # reworded', 0), ('"Stop."', 1)])
def test_an_evaluation_tells_if_the_code_is_not_that_of_training(text, warnings, recwarn):
    Path("kiosk.py").write_text(KIOSK.replace('"Go.",', f"({text}\n),"))
    assert main(["eval", "run", "--import=kiosk.py", "--planner=first"]) == 0
    assert sum("trained with other code" in str(each.message) for each in recwarn) == warnings


def test_a_list_that_training_fills_is_not_taken_for_an_edit(recwarn):
    logged = "gym.wrappers.TransformReward(gym.make('CartPole-v1'), noting_in(REWARDS))"
    helper = "REWARDS = []\ndef noting_in(rows):\n    return lambda r: rows.append(r) or r\n"
    Path("kiosk.py").write_text(helper + KIOSK.replace('gym.make("CartPole-v1")', logged))
    assert main([*TRAIN, "--set=pictures=false", "--out=logged"]) == 0
    assert main(["eval", "logged"]) == 0
    assert not any("trained with other code" in str(each.message) for each in recwarn)


@pytest.mark.parametrize("name", ["run/typo", "mine/typo-v0"])
def test_a_mistyped_run_folder_is_said_to_be_missing(name, capsys):
    assert main(["eval", name]) == 2
    assert f"There is no run folder or file {name}." in capsys.readouterr().err


def test_an_export_leaves_out_source_checkpoints_and_strange_files():
    for name in ["checkpoint.safetensors", ".env", "notes.txt", "planner/checkpoint.safetensors"]:
        Path("run", name).parent.mkdir(exist_ok=True)
        Path("run", name).write_text("hunter2")
    assert main(["export", "run", "--out", "gift"]) == 0
    assert not [name for name in files_in("gift") if b"hunter2" in Path("gift", name).read_bytes()]
    assert "    hierwrap eval gift --import kiosk.py\n" in Path("gift/README.md").read_text()


def test_a_planner_that_has_changed_since_is_not_exported_beside_the_old_figures(capsys):
    write_table(Path("mine"), {Question(PROMPT, ("A", "B")): "A"})
    assert main(["export", "run", "--out", "gift"]) == 2
    assert "mine has changed" in capsys.readouterr().err


def test_a_config_with_a_secret_is_not_exported():
    config = Path("run/config.toml")
    config.write_text(config.read_text().replace("table:mine", "openai:m?api_key=hunter2"))
    assert main(["export", "run", "--out", "gift"]) == 2


def test_an_export_never_writes_over_a_folder():
    assert main(["export", "run", "--out", "mine"]) == 2
    assert files_in("mine") == {"table.json"}


def test_an_unfinished_run_is_not_exported():
    Path("run/result.json").unlink()
    assert main(["export", "run", "--out", "gift"]) == 2
    assert not Path("gift").exists()


def test_a_pushed_run_is_private_and_loads_by_its_id(hub, trained, tmp_path, monkeypatch):
    assert main(["export", "run", "--push", "team/kiosk"]) == 0
    assert hub["team/kiosk"]["private"]
    assert not [name for name in hub["team/kiosk"]["files"] if name.endswith(".py")]
    main(["doctor", "--import", "kiosk.py"])
    move_out(tmp_path, monkeypatch)
    assert figures(hierwrap.evaluate(hierwrap.load("team/kiosk"))) == stored_figures(trained)


def test_code_from_the_hub_is_not_run(hub, capsys):
    main(["export", "run", "--push", "team/kiosk", "--with-source", "--public"])
    assert main(["eval", "team/kiosk@main"]) == 2
    assert "Read it first" in capsys.readouterr().err
    assert ID not in ENVIRONMENTS


@pytest.mark.parametrize(
    "repository", [{"private": False, "files": {}}, {"private": True, "files": {"a.txt": b"a"}}]
)
def test_a_repository_that_is_public_or_in_use_is_left_alone(hub, repository):
    hub["team/kiosk"] = {**repository, "files": dict(repository["files"])}
    assert main(["export", "run", "--push", "team/kiosk"]) == 2
    assert hub["team/kiosk"] == repository


def test_a_run_from_the_hub_may_not_name_a_server(hub):
    config = b'planner = "openai:m?BASE_URL=http://127.0.0.1:1/v1"'
    hub["team/kiosk"] = {"private": False, "files": {"config.toml": config}}
    with pytest.raises(hierwrap.HierwrapError, match="OPENAI_API_KEY"):
        hierwrap.load("team/kiosk")


def test_a_misspelt_path_is_not_looked_up_on_the_hub(hub):
    hub["mine/run"] = {"private": False, "files": {"config.toml": b""}}
    with pytest.raises(hierwrap.HierwrapError, match=r"it does not exist"):
        hierwrap.load("mine/run")


def test_an_unknown_hub_id_is_a_clear_error(hub):
    with pytest.raises(hierwrap.HierwrapError, match="did not supply"):
        hierwrap.load("team/nothing")
