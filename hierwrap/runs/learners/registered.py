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
from hierwrap.policies.executors.networks import masked
from hierwrap.policies.executors.sampling import Sampler, sample_logits
from hierwrap.registry.executors import find_executor
from hierwrap.runs.learners.tianshou import TianshouLearner


class PolicyExecutor(NetworkExecutor):
    """Acts with a Tianshou policy, which reads one row for each agent."""

    def _act(self, features: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        policy: Any = self.network
        rows = features.reshape(-1, features.shape[-1])
        obs: Any = rows
        if mask is not None and isinstance(policy, DiscreteQLearningPolicy):
            masks = np.broadcast_to(mask, (*features.shape[:-1], mask.shape[-1]))
            obs = Batch(obs=rows, mask=masks.reshape(len(rows), -1))
        self._rows = len(rows)
        policy.deterministic_eval = self.deterministic  # a policy with a distribution reads this
        result = policy.eval()(Batch(obs=obs, info={}), self._memory)
        if self._sampler is not None and isinstance(policy, DiscreteQLearningPolicy):
            allowed = None if mask is None else obs.mask
            result.act = self._sampler(masked(result.logits, allowed), allowed).argmax(dim=-1)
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

    @property
    def has_distribution(self) -> bool:
        return self._has_distribution

    def _sampler(self) -> Sampler:
        if self.is_q_learner:
            return super()._sampler()
        if not self.has_distribution:
            raise InputError(
                f"The policy of {self.config.executor} has no distribution to sample from. "
                "Leave out deterministic=false."
            )
        return sample_logits  # it only marks the executor as sampling: the policy draws by itself

    def _make_network(self) -> Any:
        build = resolve(find_executor(self.config.executor).build)
        self._built = build(self.features.space, self.actions.space, self.settings)
        if not isinstance(self._built, OnPolicyAlgorithm | OffPolicyAlgorithm):
            raise InputError(
                f"The executor {self.config.executor} built {quote(self._built)}. "
                "Return an on-policy or off-policy Tianshou algorithm."
            )
        policy = self._built.policy
        self.is_q_learner = isinstance(policy, DiscreteQLearningPolicy)
        self._has_distribution = "deterministic_eval" in vars(policy)
        self.extras = ("mask",) if self.is_q_learner else ()
        self._anneals_epsilon = self.is_q_learner and not policy.eps_training
        return policy

    def _make_algorithm(self) -> Any:
        return self._built

    def _anneal(self, share_done: float) -> None:
        if self._anneals_epsilon:
            self.algorithm.policy.set_eps_training(self._epsilon(share_done))
