"""Offline implicit Q-learning (Kostrikov, Nair and Levine, 2022) of an executor's adapter."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch

from hierwrap.core.errors import InputError, check_count, quote
from hierwrap.core.files import lock_folder
from hierwrap.core.settings import Count, NonNegative, Positive, Share
from hierwrap.policies.executors.text.critic import Critic
from hierwrap.policies.executors.text.losses import (
    actor_loss,
    expectile_loss,
    kl_loss,
    polyak_update,
    td_loss,
)
from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.finetune import encode_pairs, trainable_adapter
from hierwrap.policies.llm.forward import reply_losses
from hierwrap.policies.llm.sources import find_adapter
from hierwrap.policies.llm.training import Job, Losses, Progress, Settings, train
from hierwrap.policies.storage import read_tensors, write_tensors

_HEADS = "heads.safetensors"


class Transition(NamedTuple):
    """One step of an executor. ``next_prompt`` is ``None`` where no value follows."""

    prompt: str
    action: str
    reward: float
    next_prompt: str | None


@dataclass(frozen=True)
class ImplicitQSettings(Settings):
    """The settings of fine-tuning, where ``learning_rate`` is the actor's, and these.

    Attributes:
        expectile: τ. At 0.5, V is the mean of Q over the data's actions; near 1, their best.
        beta: β. At 0 the actor clones the data; the higher, the more it prefers good actions.
        max_weight: The most that one sample can count for the actor.
        polyak: The share of the way that the target moves, every ``target_every`` steps.
        hidden: The widths of the hidden layers in the Q and V heads.

    >>> ImplicitQSettings(expectile=1.5)
    Traceback (most recent call last):
    hierwrap.core.errors.InputError: expectile must be from 0 to 1, not 1.5.
    """

    learning_rate: Positive = 1e-4
    critic_learning_rate: Positive = 1e-3
    discount: Share = 0.99
    expectile: Share = 0.7
    beta: NonNegative = 3.0
    max_weight: Positive = 20.0
    polyak: Share = 0.2
    target_every: Count = 2
    hidden: tuple[int, ...] = (256, 256)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("The number of hidden layers", len(self.hidden), least=0, most=16)
        for width in self.hidden:
            check_count("A hidden layer's width", width, most=8192)


class Online(NamedTuple):
    """Makes training a round of the online stage: ``kl`` holds the actor near ``reference``."""

    reference: Path
    kl: float


def learn_implicit_q(
    model: str,
    transitions: Iterable[Transition],
    out: str | os.PathLike[str],
    settings: ImplicitQSettings | None = None,
    *,
    start: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    online: Online | None = None,
) -> Path:
    """Train an actor and its critic on recorded steps, and return the actor's PEFT folder.

    The arguments are those of `finetune`, and it resumes in the same way. The actor and the critic
    both begin as copies of ``start``. The critic is saved in the subfolder ``critic``, and an
    ``online`` round goes on from that of ``start``.
    """
    settings = settings or ImplicitQSettings()
    out = Path(out)
    first = None if start is None else find_adapter(start)
    old_critic = find_adapter(first.folder / "critic") if online and first else first
    backbone = settings.backbone(model)
    data = _Data(backbone, list(transitions))
    with (
        lock_folder(out, "adapter"),
        trainable_adapter(backbone, settings, first) as actor,
        trainable_adapter(backbone, settings, old_critic) as critic,
        trainable_adapter(backbone, settings, old_critic) as target,
    ):
        learner = _Learner(backbone, data, settings, actor, critic, target)
        identity: list[object] = [
            backbone.source.fingerprint,
            first and first.digest,
            data.transitions,
        ]
        if online and old_critic:
            reference = find_adapter(online.reference)
            learner.go_online(old_critic.folder, backbone.load_adapter(reference), online.kl)
            identity += [reference.digest, online.kl]
        train(backbone, learner.job(identity), settings, out, progress)
        backbone.save_adapter(critic, out / "critic")
        heads = learner.critic.heads.state_dict()
        write_tensors(out / "critic" / _HEADS, heads, {})
        backbone.save_adapter(actor, out)
    return out


class _Data:
    """Transitions, checked and tokenized."""

    def __init__(self, backbone: Backbone, transitions: list[Transition]) -> None:
        for number, step in enumerate(transitions, start=1):
            if not isinstance(step.reward, int | float) or not math.isfinite(step.reward):
                raise InputError(f"Transition {number} has the reward {quote(step.reward)}.")
        self.transitions = transitions
        self.samples = encode_pairs(backbone, [(t.prompt, t.action) for t in transitions])
        self.next_samples = encode_pairs(backbone, [(t.next_prompt or "", "") for t in transitions])
        self.rewards = torch.tensor([float(t.reward) for t in transitions], device=backbone.device)
        self.done = torch.tensor(
            [t.next_prompt is None for t in transitions], device=backbone.device
        )


class _Learner:
    def __init__(
        self,
        backbone: Backbone,
        data: _Data,
        settings: ImplicitQSettings,
        actor: str,
        critic: str,
        target: str,
    ) -> None:
        self.backbone, self.data, self.settings, self.actor = backbone, data, settings, actor
        self.critic = Critic(backbone, critic, settings.hidden, settings.seed)
        self.target = Critic(backbone, target, settings.hidden, settings.seed)
        self._reference, self._kl = "", 0.0

    def go_online(self, critic: Path, reference: str, kl: float) -> None:
        self._reference, self._kl = reference, kl
        for own in (self.critic, self.target):
            own.heads.load_state_dict(read_tensors(critic / _HEADS)[0])

    def job(self, identity: object) -> Job:
        self.backbone.unfreeze(self.critic.adapter)
        return Job(
            groups=[
                (self.backbone.unfreeze(self.actor), self.settings.learning_rate),
                (self.critic.parameters(), self.settings.critic_learning_rate),
            ],
            lengths=[len(prompt) + len(action) for prompt, action in self.data.samples],
            losses=self.losses,
            identity=identity,
            averages=self.target.parameters(),
            after_step=self.update_target,
        )

    def losses(self, indices: list[int]) -> Losses:
        """Yield the critic's loss and then the actor's (Multi², algorithm 2)."""
        data, settings = self.data, self.settings
        samples = [data.samples[i] for i in indices]
        with torch.no_grad():
            target_q, _ = self.target(samples)
            next_value = self._next_values(indices)
            if self._kl:
                with self.backbone.using(self._reference):
                    reference = -reply_losses(self.backbone, samples)
        with self.backbone.using(self.critic.adapter):
            q, value = self.critic(samples)
            td = td_loss(
                q, data.rewards[indices], next_value, data.done[indices], settings.discount
            )
            yield (td + expectile_loss(target_q, value, settings.expectile)).sum()
        with self.backbone.using(self.actor):
            log_probability = -reply_losses(self.backbone, samples)
            advantage = target_q - value
            loss = actor_loss(log_probability, advantage, settings.beta, settings.max_weight)
            if self._kl:
                loss = loss + self._kl * kl_loss(log_probability, reference)
            yield loss.sum()

    def update_target(self, steps_done: int) -> None:
        if steps_done % self.settings.target_every == 0:
            polyak_update(self.target.parameters(), self.critic.parameters(), self.settings.polyak)

    def _next_values(self, indices: list[int]) -> torch.Tensor:
        going_on = ~self.data.done[indices]
        values = torch.zeros_like(going_on, dtype=torch.float32)
        if following := [self.data.next_samples[i] for i in indices if not self.data.done[i]]:
            values[going_on] = self.critic(following)[1]
        return values
