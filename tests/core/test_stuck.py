"""Being stuck causes one new plan."""

import itertools

import pytest

import hierwrap
from tests.fakes import LEFT, RIGHT, STAY, WRAPPER_KINDS, Script, corridor


def in_a_pit(kind, every=None, stuck=lambda obs, info: obs[0] == -1):
    env = corridor(kind, Script("3", "9"), schedule=hierwrap.Schedule(every, stuck=stuck))
    env.reset()
    return env


def replans(env, actions):
    """Return the numbers of the steps after which the subgoal changed."""
    changes = [env.step(action)[4]["subgoal_changed"] for action in actions]
    return list(itertools.compress(itertools.count(1), changes))


@pytest.mark.parametrize("kind", WRAPPER_KINDS)
def test_staying_stuck_causes_one_replan(kind):
    assert replans(in_a_pit(kind), [LEFT] + [STAY] * 30) == [1]


def test_getting_stuck_again_causes_another():
    assert replans(in_a_pit("gymnasium"), [LEFT, STAY, RIGHT, LEFT, STAY]) == [1, 4]


def test_the_subgoal_of_a_stuck_agent_still_runs_out_of_steps():
    assert replans(in_a_pit("gymnasium", every=5), [LEFT] + [STAY] * 11) == [1, 6, 11]


def test_a_new_episode_forgets_that_the_agent_was_stuck():
    env = in_a_pit("gymnasium")
    env.step(LEFT)
    env.reset()
    assert replans(env, [LEFT]) == [1]


def test_stuck_must_answer_yes_or_no():
    env = in_a_pit("gymnasium", stuck=lambda obs, info: 0.25)
    with pytest.raises(hierwrap.HierwrapError, match=r"stuck gave 0\.25"):
        env.step(STAY)
