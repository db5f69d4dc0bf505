"""The learner of ``independent-q`` under ``events=``, which learns every subgoal in hindsight."""

import gymnasium as gym
import numpy as np
from tianshou.data import Batch

from hierwrap.core.events import EventChannel, EventReward
from hierwrap.policies.executors.event_memory import SEGMENT_STEPS, EventMemory
from hierwrap.policies.executors.event_policy import EventPolicy, SubgoalHeads, break_ties
from hierwrap.policies.executors.executor import Sampler
from hierwrap.policies.executors.hindsight import HindsightQ, relabelled_rewards
from hierwrap.policies.executors.learners.base import LearnerSetup
from hierwrap.policies.executors.learners.team import IndependentQLearner
from hierwrap.wrappers.batched import BatchedSubgoalWrapper


def independent_q_learner(env: BatchedSubgoalWrapper, setup: LearnerSetup) -> IndependentQLearner:
    """Return the learner of ``independent-q``, which has hindsight if steps can be relabelled."""
    reward = env.hierarchy.reward
    if not isinstance(reward, EventReward) or not isinstance(env.hierarchy.channel, EventChannel):
        return IndependentQLearner(env, setup)
    # Progress is known only toward the subgoal that was asked for.
    has_progress = reward.shaping.progress is not None
    if has_progress or setup.settings.recurrent or not setup.settings.hindsight_updates:
        return IndependentQLearner(env, setup)
    return HindsightLearner(env, setup, reward)


class HindsightLearner(IndependentQLearner):
    """Each agent learns from its own events, and from the team's mean of the task's reward."""

    network: SubgoalHeads
    extras = ("mask",)
    weight_decay = 0.3

    def __init__(
        self, env: BatchedSubgoalWrapper, setup: LearnerSetup, reward: EventReward
    ) -> None:
        self._reward = reward
        super().__init__(env, setup)

    @property
    def has_distribution(self) -> bool:
        return True

    def _sampler(self) -> Sampler:
        return break_ties

    def _make_network(self) -> SubgoalHeads:
        return SubgoalHeads(
            self.features.space,
            self.features.starts_of("subgoal"),
            events=len(self._reward.counters.names),
            actions=gym.spaces.flatdim(self.actions.space),
            width=self.settings.width,
        )

    def _make_algorithm(self) -> HindsightQ:
        events = len(self._reward.counters.names)
        actions = gym.spaces.flatdim(self.actions.space)
        memory = EventMemory(self.features.space.size, events, actions)
        policy = EventPolicy(self.network, self.rows.action_space[0], memory)
        return HindsightQ(policy=policy, optim=self._optimizer_factory(), gamma=self.settings.gamma)

    def _training_epsilon(self, obs: Batch) -> None:
        return None  # it explores in other ways too, so ε does not give its entropy

    def _exploration_share(self) -> float:
        return self.settings.hindsight_exploration

    def _updates_per_step(self) -> int:
        return self.settings.hindsight_updates

    def _samples_per_update(self) -> int:
        return max(1, self.settings.batch_size // SEGMENT_STEPS)

    def _on_collected(self, step: Batch) -> None:
        reward = self._reward
        weight = self.env.hierarchy.subgoal_weight
        # A step's reward is the team's mean of the task's reward and the subgoal reward.
        task_rewards = step.rew - weight * reward.rewards.mean(axis=1)
        rewards = relabelled_rewards(task_rewards[:, None], reward.rose, reward.fell, weight)
        scaled = self.settings.reward_scale * rewards.astype(np.float32)
        step.policy = Batch(rewards=scaled, rose=reward.rose)
        self.algorithm.has_new_step = True
