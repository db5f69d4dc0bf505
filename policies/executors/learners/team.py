"""The learners of QMIX, VDN, independent Q-learning, independent PPO and MAPPO.

Each builds its Tianshou algorithm from the executor's settings. They serve one agent too.
``joint`` says that Tianshou sees a whole team as one environment, and ``extras`` names what the
algorithm reads beside the features: the global state and the action mask.
"""

from collections.abc import Collection, Iterable
from typing import Any

import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.algorithm_base import Algorithm
from tianshou.algorithm.optim import TorchOptimizerFactory
from tianshou.data import Batch

from hierwrap.policies.executors.learners.tianshou_base import TianshouLearner
from hierwrap.policies.executors.networks import StandardizedNetwork, Standardizer, as_input
from hierwrap.policies.executors.ppo import PPOCritic, shared_policy
from hierwrap.policies.executors.q_learning import QMIX, VDN, IndependentQ, TeamQPolicy


class _AdamLearner(TianshouLearner):
    """Trains with Adam, whose learning rate falls linearly to 0 over the run."""

    weight_decay = 0.0

    def _optimizer_factory(self) -> TorchOptimizerFactory:
        def make_adam(parameters: Iterable[torch.Tensor]) -> torch.optim.Adam:
            self._adam = torch.optim.AdamW(
                parameters, self.settings.learning_rate, weight_decay=self.weight_decay, fused=True
            )
            return self._adam

        return TorchOptimizerFactory(make_adam)

    def _anneal(self, share_done: float) -> None:
        """Set what changes over the run, given the share of it that is done, from 0 to 1."""
        self._adam.param_groups[0]["lr"] = self.settings.learning_rate * (1 - share_done)


class _TeamQLearner(_AdamLearner):
    """What the Q-learners share: they sample a team's steps together, and explore ε-greedily."""

    joint = True
    extras: Collection[str] = ("state", "mask")
    is_q_learner = True

    @property
    def action_kind(self) -> str:
        return "discrete"

    def _algorithm_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments that QMIX, VDN and independent Q-learning all take."""
        # self.rows is the batch as Tianshou's vector environment, here with a row for each team.
        team_action_space = self.rows.action_space[0]  # Tianshou lists one for each environment
        return {
            "policy": TeamQPolicy(self.network, team_action_space),
            "optim": self._optimizer_factory(),
            "gamma": self.settings.gamma,
            "n_step": self.settings.n_step,
            "target_every": self.settings.target_every,
            "context": self.settings.context,  # the burn-in steps of a recurrent network
        }

    def _anneal(self, share_done: float) -> None:
        super()._anneal(share_done)
        self.algorithm.policy.epsilon = self._epsilon(share_done)

    def _training_epsilon(self, obs: Batch) -> float | None:
        return self.algorithm.policy.epsilon


class IndependentQLearner(_TeamQLearner):
    """Each agent's value is fitted separately to the team's reward, the mean of the agents'."""

    def _make_algorithm(self) -> Algorithm:
        return IndependentQ(**self._algorithm_arguments())


class VDNLearner(_TeamQLearner):
    """The team's value is the sum of the agents' values."""

    def _make_algorithm(self) -> VDN:
        return VDN(**self._algorithm_arguments())


class QMIXLearner(_TeamQLearner):
    """The team's value is a monotonic mix of the agents' values, given the global state."""

    def _make_algorithm(self) -> QMIX:
        state = self.features.state_space
        return QMIX(state_size=state.size, state_images=state.images, **self._algorithm_arguments())


class IndependentPPOLearner(_AdamLearner):
    """PPO, in which the critic reads one agent's observation."""

    _standardizer: Standardizer | None = None

    def _make_network(self) -> torch.nn.Module:
        network = super()._make_network()
        if not self.settings.standardize:
            return network
        self._standardizer = Standardizer(self.features.space)
        return StandardizedNetwork(self._standardizer, network)

    def _on_collected(self, step: Batch) -> None:
        if self._standardizer is not None:
            self._standardizer.track(as_input(step.obs.obs, self.network))

    def _make_algorithm(self) -> PPO:
        settings = self.settings
        state_space = self.features.state_space if "state" in self.extras else None
        critic = PPOCritic(self.features.space, state_space, settings.width, self._standardizer)
        policy = shared_policy(self.network, self.actions.space).to(self.setup.device)
        if self.has_continuous_actions:
            # It is stored with the weights, so that an executor can sample Gaussian actions.
            self.log_deviation = policy.actor.log_deviation
        return PPO(
            policy=policy,
            critic=critic.to(self.setup.device),
            optim=self._optimizer_factory(),
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            eps_clip=settings.clip,
            ent_coef=settings.entropy,
            max_grad_norm=0.5,
            max_batchsize=8192,  # the chunk size in which the critic is run to compute advantages
        )


class MAPPOLearner(IndependentPPOLearner):
    """PPO, in which the critic also reads the global state."""

    extras = ("state", "mask")
