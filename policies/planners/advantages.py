"""Tells how much better than expected each decision turned out, from the task's reward.

A critic estimates the value of each decision's state, and GAE turns the values into advantages. One
step of this problem is one subgoal, which may last for many steps of the environment.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hierwrap.core.decisions import Decision
from hierwrap.core.errors import InputError, quote
from hierwrap.core.parts import Exchange
from hierwrap.core.prompt_features import numbers_in
from hierwrap.core.questions import Question
from hierwrap.policies.planners.learner import PlannerSetup
from hierwrap.policies.planners.networks import DecisionCritic
from hierwrap.policies.planners.settings import TuningSettings

_CRITIC_RATE = 3e-3
_CRITIC_PASSES = 16
_ADVANTAGE_SCALE_DECAY = 0.9

AgentKey = tuple[int, int]
"""The index of a world, and that of an agent in it."""


class SubgoalTransition(NamedTuple):
    """One decision, as a policy gradient needs it.

    Attributes:
        question: The prompt and its options.
        choice: The index of the option that was chosen. It is 0 for free text.
        exchanges: The prompts and replies that led to a subgoal in free text.
        numbers: What the critic reads beside the prompt, ``[numbers]``.
        reward: The rewards under the subgoal, discounted to its start.
        steps: The environment steps that the subgoal lasted.
        ends_episode: Whether the agent's episode ended during the subgoal.
        bonus: The exploration bonus, in units of the task's largest reward.
    """

    question: Question
    choice: int
    exchanges: Sequence[Exchange]
    numbers: np.ndarray
    reward: float
    steps: int
    ends_episode: bool
    bonus: float = 0.0


class Trajectories:
    """Each agent's decisions that have not been learnt from yet, oldest first.

    Args:
        source: The ``Decision.source`` of the planner that learns.
    """

    def __init__(self, setup: PlannerSetup, source: str) -> None:
        self._setup = setup
        self._source = source
        self._by_agent: dict[AgentKey, list[SubgoalTransition]] = {}
        self._episode_steps: defaultdict[AgentKey, int] = defaultdict(int)

    def add(self, decision: Decision, bonus: float = 0.0) -> None:
        """Append a decision that has ended to its agent's trajectory."""
        agent = decision.world, decision.agent
        question, choice = self._question_and_choice(decision)
        numbers = numbers_in(decision.obs, self._setup.observation_size)
        ends_episode = decision.terminated or decision.truncated
        transition = SubgoalTransition(
            question=question,
            choice=choice,
            exchanges=() if decision.options else decision.exchanges,
            numbers=np.append(numbers, self._episode_steps[agent]),
            reward=planner_reward(decision, self._setup.settings),
            steps=decision.steps,
            ends_episode=ends_episode,
            bonus=bonus,
        )
        self._by_agent.setdefault(agent, []).append(transition)
        if ends_episode:
            self._episode_steps[agent] = 0
        else:
            self._episode_steps[agent] += decision.steps

    def add_to_last_bonus(self, agent: AgentKey, bonus: float) -> None:
        """Raise the bonus of an agent's latest decision, unless that has ended its episode."""
        trajectory = self._by_agent.get(agent)
        if trajectory and not trajectory[-1].ends_episode:
            trajectory[-1] = trajectory[-1]._replace(bonus=trajectory[-1].bonus + bonus)

    def take(self) -> tuple[list[SubgoalTransition], list[bool]]:
        """Return all transitions, agent after agent, and whether each is its agent's last.

        In an unfinished episode, an agent's last transition is also kept for the next call, as its
        advantage needs the value of the transition after it.
        """
        transitions: list[SubgoalTransition] = []
        is_last: list[bool] = []
        for trajectory in self._by_agent.values():
            transitions.extend(trajectory)
            is_last.extend(index == len(trajectory) - 1 for index in range(len(trajectory)))
        self._by_agent = {
            agent: trajectory[-1:]
            for agent, trajectory in self._by_agent.items()
            if not trajectory[-1].ends_episode
        }
        return transitions, is_last

    def _question_and_choice(self, decision: Decision) -> tuple[Question, int]:
        if decision.source != self._source:
            # The fallback chose. As a question with one option, it trains the critic alone.
            return Question(decision.prompt, ("fallback",)), 0
        if not decision.options:
            return Question(decision.prompt, ()), 0
        if decision.choice is None:
            raise InputError(f"The subgoal {quote(decision.text)} must print as its option does.")
        return Question(decision.prompt, decision.options), decision.choice


class AdvantageEstimator(nn.Module):
    """A critic with its optimiser, and the running scales of rewards and of advantages.

    Args:
        numbers: How many numbers the critic reads beside the prompt.
        prompt_features: How many numbers stand for a prompt.

    Attributes:
        reward_scale: The largest size of a reward so far. Rewards are divided by it, so learning
            does not depend on their unit.
        advantage_scale: The advantages' standard deviation, which may fall only slowly.
    """

    reward_scale: Tensor
    advantage_scale: Tensor

    def __init__(self, numbers: int, prompt_features: int, settings: TuningSettings) -> None:
        super().__init__()
        self.settings = settings
        self.critic = DecisionCritic(numbers, prompt_features)
        self.optimizer = torch.optim.Adam(self.critic.parameters(), lr=_CRITIC_RATE, fused=True)
        # Both scales are divisors, so they start just above 0.
        self.register_buffer("reward_scale", torch.tensor(1e-30))
        self.register_buffer("advantage_scale", torch.tensor(1e-8))

    @torch.enable_grad()
    def update(
        self,
        transitions: Sequence[SubgoalTransition],
        is_last: Sequence[bool],
        prompts: Tensor,
        prompt_indices: Tensor,
    ) -> Tensor:
        """Return the normalised advantages of the transitions that have one, and fit the critic.

        Args:
            transitions: With ``is_last``, what `Trajectories.take` returned.
            prompts: The features of the distinct prompts, ``[prompts, features]``.
            prompt_indices: Which of those prompts each transition had, ``[transitions]``.
        """
        numbers = torch.from_numpy(np.array([step.numbers for step in transitions], np.float32))
        with torch.no_grad():
            self.critic.scale.track(numbers)
            values = self.critic(numbers, prompts, prompt_indices)

        known = has_advantage(transitions, is_last)
        advantages = self._advantages(transitions, values, is_last)[known]
        returns = advantages + values[known]
        numbers = numbers[known]
        prompt_indices = prompt_indices[known]
        for _ in range(_CRITIC_PASSES):
            loss = (self.critic(numbers, prompts, prompt_indices) - returns).square().mean()
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        return self._normalise(advantages)

    def _advantages(
        self, transitions: Sequence[SubgoalTransition], values: Tensor, is_last: Sequence[bool]
    ) -> Tensor:
        """Return each transition's advantage, in units of the largest reward so far."""
        rewards = np.array([transition.reward for transition in transitions])
        self.reward_scale.clamp_(min=np.abs(rewards).max())
        steps = np.array([transition.steps for transition in transitions])
        bonuses = np.array([transition.bonus for transition in transitions])
        advantages = gae(
            rewards=rewards / self.reward_scale.item() + bonuses,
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


def planner_reward(decision: Decision, settings: TuningSettings) -> float:
    """Return the task's rewards under a subgoal, discounted to its start."""
    discounts = settings.gamma ** np.arange(decision.steps)
    # Decision.rewards is [steps, 3]: the agent's task reward, its subgoal reward, and the team's
    # mean task reward. The planner does not learn from the subgoal reward.
    column_weights = 1 - settings.team_share, 0, settings.team_share
    return discounts @ decision.rewards @ column_weights


def has_advantage(transitions: Sequence[SubgoalTransition], is_last: Sequence[bool]) -> Tensor:
    """Return the mask of the transitions that either end an episode or have a next one."""
    ends_episode = [transition.ends_episode for transition in transitions]
    return torch.tensor(ends_episode, dtype=torch.bool) | ~torch.tensor(is_last, dtype=torch.bool)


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
