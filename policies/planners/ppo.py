"""PPO with a KL penalty (Schulman et al., 2017, section 4), in which one step is one subgoal."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hierwrap.core.questions import Labels, Question
from hierwrap.policies.planners.networks import Actor, Critic
from hierwrap.policies.planners.settings import TuningSettings

_KL_WEIGHT = 0.5
_CRITIC_RATE = 3e-3
_ACTOR_PASSES, _CRITIC_PASSES = 8, 16
_SCALE_DECAY = 0.9


class Transition(NamedTuple):
    """A decision as PPO needs it. ``reward`` is discounted to its start."""

    question: Question
    choice: int
    numbers: np.ndarray
    reward: float
    steps: int
    ends_episode: bool


class PlannerPPO(nn.Module):
    """An actor and a critic, with the scales that make learning independent of the reward's."""

    reward_scale: Tensor
    advantage_scale: Tensor

    def __init__(self, numbers: int, settings: TuningSettings) -> None:
        super().__init__()
        self.settings = settings
        self.actor, self.critic = Actor(settings.features), Critic(numbers)
        groups = [{"params": part.parameters()} for part in (self.actor, self.critic)]
        self.optimizer = torch.optim.Adam(groups, _CRITIC_RATE, fused=True)
        self.register_buffer("reward_scale", torch.tensor(1e-30))
        self.register_buffer("advantage_scale", torch.tensor(1e-8))

    @torch.enable_grad()
    def update(
        self,
        trajectories: Sequence[Sequence[Transition]],
        advice: Mapping[Question, str],
        share_left: float,
        labels: Labels | None = None,
    ) -> None:
        """Learn from each agent's latest decisions.

        Where a trajectory stops within an episode, its last decision only supplies a value.

        Args:
            advice: The untuned model's answers to some prompts.
            share_left: The share of the run that is still to come.
            labels: A teacher's answers. Given any, the actor learns from these alone, as in DAgger.
        """
        if sum(len(own) - (not own[-1].ends_episode) for own in trajectories) < 2:
            return
        columns = zip(*itertools.chain(*trajectories), strict=True)
        questions, choices, numbers, rewards, steps, ends = columns
        stops = [i == len(own) - 1 for own in trajectories for i in range(len(own))]
        known = torch.tensor(ends) | ~torch.tensor(stops)
        # The networks read each distinct prompt once, however many decisions share it.
        distinct = {question: row for row, question in enumerate(dict.fromkeys(questions))}
        prompts, options = self.actor.encode(list(distinct))
        rows = torch.tensor([distinct[question] for question in questions])
        numbers = torch.from_numpy(np.array(numbers, np.float32))

        with torch.no_grad():
            old = self.actor(prompts, options)
            self.actor.centre.track(prompts[rows[:: 1 + len(rows) // 256]])
            self.critic.scale.track(numbers)
            values = self.critic(numbers, prompts, rows)
        scaled = np.array(rewards) / self.reward_scale.clamp_(min=np.abs(rewards).max()).item()
        discounts = self.settings.gamma ** np.array(steps)
        estimates = gae(scaled, values.numpy(), discounts, ends, stops, self.settings.gae_lambda)
        advantages = torch.tensor(estimates, dtype=torch.float32)[known]
        returns, numbers, rows = advantages + values[known], numbers[known], rows[known]
        # The scale falls slowly, or a rollout without reward would amplify the critic's noise.
        self.advantage_scale.mul_(_SCALE_DECAY).clamp_(min=advantages.std(correction=0) + 1e-8)
        advantages = ((advantages - advantages.mean()) / self.advantage_scale).clamp(-5, 5)

        taken = rows, torch.tensor(choices)[known]
        pooled = torch.zeros_like(old).index_put_(taken, advantages, accumulate=True)
        visits = rows.bincount(minlength=len(old))[:, None]
        prior = prior_policy(list(distinct), advice, self.settings.advice)
        anchor = visits * (_KL_WEIGHT * old.exp() + self.settings.exploration * share_left * prior)
        if labels:
            pooled, anchor = torch.zeros_like(pooled), visits * teacher_policy([*distinct], labels)
        self.optimizer.param_groups[0]["lr"] = self.settings.actor_rate * (0.2 + 0.8 * share_left)
        for done in range(_CRITIC_PASSES):
            loss = (self.critic(numbers, prompts, rows) - returns).square().mean()
            if done < _ACTOR_PASSES:
                loss += actor_loss(self.actor(prompts, options), old, pooled, anchor) / len(rows)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()


def actor_loss(new: Tensor, old: Tensor, pooled: Tensor, anchor: Tensor) -> Tensor:
    """Return PPO's surrogate loss plus cross-entropies with an anchor, summed over decisions.

    The old policy in the anchor is PPO's KL penalty. The prior in it, unlike an entropy bonus,
    brings back an option whose probability is nearly 0.

    Args:
        new, old: Log-probabilities, ``[prompt, option]`` like the others.
        pooled: The sum of the advantages of each option under each prompt.
    """
    return -(pooled * (new - old).clamp(max=1).exp() + anchor * new).sum()


def prior_policy(
    questions: Sequence[Question], advice: Mapping[Question, str], trust: float
) -> Tensor:
    """Return ``[prompt, option]``: uniform, but for a share that follows the model's advice.

    A model that always gives the same answer knows nothing, and its share falls to 0.

    >>> up, down = Question("Up?", ("a", "b")), Question("Down?", ("a", "b"))
    >>> prior_policy([up], {up: "a", down: "b"}, trust=0.5), prior_policy([up], {up: "a"}, 0.5)
    (tensor([[0.6250, 0.3750]]), tensor([[0.5000, 0.5000]]))
    """
    habits = Counter([*advice.values(), *(q.options.index(a) for q, a in advice.items())])
    trust *= 1 - max(habits.values(), default=0) / max(len(advice), 1)
    prior = np.zeros((len(questions), max(len(q.options) for q in questions)), np.float32)
    for row, question in zip(prior, questions, strict=True):
        share, count = trust * (question in advice), len(question.options)
        row[:count] = [
            (1 - share) / count + share * (o == advice.get(question)) for o in question.options
        ]
    return torch.from_numpy(prior)


def teacher_policy(questions: Sequence[Question], labels: Labels) -> Tensor:
    """Return ``[prompt, option]``: the share of a teacher's answers that each option had.

    >>> teacher_policy([up := Question("Up?", ("a", "b"))], {up: Counter("abbb")})
    tensor([[0.2500, 0.7500]])
    """
    counts = [torch.tensor([labels.get(q, Counter())[o] for o in q.options]) for q in questions]
    return nn.functional.normalize(nn.utils.rnn.pad_sequence(counts, batch_first=True).float(), p=1)


def gae(
    rewards: np.ndarray,
    values: np.ndarray,
    discounts: np.ndarray,
    ends: Sequence[bool],
    stops: Sequence[bool],
    gae_lambda: float,
) -> np.ndarray:
    """Return the advantages (Schulman et al., 2016, equation 16) of decisions of any length.

    ``ends`` marks the ends of episodes, and ``stops`` those of trajectories.

    >>> gae([0, 1, 9], [0.5, 0.25, 3], [0.5, 0.5, 0.5], [0, 1, 0], [0, 0, 1], gae_lambda=0.5)
    array([-0.1875,  0.75  ,  0.    ])
    """
    advantages, ahead = np.zeros(len(rewards)), 0.0
    for i in reversed(range(len(rewards))):
        if ends[i] or not stops[i]:
            advantages[i] = rewards[i] + (0 if ends[i] else discounts[i] * ahead) - values[i]
        ahead = values[i] + gae_lambda * advantages[i]
    return advantages
