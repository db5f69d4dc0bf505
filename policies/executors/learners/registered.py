"""The learner behind ``hierwrap.register_executor``: any Tianshou algorithm, unmodified.

The built-in ``dqn`` and ``sac`` use it too.
"""

import numpy as np
from tianshou.algorithm.algorithm_base import (
    Algorithm,
    OffPolicyAlgorithm,
    OnPolicyAlgorithm,
    Policy,
)
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.data import Batch

from hierwrap.core.arrays import to_numpy
from hierwrap.core.errors import InputError, quote
from hierwrap.core.specs import resolve
from hierwrap.policies.executors.executor import NetworkExecutor, Sampler, sample_logits
from hierwrap.policies.executors.learners.tianshou_base import TianshouLearner
from hierwrap.policies.executors.networks import masked


class PolicyExecutor(NetworkExecutor):
    """Acts with a Tianshou policy, which reads one row of features for each agent.

    From the base class, ``_memory`` is a recurrent policy's hidden state, and ``_actions.space`` is
    one agent's action space. ``_sampler`` turns the network's outputs into scores whose largest is
    the sampled action. It is ``None`` if the executor is deterministic.
    """

    def _act(self, features: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Map features ``[..., agents, features]`` to an action for each agent."""
        policy: Policy = self.network
        is_q_policy = isinstance(policy, DiscreteQLearningPolicy)
        leading_shape = features.shape[:-1]
        rows = features.reshape(-1, features.shape[-1])
        self._row_count = len(rows)

        # Among Tianshou's policies, only the Q-learning one reads a mask.
        row_masks = None
        if mask is not None and is_q_policy:
            masks = np.broadcast_to(mask, (*leading_shape, mask.shape[-1]))
            row_masks = masks.reshape(len(rows), -1)
        obs = rows if row_masks is None else Batch(obs=rows, mask=row_masks)

        policy.deterministic_eval = self.deterministic  # a policy with a distribution reads this
        policy.eval()
        output = policy(Batch(obs=obs, info={}), self._memory)
        if self._sampler is not None and is_q_policy:
            scores = self._sampler(masked(output.logits, row_masks), row_masks)
            output.act = scores.argmax(dim=-1)
        self._memory = output.get("state")
        actions = policy.map_action(to_numpy(output.act))
        return actions.reshape(*leading_shape, *self._actions.space.shape)

    def _forget(self, worlds: np.ndarray) -> None:
        """Zero the hidden state of the worlds in a mask."""
        # The hidden state has a row for each agent of each world, and no axis of worlds.
        agents_per_world = self._row_count // len(worlds)
        self._memory[worlds.repeat(agents_per_world)] = 0


class RegisteredLearner(TianshouLearner):
    """Trains the algorithm that the registered ``build`` function returns.

    If that is a Q-learner which leaves its training ε at 0, then ε is annealed as the settings say.
    """

    executor_type = PolicyExecutor

    @property
    def action_kind(self) -> str:
        """The kind of actions that the algorithm is registered for, such as ``"discrete"``."""
        return self.setup.action_kind

    @property
    def has_distribution(self) -> bool:
        return self._has_distribution

    def _sampler(self) -> Sampler:
        """Return how an executor that is not deterministic acts. A Q-learner is ε-greedy."""
        if self.is_q_learner:
            return super()._sampler()
        if not self.has_distribution:
            raise InputError(
                f"The policy of {self.setup.name} has no distribution to sample from. "
                "Leave out deterministic=false."
            )
        # The policy draws its actions by itself. Any sampler marks the executor as sampling.
        return sample_logits

    def _make_network(self) -> Policy:
        """Build the whole algorithm, and return its policy. ``_make_algorithm`` is called later.

        This also sets ``extras``, which names what an observation holds beside the features.
        """
        build = resolve(self.setup.build)
        self._algorithm = build(self.features.space, self.actions.space, self.settings)
        if not isinstance(self._algorithm, OnPolicyAlgorithm | OffPolicyAlgorithm):
            raise InputError(
                f"The executor {self.setup.name} built {quote(self._algorithm)}. "
                "Return an on-policy or off-policy Tianshou algorithm."
            )
        policy = self._algorithm.policy
        self.is_q_learner = isinstance(policy, DiscreteQLearningPolicy)
        # Only a Tianshou policy that can sample has this switch for taking the likeliest action.
        self._has_distribution = "deterministic_eval" in vars(policy)
        self.extras = ("mask",) if self.is_q_learner else ()
        self._anneals_epsilon = self.is_q_learner and not policy.eps_training
        return policy

    def _make_algorithm(self) -> Algorithm:
        return self._algorithm

    def _anneal(self, share_done: float) -> None:
        """Set ε before a round of collecting, given the share of the run that is done."""
        if self._anneals_epsilon:
            self.algorithm.policy.set_eps_training(self._epsilon(share_done))

    def _training_epsilon(self, obs: Batch) -> float | None:
        return self.algorithm.policy.eps_training if self.is_q_learner else None
