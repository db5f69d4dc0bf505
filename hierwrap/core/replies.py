"""Reading a model's reply. Every function raises ``Rejection`` with what was wrong."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from hierwrap.core.errors import quote
from hierwrap.core.parts import Rejection
from hierwrap.core.subgoals import MAX_SUBGOAL_LENGTH

MAX_REPLY_LENGTH = 100_000

_FENCE = re.compile(r"```(?:\w*[ \t\r]*\n)?")
_LIST_MARKER = re.compile(r"^(?:\d{1,3}[.)]|[-*•])\s+")
_LABEL = re.compile(r"^[*_#\s]{0,8}(?:final |next )?(?:answer|subgoal)\**\s?:\**", re.IGNORECASE)
_WORD = re.compile(r"[+-]?\d+(?:\.\d+)?|[^\W_]+(?:[-_'][^\W_]+)*-?")
_NEGATIONS = {"not", "don't", "never", "avoid", "cannot", "can't"}
_DECORATION = " \t\"'`*“”"


def answer_lines(reply: str) -> list[str]:
    """Return the lines that answer, without reasoning, fences, list markers or a label.

    >>> answer_lines("<think>hm</think>```text\\n1. open door\\n2. go north\\n```")
    ['open door', 'go north']
    """
    if len(reply) > MAX_REPLY_LENGTH:
        raise Rejection(f"It was too long: over {MAX_REPLY_LENGTH} characters.")
    answer = reply.rpartition("</think>")[2]
    if "<think>" in answer:
        raise Rejection("It was cut off before the answer.")
    lines = [line.strip() for line in _FENCE.sub("\n", answer).splitlines()]
    lines = [_LIST_MARKER.sub("", line) for line in lines]
    labelled = [rest for line in lines if _LABEL.match(line) and (rest := _LABEL.sub("", line))]
    lines = [bare for line in labelled or lines if (bare := line.strip(_DECORATION))]
    if not lines:
        raise Rejection("It was empty.")
    return lines


def read_sentences(reply: str) -> list[str]:
    """Return the free-text subgoals of a reply, one for each line that is no heading."""
    sentences = [line for line in answer_lines(reply) if not line.endswith(":")]
    if not sentences:
        raise Rejection("It was cut off before the answer.")
    if max(map(len, sentences)) > MAX_SUBGOAL_LENGTH:
        raise Rejection(f"A subgoal was too long: over {MAX_SUBGOAL_LENGTH} characters.")
    return sentences


def read_option(reply: str, options: Sequence[str], unavailable: Sequence[str] = ()) -> str:
    """Return the one option that a reply names.

    Checking that it names exactly one known subgoal is L2M2's hard verification. Checking that
    this one is available here is its soft verification.

    >>> read_option("I would head North-East.", ["north", "east", "northeast"])
    'northeast'
    """
    if reply in options:
        return reply
    known = [*options, *unavailable]
    lines = answer_lines(reply)
    named = list(dict.fromkeys(option for line in lines for option in _mentions(line, known)))
    if not named:
        raise Rejection(f"{quote(' '.join(lines))} names none of the available subgoals.")
    if len(named) > 1:
        raise Rejection(f"It gave conflicting answers: {quote(named[0])} and {quote(named[1])}.")
    if named[0] not in options:
        raise Rejection(f"{quote(named[0])} is blocked or not available here.")
    return named[0]


def split_by_agent(reply: str, names: Sequence[str]) -> list[str]:
    """Return what a reply says to each of the named agents.

    >>> split_by_agent('{"agent_1": "east", "Agent 0": "west"}', ["agent_0", "agent_1"])
    ['west', 'east']
    """
    parts: dict[str, list[str]] = {_spelling(name): [] for name in names}
    shapes = sorted(map(_name_shape, names), key=len, reverse=True)
    pattern = re.compile(rf"(?<!\w)({'|'.join(shapes)})(?!\w)", re.IGNORECASE)
    for line in answer_lines(reply):
        _, *pieces = pattern.split(line)
        for name, said in zip(pieces[::2], pieces[1::2], strict=True):
            if _spelling(name) not in parts:
                raise Rejection(f"{quote(name)} is not one of the agents to plan for.")
            parts[_spelling(name)].append(said.strip(_DECORATION + ":,;={}").removeprefix("- "))
    for name in names:
        if not any(parts[_spelling(name)]):
            raise Rejection(f"It gave no subgoal for {name}.")
    return ["\n".join(said) for said in parts.values()]


def _name_shape(name: str) -> str:
    """Return a pattern for a name and its siblings: ``agent_0`` also finds ``Agent 7``."""
    pieces = re.findall(r"\d+|[^\W\d_]+", name) or [name]
    return r"[ _-]?".join(r"\d+" if piece.isdigit() else re.escape(piece) for piece in pieces)


def _words(text: str) -> list[str]:
    words = _WORD.findall(unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'"))
    return [re.sub(r"(?<=\w)[-_](?=\w)", "", word) for word in words]


def _spelling(text: str) -> str:
    """Return what is left of a phrase without case, spaces, hyphens and punctuation."""
    return "".join(_words(text))


def _mentions(line: str, options: Sequence[str]) -> Iterator[str]:
    """Yield the options in a line, taking the longest at each place and skipping negated ones."""
    if line in options:
        yield line
        return
    spelled = {_spelling(option): option for option in reversed(options)}
    longest = max(map(len, spelled), default=0)
    words, start = _words(line), 0
    while start < len(words):
        phrase, found, after = "", None, start + 1
        for end in range(start, len(words)):
            phrase += words[end]
            if len(phrase) > longest:
                break
            if phrase in spelled:
                found, after = spelled[phrase], end + 1
        if found is not None and _NEGATIONS.isdisjoint(words[max(0, start - 2) : start]):
            yield found
        start = after
