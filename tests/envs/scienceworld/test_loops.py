"""An executor that loops gets one new plan for each loop."""

import gymnasium as gym
import pytest

from hierwrap.envs.scienceworld.memory import Memory
from tests.fakes import Script


def steps_that_reveal_a_loop(actions):
    memory = Memory("")
    found = []
    for number, action in enumerate(actions, 1):
        memory = memory.after(action, "No known action matches that input.")
        if memory.in_new_loop:
            found.append(number)
    return found


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        ("aaaaaaaaaaaa", [3]),
        ("abacadaeafag", [5]),
        ("aaabbb", [3, 6]),
        ("aaabcdefghiaaa", [3, 14]),
    ],
)
def test_each_loop_is_revealed_once(actions, expected):
    assert steps_that_reveal_a_loop(actions) == expected


@pytest.mark.parametrize("loop", [["fly"], ["fly", "swim"]])
def test_a_looping_executor_costs_one_planner_call(world, loop):
    model = Script("go to foundry")
    env = gym.make("HierScienceWorld-v0", planner=model, replan_every=None)
    env.unwrapped._simulator = world.simulator
    env.reset(seed=0, options={"task": "find-plant", "variation": 1})
    for action in loop * 12:
        env.step(action)
    assert len(model.prompts) == 2
