"""The prompts of the planner and the executor, for datasets and for play alike.

The short ones are for small models, which pay for every token. Each field has a limit, so no
prompt grows with the episode.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from hierwrap.envs.scienceworld.action_parser import Deed, read_subgoal, same_thing
from hierwrap.envs.scienceworld.memory import Memory, owner
from hierwrap.envs.scienceworld.room_parser import Room, Thing

_ABBREVIATIONS = [
    (r"Your task is to | degrees celsius|(?<=\d)\.0\b|\b(?:[Tt]he|an?) |a\(n\) |'", ""),
    (r"(?:, which)? (?:is|are) located (?:around|in)", " in"),
    (r"If [^.]*? is (above|below|electrically)", r"If \1"),
    (r"(?:First|Next|Then), |electrically |place it ", ""),
    (r"\. If (?:below|nonconductive)[^,]*,", ", else"),
]
_FOCUSED = re.compile(r"[Ff]ocus on ([^.,]+)\.")
# Every house has these. They are listed only when asked about, or when switched on.
_FURNISHINGS = re.compile(
    r"(?:\w+ )*(?:chair|table|counter|drawer|cupboard|closet|freezer|fridge|oven|stove|sink|bed"
    r"|couch|pillow|shelf|book|desk|toilet|bathtub|furnace|pit|fountain|ground|hive|soil|bowl"
    r"|banana|potato|red apple|cup|jar|axe|shovel|wood|water|lighter|soap|stopwatch|jug|mattress"
    r"|sodium chloride|thermometer|battery|switch|metal pot|motor|buzzer)|orange"
)
_ALIKE = re.compile(r".* (wire|bulb)")
_FILLERS = frozenset({"in", "on", "to", "a", "of", "it", "is", "and", "if"})
_INSTRUCTION = (
    "You plan for an agent in a text game about science. Focusing on a wrong thing fails the task. "
    "Answer with its next subgoal alone, where possible in one of these forms: go to ROOM; take X; "
    "put X in Y; focus on X; activate X; connect X to Y; connect X, Y in a circuit; measure X; "
    "read X."
)


def planner_prompt(memory: Memory, failed: str = "") -> str:
    """Return the short question for the next subgoal. ``failed`` is one that was just given up.

    >>> memory = Memory("Your task is to boil the water.").after("go", "You move to the kitchen.")
    >>> planner_prompt(memory)
    'boil water. Room: kitchen Next:'
    """
    fields = _fields(*_progress(memory), ("Failed", failed[:80]), end="")
    return f"{_shortened(memory.task)} {fields} Next:"


def executor_prompt(memory: Memory, subgoal: str) -> str:
    """Return the short question for the next action. Without a subgoal, it shows the task.

    >>> executor_prompt(Memory("Boil.").after("go", "You move to the hallway."), "go to kitchen")
    'Goal: go to kitchen Room: hallway Action:'
    """
    routine = memory.deed or (_went_well(memory) and not _opened_a_container(memory))
    trouble = ("Last", "" if routine else _last_step(memory))
    if not subgoal:
        wiring = _wiring(memory) if memory.links or "focus" in _done(memory, 80) else []
        fields = [*_progress(memory), _doors(memory.room), *wiring, trouble]
        return f"{_shortened(memory.task)} {_fields(*fields, end='')} Action:"
    wanted = read_subgoal(subgoal)
    if wanted is None:
        fields = [("See", _things(memory.in_reach, _words(subgoal), 120, least=1))]
        trouble = ("Last", _last_step(memory))
    elif wanted.verb == "go to":
        fields = [("Room", memory.room.name), _doors(memory.room, wanted.thing)]
    elif wanted.verb == "connect":
        fields = _wiring(memory)
    else:
        fields = [("Unseen", _listing(_out_of_sight(wanted, memory), 80))]
    return _fields(("Goal", subgoal[:200]), *fields, trouble, end="") + " Action:"


def full_planner_prompt(memory: Memory, failed: str = "") -> str:
    """Return the question for a model that has had no training on this game."""
    about = _words(memory.task)
    elsewhere = (
        f"{name} ({_things(room.things, about, 160)})"
        for name, room in memory.visited.items()
        if name != memory.room.name
    )
    fields = [
        ("Task", memory.task[:1000]),
        ("Room", memory.room.name),
        ("Here", _listing((_label(t, _words(t.name)) for t in memory.room.things), 1000)),
        ("Doors to", _listing(memory.room.doors, 120)),
        ("Holding", _listing((thing.name for thing in memory.held), 300)),
        ("Seen before", _listing(elsewhere, 1200)),
        ("Done", _done(memory, 800)),
        ("Last action", _last_step(memory)),
        ("Just given up", failed[:200]),
    ]
    return "\n".join([_INSTRUCTION, *filter(None, map(_fields, fields)), "Next subgoal:"])


def surroundings(memory: Memory) -> str:
    """Return what is in sight and in hand, for a prompted agent that reads the task itself."""
    return _fields(*_progress(memory)[:3], ("Doors to", _listing(memory.room.doors, 120)))


def summary(memory: Memory) -> str:
    """Return the state of play without the task, for executors that keep no memory."""
    doors = _listing((f"{door} open" for door in memory.room.open_doors), 120)
    return _fields(("Doors", doors), *_progress(memory, deeds=6))


def _progress(memory: Memory, deeds: int = 2) -> list[tuple[str, str]]:
    about = _words(_shortened(memory.task))
    return [
        ("Room", memory.room.name),
        ("See", _things(memory.room.things, about, 110)),
        ("Have", _things(memory.held, about, 60)),
        ("Done", _done(memory, 65 * deeds, deeds)),
    ]


def subject(task: str) -> str:
    """Return the thing that a task is about, if it names one.

    >>> subject("Your task is to heat the tin. First, focus on the stove. Next, focus on the tin.")
    'tin'
    """
    task = _abbreviated(task)
    return next((name for name in _FOCUSED.findall(task) if task.count(f" {name}") > 1), "")


def _abbreviated(task: str) -> str:
    for pattern, replacement in _ABBREVIATIONS:
        task = re.sub(pattern, replacement, task)
    return " ".join(task.split())


def _shortened(task: str) -> str:
    """Drop filler words, and say "it" where the subject is named again."""
    if not (name := subject(task)):
        return _abbreviated(task)[:300]
    start, first, rest = _abbreviated(task).partition(f" {name}")
    return (start + first + rest.replace(first, " it"))[:300]


def _doors(room: Room, wanted: str = "") -> tuple[str, str]:
    """List the doors in sight; only the wanted one, if it is among them."""
    doors = [wanted] if wanted in room.doors else room.doors
    return "Doors", ", ".join(f"{'open' if d in room.open_doors else 'shut'} {d}" for d in doors)


def _wiring(memory: Memory) -> list[tuple[str, str]]:
    """Name an unused wire and the oldest loose end, and count the connections."""
    used = [end for link in memory.links for end in link]
    wires = sorted(thing.name for thing in memory.in_reach if thing.name.endswith(" wire"))
    spare = [wire for wire in wires if wire not in map(owner, used)]
    loose = [
        f"{wire} terminal {number}"
        for wire in map(owner, used)
        for number in (1, 2)
        if wire in wires and f"terminal {number} on {wire}" not in used
    ]
    links = str(len(memory.links) or "")
    return [("Spare", "".join(spare[:1])), ("Loose", "".join(loose[:1])), ("Links", links)]


def _out_of_sight(wanted: Deed, memory: Memory) -> list[str]:
    names = filter(None, (wanted.thing, wanted.target))
    return [name for name in names if not any(same_thing(t.name, name) for t in memory.in_reach)]


def _fields(*fields: tuple[str, str], end: str = ".") -> str:
    return " ".join(f"{name}: {text.rstrip('.')}{end}" for name, text in fields if text)


def _listing(items: Iterable[str], limit: int) -> str:
    """Join as many distinct items as fit in a number of characters."""
    return ", ".join(_fitting(dict.fromkeys(items), limit))


def _fitting(items: Iterable[str], limit: int) -> list[str]:
    kept = []
    for item in items:
        limit -= len(item) + 2
        if limit < 0:
            break
        kept.append(item)
    return kept


def _things(things: Sequence[Thing], about: frozenset[str], limit: int, least: int = 0) -> str:
    """List things by relevance. Of the spare wires and bulbs, one of each is enough."""
    kinds: dict[str, Thing] = {}
    for thing in sorted(things, key=lambda thing: -_relevance(thing, about)):
        if (relevance := _relevance(thing, about)) >= least:
            kind = thing.name if relevance else _ALIKE.sub(r"\1", thing.name)
            kinds.setdefault(kind, thing)
    return _listing((_label(thing, set()) for thing in kinds.values()), limit)


def _relevance(thing: Thing, about: frozenset[str]) -> int:
    """Rank what is switched on, then what is named, then what is unusual."""
    words = _words(thing.name)
    if thing.state == "on":
        return 3
    if words <= about and thing.name != "orange":  # the fruit, where a box has that colour
        return 2
    if _FURNISHINGS.fullmatch(thing.name) or thing.name.startswith("flower pot"):
        return -1
    return 1 if len(words & about) > 1 and not _ALIKE.match(thing.name) else 0


def _label(thing: Thing, about: Iterable[str]) -> str:
    """Name a thing, with the vessel that carries it and any state that matters."""
    vessel = thing.inside if thing.inside.endswith(("cup", "jar")) or "pot" in thing.inside else ""
    state = thing.state if thing.state == "on" or about else ""
    return thing.name + (f" in {vessel}" if vessel else "") + (f" ({state})" if state else "")


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text.lower())) - _FILLERS


def _done(memory: Memory, limit: int, most: int = 64) -> str:
    """List the latest deeds. A run of like ones is counted, and keeps its last reading."""
    runs = [list(run) for _, run in groupby(memory.deeds, _kind)]
    latest_first = (_describe_run(run, memory.task) for run in reversed(runs[-most:]))
    return ", ".join(reversed(_fitting(latest_first, limit)))


def _kind(deed: Deed) -> str:
    return deed.verb if deed.verb in ("connect", "measure") else str(deed)


def _describe_run(run: list[Deed], task: str) -> str:
    last = run[-1]
    text = "connect" if last.verb == "connect" else str(last)
    text += "" if last.verb == "measure" else _count(len(run))
    return f"{text} ({_finding(last, task)})" if last.note else text


def _count(times: int) -> str:
    return f" x{times}" if times > 1 else ""


def _finding(deed: Deed, task: str) -> str:
    """Return what a deed showed. Small models cannot compare numbers, so that is done for them."""
    if deed.verb == "measure" and (named := re.search(r"(-?\d+(?:\.\d+)?) degrees", task)):
        return f"{deed.note}, {'above' if float(deed.note) > float(named[1]) else 'below'}"
    return deed.note.rstrip(".")[:90]


def _went_well(memory: Memory) -> bool:
    return memory.observation.endswith("is now open.") or memory.action == "look around"


def _opened_a_container(memory: Memory) -> bool:
    return memory.action.startswith("open ") and "door" not in memory.action


def _last_step(memory: Memory) -> str:
    if memory.choices:
        numbered = (f"{i} {choice.partition(' (')[0]}" for i, choice in enumerate(memory.choices))
        return f"which one? {_listing(numbered, 100)}"
    if memory.deed is None:
        outcome = " ".join(memory.observation.split())[:50]
        return memory.action[:80] + ("" if _went_well(memory) else f" - {outcome}")
    if memory.deed.verb == "go to":
        return ""
    *_, run = (list(run) for _, run in groupby(memory.deeds, _kind))
    return _describe_run(run, memory.task)[:130]
