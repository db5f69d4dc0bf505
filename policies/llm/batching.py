"""How to batch a model's prompts so that each prompt gets the logits that it would get alone.

Padding is invisible to plain attention under a mask. It is visible to recurrent states, to chunked
attention, and to a model that counts positions by itself. `batching_of` reads from a model's config
which case applies, and the module `decoding` forms its batches accordingly.
"""

import inspect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from transformers import PreTrainedConfig, PreTrainedModel
from transformers.cache_utils import get_layer_types_and_kwargs

from hierwrap.policies.llm.tokens import Ids, by_length


class Capacity(NamedTuple):
    """The limits on a batch for one kind of device, and the cost of one more batch.

    Attributes:
        batch_tokens: The most prompt tokens in one forward pass.
        cached_numbers: The most floats held in the key-value cache, over all layers and prompts.
        pass_cost: The fixed overhead of a forward pass, as the number of tokens that take as long
            to compute. Up to this much padding is cheaper than splitting a batch in two.
    """

    batch_tokens: int
    cached_numbers: int
    pass_cost: int


_CPU = Capacity(batch_tokens=4096, cached_numbers=2**26, pass_cost=64)
_GPU = Capacity(batch_tokens=2**16, cached_numbers=2**30, pass_cost=2**14)


@dataclass(frozen=True)
class Batching:
    """The ways of batching that one model allows on one device.

    Attributes:
        can_pad: Whether a mask hides padding from the model, and its cache takes several new
            tokens at once. Otherwise only prompts of equal length share a batch.
        can_share_prefix: Whether its cache holds every token's keys and values and nothing else,
            so that a prefix which all prompts share can be computed once and copied.
        cached_tokens: How many tokens' keys and values fit in the memory set aside for them.
        capacity: The device's limits.
    """

    can_pad: bool
    can_share_prefix: bool
    cached_tokens: int
    capacity: Capacity = _CPU

    def groups(self, prompts: Sequence[Ids], passes: int = 1) -> Iterator[list[int]]:
        """Yield the indices of the prompts in each batch.

        Args:
            prompts: The token ids of each prompt.
            passes: The forward passes that a batch will take. More passes justify more padding.

        >>> batching = Batching(can_pad=True, can_share_prefix=False, cached_tokens=8192)
        >>> prompts = [[0] * 20, [0] * 200]
        >>> list(batching.groups(prompts))
        [[0], [1]]
        >>> list(batching.groups(prompts, passes=12))
        [[0, 1]]
        """
        lengths = [len(prompt) for prompt in prompts]
        max_tokens = min(self.capacity.batch_tokens, self.cached_tokens)
        for batch in by_length(lengths, max_tokens, pass_cost=passes * self.capacity.pass_cost):
            if self.can_pad:
                yield batch
            else:
                # A batch is sorted by length, so prompts of equal length are neighbours.
                for _, equally_long in itertools.groupby(batch, lambda index: lengths[index]):
                    yield list(equally_long)


def batching_of(model: PreTrainedModel) -> Batching:
    """Read from a model's layer types how to batch it. An unknown type gets no padding."""
    config = model.config.get_text_config(decoder=True)
    capacity = _CPU if model.device.type == "cpu" else _GPU
    cached_tokens = capacity.cached_numbers // _cached_numbers_per_token(config)
    if model.config.is_encoder_decoder:
        # The padding follows the prompt in the encoder, and the decoder's input has none.
        can_pad = True
        can_share_prefix = False
    else:
        type_of_each_layer = get_layer_types_and_kwargs(config)[0]
        layer_types = set(type_of_each_layer)
        has_only_attention = layer_types <= {"full_attention", "sliding_attention"}
        arguments = inspect.signature(model.forward).parameters
        # Padding shifts a prompt's tokens, so the model must accept their true positions.
        can_pad = has_only_attention and "position_ids" in arguments and "cache" in arguments
        # A sliding window drops old keys and values, so its cache may lack part of the prefix.
        can_share_prefix = can_pad and layer_types == {"full_attention"}
    return Batching(can_pad, can_share_prefix, cached_tokens, capacity)


def _cached_numbers_per_token(config: PreTrainedConfig) -> int:
    """Return the number of floats in one token's keys and values, over all layers."""
    heads = getattr(config, "num_attention_heads", 1)
    key_value_heads = getattr(config, "num_key_value_heads", None) or heads
    width = config.hidden_size * key_value_heads // heads
    return 2 * config.num_hidden_layers * width
