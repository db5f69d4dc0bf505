"""The parts of the tuning method ``event-values``. ``test_hindsight.py`` trains with it."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hierwrap
from hierwrap.core.decisions import Decision
from hierwrap.core.prompt_features import CLAUSE_FEATURES, clause_features
from hierwrap.policies.planners.decision_replay import DecisionReplay, Outcomes
from hierwrap.policies.planners.event_values import Estimates, EventValueLearner, event_losses
from hierwrap.policies.planners.learner import PlannerSetup
from hierwrap.policies.planners.novelty import Rarity
from hierwrap.policies.planners.settings import TuningSettings


def test_the_loss_is_the_one_worked_out_on_paper():
    estimates = Estimates(
        chance_logits=torch.zeros(1, 3),
        gains=torch.tensor([[100.0, 1, 100]]),
        values=torch.tensor([2.0]),
        drifts=torch.tensor([-0.5]),
    )
    outcomes = Outcomes(*[None] * 8)._replace(
        asked=torch.tensor([[1.0, 0, 0]]),
        happened=torch.tensor([[0.0, 1, 0]]),
        steps=torch.tensor([1.0]),
    )
    loss = event_losses(estimates, outcomes, torch.tensor([5.0]), bonuses=torch.tensor([0.5]))
    assert loss.item() == pytest.approx(3**2 + (3.5 - 0.5) ** 2 + 2.02 * math.log(2))


def test_a_rare_event_is_replayed_more_than_its_share():
    replay = DecisionReplay()
    blank = np.zeros(CLAUSE_FEATURES)
    rest = {"prompt": blank, "next_prompt": blank, "reward": 0, "steps": 1, "goes_on": True}
    for event in [0] * 999 + [1]:
        replay.add(asked=None, earlier_by_event={event: 0}, **rest)
    np.random.seed(0)
    (outcomes,) = replay.batches(count=1, size=1600, events=2)
    assert outcomes.happened[:, 1].sum() == pytest.approx(50, abs=15)


def test_only_a_first_occurrence_earns_the_bonus_for_rarity():
    rarity = Rarity()
    for episode in range(100):
        if episode < 24:
            rarity.count("agent", "iron")
        rarity.end_episode("agent")
    earlier = torch.tensor([[rarity.count("agent", "iron")] for _ in range(2)])
    first, repeat = Rarity.bonuses(rarity.rates(["iron"]), torch.ones(2, 1), earlier)
    assert first.tolist() == pytest.approx([0.5, 0])
    assert repeat.tolist() == pytest.approx([0.1, 0.08])


@given(st.lists(st.text(st.characters(exclude_characters="\n")), max_size=4))
def test_the_order_of_a_prompts_lines_does_not_matter(lines):
    forward = clause_features("\n".join(lines))
    assert np.array_equal(forward, clause_features("\n".join(reversed(lines))))


def test_the_features_that_stored_planners_read_do_not_change():
    assert clause_features("You hold: 2 wood.").nonzero()[0].tolist() == [
        2,
        19,
        101,
        124,
        127,
        154,
        241,
        254,
        314,
        335,
    ]


def test_a_teammates_reward_sets_the_scale_of_rewards():
    translator = hierwrap.batched_env("HierNavigation-v0", 1, planner="first").hierarchy.translator
    learner = EventValueLearner(PlannerSetup(translator, TuningSettings(), observation_size=1))
    rest = {"rewards": np.array([[0.0, 0, 4]]), "terminated": True}
    learner.update([Decision(0, 0, None, "Go.", ("a", "b"), "a", "a", "actor", **rest)])
    assert learner.state_dict()["largest_reward"] == 4


def test_a_warm_start_is_refused(tmp_path):
    tuning = {"method": "event-values", "warm_start": 0.5}
    with pytest.raises(hierwrap.HierwrapError, match="cannot copy a rule"):
        hierwrap.train("minigrid", tmp_path, planner="table", worlds=1, tuning=tuning)
