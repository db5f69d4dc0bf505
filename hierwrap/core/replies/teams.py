"""Split a reply for a team into its agents' parts: lines, headings, a table or JSON.

Three patterns come from ``grammar``. ``OPENING`` is a greeting at the start of a reply. ``LABEL``
is what announces an answer, such as "Final answer", and ``split_label`` splits a line there.
``MODAL`` is what stands between a subject and its verb, such as "will" or "should".
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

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

_HOW_TO_REPLY = "Reply with one line for each agent, as NAME: SUBGOAL."
# What stands between a name and its subgoal: a colon, an arrow, an equals sign or a dash.
# It takes in the marks that close a name, as in "**agent_0**: east" or "`agent_0` -> east".
_SEPARATOR = r"[*`\"']*\s?(?::(?:\*+(?!\S))?|[-=]>|[=→]|[-\u2013\u2014](?=\s))"
# A JSON key whose value is an agent's name, such as "agent_id".
_AGENT_KEY = re.compile(r"(?:agent|unit|robot)?[ _]?(?:name|id)?", re.IGNORECASE)
# A number or a word within a name: "agent_0" and "agent 0" both give "agent" and "0".
_NAME_PIECE = re.compile(r"\d+|[^\d\s_-]+")


class _AgentLine(NamedTuple):
    """One line of an answer, and the name, as the reply spells it, of the agent that it is for."""

    name: str
    text: str


def split_by_agent(reply: str, names: Sequence[str]) -> list[str]:
    """Return what a reply says to each of the named agents.

    >>> split_by_agent('{"agent_1": "east", "Agent 0": "west"}', ["agent_0", "agent_1"])
    ['west', 'east']
    """
    text = OPENING.sub("", without_reasoning(reply))
    text = re.sub(r"</?answer>", "\n", text)
    patterns = {_name_pattern(name) for name in names}
    # This pattern matches the name of any agent. The longer alternatives are tried first.
    any_name = "|".join(sorted(patterns, key=len, reverse=True))

    # JSON and tables are both rewritten as "NAME: SUBGOAL" lines, and then read alike.
    found = find_json(text)
    if found and re.search(any_name, json.dumps(found.value), re.IGNORECASE):
        text = f"{found.before}\n{_json_lines(found.value, any_name)}\n{found.after}"
    lines = list(_table_lines(plain_lines(text)))

    lines_by_agent: dict[str, list[str]] = {name: [] for name in names}
    for line in _assign_lines(lines, any_name):
        agent = _find_agent(line.name, names)
        if line.text:
            lines_by_agent[agent].append(line.text)
    for agent, agent_lines in lines_by_agent.items():
        if not agent_lines:
            raise Rejection(f"It gave no subgoal for {agent}. {_HOW_TO_REPLY}")
    return ["\n".join(agent_lines) for agent_lines in lines_by_agent.values()]


def _find_agent(written: str, names: Sequence[str]) -> str:
    """Return the name that a reply means, whatever its case and separators."""
    if written in names:
        return written
    pieces = _NAME_PIECE.findall(written.casefold())
    matches = [name for name in names if _NAME_PIECE.findall(name.casefold()) == pieces]
    if len(matches) != 1:
        raise Rejection(f"{quote(written)} is not one of the agents to plan for.")
    return matches[0]


def _assign_lines(lines: list[str], any_name: str) -> list[_AgentLine]:
    """Return each line of the answer with its agent. A line without a name goes to the last named.

    ``any_name`` is a pattern that matches the name of any agent.
    """
    # "agent_0", "**agent_0" or "for agent_0". The group is the name.
    name = rf"(?:for )?[*`\"']*({any_name})(?!\w)"
    # "agent_0:", "agent_0 should ..." or a name alone.
    opening = re.compile(rf"{name}(?:{_SEPARATOR}|\**(?= {MODAL} |$))", re.IGNORECASE)
    # Where another agent's part begins within a line, as at the comma in "a_0: east, a_1: west".
    boundary = re.compile(
        rf"[;,.|]\s*(?={opening.pattern})|(?<!for)\s(?={name}\**:)", re.IGNORECASE
    )

    assigned: list[_AgentLine] = []
    heading = ""  # the last line before the first agent's
    awaits_subgoal = False  # whether the last name had nothing after it
    for line in lines:
        labelled = split_label(line)
        if labelled and opening.match(labelled.after) and not awaits_subgoal:
            line = labelled.after  # as in "Answer: agent_0: east"

        if opening.match(line):
            if not assigned:
                check_heading(heading)  # rejects one such as "Do not choose:"
            assigned += _split_line(line, opening, boundary)
            awaits_subgoal = not assigned[-1].text
        elif not assigned:
            heading = line
        elif re.match(name, line, re.IGNORECASE) or (labelled and not awaits_subgoal):
            raise Rejection(f"{quote(line)} belongs to no one agent. {_HOW_TO_REPLY}")
        elif not is_remark(line):  # a remark only explains the answer, and is dropped
            assigned.append(_AgentLine(assigned[-1].name, line))
            awaits_subgoal = False
    return assigned


def _split_line(
    line: str, opening: re.Pattern[str], boundary: re.Pattern[str]
) -> Iterator[_AgentLine]:
    """Yield each agent's part of a line such as ``agent_0: east, agent_1: west``."""
    pieces = boundary.split(line)[:: 1 + boundary.groups]  # split also returns the groups
    for piece in pieces:
        named = opening.match(piece)
        if named:
            yield _AgentLine(named[1], piece[named.end() :].strip(" ,;"))


def _table_lines(lines: list[str]) -> Iterator[str]:
    """Rewrite the rows of a markdown table as ``NAME: SUBGOAL``, and pass other lines on."""
    # Column 0 holds the names. So the tests below treat a subgoal column of 0 like none at all.
    subgoal_column = None
    for index, line in enumerate(lines):
        cells = [cell.strip(" *") for cell in line.strip("|").split("|")]
        is_header = index + 1 < len(lines) and _is_table_rule(lines[index + 1])
        if is_header:
            columns = [column for column, cell in enumerate(cells) if LABEL.fullmatch(cell)]
            if len(columns) != 1:
                raise Rejection(f"Its table had no single column of subgoals. {_HOW_TO_REPLY}")
            subgoal_column = columns[0]
        elif _is_table_rule(line):
            continue
        elif subgoal_column and subgoal_column < len(cells):
            yield f"{cells[0]}: {cells[subgoal_column]}"
        elif not subgoal_column and line.startswith("|") and len(cells) == 2:
            yield f"{cells[0]}: {cells[1]}"
        else:
            yield line


def _is_table_rule(line: str) -> bool:
    """Return whether a line is the ``|---|---|`` under a table's header."""
    return "|" in line and bool(re.fullmatch(r"[ :|-]+", line))


def _json_lines(value: object, any_name: str) -> str:
    """Rewrite JSON as ``NAME: SUBGOAL`` lines.

    The JSON is an object keyed by agent, or a list of objects that each name an agent.
    """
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
            without_name = {other: value[other] for other in value if other != key}
            return f"{item}: {json.dumps(without_name)}"
        elif LABEL.fullmatch(key) or key in ("agents", "plan", "assignments"):
            lines.append(_json_lines(item, any_name))
    return "\n".join(lines)


def _name_pattern(name: str) -> str:
    """Return a pattern for a name with any number in it: ``agent_0`` also finds ``Agent 7``."""
    pieces = _NAME_PIECE.findall(name) or [name]
    return r"[ _-]?".join(r"\d+" if piece.isdigit() else re.escape(piece) for piece in pieces)
