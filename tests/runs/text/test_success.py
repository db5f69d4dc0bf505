"""A user's text environment gets the right success rate, score and return, or none."""

import io
import json
import math

import gymnasium as gym
import pytest

from hierwrap.cli.main import main
from hierwrap.core.errors import InputError
from hierwrap.runs.text.datasets import build_dataset
from hierwrap.runs.text.episode_files import read_episodes
from tests.runs.text.quests import ID, PATH, play, register  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.filterwarnings("ignore:The result has no", "ignore:The expert did not")

FIRST = PATH[:1]
SPARSE = {"rewards": (0, 0, 1)}
COSTLY = {"rewards": (0, 0, 1), "cost": 0.01}


def is_finished(obs, info):
    return info["done"] == 3


def telling(key):
    return {"tell": lambda done: {key: done == 3}}


def scored(points, **others):
    return {"rewards": (0, 0, 0), "tell": lambda done: {"score": points[done], **others}}


ONLY_AT_THE_END = {"tell": lambda done: {"is_success": True} if done == 3 else {}}
CASES = {
    # name: the quest, register_text's keywords, the scripts, (success rate, score, mean return)
    "a return of 1 without an end": ({}, {}, [FIRST], (None, None, 1)),
    "a return of 1 and then a loss": ({}, {}, [[*FIRST, "quit"]], (None, None, 1)),
    "a return above 1": ({}, {}, [PATH], (None, None, 3)),
    "an end with a return of 1": (SPARSE, {}, [PATH, FIRST], (0.5, 50, 0.5)),
    "shares of 1": ({"rewards": (0.1, 0.2, 0.7)}, {}, [PATH, FIRST], (0.5, 55, 0.55)),
    "a win worth less than 1": ({"rewards": (0, 0, 0.9)}, {}, [PATH], (None, None, 0.9)),
    "max_score": ({}, {"max_score": 3}, [PATH, FIRST], (0.5, 66.5, 2)),
    "too small a max_score": ({}, {"max_score": 2}, [PATH], (None, None, 3)),
    "success=": ({}, {"success": is_finished}, [PATH, FIRST], (0.5, None, 2)),
    "success= and max_score": ({}, {"success": is_finished, "max_score": 3}, [FIRST], (0, 33, 1)),
    "is_success": (telling("is_success"), {}, [PATH, FIRST], (0.5, None, 2)),
    "success": (telling("success"), {}, [PATH, FIRST], (0.5, None, 2)),
    "won": (telling("won"), {}, [PATH, FIRST], (0.5, None, 2)),
    "is_success only at the end": (ONLY_AT_THE_END, {}, [PATH, FIRST], (0.5, None, 2)),
    "step costs": (COSTLY, {}, [PATH], (None, None, 0.97)),
    "step costs and max_score": (COSTLY, {"max_score": 1}, [PATH], (None, None, 0.97)),
    "step costs and success=": (COSTLY, {"success": is_finished}, [PATH], (1, None, 0.97)),
    "a score out of 100": (scored([0, 30, 60, 100]), {}, [PATH, FIRST], (0.5, 65, 0)),
    "a score out of 1": (scored([0, 0.3, 0.6, 1]), {}, [FIRST], (None, None, 0)),
    "a score out of 30": (scored([0, 10, 20, 30]), {}, [PATH], (None, None, 0)),
    "a score out of 350": (scored([0, 120, 200, 350]), {}, [FIRST], (None, None, 0)),
    "max_score in the info": (scored([0, 1, 2, 4], max_score=4), {}, [PATH, FIRST], (0.5, 62.5, 0)),
}


@pytest.mark.parametrize(("quest", "scoring", "scripts", "figures"), CASES.values(), ids=CASES)
def test_a_figure_is_right_or_there_is_none(register, quest, scoring, scripts, figures):
    register(quest, **scoring)
    result = play(*scripts)
    assert (result.success_rate, result.score, result.mean_return) == pytest.approx(figures)


def test_a_missing_figure_is_explained(register):
    register()
    with pytest.warns(UserWarning, match="no score and no success rate"):
        result = play(FIRST)
    assert "reached a return of 1 and was not won" in result.details["unmeasured"]


@pytest.mark.parametrize("given_to", ["register_text", "gym.make"])
def test_success_means_the_same_wherever_it_is_given(register, given_to):
    scoring = {"success": lambda obs, info: info["done"] == 2}
    register(SPARSE, **(scoring if given_to == "register_text" else {}))
    env = gym.make(ID, **(scoring if given_to == "gym.make" else {}))
    env.reset(seed=0)
    infos = [env.step(action)[4] for action in PATH]
    outcomes = [(info["is_success"], info["score"] == 100) for info in infos]
    assert outcomes == [(False, False), (True, True), (False, False)]


@pytest.mark.parametrize(
    "quest",
    [
        {"rewards": (0, math.nan, 1)},
        scored([0, 10, math.nan, 100]),
        {"tell": lambda done: {"won": math.nan if done == 2 else False}},
    ],
)
def test_nan_is_an_error_that_names_the_step(register, quest):
    register(quest)
    with pytest.raises(InputError, match="step 2"):
        play(PATH)


@pytest.mark.parametrize(
    "scoring", [{"max_score": 0}, {"max_score": math.inf}, {"success": lambda info: True}]
)
def test_bad_scoring_is_refused_at_registration(register, scoring):
    with pytest.raises(InputError, match=next(iter(scoring))):
        register(**scoring)


def test_no_dataset_is_built_when_nothing_tells_that_the_expert_won(register, tmp_path):
    register()
    with pytest.raises(InputError, match=r"Nothing tells.*max_score="):
        build_dataset(tmp_path, variations=1, env_id=ID)


def test_the_expert_reads_the_score_on_its_own_scale(register, tmp_path):
    register(scored([0, 1, 2, 3]), lambda obs, info: ("go", PATH[info["score"]]), max_score=3)
    build_dataset(tmp_path, variations=1, noisy=0, failing=0, env_id=ID)
    (demo,) = read_episodes(tmp_path / "episodes.jsonl")
    assert [step.score for step in demo.steps] == [33, 67, 100]


def test_an_episode_that_was_stored_with_a_guessed_score_is_judged_again(register, tmp_path):
    register()
    play(FIRST, out=tmp_path)
    path = tmp_path / "episodes.jsonl"
    record = json.loads(path.read_text())
    del record["verdict"]
    record["steps"] = [step | {"score": 100} for step in record["steps"]]
    path.write_text(json.dumps(record) + "\n")
    assert play(FIRST, out=tmp_path).success_rate is None


def test_play_does_not_call_an_unknown_ending_a_failure(register, monkeypatch, capsys):
    register()
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(PATH)))
    main(["play", ID])
    assert capsys.readouterr().out.endswith("does not say whether it was solved.\n")
