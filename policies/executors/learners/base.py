"""The base class of the learners that train an executor network, and their budget of steps."""

import abc
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from hierwrap.core.errors import HierwrapError, InputError
from hierwrap.core.events import EventChannel
from hierwrap.policies.executors.executor import (
    EpsilonGreedySampler,
    GaussianSampler,
    NetworkExecutor,
    Sampler,
    sample_logits,
)
from hierwrap.policies.executors.networks import make_network
from hierwrap.policies.executors.settings import QMIXSettings
from hierwrap.policies.training import Metrics, State, seeded
from hierwrap.wrappers.action_codecs import ActionCodec, UnchangedActions, action_codec
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.features import Features
from hierwrap.wrappers.observations import MASK

OnStep = Callable[[int], float]
"""Takes the steps that each world has made in this epoch, and returns the share of the run done."""


class Budget:
    """Shares a run's steps out among epochs of nearly equal length, and tracks the progress.

    Args:
        steps: The steps of the whole run, over all worlds.
        worlds: The number of worlds that are stepped together.
        shortest_epoch: The fewest steps that each world should make in an epoch.
        seed_of: Returns the first episode seed of an epoch.
        progress: Called with the steps done and the steps in all.

    Attributes:
        lengths: Each world's steps in each epoch.
        share_done: The share of the run that has been done, from 0 to 1.

    >>> Budget(10_000, worlds=10, shortest_epoch=300, seed_of=lambda epoch: epoch).lengths
    [333, 333, 334]
    """

    def __init__(
        self,
        steps: int,
        worlds: int,
        shortest_epoch: int,
        seed_of: Callable[[int], int],
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> None:
        steps_per_world = steps // worlds
        epochs = max(1, steps_per_world // shortest_epoch) if steps_per_world else 0
        # These lengths differ by at most 1, and add up to steps_per_world exactly.
        self.lengths = [(steps_per_world + epoch) // epochs for epoch in range(epochs)]
        self.total = steps_per_world * worlds
        self.share_done = 0.0
        self.seed_of = seed_of
        self._worlds = worlds
        self._progress = progress

    def steps_before(self, epoch: int) -> int:
        """Return the steps of all worlds in the earlier epochs."""
        return sum(self.lengths[:epoch]) * self._worlds

    def report(self, epoch: int, steps: int) -> float:
        """Note that each world has made some steps of an epoch, and return ``share_done``."""
        done = self.steps_before(epoch) + steps * self._worlds
        self._progress(done, self.total)
        self.share_done = done / self.total
        return self.share_done


@dataclass(frozen=True)
class LearnerSetup:
    """What a run's config tells an executor's learner.

    Attributes:
        name: The executor's name in the registry.
        settings: An instance of the executor's dataclass of settings.
        device: Where the networks live.
        seed: The run's seed.
        build: For a registered algorithm, the function that makes it.
        action_kind: For a registered algorithm, the kind of actions that it takes, such as
            ``"discrete"``, ``"continuous"`` or ``"either"``.
        raw_encoding: Whether the network reads images as flat vectors and gives unscaled actions,
            as the oldest stored weights do.
    """

    name: str
    settings: Any
    device: str = "cpu"
    seed: int = 0
    build: str | Callable[..., object] = ""
    action_kind: str = "either"
    raw_encoding: bool = False


class ExecutorLearner(abc.ABC):
    """Trains an executor network in a batch of worlds, one epoch at a time.

    Every epoch starts new episodes from its own seed, so that a run resumes exactly. Making a
    learner is cheap, and refuses an environment whose spaces the algorithm cannot take.

    Attributes:
        features: Turns observations into the network's inputs.
        actions: Turns the network's outputs into the environment's actions.
        network: The network that acts.
        deterministic: Whether its executors take their likeliest actions, instead of sampling.
        log_deviation: The log standard deviation of a Gaussian policy, where that is a parameter
            and not an output of the network.
    """

    executor_type = NetworkExecutor
    is_q_learner = False
    """Whether the policy takes the action of highest value, so that it has no distribution."""

    def __init__(self, env: BatchedSubgoalWrapper, setup: LearnerSetup) -> None:
        self.env = env
        self.setup = setup
        self.settings = setup.settings
        self.deterministic = True
        self.log_deviation: torch.Tensor | None = None
        self.features, self.actions = self._encoders(env)
        self.network = self._make_network().to(setup.device)

    @property
    def action_kind(self) -> str:
        """The kind of actions that the algorithm takes, as ``action_codec`` names them.

        ``"discrete"`` is Discrete, ``"continuous"`` is a Box, ``"either"`` is one of those two, and
        ``"any"`` allows MultiDiscrete too.
        """
        return "any"

    @property
    def has_continuous_actions(self) -> bool:
        return isinstance(self.actions.space, gym.spaces.Box)

    @property
    def has_distribution(self) -> bool:
        """Whether the policy is a distribution over actions, from which an executor can sample."""
        if self.has_continuous_actions:
            return self.log_deviation is not None
        return not self.is_q_learner

    def executor(self, env: BatchedSubgoalWrapper) -> NetworkExecutor:
        """Return an executor that acts with the present weights, in a batch of the same spaces."""
        sampler = None if self.deterministic else self._sampler()
        features, actions = self._encoders(env)
        return self.executor_type(self.network, features, actions, env.agents, sampler)

    def has_mask_in_info(self) -> bool:
        """Return whether the environment gives an action mask in its info alone. This resets it."""
        is_in_observation = MASK in self.env.observation_space.spaces
        if self.has_continuous_actions or is_in_observation:
            return False
        # Resetting the worlds below the subgoal wrapper asks no planner.
        _, info = self.env.env.reset(np.ones(self.env.num_envs, bool), self.setup.seed)
        return MASK in info

    def describe(self) -> dict[str, str]:
        """Return what stored weights must have in common with a run that uses them."""
        kind = "continuous" if self.has_continuous_actions else "discrete"
        actions = f"{gym.spaces.flatdim(self.actions.space)} {kind} actions"
        description = {
            "executor": self.setup.name,
            "spaces": f"{self.features.space.size} features and {actions}",
        }
        channel = self.env.hierarchy.channel
        if isinstance(channel, EventChannel):
            description["events"] = f"the events {channel.counters.names}"
        return description

    def start(self, budget: Budget) -> None:
        """Build what only training needs, such as the optimiser and the replay buffer."""
        self.budget = budget

    def learn(self, epoch: int) -> Metrics:
        """Collect an epoch's steps and learn from them.

        Returns:
            The last ``loss``, and ``executor_entropy``: the mean entropy, in nats, of the
            distribution from which an agent's training actions were drawn, if that is known.
        """
        length = self.budget.lengths[epoch]
        seed = self.budget.seed_of(epoch)
        self._entropies: list[float] = []
        with seeded(seed):
            loss = self._learn(length, seed, functools.partial(self.budget.report, epoch))
        if not math.isfinite(loss):
            steps = self.budget.steps_before(epoch + 1)
            raise HierwrapError(
                f"Training diverged: the loss is {loss} after {steps:,} steps. "
                "Lower learning_rate, or scale the observations and rewards."
            )
        self.budget.report(epoch, length)
        entropy = float(np.mean(self._entropies)) if self._entropies else None
        return {"loss": loss, "executor_entropy": entropy}

    @abc.abstractmethod
    def state_dict(self) -> State:
        """Return all that the next epoch depends on."""

    @abc.abstractmethod
    def load_state_dict(self, state: State) -> None:
        """Restore what ``state_dict`` gave, from a checkpoint that also holds other entries."""

    @abc.abstractmethod
    def _learn(self, length: int, seed: int, on_step: OnStep) -> float:
        """Train while every world makes ``length`` steps from a reset. Return the last loss.

        It adds the entropies of its training policy to ``self._entropies``.
        """

    def _sampler(self) -> Sampler:
        """Return how an executor draws its actions when it is not deterministic."""
        if self.is_q_learner:
            return EpsilonGreedySampler(self.settings.final_epsilon)
        if not self.has_continuous_actions:
            return sample_logits
        if self.log_deviation is None:
            raise InputError(
                "These weights were stored without their policy's deviation, so they cannot "
                "sample. Leave out deterministic=false, or train anew."
            )
        return GaussianSampler(self.log_deviation.detach())

    def _make_network(self) -> nn.Module:
        outputs = gym.spaces.flatdim(self.actions.space)
        recurrent = isinstance(self.settings, QMIXSettings) and self.settings.recurrent
        return make_network(self.features.space, outputs, self.settings.width, recurrent)

    def _encoders(self, env: BatchedSubgoalWrapper) -> tuple[Features, ActionCodec]:
        """Return what encodes a batch's observations, and what decodes the network's actions."""
        features = Features(env, self.settings.sharing, first_release=self.setup.raw_encoding)
        if self.setup.raw_encoding:
            return features, UnchangedActions(env.groups)
        return features, action_codec(env, self.action_kind)
