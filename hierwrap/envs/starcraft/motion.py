"""How units move: SMAC's actions and masks, and the simulator's collisions and spawning.

SMAC is the StarCraft Multi-Agent Challenge, and MOSMAC is its variant with long journeys.
"""

import math

import numpy as np

from hierwrap.envs.starcraft.occupancy import OccupancyGrids

# SMAC's actions: no-op, stop, four moves, and then one attack for each enemy.
NO_OP = 0
STOP = 1
FIRST_MOVE = 2
FIRST_ATTACK = 6

MOVES = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)], np.float32)
"""North, south, east and west, in the order of their actions."""
MOVE_AMOUNT = 2
"""The distance that SMAC orders a unit to move in one step."""
UNIT_RADIUS = 0.875
"""The radius of a siege tank, the unit of MOSMAC's maps."""

_DIRECTION_OF_ACTION = np.concatenate([np.zeros((FIRST_MOVE, 2), np.float32), MOVES])
# These two are short enough that no unit jumps over a cell, or through another unit.
_MAX_SUBSTEP = 0.5
_MAX_SHIFT = 0.99
_SPAWN_HALF_WIDTH = 3.0  # for four units
_MIN_SPAWN_DRAWS = 32


def action_masks(grids: OccupancyGrids, positions: np.ndarray) -> np.ndarray:
    """Return ``[worlds, agents, 6]``: the actions allowed to units at ``[worlds, agents, 2]``.

    As in SMAC, a move is allowed if its halfway cell is open, and no-op only to a dead unit.
    """
    n_worlds, n_agents, _ = positions.shape
    halfway = np.trunc(positions[:, :, None] + MOVES * MOVE_AMOUNT / 2)  # [worlds, agents, 4, 2]
    masks = np.zeros((n_worlds, n_agents, FIRST_ATTACK), np.int8)
    masks[..., STOP] = 1
    masks[..., FIRST_MOVE:] = grids.is_open(np.arange(n_worlds), halfway)
    return masks


def replace_masked(actions: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Return the actions with each masked one replaced by stop, or by no-op for a dead unit.

    >>> replace_masked(np.array([2, 3]), np.array([[0, 1, 1, 0], [0, 1, 1, 0]]))
    array([2, 1])
    """
    is_allowed = np.take_along_axis(masks, actions[..., None], axis=-1)[..., 0]
    stand_still = np.where(masks[..., STOP], STOP, NO_OP)
    return np.where(is_allowed, actions, stand_still)


def move(
    grids: OccupancyGrids,
    worlds: np.ndarray,
    positions: np.ndarray,
    actions: np.ndarray,
    speed: float,
) -> np.ndarray:
    """Return ``[n, agents, 2]``: where the units of n worlds stand after one step.

    Args:
        worlds: ``[n]`` indices.
        positions: ``[n, agents, 2]``.
        actions: ``[n, agents]``, without attacks.
        speed: The distance that an unobstructed unit covers in the step.
    """
    n_substeps = math.ceil(speed / _MAX_SUBSTEP)
    advance = _DIRECTION_OF_ACTION[actions] * np.float32(speed / n_substeps)
    for _ in range(n_substeps):
        shift = advance + _separation(positions + advance)
        positions = _slide(grids, worlds, positions, np.clip(shift, -_MAX_SHIFT, _MAX_SHIFT))
    return positions


def spawn(
    grids: OccupancyGrids, world: int, start: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return ``[count, 2]``: random places in sight of the start, apart where there is room."""
    # Beyond four units, the square's area grows in proportion to their number.
    half_width = _SPAWN_HALF_WIDTH * math.sqrt(max(count, 4) / 4)
    offsets = rng.uniform(-half_width, half_width, (_MIN_SPAWN_DRAWS + 4 * count, 2))
    candidates = (start + offsets).astype(np.float32)
    in_sight = grids.is_clear(np.array([world]), start[None], candidates[None])[0]
    candidates = candidates[in_sight]

    # A unit for which no candidate is left stays in the start's cell.
    positions = (np.floor(start) + rng.uniform(0.1, 0.9, (count, 2))).astype(np.float32)
    for unit in range(count):
        if len(candidates) == 0:
            break
        positions[unit] = candidates[0]
        distances = np.linalg.norm(candidates - candidates[0], axis=1)
        candidates = candidates[distances >= 2 * UNIT_RADIUS]
    return positions


def _separation(positions: np.ndarray) -> np.ndarray:
    """Return ``[n, agents, 2]``: the shift that takes each unit halfway out of every overlap."""
    x = positions[..., 0]
    y = positions[..., 1]
    dx = x[:, :, None] - x[:, None]  # [n, agents, agents]
    dy = y[:, :, None] - y[:, None]
    distances = np.sqrt(dx * dx + dy * dy)
    overlaps = np.maximum(2 * UNIT_RADIUS - distances, 0)
    # Each of two units moves by half of their overlap. Dividing by the distance normalises dx, dy.
    weights = overlaps / (2 * distances + 1e-6)
    shift_x = np.einsum("wij,wij->wi", weights, dx)
    shift_y = np.einsum("wij,wij->wi", weights, dy)
    return np.stack([shift_x, shift_y], axis=-1)


def _slide(
    grids: OccupancyGrids, worlds: np.ndarray, positions: np.ndarray, shift: np.ndarray
) -> np.ndarray:
    """Shift units along x and then along y, where that is open, so that they slide along cliffs."""
    for axis in np.eye(2, dtype=np.float32):
        shifted = positions + shift * axis
        is_open = grids.is_open(worlds, shifted)
        positions = np.where(is_open[..., None], shifted, positions)
    return positions
