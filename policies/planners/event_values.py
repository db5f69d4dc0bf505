"""The tuning method ``event-values``: ask for the event that is both within reach and worth it.

A small model learns two things about every event, given a prompt: its *chance* of happening soon if
it is asked for, and its *gain*, which is how much better the episode goes if it does happen. The
product of the two is the event's *worth*, and the planner asks for the event that is worth most.
Both are learnt by regression from replayed decisions, and from the events that nobody asked for.

The model reads a hashed bag of the prompt's clauses, and stands in for the language model, which is
taught its choices at the end. Without ``events=``, an event is a subgoal that was reached.
"""

from collections import Counter, deque
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hierwrap.core.decisions import Decision
from hierwrap.core.errors import InputError
from hierwrap.core.events import MAX_EVENTS
from hierwrap.core.parts import Translator
from hierwrap.core.prompt_features import CLAUSE_FEATURES, clause_features
from hierwrap.core.questions import Question
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.policies.planners.advantages import planner_reward
from hierwrap.policies.planners.decision_replay import DecisionReplay, Outcomes
from hierwrap.policies.planners.learner import Distillation, PlannerLearner, PlannerSetup
from hierwrap.policies.planners.networks import Standardize, as_policy
from hierwrap.policies.planners.novelty import Rarity, events_of
from hierwrap.policies.planners.policy_gradient import ProbabilityPlanner
from hierwrap.policies.planners.stand_in import ACTOR_FOLDER, hand_over, model_to_teach
from hierwrap.policies.storage import (
    optimizer_tensors,
    restore_optimizer,
    under_prefix,
    with_prefix,
)
from hierwrap.policies.training import State

_WIDTH = 128
_LEARNING_RATE = 1e-3
_WEIGHT_DECAY = 0.1
_STEPS_PER_UPDATE = 16
_BATCH_SIZE = 256
_CHANCE_DISCOUNT = 0.95
"""The discount on an event's chance for each step that it takes, so that quick ones come first."""
_WEIGHT_OF_UNASKED_MISS = 0.02
"""An event that was not asked for and did not happen says little about its chance."""
_TEMPERATURE = 0.075
"""As a share of the best option's worth."""
_SMALLEST_WORTH = 0.01
_SHARE_OF_RANDOM_OPTIONS = 0.02
_PROMPTS_TO_TEACH = 8192


class Estimates(NamedTuple):
    """What the model says about some prompts.

    Attributes:
        chance_logits: With ``gains``, ``[prompts, events]``.
        values: The expected return, ``[prompts]``.
        drifts: The TD error that is expected of a decision without any event, ``[prompts]``.
    """

    chance_logits: Tensor
    gains: Tensor
    values: Tensor
    drifts: Tensor


class EventModel(nn.Module):
    """Two small networks over a prompt's features: one for chances, and one for returns."""

    def __init__(self) -> None:
        super().__init__()
        self.centre = Standardize(CLAUSE_FEATURES, eps=1)
        self.chances = _mlp(MAX_EVENTS, first_output=-2)
        self.returns = _mlp(2 + MAX_EVENTS, first_output=0)

    def forward(self, prompts: Tensor, events: int) -> Estimates:
        """Map ``[prompts, features]`` to the estimates for the first few events."""
        centred = self.centre(prompts)
        returns = self.returns(centred)
        return Estimates(
            chance_logits=self.chances(centred)[:, :events],
            gains=returns[:, 2 : 2 + events],
            values=returns[:, 0],
            drifts=returns[:, 1],
        )


def event_losses(
    estimates: Estimates, outcomes: Outcomes, returns: Tensor, bonuses: Tensor
) -> Tensor:
    """Return each decision's loss: that of its value, plus those of its gains and its chances.

    A decision's TD error is explained as the drift, plus the gain of each event that happened.

    Args:
        returns: The one-step targets of the values, ``[decisions]``.
        bonuses: Rewards that count toward the gains, but not toward the values, ``[decisions]``.
    """
    value_losses = (estimates.values - returns).square()
    td_errors = returns + bonuses - estimates.values.detach()
    explained = estimates.drifts + (estimates.gains * outcomes.happened).sum(dim=1)
    gain_losses = (explained - td_errors).square()

    delays = (outcomes.steps[:, None] - 1).clamp(min=0)
    chances = outcomes.happened * _CHANCE_DISCOUNT**delays
    weights = torch.maximum(outcomes.asked, outcomes.happened).clamp(min=_WEIGHT_OF_UNASKED_MISS)
    chance_losses = nn.functional.binary_cross_entropy_with_logits(
        estimates.chance_logits, chances, weights, reduction="none"
    )
    return value_losses + gain_losses + chance_losses.sum(dim=1)


class EventValueLearner(PlannerLearner):
    """Trains an `EventModel`, and keeps the latest prompts for distillation."""

    def __init__(self, setup: PlannerSetup) -> None:
        super().__init__(setup)
        if self.settings.warm_start:
            raise InputError("event-values cannot copy a rule. Make tuning.warm_start 0.")
        self.source = "actor"
        self._student = model_to_teach(setup.planner)
        self._model = EventModel()
        self._optimizer = torch.optim.AdamW(
            self._model.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
        )
        self._replay = DecisionReplay()
        self._rarity = Rarity()
        self._columns: dict[str, int] = {}
        """Each event's place among the model's outputs, in the order in which they were met."""
        self._largest_reward = 1e-30  # a divisor, so it starts just above 0
        self._latest_questions: deque[Question] = deque(maxlen=_PROMPTS_TO_TEACH)
        self._waiting: dict[Hashable, Decision] = {}
        """Each agent's last decision, whose outcome needs the prompt of the next one."""
        self._explorer = ProbabilityPlanner(
            self.translator, self._exploring_policy, self.source, explores=True
        )
        self._greedy = self.for_evaluation(self.translator)

    def plan(self, situations: Situations) -> list[Plan]:
        planner = self._explorer if self.explore else self._greedy
        return planner.plan(situations)

    def update(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            self._take_in(decision)
        if len(self._replay) < 2:  # too few for a variance
            return
        rates = self._rarity.rates(self._columns)
        batches = self._replay.batches(_STEPS_PER_UPDATE, _BATCH_SIZE, len(self._columns))
        self._model.centre.track(batches[0].prompts)
        for outcomes in batches:
            self._fit(outcomes, rates)
        self._explorer.clear_cache()

    def end_epoch(self) -> None:
        self._waiting.clear()
        self._rarity.drop_running_episodes()
        self._explorer.clear_cache()

    def for_evaluation(self, translator: Translator) -> ProbabilityPlanner:
        def policy(questions: Sequence[Question]) -> Tensor:
            return as_policy(self._worths(questions))

        return ProbabilityPlanner(translator, policy, self.source, explores=False)

    def save(self, folder: Path) -> Distillation | None:
        """Return the choices for the language model to be taught, or write them as a table."""
        weights = Counter(self._latest_questions)
        planner = self.for_evaluation(self.translator)
        distillation = hand_over(planner, weights, self._student, folder)
        # The stored planner only plans, so it does without what learning needs.
        finished = EventValueLearner(self.setup)
        finished._model = self._model
        finished._columns = self._columns
        PlannerLearner.save(finished, folder / ACTOR_FOLDER)
        return distillation

    def state_dict(self) -> State:
        return {
            **with_prefix("model", self._model.state_dict() | optimizer_tensors(self._optimizer)),
            **with_prefix("replay", self._replay.state_dict()),
            "rarity": self._rarity.state_dict(),
            "events": list(self._columns),
            "largest_reward": self._largest_reward,
            "questions": list(self._latest_questions),
        }

    def load_state_dict(self, state: State) -> None:
        tensors = under_prefix("model", state)
        self._model.load_state_dict({name: tensors[name] for name in self._model.state_dict()})
        restore_optimizer(self._optimizer, tensors)
        self._replay.load_state_dict(under_prefix("replay", state))
        self._rarity.load_state_dict(state["rarity"])
        self._columns = {event: column for column, event in enumerate(state["events"])}
        self._largest_reward = state["largest_reward"]
        for prompt, options in state["questions"]:
            self._latest_questions.append(Question(prompt, tuple(options)))

    def _take_in(self, decision: Decision) -> None:
        """Put the agent's previous decision into the replay, and this one if its episode ended."""
        agent = decision.world, decision.agent
        if decision.options:
            self._latest_questions.append(Question(decision.prompt, decision.options))
        if agent in self._waiting:
            self._remember(self._waiting.pop(agent), next_prompt=decision.prompt)
        if decision.terminated or decision.truncated:
            self._remember(decision, next_prompt=None)
            self._rarity.end_episode(agent)
        else:
            self._waiting[agent] = decision

    def _remember(self, decision: Decision, next_prompt: str | None) -> None:
        agent = decision.world, decision.agent
        earlier = {
            self._column(event): self._rarity.count(agent, event)
            for event in dict.fromkeys(events_of(decision))
        }
        step_rewards = np.abs(decision.rewards[:, [0, 2]])  # the agent's and the team's
        self._largest_reward = float(step_rewards.max(initial=self._largest_reward))
        self._replay.add(
            prompt=clause_features(decision.prompt),
            next_prompt=clause_features(next_prompt or ""),
            asked=None if decision.choice is None else self._column(decision.text),
            earlier_by_event=earlier,
            reward=planner_reward(decision, self.settings),
            steps=decision.steps,
            goes_on=next_prompt is not None,
        )

    def _column(self, event: str) -> int:
        if event not in self._columns and len(self._columns) == MAX_EVENTS:
            raise InputError(
                f"event-values knows at most {MAX_EVENTS} different subgoals, and there are more. "
                "Choose another tuning.method."
            )
        return self._columns.setdefault(event, len(self._columns))

    @torch.enable_grad()
    def _fit(self, outcomes: Outcomes, rates: Tensor) -> None:
        """Take one gradient step. The bonuses are today's, however old a decision is."""
        events = len(self._columns)
        weight = (self.settings.novelty or 0) * (1 - self.share_done)
        first_bonuses, repeat_bonuses = Rarity.bonuses(rates, outcomes.happened, outcomes.earlier)
        with torch.no_grad():
            next_values = self._model(outcomes.next_prompts, events).values
        discounts = outcomes.goes_on * self.settings.gamma**outcomes.steps
        rewards = outcomes.rewards / self._largest_reward + weight * first_bonuses
        returns = rewards + discounts * next_values
        estimates = self._model(outcomes.prompts, events)
        loss = event_losses(estimates, outcomes, returns, weight * repeat_bonuses).mean()
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()

    def _worths(self, questions: Sequence[Question]) -> list[Tensor]:
        """Return the chance times the gain of each question's options. One never met has 0."""
        prompts = np.array([clause_features(question.prompt) for question in questions])
        estimates = self._model(torch.from_numpy(prompts).float(), len(self._columns))
        worths = nn.functional.pad(estimates.chance_logits.sigmoid() * estimates.gains, (0, 1))
        return [
            row[[self._columns.get(option, -1) for option in question.options]]
            for row, question in zip(worths, questions, strict=True)
        ]

    def _exploring_policy(self, questions: Sequence[Question]) -> Tensor:
        """Return a softmax of the worths, in which events that are still new count for more."""
        hope = self.settings.exploration * (1 - self.share_done)
        log_probs = []
        for worths, question in zip(self._worths(questions), questions, strict=True):
            hopeful = worths + hope * torch.tensor(self._rarity.newness(question.options))
            temperature = _TEMPERATURE * max(float(hopeful.max()), _SMALLEST_WORTH)
            probabilities = (hopeful / temperature).softmax(dim=0)
            log_probs.append((probabilities + _SHARE_OF_RANDOM_OPTIONS / len(worths)).log())
        return as_policy(log_probs)


def _mlp(outputs: int, first_output: float) -> nn.Sequential:
    """Return a network whose outputs all have the same value before it is trained."""
    last = nn.Linear(_WIDTH, outputs)
    nn.init.zeros_(last.weight)
    nn.init.constant_(last.bias, first_output)
    first = nn.Linear(CLAUSE_FEATURES, _WIDTH)
    second = nn.Linear(_WIDTH, _WIDTH)
    return nn.Sequential(first, nn.LayerNorm(_WIDTH), nn.ReLU(), second, nn.ReLU(), last)
