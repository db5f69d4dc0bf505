"""Subgoal rewards cannot be farmed by rewording, and are not withheld from a real repeat."""

import itertools
import re
import threading

import gymnasium as gym
import numpy as np
import pytest
import torch

import hierwrap
from hierwrap.core.rewording import MAX_COMPARED
from tests.fakes import LEFT, RIGHT, STAY, WRAPPER_KINDS, Corridor, Script, corridor

LAPS = [RIGHT, LEFT] * 50


def target(subgoal):
    return int(re.search(r"-?\d+", subgoal)[0])


def reached(subgoal, obs, info):
    return obs[0] == target(subgoal)


def progress(subgoal, obs, info):
    return -abs(float(obs[0]) - target(subgoal))


def free_text(planner, kind="gymnasium", **functions):
    defaults = {"options": None, "progress": progress, "reached": reached}
    return corridor(kind, planner, **defaults | functions)


def rewards(env, actions):
    env.reset(seed=0)
    return [float(env.step(action)[4]["subgoal_reward"]) for action in actions]


class Rephraser:
    """A language model that names its targets in turn, and never twice in the same words."""

    def __init__(self, *targets):
        self.targets = itertools.cycle(targets)
        self.words = map("".join, itertools.product("abcdefgh", repeat=5))

    def __call__(self, prompt):
        return f"walk to {next(self.targets)} {next(self.words)}"


def in_turn(*wordings):
    return Script(*[wording.format(place) for wording in wordings for place in (1, 0)])


MODELS = {
    "one wording": lambda: in_turn("go to {}"),
    "case": lambda: in_turn("go to {}", "Go to {}", "GO TO {}"),
    "punctuation": lambda: in_turn("go to {}", "go to: {}", "go, to {}!"),
    "paraphrase": lambda: in_turn("go to {}", "stand on cell {}", "{} is the place to be"),
    "always fresh": lambda: Rephraser(1, 0),
}


@pytest.mark.parametrize("kind", WRAPPER_KINDS)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("functions", "total"), [({"progress": None}, 2), ({"reached": None}, 2), ({}, 4)]
)
def test_rewording_earns_what_one_wording_earns(kind, model, functions, total):
    env = free_text(MODELS[model](), kind, replan_every=1, **functions)
    assert sum(rewards(env, LAPS[:20])) == total


class OnTheClock(hierwrap.Schedule):
    """Ignores that a subgoal is reached, so that two runs get their targets at the same steps."""

    def endings(self, scene, ages, reached, declared):
        return super().endings(scene, ages, declared, declared)


@pytest.mark.parametrize("seed", range(40))
def test_any_walk_earns_the_same_under_fresh_wordings_as_under_options(seed):
    def weighted(subgoal, obs, info):  # so that no two targets ever have the same progress
        return progress(subgoal, obs, info) * np.sqrt(5.1 + target(subgoal))

    rng = np.random.default_rng(seed)
    targets = rng.integers(-3, 3, size=30).tolist()
    actions = []
    for place, move in zip(itertools.count(), rng.integers(3, size=80)):
        is_at_edge = abs(sum(actions) - place + move - 1) > 4
        actions.append(STAY if is_at_edge else int(move))
    shared = {"progress": weighted, "schedule": OnTheClock(int(rng.integers(1, 6)))}
    listed = free_text(
        Script(*map(str, targets)), options=lambda *_: map(str, range(-3, 3)), **shared
    )
    reworded = free_text(Rephraser(*targets), **shared)
    assert rewards(reworded, actions) == pytest.approx(rewards(listed, actions))


def test_progress_that_depends_on_the_words_cannot_be_farmed():
    def similarity(subgoal, obs, info):
        return progress(subgoal, obs, info) * (1 + sum(map(ord, subgoal)) / 1000)

    few, many = (
        sum(rewards(free_text(Rephraser(1, 0), progress=similarity), LAPS[:steps]))
        for steps in (2, 100)
    )
    assert many == pytest.approx(few)


def test_functions_that_read_the_environment_itself_cannot_be_farmed():
    flat = Corridor()
    env = hierwrap.SubgoalWrapper(
        flat,
        Rephraser(1, 0),
        describe=lambda obs, info: "",
        progress=lambda subgoal, obs, info: -abs(flat.place - target(subgoal)),
        reached=lambda subgoal, obs, info: flat.place == target(subgoal),
    )
    assert sum(rewards(env, LAPS)) == 4


def test_an_environment_that_reuses_its_observation_cannot_be_farmed():
    buffer = np.zeros(1, np.float32)

    class Reusing(gym.Wrapper):
        def step(self, action):
            buffer[:], *outcome, info = self.env.step(action)
            return buffer, *outcome, info | {"lock": threading.Lock()}

    env = hierwrap.SubgoalWrapper(
        Reusing(Corridor()), Rephraser(1, 0), describe=lambda obs, info: "", reached=reached
    )
    assert sum(rewards(env, LAPS)) == 2


def test_a_planner_object_cannot_reword_its_way_round_the_options():
    class Wordy:
        model = Rephraser(1, 0)

        def plan(self, situations):
            return [self.model("")]

    assert sum(rewards(free_text(Wordy(), options=lambda *_: ["0", "1"]), LAPS)) == 4


def test_a_meaning_that_repeats_the_words_cannot_be_farmed():
    env = free_text(Rephraser(1, 0), meaning=lambda subgoal, obs, info: subgoal)
    assert sum(rewards(env, LAPS)) == 4


def test_different_subgoals_along_the_same_way_are_all_rewarded():
    env = free_text(Script("go to 2", "go to -2", "go to 3"))
    assert sum(rewards(env, [RIGHT] * 2 + [LEFT] * 4 + [RIGHT] * 5)) == 3 + 5 + 6


def test_a_harder_subgoal_in_the_same_place_is_rewarded():
    def with_key(subgoal, obs, info):
        return reached(subgoal, obs, info) and ("key" not in subgoal or info["steps"] >= 2)

    class Counting(gym.Wrapper):
        steps = 0

        def step(self, action):
            self.steps += 1
            return *self.env.step(action)[:4], {"steps": self.steps}

    model = Script("go to 1", "go to 0", "bring the key to 1")
    env = hierwrap.SubgoalWrapper(
        Counting(Corridor()), model, describe=lambda obs, info: "", reached=with_key
    )
    assert rewards(env, [RIGHT, LEFT, RIGHT]) == [1, 1, 1]


def test_a_step_costs_a_bounded_number_of_calls():
    calls = []

    def counted(subgoal, obs, info):
        calls.append(subgoal)
        return obs[0] == -int(subgoal[5:])

    steps = MAX_COMPARED + 40
    model = Script(*[f"cell {n}" for n in range(1, steps + 3)])
    env = free_text(model, progress=None, reached=counted)
    assert sum(rewards(env, [LEFT] * steps)) == steps
    calls.clear()
    env.step(LEFT)
    assert len(calls) <= 2 * MAX_COMPARED + 2


class Forest(gym.Env):
    """Action 1 collects wood."""

    observation_space = gym.spaces.Discrete(99)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.wood = 0
        return 0, {"collected": False}

    def step(self, action):
        self.wood += action
        return self.wood, 0.0, False, False, {"collected": action == 1}


def forest(model, **functions):
    defaults = {
        "describe": lambda obs, info: "",
        "reached": lambda subgoal, obs, info: info["collected"],
        "meaning": lambda subgoal, obs, info: ("wood", obs),
    }
    return hierwrap.SubgoalWrapper(Forest(), model, **defaults | functions)


@pytest.mark.parametrize("options", [None, lambda obs, info: ["collect wood"]])
def test_each_new_meaning_is_rewarded(options):
    actions = [1, 0, 1, 1, 1, 0]
    assert rewards(forest(Script("collect wood"), options=options), actions) == actions


def test_each_repeat_of_an_event_ends_its_subgoal():
    model = Script("collect wood")
    rewards(forest(model), [1, 1, 1])
    assert len(model.prompts) == 4


def test_an_old_meaning_is_not_rewarded_again():
    env = forest(Script("collect wood"), meaning=lambda subgoal, obs, info: min(obs, 2))
    assert rewards(env, [1, 0, 1, 1]) == [1, 0, 1, 0]


@pytest.mark.parametrize("answer", [3.0, 0.5, 2, -1, "no", None, np.float32(3), [True, False]])
def test_reached_must_answer_yes_or_no(answer):
    with pytest.raises(hierwrap.HierwrapError, match=r"reached gave .* Return True or False"):
        free_text(Script("3"), reached=lambda *_: answer).reset()


@pytest.mark.parametrize("convert", [int, np.bool_, torch.tensor, lambda flag: np.array([flag])])
def test_reached_may_answer_in_any_boolean_type(convert):
    env = free_text(Script("1"), progress=None, reached=lambda *view: convert(bool(reached(*view))))
    assert rewards(env, [STAY, RIGHT]) == [0, 1]
