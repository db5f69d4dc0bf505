"""All that an agent has observed in an episode. Prompts and subgoal rewards read nothing else."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from hierwrap.core.episodes import Episode
from hierwrap.envs.scienceworld.parsing import (
    ActionEffect,
    Room,
    Thing,
    part_of,
    read_report,
    read_room,
    read_things,
    same_thing,
)

Link = tuple[str, str]
"""Two connected terminals, such as ``("anode on battery", "terminal 1 on red wire")``."""

_MAX_EFFECTS = 64
# A loop is an action and its observation that occur 3 times within the last 8 steps.
_LOOP_WINDOW = 8
_LOOP_REPEATS = 3
# The simulator reports these with a thing's inner name: "dove" for what it lists as "dove egg".
_VERBS_WITH_INNER_NAMES = ("take", "drop", "put", "focus on", "measure")
# One numbered reading of an ambiguous action: a line such as "0:", a tab and "open door".
_CHOICE = re.compile(r"^\d+:\t(.*)$", re.MULTILINE)
# The part in "(disconnecting red wire)" or in "red wire has been disconnected".
_UNPLUGGED = re.compile(r"\(disconnecting (.+?)\)|^(.+?) has been disconnected")


@dataclass(frozen=True)
class Memory:
    """An immutable record of an episode so far, found in ``info["memory"]``.

    Attributes:
        task: The task's description.
        room: The room that the agent is in.
        held: The things in its inventory.
        visited: Each room that it has been in, as last seen, by name.
        action, observation: The last step.
        effect: What the last action achieved, if anything.
        effects: The latest effects, oldest first, without the walking.
        links: The electrical connections that it has made.
        recent: The latest actions with their observations, to notice loops.
        known_loops: The steps in ``recent`` that were found to recur before the last step.

    >>> memory = Memory("Boil water.").after("go kitchen", "You move to the kitchen.")
    >>> memory.room.name, str(memory.effect)
    ('kitchen', 'go to kitchen')
    """

    task: str
    room: Room = field(default_factory=Room)
    held: tuple[Thing, ...] = ()
    visited: Mapping[str, Room] = field(default_factory=dict)
    action: str = ""
    observation: str = ""
    effect: ActionEffect | None = None
    effects: tuple[ActionEffect, ...] = ()
    links: tuple[Link, ...] = ()
    recent: tuple[tuple[str, str], ...] = ()
    known_loops: frozenset[tuple[str, str]] = frozenset()

    def after(self, action: str, observation: str, look: str = "", inventory: str = "") -> Self:
        """Return the memory after a step.

        Args:
            look, inventory: The descriptions of the room and of the inventory, which the simulator
                gives with every step at no cost.
        """
        effect = self._read_effect(action, observation)
        effects = self.effects
        if effect is not None and effect.verb != "go to":
            effects = (*effects, effect)[-_MAX_EFFECTS:]

        room = read_room(look or observation) or self._room_after(effect)
        visited = {**self.visited, room.name: room} if room.name else self.visited

        recent = (*self.recent, (action, observation))[-_LOOP_WINDOW:]
        known_loops = self.known_loops
        if self.looping:
            known_loops |= {self.recent[-1]}

        return replace(
            self,
            room=room,
            held=read_things(inventory) if inventory else self.held,
            visited=visited,
            action=action,
            observation=observation,
            effect=effect,
            effects=effects,
            links=self._links_after(effect, observation),
            recent=recent,
            known_loops=known_loops.intersection(recent),
        )

    def seen_as(self, name: str) -> str:
        """Return the listed name of a thing in reach if exactly one fits, and otherwise ``name``.

        For example, "pot" becomes "metal pot". An exact match wins over the other names that fit.
        """
        fitting = {thing.name for thing in self.in_reach if same_thing(thing.name, name)}
        exact = {listed for listed in fitting if listed.lower() == name.lower()}
        best = exact or fitting
        return best.pop() if len(best) == 1 else name

    def can_reach(self, name: str) -> bool:
        """Return whether a thing that a name can mean is in the room or in the inventory."""
        return any(same_thing(thing.name, name) for thing in self.in_reach)

    @property
    def focused(self) -> list[str]:
        """The things that the agent has focused on, oldest first."""
        return [effect.thing for effect in self.effects if effect.verb == "focus on"]

    @property
    def choices(self) -> list[str]:
        """The readings of an ambiguous action, while the simulator waits for a number."""
        if "Ambiguous request" not in self.observation:
            return []
        return _CHOICE.findall(self.observation)

    @property
    def in_reach(self) -> tuple[Thing, ...]:
        """The things in the inventory, and then those in the room."""
        return self.held + self.room.things

    @property
    def used_terminals(self) -> list[str]:
        """Both ends of every link, oldest first."""
        return [terminal for link in self.links for terminal in link]

    @property
    def looping(self) -> bool:
        """Whether the last step keeps recurring. Waiting and measuring are meant to recur."""
        if not self.recent or (self.effect and self.effect.verb in ("wait", "measure")):
            return False
        return self.recent.count(self.recent[-1]) >= _LOOP_REPEATS

    @property
    def in_new_loop(self) -> bool:
        """Whether the last step revealed a loop. Other steps in between do not make a loop new."""
        return self.looping and self.recent[-1] not in self.known_loops

    def _read_effect(self, action: str, observation: str) -> ActionEffect | None:
        # The answer to an ambiguous action is a number, and the action before names its object.
        effect = read_report(self.action if self.choices else action, observation)
        if effect and effect.verb in _VERBS_WITH_INNER_NAMES:
            return replace(effect, thing=self.seen_as(effect.thing))
        return effect

    def _room_after(self, effect: ActionEffect | None) -> Room:
        """Return the agent's room after a step that came without a description of it."""
        if effect and effect.verb == "go to":
            return self.visited.get(effect.thing, Room(effect.thing))
        return self.room

    def _links_after(self, effect: ActionEffect | None, observation: str) -> tuple[Link, ...]:
        """Return the links with a new connection added, or those of unplugged parts removed."""
        if effect and effect.verb == "connect":
            link = (effect.thing, effect.target)
            return self.links if link in self.links else (*self.links, link)
        unplugged = {moved or named for moved, named in _UNPLUGGED.findall(observation[:500])}
        return tuple(link for link in self.links if unplugged.isdisjoint(map(part_of, link)))


def memories_of(episode: Episode) -> list[Memory]:
    """Return what had been observed before each step of an episode, and after its last."""
    memory = Memory(episode.description)
    memories = []
    for step in (episode.start, *episode.steps):
        look = step.extras.get("look", "")
        inventory = step.extras.get("inventory", "")
        memory = memory.after(step.action, step.observation, look, inventory)
        memories.append(memory)
    return memories
