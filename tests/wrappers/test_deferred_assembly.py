"""The further worlds of a batch need no hierarchy."""

import numpy as np
import pytest

import hierwrap
from hierwrap.core.assembly import deferred_assembly
from hierwrap.core.errors import InputError
from hierwrap.wrappers.stack import stack
from tests.fakes import PARTS, RIGHT, Corridor, Corridors


class CountsResets(Corridor):
    resets = 0

    def reset(self, **arguments):
        self.resets += 1
        return super().reset(**arguments)


def distance(subgoal, obs, info):
    return obs - int(subgoal)


def single(planner="random"):
    return hierwrap.SubgoalWrapper(CountsResets(), planner, channel=distance, **PARTS)


def team(planner="random"):
    return hierwrap.ParallelSubgoalWrapper(Corridors("ab"), planner, channel=distance, **PARTS)


def play(batch):
    actions = np.full((batch.num_envs, len(batch.agents)), RIGHT)
    batch.reset(seed=0)
    steps = [batch.step(actions) for _ in range(20)]
    return [(obs["subgoal"].tolist(), reward.tolist()) for obs, reward, *_ in steps]


def test_only_the_first_world_of_a_batch_is_probed():
    first = single()
    with deferred_assembly():
        second = single()
    stack([first, second], device=None)
    assert (first.env.resets, second.env.resets) == (1, 0)


@pytest.mark.parametrize("make", [single, team])
def test_a_batch_plays_the_same_with_deferred_worlds(make):
    with deferred_assembly():
        others = [make(), make()]
    deferred = stack([make(), *others], device=None)
    assert play(deferred) == play(stack([make(), make(), make()], device=None))


@pytest.mark.parametrize("make", [single, team])
def test_a_deferred_wrapper_is_assembled_when_it_is_first_used(make):
    with deferred_assembly():
        env = make("no such planner")
    with pytest.raises(InputError, match="planner spec"):
        env.reset(seed=0)


@pytest.mark.parametrize("make", [single, team])
def test_after_the_block_a_wrong_argument_is_refused_at_once(make):
    with deferred_assembly():
        make()
    with pytest.raises(InputError, match="planner spec"):
        make("no such planner")
