"""Reads a server's response to a chat request, and tells a whole answer from a failure.

Status 200 proves little. OpenRouter reports a provider's failure in the body or inside a choice,
vLLM ends a dropped request with ``abort``, and a proxy may answer with a page of HTML.
"""

import json
from dataclasses import dataclass
from typing import Any

from hierwrap.core.llm import CutOff

_FINISHED = {"stop", "eos", "eos_token", "stop_sequence", "end_turn"}
"""OpenAI's name for a natural end, and those of TGI, Together and gateways to Anthropic."""
_CUT_OFF = {"length", "max_tokens", "model_length", "repetition"}


class ServerFault(Exception):
    """A response that holds no answer. The message says what came instead."""


@dataclass(frozen=True)
class Completion:
    """A response that is a JSON object.

    >>> Completion.parse('{"choices": [{"message": {"content": "up"}, "finish_reason": "stop"}]}').reply()
    'up'
    """  # noqa: E501

    body: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> "Completion":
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
        parts = self._count("usage", "prompt_tokens") + self._count("usage", "completion_tokens")
        return self._count("usage", "total_tokens") or parts

    @property
    def prompt_tokens(self) -> int:
        """The prompt's tokens that the model read, cached or not; 0 if the server does not say."""
        count = self._count("usage", "prompt_tokens")
        # OpenAI's count includes the cached tokens. Others count them apart, in several ways.
        cached = self._count("usage", "prompt_tokens_details", "cached_tokens")
        anthropic = self._count("usage", "cache_read_input_tokens")
        anthropic += self._count("usage", "cache_creation_input_tokens")
        apart = max(cached, anthropic)
        if apart > count:
            count += apart
        llama_cpp = self._count("timings", "cache_n") + self._count("timings", "prompt_n")
        return max(count, llama_cpp)

    def reply(self, max_tokens: int | None = None) -> str:
        """Return the reply's text, as a `CutOff` if it reached a limit. Else raise `ServerFault`.

        Args:
            max_tokens: The request's limit, by which a reply with no ``finish_reason`` is judged.
        """
        choice = self._choice()
        message = choice["message"]
        if message.get("refusal"):
            raise ServerFault(f"The model refused: {message['refusal']}")
        if message.get("tool_calls") or message.get("function_call"):
            raise ServerFault("The model called a tool, where text was asked for.")
        if "finish_reason" in choice:
            reason = str(choice["finish_reason"]).lower()
        else:  # A minimal server leaves the field out. A null means that the reply did not end.
            written = self._count("usage", "completion_tokens")
            reason = "length" if max_tokens and written >= max_tokens else "stop"
        text = _text(message.get("content"))
        if reason in _CUT_OFF:
            return CutOff(text)
        if reason not in _FINISHED:
            found = json.dumps(choice["finish_reason"])
            raise ServerFault(f"The reply did not finish: its finish_reason is {found}.")
        if not isinstance(message.get("content"), str) and not text:
            raise ServerFault(f"The reply has no text: {json.dumps(message)}")
        return text

    def _choice(self) -> dict[str, Any]:
        match self.body:
            case {"error": error} if error:
                raise ServerFault(f"It reported an error: {_message(error)}")
            case {"choices": [{"error": error}, *_]} if error:
                raise ServerFault(f"It reported an error: {_message(error)}")
            case {"choices": [{"message": dict()} as choice, *_]}:
                return choice
        raise ServerFault(f"Its response has no message: {json.dumps(self.body)}")

    def _count(self, *path: str) -> int:
        value: Any = self.body
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value if isinstance(value, int) and value > 0 else 0


def _message(error: object) -> str:
    match error:
        case str(text) | {"message": str(text)}:
            return text
    return json.dumps(error)


def _text(content: object) -> str:
    """Return a message's text, which some servers give in parts, with its reasoning among them."""
    match content:
        case str(text) | {"type": "text" | "output_text", "text": str(text)}:
            return text
        case list(parts):
            return "".join(map(_text, parts))
    return ""
