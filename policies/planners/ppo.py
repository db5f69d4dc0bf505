"""PPO with a KL penalty (Schulman et al., 2017, section 4), in which one action is one subgoal.

Many decisions share a prompt, so the networks read each distinct prompt once, and the actor's loss
is pooled over the decisions of each prompt.

Two kinds of answer can guide the actor. *Advice* is a pretrained language model's answer to a
prompt, and shapes the *exploration prior*, a distribution over options toward which the actor is
pulled. *Labels* are the answers of a *teacher*, a scripted rule that the actor imitates.

In shapes, ``n`` counts questions, ``k`` options, and ``f`` hashed features.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hierwrap.core.prompt_features import (
    OPTION_FEATURES,
    PROMPT_FEATURES,
    phrase_features,
    word_features,
)
from hierwrap.core.questions import Labels, Question
from hierwrap.policies.planners.settings import TuningSettings

_WIDTH = 64
_CRITIC_PROMPT_WIDTH = 16
_KL_WEIGHT = 0.5
_CRITIC_RATE = 3e-3
_ACTOR_PASSES = 8
_CRITIC_PASSES = 16
"""The gradient steps in an update. The actor takes part in only the first ``_ACTOR_PASSES``."""
_ADVANTAGE_SCALE_DECAY = 0.9
_PROMPTS_FOR_STATISTICS = 256
"""The most decisions in an update whose prompts enter the actor's running mean and variance."""
_FEATURES: dict[str, Callable[[str, tuple[str, ...]], tuple[np.ndarray, np.ndarray]]] = {
    "words": word_features,
    "phrases": phrase_features,
}


class SubgoalTransition(NamedTuple):
    """One decision, as PPO needs it.

    Attributes:
        question: The prompt and its options.
        choice: The index of the option that was chosen.
        numbers: What the critic reads beside the prompt, ``[numbers]``.
        reward: The rewards under the subgoal, discounted to its start.
        steps: The environment steps that the subgoal lasted.
        ends_episode: Whether the agent's episode ended during the subgoal.
    """

    question: Question
    choice: int
    numbers: np.ndarray
    reward: float
    steps: int
    ends_episode: bool


class Standardize(nn.BatchNorm1d):
    """Centres and scales features by the mean and variance of all that ``track`` was shown."""

    def __init__(self, features: int, eps: float) -> None:
        super().__init__(features, eps, momentum=None, affine=False)
        self.eval()

    def track(self, batch: Tensor) -> None:
        """Add a batch, ``[n, features]``, to the running statistics."""
        self.train()
        self(batch)
        self.eval()


class OptionActor(nn.Module):
    """Scores each option given the prompt.

    It reads what the language model reads and no more, so that the model can copy its choices.

    Args:
        features: ``"words"`` or ``"phrases"``, as in ``TuningSettings``.
    """

    def __init__(self, features: str) -> None:
        super().__init__()
        self._features = _FEATURES[features]
        # Centring removes the template's words, through which every update would move every prompt.
        self.centre = Standardize(PROMPT_FEATURES, eps=1)
        self.prompt = _mlp(PROMPT_FEATURES, _WIDTH)
        self.option = nn.Linear(OPTION_FEATURES, _WIDTH, bias=False)
        self.bias = nn.Linear(OPTION_FEATURES, 1, bias=False)
        nn.init.normal_(self.option.weight, std=1 / _WIDTH**0.5)
        nn.init.zeros_(self.bias.weight)

    def encode(self, questions: Sequence[Question]) -> tuple[Tensor, Tensor]:
        """Return the features of the prompts, ``[n, f]``, and of their options, ``[n, k, f]``.

        Questions with fewer than ``k`` options are padded with zeros.
        """
        prompts = []
        options = []
        for question in questions:
            prompt_features, option_features = self._features(question.prompt, question.options)
            prompts.append(prompt_features)
            options.append(torch.from_numpy(option_features))
        padded_options = nn.utils.rnn.pad_sequence(options, batch_first=True)
        return torch.from_numpy(np.array(prompts)), padded_options

    def forward(self, prompts: Tensor, options: Tensor) -> Tensor:
        """Return the options' log-probabilities, ``[n, k]``. Before training they are uniform."""
        embeddings = self.prompt(self.centre(prompts))
        # Each prompt gives a weight to every feature that an option can have, [n, f].
        feature_weights = embeddings @ self.option.weight + self.bias.weight
        logits = torch.einsum("nkf,nf->nk", options, feature_weights)
        is_padding = options.sum(-1) == 0
        return logits.masked_fill(is_padding, -1e9).log_softmax(-1)


class DecisionCritic(nn.Module):
    """Estimates the value of a decision's state, from the agent's observation and its prompt."""

    def __init__(self, numbers: int) -> None:
        super().__init__()
        self.scale = Standardize(numbers, eps=1e-4)
        self.prompt = nn.Linear(PROMPT_FEATURES, _CRITIC_PROMPT_WIDTH)
        self.value = _mlp(numbers + _CRITIC_PROMPT_WIDTH, 1)

    def forward(self, numbers: Tensor, prompts: Tensor, prompt_indices: Tensor) -> Tensor:
        """Return the values, ``[decisions]``.

        Args:
            numbers: ``[decisions, numbers]``.
            prompts: The features of the distinct prompts, ``[prompts, f]``.
            prompt_indices: ``[decisions]``, which of those prompts each decision had.
        """
        scaled = self.scale(numbers).clamp(-5, 5)  # in standard deviations, to tame outliers
        embeddings = self.prompt(prompts)[prompt_indices]
        return self.value(torch.cat([scaled, embeddings], dim=1))[:, 0]


def _mlp(inputs: int, outputs: int) -> nn.Sequential:
    """Return a network whose output starts at 0, so nothing is learnt before the first reward."""
    last = nn.Linear(_WIDTH, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(
        nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), last
    )


class PlannerPPO(nn.Module):
    """An actor and a critic, with their optimiser.

    Args:
        numbers: How many numbers the critic reads beside the prompt.

    Attributes:
        reward_scale: The largest size of a reward so far. Rewards are divided by it, so learning
            does not depend on their unit.
        advantage_scale: The advantages' standard deviation, which may fall only slowly.
    """

    reward_scale: Tensor
    advantage_scale: Tensor

    def __init__(self, numbers: int, settings: TuningSettings) -> None:
        super().__init__()
        self.settings = settings
        self.actor = OptionActor(settings.features)
        self.critic = DecisionCritic(numbers)
        groups = [{"params": self.actor.parameters()}, {"params": self.critic.parameters()}]
        self.optimizer = torch.optim.Adam(groups, lr=_CRITIC_RATE, fused=True)
        # Both scales are divisors, so they start just above 0.
        self.register_buffer("reward_scale", torch.tensor(1e-30))
        self.register_buffer("advantage_scale", torch.tensor(1e-8))

    @torch.enable_grad()
    def update(
        self,
        trajectories: Sequence[Sequence[SubgoalTransition]],
        advice: Mapping[Question, str],
        share_left: float,
        labels: Labels | None = None,
    ) -> None:
        """Learn from each agent's latest decisions.

        Where a trajectory stops within an episode, its last decision only supplies a value.

        Args:
            trajectories: Each agent's decisions, oldest first.
            advice: The pretrained model's answers to some prompts.
            share_left: The share of the run that is still to come.
            labels: A teacher's answers. If there are any, the actor ignores the reward and
                imitates them on the prompts that it has met, as in DAgger (Ross et al., 2011).
        """
        transitions: list[SubgoalTransition] = []
        is_last: list[bool] = []
        for trajectory in trajectories:
            transitions.extend(trajectory)
            is_last.extend(index == len(trajectory) - 1 for index in range(len(trajectory)))
        ends_episode = [transition.ends_episode for transition in transitions]
        has_advantage = torch.tensor(ends_episode, dtype=torch.bool)
        has_advantage |= ~torch.tensor(is_last, dtype=torch.bool)
        if has_advantage.sum() < 2:  # too few to normalise
            return

        questions = list(dict.fromkeys(transition.question for transition in transitions))
        index_of = {question: index for index, question in enumerate(questions)}
        prompts, options = self.actor.encode(questions)
        prompt_indices = torch.tensor([index_of[transition.question] for transition in transitions])
        choices = torch.tensor([transition.choice for transition in transitions])
        numbers = torch.from_numpy(np.array([step.numbers for step in transitions], np.float32))

        with torch.no_grad():
            old_log_probs = self.actor(prompts, options)
            stride = 1 + len(transitions) // _PROMPTS_FOR_STATISTICS
            self.actor.centre.track(prompts[prompt_indices[::stride]])
            self.critic.scale.track(numbers)
            values = self.critic(numbers, prompts, prompt_indices)

        advantages = self._advantages(transitions, values, is_last)[has_advantage]
        returns = advantages + values[has_advantage]
        numbers = numbers[has_advantage]
        prompt_indices = prompt_indices[has_advantage]
        choices = choices[has_advantage]

        # From here on, the actor's tensors are [prompt, option].
        visits = prompt_indices.bincount(minlength=len(questions))[:, None]
        advantage_sums = torch.zeros_like(old_log_probs)
        normalised = self._normalise(advantages)
        if labels:
            targets = visits * teacher_policy(questions, labels)
        else:
            advantage_sums.index_put_((prompt_indices, choices), normalised, accumulate=True)
            prior = prior_policy(questions, advice, self.settings.advice)
            prior_weight = self.settings.exploration * share_left
            targets = visits * (_KL_WEIGHT * old_log_probs.exp() + prior_weight * prior)

        # The actor's rate falls linearly over the run, to a fifth of its first value.
        actor_group = self.optimizer.param_groups[0]
        actor_group["lr"] = self.settings.actor_rate * (0.2 + 0.8 * share_left)
        for passes_done in range(_CRITIC_PASSES):
            loss = (self.critic(numbers, prompts, prompt_indices) - returns).square().mean()
            if passes_done < _ACTOR_PASSES:
                log_probs = self.actor(prompts, options)
                summed_loss = actor_loss(log_probs, old_log_probs, advantage_sums, targets)
                loss += summed_loss / len(prompt_indices)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()

    def _advantages(
        self, transitions: Sequence[SubgoalTransition], values: Tensor, is_last: Sequence[bool]
    ) -> Tensor:
        """Return each transition's advantage, in units of the largest reward so far."""
        rewards = np.array([transition.reward for transition in transitions])
        self.reward_scale.clamp_(min=np.abs(rewards).max())
        steps = np.array([transition.steps for transition in transitions])
        advantages = gae(
            rewards=rewards / self.reward_scale.item(),
            values=values.numpy(),
            discounts=self.settings.gamma**steps,
            ends_episode=[transition.ends_episode for transition in transitions],
            ends_trajectory=is_last,
            gae_lambda=self.settings.gae_lambda,
        )
        return torch.tensor(advantages, dtype=torch.float32)

    def _normalise(self, advantages: Tensor) -> Tensor:
        """Update ``advantage_scale``, and return the advantages centred, scaled and clipped."""
        # If the scale fell at once, a rollout without reward would amplify the critic's noise.
        self.advantage_scale.mul_(_ADVANTAGE_SCALE_DECAY)
        self.advantage_scale.clamp_(min=advantages.std(correction=0) + 1e-8)
        return ((advantages - advantages.mean()) / self.advantage_scale).clamp(-5, 5)


def actor_loss(
    log_probs: Tensor, old_log_probs: Tensor, advantage_sums: Tensor, targets: Tensor
) -> Tensor:
    """Return PPO's surrogate loss plus a cross-entropy with target policies, summed over decisions.

    A cross-entropy with the old policy is PPO's KL penalty, up to a constant. One with the
    exploration prior, unlike an entropy bonus, brings back an option whose probability is nearly 0.

    Args:
        log_probs: The policy's log-probabilities, ``[prompt, option]`` like all the arguments.
        old_log_probs: The log-probabilities under the policy that made the decisions.
        advantage_sums: The sum of the advantages of each option under each prompt.
        targets: The weighted sum of the target policies, times the prompt's number of decisions.
    """
    # The ratio is capped at e, so that an option that was unlikely cannot dominate the loss.
    ratios = (log_probs - old_log_probs).clamp(max=1).exp()
    return -(advantage_sums * ratios + targets * log_probs).sum()


def prior_policy(
    questions: Sequence[Question], advice: Mapping[Question, str], weight: float
) -> Tensor:
    """Return the exploration prior, ``[prompt, option]``.

    The advised option of a prompt gets the probability ``weight``, and the rest is spread evenly
    over all its options. A model that always gives the same answer, or always the same position,
    knows nothing. So ``weight`` is first multiplied by 1 - h, where h is the share of the advice
    that has the commonest answer or the commonest position, whichever is larger.

    >>> up, down = Question("Up?", ("a", "b")), Question("Down?", ("a", "b"))
    >>> prior_policy([up], {up: "a", down: "b"}, weight=0.5)
    tensor([[0.6250, 0.3750]])
    >>> prior_policy([up], {up: "a"}, weight=0.5)
    tensor([[0.5000, 0.5000]])
    """
    answers = Counter(advice.values())
    positions = Counter(question.options.index(answer) for question, answer in advice.items())
    commonest_habit = max([*answers.values(), *positions.values()], default=0)
    weight *= 1 - commonest_habit / max(len(advice), 1)

    most_options = max(len(question.options) for question in questions)
    prior = np.zeros((len(questions), most_options), np.float32)
    for row, question in enumerate(questions):
        advised_share = weight if question in advice else 0.0
        uniform_part = (1 - advised_share) / len(question.options)
        for column, option in enumerate(question.options):
            advised_part = advised_share if option == advice.get(question) else 0.0
            prior[row, column] = uniform_part + advised_part
    return torch.from_numpy(prior)


def teacher_policy(questions: Sequence[Question], labels: Labels) -> Tensor:
    """Return ``[prompt, option]``: the share of a teacher's answers that each option had.

    >>> up = Question("Up?", ("a", "b"))
    >>> teacher_policy([up], {up: Counter("abbb")})
    tensor([[0.2500, 0.7500]])
    """
    rows = []
    for question in questions:
        answers = labels.get(question, Counter())
        rows.append(torch.tensor([answers[option] for option in question.options]))
    counts = nn.utils.rnn.pad_sequence(rows, batch_first=True).float()
    return nn.functional.normalize(counts, p=1)


def gae(
    rewards: np.ndarray,
    values: np.ndarray,
    discounts: np.ndarray,
    ends_episode: Sequence[bool],
    ends_trajectory: Sequence[bool],
    gae_lambda: float,
) -> np.ndarray:
    """Return the advantages (Schulman et al., 2016, equation 16) of decisions of any length.

    Every array is ``[decisions]``, with the trajectories laid end to end. A decision that ends a
    trajectory but not an episode has no next value, and gets the advantage 0.

    >>> gae([0, 1, 9], [0.5, 0.25, 3], [0.5, 0.5, 0.5], [0, 1, 0], [0, 0, 1], gae_lambda=0.5)
    array([-0.1875,  0.75  ,  0.    ])
    """
    advantages = np.zeros(len(rewards))
    next_return = 0.0
    for i in reversed(range(len(rewards))):
        if ends_episode[i]:
            advantages[i] = rewards[i] - values[i]
        elif not ends_trajectory[i]:
            advantages[i] = rewards[i] + discounts[i] * next_return - values[i]
        # With V + λA in place of the next value, the TD error above becomes GAE's recursion.
        next_return = values[i] + gae_lambda * advantages[i]
    return advantages
