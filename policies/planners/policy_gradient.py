"""What all built-in planner learners share: from Decisions to a batch of advantages.

The learners are PPO with a KL penalty (Schulman et al., 2017, section 4) or plain policy gradient,
in which one action is one subgoal. They differ in their policy, which reads a *question*: a prompt
with its options. A *label* is the answer of the environment's rule, which a learner copies during a
warm start.
"""

import abc
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hierwrap.core.decisions import Decision
from hierwrap.core.parts import Translator
from hierwrap.core.questions import Labels, Question
from hierwrap.policies.planners.advantages import (
    AdvantageEstimator,
    SubgoalTransition,
    Trajectories,
    has_advantage,
)
from hierwrap.policies.planners.controls import OptionPlanner
from hierwrap.policies.planners.learner import PlannerLearner, PlannerSetup
from hierwrap.policies.planners.losses import prior_policy, teacher_policy
from hierwrap.policies.planners.novelty import Novelty, OptionNovelty, events_of
from hierwrap.policies.storage import (
    optimizer_tensors,
    restore_optimizer,
    under_prefix,
    with_prefix,
)
from hierwrap.policies.training import State

NOTHING_LEARNT = "The planner made no choice to learn from. Raise --steps."

_PROXIMITY_WEIGHT = 0.5
"""The weight of PPO's KL penalty, which keeps a policy near the one that made the decisions."""
_PULL_TO_NEW_OPTIONS = 4
"""The weight of the options whose events are new, against that of the exploration prior."""
_PROMPTS_PER_PASS = 256

Policy = Callable[[Sequence[Question]], Tensor]
"""Returns the log-probabilities of some questions' options, ``[question, option]``."""


@dataclass(frozen=True)
class Rollout:
    """The decisions of one update.

    Attributes:
        questions: The distinct questions that were met.
        met: For every decision, the index of its question.
        transitions: The decisions whose advantage is known. That leaves out each agent's latest
            decision, unless it ended the episode.
        indices: The index of the question of each of those, ``[transitions]``.
        advantages: Their normalised advantages, ``[transitions]``.
    """

    questions: list[Question]
    met: Tensor
    transitions: list[SubgoalTransition]
    indices: Tensor
    advantages: Tensor

    @property
    def visits(self) -> Tensor:
        """The number of transitions of each question, ``[question]``."""
        return self.indices.bincount(minlength=len(self.questions))

    def advantage_sums(self) -> Tensor:
        """Return the sum of the advantages of each choice, ``[question, option]``."""
        most_options = max(len(question.options) for question in self.questions)
        sums = torch.zeros(len(self.questions), max(most_options, 1))
        choices = torch.tensor([transition.choice for transition in self.transitions])
        return sums.index_put_((self.indices, choices), self.advantages, accumulate=True)


class PolicyGradientLearner(PlannerLearner):
    """Estimates the advantages of decisions, for a subclass to improve its policy with.

    Args:
        prompt_features: How many numbers ``_describe_prompts`` gives for each prompt.
    """

    def __init__(self, setup: PlannerSetup, prompt_features: int) -> None:
        super().__init__(setup)
        # The critic reads the observation's numbers, and the step of the episode.
        numbers = setup.observation_size + 1
        self._estimator = AdvantageEstimator(numbers, prompt_features, self.settings)
        self._novelty = Novelty()
        self._figures: defaultdict[str, list[float]] = defaultdict(list)

    @abc.abstractmethod
    def _describe_prompts(self, questions: Sequence[Question]) -> Tensor:
        """Return what the critic reads of each prompt, ``[question, features]``."""

    @abc.abstractmethod
    def _improve(self, rollout: Rollout) -> None:
        """Change the policy, and `_record` its entropy and its KL term."""

    def begin_epoch(self) -> None:
        """Drop the unfinished episodes and the labels, as all worlds start new episodes."""
        self._trajectories = Trajectories(self.setup, self.source)
        self._option_novelty = OptionNovelty()
        self._labels: Labels = {}
        self._figures.clear()

    def end_epoch(self) -> None:
        self._novelty.end_all_episodes()

    def on_open(self, decision: Decision) -> None:
        """Count a decision's label as soon as the decision is made, before it has any reward."""
        if decision.label is not None:
            question = Question(decision.prompt, decision.options)
            self._labels.setdefault(question, Counter())[decision.label] += 1

    def update(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            if self.settings.option_novelty:
                self._reward_new_options(decision)
            self._trajectories.add(decision, self._exploration_bonus(decision))
        transitions, is_last = self._trajectories.take()
        self._on_transitions(transitions)
        known = has_advantage(transitions, is_last)
        if known.sum() < 2:  # too few to normalise
            return

        questions = list(dict.fromkeys(transition.question for transition in transitions))
        index_of = {question: index for index, question in enumerate(questions)}
        met = torch.tensor([index_of[transition.question] for transition in transitions])
        prompts = self._describe_prompts(questions)
        advantages = self._estimator.update(transitions, is_last, prompts, met)
        learnt_from = [transitions[index] for index in known.nonzero()[:, 0].tolist()]
        with torch.enable_grad():
            self._improve(Rollout(questions, met, learnt_from, met[known], advantages))

    def metrics(self) -> dict[str, float]:
        return {name: float(np.mean(values)) for name, values in self._figures.items()}

    def state_dict(self) -> State:
        estimator = self._estimator
        tensors = estimator.state_dict() | optimizer_tensors(estimator.optimizer)
        state: State = dict(with_prefix("values", tensors))
        if self.settings.novelty:
            state["novelty"] = self._novelty.state_dict()
        return state

    def load_state_dict(self, state: State) -> None:
        tensors = under_prefix("values", state)
        estimator = self._estimator
        estimator.load_state_dict({name: tensors[name] for name in estimator.state_dict()})
        restore_optimizer(estimator.optimizer, tensors)
        if self.settings.novelty:
            self._novelty.load_state_dict(state["novelty"])

    def _exploration_bonus(self, decision: Decision) -> float:
        """Count the events of a decision that has ended, and return their bonus."""
        if not self.settings.novelty:
            return 0.0
        agent = decision.world, decision.agent
        bonus = 0.0
        for event in events_of(decision):
            value = self._novelty.count(agent, event)
            if event == decision.text:  # an event that nobody asked for is not the planner's doing
                bonus += value
        if decision.terminated or decision.truncated:
            self._novelty.end_episode(agent)
        return self.settings.novelty * (1 - self.share_done) * bonus

    def _reward_new_options(self, decision: Decision) -> None:
        """Give a bonus to the agent's previous decision, if it led to a new set of options."""
        agent = decision.world, decision.agent
        if self._option_novelty.is_new(agent, decision.options):
            bonus = self.settings.option_novelty * (1 - self.share_done)
            self._trajectories.add_to_last_bonus(agent, bonus)
        if decision.terminated or decision.truncated:
            self._option_novelty.end_episode(agent)

    def _new_options(self, questions: Sequence[Question]) -> Tensor:
        """Return a uniform policy over the options whose events are new, ``[question, option]``."""
        is_new = torch.zeros(len(questions), max(len(options) for _, options in questions))
        for row, (_, options) in enumerate(questions):
            is_new[row, : len(options)] = torch.tensor(list(map(self._novelty.is_new, options)))
        return torch.nn.functional.normalize(is_new, p=1)

    def _on_transitions(self, transitions: Sequence[SubgoalTransition]) -> None:
        """Called with the transitions of each update, even if there are too few to learn from."""

    def _objective(
        self,
        rollout: Rollout,
        old_log_probs: Tensor | None,
        advice: Mapping[Question, str] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return the arguments ``advantage_sums`` and ``targets`` of `actor_loss`.

        While there are labels, the policy ignores the reward and imitates them on the prompts that
        it has met, as in DAgger (Ross et al., 2011).

        Args:
            old_log_probs: The policy before the update, if PPO is to keep the new one near it.
            advice: A pretrained model's answers, toward which the exploration prior leans.
        """
        visits = rollout.visits[:, None]
        advantage_sums = rollout.advantage_sums()
        if self._labels:
            targets = visits * teacher_policy(rollout.questions, self._labels)
            return torch.zeros_like(advantage_sums), targets
        prior = prior_policy(rollout.questions, advice or {}, self.settings.advice)
        targets = self._prior_weight() * prior
        if self.settings.novelty:
            pull = _PULL_TO_NEW_OPTIONS * self._prior_weight()
            targets = targets + pull * self._new_options(rollout.questions)
        if old_log_probs is not None:
            targets = _PROXIMITY_WEIGHT * old_log_probs.exp() + targets
        return advantage_sums, visits * targets

    def _prior_weight(self) -> float:
        """Return the weight of the cross-entropy with the exploration prior. It falls to 0."""
        return self.settings.exploration * (1 - self.share_done)

    def _share_of_first_rate(self) -> float:
        """Return the factor on the learning rate, which falls linearly from 1 to a fifth."""
        return 0.2 + 0.8 * (1 - self.share_done)

    def _record(self, name: str, values: Tensor, visits: Tensor) -> None:
        """Note the mean over decisions of a figure that each question has, for ``metrics``."""
        self._figures[name].append(float((values.detach() * visits).sum() / visits.sum()))


class ProbabilityPlanner(OptionPlanner):
    """Samples an option from a policy if ``explores`` is true, or takes the likeliest if not."""

    def __init__(self, translator: Translator, policy: Policy, source: str, explores: bool) -> None:
        self.source = source
        super().__init__(translator)
        self._policy = policy
        self._explores = explores
        self._cache: dict[Question, np.ndarray] = {}

    def clear_cache(self) -> None:
        """Drop the cached probabilities, as the policy has changed."""
        self._cache.clear()

    def choose(
        self, questions: Sequence[Question], rngs: Sequence[np.random.Generator] = ()
    ) -> list[str]:
        self._compute_probabilities(questions)
        choices = []
        for index, question in enumerate(questions):
            scores = self._cache[question][: len(question.options)]  # without the padding
            if self._explores:
                # The Gumbel-max trick: after division by exponential noise, the best is a sample.
                scores = scores / rngs[index].exponential(size=len(scores))
            choices.append(question.options[scores.argmax()])
        return choices

    @torch.no_grad()
    def _compute_probabilities(self, questions: Sequence[Question]) -> None:
        """Cache the options' probabilities for each question that is not cached yet."""
        new = [question for question in dict.fromkeys(questions) if question not in self._cache]
        for start in range(0, len(new), _PROMPTS_PER_PASS):
            batch = new[start : start + _PROMPTS_PER_PASS]
            probabilities = self._policy(batch).exp().numpy()
            self._cache.update(zip(batch, probabilities, strict=True))
