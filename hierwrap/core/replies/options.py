"""Read which of some options a reply chooses.

A reply is split into sentences of tokens, in which each option is replaced by ``@``, or by ``@@``
if it has several words. The patterns in ``grammar`` then tell whether a sentence makes a choice.
The two checks on a reply are those of L2M2 (Geng et al., 2025).
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hierwrap.core.errors import quote
from hierwrap.core.parts import Rejection
from hierwrap.core.replies import grammar
from hierwrap.core.replies.answers import answer_lines
from hierwrap.core.subgoals import MAX_SUBGOAL_LENGTH

_HOW_TO_REPLY = "Reply with one subgoal's name alone."
# A number, a word, a contraction or one mark: "i'll go 2.5!" gives i, 'll, go, 2.5 and !.
# "don't" stays one token.
_TOKEN = re.compile(r"\d*\.\d+|\d+|[^\W\d_]+(?:'t)?|'(?:ll|d|m|re|ve|s)\b|\S")
# Typographic minus signs, hyphens, quotes and full stops.
_TO_ASCII = str.maketrans("\u2212\u2010\u2018\u2019\u201c\u201d\u3002\u0964", "--''\"\"..")
# Emphasis, quotes, and hyphens between letters, as in *north*, 'north' and north-east.
_DECORATION = re.compile(r"[*_`\"]|(?<!\w)'|'(?!\w)|(?<=[^\W\d_])-(?=[^\W\d_])")
# "the ", "an " or "a " before a word. A capital "A" stays, as it may be a name, as in "room A now".
_ARTICLE = re.compile(r"\b(?i:the|an) (?=\w)|\ba (?=\w)")
_STOPS = ".", "!", "?"


class _Sentence(NamedTuple):
    """A sentence in the form that ``grammar`` matches, and the options that its ``@`` stand for."""

    text: str
    options: list[str]


def read_option(reply: str, options: Sequence[str], unavailable: Sequence[str] = ()) -> str:
    """Return the one option that a reply chooses.

    The reply must name exactly one known subgoal, which is L2M2's hard verification. That subgoal
    must be available, which is L2M2's soft verification.

    Args:
        options: The subgoals that are available.
        unavailable: Known subgoals that are not. Choosing one is rejected with that reason.

    >>> read_option("I would head North-East.", ["north", "east", "northeast"])
    'northeast'
    >>> read_option("Do not go north.", ["north", "east"])
    Traceback (most recent call last):
    hierwrap.core.parts.Rejection: It did not plainly choose 'north'. Reply with one subgoal's name alone.
    """  # noqa: E501
    known = [*options, *unavailable]
    stripped = reply.strip()
    exact = [text for text in (reply, stripped, stripped.removesuffix(".")) if text in known]
    # answer_lines strips reasoning, code fences, list markers and labels such as "Answer:".
    chosen = exact[0] if exact else _read_lines(answer_lines(reply), known)
    if chosen not in options:
        raise Rejection(f"{quote(chosen)} is blocked or not available here.")
    return chosen


def _read_lines(lines: list[str], options: list[str]) -> str:
    """Return the option that the lines choose, or raise ``Rejection``.

    Plain statements may come before the choice, and supporting ones after it.
    """
    index = _OptionIndex(options)
    sentences = [sentence for line in lines for sentence in index.sentences(line)]

    # Opening sentences such as "Not south." rule options out.
    excluded = set()
    while len(sentences) > 1 and grammar.EXCLUSION.fullmatch(sentences[0].text.removesuffix(" .")):
        excluded.update(sentences.pop(0).options)

    mentions = [option for sentence in sentences for option in sentence.options]
    named = list(dict.fromkeys(mentions))
    if not named:
        answer = quote(" ".join(lines))
        raise Rejection(f"{answer} names none of the available subgoals. {_HOW_TO_REPLY}")
    if len(named) > 1:
        both = f"{quote(named[0][:30])} and {quote(named[1][:30])}"
        raise Rejection(f"It gave conflicting answers: {both}. {_HOW_TO_REPLY}")

    chosen = named[0]
    if chosen in excluded or not _chooses_plainly([sentence.text for sentence in sentences]):
        raise Rejection(f"It did not plainly choose {quote(chosen)}. {_HOW_TO_REPLY}")
    return chosen


def _chooses_plainly(sentences: list[str]) -> bool:
    """Return whether one sentence makes a choice, and no other puts it in doubt."""
    choices = [index for index, sentence in enumerate(sentences) if _is_choice(sentence)]
    if not choices:
        return False
    before = sentences[: choices[-1]]
    after = sentences[choices[-1] + 1 :]
    return all(map(_is_preamble, before)) and all(map(grammar.is_afterword, after))


def _is_choice(sentence: str) -> bool:
    """Return whether a sentence chooses an option, with no word of doubt in its reasons."""
    # The sentence's final " ." or up to three " !" are dropped.
    text = re.sub(r" \.$|(?: !){1,3}$", "", sentence)
    if len(text) > MAX_SUBGOAL_LENGTH:
        return False
    choice = grammar.CHOICE.fullmatch(text)
    if not choice:
        return False
    # The groups are the clauses that may hold any words, such as "because it is open".
    free_clauses = " ".join(choice.groups(""))
    return not grammar.DOUBT.search(free_clauses)


def _is_preamble(sentence: str) -> bool:
    """Return whether a sentence that precedes the choice leaves it standing."""
    if grammar.GREETING.fullmatch(sentence) or _is_choice(sentence):
        return True
    is_plain = grammar.STATEMENT.fullmatch(sentence) or grammar.INTRODUCTION.fullmatch(sentence)
    return bool(is_plain and not grammar.DOUBT.search(sentence))


class _OptionIndex:
    """Finds options in a line, whatever their case, emphasis, articles and spacing."""

    def __init__(self, options: Sequence[str]) -> None:
        self._by_spelling: dict[str, list[str]] = defaultdict(list)
        for option in dict.fromkeys(options):
            spelling = _spelling(_tokens(option.rstrip(".!?")))
            self._by_spelling[spelling].append(option)
        self._max_length = max(map(len, self._by_spelling), default=0)

    def sentences(self, line: str) -> Iterator[_Sentence]:
        """Split a line into sentences, taking the longest option at each place."""
        if any(line in options for options in self._by_spelling.values()):
            yield _Sentence("@", [line])
            return

        tokens = _tokens(line)
        position = 0
        words: list[str] = []
        found: list[str] = []
        while position < len(tokens):
            end, candidates = self._longest_at(tokens, position)
            if candidates:
                option = _as_written(candidates, line)
                found.append(option)
                words.append("@@" if " " in option else "@")
            else:
                words.append(tokens[position].replace("@", "at"))
            position = end

            is_last = position == len(tokens)
            # A stop ends the sentence, unless another stop or a closing bracket follows it.
            if is_last or (words[-1] in _STOPS and tokens[position] not in ".!?)"):
                yield _Sentence(" ".join(words), found)
                words = []
                found = []

    def _longest_at(self, tokens: list[str], start: int) -> tuple[int, list[str]]:
        """Return the end of the longest match at ``start``, and the options with its spelling.

        Without a match, the end is that of one token, and the list is empty.
        """
        match_end = start + 1
        candidates = []
        for end in range(start + 1, len(tokens) + 1):
            spelling = _spelling(tokens[start:end])
            if len(spelling) > self._max_length:
                break
            if spelling in self._by_spelling:
                match_end = end
                candidates = self._by_spelling[spelling]
        return match_end, candidates


def _as_written(candidates: list[str], line: str) -> str:
    """Choose among options with one spelling, such as Mars and mars, by their exact text."""
    if len(candidates) == 1:
        return candidates[0]
    exact = [option for option in candidates if _has_whole_words(line, option)]
    if len(exact) != 1:
        either = f"{quote(candidates[0][:30])} or {quote(candidates[1][:30])}"
        raise Rejection(f"It could mean {either}. Copy one subgoal's name exactly.")
    return exact[0]


def _has_whole_words(line: str, words: str) -> bool:
    """Return whether a line holds the words, with no letter or digit directly on either side."""
    return bool(re.search(rf"(?<![^\W_]){re.escape(words)}(?![^\W_])", line))


def _tokens(text: str) -> list[str]:
    """Return a text's words, numbers and marks, without case, decoration or articles."""
    text = unicodedata.normalize("NFKC", text).translate(_TO_ASCII)
    text = _DECORATION.sub(" ", text)
    text = _ARTICLE.sub("", " ".join(text.split()))
    return _TOKEN.findall(text.casefold())


def _spelling(tokens: list[str]) -> str:
    """Join tokens without spaces. Only numbers stay apart, as 1 12 is not 11 2."""
    return "".join(f"{token} " if token[-1].isdigit() else token for token in tokens)
