"""A dataset's folder is never resumed with other inputs."""

import json

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.cli.main import main
from hierwrap.core.errors import InputError
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.runs.text.datasets import build_dataset

ID = "Door-v0"


class Door(gym.Env):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return "Open the door.", {}

    def step(self, action):
        return "It opens.", 1.0, True, False, {}


def pushes(obs, info):
    return "open", "push"


def pulls(obs, info):
    return "open", "pull"


def forget():
    for registry in (ENVIRONMENTS, gym.registry):
        registry.pop(ID, None)


@pytest.fixture
def build(tmp_path):
    def build(expert, max_steps=3, **arguments):
        forget()
        hierwrap.register_text(ID, Door, expert, max_steps=max_steps)
        return build_dataset(tmp_path, variations=2, env_id=ID, **arguments)

    yield build
    forget()


def test_the_same_code_resumes(build):
    assert build(pushes) == build(pushes)


@pytest.mark.parametrize("change", [{"expert": pulls}, {"expert": pushes, "max_steps": 9}])
def test_another_expert_or_limit_is_refused(build, change):
    build(pushes)
    with pytest.raises(InputError, match="a change to the environment or its expert"):
        build(**change)


def test_a_folder_that_stores_no_digests_resumes(build, tmp_path):
    counts = build(pushes)
    settings = json.loads((tmp_path / "settings.json").read_text())
    del settings["inputs"]
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    assert build(pushes) == counts


def test_a_folder_in_which_nothing_was_played_takes_the_corrected_expert(build):
    with pytest.raises(InputError, match="has no expert"):
        build(None)
    assert build(pushes)["episodes"]["expert"] == 2


def test_a_cutter_names_the_subgoals_in_place_of_an_expert(build):
    assert build(pushes, llm=lambda prompt: "1: enter")["subgoal_sources"] == {"llm": 6}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--drop-test-data", "would do nothing"),
        ("--env HierTextCraft-v0 --tasks held-out-depth-2", "has no train variations"),
    ],
)
def test_a_flag_that_a_build_cannot_use_is_refused(flags, message, tmp_path, capsys):
    main(["data", "--out", str(tmp_path), *flags.split()])
    assert message in capsys.readouterr().err
