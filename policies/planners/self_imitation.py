"""The tuning method ``self-imitation``: the model is fine-tuned on its best decisions.

This follows self-imitation learning (Oh et al., 2018), with a fixed share of the decisions in place
of those with a positive advantage. Only the chosen option is scored, and only for that share, so a
decision costs a fraction of what it does in ``direct``.

During a *random start*, the subgoals are drawn at random and the model is not asked. The executor
learns meanwhile, and the model then begins by imitating the luckiest of those decisions.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hierwrap.core.decisions import Decision
from hierwrap.core.parts import Planner, Translator
from hierwrap.core.prompt_features import PROMPT_FEATURES, prompt_features
from hierwrap.core.questions import Question
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.policies.llm.forward import reply_losses
from hierwrap.policies.planners.advantages import SubgoalTransition, gae
from hierwrap.policies.planners.controls import RandomPlanner
from hierwrap.policies.planners.frozen_model import FrozenModel
from hierwrap.policies.planners.learner import PlannerSetup, local_model_of
from hierwrap.policies.planners.policy_gradient import PolicyGradientLearner, Rollout
from hierwrap.policies.planners.trainee import Sampler, Trainee
from hierwrap.policies.training import State, seeded

_DEFAULT_RATE = 3e-3
_EXAMPLES_PER_STEP = 16
_IMITATED_SHARE = 1 / 3
_LUCKY_DECISIONS = 512
"""How many decisions of the random start are kept."""
_PASSES_OVER_LUCKY_DECISIONS = 2


class Example(NamedTuple):
    """A decision to imitate, with the figure by which it is ranked."""

    merit: float
    prompt: str
    reply: str


class SelfImitationLearner(PolicyGradientLearner):
    """Trains a new adapter, or a copy of the one that the planner has.

    Its critic reads hashed words, as the model's states would cost another pass for each decision.
    """

    def __init__(self, setup: PlannerSetup) -> None:
        super().__init__(setup, PROMPT_FEATURES)
        frozen = FrozenModel(local_model_of(setup.planner), self.settings.dtype)
        self._backbone = frozen.backbone
        self._trainee = Trainee(frozen, self.settings.rank)
        sampler = Sampler(setup, frozen, self._trainee.adapter, explores=True)
        self._explorer = sampler.planner(self.translator)
        self._greedy = Sampler(setup, frozen, self._trainee.adapter, explores=False)
        self._evaluated: Planner | None = None
        self._random = RandomPlanner(self.translator)
        self._is_random = False
        self._lucky: list[Example] = []
        self._seed = int(torch.randint(2**31, ()))

    def plan(self, situations: Situations) -> list[Plan]:
        if self._is_random:
            return self._random.plan(situations)
        plans = self._explorer.plan(situations)
        self.calls = self._explorer.calls
        # Imitation alone would never bring back an option that the model has stopped choosing.
        epsilon = self._prior_weight()
        if epsilon > 0:
            for row, world in enumerate(situations.worlds.tolist()):
                if situations.rngs[world].random() < epsilon:
                    (plans[row],) = self._random.plan(situations[[row]])
        return plans

    def begin_epoch(self) -> None:
        self._is_random = self.share_done < self.settings.random_start
        self.source = self._random.source if self._is_random else "llm"
        super().begin_epoch()
        if not self._is_random:
            self._imitate_lucky_decisions()

    def update(self, decisions: Sequence[Decision]) -> None:
        if self._is_random:  # these are ranked at the end of the epoch, by whole episodes
            for decision in decisions:
                self._trajectories.add(decision)
        else:
            super().update(decisions)

    def end_epoch(self) -> None:
        super().end_epoch()
        if self._is_random:
            self._keep_lucky_decisions()

    def for_evaluation(self, translator: Translator) -> Planner:
        if self._is_random:
            return RandomPlanner(translator)
        # One planner serves all epochs, so that its counts add up.
        self._evaluated = self._evaluated or self._greedy.planner(translator)
        return self._evaluated

    def save(self, folder: Path) -> None:
        self._imitate_lucky_decisions()  # if the whole run was a random start
        self._trainee.save(folder)

    def close(self) -> None:
        self._trainee.close()

    def state_dict(self) -> State:
        return {**super().state_dict(), **self._trainee.state_dict(), "lucky": self._lucky}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._trainee.load_state_dict(state)
        self._lucky = [Example(*fields) for fields in state["lucky"]]

    def _describe_prompts(self, questions: Sequence[Question]) -> Tensor:
        return torch.from_numpy(np.array([prompt_features(prompt) for prompt, _ in questions]))

    def _improve(self, rollout: Rollout) -> None:
        if self._labels:  # during a warm start, the rule's choices are imitated instead
            labelled = [question for question in rollout.questions if question in self._labels]
            examples = [
                Example(0, question.prompt, self._labels[question].most_common(1)[0][0])
                for question in labelled
            ]
        else:
            examples = _examples(rollout.transitions, rollout.advantages.tolist())
            examples = _best(examples, math.ceil(_IMITATED_SHARE * len(examples)))
        self._imitate(examples, self._share_of_first_rate())

    def _keep_lucky_decisions(self) -> None:
        """Rank an epoch's decisions by their λ-returns under a critic that is always 0."""
        transitions, is_last = self._trajectories.take()
        returns = gae(
            rewards=np.array([step.reward for step in transitions]),
            values=np.zeros(len(transitions)),
            discounts=self.settings.gamma ** np.array([step.steps for step in transitions]),
            ends_episode=[step.ends_episode for step in transitions],
            ends_trajectory=is_last,
            gae_lambda=self.settings.gae_lambda,
        )
        examples = _examples(transitions, returns.tolist())
        self._lucky = _best(self._lucky + _above_average(examples), _LUCKY_DECISIONS)

    def _imitate_lucky_decisions(self) -> None:
        with seeded(self._seed):
            for done in range(_PASSES_OVER_LUCKY_DECISIONS):
                self._imitate(self._lucky, 1 - done / _PASSES_OVER_LUCKY_DECISIONS)
        self._lucky = []

    @torch.enable_grad()
    def _imitate(self, examples: list[Example], share_of_rate: float) -> None:
        """Pass once over some examples in random order, with a step of Adam for every few."""
        if not examples:
            return
        rate = (self.settings.learning_rate or _DEFAULT_RATE) * share_of_rate
        samples = [self._backbone.tokens.pair(prompt, reply) for _, prompt, reply in examples]
        step_count = math.ceil(len(samples) / _EXAMPLES_PER_STEP)
        for rows in torch.randperm(len(samples)).tensor_split(step_count):
            minibatch = [samples[row] for row in rows.tolist()]
            with self._backbone.using(self._trainee.adapter):
                for group in self._backbone.batching.groups([prompt for prompt, _ in minibatch]):
                    losses = reply_losses(self._backbone, [minibatch[index] for index in group])
                    (losses.sum() / len(minibatch)).backward()
                    self._figures["planner_loss"].extend(losses.tolist())
            self._trainee.step(rate)


def _examples(transitions: Sequence[SubgoalTransition], merits: Sequence[float]) -> list[Example]:
    """Return an Example for each transition in which there was a choice."""
    examples = []
    for transition, merit in zip(transitions, merits, strict=True):
        prompt, options = transition.question
        if len(options) > 1:
            examples.append(Example(merit, prompt, options[transition.choice]))
    return examples


def _above_average(examples: list[Example]) -> list[Example]:
    """Return the examples whose merit lies above the mean. If all are alike, there are none."""
    merits = [example.merit for example in examples]
    if len(set(merits)) < 2:
        return []
    average = np.mean(merits)
    return [example for example in examples if example.merit > average]


def _best(examples: list[Example], count: int) -> list[Example]:
    """Return the examples with the highest merit. Of equal ones, the earlier come first."""
    return sorted(examples, key=lambda example: -example.merit)[:count]
