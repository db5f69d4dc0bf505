"""Runs the ``crafter`` package's world generator faster, with exactly the same worlds.

The generator asks for simplex noise cell by cell, about 27,000 times for a world. Here its own
functions run unchanged, but look that noise up in *fields*, which are computed for the whole map at
once. The package itself is not patched: each function is a clone with some globals replaced.
"""

import math
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import crafter
import numba
import numpy as np
import opensimplex
from crafter import worldgen
from opensimplex.internals import _noise3

_XS, _YS = np.indices((64, 64))  # the coordinates of every cell of the map


class _Noise:
    """One world's simplex noise, and the fields that have been computed from it."""

    def __init__(self, seed: int) -> None:
        self._source = opensimplex.OpenSimplex(seed)
        self._fields: dict[tuple[int, int | None], list[list[float]]] = {}

    def at(
        self, x: float, y: float, z: int, sizes: int | dict[int, float], normalize: bool = True
    ) -> float:
        """Return what the generator's function ``_simplex`` does for these arguments."""
        if type(x) is not int or type(y) is not int:  # tunnels use stretched coordinates
            return worldgen._simplex(self._source, x, y, z, sizes, normalize)
        # The generator never uses one z with two different dicts of sizes.
        key = z, sizes if type(sizes) is int else None
        if key not in self._fields:
            self._fields[key] = worldgen._simplex(self, _XS, _YS, z, sizes, normalize).tolist()
        return self._fields[key][x][y]

    def noise3(self, xs: np.ndarray, ys: np.ndarray, z: int) -> np.ndarray:
        """Return the noise at many points of one plane, in the shape of ``xs`` and ``ys``."""
        return _noise_at_points(xs, ys, z, self._source._perm, self._source._perm_grad_index3)


# opensimplex has a function for arrays too, but that starts a thread for each core.
@numba.njit(cache=True)
def _noise_at_points(
    xs: np.ndarray, ys: np.ndarray, z: int, permutation: np.ndarray, gradients: np.ndarray
) -> np.ndarray:
    noise = np.empty(xs.shape)
    for point in np.ndindex(xs.shape):
        noise[point] = _noise3(xs[point], ys[point], z, permutation, gradients)
    return noise


def _with_globals(function: Any, **replacements: object) -> Callable[..., Any]:
    """Return a clone of a function, in which some global names mean something else."""
    return FunctionType(function.__code__, {**function.__globals__, **replacements})


# Both libraries round a square root correctly, and math is quicker on one number.
_SCALAR_NUMPY = SimpleNamespace(sqrt=math.sqrt, exp=np.exp)
_fill_world = _with_globals(
    worldgen.generate_world,
    opensimplex=SimpleNamespace(OpenSimplex=_Noise),
    _set_material=_with_globals(worldgen._set_material, _simplex=_Noise.at, np=_SCALAR_NUMPY),
    _set_object=_with_globals(worldgen._set_object, np=_SCALAR_NUMPY),
)


def _generate_world(world: Any, player: Any) -> None:
    position = player.pos
    player.pos = position.tolist()  # it is read for every cell, and numpy's integers are slow
    _fill_world(world, player)
    player.pos = position


reset = _with_globals(crafter.Env.reset, worldgen=SimpleNamespace(generate_world=_generate_world))
"""Does to a ``crafter.Env`` what its method ``reset`` does."""
