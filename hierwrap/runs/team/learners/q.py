"""The executors ``qmix``, ``vdn`` and ``independent-q``."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from tianshou.trainer import OffPolicyTrainerParams

from hierwrap.core.errors import InputError
from hierwrap.policies.executors.q_learning import QMIX, VDN, IndependentQ, TeamQPolicy
from hierwrap.policies.storage import Tensors, under_prefix, with_prefix
from hierwrap.runs.team.learners import base
from hierwrap.runs.team.learners.tianshou import TianshouLearner
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.features import state_size


@dataclass(frozen=True)
class Settings(base.Settings):
    """The settings of the Q-learning family.

    Args:
        reward_scale: A factor on rewards, in learning alone.
        updates: The updates after each step of all the worlds.
        exploration: The share of the run over which ε falls from 1 to ``final_epsilon``.
        buffer_size: The steps kept, over all worlds; at least an episode for each.
        context: How many earlier steps a recurrent network replays in each update.
    """

    recurrent: bool = False
    reward_scale: float = 1.0
    updates: int = 1
    batch_size: int = 128
    n_step: int = 3
    target_every: int = 100
    exploration: float = 0.3
    final_epsilon: float = 0.05
    buffer_size: int = 100_000
    context: int = 4


class _QLearner(TianshouLearner):
    joint = True

    @classmethod
    def check(cls, env: BatchedSubgoalWrapper) -> None:
        super().check(env)
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise InputError(
                "Q-learning picks from a list of actions, and these are continuous. "
                "Set continuous=false, or choose --executor independent-ppo, mappo or sb3-ppo."
            )

    def to_tensors(self) -> Tensors:
        return super().to_tensors() | with_prefix("buffer", self.buffer.to_arrays())

    def restore(self, tensors: Tensors) -> None:
        super().restore(tensors)
        self.buffer.add_arrays({k: v.numpy() for k, v in under_prefix("buffer", tensors).items()})

    def _arguments(self, optim: Any) -> dict[str, Any]:
        names = ("gamma", "n_step", "target_every", "context")
        policy = TeamQPolicy(self.network, self.rows.action_space[0])
        return {"policy": policy, "optim": optim} | {n: getattr(self.settings, n) for n in names}

    def _trainer_params(self, **shared: Any) -> OffPolicyTrainerParams:
        return OffPolicyTrainerParams(
            collection_step_num_env_steps=len(self.rows),
            batch_size=self.settings.batch_size,
            update_step_num_gradient_steps_per_sample=self.settings.updates / len(self.rows),
            **shared,
        )

    def _anneal(self, share_done: float) -> None:
        super()._anneal(share_done)
        left = max(0, 1 - share_done / max(self.settings.exploration, 1e-9))
        final = self.settings.final_epsilon
        self.algorithm.policy.epsilon = final + (1 - final) * left

    def _depth(self) -> int:
        longest_episode = self.env.max_steps or 2 * self.settings.epoch_length
        return max(self.settings.buffer_size // self.env.num_envs, longest_episode + 1)


class QMIXLearner(_QLearner):
    def _make_algorithm(self, optim: Any) -> QMIX:
        return QMIX(state_size=state_size(self.env), **self._arguments(optim))


class VDNLearner(_QLearner):
    def _make_algorithm(self, optim: Any) -> VDN:
        return VDN(**self._arguments(optim))


class IndependentQLearner(_QLearner):
    def _make_algorithm(self, optim: Any) -> IndependentQ:
        return IndependentQ(**self._arguments(optim))
