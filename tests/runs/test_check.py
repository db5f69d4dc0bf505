"""``hierwrap check`` finds each mistake, notes each doubt, and is silent about a sound wrapper."""

import gymnasium as gym
import numpy as np
import pytest

import hierwrap
from hierwrap.cli.main import main
from hierwrap.policies.llm import LocalLLM
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.runs.checking import checker
from hierwrap.wrappers import batch
from tests.fakes import Corridor, Corridors
from tests.policies.llm.tiny import CONTEXT, tiny_model
from tests.runs.text.quests import ID as QUEST
from tests.runs.text.quests import register  # noqa: F401

ID = "Checked-v0"
PLACES = ["-1", "1"]
SOUND = {
    "describe": lambda obs, info: f"You are at {obs[0]:.0f}.",
    "options": lambda obs, info: PLACES,
    "progress": lambda subgoal, obs, info: -abs(obs[0] - int(subgoal)),
    "reached": lambda subgoal, obs, info: obs[0] == int(subgoal),
    "channel": lambda subgoal, obs, info: [int(subgoal)],
    "max_steps": 12,
}


class Unjudged(Corridor):
    def step(self, action):
        return *super().step(action)[:4], {}


class Endless(Corridor):
    def step(self, action):
        return np.float32([0]), 0.0, False, False, {"is_success": False}


class Unseeded(Corridor):
    def reset(self, **arguments):
        obs, info = super().reset(**arguments)
        return obs + np.float32(np.random.random() / 1000), info


class OldStep(Corridor):
    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        return obs, reward, terminated or truncated, info


class OldReset(Corridor):
    def reset(self, **arguments):
        return super().reset(**arguments)[0]


def misdeclared():
    env = Corridor()
    env.observation_space = gym.spaces.Box(-99, 99, (5,))
    return env


@pytest.fixture(autouse=True)
def _briefly(monkeypatch):
    monkeypatch.setattr(checker, "_STEPS_UNDER_RANDOM_SUBGOALS", 150)
    monkeypatch.setattr(batch, "ENDLESS_EPISODE", 2000)
    yield
    for registry in (ENVIRONMENTS, gym.registry):
        registry.pop(ID, None)


def register_corridor(env=Corridor, **changes):
    def make(planner="random"):
        return hierwrap.SubgoalWrapper(env(), planner, **SOUND | changes)

    hierwrap.register(ID, make)


def check(env=Corridor, planner="random", **changes):
    register_corridor(env, **changes)
    return hierwrap.check(ID, planner=planner, trial_seconds=0)


def test_a_sound_wrapper_has_no_mistake_and_no_note():
    report = check()
    assert (report.mistakes, report.notes) == ([], [])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"channel": lambda subgoal, obs, info: obs}, "ignores the subgoal"),
        ({"env": Endless, "max_steps": None}, "did not end within 2,000 steps"),
        ({"reached": lambda subgoal, obs, info: "yes"}, "reached"),
        ({"env": OldStep}, "Return (observation, reward, terminated, truncated, info)."),
        ({"env": OldReset}, "Return (observation, info)."),
        ({"env": misdeclared}, "does not fit its space, Box(-99.0, 99.0, (5,)"),
        ({"env": lambda: Corridor}, "Wrap an instance of it: Corridor()."),
        ({"env": lambda: "CartPole-v1"}, "Wrap what gymnasium.make gives"),
    ],
)
def test_a_mistake_is_found(changes, words):
    (mistake,) = check(**changes).mistakes
    assert words in mistake


def test_a_channel_that_ignores_free_text_is_found():
    replies = iter(PLACES * 999)
    report = check(
        planner=lambda prompt: next(replies),
        options=None,
        channel=lambda subgoal, obs, info: [0],
    )
    assert "ignores the subgoal" in report.mistakes[0]


@pytest.mark.parametrize("from_place", [0, 4])  # the model itself is never asked so far out
def test_a_prompt_that_is_too_long_is_found(from_place):
    def describe(obs, info):
        return "x" * (CONTEXT + 1 if abs(obs[0]) >= from_place else 1)

    register_corridor(describe=describe)
    report = hierwrap.check(ID, planner=f"hf:{tiny_model()}", decisions=1, trial_seconds=0)
    assert f"context holds {CONTEXT}" in report.mistakes[0]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"options": lambda obs, info: [*PLACES, "50"]},
            "never reached by an untrained executor: '50'.",
        ),
        ({"reached": lambda subgoal, obs, info: True, "progress": None}, "always held"),
        ({"progress": lambda subgoal, obs, info: abs(obs[0] - int(subgoal))}, "wrong way"),
        ({"describe": lambda obs, info: "A corridor."}, "never changed"),
        ({"env": Unjudged}, "No success signal"),
        ({"env": Unseeded}, "Two resets with one seed began differently"),
    ],
)
def test_a_doubt_is_noted_and_is_no_mistake(changes, words):
    report = check(**changes)
    assert [words in note for note in report.notes] == [True]
    assert report.mistakes == []


def test_a_normaliser_is_not_taken_for_an_ignored_seed():
    report = check(lambda: gym.wrappers.NormalizeObservation(Corridor()))
    assert report.mistakes == []
    assert not any("one seed" in note for note in report.notes)


def test_a_prompt_that_repeats_is_printed_once():
    text = str(check(describe=lambda obs, info: "A corridor."))
    assert text.count("A corridor.") == 1
    assert "prompt   as above" in text


def test_rejected_replies_are_shown_and_the_fallback_is_noted():
    report = check(planner=lambda prompt: "\x1b[2J")
    assert "reply    \\x1b[2J\n  rejected " in str(report)
    assert "the fallback decided" in report.notes[-1]


def test_a_models_choice_is_its_likeliest_option():
    shown = check(planner=f"hf:{tiny_model()}").decisions[0]
    assert max(shown.probabilities, key=shown.probabilities.get) == shown.decision.text
    assert sum(shown.probabilities.values()) == pytest.approx(1)


def test_probabilities_do_not_depend_on_how_many_options_share_a_pass():
    options = [str(number) for number in range(40)]
    many = LocalLLM(tiny_model()).option_probabilities("?", options)
    two = LocalLLM(tiny_model()).option_probabilities("?", [options[0], options[-1]])
    assert many[0] / many[-1] == pytest.approx(two[0] / two[1], rel=1e-3)


def test_the_command_prints_each_part_of_a_decision(capsys):
    register_corridor(max_steps=1, reached=None, progress=lambda subgoal, obs, info: 0.0)
    assert main(["check", ID, "--planner", "first", "--trial-seconds", "0"]) == 0
    assert capsys.readouterr().out.splitlines()[:9] == [
        "Episode 1, agent 0",
        "  prompt   You are at 0.",
        "           Available subgoals: -1; 1.",
        "           Name the next subgoal.",
        "  options  -1",
        "           1",
        "  choice   -1 (by first)",
        "  rewards  0 from the task, 0 from the subgoal",
        "  ended    after 1 step, as the episode was truncated",
    ]


def test_the_command_fails_on_a_mistake(capsys):
    register_corridor(channel=lambda subgoal, obs, info: [0])
    assert main(["check", ID]) == 1
    assert "Mistake: The channel ignores" in capsys.readouterr().out


def test_a_team_is_checked():
    def make(planner="random"):
        parts = SOUND | {"channel": lambda subgoal, obs, info: [0]}
        return hierwrap.ParallelSubgoalWrapper(Corridors(("a", "b")), planner, **parts)

    hierwrap.register(ID, make, team=True)
    report = hierwrap.check(ID)
    assert {shown.decision.agent for shown in report.decisions} == {0, 1}
    assert "ignores the subgoal" in report.mistakes[0]


def test_the_estimate_of_calls_is_that_of_the_run(tmp_path):
    register_corridor(reached=None, replan_every=4)
    keys = {"planner": lambda prompt: "1", "steps": 480, "worlds": 4, "episodes": 4}
    estimate = hierwrap.check(ID, **keys).estimate
    result = hierwrap.train(ID, tmp_path, pictures=False, **keys).result
    assert estimate.planner_calls == pytest.approx(result["planner"]["calls"], rel=0.1)


def test_a_text_environment_is_played_by_its_expert(register):  # noqa: F811
    register(max_score=3)
    report = hierwrap.check(QUEST, model=tiny_model(), planner_tokens=10**7)
    assert report.mistakes == []
    first = report.decisions[0].decision
    assert (first.text, first.steps, first.env_reward) == ("go", 3, 3)
    assert report.estimate.tokens > 10**7


def test_a_text_prompt_is_measured_by_the_model_to_be_trained(register, monkeypatch):  # noqa: F811
    register(max_score=3)
    monkeypatch.setattr(LocalLLM, "context_length", 10)
    assert "context holds 10" in hierwrap.check(QUEST, model=tiny_model()).mistakes[0]


def test_the_planner_of_the_evaluation_is_checked_too():
    register_corridor(describe=lambda obs, info: "x" * (CONTEXT + 1))
    report = hierwrap.check(ID, evaluation={"planner": f"hf:{tiny_model()}"})
    assert f"context holds {CONTEXT}" in report.mistakes[0]


def test_a_text_environment_needs_no_expert(register):  # noqa: F811
    register(expert=None)
    report = hierwrap.check(
        QUEST, planner=lambda prompt: "dig", model=tiny_model(), trial_seconds=0
    )
    assert report.decisions[0].decision.env_reward == 1
