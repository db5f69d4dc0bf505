"""Draws the ``crafter`` package's screen several times as fast, with exactly the same pixels.

The package draws the map cell by cell, and the inventory anew at each step. A *unit* is the width
and the height of one cell, in pixels.
"""

from typing import Any

import numpy as np
from crafter import constants, engine

_OUTSIDE_THE_MAP = 127  # a grey


class MapView(engine.LocalView):
    """Draws the agent's surroundings, by looking all their cells up at once."""

    def __init__(self, world: engine.World, textures: engine.Textures, grid: Any) -> None:
        super().__init__(world, textures, grid)
        self._tiles_by_unit: dict[tuple[int, ...], np.ndarray] = {}

    def __call__(self, player: Any, unit: np.ndarray) -> np.ndarray:
        """Return the picture, ``[x, y, 3]``, in the light of the time of day."""
        corner = player.pos - self._offset
        materials = window_of(self._world._mat_map, corner, self._grid)
        cells = self._tiles(unit)[materials]  # [x, y, x in the cell, y in the cell, 3]
        canvas = cells.swapaxes(1, 2).reshape(*(self._grid * unit), 3)
        occupants = window_of(self._world._obj_map, corner, self._grid)
        for cell in np.argwhere(occupants):
            creature = self._world._objects[occupants[tuple(cell)]]
            engine._draw_alpha(canvas, cell * unit, self._textures.get(creature.texture, unit))
        lit = self._light(canvas, self._world.daylight)
        return self._sleep(lit) if player.sleeping else lit

    def _tiles(self, unit: np.ndarray) -> np.ndarray:
        """Return the picture of each material by its index, where 0 is outside the map."""
        key = tuple(unit.tolist())
        if key not in self._tiles_by_unit:
            outside = np.full((*key, 3), _OUTSIDE_THE_MAP, np.uint8)
            tiles = [self._textures.get(name, unit)[..., :3] for name in constants.materials]
            self._tiles_by_unit[key] = np.stack([outside, *tiles])
        return self._tiles_by_unit[key]


class InventoryView(engine.ItemView):
    """Draws the inventory only when it has changed."""

    _drawn: tuple[Any, ...] = ()

    def __call__(self, inventory: dict[str, int], unit: np.ndarray) -> np.ndarray:
        wanted = (*inventory.values(), *unit.tolist())
        if wanted != self._drawn:
            self._picture = super().__call__(inventory, unit)
            self._drawn = wanted
        return self._picture


def window_of(whole: np.ndarray, corner: Any, size: Any) -> np.ndarray:
    """Return a rectangle of a map, with 0 for the cells that lie outside the map.

    >>> window_of(np.array([[1, 2], [3, 4]]), corner=(-1, 1), size=(2, 2)).tolist()
    [[0, 0], [2, 0]]
    """
    left, top = corner
    width, height = size
    on_map = whole[max(left, 0) : left + width, max(top, 0) : top + height]
    window = np.zeros((width, height), whole.dtype)
    window[max(-left, 0) :, max(-top, 0) :][: on_map.shape[0], : on_map.shape[1]] = on_map
    return window
