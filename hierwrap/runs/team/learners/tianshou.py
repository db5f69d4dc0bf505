"""Epochs under Tianshou's own collector and trainer."""

import abc
from typing import Any

import torch
from tianshou.algorithm.optim import TorchOptimizerFactory
from tianshou.data import Batch, Collector

from hierwrap.policies.executors.lockstep_buffer import LockstepBuffer
from hierwrap.policies.executors.networks import AgentNetwork
from hierwrap.policies.storage import Tensors
from hierwrap.runs.team.learners.base import (
    Learner,
    Tick,
    restore_training,
    training_state,
)
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.libraries import to_tianshou


class TianshouLearner(Learner):
    network: AgentNetwork
    joint: bool
    """Whether the algorithm sees a team as one row."""

    def __init__(self, env: BatchedSubgoalWrapper, settings: Any, device: str) -> None:
        super().__init__(env, settings, device)
        self.rows = to_tianshou(env, joint=self.joint, infos=False)
        self.algorithm = self._make_algorithm(TorchOptimizerFactory(self._make_adam)).to(device)
        self.buffer = LockstepBuffer(self._depth() * len(self.rows), len(self.rows))

    def learn(self, length: int, seed: int, tick: Tick) -> float:
        steps = 0

        def on_step(_: Batch, step: Batch) -> None:
            nonlocal steps
            steps += 1
            step.rew = step.rew * self.settings.reward_scale
            if steps == length:  # the next epoch starts new episodes
                step.truncated = ~step.terminated

        def before_collecting(*_: int) -> None:
            self._anneal(tick(steps))
            params.collection_step_num_env_steps = min(rollout, (length - steps) * len(self.rows))

        collector = Collector(self.algorithm, self.rows, self.buffer, True, on_step_hook=on_step)
        params = self._trainer_params(
            training_collector=collector,
            epoch_num_steps=length * len(self.rows),
            training_fn=before_collecting,
            show_progress=False,
        )
        rollout = params.collection_step_num_env_steps
        self.rows.seed(seed)
        trainer = self.algorithm.create_trainer(params)
        trainer.reset()
        return float(trainer.execute_epoch().training_stat.smoothed_loss["loss"])

    def to_tensors(self) -> Tensors:
        return training_state(self.algorithm, self._adam)

    def restore(self, tensors: Tensors) -> None:
        restore_training(self.algorithm, self._adam, tensors)

    def _make_adam(self, parameters: Any) -> torch.optim.Adam:
        self._adam = torch.optim.Adam(parameters, self.settings.learning_rate, fused=True)
        return self._adam

    def _anneal(self, share_done: float) -> None:
        self._adam.param_groups[0]["lr"] = self.settings.learning_rate * (1 - share_done)

    @abc.abstractmethod
    def _make_algorithm(self, optim: Any) -> Any: ...

    @abc.abstractmethod
    def _trainer_params(self, **shared: Any) -> Any: ...

    @abc.abstractmethod
    def _depth(self) -> int:
        """Return how many steps the buffer holds for each row."""
