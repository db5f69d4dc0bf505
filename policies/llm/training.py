"""The loop behind all training of adapters: batches, schedule, precision and checkpoints."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import peft
import torch
from accelerate import Accelerator
from transformers.modeling_layers import GradientCheckpointingLayer

from hierwrap.core.errors import HierwrapError, InputError, quote
from hierwrap.core.interrupts import finishing_first
from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.checkpoints import Checkpoint
from hierwrap.policies.llm.tokens import by_length

Losses: TypeAlias = Generator[torch.Tensor, None, None]
Progress: TypeAlias = Callable[[int, int, float], None]  # steps done, steps in all, latest loss

_INCIDENTAL = ("pass_tokens", "save_every", "gradient_checkpointing")


@dataclass(frozen=True)
class Settings:
    """How an adapter is shaped and trained.

    Attributes:
        epochs: Passes over the samples; a fraction stops within one.
        batch_size: Samples per step of the optimiser.
        learning_rate: The peak, reached after ``warmup`` of the steps; it then falls to 0.
        rank, alpha: LoRA's rank r, and its scale α / r.
        modules: Names of the layers to adapt. Empty means every linear layer but the output.
        pass_tokens: A batch with more tokens is split, and its gradients accumulated.
        bf16: Compute in bfloat16. Meant for GPUs; most CPUs get slower.
        gradient_checkpointing: Compute activations again in the backward pass, to save memory.
        save_every: Steps between checkpoints.

    >>> Settings(epochs=2, batch_size=8).steps(samples=100)
    25
    """

    epochs: float = 3.0
    batch_size: int = 16
    learning_rate: float = 1e-3
    warmup: float = 0.05
    rank: int = 16
    alpha: float = 32.0
    modules: tuple[str, ...] = ()
    seed: int = 0
    pass_tokens: int = 2048
    bf16: bool = False
    gradient_checkpointing: bool = False
    save_every: int = 50

    def __post_init__(self) -> None:
        counts = ("batch_size", "rank", "pass_tokens", "save_every")
        for name in (*counts, "epochs", "learning_rate", "alpha"):
            value = getattr(self, name)
            kind, noun = (int, "whole number") if name in counts else (int | float, "number")
            if not isinstance(value, kind) or not 0 < value < math.inf:
                raise InputError(f"{name} must be a {noun} above 0, not {quote(value)}.")
        if not 0 <= self.warmup < 1:
            raise InputError(f"warmup must be a share from 0 to below 1, not {self.warmup}.")

    def steps(self, samples: int) -> int:
        """Return the number of optimiser steps for this many samples."""
        return math.ceil(self.epochs * samples / min(self.batch_size, samples))

    def lora(self) -> peft.LoraConfig:
        """Return the shape of a new adapter."""
        modules = list(self.modules) or "all-linear"
        return peft.LoraConfig(r=self.rank, lora_alpha=self.alpha, target_modules=modules)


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
    groups = [{"params": parameters} for parameters, _ in job.groups]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0, fused=True)
    tensors = [*(p for group, _ in job.groups for p in group), *job.averages]
    checkpoint = Checkpoint(folder, tensors, optimizer, (job.identity, _essence(settings)))
    accelerator = Accelerator(cpu=backbone.device.type == "cpu")
    steps = settings.steps(len(job.lengths))
    with torch.enable_grad(), _recomputing(backbone, settings.gradient_checkpointing):
        for done in range(checkpoint.restore() + 1, steps + 1):
            with finishing_first() as interrupted:
                batch = _batch(done - 1, len(job.lengths), settings)
                with torch.autocast(backbone.device.type, torch.bfloat16, enabled=settings.bf16):
                    loss = _accumulate(job, batch, settings, accelerator)
                norm = sum(accelerator.clip_grad_norm_(group, 1.0) for group, _ in job.groups)
                _check_finite(loss + float(norm), done, folder)
                _descend(job, optimizer, _schedule(done - 1, steps, settings))
                job.after_step(done)
                if progress:
                    progress(done, steps, loss)
                if interrupted or done % settings.save_every == 0 or done == steps:
                    checkpoint.save(done)


def _essence(settings: Settings) -> dict[str, object]:
    """Return the settings that decide the result.

    A stored checkpoint is matched by these, so a setting that is added later must be left out
    while it has its default.
    """
    return {k: v for k, v in dataclasses.asdict(settings).items() if k not in _INCIDENTAL}


def _check_finite(value: float, step: int, folder: Path) -> None:
    if not math.isfinite(value):
        raise HierwrapError(
            f"The loss or its gradient is not finite at step {step}. The last good "
            f"checkpoint, if any, is still in {folder}. Try a lower learning_rate."
        )


def _descend(job: Job, optimizer: torch.optim.Optimizer, share_of_peak: float) -> None:
    for group, (_, peak) in zip(optimizer.param_groups, job.groups, strict=True):
        group["lr"] = peak * share_of_peak
    optimizer.step()
    optimizer.zero_grad()


def _batch(step: int, samples: int, settings: Settings) -> list[int]:
    """Return a step's samples. They depend on the step alone, so that resuming changes nothing."""
    size = min(settings.batch_size, samples)
    epoch, start = divmod(step * size, samples)
    rngs = [np.random.default_rng([settings.seed, epoch + i]) for i in range(2)]
    return np.concatenate([rng.permutation(samples) for rng in rngs])[start : start + size].tolist()


def _accumulate(job: Job, batch: list[int], settings: Settings, accelerator: Accelerator) -> float:
    mean = 0.0
    for group in by_length([job.lengths[i] for i in batch], settings.pass_tokens):
        with contextlib.closing(job.losses([batch[i] for i in group])) as losses:
            for loss in losses:
                accelerator.backward(loss / len(batch))
                mean += loss.item() / len(batch)
    return mean


def _schedule(step: int, steps: int, settings: Settings) -> float:
    rising = (step + 1) / max(settings.warmup * steps, 1)
    falling = (steps - step) / ((1 - settings.warmup) * steps)
    return min(rising, falling, 1)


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
