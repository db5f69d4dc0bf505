"""Encodes texts as vectors, for executors that read no language."""

import abc
import hashlib
import re
import zlib
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Protocol

import gymnasium as gym
import numpy as np

from hierwrap.core.abilities import implements
from hierwrap.core.errors import InputError, check_count, quote, require, unknown

_MAX_CACHED = 20_000  # an encoder empties its cache when it holds more texts than this
_SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Encoder(Protocol):
    """Turns texts into float32 rows of ``size`` numbers between -1 and 1."""

    @property
    def size(self) -> int:
        """The length of a vector."""

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Return ``[texts, size]``."""


class _CachedEncoder(abc.ABC):
    """Encodes each distinct text once, as games repeat themselves. An empty text is all zeros."""

    size: int

    def __init__(self) -> None:
        self._cache: dict[str, np.ndarray] = {}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        if len(self._cache) > _MAX_CACHED:
            self._cache.clear()
        new = [text for text in dict.fromkeys(texts) if text and text not in self._cache]
        if new:
            self._cache.update(zip(new, self._encode(new), strict=True))
        rows = np.zeros((len(texts), self.size), np.float32)
        for row, text in zip(rows, texts, strict=True):
            if text:
                row[:] = self._cache[text]
        return rows

    @abc.abstractmethod
    def _encode(self, texts: list[str]) -> np.ndarray:
        """Return ``[texts, size]`` for texts that are not empty."""


class HashingEncoder(_CachedEncoder):
    """Hashes words and word pairs into a unit vector, the same in every process.

    >>> north, same, south = HashingEncoder(64)(["go north", "Go north.", "go south"])
    >>> bool(north @ same > 0.99 > north @ south)
    True
    """

    def __init__(self, size: int = 128) -> None:
        super().__init__()
        check_count("The size of a hashing encoder", size, most=2**20)
        self.size = size

    def _encode(self, texts: list[str]) -> np.ndarray:
        rows = np.zeros((len(texts), self.size), np.float32)
        for row, text in zip(rows, texts, strict=True):
            words = re.findall(r"\w+", text.lower())  # "Go north." gives "go" and "north"
            pairs = [" ".join(pair) for pair in pairwise(words)]
            for feature in set(words + pairs):
                code = zlib.crc32(feature.encode())
                # The lowest bit gives a sign, so that features that collide cancel out on average.
                # The other bits choose the entry.
                sign = 1 if code & 1 else -1
                row[(code >> 1) % self.size] += sign
        return _normalise(rows)


class TokenEncoder(_CachedEncoder):
    """Sums a dense hash of each token and pair of tokens, so that no two short texts collide.

    >>> first, second = TokenEncoder()(["3", "-3"])
    >>> bool(first @ second < 0.9)
    True
    """

    size = 64

    def _encode(self, texts: list[str]) -> np.ndarray:
        rows = []
        for text in texts:
            tokens = re.findall(r"\w+|\S", text)  # "x=-3" gives "x", "=", "-" and "3"
            features = [text, *tokens, *pairwise(tokens)]
            digests = b"".join(map(self._digest, features))
            bits = np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(len(features), self.size)
            rows.append((bits - 0.5).sum(axis=0))  # centred, so that each bit adds ±0.5
        return _normalise(np.array(rows))

    def _digest(self, feature: str | tuple[str, str]) -> bytes:
        """Return ``size`` pseudo-random bits."""
        return hashlib.shake_128(repr(feature).encode()).digest(self.size // 8)


class SentenceEncoder(_CachedEncoder):
    """Embeds text with a sentence-transformers model: the mean of its tokens, at unit length.

    >>> SentenceEncoder()(["open the door"]).shape
    (1, 384)
    """

    def __init__(self, model: str = _SENTENCE_MODEL) -> None:
        super().__init__()
        require("llm", "torch", "transformers")
        from transformers import AutoModel, AutoTokenizer

        try:
            self._tokenizer = AutoTokenizer.from_pretrained(model)
            self._model = AutoModel.from_pretrained(model).eval().requires_grad_(False)
        except (OSError, ValueError) as error:
            raise InputError(f"The sentence model {quote(model)} did not load: {error}") from error
        self.size = self._model.config.hidden_size

    def _encode(self, texts: list[str]) -> np.ndarray:
        # One at a time, so that a vector does not depend on the padding of its batch.
        means = []
        for text in texts:
            tokens = self._tokenizer(text, truncation=True, return_tensors="pt")
            hidden_states = self._model(**tokens).last_hidden_state[0]
            means.append(hidden_states.mean(dim=0).numpy())
        return _normalise(np.stack(means))


def names_an_encoder(text: str) -> bool:
    """Return whether a text is a spec for `make_encoder`, though its argument may be wrong."""
    return text.partition(":")[0] in ("hash", "sentence")


def make_encoder(encoder: str | Encoder) -> Encoder:
    """Return the encoder for ``"hash[:SIZE]"`` or ``"sentence[:MODEL]"``, or the one given."""
    if isinstance(encoder, str):
        return _named_encoder(encoder)
    if not (callable(encoder) and implements(encoder, Encoder)):
        raise InputError(f"An encoder is a callable with a `size`, unlike {quote(encoder)}.")
    return encoder


@cache  # The worlds of a batch then share one model, and what it has encoded.
def _named_encoder(spec: str) -> Encoder:
    kind, _, argument = spec.partition(":")
    if kind == "sentence":
        return SentenceEncoder(argument or _SENTENCE_MODEL)
    # The size is left out, or has up to six digits, as in "hash:256".
    if kind == "hash" and re.fullmatch(r"\d{0,6}", argument):
        return HashingEncoder(int(argument)) if argument else HashingEncoder()
    raise unknown("encoder", spec, ["hash", "hash:SIZE", "sentence", "sentence:MODEL"])


def vector_space(encoder: Encoder, *rows: int) -> gym.spaces.Box:
    """Return the space of an encoder's vectors, with the shape ``[*rows, size]``."""
    return gym.spaces.Box(-1, 1, (*rows, encoder.size), np.float32)


def _normalise(rows: np.ndarray) -> np.ndarray:
    """Return each row at unit length. A row of zeros stays as it is."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
