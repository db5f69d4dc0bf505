"""Offline implicit Q-learning (Kostrikov, Nair and Levine, 2022) of a text executor's adapter.

The actor, the critic and the target critic are three LoRA adapters on one frozen model. The
losses come first, as pure functions. Each takes tensors shaped ``[samples]``, and returns a tensor
of the same shape.

Equation numbers are those of the paper on Multi², a method for text games whose executor is trained
in this way. In the formulas, o is a prompt, a is the action's text, and o' is the next prompt.
"""

import contextlib
import itertools
import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from hierwrap.core.errors import InputError, check_count, quote
from hierwrap.core.files import lock_folder
from hierwrap.core.settings import Count, NonNegative, Positive, Share
from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.finetune import encode_pairs, trainable_adapter
from hierwrap.policies.llm.forward import Sample, reply_losses, reply_states
from hierwrap.policies.llm.sources import find_adapter
from hierwrap.policies.llm.training import AdapterStage, Job, Losses, LossProgress, Settings
from hierwrap.policies.storage import read_tensors, write_tensors
from hierwrap.policies.training import run_stages

_MAX_LOG_RATIO = 10
"""Caps log(π_ref / π) in `kl_loss`, so that its exponential cannot overflow."""


def td_loss(q: Tensor, reward: Tensor, next_value: Tensor, done: Tensor, discount: float) -> Tensor:
    """Return the loss of Q: (r + γ V(o') − Q(o, a))² (Multi², equation 4).

    V(o') counts as 0 where ``done`` is true, and gets no gradient.
    """
    bootstrap_value = next_value.detach().masked_fill(done, 0)
    target = reward + discount * bootstrap_value
    return (target - q) ** 2


def expectile_loss(q: Tensor, value: Tensor, expectile: float) -> Tensor:
    """Return the loss of V: |τ − 1(u < 0)| u², where u = Q − V and τ is the expectile.

    This is equation 5 of Multi², which omits the square. Q gets no gradient.
    """
    advantage = q.detach() - value
    weight = torch.where(advantage < 0, 1 - expectile, expectile)
    return weight * advantage**2


def actor_loss(
    log_probability: Tensor, advantage: Tensor, beta: float, max_weight: float
) -> Tensor:
    """Return the advantage-weighted loss −exp(β A) log π(a | o) (Multi², equation 6).

    The weight exp(β A) is clipped at ``max_weight``, and gets no gradient.
    """
    weight = torch.exp(beta * advantage.detach()).clamp(max=max_weight)
    return -weight * log_probability


def kl_loss(log_probability: Tensor, reference: Tensor) -> Tensor:
    """Return Schulman's estimate of KL(π ‖ π_ref): r − 1 − log r, where r = π_ref / π.

    Args:
        log_probability: log π of actions that were sampled from π.
        reference: log π_ref of the same actions.
    """
    log_ratio = (reference.detach() - log_probability).clamp(max=_MAX_LOG_RATIO)
    return log_ratio.exp() - 1 - log_ratio


@torch.no_grad()
def polyak_update(targets: Iterable[Tensor], sources: Iterable[Tensor], rate: float) -> None:
    """Set each target to (1 − rate) × target + rate × source, in place."""
    for target, source in zip(targets, sources, strict=True):
        target.lerp_(source, rate)


class TextCritic:
    """Estimates V(prompt) and Q(prompt, action) in one pass through the backbone.

    V reads the hidden state before the action's first token, and Q the one after its last.

    Args:
        backbone: The language model, which the actor shares.
        adapter: The name of the critic's adapter, which is already on the backbone.
        hidden: The sizes of each head's hidden layers.
        seed: Decides the heads' initial weights.
    """

    def __init__(self, backbone: Backbone, adapter: str, hidden: Sequence[int], seed: int) -> None:
        self._backbone = backbone
        self.adapter = adapter
        state_size = backbone.model.get_output_embeddings().in_features
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            q_head = _value_head(state_size, hidden)
            v_head = _value_head(state_size, hidden)
        self.heads = nn.ModuleDict({"q": q_head, "v": v_head}).to(backbone.device)

    def parameters(self) -> list[nn.Parameter]:
        """Return the parameters of the adapter, and then those of the heads."""
        return [*self._backbone.parameters(self.adapter), *self.heads.parameters()]

    def __call__(self, samples: Sequence[Sample]) -> tuple[torch.Tensor, torch.Tensor]:
        """Return Q and V, each ``[samples]``, given the token ids of prompts and actions."""
        with self._backbone.using(self.adapter):
            all_states = reply_states(self._backbone, samples)
        # Each token has the state that predicts it. An action's tokens close with an end token, so
        # its last state has seen its whole text, and even an empty action has one state.
        states_by_sample = all_states.split([len(action) for _, action in samples])
        after_action = torch.stack([states[-1] for states in states_by_sample])
        q = self.heads["q"](after_action)
        before_action = torch.stack([states[0] for states in states_by_sample])
        value = self.heads["v"](before_action)
        return q[:, 0].float(), value[:, 0].float()


def _value_head(state_size: int, hidden: Sequence[int]) -> nn.Module:
    """Return an MLP from a hidden state to one number."""
    sizes = [state_size, *hidden]
    # The scale of the last hidden state differs a hundredfold between backbones.
    layers: list[nn.Module] = [nn.LayerNorm(state_size)]
    for inputs, outputs in itertools.pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    output = nn.Linear(sizes[-1], 1)
    # Starting at 0 makes every advantage 0, so that the actor clones until the critic knows better.
    nn.init.zeros_(output.weight)
    nn.init.zeros_(output.bias)
    return nn.Sequential(*layers, output)


_CRITIC_FOLDER = "critic"
_HEADS_FILE = "heads.safetensors"


class Transition(NamedTuple):
    """One step of an executor. ``next_prompt`` is ``None`` where no value follows."""

    prompt: str
    action: str
    reward: float
    next_prompt: str | None


@dataclass(frozen=True)
class ImplicitQSettings(Settings):
    """The settings of fine-tuning, with those of implicit Q-learning added.

    Attributes:
        learning_rate: The actor's peak learning rate.
        critic_learning_rate: The critic's peak learning rate.
        discount: The discount factor γ, for each action.
        expectile: τ. At 0.5, V is the mean of Q over the data's actions. Near 1, it is their best.
        beta: The inverse temperature β. At 0 the actor clones the data, and the higher it is, the
            more the actor prefers actions with a high advantage.
        max_weight: The cap on a sample's advantage weight.
        polyak: The share of the way that the target critic moves toward the critic in an update.
        target_every: The steps between two updates of the target critic.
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
    """Makes training a round of Multi²'s online stage.

    Attributes:
        reference: The folder of the offline actor.
        kl: The weight of the KL divergence that holds the actor near that reference.
    """

    reference: Path
    kl: float


def learn_implicit_q(
    model: str,
    transitions: Iterable[Transition],
    out: str | os.PathLike[str],
    settings: ImplicitQSettings | None = None,
    *,
    start: str | os.PathLike[str] | None = None,
    progress: LossProgress | None = None,
    online: Online | None = None,
) -> Path:
    """Run the stage ``ImplicitQLearning`` alone, and return the actor's PEFT folder.

    If ``out`` holds a checkpoint of the same training, the training resumes from it.

    Args:
        model: ``MODEL[@REVISION]`` on the Hugging Face hub, or a folder.
        transitions: The recorded steps to learn from.
        out: The folder for the checkpoint and the actor. The critic goes into a subfolder.
        settings: The hyperparameters. The default is ``ImplicitQSettings()``.
        start: The adapter that the actor begins as. The default is a new adapter.
        progress: Called after each step with the steps done, the steps in all, and the loss.
        online: Makes the training an online round, which goes on from ``start`` and its critic.
    """
    stage = ImplicitQLearning(
        "implicit Q-learning",
        Path(out),
        settings or ImplicitQSettings(),
        model,
        make_transitions=lambda: transitions,
        start=start,
        online=online,
    )
    if progress is not None:
        stage.report_to(progress)
    run_stages([stage])
    return stage.folder


class ImplicitQLearning(AdapterStage):
    """Trains an actor and its critic on recorded steps. The critic is saved in a subfolder.

    Args:
        model: ``MODEL[@REVISION]`` on the Hugging Face hub, or a folder.
        make_transitions: Called when the stage starts, so it may read what earlier stages made.
        start: The adapter that the actor and the critic both begin as. In an online round, the
            critic goes on from the critic in this adapter's folder instead.
        online: Makes the stage an online round. It requires ``start``.
    """

    settings: ImplicitQSettings

    def __init__(
        self,
        name: str,
        folder: Path,
        settings: ImplicitQSettings,
        model: str,
        make_transitions: Callable[[], Iterable[Transition]],
        start: str | os.PathLike[str] | None = None,
        online: Online | None = None,
    ) -> None:
        super().__init__(name, folder, settings)
        self._model = model
        self._make_transitions = make_transitions
        self._start = start
        self._online = online

    def make_job(self, resources: contextlib.ExitStack) -> tuple[Backbone, Job]:
        settings = self.settings
        transitions = list(self._make_transitions())
        first_actor = None if self._start is None else find_adapter(self._start)
        first_critic = first_actor
        if self._online is not None and first_actor is None:
            raise InputError("An online round goes on from an earlier stage. Give it start=.")
        if self._online is not None and first_actor is not None:
            first_critic = find_adapter(first_actor.folder / _CRITIC_FOLDER)
        backbone = settings.backbone(self._model)
        dataset = _Dataset(backbone, transitions)

        resources.enter_context(lock_folder(self.folder, name="adapter"))
        actor = resources.enter_context(trainable_adapter(backbone, settings, first_actor))
        critic = resources.enter_context(trainable_adapter(backbone, settings, first_critic))
        target = resources.enter_context(trainable_adapter(backbone, settings, first_critic))
        networks = _ActorAndCritics(backbone, dataset, settings, actor, critic, target)

        start_digest = None if first_actor is None else first_actor.digest
        identity: list[object] = [backbone.source.fingerprint, start_digest, transitions]
        if self._online is not None and first_critic is not None:
            reference = find_adapter(self._online.reference)
            networks.load_heads(first_critic.folder)
            networks.stay_near(backbone.load_adapter(reference), self._online.kl)
            identity += [reference.digest, self._online.kl]

        backbone.unfreeze(critic)
        return backbone, Job(
            groups=[
                (backbone.unfreeze(actor), settings.learning_rate),
                (networks.critic.parameters(), settings.critic_learning_rate),
            ],
            lengths=[len(prompt) + len(action) for prompt, action in dataset.samples],
            losses=networks.losses,
            identity=identity,
            target_parameters=networks.target.parameters(),
            after_step=networks.update_target,
            save=lambda: networks.save(self.folder),
        )


class _Dataset:
    """Transitions, checked and tokenized.

    Attributes:
        samples: The tokens of each prompt and of its action.
        next_samples: The tokens of each next prompt, with an empty action, which is only the end
            token. V is read before the action, so it needs no more.
        rewards: ``[transitions]``.
        done: ``[transitions]``, true where no value follows.
    """

    def __init__(self, backbone: Backbone, transitions: list[Transition]) -> None:
        for number, step in enumerate(transitions, start=1):
            if not isinstance(step.reward, int | float) or not math.isfinite(step.reward):
                raise InputError(f"Transition {number} has the reward {quote(step.reward)}.")
        pairs = [(step.prompt, step.action) for step in transitions]
        next_pairs = [(step.next_prompt or "", "") for step in transitions]
        rewards = [float(step.reward) for step in transitions]
        done = [step.next_prompt is None for step in transitions]
        self.samples = encode_pairs(backbone, pairs)
        self.next_samples = encode_pairs(backbone, next_pairs)
        self.rewards = torch.tensor(rewards, device=backbone.device)
        self.done = torch.tensor(done, device=backbone.device)


class _ActorAndCritics:
    """The three networks, given by their adapters' names, and their losses on a dataset."""

    def __init__(
        self,
        backbone: Backbone,
        dataset: _Dataset,
        settings: ImplicitQSettings,
        actor: str,
        critic: str,
        target: str,
    ) -> None:
        self._backbone = backbone
        self._dataset = dataset
        self._settings = settings
        self._actor = actor
        self.critic = TextCritic(backbone, critic, settings.hidden, settings.seed)
        self.target = TextCritic(backbone, target, settings.hidden, settings.seed)
        self._reference_actor = ""
        self._kl_weight = 0.0

    def load_heads(self, critic_folder: Path) -> None:
        """Give both critics the Q and V heads of a saved critic."""
        heads, _ = read_tensors(critic_folder / _HEADS_FILE)
        self.critic.heads.load_state_dict(heads)
        self.target.heads.load_state_dict(heads)

    def stay_near(self, reference_actor: str, kl_weight: float) -> None:
        """Add the KL divergence from another adapter to the actor's loss."""
        self._reference_actor = reference_actor
        self._kl_weight = kl_weight

    def losses(self, indices: list[int]) -> Losses:
        """Yield the critic's loss and then the actor's loss (Multi², algorithm 2).

        Each is a sum over the transitions with these indices. It is yielded inside its ``using``
        block, so that its adapter is still active during the caller's backward pass.
        """
        backbone = self._backbone
        settings = self._settings
        samples = [self._dataset.samples[index] for index in indices]
        rewards = self._dataset.rewards[indices]
        done = self._dataset.done[indices]

        with torch.no_grad():
            target_q, _ = self.target(samples)
            next_value = self._next_values(indices)
            if self._kl_weight:
                with backbone.using(self._reference_actor):
                    reference_log_prob = -reply_losses(backbone, samples)

        with backbone.using(self.critic.adapter):
            q, value = self.critic(samples)
            q_loss = td_loss(q, rewards, next_value, done, settings.discount)
            value_loss = expectile_loss(target_q, value, settings.expectile)
            yield (q_loss + value_loss).sum()

        with backbone.using(self._actor):
            log_prob = -reply_losses(backbone, samples)
            advantage = target_q - value
            loss = actor_loss(log_prob, advantage, settings.beta, settings.max_weight)
            if self._kl_weight:
                loss = loss + self._kl_weight * kl_loss(log_prob, reference_log_prob)
            yield loss.sum()

    def update_target(self, steps_done: int) -> None:
        """Move the target critic toward the critic, if that is due."""
        if steps_done % self._settings.target_every == 0:
            polyak_update(self.target.parameters(), self.critic.parameters(), self._settings.polyak)

    def save(self, folder: Path) -> None:
        """Write the critic, and the actor last, so that the actor's files prove both are saved."""
        self._backbone.save_adapter(self.critic.adapter, folder / _CRITIC_FOLDER)
        write_tensors(folder / _CRITIC_FOLDER / _HEADS_FILE, self.critic.heads.state_dict(), {})
        self._backbone.save_adapter(self._actor, folder)

    def _next_values(self, indices: list[int]) -> torch.Tensor:
        """Return V of each transition's next prompt, or 0 where there is none."""
        dataset = self._dataset
        has_next_prompt = ~dataset.done[indices]
        values = torch.zeros_like(has_next_prompt, dtype=torch.float32)
        next_samples = [dataset.next_samples[index] for index in indices if not dataset.done[index]]
        if next_samples:
            _, next_values = self.critic(next_samples)
            values[has_next_prompt] = next_values
        return values
