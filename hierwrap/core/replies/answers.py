"""Find the answer in a reply: past reasoning and markdown, under a label, in a tag or in JSON.

An unusable reply raises a `Rejection`, whose message is shown to the model when it is asked again.

The module ``grammar`` has the patterns of words. ``LABEL`` matches the label of an answer, such as
"Final answer", and ``COMMENT`` that of an explanation, such as "Reason". ``OPENING`` is a greeting,
such as "Sure!". ``DOUBT`` is a question mark or a word that negates or hedges, and ``RETRACTION``
is a word such as "actually". An *afterword* only supports an answer, or closes the reply.
"""

import json
import re
from typing import Any, NamedTuple

from hierwrap.core.errors import quote
from hierwrap.core.parts import Rejection
from hierwrap.core.replies import grammar
from hierwrap.core.subgoals import MAX_SUBGOAL_LENGTH

MAX_REPLY_LENGTH = 100_000
_MAX_JSON_DEPTH = 8

# <think>, [THOUGHT] and the like. The group is the slash of a closing tag.
_REASONING = re.compile(r"[<\[](/?)(?:think(?:ing)?|thought|reasoning|analysis)[>\]]", re.I)
# A code fence such as ```json, or a horizontal rule such as ---.
_FENCE = re.compile(r"```(?:\w*[ \t\r]*\n)?|^[-*_]{3,}$", re.MULTILINE)
# What begins a list item, a quotation or a heading, such as "1. ", "(b) ", "- ", "> " or "## ".
_MARKER = re.compile(r"^(?:\d{1,3}[.)]|\(?[A-Ha-h]\)|[-*•>]|#{1,6})\s+")
# The backslash in markdown's \_ and \*.
_ESCAPE = re.compile(r"\\(?=[_*])")
# Text inside emphasis or quotes, as in **north**.
# The groups are the mark, the text and a final stop.
_WRAPPED = re.compile(r"(\*{1,3}|_{1,2}|[`\"'$])((?:(?!\1).)+)\1([.!]?)")
# Any words before a colon at the start of a sentence, perhaps in bold, as in "**Final answer:**".
# The group is the words.
_LABELLED = re.compile(r"(?:^|(?<=[.!?] ))[*_]{0,3}(\w[A-Za-z -]{1,40})\** ?:(?:[*_]+(?!\S))?")
# <answer>...</answer> or LaTeX's \boxed{...}. Each has a group for its content.
_TAGGED = re.compile(
    r"<(?:(?:final_)?answer|subgoal|action)>([^<]{0,2000})</\w+>"
    r"|(?:\$\$?|\\[(\[] ?)?\\boxed\{(?:\\\w+\{)?([^{}]{0,2000})\}\}? ?(?:\$\$?|\\[)\]])?",
    re.IGNORECASE,
)
# A brace, or a bracket before an object or a string. So ["north"] counts, and [3, 4] does not.
_JSON_START = re.compile(r"\{|\[\s*[{\"]")


class FoundJson(NamedTuple):
    """A JSON value within a text, and the text on each side of it."""

    before: str
    value: Any
    after: str


class Labelled(NamedTuple):
    """The text on each side of a label, such as ``Answer:``, in one line."""

    before: str
    after: str


def answer_lines(reply: str) -> list[str]:
    """Return the lines that answer, without reasoning, fences, list markers or a label.

    >>> answer_lines("<think>hm</think>```text\\n1. open door\\n2. go north\\n```")
    ['open door', 'go north']
    >>> answer_lines('Here you go: {"reason": "it is shut", "subgoal": "open door"}')
    ['open door']
    """
    # Tags, JSON and "the answer is" are all rewritten as "Answer:" labels, and then read alike.
    text = _TAGGED.sub(_tag_as_label, without_reasoning(reply))
    found = find_json(text)
    if found:
        text = found.before + _as_labels(_json_answers(found.value), found.before) + found.after
    text = grammar.CONCLUSION.sub("Answer:", text)

    lines = plain_lines(text)
    if any(split_label(line) for line in lines):
        lines = _labelled_answers(lines)
    else:
        lines = _unlabelled_answers(lines)
    if not lines:
        raise Rejection("It was empty.")
    return lines


def read_sentences(reply: str) -> list[str]:
    """Return the free-text subgoals of a reply, one for each line that is no heading."""
    sentences = []
    for line in answer_lines(reply):
        sentence = grammar.OPENING.sub("", line).strip(" \"'`*“”")
        if sentence and not sentence.endswith(":"):
            sentences.append(sentence)
    if not sentences:
        raise Rejection("It was cut off before the answer.")
    if max(map(len, sentences)) > MAX_SUBGOAL_LENGTH:
        raise Rejection(f"A subgoal was too long: over {MAX_SUBGOAL_LENGTH} characters.")
    return sentences


def without_reasoning(reply: str) -> str:
    """Return a reply without code fences, and without reasoning blocks such as ``<think>``.

    A chat template may have opened the first block, so that the reply has only its closing tag.
    """
    if len(reply) > MAX_REPLY_LENGTH:
        raise Rejection(f"It was too long: over {MAX_REPLY_LENGTH} characters.")
    # After the first text, the pieces alternate: a tag's slash or "", then the text after the tag.
    first, *pieces = _REASONING.split(reply.removeprefix("\ufeff"))
    kept = [first]
    is_open = False
    for slash, text_after_tag in zip(pieces[::2], pieces[1::2], strict=True):
        is_closing_tag = bool(slash)
        if is_closing_tag and not is_open:
            kept.clear()  # the block began before the reply did
        if is_closing_tag:
            kept.append(text_after_tag)
        is_open = not is_closing_tag
    if is_open:
        raise Rejection("It was cut off before the answer.")
    return _FENCE.sub("\n", "\n".join(kept))


def plain_lines(text: str) -> list[str]:
    """Return the non-empty lines, without list markers or emphasis around a whole line."""
    lines = []
    for line in _ESCAPE.sub("", text).splitlines():
        # Emphasis may enclose the marker, as in "**1. north**", or follow it.
        without_marker = _MARKER.sub("", _unwrap(line))
        plain = _unwrap(without_marker)
        if plain.strip("."):
            lines.append(plain)
    return lines


def find_json(text: str) -> FoundJson | None:
    """Return the first JSON object or list in a text, if there is one."""
    opening = _JSON_START.search(text)
    if not opening:
        return None
    double_quoted = text if '"' in text else text.replace("'", '"')  # as Python prints a dict
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeated_keys)
    try:
        value, end = decoder.raw_decode(double_quoted, opening.start())
    except Rejection:  # a key came twice
        raise
    except (ValueError, RecursionError):
        if text.lstrip().startswith('{"'):
            raise Rejection("Its JSON was malformed, or cut off.") from None
        return None
    if _is_nested_as_deep_as(value, _MAX_JSON_DEPTH):
        raise Rejection("Its JSON was nested too deeply.")
    return FoundJson(text[: opening.start()], value, text[end:])


def split_label(line: str, labels: re.Pattern[str] = grammar.LABEL) -> Labelled | None:
    """Split a line at its first label, if it has one that matches ``labels``.

    >>> split_label("South is blocked. **Answer:** north")
    Labelled(before='South is blocked. ', after='north')
    """
    for found in _LABELLED.finditer(line):
        if labels.fullmatch(found[1].strip()):
            return Labelled(line[: found.start()], _unwrap(line[found.end() :]))
    return None


def is_remark(line: str) -> bool:
    """Return whether a line that follows an answer only explains it."""
    comment = split_label(line, grammar.COMMENT)
    if comment:
        return not comment.before and not grammar.RETRACTION.search(line)
    return grammar.is_afterword(line)


def check_heading(line: str) -> None:
    """Reject an answer that is introduced as something else, as by "Do not choose:"."""
    last_clause = re.split(r"[.!?,] ", line)[-1]
    if line.endswith(":") and grammar.DOUBT.search(last_clause):
        raise Rejection(f"{quote(line)} puts the answer in doubt. Reply with the answer alone.")


def _unlabelled_answers(lines: list[str]) -> list[str]:
    """Return the lines of a reply that has no answer label, without comments such as "Why: ..."."""
    for line in lines[:-1]:
        check_heading(line)
    answers = []
    for line in lines:
        comment = split_label(line, grammar.COMMENT)
        answer = comment.before.strip() if comment else line
        if answer:
            answers.append(answer)
    return answers


def _labelled_answers(lines: list[str]) -> list[str]:
    """Return the text after each answer label. Everything before the first label is reasoning."""
    first = next(index for index, line in enumerate(lines) if split_label(line))
    if first > 0:  # the line before the label may put the answer in doubt
        check_heading(lines[first - 1])

    answers = []
    is_in_list = False  # a label that stands alone on its line begins a list of answers
    for line in lines[first:]:
        labelled = split_label(line)
        if labelled:
            is_in_list = not labelled.after
            if labelled.after:
                answers.append(labelled.after)
        elif answers and is_remark(line):
            is_in_list = False
        elif is_in_list:
            answers.append(line)
        else:
            raise Rejection(f"{quote(line)} came after the answer. Reply with the answer alone.")
    return answers


def _tag_as_label(tag: re.Match[str]) -> str:
    """Return a match of ``_TAGGED`` as ``Answer:`` lines."""
    content = tag[1] or tag[2] or ""
    # Only the clause that leads up to the tag is checked for doubt, so 200 characters are enough.
    before = tag.string[max(0, tag.start() - 200) : tag.start()]
    return _as_labels(content.strip().splitlines(), before)


def _as_labels(answers: list[str], before: str) -> str:
    """Return the answers as ``Answer:`` lines. Reject them if ``before`` puts them in doubt."""
    start_of_line = before.rpartition("\n")[2]
    check_heading(start_of_line + ":")
    return "\nAnswer:\n" + "".join(f"Answer: {answer}\n" for answer in answers)


def _json_answers(value: object) -> list[str]:
    """Return the answers in a list, or under an object's labels. Other keys are commentary."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, dict):
        items = _values_of_labels(value)
    elif isinstance(value, list) and all(isinstance(item, str | dict) for item in value):
        items = value
    else:
        return [json.dumps(value)]  # such as a number, or a point's coordinates
    return [answer for item in items for answer in _json_answers(item)]


def _values_of_labels(table: dict[str, object]) -> list[object]:
    """Return the values of a JSON object's keys that are answer labels, such as ``subgoal``."""
    spaced = {key.replace("_", " "): value for key, value in table.items()}
    values = [value for key, value in spaced.items() if grammar.LABEL.fullmatch(key)]
    # A key such as "revised subgoal" is no label, but may well hold the real answer.
    ending_in_label = [key for key in spaced if grammar.LABEL.fullmatch(key.rpartition(" ")[2])]
    if not values or None in values or len(ending_in_label) > len(values):
        raise Rejection('Its JSON had no single answer. Reply with {"subgoal": ...} alone.')
    return values


def _without_repeated_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Return a JSON object's pairs as a dict, or raise ``Rejection`` if a key comes twice."""
    table = dict(pairs)
    if len(table) < len(pairs):
        raise Rejection("It gave conflicting answers: a key came twice in its JSON.")
    return table


def _is_nested_as_deep_as(value: object, depth: int) -> bool:
    if depth == 0:
        return True
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return False
    return any(_is_nested_as_deep_as(item, depth - 1) for item in value)


def _unwrap(text: str) -> str:
    """Remove every layer of emphasis and quotes from around a whole text."""
    text = text.strip()
    while len(text) <= MAX_SUBGOAL_LENGTH:
        wrapped = _WRAPPED.fullmatch(text)
        if not wrapped:
            break
        _, inner_text, final_stop = wrapped.groups()
        text = inner_text.strip() + final_stop
    return text
