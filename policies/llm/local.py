"""A language model that runs in this process, as a ``str -> str`` callable.

`LocalLLM` holds only names and settings. It imports torch and transformers at its first question,
gets the weights from `backbone`, and the replies from `decoding`.
"""

import copy
import os
import sys
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from hierwrap.core.errors import InputError, check_choice, check_count, require
from hierwrap.core.llm import Conversation
from hierwrap.policies.llm.caching import CacheKey, CachingLLM, digest
from hierwrap.policies.llm.lost_text import SeenPrompts
from hierwrap.policies.llm.questions import Question, as_prompt
from hierwrap.policies.llm.sources import find_adapter, find_model

if TYPE_CHECKING:
    from hierwrap.policies.llm.backbone import Backbone

_BACKBONES_IN_USE: "weakref.WeakKeyDictionary[LocalLLM, Backbone]" = weakref.WeakKeyDictionary()
"""Keeps a shared backbone loaded while its user lives, so that two dtypes do not evict each other.

An attribute would do the same, but then copying or pickling a `LocalLLM` would copy the weights.
"""


class LocalLLM(CachingLLM):
    """A transformers model, with or without a LoRA adapter.

    The object holds names, not weights, so it is cheap to make, copy and pickle. The weights load
    at first use, once per process, however many objects and adapters use them.

    Args:
        model: ``MODEL[@REVISION]`` on the Hugging Face hub, or a folder. An adapter names its
            base model, so give both only if that model has moved.
        adapter: A PEFT folder, a hub id, or the name of a shipped adapter.
        temperature: The sampling temperature. At 0, decoding is greedy and replies are cached.
        max_tokens: The length at which a written reply is cut off.
        seed: Seeds the sampling at temperatures above 0.
        weights: ``"shared"`` with other adapters; ``"merged"`` into a copy of the model, which is
            quicker; or ``"int8"``, which is quicker still on a CPU and changes some replies.
        dtype: ``"float32"``, ``"bfloat16"``, ``"float16"``, ``"auto"`` for the stored dtype, or
            ``"fastest"`` for bfloat16 where the device has it natively. The 16-bit types are
            about seven times slower on a CPU that lacks them.
        votes: In how many orders of its options a choice is asked. The commonest reply wins.
        cache: The path of a plan cache, a file that keeps greedy replies between runs. The default
            is in the environment variable ``HIERWRAP_PLAN_CACHE``.

    >>> llm = LocalLLM("google/flan-t5-small")
    >>> llm.choose(["Which of these is an animal: a stone or a dog?"], [["stone", "dog"]])
    ['dog']
    """

    temperature: float
    max_tokens: int

    def __init__(
        self,
        model: str | None = None,
        adapter: str | os.PathLike[str] | None = None,
        *,
        temperature: float = 0.0,
        max_tokens: int = 150,
        seed: int = 0,
        weights: str = "shared",
        dtype: str = "float32",
        votes: int = 1,
        cache: str | os.PathLike[str] | None = None,
    ) -> None:
        require("llm", "torch", "transformers", "peft")
        super().__init__(temperature, max_tokens, votes, cache)
        self._adapter = None if adapter is None else find_adapter(adapter)
        if not model and self._adapter is not None:
            model = self._adapter.model
        if not model:
            raise InputError("LocalLLM needs a model or an adapter.")
        check_choice("kind of weights", weights, ["shared", "merged", "int8"])
        check_choice("dtype", dtype, ["float32", "bfloat16", "float16", "auto", "fastest"])
        if weights == "int8" and dtype != "float32":
            raise InputError("weights=int8 computes in float32. Leave out dtype, or weights.")
        check_count("max_tokens", max_tokens)
        check_count("seed", seed, least=0)
        if weights == "merged" and adapter is None:
            weights = "shared"  # there is nothing to merge
        self.model = model
        self._weights = weights
        self._dtype = dtype
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        self._seen_prompts = SeenPrompts()

    def __repr__(self) -> str:
        if self._adapter is None:
            return f"LocalLLM({self.model!r})"
        return f"LocalLLM({self.model!r}, adapter={str(self._adapter.folder)!r})"

    @property
    def adapter(self) -> Path | None:
        """The adapter's folder, if there is an adapter."""
        return self._adapter.folder if self._adapter else None

    @property
    def dtype(self) -> str:
        """The dtype of the weights, with ``"fastest"`` resolved for the device."""
        if self._dtype != "fastest":
            return self._dtype
        from hierwrap.policies.llm.backbone import resolve_dtype

        return resolve_dtype(self._dtype)

    def trained_in(self, dtype: str) -> Self:
        """Return a copy of this model that shares its weights with fine-tuning in ``dtype``.

        A model that was given int8 weights, or a dtype other than float32, is returned as it is.
        """
        from hierwrap.policies.llm.backbone import inference_dtype

        if self._dtype != "float32" or self._weights == "int8":
            return self
        other = copy.copy(self)
        other._dtype = inference_dtype(dtype)
        return other

    def unload(self) -> None:
        """Let the shared weights be freed when the model is next loaded in another dtype.

        This also empties the process's cache of private model copies, such as merged ones.
        """
        from hierwrap.policies.llm.backbone import private_backbone

        _BACKBONES_IN_USE.pop(self, None)
        private_backbone.cache_clear()

    @property
    def context_length(self) -> int:
        """The most tokens that the model reads."""
        backbone, _ = self._load()
        return backbone.tokens.context

    def count_tokens(self, prompt: str | Conversation) -> int:
        """Return the length of a prompt as the model reads it, with its chat template."""
        backbone, _ = self._load()
        hashable = prompt if isinstance(prompt, str) else as_prompt(prompt)
        return len(backbone.tokens.encode(hashable))

    def option_probabilities(self, prompt: str, options: Sequence[str]) -> list[float]:
        """Return each option's probability as the whole reply, scaled so that they sum to 1."""
        from hierwrap.policies.llm.scoring import option_probabilities

        backbone, adapter_name = self._load()
        with backbone.using(adapter_name):
            return option_probabilities(backbone, prompt, options)

    def likeliest_replies(self, prompt: str, count: int) -> list[str]:
        """Return up to ``count`` whole replies from a beam search, the likeliest first."""
        from hierwrap.policies.llm.decoding import beam_search

        backbone, adapter_name = self._load()
        with backbone.using(adapter_name):
            replies = beam_search(backbone, prompt, count, self.max_tokens)
        self.tokens_used += len(backbone.tokens.encode(prompt))
        self.tokens_used += sum(len(backbone.tokens.reply(reply)) for reply in replies)
        return replies

    @property
    def settings_digest(self) -> str:
        """A digest of every setting that can change a reply."""
        sampling = (self.temperature, self._seed) if self.temperature else None
        return digest(self._cache_key, self.votes, sampling, find_model(self.model).settings_digest)

    @property
    def _model_id(self) -> str:
        """The model's commit, a digest of the adapter, and any precision other than float32."""
        parts = [find_model(self.model).fingerprint]
        if self._adapter is not None:
            parts.append(self._adapter.digest)
        precision = "int8" if self._weights == "int8" else self.dtype
        if precision != "float32":
            parts.append(precision)
        return "+".join(parts)

    @property
    def _cache_key(self) -> CacheKey:
        tokenizer_digest = self._adapter.tokenizer_digest if self._adapter else ""
        return self._model_id + tokenizer_digest, self.max_tokens

    def _should_remember(self, reply: str) -> bool:
        """Return true, even for a bad reply, which greedy decoding would only repeat.

        This decides whether a reply is cached in memory. There, unlike on disk, a reply that
        reached ``max_tokens`` keeps its type `CutOff`, so it cannot pass for a whole reply.
        """
        return True

    def _query_model(self, questions: list[Question]) -> list[str]:
        from hierwrap.policies.llm.decoding import choose, generate

        backbone, adapter_name = self._load()
        prompts, options = zip(*questions, strict=True)
        # Two prompts that differ in more than spacing, but have the same tokens, are refused.
        for prompt in prompts:
            self._seen_prompts.add(backbone.tokens, prompt)
        has_options = bool(options[0])  # either all the questions have options, or none has
        with backbone.using(adapter_name):
            if has_options:
                replies = choose(backbone, prompts, options, self._gumbel_noise)
            else:
                replies = generate(backbone, prompts, self._gumbel_noise, self.max_tokens)
        for prompt, reply in zip(prompts, replies, strict=True):
            self.tokens_used += len(backbone.tokens.encode(prompt))
            self.tokens_used += len(backbone.tokens.reply(reply))
        return replies

    def _load(self) -> tuple["Backbone", str | None]:
        """Return the backbone, and the name of the adapter to activate on it, if any."""
        from hierwrap.policies.llm.backbone import backbone_for

        backbone, adapter_name = backbone_for(self.model, self._adapter, self.dtype, self._weights)
        has_adapter_built_in = self._adapter is not None and adapter_name is None
        if self._weights == "shared" and not has_adapter_built_in:
            _BACKBONES_IN_USE[self] = backbone
        return backbone, adapter_name

    def _gumbel_noise(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return noise for the Gumbel-max trick, or zeros at temperature 0.

        The argmax of log-probabilities plus this noise is a sample at the model's temperature.
        """
        if self.temperature == 0:
            return np.zeros(shape, np.float32)
        return self.temperature * self._rng.gumbel(size=shape)


def _use_one_thread() -> None:
    """Limit torch to one thread in a forked process.

    OpenMP's threads do not survive a fork, and a child that waits for them hangs.
    """
    torch = sys.modules.get("torch")
    if torch is not None:
        torch.set_num_threads(1)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_use_one_thread)
