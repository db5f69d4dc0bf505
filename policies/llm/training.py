"""The Learner behind all training of adapters: batches, schedule and precision."""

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
from hierwrap.policies import training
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
from hierwrap.policies.training import Metrics, State

Losses: TypeAlias = Generator[torch.Tensor, None, None]
Progress: TypeAlias = Callable[[int, int, float], None]  # steps done, steps in all, latest loss
Rank: TypeAlias = Annotated[int, between(1, 4096)]
Epochs: TypeAlias = Annotated[float, above(0, 1_000_000)]
BatchSize: TypeAlias = Annotated[int, between(1, 1_000_000)]

_NO_EFFECT_ON_RESULT = ("pass_tokens", "save_every", "gradient_checkpointing")
_ADDED_AFTER_FIRST_RELEASE = ("dropout", "dtype")


@dataclass(frozen=True)
class Settings(checked.Settings):
    """How an adapter is shaped and trained.

    Attributes:
        epochs: Passes over the samples; a fraction stops within one.
        batch_size: Samples per step of the optimiser.
        learning_rate: The peak, reached after ``warmup`` of the steps; it then falls to 0.
        rank, alpha: LoRA's rank r, and its scale α / r.
        modules: Names of the layers to adapt. Empty means every linear layer but the output.
        pass_tokens: A batch with more tokens is split, and its gradients accumulated.
        bf16: Compute in bfloat16. A CPU without that type gets slower.
        gradient_checkpointing: Compute activations again in the backward pass, to save memory.
        save_every: Steps between checkpoints.
        dropout: The share of a new adapter's inputs that are dropped while it trains.
        dtype: That of the frozen weights. ``"bfloat16"`` halves them, and implies ``bf16``.
            ``"fastest"`` takes it where the device has it natively. Adapters stay in float32.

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
        """Return the shape of a new adapter."""
        modules = list(self.modules) or "all-linear"
        return peft.LoraConfig(
            r=self.rank, lora_alpha=self.alpha, target_modules=modules, lora_dropout=self.dropout
        )


@dataclass
class Job:
    """What to train.

    Attributes:
        groups: What the optimiser changes: lists of parameters, each with its peak learning rate.
        lengths: The tokens in each sample.
        losses: Given indices of samples, yields losses whose sum is the sum over those samples.
            Each is differentiated before the generator goes on, under the adapter it has set.
        identity: The model and the data. A checkpoint of anything else is refused.
        averages: Tensors that ``after_step`` changes, which a checkpoint must hold too.
    """

    groups: list[tuple[list[torch.nn.Parameter], float]]
    lengths: Sequence[int]
    losses: Callable[[list[int]], Losses]
    identity: object
    averages: Sequence[torch.Tensor] = ()
    after_step: Callable[[int], None] = lambda steps_done: None


def train(
    backbone: Backbone, job: Job, settings: Settings, folder: Path, progress: Progress | None
) -> None:
    """Minimise the job's mean loss, going on from the checkpoint in ``folder`` if there is one."""
    if (folder / ADAPTER_WEIGHTS).exists() and not (folder / CHECKPOINT).exists():
        raise InputError(f"{folder} holds an adapter. Choose another folder.")
    learner = _AdapterLearner(backbone, job, settings)
    identity = json.dumps((job.identity, _identifying_settings(settings)), sort_keys=True)
    digest = {"a digest of model, data and settings": hashlib.sha256(identity.encode()).hexdigest()}

    def report(done: int, history: list[Metrics]) -> None:
        if progress:
            progress(done, learner.steps, history[-1]["loss"])

    with torch.enable_grad(), _recomputing(backbone, settings.gradient_checkpointing):
        path = folder / CHECKPOINT
        training.train([learner], learner.steps, path, digest, report, settings.save_every)


class _AdapterLearner:
    """A Learner whose epoch is one step of the optimiser."""

    def __init__(self, backbone: Backbone, job: Job, settings: Settings) -> None:
        self.job, self.settings, self.steps = job, settings, settings.steps(len(job.lengths))
        groups = [{"params": parameters} for parameters, _ in job.groups]
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0, fused=True)
        self._tensors = [*(p for group, _ in job.groups for p in group), *job.averages]
        self._model = backbone.model
        self._device = backbone.device
        self._pass_cost = backbone.batching.capacity.pass_cost

    def learn(self, epoch: int) -> Metrics:
        job, settings = self.job, self.settings
        batch = _batch(epoch, len(job.lengths), settings)
        bf16 = settings.bf16 or self._model.dtype == torch.bfloat16
        # Up to torch 2.10, a cache filled under no_grad stops later gradients to those weights.
        precision = torch.autocast(self._device.type, torch.bfloat16, bf16, cache_enabled=False)
        with precision, _seeded(self._device, [settings.seed, epoch]), _lora_dropout(self._model):
            loss = self._accumulate(batch)
        norm = sum(torch.nn.utils.clip_grad_norm_(group, 1.0) for group, _ in job.groups)
        if not math.isfinite(loss + float(norm)):
            raise HierwrapError(
                f"The loss or its gradient is not finite at step {epoch + 1}. The last good "
                "checkpoint, if any, is kept. Try a lower learning_rate."
            )
        for group, (_, peak) in zip(self._optimizer.param_groups, job.groups, strict=True):
            group["lr"] = peak * _schedule(epoch, self.steps, settings)
        self._optimizer.step()
        self._optimizer.zero_grad()
        job.after_step(epoch + 1)
        return {"loss": loss}

    def state_dict(self) -> State:
        weights = with_prefix("weights", dict(enumerate(self._tensors)))
        return weights | optimizer_tensors(self._optimizer)

    def load_state_dict(self, state: State) -> None:
        for index, value in under_prefix("weights", state).items():
            self._tensors[int(index)].data.copy_(value)
        restore_optimizer(self._optimizer, state)

    def _accumulate(self, batch: list[int]) -> float:
        mean, lengths = 0.0, [self.job.lengths[i] for i in batch]
        for group in by_length(lengths, self.settings.pass_tokens, pass_cost=self._pass_cost):
            with contextlib.closing(self.job.losses([batch[i] for i in group])) as losses:
                for loss in losses:
                    (loss / len(batch)).backward()
                    mean += loss.item() / len(batch)
        return mean


def _identifying_settings(settings: Settings) -> dict[str, object]:
    """Return the settings that decide the result.

    A stored checkpoint is matched by these, so a setting that is added later must be left out
    while it has its default.
    """
    unused = [
        name
        for name in _ADDED_AFTER_FIRST_RELEASE
        if getattr(settings, name) == getattr(Settings, name)
    ]
    left_out = *_NO_EFFECT_ON_RESULT, *unused
    return {k: v for k, v in dataclasses.asdict(settings).items() if k not in left_out}


def _batch(step: int, samples: int, settings: Settings) -> list[int]:
    """Return a step's samples. They depend on the step alone, so that resuming changes nothing."""
    size = min(settings.batch_size, samples)
    epoch, start = divmod(step * size, samples)
    rngs = [np.random.default_rng([settings.seed, epoch + i]) for i in range(2)]
    return np.concatenate([rng.permutation(samples) for rng in rngs])[start : start + size].tolist()


def _schedule(step: int, steps: int, settings: Settings) -> float:
    rising = (step + 1) / max(settings.warmup * steps, 1)
    falling = (steps - step) / ((1 - settings.warmup) * steps)
    return min(rising, falling, 1)


@contextlib.contextmanager
def _seeded(device: torch.device, entropy: list[int]) -> Iterator[None]:
    """Seed one device's generator, so that resuming changes nothing, and then put it back."""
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
    """Turn on the dropout of the adapters in training."""
    with contextlib.ExitStack() as hooks:
        for layer in (module for module in model.modules() if isinstance(module, LoraLayer)):
            for name, dropout in layer.lora_dropout.items():
                if (
                    isinstance(dropout, torch.nn.Dropout)
                    and layer.lora_A[name].weight.requires_grad
                ):
                    hooks.enter_context(dropout.register_forward_hook(_drop))
        yield


def _drop(dropout: torch.nn.Dropout, inputs: object, output: torch.Tensor) -> torch.Tensor:
    """A hook, as PEFT puts an adapter's dropout in eval mode whenever that adapter is chosen."""
    return torch.nn.functional.dropout(output, dropout.p)


@contextlib.contextmanager
def _recomputing(backbone: Backbone, enabled: bool) -> Iterator[None]:
    """Turn on gradient checkpointing without dropout, which ``model.train()`` would bring."""
    if not enabled:
        yield
        return
    backbone.model.activation_checkpointing_enable()
    for module in backbone.model.modules():
        module.training = isinstance(module, GradientCheckpointingLayer)
    try:
        yield
    finally:
        backbone.model.activation_checkpointing_disable()
        backbone.model.disable_input_require_grads()
        backbone.model.eval()
