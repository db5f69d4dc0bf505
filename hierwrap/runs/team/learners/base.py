"""What a run asks of a learning algorithm."""

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import torch
from torch import nn

from hierwrap.core.errors import InputError, check_count, check_number
from hierwrap.policies.executors.networks import AgentNetwork
from hierwrap.policies.storage import (
    Tensors,
    optimizer_tensors,
    restore_optimizer,
    under_prefix,
    with_prefix,
)
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.features import feature_space

Tick = Callable[[int], float]
"""Takes the steps that each world has made in this epoch, and returns the run's share done."""

_SHARES = ("gamma", "gae_lambda", "final_epsilon", "exploration")


@dataclass(frozen=True)
class Settings:
    """What every team executor has.

    Args:
        width: The units in each of the network's two hidden layers.
        learning_rate: Adam's first rate. It falls in a straight line to 0.
        epoch_length: Each world's steps between two checkpoints, and at least the horizon.
    """

    width: int = 64
    learning_rate: float = 1e-3
    gamma: float = 0.9
    epoch_length: int = 300

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is int:
                check_count(name, value)
            elif type(value) is float:
                check_number(name, value)
                if value < 0 or (name in _SHARES and value > 1):
                    limit = "from 0 to 1" if name in _SHARES else "0 or more"
                    raise InputError(f"{name} must be {limit}, not {value}.")


@dataclass(frozen=True)
class OnPolicySettings(Settings):
    """What the PPO family has.

    Args:
        rollout: Each world's steps between two rounds of learning.
        passes: How often a round goes over its rollout.
        clip, entropy: PPO's clip range, and the weight of its entropy bonus.
    """

    learning_rate: float = 3e-3
    rollout: int = 20
    passes: int = 4
    batch_size: int = 512
    gae_lambda: float = 0.9
    clip: float = 0.2
    entropy: float = 0.01


class Learner(abc.ABC):
    """Trains an epoch at a time. Every epoch starts new episodes, so that a run can resume."""

    network: nn.Module
    """What acts: it maps features and a memory to outputs and the next memory."""

    def __init__(self, env: BatchedSubgoalWrapper, settings: Any, device: str) -> None:
        self.env, self.settings, self.device = env, settings, device
        self.network = self.make_network(env, settings).to(device)

    @classmethod
    def check(cls, env: BatchedSubgoalWrapper) -> None:
        """Refuse an environment that this family cannot learn."""
        feature_space(env.observation_space)
        space = env.action_space
        is_vector = isinstance(space, gym.spaces.Box) and len(space.shape) == 1
        if not is_vector and not (isinstance(space, gym.spaces.Discrete) and space.start == 0):
            raise InputError(f"An agent's action must be Discrete from 0 or a vector, not {space}.")

    @classmethod
    def make_network(cls, env: BatchedSubgoalWrapper, settings: Any) -> nn.Module:
        inputs = feature_space(env.observation_space).shape[0]
        recurrent = getattr(settings, "recurrent", False)
        return AgentNetwork(inputs, gym.spaces.flatdim(env.action_space), settings.width, recurrent)

    @abc.abstractmethod
    def learn(self, length: int, seed: int, tick: Tick) -> float:
        """Train while every world makes ``length`` steps from a reset. Return the last loss."""

    @abc.abstractmethod
    def to_tensors(self) -> Tensors:
        """Return all that the next epoch depends on."""

    @abc.abstractmethod
    def restore(self, tensors: Tensors) -> None:
        """Take back what ``to_tensors`` gave."""


def training_state(model: nn.Module, optimizer: torch.optim.Optimizer) -> Tensors:
    """Return weights and optimiser moments under flat names, as safetensors needs."""
    weights = nn.Module.state_dict(model)  # Tianshou's own method adds objects that are no tensors
    return with_prefix("weights", weights) | optimizer_tensors(optimizer)


def restore_training(model: nn.Module, optimizer: torch.optim.Optimizer, tensors: Tensors) -> None:
    nn.Module.load_state_dict(model, under_prefix("weights", tensors))
    restore_optimizer(optimizer, tensors)
