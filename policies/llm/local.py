"""A language model that runs in this process, as a ``str -> str`` callable."""

import functools
import math
import os
import sys
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from hierwrap.core.errors import InputError, quote, require
from hierwrap.policies.llm.cache import Question, ReplyCache
from hierwrap.policies.llm.sources import find_adapter, find_model


class LocalLLM:
    """A transformers model, bare or with a LoRA adapter.

    The object holds names, not weights, so it is cheap to make, copy and pickle. The weights load
    at first use, once per process, however many objects and adapters use them.

    Args:
        model: ``MODEL[@REVISION]`` on the Hugging Face hub, or a folder. An adapter names its
            own; give both only if that model now lies somewhere else.
        adapter: A PEFT folder, or the name of a shipped adapter.
        temperature: At 0 the likeliest reply is given, and remembered.
        max_tokens: Where a written reply is cut off.
        seed: Seeds the sampling at temperatures above 0.

    >>> llm = LocalLLM("google/flan-t5-small")
    >>> llm.choose(["Which of these is an animal: a stone or a dog?"], [["stone", "dog"]])
    ['dog']
    """

    def __init__(
        self,
        model: str | None = None,
        adapter: str | os.PathLike[str] | None = None,
        *,
        temperature: float = 0.0,
        max_tokens: int = 150,
        seed: int = 0,
    ) -> None:
        require("llm", "torch", "transformers", "peft")
        if not 0 <= temperature < math.inf:
            raise InputError(f"temperature must be 0 or more, not {quote(temperature)}.")
        if max_tokens < 1:
            raise InputError(f"max_tokens must be 1 or more, not {quote(max_tokens)}.")
        self._adapter = None if adapter is None else find_adapter(adapter)
        self.model = model or (self._adapter.model if self._adapter else "")
        if not self.model:
            raise InputError("LocalLLM needs a model or an adapter.")
        self.temperature = temperature
        self.max_tokens = max_tokens
        self.cache_hits = 0
        self._rng = np.random.default_rng(seed)

    def __repr__(self) -> str:
        adapter = f", adapter={str(self._adapter.folder)!r}" if self._adapter else ""
        return f"LocalLLM({self.model!r}{adapter})"

    @property
    def adapter(self) -> Path | None:
        """The adapter's folder, if there is one."""
        return self._adapter and self._adapter.folder

    @property
    def fingerprint(self) -> str:
        """The model's commit, and a digest of the adapter."""
        model = find_model(self.model).fingerprint
        return f"{model}+{self._adapter.digest}" if self._adapter else model

    def __call__(self, prompt: str) -> str:
        """Return the reply to one prompt."""
        return self.batch([prompt])[0]

    def batch(self, prompts: Sequence[str]) -> list[str]:
        """Return one reply for each prompt."""
        return self._answer([(prompt, ()) for prompt in _texts(prompts, "prompts")])

    def choose(self, prompts: Sequence[str], options: Sequence[Sequence[str]]) -> list[str]:
        """Return, for each prompt, the option that the model is likeliest to reply with."""
        if len(prompts) != len(options) or not all(map(len, options)):
            raise InputError("choose() needs one list of options per prompt, and none empty.")
        lists = [_texts(choices, "options") for choices in options]
        return self._answer(list(zip(_texts(prompts, "prompts"), lists, strict=True)))

    def _answer(self, questions: list[Question]) -> list[str]:
        if self.temperature > 0:
            return self._ask(questions) if questions else []
        cache = _shared_cache((self.model, self._adapter, self.max_tokens))
        replies, hits = cache.answer(questions, self._ask)
        self.cache_hits += hits
        return replies

    def _ask(self, questions: list[Question]) -> list[str]:
        from hierwrap.policies.llm.backbone import load_backbone
        from hierwrap.policies.llm.choosing import choose
        from hierwrap.policies.llm.decoding import generate

        backbone = load_backbone(self.model)
        prompts, options = zip(*questions, strict=True)
        with backbone.using(backbone.load_adapter(self._adapter) if self._adapter else None):
            if options[0]:
                return choose(backbone, prompts, options, self._perturb)
            return generate(backbone, prompts, self._perturb, self.max_tokens)

    def _perturb(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return noise that turns the best log-probability into a sample: the Gumbel-max trick."""
        if self.temperature == 0:
            return np.zeros(shape, np.float32)
        return self.temperature * self._rng.gumbel(size=shape)


def _texts(texts: Sequence[str], what: str) -> tuple[str, ...]:
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"The {what} must be a list of strings, not {quote(texts)}.")
    return tuple(texts)


@functools.lru_cache(maxsize=16)
def _shared_cache(model: Hashable) -> ReplyCache:
    return ReplyCache()


def _use_one_thread() -> None:
    """OpenMP's threads do not survive a fork, and a child that waits for them hangs."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_use_one_thread)
