"""The interface of a language model: any ``str -> str`` callable, with optional abilities.

The Protocols here are for other ways to ask a model. ``hierwrap.core.abilities`` has those for the
attributes that hierwrap reads where a model has them, such as ``temperature`` and ``fingerprint``.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias, runtime_checkable

LLM: TypeAlias = Callable[[str], str]

Conversation: TypeAlias = Sequence[Mapping[str, str]]
"""Messages, oldest first, each with a ``role`` and a ``content``."""


class CutOff(str):
    """A reply that reached ``max_tokens`` before its end. A planner asks again."""


class Garbled(str):
    """A reply in which the model wrote a token that has no text. A planner asks again."""


class Stored(str):
    """A reply that was read from the plan cache, which keeps a model's earlier replies on disk."""


@runtime_checkable
class BatchLLM(Protocol):
    """A model that answers many prompts at once."""

    def batch(self, prompts: Sequence[str]) -> list[str]:
        """Return one reply for each prompt."""


@runtime_checkable
class ChoiceLLM(Protocol):
    """A model that scores given replies instead of writing one."""

    def choose(self, prompts: Sequence[str], options: Sequence[Sequence[str]]) -> list[str]:
        """Return, for each prompt, one of its options."""


class RankingLLM(Protocol):
    """A model that can list the replies that it finds likeliest."""

    def likeliest_replies(self, prompt: str, count: int) -> list[str]:
        """Return up to ``count`` whole replies, the likeliest first."""


class ScoringLLM(Protocol):
    """A model that tells how likely it finds each of some replies."""

    def option_probabilities(self, prompt: str, options: Sequence[str]) -> list[float]:
        """Return each option's probability as the whole reply, scaled so that they sum to 1."""


@runtime_checkable
class ChatLLM(Protocol):
    """A model that reads earlier turns."""

    def chat(
        self, conversations: Sequence[Conversation], options: Sequence[Sequence[str]] | None = None
    ) -> list[str]:
        """Return the next reply in each conversation: one of its options, if there are any."""


@runtime_checkable
class ForgettingLLM(Protocol):
    """A model that caches its replies, and may give a better one when it is asked again."""

    def forget(self, prompt: str, options: Sequence[str] = ()) -> None:
        """Drop a rejected reply from the caches. ``options`` are those given to ``choose``."""


@runtime_checkable
class TokenizingLLM(Protocol):
    """A model that can tell whether a prompt fits its context."""

    @property
    def context_length(self) -> int:
        """The most tokens that the model reads."""

    def count_tokens(self, prompt: str | Conversation) -> int:
        """Return the length of a prompt as the model reads it, with its chat template."""
