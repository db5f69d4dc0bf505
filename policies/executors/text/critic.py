"""The critic of implicit Q-learning on text: a LoRA adapter, with one head for Q and one for V."""

import itertools
from collections.abc import Sequence

import torch
from torch import nn

from hierwrap.policies.llm.backbone import Backbone
from hierwrap.policies.llm.forward import Sample, reply_states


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
