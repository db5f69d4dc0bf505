"""Reading the simulator's descriptions of a room and of the inventory."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

_ROOM = re.compile(r"This (?:room|outside location) is called the ([\w ]+)\.")
_DOOR = re.compile(r"A door to the ([\w ]+) \(that is (open|closed)\)")
_ARTICLE = re.compile(r"^(?:(?:an?|the) )?(?:substance called )?", re.IGNORECASE)
_NAME_END = re.compile(r"[,.(:]| in the \w+ stage| titled | approximately |its (?:term|anode)")
_SURFACE = re.compile(r"\. +(?:On|In) the [\w ]+ is: ?")
_REMARK = ("which ", "currently ", "with")
_STATE = re.compile(r"is (?:turned )?(on)\b|is (activated)|is (closed)|in the (\w+) stage")
_CONTENTS = "(containing "
_NOT_THINGS = ("", "nothing", "agent", "air")
_MAX_DEPTH = 8


@dataclass(frozen=True)
class Thing:
    """Something seen. ``state`` is ``"on"``, ``"closed"``, a life stage or empty."""

    name: str
    inside: str = ""
    state: str = ""


@dataclass(frozen=True)
class Room:
    """A room as it was last seen. Doors are named after the rooms behind them."""

    name: str = ""
    things: tuple[Thing, ...] = ()
    doors: tuple[str, ...] = ()
    open_doors: tuple[str, ...] = ()


@lru_cache(maxsize=256)
def read_room(text: str) -> Room | None:
    """Return the room that a text describes, if it describes one.

    >>> room = read_room("This room is called the kitchen.\\n\\ta jar (containing salt)")
    >>> room.name, room.things[1]
    ('kitchen', Thing(name='salt', inside='jar', state=''))
    """
    if not (match := _ROOM.match(text)):
        return None
    doors = sorted(_DOOR.findall(text))
    return Room(
        match[1],
        read_things(text.partition("You also see:")[0]),
        tuple(room for room, _ in doors),
        tuple(room for room, state in doors if state == "open"),
    )


def read_things(text: str) -> tuple[Thing, ...]:
    """Return the things listed under a heading, each container before its contents."""
    lines = text.splitlines()[1:]
    return tuple(thing for line in lines for thing in _read_entry(line.strip(), "", 0))


def _read_entry(entry: str, inside: str, depth: int) -> Iterator[Thing]:
    own, contents = _separate_contents(entry)
    name = _NAME_END.split(_ARTICLE.sub("", own), maxsplit=1)[0].strip()
    if name in _NOT_THINGS or depth > _MAX_DEPTH:
        return
    state = match[match.lastindex or 0] if (match := _STATE.search(own)) else ""
    yield Thing(name, inside, "on" if state == "activated" else state)
    for part in _split_list(contents):
        yield from _read_entry(part, name, depth + 1)


def _separate_contents(entry: str) -> tuple[str, str]:
    """Split ``a cup (containing X)`` or ``a table. On the table is: X`` before X."""
    bracket, surface = entry.find(_CONTENTS), _SURFACE.search(entry)
    if surface and (bracket < 0 or surface.start() < bracket):
        return entry[: surface.start()], entry[surface.end() :]
    own, _, contents = entry.partition(_CONTENTS)
    return own, contents.rstrip(". ").removesuffix(")")


def _split_list(text: str) -> list[str]:
    """Split at commas, except inside brackets and before a remark such as ``which is off``."""
    parts: list[str] = []
    depth = 0
    for piece in text.split(", "):
        if parts and (depth > 0 or piece.startswith(_REMARK)):
            parts[-1] += f", {piece}"
        else:
            parts.append(piece)
        depth += piece.count("(") - piece.count(")")
    return parts
