"""MOSMAC's observation and reward, as the simulator computes them for many worlds at once.

MOSMAC is a StarCraft II benchmark in which a team travels a long way across the map. It builds on
SMAC, the StarCraft Multi-Agent Challenge.
"""

import numpy as np

from hierwrap.envs.starcraft.motion import FIRST_MOVE, MOVE_AMOUNT
from hierwrap.envs.starcraft.occupancy import OccupancyGrids

SIGHT = 11.0
"""How far a unit sees."""
COMMAND_SIZE = 5
COMMAND_FEATURES = slice(12, 12 + COMMAND_SIZE)  # after 4 moves and 8 surrounding cells
"""Where an observation holds the command, which points at the team's current target."""

_FEATURES_PER_ALLY = 5
_DISTANCE_SCALE = 120
_SURROUNDING_OFFSETS = MOVE_AMOUNT * np.array(
    [(0, 2), (0, -2), (2, 0), (-2, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)], np.float32
)

# MOSMAC's defaults. Navigation has half of the weight even where there is nothing to fight.
_NAVIGATION_WEIGHT = 0.5
_REWARD_PER_UNIT = 20  # for one unit that covers the whole way from its spawn to the target
_ARRIVAL_REWARD = 50  # This only enters the scale of the rewards, and no step earns it.
_WIN_REWARD = 200
_SCALED_MAX_RETURN = 20


def observation_size(n_agents: int) -> int:
    """Return the number of features that `observe` gives each unit."""
    return COMMAND_FEATURES.stop + _FEATURES_PER_ALLY * (n_agents - 1) + 1


def observe(
    grids: OccupancyGrids, positions: np.ndarray, masks: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return the observations, ``[worlds, agents, features]``.

    The features are the allowed moves (4), which surrounding cells are open (8), the command (5),
    each ally (5 each), and the unit's health (1).

    Args:
        positions: ``[worlds, agents, 2]``.
        masks: ``[worlds, agents, actions]``.
        targets: ``[worlds, 2]``: each team's current target.
    """
    full_health = np.ones((*positions.shape[:2], 1))
    parts = [
        masks[..., FIRST_MOVE:],
        _surroundings(grids, positions),
        command(targets[:, None] - positions),
        _allies(positions),
        full_health,
    ]
    return np.concatenate(parts, axis=-1, dtype=np.float32)


def command(offsets: np.ndarray) -> np.ndarray:
    """Return ``[..., 5]``: whether a target lies east, south, west and north, and its distance.

    >>> command(np.array([72.0, -96.0]))
    array([1., 1., 0., 0., 1.], dtype=float32)
    """
    x = offsets[..., 0]
    y = offsets[..., 1]
    parts = [x > 0, y < 0, x < 0, y > 0, np.hypot(x, y) / _DISTANCE_SCALE]
    return np.stack(parts, axis=-1, dtype=np.float32)


def team_reward(
    before: np.ndarray, after: np.ndarray, at_start: np.ndarray, won: np.ndarray
) -> np.ndarray:
    """Return ``[worlds]``: the reward for the team's progress toward its target, and for a win.

    Args:
        before: ``[worlds, agents]``: each unit's distance to the current target before the step.
        after: The same distance after the step.
        at_start: The distance to the current target from where the unit was spawned.
        won: ``[worlds]``: whether the team has arrived at the goal.

    >>> far, near = np.full((1, 4), 100.0), np.full((1, 4), 0.0)
    >>> team_reward(far, near, at_start=far, won=np.array([True])).round(2)
    array([18.11])
    """
    n_agents = before.shape[1]
    # MOSMAC has no lower bound here, so a waypoint beside the start would blow its reward up.
    progress = ((before - after) / np.maximum(at_start, 1)).sum(axis=1)
    reward = _NAVIGATION_WEIGHT * _REWARD_PER_UNIT * progress + _WIN_REWARD * won
    max_return = _NAVIGATION_WEIGHT * (n_agents * _REWARD_PER_UNIT + _ARRIVAL_REWARD) + _WIN_REWARD
    return reward * _SCALED_MAX_RETURN / max_return


def _surroundings(grids: OccupancyGrids, positions: np.ndarray) -> np.ndarray:
    """Return ``[worlds, agents, 8]``: whether eight cells round each unit are open."""
    points = np.floor(positions)[:, :, None] + _SURROUNDING_OFFSETS
    x = points[..., 0]
    y = points[..., 1]
    width, height = grids.size
    # SMAC shows what lies beyond the map's edge as open.
    is_outside = (x < 0) | (y < 0) | (x >= width) | (y >= height)
    return grids.is_open(np.arange(len(points)), points) | is_outside


def _allies(positions: np.ndarray) -> np.ndarray:
    """Return ``[worlds, agents, 5 × allies]``.

    An ally in sight has a 1, its distance, its offset in x and y, and its health. Lengths are
    divided by the sight range. An ally out of sight has zeros.
    """
    n_worlds, n_agents, _ = positions.shape
    _, others = np.nonzero(~np.eye(n_agents, dtype=bool))
    allies = others.reshape(n_agents, n_agents - 1)  # for each unit, the indices of all the others
    # [worlds, agents, allies, 2]
    offsets = (positions[:, allies] - positions[:, :, None]) / np.float32(SIGHT)
    x = offsets[..., 0]
    y = offsets[..., 1]
    distances = np.hypot(x, y)
    in_sight = distances < 1
    health = in_sight  # no unit is ever hurt in the simulator
    features = np.stack([in_sight, distances * in_sight, x * in_sight, y * in_sight, health], -1)
    return features.reshape(n_worlds, n_agents, _FEATURES_PER_ALLY * (n_agents - 1))
