"""The executor ``sb3-ppo``: Stable-Baselines3's PPO, or its maskable sibling, unmodified."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from hierwrap.core.errors import InputError
from hierwrap.policies.executors.checkpoints import restore_training, training_state
from hierwrap.policies.executors.images import ImageEncoder
from hierwrap.policies.training import State
from hierwrap.runs.budget import Budget
from hierwrap.runs.learners.base import ExecutorLearner, OnStep
from hierwrap.wrappers.integrations.rows import Rows
from hierwrap.wrappers.integrations.sb3_env import SharedPolicyVecEnv
from hierwrap.wrappers.observations import MASK


class _Extractor(BaseFeaturesExtractor):
    def __init__(self, space: gym.Space, encoder: ImageEncoder) -> None:
        super().__init__(space, encoder.size)
        self.encoder = encoder

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.encoder(features)


class _Actor(nn.Sequential):
    """The layers of an ``MlpPolicy`` that act, as a network without memory."""

    def forward(self, features: torch.Tensor, memory: None = None) -> tuple[torch.Tensor, None]:
        return super().forward(features), None


class SB3Learner(ExecutorLearner):
    def start(self, budget: Budget) -> None:
        super().start(budget)
        rows, settings = Rows(self.env, False, self.features, self.actions), self.settings
        self.rows, self._share_done = SharedPolicyVecEnv(rows), 0.0
        extractor = {
            "features_extractor_class": _Extractor,
            "features_extractor_kwargs": {"encoder": self._encoder},
        }
        self.model = (MaskablePPO if self._has_masks() else PPO)(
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
            policy_kwargs={"net_arch": [settings.width] * 2, **extractor},
            device=self.config.device,
        )
        self.model.set_logger(Logger(None, []))
        if isinstance(self.actions.space, gym.spaces.Box):
            self.log_deviation = self.model.policy.log_std
        self.network = self._actor(
            *self.model.policy.mlp_extractor.policy_net, self.model.policy.action_net
        )

    def state_dict(self) -> State:
        return training_state(self.model.policy)

    def load_state_dict(self, state: State) -> None:
        restore_training(self.model.policy, state)

    def _make_network(self) -> nn.Module:
        space, width = self.features.space, self.settings.width
        if space.networks > 1:
            raise InputError(
                "sb3-ppo trains one policy. Set sharing=agent-id, or choose independent-ppo."
            )
        self._encoder = ImageEncoder(space.size, space.images)
        hidden = nn.Linear(self._encoder.size, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()
        return self._actor(*hidden, nn.Linear(width, gym.spaces.flatdim(self.actions.space)))

    def _actor(self, *layers: nn.Module) -> _Actor:
        return _Actor(self._encoder, *layers) if self.features.space.images else _Actor(*layers)

    def _has_masks(self) -> bool:
        """Look at a reset of the flat worlds, which asks no planner. Unlike agents are padded."""
        if isinstance(self.actions.space, gym.spaces.Box):
            return False
        _, info = self.env.env.reset(np.ones(self.env.num_envs, bool), self.config.seed)
        return MASK in {*info, *self.env.observation_space} or len(self.env.groups) > 1

    def _learn(self, length: int, seed: int, on_step: OnStep) -> float:
        def after_step(*_: Any) -> bool:
            steps = self.model.num_timesteps // self.rows.num_envs
            self._share_done = on_step(steps - 1)
            # SB3 would finish its rollout, and so overrun the budget.
            return steps < length or length % self.settings.rollout == 0

        self.rows.seed(seed)
        self.model.learn(length * self.rows.num_envs, after_step, log_interval=None)
        return float(self.model.logger.name_to_value["train/loss"])
