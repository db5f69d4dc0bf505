"""What the Learners of all executors that are networks have in common."""

import abc
import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from torch import nn

from hierwrap.policies.executors.executor import NetworkExecutor
from hierwrap.policies.executors.networks import make_network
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
    """

    action_kind = "any"
    """The actions that the algorithm takes, as for ``action_codec``."""
    executor_type = NetworkExecutor

    def __init__(
        self, env: BatchedSubgoalWrapper, config: Config, first_release: bool = False
    ) -> None:
        self.env, self.config, self.settings = env, config, config.executor_settings
        self.first_release = first_release
        self.features, self.actions = self._encoders(env)
        self.network = self._make_network().to(config.device)

    def executor(self, env: BatchedSubgoalWrapper) -> NetworkExecutor:
        """Return an Executor that acts with the present weights, in a batch of like spaces."""
        return self.executor_type(self.network, *self._encoders(env), env.agents)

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
        self.budget.report(epoch, length)
        return {"loss": loss}

    def play(self, epoch: int) -> Metrics:
        """Spend an epoch's steps without learning, for a planner that learns from them."""
        env, executor = self.env, self.executor(self.env)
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

    def _make_network(self) -> nn.Module:
        outputs = gym.spaces.flatdim(self.actions.space)
        recurrent = vars(self.settings).get("recurrent", False)
        return make_network(self.features.space, outputs, self.settings.width, recurrent)

    def _encoders(self, env: Any) -> tuple[Features, ActionCodec]:
        features = Features(env, self.settings.sharing, self.first_release)
        if self.first_release:
            return features, OwnActions(env.groups)
        return features, action_codec(env, self.action_kind)
