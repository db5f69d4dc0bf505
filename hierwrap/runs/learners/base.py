"""What the Learners of all executors that are networks have in common."""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import torch
from torch import nn

from hierwrap.core.errors import HierwrapError, InputError
from hierwrap.policies.executors.executor import NetworkExecutor
from hierwrap.policies.executors.networks import make_network
from hierwrap.policies.executors.sampling import (
    EpsilonGreedySampler,
    GaussianSampler,
    Sampler,
    sample_logits,
)
from hierwrap.policies.training import Metrics, State
from hierwrap.runs.budget import Budget
from hierwrap.runs.config import Config
from hierwrap.runs.seeds import seeded
from hierwrap.wrappers.action_codecs import ActionCodec, OwnActions, action_codec
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.features import Features

OnStep = Callable[[int], float]
"""Takes the steps that each world has made in this epoch, and returns the run's share done."""


class ExecutorLearner(abc.ABC):
    """Every epoch starts new episodes, so that a run resumes exactly.

    Making one is cheap, and refuses a pairing that cannot work. ``start`` readies it for training.

    Args:
        first_release: Whether to encode as the first release did, for weights that it stored.

    Attributes:
        deterministic: Whether its executors take their likeliest actions, instead of sampling.
        log_deviation: That of a Gaussian policy, where it is not an output of the network.
    """

    action_kind = "any"
    """The actions that the algorithm takes, as for ``action_codec``."""
    executor_type = NetworkExecutor
    is_q_learner = False
    """Whether its policy is to take the action of highest value, so that it has no distribution."""

    def __init__(
        self, env: BatchedSubgoalWrapper, config: Config, first_release: bool = False
    ) -> None:
        self.env, self.config, self.settings = env, config, config.executor_settings
        self.first_release = first_release
        self.deterministic = config.deterministic is not False
        self.log_deviation: torch.Tensor | None = None
        self.features, self.actions = self._encoders(env)
        self.network = self._make_network().to(config.device)

    def executor(self, env: BatchedSubgoalWrapper) -> NetworkExecutor:
        """Return an Executor that acts with the present weights, in a batch of like spaces."""
        sampler = None if self.deterministic else self._sampler()
        return self.executor_type(self.network, *self._encoders(env), env.agents, sampler)

    @property
    def has_distribution(self) -> bool:
        """Whether the policy is a distribution, of which the likeliest action may be a poor one."""
        if isinstance(self.actions.space, gym.spaces.Box):
            return self.log_deviation is not None
        return not self.is_q_learner

    def describe(self) -> dict[str, str]:
        """Return what stored weights must have in common with the run that uses them."""
        space = self.actions.space
        kind = "continuous" if isinstance(space, gym.spaces.Box) else "discrete"
        actions = f"{gym.spaces.flatdim(space)} {kind} actions"
        return {
            "executor": self.config.executor,
            "spaces": f"{self.features.space.size} features and {actions}",
        }

    def start(self, budget: Budget) -> None:
        """Build all that only training needs."""
        self.budget = budget

    def learn(self, epoch: int) -> Metrics:
        length, seed = self.budget.lengths[epoch], self.budget.seed(epoch)
        with seeded(seed):
            loss = self._learn(length, seed, functools.partial(self.budget.report, epoch))
        if not math.isfinite(loss):
            steps = self.budget.steps_before(epoch + 1)
            raise HierwrapError(
                f"Training diverged: the loss is {loss} after {steps:,} steps. "
                "Lower learning_rate, or scale the observations and rewards."
            )
        self.budget.report(epoch, length)
        return {"loss": loss}

    def play(self, epoch: int) -> Metrics:
        """Spend an epoch's steps without learning, for a planner that learns from them."""
        env, executor = self.env, self.executor(self.env)
        with seeded(self.budget.seed(epoch)):
            obs, info = env.reset(seed=self.budget.seed(epoch))
            for step in range(self.budget.lengths[epoch]):
                obs, _, terminated, truncated, info = env.step(executor(obs, info))
                executor.reset(terminated | truncated)
                self.budget.report(epoch, step + 1)
        return {}

    @abc.abstractmethod
    def state_dict(self) -> State: ...

    @abc.abstractmethod
    def load_state_dict(self, state: State) -> None: ...

    @abc.abstractmethod
    def _learn(self, length: int, seed: int, on_step: OnStep) -> float:
        """Train while every world makes ``length`` steps from a reset. Return the last loss."""

    def _sampler(self) -> Sampler:
        if self.is_q_learner:
            return EpsilonGreedySampler(self.settings.final_epsilon)
        if not isinstance(self.actions.space, gym.spaces.Box):
            return sample_logits
        if self.log_deviation is None:
            raise InputError(
                "These weights were stored without their policy's deviation, so they cannot "
                "sample. Leave out deterministic=false, or train anew."
            )
        return GaussianSampler(self.log_deviation.detach())

    def _make_network(self) -> nn.Module:
        outputs = gym.spaces.flatdim(self.actions.space)
        recurrent = vars(self.settings).get("recurrent", False)
        return make_network(self.features.space, outputs, self.settings.width, recurrent)

    def _encoders(self, env: Any) -> tuple[Features, ActionCodec]:
        features = Features(env, self.settings.sharing, self.first_release)
        if self.first_release:
            return features, OwnActions(env.groups)
        return features, action_codec(env, self.action_kind)
