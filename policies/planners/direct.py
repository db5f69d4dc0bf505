"""The tuning method ``direct``: policy gradient on a LoRA adapter of all the model's layers.

The model makes every decision, and a KL term keeps it near the model that it started from, as in
TWOSOME (Tan et al., 2024). Given options, it takes one in proportion to the probability of that
option as the whole reply. Without options it writes a reply, and every reply that led to a decision
shares that decision's advantage, rejected ones too.

The *exploration prior*, toward which the model is pulled so that it keeps trying other replies, is
uniform over options. For free text it is the starting model.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hierwrap.core.llm import CutOff
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.parts import Exchange, Translator
from hierwrap.core.questions import Question
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.policies.llm import scoring
from hierwrap.policies.llm.tokens import Ids
from hierwrap.policies.planners.frozen_model import FrozenModel
from hierwrap.policies.planners.learner import PlannerSetup
from hierwrap.policies.planners.losses import actor_loss, entropies, kl_divergences
from hierwrap.policies.planners.model_learner import ModelLearner
from hierwrap.policies.planners.networks import as_policy
from hierwrap.policies.planners.policy_gradient import Rollout
from hierwrap.policies.planners.trainee import Sampler, Trainee
from hierwrap.policies.training import State

_DEFAULT_RATE = 1e-3
_PROMPTS_PER_STEP = 16

_Loss = Callable[[list[int], list[Tensor]], Tensor]
"""Takes the indices of some prompts and their replies' log-probabilities. Returns a summed loss."""


class _CachingSampler(Sampler):
    """Scores all the options of a question once, however often it is asked between two updates."""

    def __init__(
        self, setup: PlannerSetup, frozen: FrozenModel, adapter: str, explores: bool
    ) -> None:
        super().__init__(setup, frozen, adapter, explores)
        self._log_probs: dict[Question, np.ndarray] = {}

    def clear_cache(self) -> None:
        """Drop the options' cached log-probabilities, as the adapter has changed."""
        self._log_probs.clear()

    def choose(self, prompts: Sequence[str], options: Sequence[Sequence[str]]) -> list[str]:
        questions = [Question(*pair) for pair in zip(prompts, map(tuple, options), strict=True)]
        new = [question for question in dict.fromkeys(questions) if question not in self._log_probs]
        if new:
            with self._backbone.using(self._adapter):
                readings = scoring.read(self._backbone, *self._frozen.tokenize(new))
            for question, reading in zip(new, readings, strict=True):
                self._log_probs[question] = reading.log_probs.numpy()
        choices = []
        for question in questions:
            log_probs = self._log_probs[question]
            choices.append(question.options[np.argmax(log_probs + self._noise(log_probs.shape))])
        return choices


@dataclass
class _ReplyTotals:
    """What a rollout tells about one reply to one prompt.

    Attributes:
        count: How often the model wrote it.
        advantage_sum: The summed advantages of the decisions that it led to.
        prior_count: How often the starting model wrote it, when it was asked as often.
    """

    count: int = 0
    advantage_sum: float = 0.0
    prior_count: int = 0


class DirectLearner(ModelLearner):
    """Trains a new adapter, or a copy of the one that the planner has."""

    def __init__(self, setup: PlannerSetup) -> None:
        super().__init__(setup, setup.settings.dtype)
        self.wants_exchanges = True
        self._backbone = self._frozen.backbone
        self._trainee = Trainee(self._frozen, self.settings.rank)
        adapter = self._trainee.adapter
        self._sampler = _CachingSampler(setup, self._frozen, adapter, explores=True)
        self._greedy_sampler = _CachingSampler(setup, self._frozen, adapter, explores=False)
        self._explorer = self._sampler.planner(self.translator)
        self._greedy: LLMPlanner | None = None

    @property
    def last_failure(self) -> str:
        """Why a situation last went without a plan, for the Hierarchy's warning."""
        return self._explorer.last_failure

    def plan(self, situations: Situations) -> list[Plan]:
        plans, _ = self.plan_and_transcribe(situations)
        return plans

    def plan_and_transcribe(self, situations: Situations) -> tuple[list[Plan], list[Exchange]]:
        """Return the plans, and the replies that led to them, which Decisions then hold."""
        answer = self._explorer.plan_and_transcribe(situations)
        self.calls = self._explorer.calls
        self.rejected = self._explorer.rejected
        return answer

    def begin_epoch(self) -> None:
        super().begin_epoch()
        # A resumed run starts an epoch without the cache, and a new batch would round differently.
        self._frozen.clear_cache()
        self._sampler.clear_cache()
        self._greedy_sampler.clear_cache()

    def for_evaluation(self, translator: Translator) -> LLMPlanner:
        # One planner serves all epochs, so that its counts add up.
        if self._greedy is None or self._greedy.translator is not translator:
            self._greedy = self._greedy_sampler.planner(translator)
        return self._greedy

    def save(self, folder: Path) -> None:
        self._trainee.save(folder)

    def close(self) -> None:
        self._trainee.close()

    def state_dict(self) -> State:
        return {**super().state_dict(), **self._trainee.state_dict()}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._trainee.load_state_dict(state)

    def _improve(self, rollout: Rollout) -> None:
        self._learn_from_choices(rollout)
        self._learn_from_written_replies(rollout)
        self._sampler.clear_cache()
        self._greedy_sampler.clear_cache()

    def _learn_from_choices(self, rollout: Rollout) -> None:
        visits = rollout.visits
        has_choice = torch.tensor([len(question.options) > 1 for question in rollout.questions])
        useful = (has_choice & (visits > 0)).nonzero()[:, 0]
        if len(useful) == 0:
            return
        questions = [rollout.questions[index] for index in useful.tolist()]
        visits = visits[useful]
        advantage_sums, targets = self._objective(rollout, old_log_probs=None)
        frozen = as_policy([reading.log_probs for reading in self._frozen.read(questions)])

        def loss(rows: list[int], scores: list[Tensor]) -> Tensor:
            log_probs = as_policy(scores)
            width = log_probs.shape[1]
            places = useful[rows], slice(width)
            divergences = kl_divergences(log_probs, frozen[rows, :width])
            self._record("planner_entropy", entropies(log_probs), visits[rows])
            self._record("planner_kl", divergences, visits[rows])
            # Each decision is learnt from once, so PPO's ratio is taken as 1.
            policy_loss = actor_loss(
                log_probs, log_probs.detach(), advantage_sums[places], targets[places]
            )
            return policy_loss + self.settings.kl_weight * (visits[rows] * divergences).sum()

        prompts, options = self._frozen.tokenize(questions)
        self._minimise(loss, prompts, options, visits)

    def _learn_from_written_replies(self, rollout: Rollout) -> None:
        totals = self._reply_totals(rollout)
        if not totals:
            return
        prompts = [self._backbone.tokens.prompt(prompt) for prompt in totals]
        replies = [[list(reply) for reply in by_reply] for by_reply in totals.values()]
        # Each is [replies, 3], and has the fields of _ReplyTotals as its columns.
        tables = [torch.tensor(list(map(astuple, each.values()))) for each in totals.values()]
        with self._backbone.using(self._frozen.adapter):
            frozen = scoring.read(self._backbone, prompts, replies)

        def loss(rows: list[int], scores: list[Tensor]) -> Tensor:
            log_probs = torch.cat(scores)
            counts, advantage_sums, prior_counts = torch.cat([tables[row] for row in rows]).T
            # Over sampled replies, the mean of these is the KL divergence. Taking them from the
            # advantages gives its gradient.
            log_ratios = log_probs.detach() - torch.cat([frozen[row].log_probs for row in rows])
            self._record("planner_entropy", -log_probs, counts)
            self._record("planner_kl", log_ratios, counts)
            weights = advantage_sums - self.settings.kl_weight * counts * log_ratios
            weights += self._prior_weight() * prior_counts
            return -(weights * log_probs).sum()

        visits = torch.stack([table[:, 0].sum() for table in tables])
        self._minimise(loss, prompts, replies, visits)

    def _reply_totals(self, rollout: Rollout) -> dict[str, dict[tuple[int, ...], _ReplyTotals]]:
        """Return the replies in free text behind a rollout's decisions, by prompt and by tokens."""
        totals: defaultdict[str, dict[tuple[int, ...], _ReplyTotals]] = defaultdict(dict)

        def totals_of(prompt: str, reply: str) -> _ReplyTotals:
            tokens = self._backbone.tokens
            ids = tokens.reply(reply)
            if isinstance(reply, CutOff) and len(ids) > 1:
                ids = ids[:-1]  # the model did not write the end token
            room = tokens.room(tokens.prompt(prompt))
            return totals[prompt].setdefault(tuple(ids[:room]), _ReplyTotals())

        prompts = []
        advantages = rollout.advantages.tolist()
        for transition, advantage in zip(rollout.transitions, advantages, strict=True):
            for exchange in transition.exchanges:
                prompts.append(exchange.prompt)
                reply_totals = totals_of(exchange.prompt, exchange.reply)
                reply_totals.count += 1
                reply_totals.advantage_sum += advantage
        if self._prior_weight() > 0:
            starting_model = Sampler(self.setup, self._frozen, self._frozen.adapter, explores=True)
            for prompt, reply in zip(prompts, starting_model.batch(prompts), strict=True):
                totals_of(prompt, reply).prior_count += 1
        return totals

    def _minimise(
        self, loss: _Loss, prompts: list[Ids], replies: list[list[Ids]], visits: Tensor
    ) -> None:
        """Pass once over the prompts in random order, with a step of Adam for every few.

        Args:
            visits: The number of decisions behind each prompt, over which the loss is averaged.
        """
        rate = (self.settings.learning_rate or _DEFAULT_RATE) * self._share_of_first_rate()
        step_count = math.ceil(len(prompts) / _PROMPTS_PER_STEP)
        for minibatch in torch.randperm(len(prompts)).tensor_split(step_count):
            rows = minibatch.tolist()
            passes = scoring.batches(
                self._backbone, [prompts[row] for row in rows], [replies[row] for row in rows]
            )
            with self._backbone.using(self._trainee.adapter):
                for positions in passes:
                    some = [rows[position] for position in positions]
                    scores = scoring.reply_log_probs(
                        self._backbone,
                        [prompts[row] for row in some],
                        [replies[row] for row in some],
                    )
                    summed_loss = loss(some, [score.cpu() for score in scores])
                    (summed_loss / visits[rows].sum()).backward()
            self._trainee.step(rate)
