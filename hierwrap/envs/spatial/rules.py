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

    def aims(self, survey: Survey) -> np.ndarray:
        """Return the point that each agent should get nearer to."""
        return survey.landmarks[:, 0]

    def plan(self, situations: Situations) -> list[Plan]:
        survey = Survey(situations.scene, *situations.places)
        aims = self.aims(survey)
        best = np.where(survey.available, survey.predicted_distances(aims), np.inf).argmin(axis=1)
        if self.positions:
            ends = survey.ends[np.arange(len(best)), best]
            return [Position(*p) for p in _straighten(survey, situations, aims, ends).tolist()]
        return [survey.names[index] for index in best.tolist()]


def _straighten(
    survey: Survey, situations: Situations, aims: np.ndarray, otherwise: np.ndarray
) -> np.ndarray:
    offsets, stride = aims - survey.positions, survey.scene.stride
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
    ends = survey.positions + offsets * stride / np.maximum(lengths, stride)
    clear = survey.scene.ground.is_clear(situations.worlds, survey.positions, ends[:, None])
    return np.where(clear, ends, otherwise)
