"""The available subgoals in order of distance, and the rule that chooses among them."""

from dataclasses import dataclass

import numpy as np

from hierwrap.core.scene import Scene, Situations
from hierwrap.core.subgoals import Plan
from hierwrap.envs.spatial.survey import Survey
from hierwrap.envs.starcraft.courses import ARRIVAL_RADIUS
from hierwrap.envs.starcraft.field import Field

SHORTLIST = 5


class RankedSurvey(Survey):
    """A survey that also ranks the subgoals, and marks those that the memory has seen.

    Enemies come first, nearest first. Then come waypoints, by their distance to the goal, and then
    moves, by the distance left to the current target: L2M2's predicted distances.
    """

    def __init__(self, field: Field, scene: Scene, worlds: np.ndarray, agents: np.ndarray) -> None:
        super().__init__(scene, worlds, agents)
        self.left = field.distances_left(worlds, self.endpoints)
        """``[n, k]``: the distance to the current target after each subgoal."""
        # The columns are the 8 directions, the goal, any waypoints, and from here on the enemies.
        fights = len(self.names) - field.enemy_count
        ranks, tiers = self.left.copy(), np.full(self.left.shape, 2)
        ranks[:, 9:], tiers[:, 9:] = self.predicted_distances(self.landmarks[:, 0])[:, 9:], 1
        ranks[:, fights:], tiers[:, fights:] = self.distances[:, fights - 8 :], 0
        self.order = np.lexsort((ranks, tiers, ~self.available))
        """``[n, k]``: indices of subgoals, with the unavailable last."""
        self.marks = np.zeros(self.left.shape, int)
        """``[n, k]``: how often a subgoal's end was visited, or it was tried from here in vain."""
        if field.memory is not None:
            self.marks = field.memory.tries(worlds, agents, self.positions, self.endpoints)
            if field.explored is None:  # with that map, the best way often leads back
                self.marks[:, :8] += field.memory.visits(worlds, agents, self.endpoints[:, :8])
            # Waiting for the team, or standing in a fight, is no failure.
            self.marks[:, 8:] *= self.distances > ARRIVAL_RADIUS
            self.marks[:, fights:] = 0

    def shortlist(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the first few subgoals, and which are old: marked more than another of them.

        Both are ``[n, SHORTLIST]``. Past the last available subgoal, the index is -1.
        """
        rows, first = np.arange(len(self.order))[:, None], self.order[:, :SHORTLIST]
        there = self.available[rows, first]
        marks = np.where(there, self.marks[rows, first], np.inf)
        return np.where(there, first, -1), marks > marks.min(axis=1, keepdims=True)


@dataclass
class FirstNewRule:
    """Takes the nearest subgoal that is not old. Without a memory, that is the greedy rule."""

    field: Field
    source = "rule"

    def plan(self, situations: Situations) -> list[Plan]:
        survey = RankedSurvey(self.field, situations.scene, *situations.places)
        indices, old = survey.shortlist()
        return [survey.names[i] for i in indices[np.arange(len(old)), old.argmin(axis=1)].tolist()]
