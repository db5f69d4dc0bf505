"""The prompts of the planner and the executor, for datasets and for play alike.

The short ones are for small models, which pay for every token. Each field has a limit, so no
prompt grows with the episode.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from hierwrap.envs.scienceworld.deeds import Deed, read_subgoal
from hierwrap.envs.scienceworld.memory import Memory
from hierwrap.envs.scienceworld.sights import Thing

_ABBREVIATIONS = [
    (r"Your task is to | degrees celsius|(?<=\d)\.0\b|\b(?:[Tt]he|an?) |a\(n\) |'", ""),
    (r"(?:, which)? (?:is|are) located (?:around|in)", " in"),
    (r"If [^.]*? is (above|below|electrically)", r"If \1"),
    (r"(?:First|Next|Then), |electrically |place it ", ""),
]
# Every house has these. They are listed only when asked about, or when switched on.
_FURNISHINGS = re.compile(
    r"(?:\w+ )*(?:chair|table|counter|drawer|cupboard|closet|freezer|fridge|oven|stove|sink|bed"
    r"|couch|pillow|shelf|book|desk|toilet|bathtub|furnace|pit|fountain|ground|hive|soil|bowl"
    r"|banana|potato|red apple|cup|jar)|orange"
)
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
    'Task: boil water. Room: kitchen. Next subgoal:'
    """
    return _fields(*_progress(memory), ("Failed", failed[:80])) + " Next subgoal:"


def executor_prompt(memory: Memory, subgoal: str) -> str:
    """Return the short question for the next action. Without a subgoal, it shows the task.

    >>> executor_prompt(Memory("Boil.").after("go", "You move to the hallway."), "go to kitchen")
    'Goal: go to kitchen. Room: hallway. Action:'
    """
    wanted = read_subgoal(subgoal)
    doors = ("Open", _listing(memory.room.open_doors, 80))
    links = ("Links", str(len(memory.links) or ""))
    if not subgoal:
        fields = [*_progress(memory), doors, links, ("Last", _last_step(memory))]
    elif wanted and wanted.verb == "go to":
        trouble = "" if memory.deed or _went_well(memory) else _last_step(memory)
        fields = [("Goal", subgoal), ("Room", memory.room.name), doors, ("Last", trouble)]
    else:
        wiring = wanted is not None and wanted.verb == "connect"
        about = _words(f"{subgoal} wire" if wiring else subgoal)
        named = [thing for thing in memory.in_reach if _relevance(thing, about) >= 1]
        fields = [
            ("Goal", subgoal[:200]),
            ("See", _listing((_label(thing, about) for thing in named), 120)),
            links if wiring else ("Last", _last_step(memory)),
            ("Failed", _last_step(memory) if wiring and not memory.deed else ""),
        ]
    return _fields(*fields) + " Action:"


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


def summary(memory: Memory) -> str:
    """Return the state of play without the task, for executors that keep no memory."""
    doors = _listing((f"{door} open" for door in memory.room.open_doors), 120)
    return _fields(("Doors", doors), *_progress(memory)[1:])


def _progress(memory: Memory) -> list[tuple[str, str]]:
    task = memory.task
    for pattern, replacement in _ABBREVIATIONS:
        task = re.sub(pattern, replacement, task)
    about = _words(task)
    return [
        ("Task", " ".join(task.split())[:300]),
        ("Room", memory.room.name),
        ("See", _things(memory.room.things, about, 130)),
        ("Holding", _things(memory.held, about, 60)),
        ("Done", _done(memory, 130)),
    ]


def _fields(*fields: tuple[str, str]) -> str:
    return " ".join(f"{name}: {text.rstrip('.')}." for name, text in fields if text)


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


def _things(things: Sequence[Thing], about: frozenset[str], limit: int) -> str:
    ranked = sorted(things, key=lambda thing: -_relevance(thing, about))
    return _listing((_label(t, set()) for t in ranked if _relevance(t, about) >= 0), limit)


def _relevance(thing: Thing, about: frozenset[str]) -> int:
    """Rank what is switched on, then what is named, then what is unusual."""
    words = _words(thing.name)
    if thing.state == "on":
        return 3
    if words <= about or ("wire" in words and "wire" in about):
        return 2
    if _FURNISHINGS.fullmatch(thing.name) or thing.name.startswith("flower pot"):
        return -1
    return 1 if len(words & about) > 1 and not thing.name.endswith("bulb") else 0


def _label(thing: Thing, about: Iterable[str]) -> str:
    """Name a thing, with the vessel that carries it and any state that matters."""
    vessel = thing.inside if thing.inside.endswith(("cup", "jar")) or "pot" in thing.inside else ""
    state = thing.state if thing.state == "on" or about else ""
    return thing.name + (f" in {vessel}" if vessel else "") + (f" ({state})" if state else "")


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text.lower())) - _FILLERS


def _done(memory: Memory, limit: int) -> str:
    """List the latest deeds. A run of like ones is counted, and keeps its last reading."""
    runs = [list(run) for _, run in groupby(memory.deeds, _kind)]
    latest_first = (_describe_run(run, memory.task) for run in reversed(runs))
    return ", ".join(reversed(_fitting(latest_first, limit)))


def _kind(deed: Deed) -> str:
    return deed.verb if deed.verb in ("connect", "measure") else str(deed)


def _describe_run(run: list[Deed], task: str) -> str:
    last = run[-1]
    text = ("connect" if last.verb == "connect" else str(last)) + _count(len(run))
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
