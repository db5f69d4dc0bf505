"""The rule-based planner on a plane, which ``planner="rule"`` selects.

In shapes, ``n`` is the number of agents that need a subgoal. A *stride* is the distance from an
agent to a subgoal that names a direction.

A ``Survey`` holds those agents' surroundings. Its named subgoals are the eight compass directions
and the landmarks, such as the goal. For each agent, ``endpoints`` says where each of them leads,
and ``available`` says which may be chosen.
"""

import numpy as np

from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.envs.spatial.survey import Position, Survey


class GreedyRule:
    """Chooses the available subgoal that ends nearest to the goal, in a straight line.

    Args:
        positions: Whether to answer with points in place of names. The point then lies on the
            straight line to the goal, wherever that line is free.
    """

    source = "rule"

    def __init__(self, positions: bool = False) -> None:
        self.positions = positions

    def destinations(self, survey: Survey) -> np.ndarray:
        """Return ``[n, 2]``: where each agent should head. A subclass may lead it on a detour."""
        return survey.goals

    def plan(self, situations: Situations) -> list[Plan]:
        survey = Survey(situations.scene, situations.worlds, situations.agents)
        destinations = self.destinations(survey)
        distances = survey.predicted_distances(destinations)  # [n, subgoals]
        best = np.where(survey.available, distances, np.inf).argmin(axis=1)  # [n]
        if not self.positions:
            return [survey.names[index] for index in best.tolist()]

        best_points = survey.endpoints[np.arange(len(best)), best]
        direct_points = _one_stride_toward(destinations, survey)
        obstacles = survey.scene.obstacles
        is_clear = obstacles.is_clear(situations.worlds, survey.positions, direct_points[:, None])
        points = np.where(is_clear, direct_points, best_points)
        return [Position(x, y) for x, y in points.tolist()]


def _one_stride_toward(destinations: np.ndarray, survey: Survey) -> np.ndarray:
    """Return ``[n, 2]``: the point a stride toward each destination, but never beyond it."""
    stride = survey.scene.stride
    offsets = destinations - survey.positions
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
    return survey.positions + offsets * stride / np.maximum(lengths, stride)
