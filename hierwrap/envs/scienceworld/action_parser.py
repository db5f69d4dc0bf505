"""Parses the simulator's reports and a planner's subgoals into one form: a verb and its objects."""

import re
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
BROKEN = "broken"

_LINKS = {"put": "in", "pour": "into", "connect": "to"}
_MAX_LENGTH = 200

# The first pattern that fits wins, in both tables.
_REPORTS = [
    ("go to", r"You (?:move|teleport) (?:through the door )?to the (?P<thing>.+)\."),
    ("take", r"You move the (?P<thing>.+) to the inventory\."),
    ("drop", rf"You move the (?P<thing>.+) to the (?:{'|'.join(ROOMS)})\."),
    ("put", r"You move the (?P<thing>.+) to the (?P<target>.+)\."),
    ("focus on", r"You focus on the (?P<thing>.+)\."),
    ("pour", r"You pour (?:the contents of )?the (?P<thing>.+) into the (?P<target>.+)\."),
    ("activate", r"The (?P<thing>.+) is now activated\."),
    ("activate", rf"The (?P<thing>.+) appears (?P<note>{BROKEN}).*"),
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
_ARTICLES = re.compile(r"\b(?:[Aa]n?|[Tt]he) (?!(?:in|to|into) )| in inventory\b")
_ASIDES = re.compile(r"^(?:\(disconnecting .*?\))+|(?<=book) \([^()]*\)")
_SUFFIX = re.compile(r"\w|\d+|egg")


@dataclass(frozen=True)
class Deed:
    """A verb and its objects. ``note`` is what was learnt, such as a temperature.

    >>> str(read_subgoal("Move the orange to the red box."))
    'put orange in red box'
    """

    verb: str
    thing: str = ""
    target: str = ""
    note: str = ""

    def __str__(self) -> str:
        link = "in a" if self.target == CIRCUIT else _LINKS.get(self.verb, "")
        return " ".join(filter(None, [self.verb, self.thing, self.target and link, self.target]))

    def fulfils(self, wanted: "Deed") -> bool:
        return (
            self.verb == wanted.verb
            and self.note != BROKEN
            and same_thing(self.thing, wanted.thing)
            and same_thing(self.target, wanted.target)
        )


def read_report(action: str, observation: str) -> Deed | None:
    """Return the deed that the simulator reports, if any.

    >>> read_report("go kitchen", "You move to the kitchen.")
    Deed(verb='go to', thing='kitchen', target='', note='')
    """
    report = observation.strip()[:_MAX_LENGTH]
    deed = _first_match(_REPORTS, _ASIDES.sub("", report))
    if deed and deed.verb in ("measure", "mix"):
        # These two reports do not name their object.
        asked = read_subgoal(action)
        return Deed(deed.verb, asked.thing if asked else "", note=deed.note)
    return deed


@lru_cache(maxsize=1024)
def read_subgoal(text: str) -> Deed | None:
    """Return the deed that a sentence asks for, or ``None`` if it is free text."""
    if len(text) > _MAX_LENGTH:
        return None
    deed = _first_match(_REQUESTS, _ARTICLES.sub("", " ".join(text.split()).rstrip(".!")))
    if deed and deed.verb == "go to":
        return Deed("go to", deed.thing.lower()) if deed.thing.lower() in ROOMS else None
    return deed


def same_thing(first: str, second: str) -> bool:
    """Return whether two names can mean one thing.

    >>> same_thing("pot", "metal pot"), same_thing("orange", "orange box")
    (True, False)
    """
    short, long = sorted((first.lower().split(), second.lower().split()), key=len)
    return set(short) <= set(long) and _noun(short) == _noun(long)


def _noun(words: list[str]) -> str:
    return next((word for word in reversed(words) if not _SUFFIX.fullmatch(word)), "")


def _first_match(patterns: list[tuple[str, str]], text: str) -> Deed | None:
    for verb, pattern in patterns:
        if match := re.fullmatch(pattern, text, re.IGNORECASE | re.DOTALL):
            return Deed(verb, **match.groupdict())
    return None
