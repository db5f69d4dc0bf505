"""Keeps keys and passwords out of everything that hierwrap stores or prints.

A run stores its settings, and people publish run folders. So a setting that holds a secret is
refused, and text that comes from elsewhere, such as a server's error, is redacted.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from hierwrap.core.errors import InputError

REDACTED = "[secret]"

# Names are matched in snake case, so these patterns cover apiKey, X-API-Key and API_KEY too.
_SECRET_NAME = re.compile(
    r"(api|access|secret|private|subscription|licen[sc]e|openai|anthropic|wandb)_?keys?$"
    r"|(api|access|auth|bearer|refresh|session|hf|hub|huggingface|github)_?token$"
    r"|(api|client|app)_?secret$"
    r"|(password|passwd|passphrase|credentials?|authori[sz]ation)$"
)
_AMBIGUOUS_NAME = re.compile(
    r"(^|_)(key|token|secret|auth|bearer|jwt|cookies?|headers?|pass|pwd|sig|signature)$"
)
"""Names that mean a secret among a spec's options, but may mean a door's key in an environment."""
# Names that only look like a secret's, such as eos_token and cache_key.
_HARMLESS_NAME = re.compile(
    r"(^|_)((bos|eos|pad|unk|sep|cls|mask|stop|start|end|max|min|per)_token|cache_key)$"
)

_OPTION = re.compile(r"(?:\?|&\s*)(?P<name>[\w.-]{1,80})\s*=\s*(?P<value>[^&]+)")
"""``?name=value`` or ``&name=value``, in a planner spec or a URL."""
_FIELD = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,80})(?:=["']?|["']\s*:\s*["'])"""
    r"""(?=(?P<value>[^&"']{1,4096}))"""
)
"""``name=value`` anywhere in a text, or ``"name": "value"`` in JSON."""
_LOGIN = re.compile(r"(?:https?://|://(?=[^\s/:@]*:)|url=)(?P<value>[^\s/&]{1,4096})@", re.I)
"""The ``user:password@`` of a URL."""
_ISSUED_KEY = re.compile(
    r"(?<![\w-])(?P<value>sk-[\w-]{32,}|(?:hf|gsk|ghp)_[A-Za-z0-9]{30,}|AIza[\w-]{35})"
)
"""A key with the prefix that OpenAI, Hugging Face, Groq, GitHub or Google gives it."""
_BEARER = re.compile(r"\bBearer\s+(?P<value>(?=\S*\d)[\w.~+/=-]{16,})")
"""The token of an HTTP header, ``Bearer TOKEN``, if it has a digit and 16 characters or more."""
_RANDOM_TEXT = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{20,}")
"""A text that looks like a key: 20 characters or more, with a letter, a digit and no space."""
_SHORTEST_VARIABLE = 12
"""The fewest characters with which an environment variable's value counts as a secret.

Local servers take placeholder keys, such as ``ollama``, which are ordinary words elsewhere.
"""


def refuse_secrets(value: object, name: str = "") -> None:
    """Raise an ``InputError`` if a setting holds a secret. The message does not repeat the secret.

    Args:
        value: A text such as a planner spec, or tables and lists of values, nested to any depth.
        name: The setting's name, for the message.

    >>> refuse_secrets({"planner": "openai:m?max_tokens=64", "env": {"key": "red"}})
    >>> refuse_secrets({"planner": "openai:m?hf_token=abc"})  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    hierwrap.core.errors.InputError: planner holds a secret (hf_token), ...
    """
    if isinstance(value, Mapping):
        for key, item in value.items():
            refuse_secrets(item, f"{name}.{key}" if name else str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            refuse_secrets(item, name)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        if _is_secret_field(name, str(value)):
            raise _refusal(name, "a key or a password")
        text = unquote(str(value))
        for description, (start, end) in _find_secrets(text):
            if not text.startswith(REDACTED, start, end):
                raise _refusal(name, description)


def redact_table(value: Any, name: str = "") -> Any:
    """Return a copy of nested settings with each secret replaced by ``[secret]``.

    `refuse_secrets` accepts the copy. So a stored run that holds a secret can still be opened.
    """
    if isinstance(value, Mapping):
        return {key: redact_table(item, f"{name}.{key}") for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_table(item, name) for item in value]
    if isinstance(value, bool) or not isinstance(value, str | int):
        return value
    if _is_secret_field(name, str(value)):
        return REDACTED
    return redact(value) if isinstance(value, str) else value


def redact(text: str) -> str:
    """Return a text with each secret replaced by ``[secret]``.

    >>> redact("openai:m?password=abc&base_url=http://me:abc@localhost/v1")
    'openai:m?password=[secret]&base_url=http://[secret]@localhost/v1'
    """
    decoded = unquote(text)
    spans = sorted(span for _, span in _find_secrets(decoded))
    if not spans:
        return text
    pieces = []
    position = 0  # spans may overlap, so this is the end of the furthest one so far
    for start, end in spans:
        if start >= position:
            pieces += [decoded[position:start], REDACTED]
        position = max(position, end)
    return "".join(pieces) + decoded[position:]


def is_secret_option(name: str) -> bool:
    """Return whether an option of a spec, or a field of a request, is named like a secret."""
    words = _snake_case(name)
    if _HARMLESS_NAME.search(words):
        return False
    return bool(_SECRET_NAME.search(words) or _AMBIGUOUS_NAME.search(words))


def _is_secret_field(name: str, value: str) -> bool:
    """Return whether a named value, outside a spec's options, is a secret.

    Under an ambiguous name such as ``key``, only a value that looks random is one.
    """
    if value in ("", REDACTED):
        return False
    if _SECRET_NAME.search(_snake_case(name)):
        return True
    return is_secret_option(name) and bool(_RANDOM_TEXT.fullmatch(value))


def _find_secrets(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yield a description of each secret in a text, and where the secret starts and ends."""
    for match in _OPTION.finditer(text):
        if is_secret_option(match["name"]):
            yield match["name"], match.span("value")
    for match in _FIELD.finditer(text):
        if _is_secret_field(match["name"], match["value"]):
            yield match["name"], match.span("value")
    for match in _LOGIN.finditer(text):
        yield "a user name or password in an address", match.span("value")
    for pattern in (_ISSUED_KEY, _BEARER):
        for match in pattern.finditer(text):
            yield "an API key", match.span("value")
    for variable, secret in os.environ.items():
        is_long = len(secret) >= _SHORTEST_VARIABLE
        if is_long and secret in text and _SECRET_NAME.search(_snake_case(variable)):
            for match in re.finditer(re.escape(secret), text):
                yield f"the value of {variable}", match.span()


def _snake_case(name: str) -> str:
    """Return a name's words in lower case, joined by underscores: ``apiKey`` gives ``api_key``."""
    separated = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return re.sub(r"[^a-z]+", "_", separated.lower()).strip("_")


def _refusal(name: str, description: str) -> InputError:
    return InputError(
        f"{name or 'A setting'} holds a secret ({description}), and a run would store it. "
        "Remove it, and set an environment variable: OPENAI_API_KEY for a server's key, "
        "OPENAI_BASE_URL for an address with a password, HF_TOKEN for the Hugging Face hub, "
        "or one that your own code reads."
    )
