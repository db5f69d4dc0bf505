"""Parses ScienceWorld's text: what an action did, what a subgoal asks for, and what a room holds.

The simulator's reports and a planner's subgoals both become an `ActionEffect`, so that a subgoal
can be compared with what happened.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

ROOMS = (
    "art studio",
    "bathroom",
    "bedroom",
    "foundry",
    "greenhouse",
    "hallway",
    "kitchen",
    "living room",
    "outside",
    "workshop",
)
CIRCUIT = "circuit"
"""The target of a "connect" that asks for a closed circuit."""

_BROKEN = "broken"  # the note of an attempt to activate a broken device, which fulfils nothing
_PREPOSITIONS = {"put": "in", "pour": "into", "connect": "to"}
_MAX_SENTENCE_LENGTH = 200

# Each table pairs a verb with a wording of it. The first pattern that fits wins, and its named
# groups fill the fields of an ActionEffect. _REPORTS has the simulator's replies to actions, and
# _REQUESTS has a planner's subgoals, after _ARTICLES has been removed from them.
_REPORTS = [
    ("go to", r"You (?:move|teleport) (?:through the door )?to the (?P<thing>.+)\."),
    ("take", r"You move the (?P<thing>.+) to the inventory\."),
    ("drop", rf"You move the (?P<thing>.+) to the (?:{'|'.join(ROOMS)})\."),
    ("put", r"You move the (?P<thing>.+) to the (?P<target>.+)\."),
    ("focus on", r"You focus on the (?P<thing>.+)\."),
    ("pour", r"You pour (?:the contents of )?the (?P<thing>.+) into the (?P<target>.+)\."),
    ("activate", r"The (?P<thing>.+) is now activated\."),
    ("activate", rf"The (?P<thing>.+) appears (?P<note>{_BROKEN}).*"),
    ("deactivate", r"The (?P<thing>.+) is now deactivated\."),
    ("connect", r"(?P<thing>.+ on .+) is now connected to (?P<target>.+ on .+)"),
    ("measure", r"the thermometer measures a temperature of (?P<note>-?\d+) .*"),
    ("read", r"The (?P<thing>.+?) reads:\s*(?P<note>.*)"),
    ("read", r"a (?P<thing>stopwatch),.* The time reads (?P<note>.+)\."),
    ("mix", r".* mix to produce (?P<note>.+)\."),
    ("dig", r"You dig a hole.*"),
    ("wait", r"You decide to wait.*"),
]
_REQUESTS = [
    ("go to", r"(?:go|walk|navigate|navigation|teleport|move(?= to ))(?: to| into)? (?P<thing>.+)"),
    ("drop", r"(?:drop|put down) (?P<thing>.+)"),
    ("take", r"(?:take|pick up|get|grab) (?P<thing>.+?)(?: from .+)?"),
    ("put", r"(?:put|move|place) (?P<thing>.+) (?:in|into|on|to) (?P<target>.+)"),
    ("focus on", r"focus(?: on)? (?P<thing>.+)"),
    ("pour", r"pour (?P<thing>.+) (?:in|into) (?P<target>.+)"),
    ("activate", r"(?:activate|turn on) (?P<thing>.+)"),
    ("deactivate", r"(?:deactivate|turn off) (?P<thing>.+)"),
    ("connect", rf"connect (?P<thing>.+) in (?P<target>{CIRCUIT})"),
    ("connect", r"connect (?P<thing>.+) (?:to|with) (?P<target>.+)"),
    ("measure", r"(?:measure(?: temperature of)?|use thermometer.* on) (?P<thing>.+)"),
    ("read", r"read (?P<thing>.+)"),
    ("mix", r"(?:mix|stir) (?P<thing>.+)"),
]
# Articles, and "in inventory". An "A" before a preposition is a name: "put substance A in box".
_ARTICLES = re.compile(r"\b(?:[Aa]n?|[Tt]he) (?!(?:in|to|into) )| in inventory\b")
# Bracketed remarks in a report: "(disconnecting ...)" at its start, and one that follows "book".
_ASIDES = re.compile(r"^(?:\(disconnecting .*?\))+|(?<=book) \([^()]*\)")
# A word that follows a name's noun, as in "substance B", "flower pot 2" and "dove egg".
_NAME_SUFFIX = re.compile(r"\w|\d+|egg")

_ROOM = re.compile(r"This (?:room|outside location) is called the ([\w ]+)\.")
_DOOR = re.compile(r"A door to the ([\w ]+) \(that is (open|closed)\)")
# An object's name lies between these two: "a substance called water", "a stove, which is off".
_NAME_START = re.compile(r"^(?:(?:an?|the) )?(?:substance called )?", re.IGNORECASE)
_NAME_END = re.compile(r"[,.(:]| in the \w+ stage| titled | approximately |its (?:term|anode)")
_SURFACE = re.compile(r"\. +(?:On|In) the [\w ]+ is: ?")
# After a comma, these words go on describing the same object, and do not start the next one.
_REMARKS = ("which ", "currently ", "with")
_STATE = re.compile(r"is (?:turned )?(on)\b|is (activated)|is (closed)|in the (\w+) stage")
_CONTENTS = "(containing "
_NOT_THINGS = ("", "nothing", "agent", "air")
_MAX_NESTING = 8


@dataclass(frozen=True)
class ActionEffect:
    """What an action achieved, or what a subgoal asks for.

    Attributes:
        verb: Such as ``"go to"``, ``"put"`` or ``"focus on"``.
        thing, target: The verb's direct and indirect object, or "".
        note: What the action revealed, such as a temperature.

    >>> str(ActionEffect("put", "orange", "red box"))
    'put orange in red box'
    """

    verb: str
    thing: str = ""
    target: str = ""
    note: str = ""

    def __str__(self) -> str:
        words = [self.verb, self.thing]
        if self.target == CIRCUIT:
            words += ["in a", CIRCUIT]
        elif self.target:
            words += [_PREPOSITIONS.get(self.verb, ""), self.target]
        return " ".join(word for word in words if word)

    def fulfils(self, wanted: "ActionEffect") -> bool:
        """Return whether this effect is the wanted one, under any name for its objects."""
        return (
            self.verb == wanted.verb
            and self.note != _BROKEN
            and same_thing(self.thing, wanted.thing)
            and same_thing(self.target, wanted.target)
        )


@dataclass(frozen=True)
class Thing:
    """An object that the agent sees.

    Attributes:
        inside: The name of its container, or "".
        state: ``"on"``, ``"closed"``, a life stage, or "".
    """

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


def read_report(action: str, observation: str) -> ActionEffect | None:
    """Return the effect that the simulator reports for an action, if any.

    >>> read_report("go kitchen", "You move to the kitchen.")
    ActionEffect(verb='go to', thing='kitchen', target='', note='')
    """
    report = observation.strip()[:_MAX_SENTENCE_LENGTH]
    effect = _first_match(_REPORTS, _ASIDES.sub("", report))
    if effect and effect.verb in ("measure", "mix"):
        # These two reports do not name their object, but the action does.
        asked = read_subgoal(action)
        return ActionEffect(effect.verb, asked.thing if asked else "", note=effect.note)
    return effect


@lru_cache(maxsize=1024)
def read_subgoal(text: str) -> ActionEffect | None:
    """Return the effect that a sentence asks for, or ``None`` if the sentence is free text.

    >>> str(read_subgoal("Move the orange to the red box."))
    'put orange in red box'
    """
    if len(text) > _MAX_SENTENCE_LENGTH:
        return None
    sentence = " ".join(text.split()).rstrip(".!")
    effect = _first_match(_REQUESTS, _ARTICLES.sub("", sentence))
    if effect and effect.verb == "go to":
        room = effect.thing.lower()
        return ActionEffect("go to", room) if room in ROOMS else None
    return effect


def same_thing(first: str, second: str) -> bool:
    """Return whether two names can mean one thing: the same noun, and no differing words.

    The longer name may add words, but must contain every word of the shorter one.

    >>> same_thing("pot", "metal pot"), same_thing("orange", "orange box")
    (True, False)
    """
    short, long = sorted([first.lower().split(), second.lower().split()], key=len)
    return set(short) <= set(long) and _noun(short) == _noun(long)


def part_of(terminal: str) -> str:
    """Return the electrical part that has a terminal.

    >>> part_of("anode on battery")
    'battery'
    """
    return terminal.partition(" on ")[2] or terminal


@lru_cache(maxsize=256)
def read_room(text: str) -> Room | None:
    """Return the room that a text describes, if it describes one.

    >>> room = read_room("This room is called the kitchen.\\n\\ta jar (containing salt)")
    >>> room.name, room.things[1]
    ('kitchen', Thing(name='salt', inside='jar', state=''))
    """
    heading = _ROOM.match(text)
    if heading is None:
        return None
    doors = sorted(_DOOR.findall(text))
    text_before_doors = text.partition("You also see:")[0]
    return Room(
        name=heading[1],
        things=read_things(text_before_doors),
        doors=tuple(room for room, _ in doors),
        open_doors=tuple(room for room, state in doors if state == "open"),
    )


def read_things(text: str) -> tuple[Thing, ...]:
    """Return the things listed under a heading line, each container before its contents."""
    things: list[Thing] = []
    for line in text.splitlines()[1:]:
        things += _read_entry(line.strip(), inside="", depth=0)
    return tuple(things)


def _first_match(patterns: list[tuple[str, str]], text: str) -> ActionEffect | None:
    for verb, pattern in patterns:
        match = re.fullmatch(pattern, text, re.IGNORECASE | re.DOTALL)
        if match:
            return ActionEffect(verb, **match.groupdict())
    return None


def _noun(words: list[str]) -> str:
    """Return the last word of a name that is no suffix, such as "pot" in "flower pot 2"."""
    for word in reversed(words):
        if not _NAME_SUFFIX.fullmatch(word):
            return word
    return ""


def _read_entry(entry: str, inside: str, depth: int) -> Iterator[Thing]:
    """Yield the thing that an entry of a list describes, and then all that it contains.

    Args:
        entry: Such as ``a jar (containing salt)``.
        inside: The name of the container that holds the entry, or "".
        depth: The number of containers round the entry.
    """
    description, contents = _separate_contents(entry)
    name_and_details = _NAME_START.sub("", description)
    name = _NAME_END.split(name_and_details, maxsplit=1)[0].strip()
    if name in _NOT_THINGS or depth > _MAX_NESTING:
        return
    yield Thing(name, inside, _state_in(description))
    for inner_entry in _split_list(contents):
        yield from _read_entry(inner_entry, name, depth + 1)


def _state_in(description: str) -> str:
    match = _STATE.search(description)
    if match is None:
        return ""
    state = next(group for group in match.groups() if group)
    return "on" if state == "activated" else state


def _separate_contents(entry: str) -> tuple[str, str]:
    """Split ``a cup (containing X)`` or ``a table. On the table is: X`` before X."""
    bracket = entry.find(_CONTENTS)
    surface = _SURFACE.search(entry)
    if surface and (bracket < 0 or surface.start() < bracket):
        return entry[: surface.start()], entry[surface.end() :]
    description, _, contents = entry.partition(_CONTENTS)
    return description, contents.rstrip(". ").removesuffix(")")


def _split_list(text: str) -> list[str]:
    """Split at commas, except inside brackets and before a remark such as ``which is off``."""
    entries: list[str] = []
    open_brackets = 0
    for piece in text.split(", "):
        if entries and (open_brackets > 0 or piece.startswith(_REMARKS)):
            entries[-1] += f", {piece}"
        else:
            entries.append(piece)
        open_brackets += piece.count("(") - piece.count(")")
    return entries
