"""The executors ``independent-ppo`` and ``mappo``: Tianshou's PPO, with a row for each agent."""

from dataclasses import dataclass
from typing import Any

from tianshou.algorithm import PPO
from tianshou.trainer import OnPolicyTrainerParams

from hierwrap.policies.executors.actor_critic import Critic, shared_policy
from hierwrap.runs.team.learners import base
from hierwrap.runs.team.learners.tianshou import TianshouLearner
from hierwrap.wrappers.features import feature_space, state_size


@dataclass(frozen=True)
class Settings(base.OnPolicySettings):
    """``reward_scale`` is a factor on rewards, in learning alone."""

    reward_scale: float = 1.0


class IndependentPPOLearner(TianshouLearner):
    joint, central = False, False

    def _make_algorithm(self, optim: Any) -> PPO:
        settings, inputs = self.settings, feature_space(self.env.observation_space).shape[0]
        critic = Critic(inputs, state_size(self.env) if self.central else 0, settings.width)
        return PPO(
            policy=shared_policy(self.network, self.env.action_space).to(self.device),
            critic=critic.to(self.device),
            optim=optim,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            eps_clip=settings.clip,
            ent_coef=settings.entropy,
            max_grad_norm=0.5,
            max_batchsize=8192,
        )

    def _trainer_params(self, **shared: Any) -> OnPolicyTrainerParams:
        return OnPolicyTrainerParams(
            collection_step_num_env_steps=self.settings.rollout * len(self.rows),
            batch_size=self.settings.batch_size,
            update_step_num_repetitions=self.settings.passes,
            **shared,
        )

    def _depth(self) -> int:
        return self.settings.rollout + 1


class MAPPOLearner(IndependentPPOLearner):
    central = True
