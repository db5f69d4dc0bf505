"""Training episodes from the simulator's gold paths.

A *variation* is one numbered instance of a task. Its *gold path* is the list of actions with which
the simulator's built-in solver plays it.

`demonstrate` tidies a gold path, so that a model can learn it from what the agent sees. `perturb`
adds the mistakes that offline RL learns from, and `tour` walks routes that no gold path takes.

A `Memory` is what the agent has observed so far, and its ``effect`` is what the last action did.
``memories_of(episode)[i]`` is the memory before step ``i``, and one more follows the last step.
After an ambiguous action, a memory's ``choices`` lists the readings, and the simulator waits for
the number of one.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hierwrap.core.episodes import Episode, Recorder
from hierwrap.envs.scienceworld.flat import ScienceWorld
from hierwrap.envs.scienceworld.memory import Memory, memories_of
from hierwrap.envs.scienceworld.options import action_options
from hierwrap.envs.scienceworld.parsing import ActionEffect, part_of
from hierwrap.envs.scienceworld.planning import first_door
from hierwrap.envs.scienceworld.reward import holds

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
"""The neighbours of each room. Only demonstrations know this, and an agent has to learn it."""

# The start of an action that only looks or walks, such as "open door to kitchen".
_WANDERING = re.compile(r"look around$|inventory$|open door |go to ")
# Part of a reply to an action that changed nothing, such as "The door is already open."
_NO_EFFECT = re.compile(r"already|No known action|into itself")
# The action that brings about an effect, by the effect's verb.
_PLAIN_WORDINGS = {
    "take": "pick up {thing}",
    "drop": "drop {thing}",
    "put": "move {thing} to {target}",
    "focus on": "focus on {thing}",
    "connect": "connect {thing} to {target}",
    "activate": "activate {thing}",
    "deactivate": "deactivate {thing}",
    "measure": "use thermometer on {thing}",
}
# Electrical parts, such as "red wire" and "blue light bulb". An indicator shows that current flows.
_WIRE = r"\w+ wire"
_BULB = r"\w+ light bulb"
_INDICATOR = rf"{_BULB}|electric motor|electric buzzer"
_MAX_REPLAYS = 8
_ACTION_NOISE = 0.15  # the chance of a random action before each step
_TOUR_STOPS = 3


@dataclass(frozen=True)
class _Move:
    """An action of the gold path that matters.

    Attributes:
        room: Where it was taken.
        action: The solver's wording.
        plain: The same action in the names that the agent sees.
        verb: The verb of its effect, or "".
    """

    room: str
    action: str
    plain: str
    verb: str


def start_recording(env: ScienceWorld, task: str, variation: int) -> Recorder:
    """Reset the environment to a variation, and return a recorder of what is then played."""
    return Recorder(env, (task, variation), options={"task": task, "variation": variation})


def demonstrate(env: ScienceWorld, task: str, variation: int) -> Episode | None:
    """Return the tidied gold path, or the gold path as it is if tidying costs points.

    Return ``None`` if the gold path itself does not score 100.
    """
    actions = env.gold_path(task, variation)
    recorder = start_recording(env, task, variation)
    for action in actions:
        if recorder.over:
            break
        recorder.act(action)
    gold = recorder.episode("gold")
    if gold.score != 100:
        return None
    return _tidy(env, gold) or gold


def perturb(env: ScienceWorld, demo: Episode, kind: str, rng: np.random.Generator) -> Episode:
    """Replay a demonstration that has subgoals, with random actions mixed in.

    The noise can break a later step. The episode then goes on, and ends with the score it has.

    Args:
        kind: ``"noisy"`` for harmless actions alone. ``"failing"`` also focuses on a random thing
            at a random step, which nearly always fails the task.
    """
    recorder = start_recording(env, demo.task, demo.variation)
    fatal_index = int(rng.integers(len(demo.steps))) if kind == "failing" else None
    memories = memories_of(demo)
    for index, step in enumerate(demo.steps):
        is_fatal = index == fatal_index
        if is_fatal or rng.random() < _ACTION_NOISE:
            _act_at_random(recorder, step.subgoal, rng, focus=is_fatal)
        # A random action may have left the room in which the demonstration took this step.
        _walk(recorder, memories[index].room.name, step.subgoal)
        if recorder.over:
            break
        recorder.act(step.action, step.subgoal, step.done)
    return recorder.episode(kind, demo.subgoal_source)


def tour(env: ScienceWorld, task: str, variation: int, rng: np.random.Generator) -> Episode:
    """Walk to a few random rooms by the shortest ways, with a subgoal for each room."""
    recorder = start_recording(env, task, variation)
    other_rooms = [room for room in HOUSE if room != recorder.memory.room.name]
    for room in rng.permutation(other_rooms)[:_TOUR_STOPS].tolist():
        _walk(recorder, room, f"go to {room}")
        recorder.end_subgoal()
    return recorder.episode("tour")


def _act_at_random(recorder: Recorder, subgoal: str, rng: np.random.Generator, focus: bool) -> None:
    """Take a random "focus on" action, or a random action of any other kind."""
    # The options hold None in the place of each door action that cannot be taken now.
    available = [action for action in action_options(recorder.memory) if action]
    options = [action for action in available if action.startswith("focus") == focus]
    if not options or recorder.over or recorder.memory.choices:
        return
    recorder.act(str(rng.choice(options)), subgoal, expert=False)
    if recorder.memory.choices:  # The action was ambiguous, so its first reading is taken.
        recorder.act("0", subgoal, expert=False)
    if holds(subgoal, recorder.memory):
        recorder.end_subgoal()


def _walk(recorder: Recorder, room: str, subgoal: str = "") -> None:
    """Walk to a room by the shortest way, and open the doors that are closed."""
    for _ in range(2 * len(HOUSE)):  # Each room takes at most two actions: opening and going.
        here = recorder.memory.room
        # The next room on the way, which is None once the agent has arrived.
        door = first_door(HOUSE, here.name, [room])
        if recorder.over or door is None:
            return
        action = f"go to {door}" if door in here.open_doors else f"open door to {door}"
        recorder.act(action, subgoal)


def _tidy(env: ScienceWorld, gold: Episode) -> Episode | None:
    """Replay the moves that matter, by the shortest walks and in plain words where those work.

    When the simulator misreads a plain wording, the replay starts again with the solver's wording
    in its place. Return the episode, or ``None`` if no replay scores 100.
    """
    moves = _moves_that_matter(gold)
    for _ in range(_MAX_REPLAYS):
        recorder = start_recording(env, gold.task, gold.variation)
        misread = _play_until_misread(recorder, moves)
        if misread is None:
            tidied = recorder.episode("tidied")
            return tidied if tidied.score == 100 else None
        for index, move in enumerate(moves):
            if move.plain == misread:
                moves[index] = replace(move, plain=move.action)
    return None


def _play_until_misread(recorder: Recorder, moves: Iterable[_Move]) -> str | None:
    """Play the moves, and return the first plain wording that has another effect, if any."""
    for move in moves:
        _walk(recorder, move.room)
        if recorder.over:
            break
        recorder.act(move.plain)
        effect = recorder.memory.effect
        if move.plain != move.action and (effect is None or effect.verb != move.verb):
            return move.plain
    return None


def _moves_that_matter(gold: Episode) -> list[_Move]:
    """Return the gold path's actions, without its walking and those that changed nothing."""
    memories = memories_of(gold)
    substitutes = _first_in_alphabet(memories, drawn=_WIRE, substitute=_WIRE)
    substitutes.update(_first_in_alphabet(memories, drawn=_INDICATOR, substitute=_BULB))
    next_actions = [step.action for step in gold.steps[1:]] + [""]

    moves = []
    for index, step in enumerate(gold.steps):
        if _WANDERING.match(step.action) or _NO_EFFECT.search(step.observation):
            continue
        before = memories[index]
        effect = memories[index + 1].effect
        if step.action.startswith("examine ") and "thermometer" in next_actions[index]:
            # A glance between two readings only passes the time, which a reading does as well.
            effect = ActionEffect("measure", step.action.removeprefix("examine "))
        plain = step.action
        if effect and effect.verb in _PLAIN_WORDINGS and not before.choices:
            plain = _plain_wording(effect, before)
        move = _Move(
            room=before.room.name,
            action=_substitute(step.action, substitutes),
            plain=_substitute(plain, substitutes),
            verb=effect.verb if effect else "",
        )
        moves.append(move)
    return moves


def _first_in_alphabet(memories: Sequence[Memory], drawn: str, substitute: str) -> dict[str, str]:
    """Map the parts that the solver draws at random to parts that a model can predict.

    Args:
        drawn: Matches the names of the parts to replace, unless the task names them.
        substitute: Matches the names of their replacements, which are taken in alphabetical order.
    """
    connected = [part_of(terminal) for memory in memories for terminal in memory.used_terminals]
    task = memories[0].task
    replaced = [
        name for name in dict.fromkeys(connected) if re.fullmatch(drawn, name) and name not in task
    ]
    seen = {thing.name for memory in memories for thing in memory.room.things}
    substitutes = sorted(name for name in seen if re.fullmatch(substitute, name))
    return dict(zip(replaced, substitutes, strict=False))


def _substitute(action: str, substitutes: dict[str, str]) -> str:
    """Return an action in which each wire and indicator that has a substitute is replaced by it."""
    return re.sub(f"{_WIRE}|{_INDICATOR}", lambda name: substitutes.get(name[0], name[0]), action)


def _plain_wording(effect: ActionEffect, before: Memory) -> str:
    """Word an effect as an action with names that the agent can see. The solver's are hidden."""
    rename = _terminal_in_action if effect.verb == "connect" else before.seen_as
    wording = _PLAIN_WORDINGS[effect.verb]
    return wording.format(thing=rename(effect.thing), target=rename(effect.target))


def _terminal_in_action(reported: str) -> str:
    """Turn a report's "anode on battery" into an action's "battery anode"."""
    terminal, _, part = reported.partition(" on ")
    return f"{part} {terminal}"
