"""The ``crafter`` package's game, with the same rules, made repeatable and faster.

This module, ``drawing`` and ``generation`` use that package's private attributes, so the extra
``crafter`` pins its release. In a position ``(x, y)``, ``x`` grows to the right and ``y`` down.
"""

from collections.abc import Iterable
from typing import Any

import crafter
import numpy as np
from crafter import constants, objects

from hierwrap.envs.crafter import generation
from hierwrap.envs.crafter.drawing import InventoryView, MapView, window_of

VIEW = (9, 7)
"""The width and the height of the agent's view, in cells. The agent stands in its middle."""

_INVENTORY_GRID = (9, 2)  # the cells below the view
_CREATURES = ("cow", "zombie", "skeleton", "arrow", "plant", "ripe_plant")
KINDS: tuple[str, ...] = ("edge", *constants.materials, *_CREATURES)
"""What a cell can show. ``"edge"`` lies outside the map. A material has the game's own index."""

_INDEX_OF_KIND = {kind: index for index, kind in enumerate(KINDS)}


class Game(crafter.Env):
    """Crafter, whose ``reset`` and ``step`` draw a picture only if it is the observation.

    Args:
        draws: Whether they return the picture. Otherwise their observation is ``None``.
    """

    def __init__(self, draws: bool) -> None:
        super().__init__(seed=0)  # without a seed, it would draw one from numpy's global generator
        self._draws = draws
        self._sem_view = lambda: None  # spares each step a copy of the whole map
        self._local_view = MapView(self._world, self._textures, VIEW)
        self._item_view = InventoryView(self._textures, _INVENTORY_GRID)

    @property
    def player(self) -> objects.Player:
        """The agent, with its ``inventory``, ``achievements``, ``facing`` and ``sleeping``."""
        return self._player

    @property
    def daylight(self) -> float:
        """The brightness, from 0 at midnight to 1 at noon."""
        return float(self._world.daylight)

    def restart_from(self, seed: int) -> None:
        """Make the next episodes those of a new ``crafter.Env(seed=seed)``."""
        self._seed = seed
        self._episode = 0

    def reset(self) -> np.ndarray | None:
        """Generate the next world, and return its first picture if the game draws."""
        picture = generation.reset(self)
        # Every step measures the distance to every creature, which is slow in numpy.
        self._player.distance = self._distance_to_player
        return picture

    def view(self) -> np.ndarray:
        """Return the index in ``KINDS`` of each cell that the agent sees, as bytes ``[x, y]``.

        A creature hides the ground under it. The middle cell shows the ground under the agent.
        """
        width, height = VIEW
        x, y = self._player.pos.tolist()
        corner = x - width // 2, y - height // 2
        kinds = window_of(self._world._mat_map, corner, VIEW)
        occupants = window_of(self._world._obj_map, corner, VIEW)
        for cell in zip(*occupants.nonzero(), strict=True):
            creature = self._world._objects[occupants[cell]]
            if creature is not self._player:
                kinds[cell] = _INDEX_OF_KIND[_kind_of(creature)]
        return kinds

    def picture(self, side: int) -> np.ndarray:
        """Return the screen, ``[side, side, 3]``, without any effect on the episode."""
        # The game draws the night's noise from the generator that also moves the creatures.
        generator = self._world.random
        self._world.random = np.random.RandomState(self._step)
        try:
            return self.render((side, side))
        finally:
            self._world.random = generator

    def _obs(self) -> np.ndarray | None:
        return self.render() if self._draws else None

    def _balance_chunk(self, chunk: tuple[int, ...], objs: Iterable[objects.Object]) -> None:
        # The game removes a creature at a random index of a set, whose order depends on memory
        # addresses. The index is uniform, so any fixed order keeps the distribution.
        super()._balance_chunk(chunk, sorted(objs, key=lambda creature: creature.pos.tolist()))

    def _distance_to_player(self, target: Any) -> int:
        """Return the number of moves from the agent to a creature or to a position."""
        position = target.pos if isinstance(target, objects.Object) else target
        x, y = position.tolist()
        player_x, player_y = self._player.pos.tolist()
        return abs(x - player_x) + abs(y - player_y)


def _kind_of(creature: objects.Object) -> str:
    if isinstance(creature, objects.Plant) and creature.ripe:
        return "ripe_plant"
    return type(creature).__name__.lower()
