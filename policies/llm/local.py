"""A language model that runs in this process, as a ``str -> str`` callable."""

import copy
import os
import sys
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from hierwrap.core.errors import InputError, check_choice, check_count, require
from hierwrap.core.llm import Conversation
from hierwrap.policies.llm.caching import CachingLLM, digest
from hierwrap.policies.llm.lost_text import SeenPrompts
from hierwrap.policies.llm.questions import Question, as_prompt
from hierwrap.policies.llm.sources import find_adapter, find_model

if TYPE_CHECKING:
    from hierwrap.policies.llm.backbone import Backbone

_IN_USE: "weakref.WeakKeyDictionary[LocalLLM, Backbone]" = weakref.WeakKeyDictionary()
"""Keeps a shared backbone loaded while its user lives, so that two dtypes do not take turns."""


class LocalLLM(CachingLLM):
    """A transformers model, bare or with a LoRA adapter.

    The object holds names, not weights, so it is cheap to make, copy and pickle. The weights load
    at first use, once per process, however many objects and adapters use them.

    Args:
        model: ``MODEL[@REVISION]`` on the Hugging Face hub, or a folder. An adapter names its
            own; give both only if that model now lies somewhere else.
        adapter: A PEFT folder, a hub id, or the name of a shipped adapter.
        temperature: At 0 the likeliest reply is given, and remembered.
        max_tokens: Where a written reply is cut off.
        seed: Seeds the sampling at temperatures above 0.
        weights: ``"shared"`` with other adapters; ``"merged"`` into a copy of the model, which is
            quicker; or ``"int8"``, which is quicker still on a CPU and changes some replies.
        dtype: ``"float32"``, ``"bfloat16"``, ``"float16"``, ``"auto"`` for the model's own, or
            ``"fastest"`` for bfloat16 where the device has it natively. The half-size types are
            about seven times slower on a CPU that lacks them.
        votes: In how many orders of its options a choice is asked.
        cache: A plan cache on disk. The default is the one that ``HIERWRAP_PLAN_CACHE`` names.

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
        self.model = model or (self._adapter.model if self._adapter else "")
        if not self.model:
            raise InputError("LocalLLM needs a model or an adapter.")
        check_choice("kind of weights", weights, ["shared", "merged", "int8"])
        check_choice("dtype", dtype, ["float32", "bfloat16", "float16", "auto", "fastest"])
        if weights == "int8" and dtype != "float32":
            raise InputError("weights=int8 computes in float32. Leave out dtype, or weights.")
        check_count("max_tokens", max_tokens)
        check_count("seed", seed, least=0)
        self._weights = "shared" if weights == "merged" and adapter is None else weights
        self._dtype, self._seed, self._rng = dtype, seed, np.random.default_rng(seed)
        self._seen = SeenPrompts()

    def __repr__(self) -> str:
        adapter = f", adapter={str(self._adapter.folder)!r}" if self._adapter else ""
        return f"LocalLLM({self.model!r}{adapter})"

    @property
    def adapter(self) -> Path | None:
        """The adapter's folder, if there is one."""
        return self._adapter.folder if self._adapter else None

    @property
    def dtype(self) -> str:
        """The dtype of the weights, with ``"fastest"`` resolved for the device."""
        if self._dtype != "fastest":
            return self._dtype
        from hierwrap.policies.llm.backbone import resolve_dtype

        return resolve_dtype(self._dtype)

    def trained_in(self, dtype: str) -> Self:
        """Return this model as it plays beside training in a dtype, so that both share weights.

        A model that names a dtype of its own, other than float32, keeps it.
        """
        from hierwrap.policies.llm.backbone import inference_dtype

        if self._dtype != "float32" or self._weights == "int8":
            return self
        other = copy.copy(self)
        other._dtype = inference_dtype(dtype)
        return other

    def unload(self) -> None:
        """Let the weights be freed when the model is next loaded in another form."""
        from hierwrap.policies.llm.merging import private_backbone

        _IN_USE.pop(self, None)
        private_backbone.cache_clear()

    @property
    def context_length(self) -> int:
        """The most tokens that the model reads."""
        return self._load()[0].tokens.context

    def count_tokens(self, prompt: str | Conversation) -> int:
        """Return the length of a prompt as the model reads it, with its chat template."""
        tokens = self._load()[0].tokens
        return len(tokens.encode(prompt if isinstance(prompt, str) else as_prompt(prompt)))

    @property
    def settings_digest(self) -> str:
        sampling = (self.temperature, self._seed) if self.temperature else None
        return digest(self._cache_key, self.votes, sampling, find_model(self.model).settings_digest)

    @property
    def _model_id(self) -> str:
        """The model's commit, a digest of the adapter, and any rounding of the weights."""
        adapter = f"+{self._adapter.digest}" if self._adapter else ""
        precision = "int8" if self._weights == "int8" else self.dtype
        rounding = f"+{precision}" if precision != "float32" else ""
        return find_model(self.model).fingerprint + adapter + rounding

    @property
    def _cache_key(self) -> tuple[str | int | None, ...]:
        tokenizer = self._adapter.tokenizer if self._adapter else ""
        return self._model_id + tokenizer, self.max_tokens

    def _ask(self, questions: list[Question]) -> list[str]:
        from hierwrap.policies.llm.choosing import choose
        from hierwrap.policies.llm.decoding import generate

        backbone, adapter = self._load()
        prompts, options = zip(*questions, strict=True)
        for prompt in prompts:
            self._seen.add(backbone.tokens, prompt)
        with backbone.using(adapter):
            if options[0]:
                replies = choose(backbone, prompts, options, self._perturb)
            else:
                replies = generate(backbone, prompts, self._perturb, self.max_tokens)
        encoded = *map(backbone.tokens.encode, prompts), *map(backbone.tokens.reply, replies)
        self.tokens_used += sum(map(len, encoded))
        return replies

    def _load(self) -> tuple["Backbone", str | None]:
        from hierwrap.policies.llm.merging import backbone_for

        backbone, adapter = backbone_for(self.model, self._adapter, self.dtype, self._weights)
        if self._weights == "shared" and (adapter or self._adapter is None):
            _IN_USE[self] = backbone
        return backbone, adapter

    def _perturb(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return noise that turns the best log-probability into a sample: the Gumbel-max trick."""
        if self.temperature == 0:
            return np.zeros(shape, np.float32)
        return self.temperature * self._rng.gumbel(size=shape)


def _use_one_thread() -> None:
    """OpenMP's threads do not survive a fork, and a child that waits for them hangs."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_use_one_thread)
