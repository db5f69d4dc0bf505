"""A critic for text: a LoRA adapter of its own, with heads for Q and V."""

import itertools
from collections.abc import Sequence

import torch
from torch import nn

from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.forward import Sample, reply_states


class Critic:
    """Values prompts, and actions after them, in one pass through the backbone.

    V reads the state before the action's first token, and Q the state after its last.
    """

    def __init__(self, backbone: Backbone, adapter: str, hidden: Sequence[int], seed: int) -> None:
        self._backbone = backbone
        self.adapter = adapter
        width = backbone.model.get_output_embeddings().in_features
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            heads = {name: _head(width, hidden) for name in ("q", "v")}
        self.heads = nn.ModuleDict(heads).to(backbone.device)

    def parameters(self) -> list[nn.Parameter]:
        return [*self._backbone.parameters(self.adapter), *self.heads.parameters()]

    def __call__(self, samples: Sequence[Sample]) -> tuple[torch.Tensor, torch.Tensor]:
        """Return Q(prompt, reply) and V(prompt) for each sample."""
        with self._backbone.using(self.adapter):
            states = reply_states(self._backbone, samples)
        replies = states.split([len(reply) for _, reply in samples])
        q = self.heads["q"](torch.stack([reply[-1] for reply in replies]))
        value = self.heads["v"](torch.stack([reply[0] for reply in replies]))
        return q[:, 0].float(), value[:, 0].float()


def _head(width: int, hidden: Sequence[int]) -> nn.Module:
    # The scale of the last hidden state differs a hundredfold between backbones.
    layers: list[nn.Module] = [nn.LayerNorm(width)]
    for inputs, outputs in itertools.pairwise([width, *hidden]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    output = nn.Linear([width, *hidden][-1], 1)
    # Starting at 0 makes every advantage 0, so that the actor clones until the critic knows better.
    nn.init.zeros_(output.weight)
    nn.init.zeros_(output.bias)
    return nn.Sequential(*layers, output)
