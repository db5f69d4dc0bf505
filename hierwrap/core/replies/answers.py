"""Find the answer in a reply: past reasoning and markdown, under a label, in a tag or in JSON."""

import itertools
import json
import re
from typing import Any

from hierwrap.core.errors import quote
from hierwrap.core.parts import Rejection
from hierwrap.core.replies import grammar
from hierwrap.core.subgoals import MAX_SUBGOAL_LENGTH

MAX_REPLY_LENGTH = 100_000
_MAX_DEPTH = 8

_REASONING = re.compile(r"[<\[](/?)(?:think(?:ing)?|thought|reasoning|analysis)[>\]]", re.I)
_FENCE = re.compile(r"```(?:\w*[ \t\r]*\n)?|^[-*_]{3,}$", re.MULTILINE)
_MARKER = re.compile(r"^(?:\d{1,3}[.)]|\(?[A-Ha-h]\)|[-*•>]|#{1,6})\s+")
_ESCAPE = re.compile(r"\\(?=[_*])")
_WRAPPED = re.compile(r"(\*{1,3}|_{1,2}|[`\"'$])((?:(?!\1).)+)\1([.!]?)")
_LABELLED = re.compile(r"(?:^|(?<=[.!?] ))[*_]{0,3}(\w[A-Za-z -]{1,40})\** ?:(?:[*_]+(?!\S))?")
_TAGGED = re.compile(
    r"<(?:(?:final_)?answer|subgoal|action)>([^<]{0,2000})</\w+>"
    r"|(?:\$\$?|\\[(\[] ?)?\\boxed\{(?:\\\w+\{)?([^{}]{0,2000})\}\}? ?(?:\$\$?|\\[)\]])?",
    re.IGNORECASE,
)
_JSON_START = re.compile(r"\{|\[\s*[{\"]")


def answer_lines(reply: str) -> list[str]:
    """Return the lines that answer, without reasoning, fences, list markers or a label.

    >>> answer_lines("<think>hm</think>```text\\n1. open door\\n2. go north\\n```")
    ['open door', 'go north']
    >>> answer_lines('Here you go: {"reason": "it is shut", "subgoal": "open door"}')
    ['open door']
    """
    text = _TAGGED.sub(_tag_as_label, without_reasoning(reply))
    if found := find_json(text):
        before, value, after = found
        text = before + _as_labels(_json_answers(value), before) + after
    lines = _under_labels(plain_lines(grammar.CONCLUSION.sub("Answer:", text)))
    if not lines:
        raise Rejection("It was empty.")
    return lines


def read_sentences(reply: str) -> list[str]:
    """Return the free-text subgoals of a reply, one for each line that is no heading."""
    lines = (grammar.OPENING.sub("", line).strip(" \"'`*“”") for line in answer_lines(reply))
    sentences = [line for line in lines if line and not line.endswith(":")]
    if not sentences:
        raise Rejection("It was cut off before the answer.")
    if max(map(len, sentences)) > MAX_SUBGOAL_LENGTH:
        raise Rejection(f"A subgoal was too long: over {MAX_SUBGOAL_LENGTH} characters.")
    return sentences


def without_reasoning(reply: str) -> str:
    """Drop ``<think>`` blocks and their like. A chat template may have opened the first."""
    if len(reply) > MAX_REPLY_LENGTH:
        raise Rejection(f"It was too long: over {MAX_REPLY_LENGTH} characters.")
    first, *pieces = _REASONING.split(reply.removeprefix("\ufeff"))
    kept, is_open = [first], False
    for closes, text in zip(pieces[::2], pieces[1::2], strict=True):
        if closes and not is_open:
            kept.clear()
        if not (is_open := not closes):
            kept.append(text)
    if is_open:
        raise Rejection("It was cut off before the answer.")
    return _FENCE.sub("\n", "\n".join(kept))


def plain_lines(text: str) -> list[str]:
    """Return the lines that hold anything, without list markers, or emphasis round the whole."""
    lines = (_unwrap(_MARKER.sub("", _unwrap(line))) for line in _ESCAPE.sub("", text).splitlines())
    return [line for line in lines if line.strip(".")]


def find_json(text: str) -> tuple[str, Any, str] | None:
    """Return the text before the first JSON object or list, its value, and the text after it."""
    if not (start := _JSON_START.search(text)):
        return None
    quoted = text if '"' in text else text.replace("'", '"')  # as Python prints a dict
    try:
        value, end = json.JSONDecoder(object_pairs_hook=_distinct).raw_decode(quoted, start.start())
    except (ValueError, RecursionError):
        if text.lstrip().startswith('{"'):
            raise Rejection("Its JSON was malformed, or cut off.") from None
        return None
    level = [value]
    for _ in range(_MAX_DEPTH):
        inner = (v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list))
        level = list(itertools.chain(*inner))
    if level:
        raise Rejection("Its JSON was nested too deeply.")
    return text[: start.start()], value, text[end:]


def split_label(line: str, labels: re.Pattern[str] = grammar.LABEL) -> tuple[str, str] | None:
    """Return the text before a label such as ``**Answer:**``, and the text after it."""
    for found in _LABELLED.finditer(line):
        if labels.fullmatch(found[1].strip()):
            return line[: found.start()], _unwrap(line[found.end() :])
    return None


def is_remark(line: str) -> bool:
    """Return whether a line that follows an answer only explains it."""
    if comment := split_label(line, grammar.COMMENT):
        return not (comment[0] or grammar.RETRACTION.search(line))
    return grammar.is_afterword(line)


def check_heading(line: str) -> None:
    """Reject an answer that is introduced as something else, as by "Do not choose:"."""
    if line.endswith(":") and grammar.DOUBT.search(re.split(r"[.!?,] ", line)[-1]):
        raise Rejection(f"{quote(line)} puts the answer in doubt. Reply with the answer alone.")


def _under_labels(lines: list[str]) -> list[str]:
    """Return what stands under the labels, if there are any. All before the first is reasoning."""
    first = next((index for index, line in enumerate(lines) if split_label(line)), None)
    if first is None:
        for line in lines[:-1]:
            check_heading(line)
        comments = [split_label(line, grammar.COMMENT) for line in lines]
        kept = (c[0].strip() if c else line for line, c in zip(lines, comments, strict=True))
        return list(filter(None, kept))
    check_heading(lines[first - 1] if first else "")
    answers, is_list = list[str](), False
    for line in lines[first:]:
        if labelled := split_label(line):
            answers += filter(None, labelled[1:])
            is_list = not labelled[1]
        elif answers and is_remark(line):
            is_list = False
        elif is_list:
            answers.append(line)
        else:
            raise Rejection(f"{quote(line)} came after the answer. Reply with the answer alone.")
    return answers


def _tag_as_label(tag: re.Match[str]) -> str:
    before = tag.string[max(0, tag.start() - 200) : tag.start()]
    return _as_labels((tag[1] or tag[2] or "").strip().splitlines(), before)


def _as_labels(answers: list[str], before: str) -> str:
    check_heading(before.rpartition("\n")[2] + ":")
    return "\nAnswer:\n" + "".join(f"Answer: {answer}\n" for answer in answers)


def _json_answers(value: Any) -> list[str]:
    """Return the answers in a list, or under an object's labels. Other keys are commentary."""
    if isinstance(value, list) and all(isinstance(item, str | dict) for item in value):
        return [answer for item in value for answer in _json_answers(item)]
    if not isinstance(value, dict):
        return [value if isinstance(value, str) else json.dumps(value)]
    keys = {key.replace("_", " "): item for key, item in value.items()}
    answers = [item for key, item in keys.items() if grammar.LABEL.fullmatch(key)]
    rivals = [key for key in keys if grammar.LABEL.fullmatch(key.rpartition(" ")[2])]
    if not answers or None in answers or len(rivals) > len(answers):
        raise Rejection('Its JSON had no single answer. Reply with {"subgoal": ...} alone.')
    return [answer for item in answers for answer in _json_answers(item)]


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(pairs)) < len(pairs):
        raise Rejection("It gave conflicting answers: a key came twice in its JSON.")
    return unique


def _unwrap(text: str) -> str:
    text = text.strip()
    while len(text) <= MAX_SUBGOAL_LENGTH and (wrapped := _WRAPPED.fullmatch(text)):
        text = wrapped[2].strip() + wrapped[3]
    return text
