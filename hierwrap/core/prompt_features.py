"""Prompts, options and observations as vectors, for planners that are small networks."""

import functools
import itertools
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import map_tree, to_numpy
from hierwrap.core.trees import blank

PROMPT_FEATURES, OPTION_FEATURES = 1024, 256

_TOKEN = re.compile(r"(?P<number>(?<!\w)-?\d{1,30}(?:\.\d+)?)|\w+|[^\w\s]")
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])\s")
_WINDOW = 4
_MAX_NUMBERS = 1024


@functools.lru_cache(maxsize=4096)
def prompt_features(prompt: str, size: int = PROMPT_FEATURES) -> np.ndarray:
    """Hash a prompt's sentences, its words, and the pairs of words that stand near each other.

    A number counts by its value, by its digits, and as a word that is rounded unless it is small.
    So prompts that never recur still share most of their features. Paragraphs share none, as a
    team's prompt has one for each agent.

    >>> (prompt_features("Key left, door right.") == prompt_features("Key right, door left.")).all()
    np.False_
    """
    terms: dict[tuple[str, ...], float] = {_words(prompt): 1}
    for index, paragraph in enumerate(prompt.split("\n\n")):
        for words in map(_words, _SENTENCE_END.split(paragraph)):
            pairs = [(a, b) for i, b in enumerate(words) for a in words[max(i - _WINDOW, 0) : i]]
            terms |= {(str(index), *term): 1 for term in (words, *zip(words), *pairs)}
    for place, number in enumerate(filter(None, _TOKEN.findall(prompt))):
        terms["#", str(place)] = math.asinh(float(number))
        terms |= {("=", str(place), number): 1} if len(number) > 2 else {}
    return _hashed(terms.items(), size)


@functools.lru_cache(maxsize=1024)
def option_features(prompt: str, options: tuple[str, ...]) -> np.ndarray:
    """Return a row for each option: its words, and the words round them in the prompt.

    The latter let "take what the prompt asks for" carry over to options that were never seen.
    """
    around: dict[str, list[tuple[str, ...]]] = {}
    words = ("", "", *_words(prompt, rounded=False), "")
    for i in range(2, len(words) - 1):
        around.setdefault(words[i], []).extend([(*words[i - 2 : i], "*"), ("*", words[i + 1])])
    rows = []
    for own in (_words(option, rounded=False) for option in options):
        terms = {own, *((word,) for word in own), *(t for w in own for t in around.get(w, ()))}
        rows.append(_hashed(((term, 1) for term in terms), OPTION_FEATURES))
    twins = Counter(row.tobytes() for row in rows)
    for row, option in zip(rows, options, strict=True):
        if twins[row.tobytes()] > 1:  # a clash of hashes must not make two options one
            row += _hashed([((option, salt), 1) for salt in "abc"], OPTION_FEATURES)
    return np.array(rows, np.float32).reshape(len(options), OPTION_FEATURES)


def word_features(prompt: str, options: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return `prompt_features` and `option_features`."""
    return prompt_features(prompt), option_features(prompt, options)


@functools.lru_cache(maxsize=1024)
def phrase_features(prompt: str, options: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return features of a prompt and of its options that say where a pair of words stands.

    They leave out which pair it is, so what is learnt of "red ball" holds for "blue key". The
    prompt has those of the pairs that it repeats. Its own list of the options does not count.

    >>> _, rows = phrase_features("Get the red key.", ("take red key", "take red box", "take box"))
    >>> rows.sum(axis=1).tolist()
    [2.0, 1.0, 1.0]
    """
    for option in filter(None, reversed(options)):
        prompt = "".join(prompt.rsplit(option, 1))
    before: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    words = ("", "", *_words(prompt, rounded=False))
    for i in range(2, len(words) - 1):
        if words[i].isalnum() and words[i + 1].isalnum():
            before.setdefault(words[i : i + 2], []).append(words[i - 2 : i])
    repeats = {(*a, *b) for own in before.values() for a, b in itertools.combinations(own, 2)}
    rows = []
    for own in (_words(option, rounded=False) for option in options):
        places = {place for pair in itertools.pairwise(own) for place in before.get(pair, ())}
        terms = [own[:1], *((own[0], *place) for place in places)]
        rows.append(_hashed(((term, 1) for term in terms), OPTION_FEATURES))
    table = np.array(rows, np.float32).reshape(len(options), OPTION_FEATURES)
    return _hashed(((term, 1) for term in repeats), PROMPT_FEATURES), table


def numbers_in(obs: Any, size: int | None = None) -> np.ndarray:
    """Return the numbers in one agent's observation. ``size`` pads them, or folds them by adding.

    >>> numbers_in({"mission": "Open the door.", "place": (3, np.array([0.5, 1]))}, size=2)
    array([4. , 0.5])
    """
    leaves: list[np.ndarray] = []
    map_tree(lambda leaf: leaves.append(np.ravel(to_numpy(leaf))), obs)
    values = np.concatenate([[], *(leaf for leaf in leaves if leaf.dtype.kind in "biuf")])
    values = np.nan_to_num(values, posinf=0, neginf=0) if not np.isfinite(values).all() else values
    return (
        values
        if size in (None, len(values))
        else np.bincount(np.arange(len(values)) % size, values, size)
    )


def count_numbers(spaces: Iterable[gym.Space]) -> int:
    """Return the ``size`` for ``numbers_in`` that suits observations from any of these spaces."""
    return int(np.clip(max(len(numbers_in(blank(space))) for space in spaces), 1, _MAX_NUMBERS))


def _words(text: str, rounded: bool = True) -> tuple[str, ...]:
    return tuple(
        f"{float(token[0]):.0e}" if rounded and token["number"] and len(token[0]) > 2 else token[0]
        for token in _TOKEN.finditer(text.lower())
    )


def _hashed(terms: Iterable[tuple[tuple[str, ...], float]], size: int) -> np.ndarray:
    vector = np.zeros(size, np.float32)
    for words, weight in terms:
        vector[zlib.crc32(" ".join(words).encode(errors="replace")) % size] += weight
    return vector
