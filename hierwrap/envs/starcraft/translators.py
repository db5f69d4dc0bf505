"""L2M2's translator for units on a map: with the paper's numbers, or in a few words."""

from collections.abc import Iterator

import numpy as np

from hierwrap.core.replies import read_option
from hierwrap.core.scene import Situation, Situations
from hierwrap.envs.spatial.survey import DIRECTIONS, Position, as_spatial
from hierwrap.envs.spatial.translators import DetailedTranslator
from hierwrap.envs.starcraft.coarse_map import coarse_map_of
from hierwrap.envs.starcraft.field import Field
from hierwrap.envs.starcraft.ranking import RankedSurvey


class FieldTranslator(DetailedTranslator):
    """Gives position, obstacles, available subgoals and the distance after each, as numbers."""

    template = (
        "Position: {position}. The target is at {target}, {distance:.1f} away.\n"
        "Obstacles: {blocked}.\n"
        "Available subgoals:\n{options}"
    )
    question = "Which subgoal is best? Answer with its name."

    def __init__(self, field: Field) -> None:
        self.field = field

    def describe(self, situation: Situation) -> str:
        survey, field = self._survey(situation), self.field
        here, target = survey.positions[0], field.targets[situation.world]
        blocked = [DIRECTIONS[i] for i in np.flatnonzero(~survey.available[0, :8])]
        text = FieldTranslator.template.format(
            position=Position(*here),
            target=Position(*target),
            distance=np.linalg.norm(target - here),
            blocked=", ".join(blocked) or "none",
            options="\n".join(_options(survey, field, situation.world)),
        )
        if not field.settings.coarse_map:
            return text
        squares = coarse_map_of(field.ground.terrain(situation.world)).text(
            {"T": target, "U": here}
        )
        return f"Map, with north up (U you, T target, # blocked):\n{squares}\n{text}"

    def _survey(self, situation: Situation) -> RankedSurvey:
        return RankedSurvey(
            self.field, situation.scene, *np.array([[situation.world], [situation.agent]])
        )


class CompactFieldTranslator(FieldTranslator):
    """Lists the first five ways by predicted distance, each as old or new to the memory.

    Order stands in for the numbers, which a small model cannot compare and a cache cannot hold.
    """

    template = "Nearest first: {ways}. Where to?"

    def prompt(self, situation: Situation) -> str:
        ways = [
            f"{name} {'old' if old else 'new'}" for name, old in self._listed(situation).items()
        ]
        return self.template.format(ways=", ".join(ways))

    def choices(self, situation: Situation) -> list[str]:
        # Sorted, so that a model which merely takes the first option gains nothing.
        return sorted(self._listed(situation))

    def read(self, reply: str, situation: Situation) -> str:
        listed = self.choices(situation)
        others = [name for name in as_spatial(situation.scene).subgoal_names if name not in listed]
        # In "north, toward the goal", the goal is no second answer.
        return read_option(reply, listed, [name for name in others if name != "goal"])

    def keys(self, situations: Situations) -> np.ndarray:
        survey = RankedSurvey(self.field, situations.scene, *situations.places)
        indices, old = survey.shortlist()
        base = 2 * (len(survey.names) + 1)
        return (2 * (indices + 1) + old) @ base ** np.arange(indices.shape[1])

    def _listed(self, situation: Situation) -> dict[str, bool]:
        """Return the names of the shortlist, nearest first, and whether each is old."""
        survey = self._survey(situation)
        indices, old = (rows[0].tolist() for rows in survey.shortlist())
        return {survey.names[i]: is_old for i, is_old in zip(indices, old, strict=True) if i >= 0}


def _options(survey: RankedSurvey, field: Field, world: int) -> Iterator[str]:
    to_goal = survey.predicted_distances(survey.landmarks[:, 0])[0]
    for index in np.flatnonzero(survey.available[0]):
        name, enemy = survey.names[index], index - len(survey.names) + field.enemy_count
        if enemy >= 0:
            health = field.enemy_health[world, enemy]
            facts = f"{survey.distances[0, index - 8]:.1f} away, health {health:.0%}"
        elif "waypoint" in name:
            facts = (
                f"{survey.distances[0, index - 8]:.1f} away, then {to_goal[index]:.1f} to the goal"
            )
        else:
            facts = f"then {survey.left[0, index]:.1f} to the target"
        marks = survey.marks[0, index]
        yield f"- {name}: {facts}" + (f"; visits and failed tries: {marks}" if marks else "")
