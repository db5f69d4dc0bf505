"""What a MiniGrid agent has seen so far in an episode, as a map. It is ``info["memory"]``.

Prompts, subgoals and the executor's observation are all computed from this map, so none of them
shows anything that was never in view.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT, OBJECT_TO_IDX

Cell = tuple[int, int]
"""An ``(x, y)`` index into the map."""

PORTABLE = ("key", "ball", "box")
DOOR_STATES = ("open", "closed", "locked")

# MiniGrid encodes a cell as three integers: its kind, its colour, and a door's state.
UNSEEN = OBJECT_TO_IDX["unseen"]
_WALL = OBJECT_TO_IDX["wall"]
_DOOR = OBJECT_TO_IDX["door"]
_LAVA = OBJECT_TO_IDX["lava"]
# These three tables are indexed by a kind's integer.
_KINDS = np.array([IDX_TO_OBJECT[index] for index in range(len(IDX_TO_OBJECT))])
_IS_PORTABLE = np.isin(_KINDS, PORTABLE)
_IS_THING = np.isin(_KINDS, [*PORTABLE, "door", "goal"])

_SURROUNDINGS_RADIUS = 3
_N_PLANES = 5
# The cells of the planes, and whether the agent holds something.
SURROUNDINGS_SIZE = _N_PLANES * (2 * _SURROUNDINGS_RADIUS + 1) ** 2 + 1

_THING_NAMES = (
    *(f"{colour} {kind}" for kind in (*PORTABLE, "door") for colour in IDX_TO_COLOR.values()),
    "goal",
)
# Whether it is held, whether it is on the map, its two offsets, and a door's state, one-hot.
_FEATURES_PER_THING = 4 + len(DOOR_STATES)
_OFFSET_SCALE = 10
OVERVIEW_SIZE = len(_THING_NAMES) * _FEATURES_PER_THING + 2  # 2 for the offset to the frontier


class Thing(NamedTuple):
    """An object, where it was last seen."""

    kind: str
    colour: str
    state: str
    """One of ``DOOR_STATES`` for a door, and empty for anything else."""
    cell: Cell

    @property
    def name(self) -> str:
        return "goal" if self.kind == "goal" else f"{self.colour} {self.kind}"


@dataclass(frozen=True, eq=False)
class Memory:
    """The map at one step, and the agent on it."""

    grid: np.ndarray
    """``[x, y, 3]`` in MiniGrid's encoding. The episode began in its middle."""
    position: Cell
    direction: int
    """0 for right, 1 for down, 2 for left and 3 for up, as in MiniGrid."""
    held: str
    """The name of what the agent carries, such as "red key". It is "" for nothing."""

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Memory)
            and self.direction == other.direction
            and self.position == other.position
            and self.held == other.held
            and np.array_equal(self.grid, other.grid)
        )

    @cached_property
    def things(self) -> list[Thing]:
        """The objects on the map, nearest first."""
        cells = np.argwhere(_IS_THING[self.grid[..., 0]]).tolist()
        things = [self.at((x, y)) for x, y in cells]
        return sorted(things, key=lambda thing: self.distance(thing.cell))

    @cached_property
    def nearest_by_name(self) -> dict[str, Thing]:
        """The nearest object of each name."""
        nearest: dict[str, Thing] = {}
        for thing in self.things:
            nearest.setdefault(thing.name, thing)
        return nearest

    @property
    def things_known(self) -> int:
        """The number of objects on the map or in the agent's hands."""
        return len(self.things) + (1 if self.held else 0)

    @cached_property
    def cells_seen(self) -> int:
        return int(np.count_nonzero(self.grid[..., 0] != UNSEEN))

    def at(self, cell: Cell) -> Thing:
        """Return what was last seen in a cell."""
        kind, colour, state = self.grid[cell].tolist()
        door_state = DOOR_STATES[state] if kind == _DOOR else ""
        return Thing(IDX_TO_OBJECT[kind], IDX_TO_COLOR[colour], door_state, cell)

    def distance(self, cell: Cell) -> int:
        """Return the Manhattan distance from the agent to a cell, ignoring walls."""
        return abs(cell[0] - self.position[0]) + abs(cell[1] - self.position[1])

    def offset(self, cell: Cell) -> tuple[int, int]:
        """Return how far a cell lies ahead of the agent, and how far to its right."""
        dx = cell[0] - self.position[0]
        dy = cell[1] - self.position[1]
        by_direction = [(dx, dy), (dy, -dx), (-dx, -dy), (-dy, dx)]
        return by_direction[self.direction]

    def nearest_unseen(self) -> Cell | None:
        """Return the nearest frontier: an unseen cell beside a seen one that is no barrier.

        The barriers are walls and shut doors. The result is ``None`` if there is no frontier.
        """
        kinds = self.grid[..., 0]
        is_shut_door = self.grid[..., 2] > 0  # The state is 0 for an open door, and for no door.
        clear = (kinds != UNSEEN) & (kinds != _WALL) & ~is_shut_door
        beside_clear = np.zeros_like(clear)
        beside_clear[1:-1, 1:-1] = (
            clear[2:, 1:-1] | clear[:-2, 1:-1] | clear[1:-1, 2:] | clear[1:-1, :-2]
        )
        frontier = [(x, y) for x, y in np.argwhere(beside_clear & (kinds == UNSEEN)).tolist()]
        return min(frontier, key=self.distance, default=None)

    def surroundings(self) -> np.ndarray:
        """Return the executor's observation, ``[SURROUNDINGS_SIZE]``.

        It has five 7 × 7 planes round the agent, rotated so that the agent always heads the same
        way: unseen cells, walls, lava, portable objects and shut doors. The last feature says
        whether the agent holds something.
        """
        x, y = self.position
        radius = _SURROUNDINGS_RADIUS
        window = self.grid[x - radius : x + radius + 1, y - radius : y + radius + 1]
        window = np.rot90(window, -self.direction)
        kinds = window[..., 0]
        is_shut = window[..., 2] > 0
        planes = [kinds == UNSEEN, kinds == _WALL, kinds == _LAVA, _IS_PORTABLE[kinds], is_shut]
        return np.append(planes, bool(self.held)).astype(np.float32)

    def overview(self) -> np.ndarray:
        """Return ``[OVERVIEW_SIZE]``: all that the map tells a planner and its executor.

        For the nearest object of each name, it says whether one is held, whether one is on the map,
        how far it lies ahead and to the right, and a door's state. The offset to the nearest unseen
        cell comes last.
        """
        rows = np.zeros((len(_THING_NAMES), _FEATURES_PER_THING), np.float32)
        for row, name in zip(rows, _THING_NAMES, strict=True):
            row[0] = name == self.held
            thing = self.nearest_by_name.get(name)
            if thing is not None:
                row[1] = 1
                row[2:4] = np.divide(self.offset(thing.cell), _OFFSET_SCALE)
                row[4:] = [thing.state == state for state in DOOR_STATES]
        frontier = self.nearest_unseen() or self.position
        to_frontier = np.divide(self.offset(frontier), _OFFSET_SCALE)
        return np.concatenate([rows, to_frontier], axis=None, dtype=np.float32)
