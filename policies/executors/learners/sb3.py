"""The learner of ``sb3-ppo``: Stable-Baselines3's PPO, or sb3-contrib's MaskablePPO, unmodified."""

import gymnasium as gym
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from hierwrap.core.errors import InputError
from hierwrap.policies.executors.checkpoints import restore_training, training_state
from hierwrap.policies.executors.learners.base import Budget, ExecutorLearner, OnStep
from hierwrap.policies.executors.networks import ImageEncoder
from hierwrap.policies.training import State
from hierwrap.wrappers.integrations.rows import Rows
from hierwrap.wrappers.integrations.sb3_env import SharedPolicyVecEnv
from hierwrap.wrappers.observations import MASK


class _EncoderExtractor(BaseFeaturesExtractor):
    """Our image encoder as SB3's features extractor. It passes plain numbers through."""

    def __init__(self, space: gym.Space, encoder: ImageEncoder) -> None:
        super().__init__(space, encoder.size)
        self.encoder = encoder

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.encoder(features)


class _ActingLayers(nn.Sequential):
    """The layers of an ``MlpPolicy`` that act, with the signature of our recurrent networks."""

    def forward(self, features: torch.Tensor, memory: None = None) -> tuple[torch.Tensor, None]:
        return super().forward(features), None


class SB3Learner(ExecutorLearner):
    """Trains one policy that all agents share.

    SB3 sees each agent of each world as one environment. ``rows`` is that ``VecEnv``.

    Until ``start``, the network is a stand-in with the layers of SB3's actor. So stored weights
    can be loaded and played without building an SB3 model.
    """

    def start(self, budget: Budget) -> None:
        """Build the SB3 model, and make its actor's layers the network that acts."""
        super().start(budget)
        settings = self.settings
        layout = Rows(self.env, joint=False, features=self.features, actions=self.actions)
        self.rows = SharedPolicyVecEnv(layout)
        self._share_done = 0.0
        algorithm = MaskablePPO if self._has_masks() else PPO
        self.model = algorithm(
            "MlpPolicy",
            self.rows,
            # SB3's own schedule would start again with every epoch.
            learning_rate=lambda _: settings.learning_rate * (1 - self._share_done),
            n_steps=settings.rollout,
            batch_size=min(settings.batch_size, settings.rollout * self.rows.num_envs),
            n_epochs=settings.passes,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip,
            ent_coef=settings.entropy,
            policy_kwargs={
                "net_arch": [settings.width, settings.width],
                "features_extractor_class": _EncoderExtractor,
                "features_extractor_kwargs": {"encoder": self._encoder},
            },
            device=self.setup.device,
        )
        self.model.set_logger(Logger(folder=None, output_formats=[]))  # writes nothing
        policy = self.model.policy
        if self.has_continuous_actions:
            self.log_deviation = policy.log_std
        self.network = self._acting_layers(*policy.mlp_extractor.policy_net, policy.action_net)

    def state_dict(self) -> State:
        return training_state(self.model.policy)

    def load_state_dict(self, state: State) -> None:
        restore_training(self.model.policy, state)

    def _learn(self, length: int, seed: int, on_step: OnStep) -> float:
        """Train for one epoch, in which every world makes ``length`` steps. Return the last loss.

        Args:
            on_step: Takes the steps that each world has made in this epoch, and returns the share
                of the run that has been done.
        """
        ends_with_whole_rollout = length % self.settings.rollout == 0

        def should_continue(*_: object) -> bool:
            steps = self.model.num_timesteps // self.rows.num_envs
            # One step is left uncounted, so that the run's last update has a learning rate above 0.
            self._share_done = on_step(steps - 1)
            # Left to itself, SB3 would finish its last rollout, and so overrun the budget.
            return steps < length or ends_with_whole_rollout

        self.rows.seed(seed)
        self.model.learn(length * self.rows.num_envs, callback=should_continue, log_interval=None)
        logged = self.model.logger.name_to_value
        if "train/entropy_loss" in logged:  # SB3 keeps only the figure of its last update
            self._entropies.append(-float(logged["train/entropy_loss"]))
        return float(logged["train/loss"])

    def _make_network(self) -> nn.Module:
        """Return the stand-in network. The base class calls this in its constructor."""
        space = self.features.space
        width = self.settings.width
        if space.networks > 1:  # sharing="separate" asks for a network for each agent
            raise InputError(
                "sb3-ppo trains one policy. Set sharing=agent-id, or choose independent-ppo."
            )
        self._encoder = ImageEncoder(space.size, space.images)
        return self._acting_layers(
            nn.Linear(self._encoder.size, width),
            nn.Tanh(),
            nn.Linear(width, width),
            nn.Tanh(),
            nn.Linear(width, gym.spaces.flatdim(self.actions.space)),
        )

    def _acting_layers(self, *layers: nn.Module) -> _ActingLayers:
        """Return the layers as one network, behind the image encoder if there are images."""
        if self.features.space.images:
            return _ActingLayers(self._encoder, *layers)
        return _ActingLayers(*layers)

    def _has_masks(self) -> bool:
        """Return whether some actions can be unavailable."""
        if self.has_continuous_actions:
            return False
        # Agents with fewer actions than their teammates have the surplus ones masked.
        has_unlike_agents = len(self.env.groups) > 1
        is_in_observation = MASK in self.env.observation_space.spaces
        return self.has_mask_in_info() or is_in_observation or has_unlike_agents
