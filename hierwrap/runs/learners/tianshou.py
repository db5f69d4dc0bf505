"""Epochs of any Tianshou algorithm, under Tianshou's own collector and trainer."""

import abc
from collections.abc import Collection
from typing import Any

from tianshou.algorithm.algorithm_base import OnPolicyAlgorithm
from tianshou.data import Batch, Collector
from tianshou.trainer import OffPolicyTrainerParams, OnPolicyTrainerParams

from hierwrap.policies.executors.checkpoints import restore_training, training_state
from hierwrap.policies.executors.lockstep_buffer import LockstepBuffer
from hierwrap.policies.storage import under_prefix, with_prefix
from hierwrap.policies.training import State
from hierwrap.runs.budget import Budget
from hierwrap.runs.learners.base import ExecutorLearner, OnStep
from hierwrap.wrappers.integrations.rows import Rows
from hierwrap.wrappers.integrations.tianshou_env import TianshouEnv

_MAX_IMAGE_BUFFER_BYTES = 2**30


class TianshouLearner(ExecutorLearner):
    joint = False
    """Whether the algorithm sees a team as one row, and not each agent as one."""
    extras: Collection[str] = ("mask",)
    """What the algorithm reads beside the features, as for ``TianshouEnv``."""

    def start(self, budget: Budget) -> None:
        super().start(budget)
        rows = Rows(self.env, self.joint, self.features, self.actions)
        self.rows = TianshouEnv(rows, infos=False, extras=self.extras)
        self.algorithm = self._make_algorithm().to(self.config.device)
        self._is_on_policy = isinstance(self.algorithm, OnPolicyAlgorithm)
        depth = min(self._buffer_depth(), sum(budget.lengths) + 1)
        self.buffer = LockstepBuffer(depth * rows.count, rows.count, self.joint)

    def state_dict(self) -> State:
        replay = {} if self._is_on_policy else self.buffer.to_arrays()
        return training_state(self.algorithm) | with_prefix("buffer", replay)

    def load_state_dict(self, state: State) -> None:
        restore_training(self.algorithm, state)
        if replay := under_prefix("buffer", state):
            self.buffer.add_arrays({name: values.numpy() for name, values in replay.items()})

    @abc.abstractmethod
    def _make_algorithm(self) -> Any: ...

    @abc.abstractmethod
    def _anneal(self, share_done: float) -> None:
        """Set what changes over the run, such as the learning rate."""

    def _epsilon(self, share_done: float) -> float:
        left = max(0, 1 - share_done / max(self.settings.exploration, 1e-9))
        return self.settings.final_epsilon + (1 - self.settings.final_epsilon) * left

    def _learn(self, length: int, seed: int, on_step: OnStep) -> float:
        steps = 0

        def after_step(_: Batch, step: Batch) -> None:
            nonlocal steps
            steps += 1
            step.rew = step.rew * self.settings.reward_scale
            if steps == length:  # the next epoch starts new episodes
                step.truncated = ~step.terminated

        def before_collecting(*_: int) -> None:
            self._anneal(on_step(steps))
            params.collection_step_num_env_steps = min(rollout, (length - steps) * len(self.rows))

        collector = Collector(self.algorithm, self.rows, self.buffer, True, on_step_hook=after_step)
        params = self._trainer_params(
            training_collector=collector,
            epoch_num_steps=length * len(self.rows),
            training_fn=before_collecting,
            batch_size=self.settings.batch_size,
            show_progress=False,
        )
        rollout = params.collection_step_num_env_steps
        self.rows.seed(seed)
        trainer = self.algorithm.create_trainer(params)
        trainer.reset()
        losses = trainer.execute_epoch().training_stat.smoothed_loss
        return float(losses.get("loss", sum(v for k, v in losses.items() if k.endswith("loss"))))

    def _trainer_params(self, **shared: Any) -> Any:
        rows, settings = len(self.rows), self.settings
        if self._is_on_policy:
            return OnPolicyTrainerParams(
                collection_step_num_env_steps=settings.rollout * rows,
                update_step_num_repetitions=settings.passes,
                **shared,
            )
        return OffPolicyTrainerParams(
            collection_step_num_env_steps=rows,
            update_step_num_gradient_steps_per_sample=settings.updates / rows,
            **shared,
        )

    def _buffer_depth(self) -> int:
        """Return how many steps the buffer holds for each row."""
        if self._is_on_policy:
            return self.settings.rollout + 1
        steps, features = self.settings.buffer_size, self.features
        if features.space.images:  # a step holds two observations and two states, as float32
            floats = len(self.env.agents) * features.space.size + features.state_space.size
            steps = min(steps, _MAX_IMAGE_BUFFER_BYTES // (8 * floats))
        longest_episode = self.env.max_steps or 2 * self.settings.epoch_length
        return max(steps // self.env.num_envs, longest_episode + 1)
