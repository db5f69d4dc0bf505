"""A language model under an adapter of all its layers, which a planner learner trains by Adam."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from hierwrap.core.errors import HierwrapError, InputError
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.parts import Translator
from hierwrap.policies.llm import decoding
from hierwrap.policies.llm.finetune import trainable_adapter
from hierwrap.policies.llm.training import Settings
from hierwrap.policies.planners.frozen_model import FrozenModel
from hierwrap.policies.planners.learner import PlannerSetup, local_model_of
from hierwrap.policies.planners.policy_gradient import NOTHING_LEARNT
from hierwrap.policies.storage import (
    optimizer_tensors,
    restore_optimizer,
    under_prefix,
    with_prefix,
)
from hierwrap.policies.training import State

_MAX_GRADIENT_NORM = 1.0


class Trainee:
    """A new adapter, or a copy of the one that a model was given, with its optimiser.

    Attributes:
        adapter: The adapter's name on the model's backbone.
        steps: How many steps the optimiser has taken.
    """

    def __init__(self, frozen: FrozenModel, rank: int) -> None:
        self._backbone = frozen.backbone
        seed = int(torch.randint(2**31, ()))
        shape = Settings(rank=rank, alpha=2 * rank, seed=seed)
        self._resources = contextlib.ExitStack()
        self.adapter = self._resources.enter_context(
            trainable_adapter(self._backbone, shape, frozen.start)
        )
        self._parameters = self._backbone.unfreeze(self.adapter)
        self._optimizer = torch.optim.Adam(self._parameters, betas=(0.9, 0.98), fused=True)
        self.steps = 0

    def step(self, learning_rate: float) -> None:
        """Apply the gradients that have been accumulated, and clear them."""
        norm = torch.nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM)
        if not norm.isfinite():
            raise HierwrapError(
                "The planner's gradient is not finite. The last good checkpoint, if any, is kept. "
                "Try a lower tuning.learning_rate."
            )
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.steps += 1

    def save(self, folder: Path) -> None:
        """Write the adapter as a PEFT folder."""
        if self.steps == 0:
            raise InputError(NOTHING_LEARNT)
        self._backbone.save_adapter(self.adapter, folder)

    def close(self) -> None:
        """Take the adapter off the backbone."""
        self._resources.close()

    def state_dict(self) -> State:
        weights = with_prefix("adapter", self._backbone.weights(self.adapter))
        return {**weights, **optimizer_tensors(self._optimizer), "steps": self.steps}

    def load_state_dict(self, state: State) -> None:
        self._backbone.set_weights(self.adapter, under_prefix("adapter", state))
        restore_optimizer(self._optimizer, state)
        self.steps = state["steps"]


class Sampler:
    """The model under an adapter that may change, as a language model for an LLMPlanner.

    Args:
        explores: Whether it samples its replies, or takes the likeliest.
    """

    def __init__(
        self, setup: PlannerSetup, frozen: FrozenModel, adapter: str | None, explores: bool
    ) -> None:
        self._original = setup.planner
        self._max_tokens = local_model_of(setup.planner).max_tokens
        self._frozen = frozen
        self._backbone = frozen.backbone
        self._adapter = adapter
        self._explores = explores

    def planner(self, translator: Translator) -> LLMPlanner:
        """Return a planner that asks this model, with as many retries as the one that is tuned."""
        assert isinstance(self._original, LLMPlanner)
        return LLMPlanner(self, translator, retries=self._original.retries)

    def __call__(self, prompt: str) -> str:
        return self.batch([prompt])[0]

    def batch(self, prompts: Sequence[str]) -> list[str]:
        with self._backbone.using(self._adapter):
            return decoding.generate(self._backbone, prompts, self._noise, self._max_tokens)

    def choose(self, prompts: Sequence[str], options: Sequence[Sequence[str]]) -> list[str]:
        self._frozen.check_prompts(prompts)
        with self._backbone.using(self._adapter):
            return decoding.choose(self._backbone, prompts, options, self._noise)

    def _noise(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return noise for the Gumbel-max trick, from the generator that training seeds."""
        if not self._explores:
            return np.zeros(shape, np.float32)
        return -torch.empty(shape).exponential_().log().numpy()
