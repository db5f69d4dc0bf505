"""The executor ``sb3-ppo``: Stable-Baselines3's PPO, or its maskable sibling, unmodified."""

from typing import Any

import gymnasium as gym
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from torch import nn

from hierwrap.policies.storage import Tensors
from hierwrap.runs.team.learners.base import (
    Learner,
    OnPolicySettings,
    Tick,
    restore_training,
    training_state,
)
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.features import MASK, feature_space
from hierwrap.wrappers.libraries import to_sb3

Settings = OnPolicySettings


class _Actor(nn.Sequential):
    """The layers of an ``MlpPolicy`` that act, as a network without memory."""

    def forward(self, features: torch.Tensor, memory: None = None) -> tuple[torch.Tensor, None]:
        return super().forward(features), None


class SB3Learner(Learner):
    def __init__(self, env: BatchedSubgoalWrapper, settings: Settings, device: str) -> None:
        super().__init__(env, settings, device)
        self.rows, self._share_done = to_sb3(env), 0.0
        self.model = (MaskablePPO if MASK in env.observation_space.spaces else PPO)(
            "MlpPolicy",
            self.rows,
            learning_rate=lambda _: settings.learning_rate * (1 - self._share_done),
            n_steps=settings.rollout,
            batch_size=min(settings.batch_size, settings.rollout * self.rows.num_envs),
            n_epochs=settings.passes,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip,
            ent_coef=settings.entropy,
            policy_kwargs={"net_arch": [settings.width] * 2},
            device=device,
        )
        self.model.set_logger(Logger(None, []))
        policy = self.model.policy
        self.network = _Actor(*policy.mlp_extractor.policy_net, policy.action_net)

    @classmethod
    def make_network(cls, env: BatchedSubgoalWrapper, settings: Any) -> nn.Module:
        inputs, width = feature_space(env.observation_space).shape[0], settings.width
        hidden = nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()
        return _Actor(*hidden, nn.Linear(width, gym.spaces.flatdim(env.action_space)))

    def learn(self, length: int, seed: int, tick: Tick) -> float:
        def on_step(*_: Any) -> bool:
            steps = self.model.num_timesteps // self.rows.num_envs
            self._share_done = tick(steps - 1)
            # SB3 would finish its rollout, and so overrun the budget.
            return steps < length or length % self.settings.rollout == 0

        self.rows.seed(seed)
        self.model.learn(length * self.rows.num_envs, on_step, log_interval=None)
        return float(self.model.logger.name_to_value["train/loss"])

    def to_tensors(self) -> Tensors:
        return training_state(self.model.policy, self.model.policy.optimizer)

    def restore(self, tensors: Tensors) -> None:
        restore_training(self.model.policy, self.model.policy.optimizer, tensors)
