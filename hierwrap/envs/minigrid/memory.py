"""What a MiniGrid agent has seen so far: a map, pieced together from its own views."""

import string
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from minigrid.core.constants import DIR_TO_VEC, IDX_TO_COLOR, IDX_TO_OBJECT, OBJECT_TO_IDX

Cell = tuple[int, int]

_UNSEEN, _WALL, _DOOR, _LAVA = (OBJECT_TO_IDX[kind] for kind in ("unseen", "wall", "door", "lava"))
PORTABLE = ("key", "ball", "box")
_KINDS = np.array([IDX_TO_OBJECT[index] for index in range(len(IDX_TO_OBJECT))])
_IS_PORTABLE, _IS_THING = np.isin(_KINDS, PORTABLE), np.isin(_KINDS, [*PORTABLE, "door", "goal"])
_DOOR_STATES = ("open", "closed", "locked")
_RADIUS = 3  # of the square round the agent that its executor is shown
_PLANES = 5
_NAMES = (
    *(f"{colour} {kind}" for kind in (*PORTABLE, "door") for colour in IDX_TO_COLOR.values()),
    "goal",
)
_CHANNEL_SIZES = len(IDX_TO_OBJECT), len(IDX_TO_COLOR), len(_DOOR_STATES)


class Thing(NamedTuple):
    """An object where it was last seen. ``state`` is a door's."""

    kind: str
    colour: str
    state: str
    cell: Cell

    @property
    def name(self) -> str:
        return "goal" if self.kind == "goal" else f"{self.colour} {self.kind}"


@dataclass(frozen=True, eq=False)
class Memory:
    """A map in MiniGrid's encoding, ``[x, y, 3]``, whose middle is where the episode began."""

    grid: np.ndarray
    position: Cell
    direction: int
    held: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Memory) and all(
            np.array_equal(getattr(self, name), getattr(other, name))
            for name in ("direction", "position", "held", "grid")
        )

    @cached_property
    def things(self) -> list[Thing]:
        """The objects on the map, nearest first."""
        cells = np.argwhere(_IS_THING[self.grid[..., 0]]).tolist()
        return sorted((self.at((x, y)) for x, y in cells), key=lambda t: self.distance(t.cell))

    @property
    def things_known(self) -> int:
        return len(self.things) + bool(self.held)

    @cached_property
    def cells_seen(self) -> int:
        return int(np.count_nonzero(self.grid[..., 0]))

    def at(self, cell: Cell) -> Thing:
        kind, colour, state = self.grid[cell].tolist()
        door = _DOOR_STATES[state] if kind == _DOOR else ""
        return Thing(IDX_TO_OBJECT[kind], IDX_TO_COLOR[colour], door, cell)

    def distance(self, cell: Cell) -> int:
        """Return the Manhattan distance, through any walls."""
        return abs(cell[0] - self.position[0]) + abs(cell[1] - self.position[1])

    def offset(self, cell: Cell) -> Cell:
        """Return how far a cell lies ahead of the agent, and to its right."""
        x, y = cell[0] - self.position[0], cell[1] - self.position[1]
        return [(x, y), (y, -x), (-x, -y), (-y, x)][self.direction]

    def nearest_unseen(self) -> Cell | None:
        """Return the nearest unseen cell beside a seen one that is no wall or shut door."""
        kinds = self.grid[..., 0]
        clear = (kinds != _UNSEEN) & (kinds != _WALL) & (self.grid[..., 2] == 0)
        beside = np.zeros_like(clear)
        beside[1:-1, 1:-1] = clear[2:, 1:-1] | clear[:-2, 1:-1] | clear[1:-1, 2:] | clear[1:-1, :-2]
        cells = np.argwhere(beside & (kinds == _UNSEEN)).tolist()
        return min(((x, y) for x, y in cells), key=self.distance, default=None)

    def surroundings(self) -> np.ndarray:
        """Return planes of the cells round the agent, turned as it faces, and whether it holds."""
        (x, y), r = self.position, _RADIUS
        near = np.rot90(self.grid[x - r : x + r + 1, y - r : y + r + 1], -self.direction)
        kinds, is_shut = near[..., 0], near[..., 2] > 0
        planes = kinds == _UNSEEN, kinds == _WALL, kinds == _LAVA, _IS_PORTABLE[kinds], is_shut
        return np.append(planes, bool(self.held)).astype(np.float32)

    def overview(self) -> np.ndarray:
        """Return all that the map tells a planner and its executor, as one vector.

        For the nearest object of each colour and kind, it says whether one is known, whether it
        is held, a door's state, and how far it lies ahead and to the right. The offset to the
        nearest unseen cell comes last.
        """
        nearest = {thing.name: thing for thing in reversed(self.things)}
        rows = np.zeros((len(_NAMES), 4 + len(_DOOR_STATES)), np.float32)
        for row, name in zip(rows, _NAMES, strict=True):
            row[0] = name == self.held
            if name in nearest:
                thing = nearest[name]
                row[1] = 1
                row[2:4] = np.divide(self.offset(thing.cell), 10)
                row[4:] = [thing.state == state for state in _DOOR_STATES]
        unseen = self.offset(self.nearest_unseen() or self.position)
        return np.concatenate([rows, np.divide(unseen, 10)], axis=None, dtype=np.float32)


def one_hot_image(image: np.ndarray) -> np.ndarray:
    """Return upstream's image as a vector, with each cell's kind, colour and state one-hot."""
    channels = [image[..., [index]] == np.arange(size) for index, size in enumerate(_CHANNEL_SIZES)]
    return np.concatenate(channels, axis=-1, dtype=np.float32).ravel()


class RememberViews(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds ``memory``, ``mission`` and ``is_success`` to the info, and observes the surroundings.

    Of the hidden state it reads only how far the agent has moved, which its own steps tell it.
    ``info["action_mask"]`` bars an action that has just changed nothing, until something changes.

    Args:
        observe_mission: Whether the observation holds the mission too, for a flat learner.
        observe_objects: Whether it holds upstream's image and the map's objects too, likewise.
    """

    def __init__(
        self, env: gym.Env, observe_mission: bool = False, observe_objects: bool = False
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, observe_mission=observe_mission, observe_objects=observe_objects
        )
        super().__init__(env)
        self._upstream: Any = env.unwrapped
        size = _PLANES * (2 * _RADIUS + 1) ** 2 + 1
        self._spaces: dict[str, gym.Space] = {"observation": gym.spaces.Box(0, 1, (size,))}
        if observe_mission:
            self._spaces["mission"] = gym.spaces.Text(1000, min_length=0, charset=string.printable)
        if observe_objects:
            cells = env.get_wrapper_attr("agent_view_size") ** 2
            self._spaces["image"] = gym.spaces.Box(0, 1, (cells * sum(_CHANNEL_SIZES),))
            overview_size = len(_NAMES) * (4 + len(_DOOR_STATES)) + 2
            self._spaces["objects"] = gym.spaces.Box(-np.inf, np.inf, (overview_size,))
        self.observation_space = gym.spaces.Dict(self._spaces)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        reach = max(self._upstream.width, self._upstream.height) + len(obs["image"])
        self._grid = np.zeros((2 * reach + 1, 2 * reach + 1, 3), np.uint8)
        self._shift = reach - np.array(self._upstream.agent_pos)
        return self._observe(obs, info | {"is_success": False}, action=None)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        is_success = terminated and float(reward) > 0
        obs, info = self._observe(obs, info | {"is_success": is_success}, int(action))
        return obs, reward, terminated, truncated, info

    def _observe(self, obs: Any, info: dict[str, Any], action: int | None) -> tuple[Any, Any]:
        memory, actions = self._remember(obs), np.arange(self._upstream.action_space.n)
        is_idle = action is not None and memory == self._memory
        self._mask: np.ndarray = self._mask & (actions != action) if is_idle else actions >= 0
        self._memory: Memory = memory
        shown = {"observation": memory.surroundings(), "mission": obs["mission"]}
        if "image" in self._spaces:
            shown["image"] = one_hot_image(obs["image"])
            shown["objects"] = memory.overview()
        added = {"memory": memory, "mission": obs["mission"], "action_mask": np.int8(self._mask)}
        return {key: shown[key] for key in self._spaces}, info | added

    def _remember(self, obs: dict[str, Any]) -> Memory:
        view, direction = obs["image"].copy(), int(obs["direction"])
        own = len(view) // 2, len(view) - 1  # this cell shows what the agent holds
        kind, colour, _ = view[own].tolist()
        held = f"{IDX_TO_COLOR[colour]} {IDX_TO_OBJECT[kind]}" if _IS_PORTABLE[kind] else ""
        position = self._upstream.agent_pos + self._shift
        view[own] = (
            self._grid[*position] if self._grid[*position, 0] else (OBJECT_TO_IDX["empty"], 0, 0)
        )
        visible = np.argwhere(view[..., 0] != _UNSEEN)
        axes = np.array([DIR_TO_VEC[(direction + 1) % 4], -DIR_TO_VEC[direction]])
        self._grid = self._grid.copy()
        self._grid[*(position + (visible - own) @ axes).T] = view[*visible.T]
        return Memory(self._grid, tuple(position.tolist()), direction, held)
