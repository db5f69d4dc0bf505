"""One registration carries a benchmark's extra, text task and check, and takes keys in any case."""

import sys

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.cli.main import main
from hierwrap.core.errors import InputError, MissingDependencyError
from hierwrap.envs.installation import Extra, Finding
from hierwrap.registry.environments import ENVIRONMENTS, find
from hierwrap.registry.text_tasks import find_text_task
from tests.fakes import PARTS, Corridor

ID = "HierMaze-v0"
INSTALL = "pip install ./maze"
MISSING_EXTRA = Extra("maze", ["absent_maze_engine"], INSTALL)
OUTSIDE_BENCHMARK = f"""
import hierwrap
from hierwrap.envs.installation import Extra, Finding

def check():
    return [Finding("Mazes", "none", "maze --fetch")]

hierwrap.register({ID!r}, "maze:make", extra={MISSING_EXTRA!r}, doctor=check)
"""


@pytest.fixture(autouse=True)
def forget_the_id():
    yield
    ENVIRONMENTS.pop(ID, None)
    gym.registry.pop(ID, None)
    sys.modules.pop("outside_benchmark", None)


def make_maze():
    import absent_maze_engine

    return absent_maze_engine.make()


def test_the_doctor_checks_a_benchmark_from_outside(tmp_path, monkeypatch, capsys):
    (tmp_path / "outside_benchmark.py").write_text(OUTSIDE_BENCHMARK)
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["doctor", "--import", "outside_benchmark"]) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert f"missing maze: lacks absent_maze_engine Run: {INSTALL}" in output
    assert f"For {ID} missing Mazes: none Run: maze --fetch" in output


def test_a_check_that_needs_the_missing_extra_asks_for_it(capsys):
    hierwrap.register(ID, make_maze, extra=MISSING_EXTRA, doctor="absent_maze_engine:check")
    assert main(["doctor"]) == 0
    assert "cannot be looked for without the maze extra" in capsys.readouterr().out


def test_the_list_gives_the_command_for_a_missing_extra(capsys):
    hierwrap.register(ID, make_maze, summary="a maze", extra=MISSING_EXTRA)
    main(["list"])
    assert f"a maze (needs: {INSTALL})" in capsys.readouterr().out


@pytest.mark.parametrize("entry_point", [make_maze, "absent_maze_engine:make"])
def test_making_an_id_gives_the_command_for_its_missing_extra(entry_point):
    hierwrap.register(ID, entry_point, extra=MISSING_EXTRA)
    with pytest.raises(MissingDependencyError, match=f"Run: {INSTALL}"):
        gym.make(ID)


def test_a_spec_from_json_brings_its_extra_to_a_process_without_the_id():
    hierwrap.register(ID, "absent_maze_engine:make", extra=MISSING_EXTRA)
    spec = gym.spec(ID).from_json(gym.spec(ID).to_json())
    del ENVIRONMENTS[ID]
    with pytest.raises(MissingDependencyError, match=f"Run: {INSTALL}"):
        gym.make(spec)


def test_the_text_task_comes_from_the_registration():
    hierwrap.register(ID, make_maze, text_task=lambda prompt="default": f"task with {prompt}")
    assert find_text_task(ID) == "task with default"
    assert find_text_task(ID, "short") == "task with short"


def test_an_id_without_a_text_task_is_refused():
    hierwrap.register(ID, make_maze)
    with pytest.raises(InputError, match="register_text"):
        find_text_task(ID)


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("extra", "maze"),
        ("extra", Extra("maze", "one_module")),
        ("doctor", [Finding("Mazes", "none")]),
        ("text_task", 3),
    ],
)
def test_a_keyword_of_the_wrong_type_is_refused(keyword, value):
    with pytest.raises(InputError, match=f"{keyword} must be"):
        hierwrap.register(ID, make_maze, **{keyword: value})


def received_arguments(**typed):
    """Return what reaches a constructor that the entry point's signature does not reveal."""
    received = {}

    def check_physics(gravity=0):
        pass

    def construct(N=0, k=0, max_cycles=0, prices=None, physics=None):
        check_physics(**(physics or {}))

    def entry_point(**arguments):
        construct(**arguments)
        received.update(arguments)
        return hierwrap.SubgoalWrapper(Corridor(), "random", **PARTS)

    hierwrap.register(ID, entry_point)
    find(ID).create(**typed)
    return received


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ({"N": 5}, {"N": 5}),
        ({"K": 5}, {"k": 5}),
        ({"N": 5, "MAX_CYCLES": 3}, {"N": 5, "max_cycles": 3}),
        ({"Physics": {"Gravity": 9}}, {"physics": {"gravity": 9}}),
    ],
)
def test_an_undeclared_argument_is_tried_as_typed_and_then_in_lower_case(typed, expected):
    assert received_arguments(**typed) == expected


def test_the_keys_of_a_table_of_data_keep_their_case():
    received = received_arguments(Max_Cycles=3, prices={"Gold": 2}, physics={"Gravity": 9})
    assert received["prices"] == {"Gold": 2}


def test_an_unknown_argument_is_reported_as_typed():
    with pytest.raises(TypeError, match="'Max_Circles'"):
        received_arguments(Max_Circles=3)
