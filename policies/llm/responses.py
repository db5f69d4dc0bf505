"""Decides whether a server's response is a whole answer to the whole prompt.

`ServerLLM` passes every response through two checks, because status 200 proves neither.

`Completion` checks the answer. OpenRouter reports a provider's failure in the body or inside a
choice, vLLM ends a dropped request with ``abort``, and a proxy may answer with a page of HTML.

`TruncationCheck` checks the prompt. Ollama drops what does not fit its context, and answers as if
nothing had happened.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from hierwrap.core.errors import PlannerError
from hierwrap.core.llm import CutOff
from hierwrap.policies.llm.questions import Messages

_FINISHED = {"stop", "eos", "eos_token", "stop_sequence", "end_turn"}
"""The ``finish_reason`` of a natural end, at OpenAI, TGI, Together and gateways to Anthropic."""
_CUT_OFF = {"length", "max_tokens", "model_length", "repetition"}
"""The ``finish_reason`` of a reply that a limit ended."""

_ABOUT_ONE_TOKEN = re.compile(r"[a-zA-Z]{1,12}|\d{1,3}|\S")
"""A word, a short number, or any other character: "Go 1234!" gives "Go", "123", "4" and "!"."""
_FILLER_WORDS = 16
"""The words that are added to a prompt, to see whether the server's count of tokens rises."""
_SMALLEST_CONTEXT = 128
"""No model's context is taken to hold fewer tokens than this."""
_LONG_PROMPT = 2000
"""The estimated tokens from which even a tiny count is checked."""
_CONTEXT_MULTIPLE = 256
"""A context size is taken to be a multiple of this many tokens."""
_SPECIAL_TOKENS = 4
"""How far the count of a full context may lie from the context size."""


class ServerFault(Exception):
    """A response that holds no answer. The message says what came instead."""


@dataclass(frozen=True)
class Completion:
    """The JSON object with which a server responded to a chat request.

    >>> Completion.parse('{"choices": [{"message": {"content": "up"}}]}').reply()
    'up'
    >>> Completion.parse('{"error": "overloaded"}').reply()
    Traceback (most recent call last):
    hierwrap.policies.llm.responses.ServerFault: It reported an error: overloaded
    """

    body: dict[str, object]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read the body of an HTTP response. Raise `ServerFault` unless it is a JSON object."""
        try:
            body = json.loads(text)
        except (ValueError, RecursionError):
            raise ServerFault(
                f"Its response is not JSON. Does the base URL end in /v1? It sent: {text}"
            ) from None
        if not isinstance(body, dict):
            raise ServerFault(f"Its response is not a chat completion: {text}")
        return cls(body)

    @property
    def total_tokens(self) -> int:
        """The tokens billed, or 0 if the server does not say."""
        total = self._count("usage", "total_tokens")
        if total:
            return total
        return self._count("usage", "prompt_tokens") + self._count("usage", "completion_tokens")

    @property
    def prompt_tokens(self) -> int:
        """The prompt's tokens that the model read, cached or not; 0 if the server does not say."""
        count = self._count("usage", "prompt_tokens")
        cached_at_openai = self._count("usage", "prompt_tokens_details", "cached_tokens")
        cached_at_anthropic = self._count("usage", "cache_read_input_tokens")
        cached_at_anthropic += self._count("usage", "cache_creation_input_tokens")
        cached = max(cached_at_openai, cached_at_anthropic)
        # OpenAI's count includes the cached tokens. A smaller count cannot include them.
        if cached > count:
            count += cached
        # llama.cpp reports the cached tokens and the newly read ones separately.
        llama_cpp_count = self._count("timings", "cache_n") + self._count("timings", "prompt_n")
        return max(count, llama_cpp_count)

    def reply(self, max_tokens: int | None = None) -> str:
        """Return the reply's text, as a `CutOff` if it reached a limit.

        Args:
            max_tokens: The request's limit, by which a reply with no ``finish_reason`` is judged.

        Raises:
            ServerFault: The response holds an error, a refusal, a tool call or an unfinished reply.
        """
        choice = self._first_choice()
        message = choice["message"]
        if message.get("refusal"):
            raise ServerFault(f"The model refused: {message['refusal']}")
        if message.get("tool_calls") or message.get("function_call"):
            raise ServerFault("The model called a tool, where text was asked for.")

        content = message.get("content")
        text = _text_of(content)
        reason = self._finish_reason(choice, max_tokens)
        if reason in _CUT_OFF:
            return CutOff(text)
        if reason not in _FINISHED:
            found = json.dumps(choice["finish_reason"])
            raise ServerFault(f"The reply did not finish: its finish_reason is {found}.")
        if not isinstance(content, str) and not text:
            raise ServerFault(f"The reply has no text: {json.dumps(message)}")
        return text

    def _first_choice(self) -> dict[str, Any]:
        """Return the first of the response's ``choices``. Raise if it has no message or failed."""
        match self.body:
            case {"error": error} if error:
                raise ServerFault(f"It reported an error: {_error_message(error)}")
            case {"choices": [{"error": error}, *_]} if error:
                raise ServerFault(f"It reported an error: {_error_message(error)}")
            case {"choices": [dict(choice), *_]} if isinstance(choice.get("message"), dict):
                return choice
        raise ServerFault(f"Its response has no message: {json.dumps(self.body)}")

    def _finish_reason(self, choice: dict[str, Any], max_tokens: int | None) -> str:
        """Return the choice's ``finish_reason`` in lower case.

        A minimal server leaves the field out, and the reason is then inferred from the reply's
        length. A null means that the reply goes on. It becomes "none", which counts as unfinished.
        """
        if "finish_reason" in choice:
            return str(choice["finish_reason"]).lower()
        if max_tokens and self._count("usage", "completion_tokens") >= max_tokens:
            return "length"
        return "stop"

    def _count(self, *path: str) -> int:
        """Return the positive integer under these nested keys, or 0 if there is none."""
        value: object = self.body
        for key in path:
            if not isinstance(value, dict):
                return 0
            value = value.get(key)
        if isinstance(value, int) and value > 0:
            return value
        return 0


def _error_message(error: object) -> str:
    match error:
        case str(text) | {"message": str(text)}:
            return text
    return json.dumps(error)


def _text_of(content: object) -> str:
    """Return a message's text. Some servers give a list of parts, with the reasoning among them."""
    match content:
        case str(text) | {"type": "text" | "output_text", "text": str(text)}:
            return text
        case list(parts):
            return "".join(_text_of(part) for part in parts)
    return ""


class TruncationCheck:
    """Notices when the server of ``model`` silently reads only part of a prompt.

    The only sign is the server's count of the prompt's tokens, and we lack its tokenizer. A count
    is suspect if it is a round number, such as 2,048, or below our estimate. The prompt is then
    sent again with a few more words. If the count does not rise, the context is full.
    """

    def __init__(self, model: str) -> None:
        self._model = model
        self._longest_that_fits = 0
        """The estimated tokens of the longest prompt that a second request has shown to fit."""

    def check(
        self, messages: Messages, tokens_read: int, count_tokens: Callable[[Messages], int | None]
    ) -> None:
        """Raise a `PlannerError` if the server left out part of the messages.

        Args:
            messages: What was sent.
            tokens_read: The tokens that the server says it read, or 0 if it does not say.
            count_tokens: Sends other messages and returns the server's count for them, or
                ``None`` if the server refuses them.
        """
        text = " ".join(message["content"] for message in messages)
        words = len(text.split())
        estimate = len(_ABOUT_ONE_TOKEN.findall(text))

        # A tiny count for a short prompt is a placeholder, as no context is that small.
        is_placeholder = tokens_read < _SMALLEST_CONTEXT and estimate < _LONG_PROMPT
        if not tokens_read or is_placeholder:
            return
        is_round = _looks_like_a_context_size(tokens_read)
        # A word takes at least one token, so a count this low needs no second request.
        if is_round and tokens_read < words / 2:
            raise self._error(tokens_read, words)
        is_plausible = tokens_read >= estimate or estimate <= self._longest_that_fits
        if is_plausible and not is_round:
            return

        tokens_with_filler = count_tokens(_with_filler(messages))
        # A server that refuses the longer prompt does not cut prompts in silence.
        # One that reads it whole counts a token or more for each filler word. Half is the margin.
        if tokens_with_filler and tokens_with_filler < tokens_read + _FILLER_WORDS / 2:
            raise self._error(tokens_read, words)
        self._longest_that_fits = max(self._longest_that_fits, estimate)

    def _error(self, tokens: int, words: int) -> PlannerError:
        return PlannerError(
            f"The server read only {tokens:,} tokens of a prompt of {words:,} words, so the "
            f"context size of {self._model} there is too small, at about {tokens} tokens. Raise it "
            "(in Ollama, OLLAMA_CONTEXT_LENGTH or num_ctx in a Modelfile), or shorten the prompt."
        )


def _looks_like_a_context_size(tokens: int) -> bool:
    """Return whether a count is within a few special tokens of a round number, such as 2,048."""
    nearest = round(tokens / _CONTEXT_MULTIPLE) * _CONTEXT_MULTIPLE
    return nearest > 0 and abs(tokens - nearest) <= _SPECIAL_TOKENS


def _with_filler(messages: Messages) -> Messages:
    """Add words at the start of the oldest turn, which is the first part that a server drops."""
    longer = [dict(message) for message in messages]
    droppable = [message for message in longer if message["role"] != "system"]
    oldest = droppable[0] if droppable else longer[0]
    oldest["content"] = "filler " * _FILLER_WORDS + oldest["content"]
    return longer
