"""The executors of ``hierwrap.register_executor``: any Tianshou algorithm, unmodified."""

from typing import Any

import numpy as np
from tianshou.algorithm.algorithm_base import OffPolicyAlgorithm, OnPolicyAlgorithm
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.data import Batch

from hierwrap.core.arrays import to_numpy
from hierwrap.core.errors import InputError, quote
from hierwrap.core.specs import resolve
from hierwrap.policies.executors.executor import NetworkExecutor
from hierwrap.registry.executors import find_executor
from hierwrap.runs.learners.tianshou import TianshouLearner


class PolicyExecutor(NetworkExecutor):
    """Acts with a Tianshou policy, which reads one row for each agent."""

    def _act(self, features: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        policy: Any = self.network
        obs = rows = features.reshape(-1, features.shape[-1])
        if mask is not None and isinstance(policy, DiscreteQLearningPolicy):
            masks = np.broadcast_to(mask, (*features.shape[:-1], mask.shape[-1]))
            obs = Batch(obs=rows, mask=masks.reshape(len(rows), -1))
        self._rows = len(rows)
        result = policy.eval()(Batch(obs=obs, info={}), self._memory)
        self._memory = result.get("state")
        actions = policy.map_action(to_numpy(result.act))
        return actions.reshape(*features.shape[:-1], *self._actions.space.shape)

    def _forget(self, worlds: np.ndarray) -> None:
        self._memory[worlds.repeat(self._rows // len(worlds))] = 0


class RegisteredLearner(TianshouLearner):
    """Only Tianshou's Q-learning policy reads masks. An ε that it leaves at 0 is annealed."""

    executor_type = PolicyExecutor

    @property
    def action_kind(self) -> str:  # type: ignore[override]
        return find_executor(self.config.executor).actions

    def _make_network(self) -> Any:
        build = resolve(find_executor(self.config.executor).build)
        self._built = build(self.features.space, self.actions.space, self.settings)
        if not isinstance(self._built, OnPolicyAlgorithm | OffPolicyAlgorithm):
            raise InputError(
                f"The executor {self.config.executor} built {quote(self._built)}. "
                "Return an on-policy or off-policy Tianshou algorithm."
            )
        policy = self._built.policy
        is_q_learning = isinstance(policy, DiscreteQLearningPolicy)
        self.extras = ("mask",) if is_q_learning else ()
        self._anneals_epsilon = is_q_learning and not policy.eps_training
        return policy

    def _make_algorithm(self) -> Any:
        return self._built

    def _anneal(self, share_done: float) -> None:
        if self._anneals_epsilon:
            self.algorithm.policy.set_eps_training(self._epsilon(share_done))
