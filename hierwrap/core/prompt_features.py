"""Turns prompts, options and observations into vectors, for planners that are small networks.

Text is encoded by feature hashing: each term, such as a word or a pair of words, adds its weight to
the entry that its hash selects. Trained weights depend on the exact terms and hashes.
"""

import functools
import hashlib
import itertools
import math
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import map_tree, to_numpy
from hierwrap.core.trees import blank

PROMPT_FEATURES = 1024
OPTION_FEATURES = 256
CLAUSE_FEATURES = 512

Term = tuple[str, ...]
"""A sequence of tokens that is hashed as one feature."""

# A number, a word or one mark: "Go -2.5 m!" gives "Go", "-2.5", "m" and "!".
_TOKEN = re.compile(r"(?P<number>(?<!\w)-?\d{1,30}(?:\.\d+)?)|\w+|[^\w\s]")
# A line break, or the space after ".", "!" or "?".
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])\s")
# A line break, or the space after a punctuation mark.
_CLAUSE_END = re.compile(r"\n|(?<=[.!?,:;])\s")
_THRESHOLDS = (-10, -5, -2, -1, 0, 0.5, *range(1, 11), 15, 20, 30, 50, 75, 100, 1000)
_PAIR_WINDOW = 4  # a word is paired with each of this many words before it
_LONGEST_EXACT_NUMBER = 2  # in characters
_MAX_NUMBERS = 1024  # the largest result of ``count_numbers``


@functools.lru_cache(maxsize=4096)
def prompt_features(prompt: str, size: int = PROMPT_FEATURES) -> np.ndarray:
    """Return ``[size]``: the hashes of a prompt's sentences, words and pairs of nearby words.

    A number counts by its value, by its digits, and as a word that is rounded unless it is small.
    So prompts that never recur still share most of their features. Paragraphs share none, as a
    team's prompt has one for each agent.

    >>> (prompt_features("Key left, door right.") == prompt_features("Key right, door left.")).all()
    np.False_
    """
    weights: dict[Term, float] = {_words(prompt): 1}
    for index, paragraph in enumerate(prompt.split("\n\n")):
        for sentence in _SENTENCE_END.split(paragraph):
            for term in _sentence_terms(_words(sentence)):
                weights[str(index), *term] = 1

    numbers = [token["number"] for token in _TOKEN.finditer(prompt) if token["number"]]
    for position, number in enumerate(numbers):
        # The term "#" carries the value, and "=" the exact digits. asinh keeps the sign, and grows
        # like a logarithm, so a large number does not swamp the other features.
        weights["#", str(position)] = math.asinh(float(number))
        if len(number) > _LONGEST_EXACT_NUMBER:
            weights["=", str(position), number] = 1
    return _hash_weights(weights, size)


@functools.lru_cache(maxsize=1024)
def option_features(prompt: str, options: tuple[str, ...]) -> np.ndarray:
    """Return ``[options, OPTION_FEATURES]``: each option's words, and their contexts in the prompt.

    A word's contexts are the two tokens before it and the token after it. They let a policy such as
    "take what the prompt asks for" carry over to options that it has never seen.
    """
    contexts: dict[str, list[Term]] = defaultdict(list)
    # The padding gives every word a full context, in which "*" stands for the word itself.
    padded = ("", "", *_words(prompt, rounded=False), "")
    for i in range(2, len(padded) - 1):
        contexts[padded[i]].append((padded[i - 2], padded[i - 1], "*"))
        contexts[padded[i]].append(("*", padded[i + 1]))

    rows = np.zeros((len(options), OPTION_FEATURES), np.float32)
    for row, option in zip(rows, options, strict=True):
        words = _words(option, rounded=False)
        terms = {words}
        for word in words:
            terms.add((word,))
            terms.update(contexts[word])
        row += _hash_terms(terms, OPTION_FEATURES)

    # A hash collision must not make two options indistinguishable. So equal rows get three more
    # terms, each made of the option's exact text and a letter that changes the hash.
    copies = Counter(row.tobytes() for row in rows)
    for row, option in zip(rows, options, strict=True):
        if copies[row.tobytes()] > 1:
            row += _hash_terms([(option, salt) for salt in "abc"], OPTION_FEATURES)
    return rows


def word_features(prompt: str, options: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return `prompt_features` and `option_features`."""
    return prompt_features(prompt), option_features(prompt, options)


@functools.lru_cache(maxsize=1024)
def phrase_features(prompt: str, options: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return features of a prompt and its options that hold the contexts of two-word phrases.

    A phrase's context is the two tokens before it in the prompt. The phrase itself is left out, so
    what is learnt about "red ball" holds for "blue key" too.

    Returns:
        ``[PROMPT_FEATURES]``: each pair of contexts in which the prompt has the same phrase.
        ``[options, OPTION_FEATURES]``: an option's first word, and the contexts of its phrases.

    >>> _, rows = phrase_features("Get the red key.", ("take red key", "take red box", "take box"))
    >>> rows.sum(axis=1).tolist()
    [2.0, 1.0, 1.0]
    """
    # The prompt's list of the options would match every option, so it is removed.
    for option in reversed(options):
        if option:
            prompt = "".join(prompt.rsplit(option, 1))  # drops the last occurrence

    contexts: dict[Term, list[Term]] = defaultdict(list)
    padded = ("", "", *_words(prompt, rounded=False))
    for i in range(2, len(padded) - 1):
        if padded[i].isalnum() and padded[i + 1].isalnum():
            phrase = padded[i : i + 2]
            context = padded[i - 2 : i]
            contexts[phrase].append(context)

    repeats = set()
    for phrase_contexts in contexts.values():
        for first, second in itertools.combinations(phrase_contexts, 2):
            repeats.add(first + second)

    rows = np.zeros((len(options), OPTION_FEATURES), np.float32)
    for row, option in zip(rows, options, strict=True):
        words = _words(option, rounded=False)
        verb = words[:1]
        terms = {verb}
        for phrase in itertools.pairwise(words):
            terms.update(verb + context for context in contexts[phrase])
        row += _hash_terms(terms, OPTION_FEATURES)
    return _hash_terms(repeats, PROMPT_FEATURES), rows


@functools.lru_cache(maxsize=1024)
def clause_features(prompt: str) -> np.ndarray:
    """Return ``[CLAUSE_FEATURES]`` bytes: the hashes of the prompt's clauses, such as "3 logs".

    A number counts by the thresholds that it has reached, so 3 logs are 2 logs and something more.

    >>> two, three = clause_features("Held: 2 logs."), clause_features("Held: 3 logs.")
    >>> bool((three >= two).all()), int(three.sum() - two.sum())
    (True, 2)
    """
    vector = np.zeros(CLAUSE_FEATURES, np.uint8)
    for clause in _CLAUSE_END.split(prompt):
        vector[_entries_of_clause(clause)] = 1
    return vector


@functools.lru_cache(maxsize=4096)
def _entries_of_clause(clause: str) -> np.ndarray:
    """Return the entries that a clause sets. Each term sets two, in case one collides."""
    tokens = list(_TOKEN.finditer(clause.lower().rstrip(".!?,:; ")))
    pattern = " ".join("#" if token["number"] else token[0] for token in tokens)
    terms = [pattern]
    numbers = [float(token["number"]) for token in tokens if token["number"]]
    for position, number in enumerate(numbers):
        reached = [threshold for threshold in _THRESHOLDS if number >= threshold > 0]
        reached += [threshold for threshold in _THRESHOLDS if number < threshold <= 0]
        terms += [f"{pattern} {position} {threshold}" for threshold in reached]
    digests = [hashlib.blake2b(term.encode(errors="replace"), digest_size=4) for term in terms]
    codes = np.frombuffer(b"".join(digest.digest() for digest in digests), "<u2")
    return codes % CLAUSE_FEATURES


def numbers_in(obs: Any, size: int | None = None) -> np.ndarray:
    """Return the numbers in one agent's observation as a vector. Infinities and NaNs become 0.

    Args:
        size: The length of the result. A shorter vector is padded with zeros. A longer one wraps
            around, and the numbers that share an entry are added.

    >>> numbers_in({"mission": "Open the door.", "place": (3, np.array([0.5, 1]))}, size=2)
    array([4. , 0.5])
    """
    leaves: list[np.ndarray] = []
    map_tree(lambda leaf: leaves.append(np.ravel(to_numpy(leaf))), obs)
    # The kinds of dtype are boolean, integer, unsigned integer and float.
    numeric_leaves = [leaf for leaf in leaves if leaf.dtype.kind in "biuf"]
    values = np.concatenate([np.zeros(0), *numeric_leaves])
    if not np.isfinite(values).all():
        values = np.nan_to_num(values, posinf=0, neginf=0)
    if size is None or size == len(values):
        return values
    entries = np.arange(len(values)) % size
    return np.bincount(entries, weights=values, minlength=size)


def count_numbers(spaces: Iterable[gym.Space]) -> int:
    """Return the ``size`` for `numbers_in` that suits observations from any of these spaces."""
    longest = max(len(numbers_in(blank(space))) for space in spaces)
    return int(np.clip(longest, 1, _MAX_NUMBERS))


def _words(text: str, rounded: bool = True) -> Term:
    """Return a text's tokens in lower case. ``rounded`` keeps one digit of each long number."""
    words = []
    for token in _TOKEN.finditer(text.lower()):
        word = token[0]
        if rounded and token["number"] and len(word) > _LONGEST_EXACT_NUMBER:
            word = f"{float(word):.0e}"
        words.append(word)
    return tuple(words)


def _sentence_terms(words: Term) -> list[Term]:
    """Return a whole sentence, each of its words, and each pair of words within the window."""
    terms = [words]
    terms += [(word,) for word in words]
    for i, word in enumerate(words):
        terms += [(earlier, word) for earlier in words[max(i - _PAIR_WINDOW, 0) : i]]
    return terms


def _hash_terms(terms: Iterable[Term], size: int) -> np.ndarray:
    """Return ``[size]``, in which each distinct term adds 1 to the entry that its hash selects."""
    return _hash_weights(dict.fromkeys(terms, 1), size)


def _hash_weights(weights: Mapping[Term, float], size: int) -> np.ndarray:
    """Return ``[size]``, in which each term adds its weight to the entry that its hash selects."""
    vector = np.zeros(size, np.float32)
    for term, weight in weights.items():
        code = zlib.crc32(" ".join(term).encode(errors="replace"))
        vector[code % size] += weight
    return vector
