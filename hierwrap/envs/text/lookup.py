"""Chooses the lines of a long task, such as a manual, that concern what has just happened."""

import re
from difflib import SequenceMatcher

_WORD = re.compile(r"[^\W\d_]+")


def relevant_lines(task: str, query: str, count: int) -> str:
    """Return a task's first and last line, and between them the lines that best match a query.

    A line matches by the longest run of words that it shares with the query. Of equal matches, an
    earlier place in the line wins, as an entry tends to begin with its subject, and then a shorter
    line. A line that shares no word is left out. The lines keep their order.

    >>> manual = "Rules:\\nA key opens a door.\\nA door hides a room.\\nLamps burn oil.\\nEscape."
    >>> print(relevant_lines(manual, "The door is shut.", count=1))
    Rules:
    A door hides a room.
    Escape.
    """
    lines = [line for line in task.splitlines() if line.strip()]
    if len(lines) <= 2:
        return task
    first, *entries, last = lines
    matcher = SequenceMatcher(b=_words(query), autojunk=False)
    ranks = {}
    for index, entry in enumerate(entries):
        words = _words(entry)
        matcher.set_seq1(words)
        match = matcher.find_longest_match()
        if match.size:
            ranks[index] = (-match.size, match.a, len(words))
    best = sorted(ranks, key=ranks.__getitem__)[:count]
    return "\n".join([first, *(entries[index] for index in sorted(best)), last])


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())
