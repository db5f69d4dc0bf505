"""Q-learning of every subgoal of ``events=`` from every step, whichever subgoal was asked for.

This is hindsight relabelling (Andrychowicz et al., 2017) with all goals at once (Kaelbling, 1993).
The network has a *head* of Q-values for each event, and a last one for the task without a subgoal.
A step is relabelled with a reward for each head. Once the event has happened, a head bootstraps
from the task's head, so the executor prefers the ways of reaching a subgoal that serve the task.

An action's *gap* is how far its Q-value lies below the best one. Values and gaps are in units of
reward, where reaching a subgoal earns about 1.
"""

import math

import numpy as np
import torch
from tianshou.algorithm.algorithm_base import OffPolicyAlgorithm
from tianshou.algorithm.optim import OptimizerFactory
from tianshou.data import Batch, ReplayBuffer
from torch import Tensor

from hierwrap.policies.executors.event_memory import SEGMENT_STEPS, Segments
from hierwrap.policies.executors.event_policy import EventPolicy
from hierwrap.policies.executors.networks import as_input, masked
from hierwrap.policies.executors.q_learning import QStats, check_loss, values_of

_COST_OF_SPENDING = 0.5
_TRACE_DECAY = 0.7  # the λ of Q(λ)
_SMALL_GAP = 0.1
"""The gap that divides a trace by e. It is also the conservative term's temperature."""
_GAP_PENALTY = 0.5  # the alpha of advantage learning
_CONSERVATISM = 0.02  # the weight of the conservative term
_SEGMENTS_PER_EVENT_SEGMENT = 8


def relabelled_rewards(
    task_rewards: np.ndarray, rose: np.ndarray, fell: np.ndarray, weight: float
) -> np.ndarray:
    """Return a step's reward for each event's head, and last for the task's head.

    A head gets 1 if its counter rose, and otherwise loses ½ if the step lowered any counter.

    Args:
        task_rewards: The environment's rewards, ``[...]``.
        rose: With ``fell``, the attributes of an ``EventReward``, ``[..., events]``.
        weight: The factor on the subgoal reward.

    >>> rose, fell = np.array([[True, False]]), np.array([[False, True]])
    >>> relabelled_rewards(np.array([0.25]), rose, fell, weight=1)
    array([[ 1.25, -0.25,  0.25]])
    """
    costs = _COST_OF_SPENDING * fell.any(axis=-1, keepdims=True)
    subgoal_rewards = weight * np.where(rose, 1, -costs)
    no_subgoal = np.zeros_like(subgoal_rewards[..., :1])
    return task_rewards[..., None] + np.concatenate([subgoal_rewards, no_subgoal], axis=-1)


def hindsight_targets(segments: Segments, values: Tensor, taken: Tensor, gamma: float) -> Tensor:
    """Return the target of each step for each head, ``[segments, steps, events + 1]``.

    The targets are those of Watkins's Q(λ), whose trace fades as the gap of the action grows. So a
    head learns from later steps only as far as it would have acted alike. Each target is lowered by
    a share of the gap, as in advantage learning (Bellemare et al., 2016). That widens the gaps,
    which would otherwise drown in noise far from a reward.

    Args:
        values: The best Q-value in each state, ``[segments, steps + 1, events + 1]``.
        taken: The Q-values of the actions that were taken, ``[segments, steps, events + 1]``.
    """
    # An agent that has left has no allowed action, so the one that it took can look the best.
    gaps = (values[:, :-1] - taken).clamp(min=0)
    traces = _TRACE_DECAY * (-gaps / _SMALL_GAP).exp() * segments.is_real[..., None]
    discounts = gamma * segments.not_terminated[..., None]
    has_ended = torch.nn.functional.pad(segments.rose, (0, 1)) > 0
    targets = segments.rewards - _GAP_PENALTY * gaps
    returns = values[:, -1]
    for step in reversed(range(taken.shape[1])):
        task_returns = returns[:, -1:]
        bootstrap = torch.where(has_ended[:, step], task_returns, returns)
        targets[:, step] += discounts[:, step] * bootstrap
        returns = values[:, step] + traces[:, step] * (targets[:, step] - taken[:, step])
    return targets


class HindsightQ(OffPolicyAlgorithm):
    """Q-learning of all the heads of a `SubgoalHeads`, for each agent on its own.

    Each sampled transition begins a segment. There is no target network: as in PQN (Gallici et al.,
    2024), LayerNorm keeps the values stable. A small conservative term (Kumar et al., 2020) holds
    down the values of actions that are seldom taken, which would drift upward.

    A collected step must have ``rewards`` and ``rose``, as in `Segments`, under its key ``policy``.

    Args:
        policy: The policy whose network is trained.
        optim: Makes the optimiser.
        gamma: The discount.

    Attributes:
        has_new_step: Whether a step has been collected since the last update. The learner sets it.
    """

    def __init__(self, *, policy: EventPolicy, optim: OptimizerFactory, gamma: float) -> None:
        super().__init__(policy=policy)
        self.optim = self._create_optimizer(policy.network, optim, max_grad_norm=10.0)
        self.gamma = gamma
        self.has_new_step = False

    def _preprocess_batch(self, batch: Batch, buffer: ReplayBuffer, indices: np.ndarray) -> Batch:
        """Return the sampled segments, and some from the memory of events."""
        if self.has_new_step:
            self._take_in_newest_step(buffer)
        segments = self._segments_from(indices, buffer)
        count = math.ceil(len(segments.actions) / _SEGMENTS_PER_EVENT_SEGMENT)
        events = self.policy.memory.sample(count)
        if events is not None:
            segments = Segments(*map(torch.cat, zip(segments, events, strict=True)))
        return Batch(segments._asdict())

    def _update_with_batch(self, batch: Batch) -> QStats:
        segments = Segments(**batch)
        q_values = self.policy.network.all_heads(segments.features)
        allowed_q_values = masked(q_values, segments.masks[:, :, None] > 0)
        actions = segments.actions.long()[..., None].expand_as(segments.rewards)
        taken = values_of(actions, q_values[:, :-1])
        with torch.no_grad():
            values = values_of(allowed_q_values.max(dim=-1).indices, q_values)
            targets = hindsight_targets(segments, values, taken, self.gamma)

        log_policy = (allowed_q_values[:, :-1] / _SMALL_GAP).log_softmax(dim=-1)
        conservative_losses = -_SMALL_GAP * values_of(actions, log_policy)
        losses = (taken - targets).square() + _CONSERVATISM * conservative_losses
        loss = (losses * segments.is_real[..., None]).mean()
        check_loss(loss)
        self.optim.step(loss)
        return QStats(loss=loss.item())

    def _take_in_newest_step(self, buffer: ReplayBuffer) -> None:
        """Add the step to the features' statistics, and keep the segments that led to events."""
        self.has_new_step = False
        newest = buffer.last_index
        self.policy.network.standardizer.track(as_input(buffer.obs.obs[newest], self))
        starts = newest[buffer.policy.rose[newest].any(axis=(1, 2))]
        if len(starts) == 0:
            return
        for _ in range(SEGMENT_STEPS - 1):
            starts = buffer.prev(starts)
        segments = self._segments_from(starts, buffer)
        self.policy.memory.add(segments)
        self.policy.count_causes(segments.actions[segments.rose[:, -1].any(dim=-1), -1])

    def _segments_from(self, starts: np.ndarray, buffer: ReplayBuffer) -> Segments:
        """Return the segments that begin at some of the teams' steps, with a row for each agent."""
        columns = [starts]
        for _ in range(SEGMENT_STEPS - 1):
            columns.append(buffer.next(columns[-1]))  # which stays at an episode's last step
        indices = np.stack(columns, axis=1)
        is_real = np.diff(indices, prepend=-1) != 0
        agents = buffer.act.shape[1]

        def by_agent(values: np.ndarray) -> Tensor:
            """Turn ``[teams, steps, agents, ...]`` into ``[teams × agents, steps, ...]``."""
            return as_input(values, self).transpose(1, 2).flatten(0, 1)

        def of_states(key: str) -> Tensor:
            first = buffer.obs[key][indices[:, :1]]
            return by_agent(np.concatenate([first, buffer.obs_next[key][indices]], axis=1))

        def of_teams(values: np.ndarray) -> Tensor:
            return as_input(values, self).repeat_interleave(agents, dim=0)

        features = of_states("obs")
        all_allowed = features.new_ones(*features.shape[:2], self.policy.action_space.nvec.max())
        return Segments(
            features=features,
            masks=of_states("mask") if "mask" in buffer.obs else all_allowed,
            actions=by_agent(buffer.act[indices]),
            rewards=by_agent(buffer.policy.rewards[indices]),
            rose=by_agent(buffer.policy.rose[indices]),
            not_terminated=of_teams(~buffer.terminated[indices]),
            is_real=of_teams(is_real),
        )
