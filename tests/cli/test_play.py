import io

import pytest

from hierwrap.cli.main import main

PLAY = ["play", "HierScienceWorld-v0", "--planner", "rule", "--variation", "1"]


def test_a_person_plays_under_subgoals(monkeypatch, capsys):
    typed = ["x" * 600, "open door to hallway\r", "go to hallway", "focus on air", "never read"]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(typed)))
    assert main([*PLAY, "--set", "task=find-plant"]) == 0
    shown = capsys.readouterr().out
    assert shown.startswith("Your task is to find a(n) plant")
    assert "[score 0; subgoal from rule: go to hallway]" in shown
    assert "at most 500 characters" in shown
    assert "[subgoal reached; " in shown
    assert shown.endswith("[score -100]\nFailed.\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["play", "HierNavigation-v0"], "does not take text"),
        (["play", "ScienceWorld"], "Did you mean 'HierScienceWorld-v0'"),
        ([*PLAY, "--set", "actions=discrete"], "does not take text"),
        ([*PLAY, "--set", "boil"], "KEY=VALUE"),
    ],
)
def test_bad_arguments_get_one_line(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
