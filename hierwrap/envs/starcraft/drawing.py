"""Pictures of terrain."""

import numpy as np
from PIL import Image

from hierwrap.envs.spatial.canvas import Canvas
from hierwrap.envs.starcraft.maps import Terrain

_LOW, _HIGH = np.array([222, 226, 200]), np.array([176, 158, 116])
_RAMP, _CUT_OFF, _CLIFF = (238, 200, 120), (120, 116, 112), (62, 60, 62)


def draw_terrain(terrain: Terrain) -> Canvas:
    """Draw low ground pale, plateaus brown, ramps yellow, and what cannot be walked on grey."""
    heights = terrain.levels - terrain.levels[terrain.walkable].min()
    share = np.clip(heights / max(heights[terrain.walkable].max(), 1), 0, 1)[..., None]
    colours = (_LOW + share * (_HIGH - _LOW)).astype(np.uint8)
    colours[terrain.ramps] = _RAMP
    colours[~terrain.walkable] = _CUT_OFF
    colours[terrain.cliffs] = _CLIFF
    side = max(terrain.cliffs.shape)
    square = np.full((side, side, 3), _CLIFF, np.uint8)
    square[: colours.shape[0], : colours.shape[1]] = colours
    canvas = Canvas(0, side)
    picture = Image.fromarray(square[::-1]).resize(canvas.image.size, Image.Resampling.NEAREST)
    canvas.image.paste(picture)
    return canvas
