"""Trains any Tianshou algorithm by epochs, under Tianshou's own collector and trainer."""

import abc
import contextlib
from collections.abc import Collection

import gymnasium as gym
import numpy as np
from scipy.special import entr
from tianshou.algorithm.algorithm_base import Algorithm, OnPolicyAlgorithm
from tianshou.data import Batch, Collector
from tianshou.trainer import OffPolicyTrainerParams, OnlineTrainerParams, OnPolicyTrainerParams
from torch.distributions import Distribution

from hierwrap.policies.executors.checkpoints import restore_training, training_state
from hierwrap.policies.executors.learners.base import Budget, ExecutorLearner, OnStep
from hierwrap.policies.executors.lockstep_buffer import LockstepBuffer
from hierwrap.policies.storage import under_prefix, with_prefix
from hierwrap.policies.training import State
from hierwrap.wrappers.integrations.rows import Rows
from hierwrap.wrappers.integrations.tianshou_env import TianshouEnv

_MAX_IMAGE_BUFFER_BYTES = 2**30  # 1 GiB
_BYTES_PER_FLOAT = 4
_FEWEST_STEPS_PER_ROW = 16  # so that a return can span several steps, however large an image is


class TianshouLearner(ExecutorLearner):
    """Trains a Tianshou algorithm. A subclass makes it, and says what changes over the run.

    Tianshou sees the batch as a vector environment. A *row* is one of its environments: one
    agent of one world, or a world's whole team if ``joint`` is true.
    """

    joint = False
    """Whether the algorithm sees a team as one row."""
    extras: Collection[str] = ("mask",)
    """What the algorithm reads beside the features: the ``"mask"``, the global ``"state"``."""

    def start(self, budget: Budget) -> None:
        """Build the algorithm and its buffer. ``budget.lengths`` has a world's steps per epoch."""
        super().start(budget)
        rows = Rows(self.env, self.joint, self.features, self.actions)
        self.rows = TianshouEnv(rows, infos=False, extras=self.extras)
        self.algorithm = self._make_algorithm().to(self.setup.device)
        self._is_on_policy = isinstance(self.algorithm, OnPolicyAlgorithm)
        # A short run needs no room for more steps than it makes.
        steps_per_row = min(self._buffer_steps_per_row(), sum(budget.lengths) + 1)
        # A brief buffer's samples hold only ``obs`` and ``act``. QMIX reads the rest by index.
        self.buffer = LockstepBuffer(
            total_size=steps_per_row * rows.count, buffer_num=rows.count, brief=self.joint
        )

    def state_dict(self) -> State:
        replay = {} if self._is_on_policy else self.buffer.to_arrays()
        return training_state(self.algorithm) | with_prefix("buffer", replay)

    def load_state_dict(self, state: State) -> None:
        restore_training(self.algorithm, state)
        replay = under_prefix("buffer", state)
        if replay:
            self.buffer.add_arrays({name: values.numpy() for name, values in replay.items()})

    @abc.abstractmethod
    def _make_algorithm(self) -> Algorithm:
        """Return the algorithm that trains ``self.network``."""

    @abc.abstractmethod
    def _anneal(self, share_done: float) -> None:
        """Set what changes over the run, such as the learning rate."""

    def _epsilon(self, share_done: float) -> float:
        """Return ε, given the share of the run that is done.

        It falls linearly from 1 to ``final_epsilon``, which it reaches at the share
        that `_exploration_share` gives.
        """
        share_left = max(0, 1 - share_done / max(self._exploration_share(), 1e-9))
        return self.settings.final_epsilon + (1 - self.settings.final_epsilon) * share_left

    def _exploration_share(self) -> float:
        return self.settings.exploration

    def _learn(self, length: int, seed: int, on_step: OnStep) -> float:
        """Train for one epoch, in which each world makes ``length`` steps. Return the loss.

        Args:
            on_step: Takes each world's steps so far in this epoch, and returns the share of the
                run that is done.
        """
        steps = 0

        def after_step(actions: Batch, step: Batch) -> None:
            """Count a step of all the rows, and adjust it before the buffer stores it."""
            nonlocal steps
            steps += 1
            self._note_entropy(actions, step.obs)
            self._on_collected(step)
            step.rew = step.rew * self.settings.reward_scale
            if steps == length:  # the next epoch starts new episodes
                step.truncated = ~step.terminated

        def before_collecting(*_: int) -> None:
            share_done = on_step(steps)
            self._anneal(share_done)
            # The last round of collecting stops at the end of the epoch.
            samples_left = (length - steps) * len(self.rows)
            params.collection_step_num_env_steps = min(samples_per_round, samples_left)

        collector = Collector(
            self.algorithm, self.rows, self.buffer, exploration_noise=True, on_step_hook=after_step
        )
        params = self._trainer_params(
            training_collector=collector,
            epoch_num_steps=length * len(self.rows),
            training_fn=before_collecting,
            batch_size=self._samples_per_update(),
            show_progress=False,
        )
        samples_per_round = params.collection_step_num_env_steps
        self.rows.seed(seed)
        trainer = self.algorithm.create_trainer(params)
        trainer.reset()
        losses = trainer.execute_epoch().training_stat.smoothed_loss
        if "loss" in losses:
            return float(losses["loss"])
        # An actor-critic algorithm may report a loss for each network instead.
        return float(sum(value for name, value in losses.items() if name.endswith("loss")))

    def _on_collected(self, step: Batch) -> None:
        """Called with each step of all the rows, before its reward is scaled and it is stored."""

    def _samples_per_update(self) -> int:
        """Return how many transitions are drawn from the buffer for one gradient step."""
        return self.settings.batch_size

    def _updates_per_step(self) -> int:
        """Return an off-policy algorithm's gradient steps after each step of all the worlds."""
        return self.settings.updates

    def _training_epsilon(self, obs: Batch) -> float | None:
        """Return the present ε of a policy that explores ε-greedily, or else ``None``."""
        return None

    def _note_entropy(self, actions: Batch, obs: Batch | np.ndarray) -> None:
        """Add the mean entropy of one step's actions, as Tianshou's collector reports them."""
        epsilon = self._training_epsilon(obs)
        distribution = actions.get("dist")
        if epsilon is not None:
            mask = obs.get("mask") if isinstance(obs, Batch) else None
            allowed = gym.spaces.flatdim(self.actions.space) if mask is None else mask.sum(axis=-1)
            self._entropies.append(float(epsilon_greedy_entropy(epsilon, allowed).mean()))
        elif isinstance(distribution, Distribution):
            with contextlib.suppress(NotImplementedError):  # not every distribution has a formula
                self._entropies.append(distribution.entropy().mean().item())

    def _trainer_params(self, **shared: object) -> OnlineTrainerParams:
        """Return the trainer's parameters, which say when to collect and when to update."""
        rows = len(self.rows)
        if self._is_on_policy:
            return OnPolicyTrainerParams(
                collection_step_num_env_steps=self.settings.rollout * rows,
                update_step_num_repetitions=self.settings.passes,
                **shared,
            )
        return OffPolicyTrainerParams(
            collection_step_num_env_steps=rows,
            update_step_num_gradient_steps_per_sample=self._updates_per_step() / rows,
            **shared,
        )

    def _buffer_steps_per_row(self) -> int:
        """Return how many steps the buffer holds for each row."""
        if self._is_on_policy:
            return self.settings.rollout + 1
        # Without a step limit, twice epoch_length stands in, as each epoch starts new episodes.
        longest_episode = self.env.max_steps or 2 * self.settings.epoch_length
        steps = max(self.settings.buffer_size // self.env.num_envs, longest_episode + 1)
        if not self.features.space.images:
            return steps
        floats = len(self.env.agents) * self.features.space.size
        if "state" in self.extras:
            floats += self.features.state_space.size
        # A step holds the features from both before and after it.
        bytes_per_step = 2 * floats * _BYTES_PER_FLOAT * self.env.num_envs
        affordable = _MAX_IMAGE_BUFFER_BYTES // bytes_per_step
        return min(steps, max(affordable, _FEWEST_STEPS_PER_ROW))


def epsilon_greedy_entropy(epsilon: np.ndarray | float, allowed: np.ndarray | int) -> np.ndarray:
    """Return the entropy of an ε-greedy choice among some number of allowed actions, in nats.

    >>> epsilon_greedy_entropy(0.5, np.array([1, 2])).round(4).tolist()
    [0.0, 0.5623]
    """
    count = np.maximum(allowed, 1)  # an agent that has left may have no action
    each_other = epsilon / count
    return entr(1 - epsilon + each_other) + (count - 1) * entr(each_other)
