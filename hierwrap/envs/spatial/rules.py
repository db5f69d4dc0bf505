"""The rule-based planner for environments on a plane."""

import numpy as np

from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.envs.spatial.survey import Position, Survey


class GreedyRule:
    """Takes the available subgoal that ends nearest to the goal, in a straight line.

    Args:
        positions: Whether to answer with points, heading straight for the aim where that is clear.
    """

    source = "rule"

    def __init__(self, positions: bool = False) -> None:
        self.positions = positions

    def aims(self, seen: Survey) -> np.ndarray:
        """Return the point that each agent should get nearer to."""
        return seen.landmarks[:, 0]

    def plan(self, situations: Situations) -> list[Plan]:
        seen = Survey(situations.scene, situations.worlds, situations.agents)
        aims = self.aims(seen)
        best = np.where(seen.available, seen.predicted_distances(aims), np.inf).argmin(axis=1)
        if self.positions:
            ends = seen.ends[np.arange(len(best)), best]
            return [Position(*p) for p in _straighten(seen, situations, aims, ends).tolist()]
        return [seen.names[index] for index in best.tolist()]


def _straighten(
    seen: Survey, situations: Situations, aims: np.ndarray, otherwise: np.ndarray
) -> np.ndarray:
    offsets, stride = aims - seen.positions, seen.scene.stride
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
    ends = seen.positions + offsets * stride / np.maximum(lengths, stride)
    clear = seen.scene.ground.is_clear(situations.worlds, seen.positions, ends[:, None])
    return np.where(clear, ends, otherwise)
