"""Seeded maps with plateaus, ramps and dead ends."""

import functools

import numpy as np
from scipy import ndimage

from hierwrap.core.errors import check_count
from hierwrap.envs.starcraft.maps import Terrain

SIDE = 128
_Y, _X = np.mgrid[:SIDE, :SIDE] + 0.5
_CLIFF_WIDTH = 2
_RAMP_RADIUS = 7
_RIM_PER_RAMP = 110
_DEAD_ENDS = 2
_LEAST_WALKABLE = 0.55


def generate_map(seed: int) -> Terrain:
    """Return a 128 × 128 map, of which more than half can be walked on.

    >>> terrain = generate_map(0)
    >>> bool(terrain.ramps.any()), bool(terrain.walkable.mean() > 0.5)
    (True, True)
    """
    check_count("map_seed", seed, least=0)
    return _generate(seed)


@functools.lru_cache(maxsize=256)
def _generate(seed: int) -> Terrain:
    rng = np.random.default_rng(seed)
    while True:
        terrain = _draft(rng)
        if terrain.walkable.mean() >= _LEAST_WALKABLE and terrain.ramps.any():
            # Every caller gets these very arrays.
            terrain.cliffs.flags.writeable = terrain.levels.flags.writeable = False
            return terrain


def _draft(rng: np.random.Generator) -> Terrain:
    plateaus, peaks = _blobs(rng, smoothness=11, share=0.3), _blobs(rng, smoothness=7, share=0.12)
    rims = ndimage.binary_dilation(plateaus, np.ones((3, 3), bool), _CLIFF_WIDTH) & ~plateaus
    ramps = _cut_ramps(rng, rims)
    for _ in range(_DEAD_ENDS):
        peaks |= _horseshoe(rng)
    levels = np.select([peaks, ramps, plateaus], [3.0, 1.5, 2.0], default=1.0)
    return Terrain(peaks | (rims & ~ramps), levels)


def _blobs(rng: np.random.Generator, smoothness: float, share: float) -> np.ndarray:
    """Return the highest share of a smooth random field."""
    field = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE)), smoothness, mode="wrap")
    return field > np.quantile(field, 1 - share)


def _cut_ramps(rng: np.random.Generator, rims: np.ndarray) -> np.ndarray:
    """Open every rim at least once. A plateau with a single ramp is a dead end."""
    labels, count = ndimage.label(rims)
    ramps = np.zeros_like(rims)
    for rim in (labels == label for label in range(1, count + 1)):
        cells = np.argwhere(rim)
        for y, x in rng.choice(cells, 1 + len(cells) // (2 * _RIM_PER_RAMP)):
            ramps |= rim & (np.hypot(_X - x, _Y - y) < _RAMP_RADIUS)
    return ramps


def _horseshoe(rng: np.random.Generator) -> np.ndarray:
    """Return a ridge that is closed on three sides."""
    x, y = rng.uniform(0.2 * SIDE, 0.8 * SIDE, 2)
    radius, facing = rng.uniform(9, 14), rng.uniform(0, 2 * np.pi)
    ring = np.abs(np.hypot(_X - x, _Y - y) - radius) < _CLIFF_WIDTH
    return ring & (np.cos(np.arctan2(_Y - y, _X - x) - facing) < 0.5)
