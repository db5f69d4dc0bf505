"""How an architecture can be batched so that each prompt gets the logits that it gets alone."""

import inspect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from transformers import PreTrainedModel
from transformers.cache_utils import get_layer_types_and_kwargs

from hierwrap.policies.llm.tokens import Ids, by_length


class Capacity(NamedTuple):
    """The sizes that keep a device busy.

    Attributes:
        batch_tokens: The most tokens of prompts in one pass.
        cached_numbers: The most numbers held as keys and values.
        pass_cost: As for ``by_length``.
    """

    batch_tokens: int
    cached_numbers: int
    pass_cost: int


_CPU, _GPU = Capacity(4096, 2**26, 64), Capacity(2**16, 2**30, 2**14)


@dataclass(frozen=True)
class Batching:
    """What a model allows.

    Attributes:
        pads: Whether a mask hides padding from it, and its cache takes several tokens at once.
            Recurrent states, chunks and positions that it counts by itself all see padding.
        shares_prefix: Whether its cache holds every token's keys and values, and nothing else.
        cached_tokens: How many tokens' keys and values fit in the memory set aside for them.
    """

    pads: bool
    shares_prefix: bool
    cached_tokens: int
    capacity: Capacity = _CPU

    def groups(self, prompts: Sequence[Ids], passes: int = 1) -> Iterator[list[int]]:
        """Yield the indices of each batch. The more passes it takes, the more padding pays.

        >>> batching, prompts = Batching(True, False, 8192), [[0] * 20, [0] * 200]
        >>> list(batching.groups(prompts)), list(batching.groups(prompts, passes=12))
        ([[0], [1]], [[0, 1]])
        """
        most = min(self.capacity.batch_tokens, self.cached_tokens)
        cost = passes * self.capacity.pass_cost
        for group in by_length([*map(len, prompts)], most, pass_cost=cost):
            equals = itertools.groupby(group, lambda index: len(prompts[index]))
            yield from [group] if self.pads else (list(indices) for _, indices in equals)


def batching_of(model: PreTrainedModel) -> Batching:
    """Read from a model's layer types how to batch it. An unknown type gets no padding."""
    config = model.config.get_text_config(decoder=True)
    heads = getattr(config, "num_attention_heads", 1)
    width = config.hidden_size * (getattr(config, "num_key_value_heads", None) or heads) // heads
    capacity = _CPU if model.device.type == "cpu" else _GPU
    cached_tokens = capacity.cached_numbers // (2 * config.num_hidden_layers * width)
    if model.config.is_encoder_decoder:  # padding follows the prompt, and the reply has none
        return Batching(True, False, cached_tokens, capacity)
    layers = set(get_layer_types_and_kwargs(config)[0])
    takes = inspect.signature(model.forward).parameters.keys()
    pads = {"position_ids", "cache"} <= takes and layers <= {"full_attention", "sliding_attention"}
    return Batching(pads, pads and layers == {"full_attention"}, cached_tokens, capacity)
