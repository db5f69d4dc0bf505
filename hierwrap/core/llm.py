"""What the hierarchy asks of a language model.

Any ``str -> str`` callable will do. The other abilities are used when they are present, as are
four attributes: ``temperature`` (at 0, equal prompts are asked once), ``cache_hits`` (a running
count of prompts that did not reach the model), ``tokens`` (one of those that were billed) and
``fingerprint`` (which weights answer).
"""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

LLM: TypeAlias = Callable[[str], str]


class BatchLLM(Protocol):
    """A model that answers many prompts at once."""

    def batch(self, prompts: Sequence[str]) -> list[str]:
        """Return one reply for each prompt."""


class ChoiceLLM(Protocol):
    """A model that scores given replies instead of writing one."""

    def choose(self, prompts: Sequence[str], options: Sequence[Sequence[str]]) -> list[str]:
        """Return, for each prompt, one of its options."""
