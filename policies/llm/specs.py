"""Builds a language model from a planner spec: ``hf:``, ``lora:`` or ``openai:``.

The registry calls the function that is named like the spec's prefix, with the text after the
colon. That text is ``NAME?OPTION=VALUE&...``, and a value may hold a URL's ``%XX`` escapes.
"""

import difflib
import json
from collections.abc import Callable
from typing import Any, TypeAlias
from urllib.parse import unquote

from hierwrap.core.errors import InputError, check_choice, quote
from hierwrap.core.secrets import refuse_secrets
from hierwrap.core.specs import split_query
from hierwrap.policies.llm.local import LocalLLM
from hierwrap.policies.llm.server import ServerLLM

Parsers: TypeAlias = dict[str, Callable[[str], object]]
"""For each option's name, the function that turns its text into a keyword argument."""

_PYTHON_BOOLEANS = {"True": "true", "False": "false"}
_OMITTABLE = ("temperature", "max_tokens", "seed")
"""The options of a served model that may be ``none``, which leaves them out of the request."""
_SPELLINGS_OF_NONE = ("none", "null", "")


def _json_or_text(text: str) -> object:
    """Return the JSON value that a text spells, or the text itself if it is not JSON."""
    try:
        return json.loads(_PYTHON_BOOLEANS.get(text, text))
    except (ValueError, RecursionError):
        return text


def _stop_words(text: str) -> str | list[str]:
    """Read a JSON list of stop words. Any other text is one stop word."""
    words = _json_or_text(text)
    return words if isinstance(words, list) else text


_DECODING_OPTIONS: Parsers = {"temperature": float, "max_tokens": int, "seed": int, "votes": int}
_LOCAL_OPTIONS: Parsers = {**_DECODING_OPTIONS, "weights": str.lower, "dtype": str.lower}
_SERVER_OPTIONS: Parsers = {
    **_DECODING_OPTIONS,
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
    """Return the model of ``hf:MODEL[@REVISION]``, a hub name or a folder.

    >>> hf("google/flan-t5-small?max_tokens=9").max_tokens
    9
    """
    model, options = _split(argument)
    return LocalLLM(model, **_parse(options, _LOCAL_OPTIONS))


def lora(argument: str) -> LocalLLM:
    """Return the model of ``lora:ADAPTER``: a PEFT folder, a hub id or a shipped adapter.

    >>> lora("navigation-v1").adapter.name
    'navigation-v1'
    """
    adapter, options = _split(argument)
    return LocalLLM(adapter=adapter, **_parse(options, _LOCAL_OPTIONS))


def openai(argument: str) -> ServerLLM:
    """Return the model of ``openai:MODEL``. Options that `ServerLLM` lacks go into the request.

    >>> llm = openai("llama3.1:8b?budget=5000&temperature=none&top_p=0.9")
    >>> llm.budget, llm.temperature
    (5000, None)
    """
    model, options = _split(argument)
    omitted: dict[str, Any] = {}
    known = {}
    request_fields = {}
    for name, text in options.items():
        if name in _OMITTABLE and text.lower() in _SPELLINGS_OF_NONE:
            omitted[name] = None
        elif difflib.get_close_matches(name, _SERVER_OPTIONS, cutoff=0.85):
            # The name is a known option, or so like one that it must be a typo. _parse refuses a
            # typo, which a server would silently ignore.
            known[name] = text
        else:
            request_fields[name] = _json_or_text(text)
    extra_body = request_fields.pop("extra_body", {})
    if not isinstance(extra_body, dict):
        raise InputError(f"extra_body must be a JSON object, not {quote(extra_body)}.")
    arguments = _parse(known, _SERVER_OPTIONS)
    return ServerLLM(model, **arguments, **omitted, extra_body=request_fields | extra_body)


def _split(argument: str) -> tuple[str, dict[str, str]]:
    """Return the name in ``NAME?OPTION=VALUE&...``, and the text of each option."""
    refuse_secrets(argument, "The model's spec")
    name, query = split_query(argument)
    if not name.strip():
        raise InputError("A planner spec needs a model or an adapter after its colon.")
    options = {}
    for option in query.split("&"):
        if not option:
            continue
        key, equals_sign, value = option.partition("=")
        key = key.strip()
        if not equals_sign or not key.isidentifier():
            raise InputError(f"{quote(option)} is not OPTION=VALUE. Write %26 for an & in a value.")
        options[key.lower()] = unquote(value.strip())
    return name, options


def _parse(options: dict[str, str], parsers: Parsers) -> dict[str, Any]:
    """Return the options as keyword arguments. Refuse one that has no parser."""
    arguments = {}
    for name, text in options.items():
        check_choice("option of this planner spec", name, parsers)
        try:
            arguments[name] = parsers[name](text)
        except ValueError:
            raise InputError(f"{name} must be a number, not {quote(text)}.") from None
    return arguments
