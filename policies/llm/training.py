"""The stage behind all training of LoRA adapters: batches, learning-rate schedule and precision.

A *stage* is a resumable piece of training, as defined in ``hierwrap.policies.training``. Supervised
fine-tuning and implicit Q-learning differ only in the ``Job`` that they give to ``AdapterStage``.
"""

import abc
import contextlib
import dataclasses
import hashlib
import json
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import numpy as np
import peft
import torch
from peft.tuners.lora import LoraLayer
from transformers.modeling_layers import GradientCheckpointingLayer

from hierwrap.core import settings as checked
from hierwrap.core.errors import HierwrapError, InputError
from hierwrap.core.settings import Count, Positive, Seed, above, between
from hierwrap.policies.llm.backbone import Backbone, load_backbone
from hierwrap.policies.llm.sources import ADAPTER_WEIGHTS
from hierwrap.policies.llm.tokens import by_length
from hierwrap.policies.storage import (
    CHECKPOINT,
    optimizer_tensors,
    restore_optimizer,
    under_prefix,
    with_prefix,
)
from hierwrap.policies.training import AfterEachStep, Metrics, Stage, State

Losses: TypeAlias = Generator[torch.Tensor, None, None]
LossProgress: TypeAlias = Callable[[int, int, float], None]
"""Called after each step with the steps done, the steps in all, and the loss."""

Rank: TypeAlias = Annotated[int, between(1, 4096)]
Epochs: TypeAlias = Annotated[float, above(0, 1_000_000)]
BatchSize: TypeAlias = Annotated[int, between(1, 1_000_000)]

_MAX_GRADIENT_NORM = 1.0
_SETTINGS_WITHOUT_EFFECT_ON_RESULT = ("pass_tokens", "save_every", "gradient_checkpointing")
_SETTINGS_THAT_OLD_CHECKPOINTS_LACK = ("dropout", "dtype")


@dataclass(frozen=True)
class Settings(checked.Settings):
    """How an adapter is shaped and trained.

    Attributes:
        epochs: The number of passes over the samples. It may be a fraction.
        batch_size: The samples in each step of the optimiser.
        learning_rate: The peak rate, which falls linearly to 0 after the warm-up.
        warmup: The share of the steps over which the rate rises to its peak.
        rank: LoRA's rank r.
        alpha: LoRA's α. The adapter's output is scaled by α / r.
        modules: Names of the layers to adapt. Empty means every linear layer but the output.
        seed: Decides the adapter's first weights, the order of the samples, and dropout.
        pass_tokens: A batch with more tokens is split, and its gradients are accumulated.
        bf16: Whether to compute in bfloat16. A CPU without that type gets slower.
        gradient_checkpointing: Whether to compute activations again in the backward pass, which
            saves memory.
        save_every: The steps between two checkpoints.
        dropout: The share of a new adapter's inputs that are dropped while it trains.
        dtype: The type of the frozen weights. ``"bfloat16"`` halves their size, and implies
            ``bf16``. ``"fastest"`` takes bfloat16 where the device has it natively. The adapter
            itself stays in float32.

    >>> Settings(epochs=2, batch_size=8).steps(samples=100)
    25
    """

    epochs: Epochs = 3.0
    batch_size: BatchSize = 16
    learning_rate: Positive = 1e-3
    warmup: Annotated[float, between(0, 0.999)] = 0.05
    rank: Rank = 16
    alpha: Positive = 32.0
    modules: tuple[str, ...] = ()
    seed: Seed = 0
    pass_tokens: Count = 2048
    bf16: bool = False
    gradient_checkpointing: bool = False
    save_every: Count = 50
    dropout: Annotated[float, between(0, 0.99)] = 0.0
    dtype: Literal["float32", "bfloat16", "fastest"] = "float32"

    def backbone(self, model: str) -> Backbone:
        """Return the model with its weights in ``dtype``."""
        return load_backbone(model, self.dtype)

    def steps(self, samples: int) -> int:
        """Return the number of optimiser steps for this many samples."""
        return math.ceil(self.epochs * samples / min(self.batch_size, samples))

    def lora(self) -> peft.LoraConfig:
        """Return PEFT's config for a new adapter."""
        modules = list(self.modules) or "all-linear"
        return peft.LoraConfig(
            r=self.rank, lora_alpha=self.alpha, target_modules=modules, lora_dropout=self.dropout
        )


@dataclass
class Job:
    """The parameters to train, and the loss to minimise.

    Attributes:
        groups: Lists of parameters, each with its peak learning rate.
        lengths: The number of tokens in each sample.
        losses: Given indices of samples, yields losses whose sum is the sum over those samples.
            Each loss is differentiated before the generator goes on, so the adapter that
            computed it is still active.
        identity: JSON values that identify the model and the data. A checkpoint of anything else
            is refused.
        target_parameters: The parameters of a target network, which a checkpoint must hold too.
        after_step: Called with the number of steps done, for example to update a target network.
        save: Writes the trained adapters, after the last step.
    """

    groups: list[tuple[list[torch.nn.Parameter], float]]
    lengths: Sequence[int]
    losses: Callable[[list[int]], Losses]
    identity: object
    target_parameters: Sequence[torch.Tensor] = ()
    after_step: Callable[[int], None] = lambda steps_done: None
    save: Callable[[], None] = lambda: None


class AdapterStage(Stage):
    """Minimises a job's mean loss with AdamW. One step of the stage is one of the optimiser.

    Args:
        folder: Where the checkpoint is kept, and the adapter is written.
    """

    def __init__(self, name: str, folder: Path, settings: Settings) -> None:
        super().__init__(name, folder / CHECKPOINT, settings.save_every)
        self.folder = folder
        self.settings = settings

    @abc.abstractmethod
    def make_job(self, resources: contextlib.ExitStack) -> tuple[Backbone, Job]:
        """Load the model and add the adapters to train. Return the model and the job.

        Args:
            resources: Closed when the stage ends, for example to remove the adapters.
        """

    def report_to(self, progress: LossProgress) -> None:
        """Have a function called after each step."""

        def report(stage: Stage) -> None:
            progress(stage.steps_done, stage.length, stage.history[-1]["loss"])

        self.callbacks.append(AfterEachStep(report))

    def start(self, resources: contextlib.ExitStack) -> None:
        self._backbone, self._job = self.make_job(resources)
        # An adapter without a checkpoint cannot be resumed, and training would overwrite it.
        has_adapter = (self.folder / ADAPTER_WEIGHTS).exists()
        if has_adapter and not (self.folder / CHECKPOINT).exists():
            raise InputError(f"{self.folder} holds an adapter. Choose another folder.")

        groups = [{"params": parameters} for parameters, _ in self._job.groups]
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0, fused=True)
        self.length = self.settings.steps(len(self._job.lengths))
        # The base class's ``job`` is no Job. It is checkpointed, and must match on a resume.
        self.job = {"a digest of model, data and settings": _digest(self._job, self.settings)}

        resources.callback(self._release_model)
        resources.enter_context(torch.enable_grad())
        if self.settings.gradient_checkpointing:
            resources.enter_context(_gradient_checkpointing(self._backbone))

    def step(self, index: int) -> Metrics:
        model = self._backbone.model
        device = self._backbone.device
        batch = _batch_at(index, len(self._job.lengths), self.settings)
        use_bf16 = self.settings.bf16 or model.dtype == torch.bfloat16
        with (
            # Up to torch 2.10, a cache that was filled under no_grad stops later gradients.
            torch.autocast(device.type, torch.bfloat16, enabled=use_bf16, cache_enabled=False),
            _seeded_device(device, entropy=[self.settings.seed, index]),
            _lora_dropout(model),
        ):
            loss = self._accumulate_gradients(batch)

        gradient_norm = 0.0
        for parameters, _ in self._job.groups:
            gradient_norm += float(torch.nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM))
        if not math.isfinite(loss + gradient_norm):
            raise HierwrapError(
                f"The loss or its gradient is not finite at step {index + 1}. The last good "
                "checkpoint, if any, is kept. Try a lower learning_rate."
            )

        share_of_peak = _learning_rate_factor(index, self.length, self.settings.warmup)
        for group, (_, peak) in zip(self._optimizer.param_groups, self._job.groups, strict=True):
            group["lr"] = peak * share_of_peak
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._job.after_step(index + 1)
        return {"loss": loss}

    def finish(self) -> None:
        self._job.save()

    def state_dict(self) -> State:
        weights = with_prefix("weights", dict(enumerate(self._weights())))
        return weights | optimizer_tensors(self._optimizer)

    def load_state_dict(self, state: State) -> None:
        weights = self._weights()
        for index, value in under_prefix("weights", state).items():
            weights[int(index)].data.copy_(value)
        restore_optimizer(self._optimizer, state)

    def _weights(self) -> list[torch.Tensor]:
        """Return every tensor that training changes, in the order that a checkpoint has."""
        weights: list[torch.Tensor] = []
        for parameters, _ in self._job.groups:
            weights.extend(parameters)
        weights.extend(self._job.target_parameters)
        return weights

    def _accumulate_gradients(self, batch: list[int]) -> float:
        """Differentiate the batch's mean loss in passes of similar lengths, and return the loss."""
        lengths = [self._job.lengths[sample] for sample in batch]
        pass_cost = self._backbone.batching.capacity.pass_cost
        mean_loss = 0.0
        for positions in by_length(lengths, self.settings.pass_tokens, pass_cost=pass_cost):
            samples = [batch[position] for position in positions]
            with contextlib.closing(self._job.losses(samples)) as losses:
                for loss in losses:
                    (loss / len(batch)).backward()
                    mean_loss += loss.item() / len(batch)
        return mean_loss

    def _release_model(self) -> None:
        """Let the model be freed, as a later stage may need it in another dtype."""
        del self._backbone
        del self._job
        del self._optimizer


def _digest(job: Job, settings: Settings) -> str:
    """Return a digest of all that decides a job's result.

    Stored checkpoints are matched by it, so a setting that is added in a later release must be
    left out while it has its default.
    """
    deciding = dataclasses.asdict(settings)
    for name in _SETTINGS_WITHOUT_EFFECT_ON_RESULT:
        del deciding[name]
    defaults = dataclasses.asdict(Settings())
    for name in _SETTINGS_THAT_OLD_CHECKPOINTS_LACK:
        if deciding[name] == defaults[name]:
            del deciding[name]
    text = json.dumps((job.identity, deciding), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _batch_at(step: int, samples: int, settings: Settings) -> list[int]:
    """Return the indices of a step's samples, which depend on the step and the seed alone."""
    size = min(settings.batch_size, samples)
    epoch, start = divmod(step * size, samples)
    # A batch may reach from the end of one epoch into the next.
    this_epoch = np.random.default_rng([settings.seed, epoch]).permutation(samples)
    next_epoch = np.random.default_rng([settings.seed, epoch + 1]).permutation(samples)
    order = np.concatenate([this_epoch, next_epoch])
    return order[start : start + size].tolist()


def _learning_rate_factor(step: int, steps: int, warmup: float) -> float:
    """Return the share of the peak rate: it rises linearly, and then falls linearly to 0."""
    rising = (step + 1) / max(warmup * steps, 1)
    falling = (steps - step) / ((1 - warmup) * steps)
    return min(rising, falling, 1)


@contextlib.contextmanager
def _seeded_device(device: torch.device, entropy: list[int]) -> Iterator[None]:
    """Seed one device's generator within the block, so that a resume has the same dropout."""
    seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
    if device.type == "cpu":
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    else:
        with torch.random.fork_rng(devices=[device], device_type=device.type):
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
            yield


@contextlib.contextmanager
def _lora_dropout(model: torch.nn.Module) -> Iterator[None]:
    """Within the block, apply the dropout of the adapters that are being trained.

    This takes a hook, because PEFT puts an adapter's dropout in eval mode whenever that adapter
    is chosen.
    """
    with contextlib.ExitStack() as hooks:
        for layer in model.modules():
            if not isinstance(layer, LoraLayer):
                continue
            for adapter, dropout in layer.lora_dropout.items():
                is_trained = layer.lora_A[adapter].weight.requires_grad
                if is_trained and isinstance(dropout, torch.nn.Dropout):
                    hooks.enter_context(dropout.register_forward_hook(_apply_dropout))
        yield


def _apply_dropout(dropout: torch.nn.Dropout, inputs: object, output: torch.Tensor) -> torch.Tensor:
    """Return a dropout layer's output with the dropout that the layer skips in eval mode."""
    return torch.nn.functional.dropout(output, dropout.p)


@contextlib.contextmanager
def _gradient_checkpointing(backbone: Backbone) -> Iterator[None]:
    """Turn on gradient checkpointing without the dropout that ``model.train()`` would bring."""
    backbone.model.activation_checkpointing_enable()
    # These layers recompute their activations only in training mode, so they alone are put in it.
    for module in backbone.model.modules():
        module.training = isinstance(module, GradientCheckpointingLayer)
    try:
        yield
    finally:
        backbone.model.activation_checkpointing_disable()
        backbone.model.disable_input_require_grads()
        backbone.model.eval()
