"""MOSMAC's observation and reward, computed for many worlds at once."""

import numpy as np

from hierwrap.envs.starcraft.ground import Ground
from hierwrap.envs.starcraft.motion import FIRST_MOVE, MOVE_AMOUNT

SIGHT = 11.0
COMMAND = slice(12, 17)
"""Where an observation with the local terrain view holds the command."""

_VIEW = MOVE_AMOUNT * np.array(
    [(0, 2), (0, -2), (2, 0), (-2, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)]
)
_DISTANCE_SCALE = 120

# Upstream's defaults. Navigation has half of the weight even where there is nothing to fight.
_WEIGHT, _PER_UNIT, _ARRIVAL, _WIN, _SCALED_TO = 0.5, 20, 50, 200, 20


def observation_size(agents: int) -> int:
    return COMMAND.stop + 5 * (agents - 1) + 1


def observe(
    ground: Ground, positions: np.ndarray, masks: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return each unit's moves, local terrain, command, allies in sight and health."""
    parts = [
        masks[..., FIRST_MOVE:],
        _local_view(ground, positions),
        command(targets[:, None] - positions),
        _allies(positions),
        np.ones((*positions.shape[:2], 1)),
    ]
    return np.concatenate(parts, axis=-1, dtype=np.float32)


def command(offsets: np.ndarray) -> np.ndarray:
    """Return whether a target lies east, south, west and north, and how far away.

    >>> command(np.array([72.0, -96.0]))
    array([1., 1., 0., 0., 1.], dtype=float32)
    """
    x, y = offsets[..., 0], offsets[..., 1]
    parts = [x > 0, y < 0, x < 0, y > 0, np.hypot(x, y) / _DISTANCE_SCALE]
    return np.stack(parts, axis=-1, dtype=np.float32)


def team_reward(
    before: np.ndarray, after: np.ndarray, at_start: np.ndarray, won: np.ndarray
) -> np.ndarray:
    """Return ``[worlds]``, from each unit's distances to the current target.

    >>> far, near = np.full((1, 4), 100.0), np.full((1, 4), 0.0)
    >>> team_reward(far, near, at_start=far, won=np.array([True])).round(2)
    array([18.11])
    """
    # Upstream divides by the bare distance, which a waypoint beside the start would blow up.
    progress = ((before - after) / np.maximum(at_start, 1)).sum(axis=1)
    most = _WEIGHT * (before.shape[1] * _PER_UNIT + _ARRIVAL) + _WIN
    return (_WEIGHT * _PER_UNIT * progress + _WIN * won) * _SCALED_TO / most


def _local_view(ground: Ground, positions: np.ndarray) -> np.ndarray:
    cells = np.floor(positions)[:, :, None] + _VIEW.astype(np.float32)
    x, y = cells[..., 0], cells[..., 1]
    # SMAC shows what lies beyond the map's edge as open.
    outside = (x < 0) | (y < 0) | (x >= ground.size[0]) | (y >= ground.size[1])
    return ground.is_open(np.arange(len(cells)), cells) | outside


def _allies(positions: np.ndarray) -> np.ndarray:
    """Return, for each other unit in sight: 1, its distance, its offset and its health."""
    worlds, agents, _ = positions.shape
    others = np.nonzero(~np.eye(agents, dtype=bool))[1].reshape(agents, agents - 1)
    offsets = (positions[:, others] - positions[:, :, None]) / np.float32(SIGHT)
    x, y = offsets[..., 0], offsets[..., 1]
    distances = np.hypot(x, y)
    seen = distances < 1
    parts = [seen, distances * seen, x * seen, y * seen, seen]
    return np.stack(parts, axis=-1).reshape(worlds, agents, 5 * (agents - 1))
