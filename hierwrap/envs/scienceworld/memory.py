"""All that an agent has observed in an episode. Prompts and subgoal rewards read nothing else."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from hierwrap.core.episodes import Episode
from hierwrap.envs.scienceworld.action_parser import Deed, read_report, same_thing
from hierwrap.envs.scienceworld.room_parser import Room, Thing, read_room, read_things

_MAX_DEEDS = 64
_LOOP_WINDOW = 8
_LOOP_REPEATS = 3
# The simulator reports these with a thing's inner name: "dove" for what it lists as "dove egg".
_NAMED_LOOSELY = ("take", "drop", "put", "focus on", "measure")
_CHOICE = re.compile(r"^\d+:\t(.*)$", re.MULTILINE)
_UNPLUGGED = re.compile(r"\(disconnecting (.+?)\)|^(.+?) has been disconnected")


@dataclass(frozen=True)
class Memory:
    """An immutable record, found in ``info["memory"]``.

    >>> memory = Memory("Boil water.").after("go kitchen", "You move to the kitchen.")
    >>> memory.room.name, str(memory.deed)
    ('kitchen', 'go to kitchen')
    """

    task: str
    room: Room = field(default_factory=Room)
    held: tuple[Thing, ...] = ()
    visited: Mapping[str, Room] = field(default_factory=dict)
    action: str = ""
    observation: str = ""
    deed: Deed | None = None
    """What the last action achieved."""
    deeds: tuple[Deed, ...] = ()
    """The latest deeds, oldest first, without the walking."""
    links: tuple[tuple[str, str], ...] = ()
    """Connected terminals, such as ``("anode on battery", "terminal 1 on red wire")``."""
    recent: tuple[tuple[str, str], ...] = ()
    """The latest actions and their observations, to notice loops."""
    known_loops: frozenset[tuple[str, str]] = frozenset()
    """The steps in ``recent`` that were found to recur before the last step."""

    def after(self, action: str, observation: str, look: str = "", inventory: str = "") -> Self:
        """Return the memory after a step. ``look`` and ``inventory`` are the free views."""
        # The answer to an ambiguous action is a number, and its object is in the question.
        deed = read_report(self.action if self.choices else action, observation)
        if deed and deed.verb in _NAMED_LOOSELY:
            deed = replace(deed, thing=self.seen_as(deed.thing))
        room = read_room(look or observation) or self._room_after(deed)
        notable = () if deed is None or deed.verb == "go to" else (deed,)
        recent = (*self.recent, (action, observation))[-_LOOP_WINDOW:]
        known_loops = self.known_loops
        if self.looping:
            known_loops |= {self.recent[-1]}
        return replace(
            self,
            room=room,
            held=read_things(inventory) if inventory else self.held,
            visited={**self.visited, room.name: room} if room.name else self.visited,
            action=action,
            observation=observation,
            deed=deed,
            deeds=(*self.deeds, *notable)[-_MAX_DEEDS:],
            links=self._links_after(deed, observation),
            recent=recent,
            known_loops=known_loops.intersection(recent),
        )

    def seen_as(self, name: str) -> str:
        """Return the listed name of a thing in reach, if exactly one fits; else the name given."""
        fitting = {thing.name for thing in self.in_reach if same_thing(thing.name, name)}
        exact = {listed for listed in fitting if listed.lower() == name.lower()}
        return min(exact or fitting) if len(exact or fitting) == 1 else name

    @property
    def choices(self) -> list[str]:
        """The readings of an ambiguous action, while the simulator waits for a number."""
        return _CHOICE.findall(self.observation) if "Ambiguous request" in self.observation else []

    @property
    def in_reach(self) -> tuple[Thing, ...]:
        return self.held + self.room.things

    @property
    def looping(self) -> bool:
        """Whether the last step keeps recurring. Waiting and measuring are meant to."""
        if not self.recent or (self.deed and self.deed.verb in ("wait", "measure")):
            return False
        return self.recent.count(self.recent[-1]) >= _LOOP_REPEATS

    @property
    def in_new_loop(self) -> bool:
        """Whether the last step revealed a loop. Other steps in between do not make a loop new."""
        return self.looping and self.recent[-1] not in self.known_loops

    def _room_after(self, deed: Deed | None) -> Room:
        if deed and deed.verb == "go to":
            return self.visited.get(deed.thing, Room(deed.thing))
        return self.room

    def _links_after(self, deed: Deed | None, observation: str) -> tuple[tuple[str, str], ...]:
        if deed and deed.verb == "connect":
            return tuple(dict.fromkeys([*self.links, (deed.thing, deed.target)]))
        gone = {moved or named for moved, named in _UNPLUGGED.findall(observation[:500])}
        return tuple(link for link in self.links if gone.isdisjoint(map(owner, link)))


def memories_of(episode: Episode) -> list[Memory]:
    """Return what had been observed before each step, and after the last."""
    memories = [Memory(episode.description)]
    for step in (episode.start, *episode.steps):
        seen = step.observation, step.extras.get("look", ""), step.extras.get("inventory", "")
        memories.append(memories[-1].after(step.action, *seen))
    return memories[1:]


def owner(terminal: str) -> str:
    """Return the thing that has a terminal: ``battery`` for ``anode on battery``."""
    return terminal.partition(" on ")[2] or terminal
