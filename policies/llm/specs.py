"""The planner specs that name a language model. Each takes the text after the colon."""

import difflib
import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from hierwrap.core.errors import InputError, check_choice, quote
from hierwrap.core.secrets import refuse_secrets
from hierwrap.policies.llm.local import LocalLLM
from hierwrap.policies.llm.server import ServerLLM

Parsers = dict[str, Callable[[str], Any]]

_QUERY = re.compile(r"\?(?=\w+(?:=|$))")


def _json_or_text(value: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false"}.get(value, value))
    except (ValueError, RecursionError):
        return value


def _stop_words(value: str) -> str | list[str]:
    return words if isinstance(words := _json_or_text(value), list) else value


_DECODING: Parsers = {"temperature": float, "max_tokens": int, "seed": int, "votes": int}
_LOCAL: Parsers = _DECODING | {"weights": str.lower, "dtype": str.lower}
_SERVER: Parsers = _DECODING | {
    "base_url": str,
    "system": str,
    "turns": _json_or_text,
    "stop": _stop_words,
    "reasoning_effort": str.lower,
    "concurrency": int,
    "timeout": float,
    "retries": int,
    "budget": int,
}


def hf(argument: str) -> LocalLLM:
    """Return the model of ``hf:MODEL[@REVISION]``, a hub name or a folder."""
    model, options = _split(argument)
    return LocalLLM(model, **_parse(options, _LOCAL))


def lora(argument: str) -> LocalLLM:
    """Return the model of ``lora:ADAPTER``: a PEFT folder, a hub id or a shipped adapter."""
    adapter, options = _split(argument)
    return LocalLLM(adapter=adapter, **_parse(options, _LOCAL))


def openai(argument: str) -> ServerLLM:
    """Return the model of ``openai:MODEL``. Options that are not ours go into the request.

    >>> llm = openai("llama3.1:8b?budget=5000&temperature=none&top_p=0.9")
    >>> llm.budget, llm.temperature
    (5000, None)
    """
    model, options = _split(argument)
    omitted: dict[str, Any] = {
        key: None
        for key in ("temperature", "max_tokens", "seed")
        if options.get(key, "0").lower() in ("none", "null", "")
    }
    # A near miss of one of our options is a typo, which a server would silently ignore.
    others = [k for k in options if not difflib.get_close_matches(k, _SERVER, cutoff=0.85)]
    fields = {key: _json_or_text(options.pop(key)) for key in others}
    if not isinstance(extra_body := fields.pop("extra_body", {}), dict):
        raise InputError(f"extra_body must be a JSON object, not {quote(extra_body)}.")
    ours = _parse({k: v for k, v in options.items() if k not in omitted}, _SERVER)
    return ServerLLM(model, **ours, **omitted, extra_body=fields | extra_body)


def _split(argument: str) -> tuple[str, dict[str, str]]:
    """Read ``NAME?OPTION=VALUE&...``, whose values may hold a URL's ``%XX`` escapes."""
    refuse_secrets(argument, "The model's spec")
    name, *query = _QUERY.split(argument, maxsplit=1)
    if not name.strip():
        raise InputError("A planner spec needs a model or an adapter after its colon.")
    options = {}
    for option in filter(None, "".join(query).split("&")):
        key, equals, value = (part.strip() for part in option.partition("="))
        if not equals or not key.isidentifier():
            raise InputError(f"{quote(option)} is not OPTION=VALUE. Write %26 for an & in a value.")
        options[key.lower()] = unquote(value)
    return name, options


def _parse(options: dict[str, str], parsers: Parsers) -> dict[str, Any]:
    parsed = {}
    for key, value in options.items():
        check_choice("option of this planner spec", key, parsers)
        try:
            parsed[key] = parsers[key](value)
        except ValueError:
            raise InputError(f"{key} must be a number, not {quote(value)}.") from None
    return parsed
