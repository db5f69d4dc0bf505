"""Split a reply for a team into its agents' parts: lines, headings, a table or JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from hierwrap.core.errors import quote
from hierwrap.core.parts import Rejection
from hierwrap.core.replies.answers import (
    check_heading,
    find_json,
    is_remark,
    plain_lines,
    split_label,
    without_reasoning,
)
from hierwrap.core.replies.grammar import LABEL, MODAL, OPENING

_FORM = "Reply with one line for each agent, as NAME: SUBGOAL."
_SEPARATOR = r"[*`\"']*\s?(?::(?:\*+(?!\S))?|[-=]>|[=→]|[-\u2013\u2014](?=\s))"
_AGENT_KEY = re.compile(r"(?:agent|unit|robot)?[ _]?(?:name|id)?", re.IGNORECASE)


def split_by_agent(reply: str, names: Sequence[str]) -> list[str]:
    """Return what a reply says to each of the named agents.

    >>> split_by_agent('{"agent_1": "east", "Agent 0": "west"}', ["agent_0", "agent_1"])
    ['west', 'east']
    """
    text = re.sub(r"</?answer>", "\n", OPENING.sub("", without_reasoning(reply)))
    any_name = "|".join(sorted(set(map(_name_pattern, names)), key=len, reverse=True))
    if (found := find_json(text)) and re.search(any_name, json.dumps(found[1]), re.IGNORECASE):
        text = f"{found[0]}\n{_json_lines(found[1], any_name)}\n{found[2]}"
    parts: dict[str, list[str]] = {name: [] for name in names}
    for written, said in _entries(list(_table_lines(plain_lines(text))), any_name):
        same = [name for name in names if _spelling(name) == _spelling(written)]
        if written not in parts and len(same) != 1:
            raise Rejection(f"{quote(written)} is not one of the agents to plan for.")
        parts[written if written in parts else same[0]] += filter(None, [said])
    for name, lines in parts.items():
        if not lines:
            raise Rejection(f"It gave no subgoal for {name}. {_FORM}")
    return ["\n".join(lines) for lines in parts.values()]


def _entries(lines: list[str], any_name: str) -> list[tuple[str, str]]:
    """Return each line of the answer with the name of the agent that it belongs to."""
    name = rf"(?:for )?[*`\"']*({any_name})(?!\w)"
    start = rf"{name}(?:{_SEPARATOR}|\**(?= {MODAL} |$))"
    entry = re.compile(start, re.IGNORECASE)
    boundary = re.compile(rf"[;,.|]\s*(?={start})|(?<!for)\s(?={name}\**:)", re.IGNORECASE)
    entries, heading, awaits_subgoal = list[tuple[str, str]](), "", False
    for line in lines:
        labelled = split_label(line)
        if labelled and entry.match(labelled[1]) and not awaits_subgoal:
            line = labelled[1]
        if entry.match(line):
            check_heading("" if entries else heading)
            for piece in boundary.split(line)[:: 1 + boundary.groups]:
                if found := entry.match(piece):
                    entries.append((found[1], piece[found.end() :].strip(" ,;")))
            awaits_subgoal = not entries[-1][1]
        elif not entries:
            heading = line
        elif re.match(name, line, re.IGNORECASE) or (labelled and not awaits_subgoal):
            raise Rejection(f"{quote(line)} belongs to no one agent. {_FORM}")
        elif not is_remark(line):
            entries.append((entries[-1][0], line))
            awaits_subgoal = False
    return entries


def _table_lines(lines: list[str]) -> Iterator[str]:
    """Rewrite the rows of a markdown table as ``NAME: SUBGOAL``."""
    rows = [[cell.strip(" *") for cell in line.strip("|").split("|")] for line in lines]
    is_rule = [bool("|" in line and re.fullmatch(r"[ :|-]+", line)) for line in lines]
    column = None
    for line, row, rule, heads in zip(lines, rows, is_rule, [*is_rule[1:], False], strict=False):
        if heads:
            columns = [index for index, cell in enumerate(row) if LABEL.fullmatch(cell)]
            if len(columns) != 1:
                raise Rejection(f"Its table had no single column of subgoals. {_FORM}")
            column = columns[0]
        elif not rule:
            is_row = len(row) > column if column else line[0] == "|" and len(row) == 2
            yield f"{row[0]}: {row[column or 1]}" if is_row else line


def _json_lines(value: Any, any_name: str) -> str:
    """Rewrite an object keyed by agent, or a list of objects that name theirs, as lines."""
    if isinstance(value, list):
        return "\n".join(_json_lines(item, any_name) for item in value)
    if not isinstance(value, dict):
        return value if isinstance(value, str) else ""
    lines = []
    for key, item in value.items():
        if re.fullmatch(any_name, key, re.IGNORECASE):
            text = item if isinstance(item, str) else json.dumps({"subgoal": item})
            lines.append(f"{key}: {text}")
        elif _AGENT_KEY.fullmatch(key) and isinstance(item, str):
            return f"{item}: {json.dumps({k: v for k, v in value.items() if k != key})}"
        elif LABEL.fullmatch(key) or key in ("agents", "plan", "assignments"):
            lines.append(_json_lines(item, any_name))
    return "\n".join(lines)


def _name_pattern(name: str) -> str:
    """Return a pattern for a name and its siblings: ``agent_0`` also finds ``Agent 7``."""
    pieces = re.findall(r"\d+|[^\d\s_-]+", name) or [name]
    return r"[ _-]?".join(r"\d+" if piece.isdigit() else re.escape(piece) for piece in pieces)


def _spelling(name: str) -> list[str]:
    return re.findall(r"\d+|[^\d\s_-]+", name.casefold())
