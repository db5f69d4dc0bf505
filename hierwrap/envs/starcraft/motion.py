"""How units move: SMAC's actions and masks, and collisions with the ground and each other."""

import math

import numpy as np

from hierwrap.envs.starcraft.ground import Ground

NO_OP, STOP, FIRST_MOVE, FIRST_ATTACK = 0, 1, 2, 6
MOVES = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)], np.float32)
"""North, south, east and west, in the order of their actions."""
MOVE_AMOUNT = 2
UNIT_RADIUS = 0.875
"""A siege tank's, in MOSMAC's maps."""

_DIRECTION_OF_ACTION = np.concatenate([np.zeros((FIRST_MOVE, 2), np.float32), MOVES])
# Short enough that no unit jumps over a cell, or through another unit.
_LONGEST_SUBSTEP = 0.5
_SCATTER = 3.0
_SPAWN_DRAWS = 32


def action_masks(ground: Ground, positions: np.ndarray) -> np.ndarray:
    """Allow stopping, and each move whose halfway cell is open. No-op is for the dead alone."""
    halfway = np.trunc(positions[:, :, None] + MOVES * MOVE_AMOUNT / 2)
    masks = np.zeros((*positions.shape[:2], FIRST_ATTACK), np.int8)
    masks[..., STOP] = 1
    masks[..., FIRST_MOVE:] = ground.is_open(np.arange(len(positions)), halfway)
    return masks


def allowed(actions: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Replace each masked action by standing still."""
    fine = np.take_along_axis(masks, actions[..., None], axis=-1)[..., 0]
    return np.where(fine, actions, np.where(masks[..., STOP], STOP, NO_OP))


def move(
    ground: Ground, worlds: np.ndarray, positions: np.ndarray, actions: np.ndarray, speed: float
) -> np.ndarray:
    """Return where the units of some worlds stand after one step."""
    substeps = math.ceil(speed / _LONGEST_SUBSTEP)
    advance = _DIRECTION_OF_ACTION[actions] * np.float32(speed / substeps)
    for _ in range(substeps):
        shift = advance + _pushes(positions + advance)
        positions = _slide(ground, worlds, positions, np.clip(shift, -0.99, 0.99))
    return positions


def spawn(
    ground: Ground, world: int, start: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Scatter units in sight of the start, apart from each other where there is room."""
    reach = _SCATTER * math.sqrt(max(count, 4) / 4)
    drawn = (start + rng.uniform(-reach, reach, (_SPAWN_DRAWS + 4 * count, 2))).astype(np.float32)
    free = drawn[ground.is_clear(np.array([world]), start[None], drawn[None])[0]]
    units = (np.floor(start) + rng.uniform(0.1, 0.9, (count, 2))).astype(np.float32)
    for unit in range(count):
        if len(free):
            units[unit] = free[0]
            free = free[np.linalg.norm(free - free[0], axis=1) >= 2 * UNIT_RADIUS]
    return units


def _pushes(positions: np.ndarray) -> np.ndarray:
    """Return the shift that takes each unit half of the way out of every overlap."""
    x, y = positions[..., 0], positions[..., 1]
    dx, dy = x[:, :, None] - x[:, None], y[:, :, None] - y[:, None]
    gaps = np.sqrt(dx * dx + dy * dy)
    strength = np.maximum(2 * UNIT_RADIUS - gaps, 0) / (2 * gaps + 1e-6)
    return np.stack([np.einsum("wij,wij->wi", strength, d) for d in (dx, dy)], axis=-1)


def _slide(
    ground: Ground, worlds: np.ndarray, positions: np.ndarray, shift: np.ndarray
) -> np.ndarray:
    """Shift units along one axis and then the other, so that they slide along a cliff."""
    for axis in np.eye(2, dtype=np.float32):
        tried = positions + shift * axis
        positions = np.where(ground.is_open(worlds, tried)[..., None], tried, positions)
    return positions
