"""The planner specs that name a language model. Each takes the text after the colon."""

import re
from collections.abc import Callable
from typing import Any

from hierwrap.core.errors import InputError, check_choice, quote
from hierwrap.policies.llm.local import LocalLLM
from hierwrap.policies.llm.server import ServerLLM

Kinds = dict[str, Callable[[str], Any]]

_DECODING: Kinds = {"temperature": float, "max_tokens": int}
_LOCAL: Kinds = _DECODING | {"seed": int, "weights": str.lower}
_SERVER: Kinds = _DECODING | {"concurrency": int, "timeout": float, "retries": int, "budget": int}
_QUERY = re.compile(r"\?(?=\w+(?:=|$))")


def hf(argument: str) -> LocalLLM:
    """Return the model of ``hf:MODEL[@REVISION]``, a hub name or a folder."""
    model, options = _split(argument, _LOCAL)
    return LocalLLM(model, **options)


def lora(argument: str) -> LocalLLM:
    """Return the model of ``lora:ADAPTER``, a PEFT folder or the name of a shipped adapter."""
    adapter, options = _split(argument, _LOCAL)
    return LocalLLM(adapter=adapter, **options)


def openai(argument: str) -> ServerLLM:
    """Return the model of ``openai:MODEL``.

    >>> openai("llama3.1:8b?budget=5000&temperature=0.7").budget
    5000
    """
    model, options = _split(argument, _SERVER)
    return ServerLLM(model, **options)


def _split(argument: str, kinds: Kinds) -> tuple[str, dict[str, Any]]:
    """Read ``NAME?OPTION=VALUE&...``."""
    name, *query = _QUERY.split(argument, maxsplit=1)
    if not name.strip():
        raise InputError("A planner spec needs a model or an adapter after its colon.")
    options = {}
    for option in filter(None, "".join(query).split("&")):
        key, _, value = (part.strip() for part in option.partition("="))
        check_choice("option of this planner spec", key := key.lower(), kinds)
        try:
            options[key] = kinds[key](value)
        except ValueError:
            raise InputError(f"{key} must be a number, not {quote(value)}.") from None
    return name, options
