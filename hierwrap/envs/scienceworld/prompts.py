"""The prompts of the prepared view, for the planner and the executor, in datasets and in play.

In the *prepared* view, code summarises the agent's `Memory`, where a raw view would quote the game.
A prompt is a row of named fields, such as ``Room: kitchen``, and leaves out those that are empty.
Each field has a limit in characters, so no prompt grows with the episode. The shipped adapters
were trained on this exact wording.

An *effect* (`ActionEffect`) is what an action achieved, such as "put orange in red box". Its
``note`` is what the action revealed, such as a temperature. `read_subgoal` parses a subgoal into
the effect that it asks for, and gives ``None`` for free text. A *link* is an electrical connection
between two *terminals*, such as "anode on battery" and "terminal 1 on red wire".
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from hierwrap.envs.scienceworld.memory import Memory
from hierwrap.envs.scienceworld.parsing import (
    ActionEffect,
    Room,
    Thing,
    part_of,
    read_subgoal,
)

_ABBREVIATIONS = [
    # Patterns and their replacements, which shorten a task's text in this order.
    # "the tin is at 50.0 degrees celsius" becomes "tin is at 50".
    (r"Your task is to | degrees celsius|(?<=\d)\.0\b|\b(?:[Tt]he|an?) |a\(n\) |'", ""),
    # "tin, which is located around kitchen" becomes "tin in kitchen".
    (r"(?:, which)? (?:is|are) located (?:around|in)", " in"),
    # "If tin temperature is above 50" becomes "If above 50".
    (r"If [^.]*? is (above|below|electrically)", r"If \1"),
    # "If above 50, place it in red box" becomes "If above 50, in red box".
    (r"(?:First|Next|Then), |electrically |place it ", ""),
    # "red box. If below 50, in green box" becomes "red box, else in green box".
    (r"\. If (?:below|nonconductive)[^,]*,", ", else"),
]
_FOCUSED = re.compile(r"[Ff]ocus on ([^.,]+)\.")  # the "tin" in "focus on tin."
_THRESHOLD = re.compile(r"(-?\d+(?:\.\d+)?) degrees")  # the "-10.0" in "-10.0 degrees"
# Every house has these. They are listed only when asked about, or when switched on.
_FURNISHINGS = re.compile(
    r"(?:\w+ )*(?:chair|table|counter|drawer|cupboard|closet|freezer|fridge|oven|stove|sink|bed"
    r"|couch|pillow|shelf|book|desk|toilet|bathtub|furnace|pit|fountain|ground|hive|soil|bowl"
    r"|banana|potato|red apple|cup|jar|axe|shovel|wood|water|lighter|soap|stopwatch|jug|mattress"
    r"|sodium chloride|thermometer|battery|switch|metal pot|motor|buzzer)|orange"
)
_INTERCHANGEABLE = re.compile(r".* (wire|bulb)")  # "red wire", "blue light bulb"
_STOP_WORDS = frozenset({"in", "on", "to", "a", "of", "it", "is", "and", "if"})
_INSTRUCTION = (
    "You plan for an agent in a text game about science. Focusing on a wrong thing fails the task. "
    "Answer with its next subgoal alone, where possible in one of these forms: go to ROOM; take X; "
    "put X in Y; focus on X; activate X; connect X to Y; connect X, Y in a circuit; measure X; "
    "read X."
)

# How much a thing matters to a task or a subgoal. A thing is named if that text has all the words
# of its name, and related if it has two or more. Furnishings are ordinary unless they are named.
_SWITCHED_ON = 3
_NAMED = 2
_RELATED = 1
_UNUSUAL = 0
_ORDINARY = -1


def planner_prompt(memory: Memory, failed: str = "") -> str:
    """Return the short question for the next subgoal.

    Args:
        memory: What the agent has observed, from ``info["memory"]``.
        failed: The subgoal that was just given up, if any.

    >>> memory = Memory("Your task is to boil the water.").after("go", "You move to the kitchen.")
    >>> planner_prompt(memory)
    'boil water. Room: kitchen Next:'
    """
    fields = {**_progress(memory), "Failed": failed[:80]}
    return f"{_short_task(memory.task)} {_row(fields)} Next:"


def executor_prompt(memory: Memory, subgoal: str) -> str:
    """Return the short question for the next action. Without a subgoal, it shows the task.

    >>> executor_prompt(Memory("Boil.").after("go", "You move to the hallway."), "go to kitchen")
    'Goal: go to kitchen Room: hallway Action:'
    """
    if not subgoal:
        return _flat_prompt(memory)

    fields = {"Goal": subgoal[:200]}
    wanted = read_subgoal(subgoal)
    if wanted is None:
        fields["See"] = _list_things(memory.in_reach, _keywords(subgoal), limit=120, least=_RELATED)
    elif wanted.verb == "go to":
        fields["Room"] = memory.room.name
        fields["Doors"] = _list_doors(memory.room, wanted.thing)
    elif wanted.verb == "connect":
        fields.update(_wiring(memory))
    else:
        fields["Unseen"] = _join(_out_of_sight(wanted, memory), 80)

    if wanted is None or not _was_routine(memory):
        fields["Last"] = _last_step(memory)
    return f"{_row(fields)} Action:"


def full_planner_prompt(memory: Memory, failed: str = "") -> str:
    """Return the question for the next subgoal, for a model that was not trained on this game."""
    keywords = _keywords(memory.task)
    here = [_label(thing, with_state=bool(_keywords(thing.name))) for thing in memory.room.things]
    elsewhere = (
        f"{name} ({_list_things(room.things, keywords, limit=160)})"
        for name, room in memory.visited.items()
        if name != memory.room.name
    )
    fields = {
        "Task": memory.task[:1000],
        "Room": memory.room.name,
        "Here": _join(here, 1000),
        "Doors to": _join(memory.room.doors, 120),
        "Holding": _join([thing.name for thing in memory.held], 300),
        "Seen before": _join(elsewhere, 1200),
        "Done": _list_effects(memory, limit=800),
        "Last action": _last_step(memory),
        "Just given up": failed[:200],
    }
    return "\n".join([_INSTRUCTION, *_format(fields, end="."), "Next subgoal:"])


def surroundings(memory: Memory) -> str:
    """Return what is in sight and in hand, for a prompted agent that reads the task itself."""
    fields = {**_sight(memory), "Doors to": _join(memory.room.doors, 120)}
    return _row(fields, end=".")


def summary(memory: Memory) -> str:
    """Return the state of play without the task, for executors that keep no memory."""
    doors = _join([f"{door} open" for door in memory.room.open_doors], 120)
    return _row({"Doors": doors, **_progress(memory, effects=6)}, end=".")


def subject(task: str) -> str:
    """Return the thing that a task is about, or "" if there is none.

    It is the first thing that the task asks to focus on and mentions more than once.

    >>> subject("Your task is to heat the tin. First, focus on the stove. Next, focus on the tin.")
    'tin'
    """
    task = _abbreviate(task)
    for name in _FOCUSED.findall(task):
        if task.count(f" {name}") > 1:
            return name
    return ""


def _flat_prompt(memory: Memory) -> str:
    """Return the question for an agent without a planner, which needs both roles' fields."""
    fields = _progress(memory)
    fields["Doors"] = _list_doors(memory.room)
    if memory.links or "focus" in _list_effects(memory, limit=80):
        fields.update(_wiring(memory))
    if not _was_routine(memory):
        fields["Last"] = _last_step(memory)
    return f"{_short_task(memory.task)} {_row(fields)} Action:"


# Layout


def _format(fields: Mapping[str, str], end: str) -> list[str]:
    return [f"{name}: {text.rstrip('.')}{end}" for name, text in fields.items() if text]


def _row(fields: Mapping[str, str], end: str = "") -> str:
    return " ".join(_format(fields, end))


def _join(items: Iterable[str], limit: int) -> str:
    """Join as many distinct items as fit in ``limit`` characters."""
    distinct = dict.fromkeys(items)
    return ", ".join(_first_that_fit(distinct, limit))


def _first_that_fit(items: Iterable[str], limit: int) -> list[str]:
    kept = []
    for item in items:
        limit -= len(item) + len(", ")
        if limit < 0:
            break
        kept.append(item)
    return kept


# The task


def _abbreviate(task: str) -> str:
    for pattern, replacement in _ABBREVIATIONS:
        task = re.sub(pattern, replacement, task)
    return " ".join(task.split())


def _short_task(task: str) -> str:
    """Drop filler words, and say "it" where the subject is named again."""
    text = _abbreviate(task)
    name = subject(task)
    if name:
        start, mention, rest = text.partition(f" {name}")
        text = start + mention + rest.replace(mention, " it")
    return text[:300]


def _keywords(text: str) -> frozenset[str]:
    """Return a text's words in lower case, without the stop words."""
    return frozenset(re.findall(r"\w+", text.lower())) - _STOP_WORDS


# What the agent sees


def _sight(memory: Memory) -> dict[str, str]:
    """Return the fields for the room, and for the notable things in it and in the inventory."""
    keywords = _keywords(_short_task(memory.task))
    return {
        "Room": memory.room.name,
        "See": _list_things(memory.room.things, keywords, limit=110),
        "Have": _list_things(memory.held, keywords, limit=60),
    }


def _list_doors(room: Room, wanted: str = "") -> str:
    """List the doors in sight with their states, or only the wanted door if it is among them."""
    doors = [wanted] if wanted in room.doors else room.doors
    labels = [f"open {door}" if door in room.open_doors else f"shut {door}" for door in doors]
    return ", ".join(labels)


def _wiring(memory: Memory) -> dict[str, str]:
    """Name an unused wire and the oldest loose end, and count the connections."""
    used_terminals = memory.used_terminals
    used_parts = [part_of(terminal) for terminal in used_terminals]
    wires = sorted(thing.name for thing in memory.in_reach if thing.name.endswith(" wire"))
    spare_wires = [wire for wire in wires if wire not in used_parts]
    loose_ends = []
    for part in used_parts:
        for terminal in ("terminal 1", "terminal 2"):
            if part in wires and f"{terminal} on {part}" not in used_terminals:
                loose_ends.append(f"{part} {terminal}")
    return {
        "Spare": spare_wires[0] if spare_wires else "",
        "Loose": loose_ends[0] if loose_ends else "",
        "Links": str(len(memory.links)) if memory.links else "",
    }


def _out_of_sight(wanted: ActionEffect, memory: Memory) -> list[str]:
    """Return those of a subgoal's objects that are neither in the room nor held."""
    return [name for name in (wanted.thing, wanted.target) if name and not memory.can_reach(name)]


def _list_things(
    things: Sequence[Thing], keywords: frozenset[str], limit: int, least: int = _UNUSUAL
) -> str:
    """List the things whose relevance is at least ``least``, the most relevant first."""
    by_kind: dict[str, Thing] = {}
    for thing in sorted(things, key=lambda thing: -_relevance(thing, keywords)):
        relevance = _relevance(thing, keywords)
        if relevance < least:
            break
        # Of the spare wires and bulbs, one of each is enough.
        kind = _INTERCHANGEABLE.sub(r"\1", thing.name) if relevance == _UNUSUAL else thing.name
        by_kind.setdefault(kind, thing)
    return _join([_label(thing) for thing in by_kind.values()], limit)


def _relevance(thing: Thing, keywords: frozenset[str]) -> int:
    words = _keywords(thing.name)
    if thing.state == "on":
        return _SWITCHED_ON
    if words <= keywords and thing.name != "orange":  # A task means the box, and not the fruit.
        return _NAMED
    if _FURNISHINGS.fullmatch(thing.name) or thing.name.startswith("flower pot"):
        return _ORDINARY
    if len(words & keywords) > 1 and not _INTERCHANGEABLE.match(thing.name):
        return _RELATED
    return _UNUSUAL


def _label(thing: Thing, with_state: bool = False) -> str:
    """Name a thing, and the vessel that carries it. The state "on" is always shown."""
    label = thing.name
    if thing.inside.endswith(("cup", "jar")) or "pot" in thing.inside:
        label += f" in {thing.inside}"
    if thing.state == "on" or (thing.state and with_state):
        label += f" ({thing.state})"
    return label


# What the agent has done


def _progress(memory: Memory, effects: int = 2) -> dict[str, str]:
    """Return `_sight`'s fields, and the latest ``effects`` runs of effects as "Done"."""
    return {**_sight(memory), "Done": _list_effects(memory, limit=65 * effects, most=effects)}


def _list_effects(memory: Memory, limit: int, most: int = 64) -> str:
    """List the latest ``most`` runs of effects, as far back as fits in ``limit`` characters."""
    latest_first = reversed(_runs_of_effects(memory)[-most:])
    descriptions = (_describe_run(run, memory.task) for run in latest_first)
    return ", ".join(reversed(_first_that_fit(descriptions, limit)))


def _runs_of_effects(memory: Memory) -> list[list[ActionEffect]]:
    """Group equal effects that follow each other. All connections and all readings are alike."""

    def kind(effect: ActionEffect) -> str:
        return effect.verb if effect.verb in ("connect", "measure") else str(effect)

    return [list(run) for _, run in groupby(memory.effects, kind)]


def _describe_run(run: list[ActionEffect], task: str) -> str:
    """Give a run's last effect, with the run's length and with what that effect revealed."""
    last = run[-1]
    text = "connect" if last.verb == "connect" else str(last)
    if len(run) > 1 and last.verb != "measure":
        text += f" x{len(run)}"
    if last.note:
        text += f" ({_finding(last, task)})"
    return text


def _finding(effect: ActionEffect, task: str) -> str:
    """Return what an effect revealed. A temperature is compared with the task's threshold.

    The comparison is spelled out, as in "62, above", because small models cannot compare numbers.
    """
    threshold = _THRESHOLD.search(task)
    if effect.verb == "measure" and threshold:
        side = "above" if float(effect.note) > float(threshold[1]) else "below"
        return f"{effect.note}, {side}"
    return effect.note.rstrip(".")[:90]


def _opened_or_looked(memory: Memory) -> bool:
    """Return whether the last action worked, although it has no `ActionEffect`."""
    return memory.observation.endswith("is now open.") or memory.action == "look around"


def _was_routine(memory: Memory) -> bool:
    """Return whether the other fields already show all that the last step did."""
    if memory.effect is not None:
        return True
    opened_container = memory.action.startswith("open ") and "door" not in memory.action
    return _opened_or_looked(memory) and not opened_container


def _last_step(memory: Memory) -> str:
    """Describe the last step, or list the readings of an ambiguous action. A walk gives ""."""
    if memory.choices:
        readings = [choice.partition(" (")[0] for choice in memory.choices]
        numbered = [f"{number} {reading}" for number, reading in enumerate(readings)]
        return f"which one? {_join(numbered, 100)}"
    if memory.effect is None:
        if _opened_or_looked(memory):
            return memory.action[:80]
        outcome = " ".join(memory.observation.split())
        return f"{memory.action[:80]} - {outcome[:50]}"
    if memory.effect.verb == "go to":
        return ""
    return _describe_run(_runs_of_effects(memory)[-1], memory.task)[:130]
