"""The multi-agent executors: QMIX, VDN, independent Q-learning, independent PPO and MAPPO."""

from typing import Any

import gymnasium as gym
import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.optim import TorchOptimizerFactory

from hierwrap.policies.executors.actor_critic import Critic, shared_policy
from hierwrap.policies.executors.q_learning import QMIX, VDN, IndependentQ, TeamQPolicy
from hierwrap.runs.learners.tianshou import TianshouLearner


class _AdamLearner(TianshouLearner):
    """Adam's learning rate falls in a straight line to 0."""

    def _optimizer(self) -> TorchOptimizerFactory:
        def make_adam(parameters: Any) -> torch.optim.Adam:
            self._adam = torch.optim.Adam(parameters, self.settings.learning_rate, fused=True)
            return self._adam

        return TorchOptimizerFactory(make_adam)

    def _anneal(self, share_done: float) -> None:
        self._adam.param_groups[0]["lr"] = self.settings.learning_rate * (1 - share_done)


class IndependentQLearner(_AdamLearner):
    action_kind, joint, extras = "discrete", True, ("state", "mask")
    is_q_learner = True

    def _make_algorithm(self) -> Any:
        return IndependentQ(**self._arguments())

    def _arguments(self) -> dict[str, Any]:
        names = ("gamma", "n_step", "target_every", "context")
        policy = TeamQPolicy(self.network, self.rows.action_space[0])
        return {"policy": policy, "optim": self._optimizer()} | {
            n: getattr(self.settings, n) for n in names
        }

    def _anneal(self, share_done: float) -> None:
        super()._anneal(share_done)
        self.algorithm.policy.epsilon = self._epsilon(share_done)


class VDNLearner(IndependentQLearner):
    def _make_algorithm(self) -> VDN:
        return VDN(**self._arguments())


class QMIXLearner(IndependentQLearner):
    def _make_algorithm(self) -> QMIX:
        state = self.features.state_space
        return QMIX(state_size=state.size, state_images=state.images, **self._arguments())


class IndependentPPOLearner(_AdamLearner):
    def _make_algorithm(self) -> PPO:
        settings, device = self.settings, self.config.device
        state = self.features.state_space if "state" in self.extras else None
        critic = Critic(self.features.space, state, settings.width)
        policy = shared_policy(self.network, self.actions.space).to(device)
        if isinstance(self.actions.space, gym.spaces.Box):
            self.log_deviation = policy.actor.log_deviation
        return PPO(
            policy=policy,
            critic=critic.to(device),
            optim=self._optimizer(),
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            eps_clip=settings.clip,
            ent_coef=settings.entropy,
            max_grad_norm=0.5,
            max_batchsize=8192,
        )


class MAPPOLearner(IndependentPPOLearner):
    extras = ("state", "mask")
