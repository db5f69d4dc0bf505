"""A language model that runs in this process, as a ``str -> str`` callable."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hierwrap.core.errors import InputError, check_choice, check_count, require
from hierwrap.policies.llm.caching import CachingLLM
from hierwrap.policies.llm.disk_cache import Question
from hierwrap.policies.llm.sources import find_adapter, find_model

if TYPE_CHECKING:
    from hierwrap.policies.llm.backbone import Backbone


class LocalLLM(CachingLLM):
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
        weights: ``"shared"`` with other adapters; ``"merged"`` into a copy of the model, which is
            quicker; or ``"int8"``, which is quicker still on a CPU and changes some replies.
        cache: A plan cache on disk. The default is the one that ``HIERWRAP_PLAN_CACHE`` names.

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
        weights: str = "shared",
        cache: str | os.PathLike[str] | None = None,
    ) -> None:
        require("llm", "torch", "transformers", "peft")
        super().__init__(temperature, max_tokens, cache)
        self._adapter = None if adapter is None else find_adapter(adapter)
        self.model = model or (self._adapter.model if self._adapter else "")
        if not self.model:
            raise InputError("LocalLLM needs a model or an adapter.")
        check_choice("kind of weights", weights, ["shared", "merged", "int8"])
        check_count("seed", seed, least=0)
        self._weights = "shared" if weights == "merged" and adapter is None else weights
        self._rng = np.random.default_rng(seed)

    def __repr__(self) -> str:
        adapter = f", adapter={str(self._adapter.folder)!r}" if self._adapter else ""
        return f"LocalLLM({self.model!r}{adapter})"

    @property
    def adapter(self) -> Path | None:
        """The adapter's folder, if there is one."""
        return self._adapter.folder if self._adapter else None

    @property
    def fingerprint(self) -> str:
        """The model's commit, a digest of the adapter, and any rounding of the weights."""
        adapter = f"+{self._adapter.digest}" if self._adapter else ""
        return find_model(self.model).fingerprint + adapter + "+int8" * (self._weights == "int8")

    @property
    def _identity(self) -> tuple[str | int, ...]:
        return self.fingerprint, self.max_tokens

    def _ask(self, questions: list[Question]) -> list[str]:
        from hierwrap.policies.llm.choosing import choose
        from hierwrap.policies.llm.decoding import generate

        backbone, adapter = self._load()
        prompts, options = zip(*questions, strict=True)
        with backbone.using(adapter):
            if options[0]:
                return choose(backbone, prompts, options, self._perturb)
            return generate(backbone, prompts, self._perturb, self.max_tokens)

    def _load(self) -> tuple["Backbone", str | None]:
        """Return the backbone that answers, and the name of the adapter to use on it."""
        from hierwrap.policies.llm.backbone import load_backbone, model_device
        from hierwrap.policies.llm.merging import merged_backbone

        if self._weights != "shared":
            model, quantised = find_model(self.model), self._weights == "int8"
            return merged_backbone(model, self._adapter, model_device(), quantised), None
        backbone = load_backbone(self.model)
        return backbone, backbone.load_adapter(self._adapter) if self._adapter else None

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
