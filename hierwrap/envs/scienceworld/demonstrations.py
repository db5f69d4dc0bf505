"""Demonstrations from gold paths: tidied to be learnable, or spoiled for offline RL."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hierwrap.core.episodes import Episode, Recorder
from hierwrap.envs.scienceworld.action_parser import Deed
from hierwrap.envs.scienceworld.flat import ScienceWorld
from hierwrap.envs.scienceworld.memory import Memory, memories_of, owner
from hierwrap.envs.scienceworld.options import action_options
from hierwrap.envs.scienceworld.reward import holds
from hierwrap.envs.scienceworld.rule import first_door

# Only demonstrations know the floor plan. An agent has to learn it from them.
HOUSE = {
    "art studio": ["hallway"],
    "bathroom": ["kitchen"],
    "bedroom": ["hallway"],
    "foundry": ["outside"],
    "greenhouse": ["hallway", "outside"],
    "hallway": ["kitchen", "art studio", "bedroom", "greenhouse", "living room", "workshop"],
    "kitchen": ["bathroom", "hallway", "outside"],
    "living room": ["hallway"],
    "outside": ["kitchen", "foundry", "greenhouse"],
    "workshop": ["hallway"],
}
_WASTE = re.compile(r"look around$|inventory$|open door |go to ")
_NO_EFFECT = re.compile(r"already|No known action|into itself")
_PLAIN = {
    "take": "pick up {thing}",
    "drop": "drop {thing}",
    "put": "move {thing} to {target}",
    "focus on": "focus on {thing}",
    "connect": "connect {thing} to {target}",
    "activate": "activate {thing}",
    "deactivate": "deactivate {thing}",
    "measure": "use thermometer on {thing}",
}
_WIRE, _BULB = r"\w+ wire", r"\w+ light bulb"
_INDICATOR = rf"{_BULB}|electric motor|electric buzzer"
_MAX_REPLAYS = 8
_NOISE = 0.15
_TOUR_STOPS = 3


@dataclass(frozen=True)
class _Move:
    """An action of the gold path, where it was taken, and a plainer way to say it."""

    room: str
    action: str
    plain: str
    verb: str


def record(env: ScienceWorld, task: str, variation: int) -> Recorder:
    return Recorder(env, (task, variation), options={"task": task, "variation": variation})


def demonstrate(env: ScienceWorld, task: str, variation: int) -> Episode | None:
    """Return the gold path, tidied if that still scores 100. ``None`` if it does not itself."""
    actions = env.gold_path(task, variation)
    recorder = record(env, task, variation)
    for action in actions:
        if not recorder.over:
            recorder.act(action)
    gold = recorder.episode("gold")
    return (_tidy(env, gold) or gold) if gold.score == 100 else None


def perturb(env: ScienceWorld, demo: Episode, kind: str, rng: np.random.Generator) -> Episode:
    """Replay a cut demonstration with random actions: harmless if ``"noisy"``, else a last focus.

    The noise can spoil a later step. The episode then goes on, and ends with the score it has.
    """
    recorder = record(env, demo.task, demo.variation)
    fatal = int(rng.integers(len(demo.steps))) if kind == "failing" else None
    for index, (step, memory) in enumerate(zip(demo.steps, memories_of(demo), strict=False)):
        if index == fatal or rng.random() < _NOISE:
            _blunder(recorder, step.subgoal, rng, fatal=index == fatal)
        _walk(recorder, memory.room.name, step.subgoal)
        if recorder.over:
            break
        recorder.act(step.action, step.subgoal, step.done)
    return recorder.episode(kind, demo.subgoal_source)


def tour(env: ScienceWorld, task: str, variation: int, rng: np.random.Generator) -> Episode:
    """Walk to a few random rooms by the shortest ways, with a subgoal for each room."""
    recorder = record(env, task, variation)
    others = [room for room in HOUSE if room != recorder.memory.room.name]
    for room in rng.permutation(others)[:_TOUR_STOPS].tolist():
        _walk(recorder, room, f"go to {room}")
        recorder.end_subgoal()
    return recorder.episode("tour")


def _blunder(recorder: Recorder, subgoal: str, rng: np.random.Generator, fatal: bool) -> None:
    options = [a for a in action_options(recorder.memory) if a and a.startswith("focus") == fatal]
    if options and not recorder.over and not recorder.memory.choices:
        recorder.act(str(rng.choice(options)), subgoal, expert=False)
        if recorder.memory.choices:
            recorder.act("0", subgoal, expert=False)
        if holds(subgoal, recorder.memory):
            recorder.end_subgoal()


def _tidy(env: ScienceWorld, gold: Episode) -> Episode | None:
    """Replay the moves that matter, by the shortest walks and in plain words where those work."""
    moves = _moves(gold)
    for _ in range(_MAX_REPLAYS):
        recorder = record(env, gold.task, gold.variation)
        misread = _play(recorder, moves)
        if misread is None:
            tidied = recorder.episode("tidied")
            return tidied if tidied.score == 100 else None
        moves = [replace(m, plain=m.action) if m.plain == misread else m for m in moves]
    return None


def _play(recorder: Recorder, moves: Iterable[_Move]) -> str | None:
    """Play moves, and stop at the first plain wording that the simulator reads otherwise."""
    for move in moves:
        _walk(recorder, move.room)
        if recorder.over:
            break
        recorder.act(move.plain)
        deed = recorder.memory.deed
        if move.plain != move.action and (deed is None or deed.verb != move.verb):
            return move.plain
    return None


def _walk(recorder: Recorder, room: str, subgoal: str = "") -> None:
    for _ in range(2 * len(HOUSE)):
        here = recorder.memory.room
        if recorder.over or (door := first_door(HOUSE, here.name, [room])) is None:
            return
        action = f"go to {door}" if door in here.open_doors else f"open door to {door}"
        recorder.act(action, subgoal)


def _moves(gold: Episode) -> list[_Move]:
    memories, moves = memories_of(gold), []
    parts = _in_order(memories, _WIRE, _WIRE) | _in_order(memories, _INDICATOR, _BULB)
    for before, after, following in zip(
        memories, memories[1:], [*memories[2:], None], strict=False
    ):
        if _WASTE.match(after.action) or _NO_EFFECT.search(after.observation):
            continue
        deed, action = after.deed, after.action
        if action.startswith("examine ") and following and "thermometer" in following.action:
            # A glance between two readings only passes the time, which a reading does as well.
            deed = Deed("measure", action.removeprefix("examine "))
        plain = _plain(deed, before) if deed and not before.choices else None
        action, plain = (_swapped(text, parts) for text in (action, plain or action))
        moves.append(_Move(before.room.name, action, plain, deed.verb if deed else ""))
    return moves


def _in_order(memories: Sequence[Memory], kind: str, stand_in: str) -> dict[str, str]:
    """Map the parts that the solver draws by chance to those that come first in the alphabet."""
    ends = (owner(end) for memory in memories for link in memory.links for end in link)
    used = [name for name in dict.fromkeys(ends) if re.fullmatch(kind, name)]
    seen = {t.name for m in memories for t in m.room.things if re.fullmatch(stand_in, t.name)}
    drawn = [name for name in used if name not in memories[0].task]
    return dict(zip(drawn, sorted(seen), strict=False))


def _swapped(action: str, parts: dict[str, str]) -> str:
    return re.sub(f"{_WIRE}|{_INDICATOR}", lambda name: parts.get(name[0], name[0]), action)


def _plain(deed: Deed, before: Memory) -> str | None:
    """Word a deed with the names that the agent can see, where the solver uses hidden ones."""
    if deed.verb not in _PLAIN:
        return None
    if deed.verb == "connect":
        ends = (end.partition(" on ") for end in (deed.thing, deed.target))
        thing, target = (f"{part} {terminal}" for terminal, _, part in ends)
    else:
        thing, target = before.seen_as(deed.thing), before.seen_as(deed.target)
    return _PLAIN[deed.verb].format(thing=thing, target=target)
