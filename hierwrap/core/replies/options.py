"""Read which of some options a reply chooses."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

from hierwrap.core.errors import quote
from hierwrap.core.parts import Rejection
from hierwrap.core.replies import grammar
from hierwrap.core.replies.answers import answer_lines
from hierwrap.core.subgoals import MAX_SUBGOAL_LENGTH

_FORM = "Reply with one subgoal's name alone."
_TOKEN = re.compile(r"\d*\.\d+|\d+|[^\W\d_]+(?:'t)?|'(?:ll|d|m|re|ve|s)\b|\S")
_SAME = str.maketrans("\u2212\u2010\u2018\u2019\u201c\u201d\u3002\u0964", "--''\"\"..")
_DRESS = re.compile(r"[*_`\"]|(?<!\w)'|'(?!\w)|(?<=[^\W\d_])-(?=[^\W\d_])")
_ARTICLE = re.compile(r"\b(?i:the|an) (?=\w)|\ba (?=\w)")
_STOPS = ".", "!", "?"

Sentence = tuple[str, list[str]]  # its text with @ for each option, and those options


def read_option(reply: str, options: Sequence[str], unavailable: Sequence[str] = ()) -> str:
    """Return the one option that a reply chooses.

    Checking that it names exactly one known subgoal is L2M2's hard verification. Checking that
    this one is available here is its soft verification.

    >>> read_option("I would head North-East.", ["north", "east", "northeast"])
    'northeast'
    >>> read_option("Do not go north.", ["north", "east"])
    Traceback (most recent call last):
    hierwrap.core.parts.Rejection: It did not plainly choose 'north'. Reply with one subgoal's name alone.
    """  # noqa: E501
    known, bare = [*options, *unavailable], reply.strip()
    literal = [text for text in (reply, bare, bare.removesuffix(".")) if text in known]
    chosen = literal[0] if literal else _read_lines(answer_lines(reply), known)
    if chosen not in options:
        raise Rejection(f"{quote(chosen)} is blocked or not available here.")
    return chosen


def _read_lines(lines: list[str], options: list[str]) -> str:
    """Accept a choice, with plain statements before it and supporting ones after it."""
    index = _OptionIndex(options)
    sentences = [sentence for line in lines for sentence in index.sentences(line)]
    excluded = set()
    while sentences[1:] and grammar.EXCLUSION.fullmatch(sentences[0][0].removesuffix(" .")):
        excluded.update(sentences.pop(0)[1])
    named = list(dict.fromkeys(option for _, found in sentences for option in found))
    if not named:
        raise Rejection(f"{quote(' '.join(lines))} names none of the available subgoals. {_FORM}")
    if len(named) > 1:
        first, second = (quote(option[:30]) for option in named[:2])
        raise Rejection(f"It gave conflicting answers: {first} and {second}. {_FORM}")
    texts = [text for text, _ in sentences]
    last = max((i for i, text in enumerate(texts) if _is_choice(text)), default=None)
    if (
        last is None
        or named[0] in excluded
        or not all(map(_is_preamble, texts[:last]))
        or not all(map(grammar.is_afterword, texts[last + 1 :]))
    ):
        raise Rejection(f"It did not plainly choose {quote(named[0])}. {_FORM}")
    return named[0]


def _is_choice(sentence: str) -> bool:
    text = re.sub(r" \.$|(?: !){1,3}$", "", sentence)
    found = len(text) <= MAX_SUBGOAL_LENGTH and grammar.CHOICE.fullmatch(text)
    return bool(found and not grammar.DOUBT.search(" ".join(found.groups(""))))


def _is_preamble(sentence: str) -> bool:
    """Return whether a sentence that precedes the choice leaves it standing."""
    if grammar.GREETING.fullmatch(sentence) or _is_choice(sentence):
        return True
    is_plain = grammar.STATEMENT.fullmatch(sentence) or grammar.INTRODUCTION.fullmatch(sentence)
    return bool(is_plain and not grammar.DOUBT.search(sentence))


class _OptionIndex:
    """Finds options in a line, whatever their case, emphasis, articles and spacing."""

    def __init__(self, options: Sequence[str]) -> None:
        self._options: dict[str, list[str]] = defaultdict(list)
        for option in dict.fromkeys(options):
            self._options[_spelling(_tokens(option.rstrip(".!?")))].append(option)
        self._longest = max(map(len, self._options), default=0)

    def sentences(self, line: str) -> Iterator[Sentence]:
        """Split a line into sentences, taking the longest option at each place."""
        if any(line in options for options in self._options.values()):
            yield "@", [line]
            return
        tokens, start, words, found = _tokens(line), 0, list[str](), list[str]()
        while start < len(tokens):
            end, candidates = self._longest_at(tokens, start)
            if candidates:
                found.append(option := _as_written(candidates, line))
                words.append("@@" if " " in option else "@")
            else:
                words.append(tokens[start].replace("@", "at"))
            start = end
            if start == len(tokens) or (words[-1] in _STOPS and tokens[start] not in ".!?)"):
                yield " ".join(words), found
                words, found = [], []

    def _longest_at(self, tokens: list[str], start: int) -> tuple[int, list[str]]:
        best: tuple[int, list[str]] = start + 1, []
        for end in range(start + 1, len(tokens) + 1):
            if len(spelling := _spelling(tokens[start:end])) > self._longest:
                break
            if spelling in self._options:
                best = end, self._options[spelling]
        return best


def _as_written(candidates: list[str], line: str) -> str:
    """Tell apart options that differ only in what is otherwise ignored."""
    if len(candidates) > 1:
        exact = [c for c in candidates if re.search(rf"(?<![^\W_]){re.escape(c)}(?![^\W_])", line)]
        if len(exact) != 1:
            first, second = (quote(option[:30]) for option in candidates[:2])
            raise Rejection(f"It could mean {first} or {second}. Copy one subgoal's name exactly.")
        return exact[0]
    return candidates[0]


def _tokens(text: str) -> list[str]:
    text = _DRESS.sub(" ", unicodedata.normalize("NFKC", text).translate(_SAME))
    return _TOKEN.findall(_ARTICLE.sub("", " ".join(text.split())).casefold())


def _spelling(tokens: list[str]) -> str:
    """Join tokens. Only numbers stay apart, as 1 12 is not 11 2."""
    return "".join(token + " " * token[-1].isdigit() for token in tokens)
