"""L2M2's translator for units on a map: with the paper's numbers, or in a few words."""

from collections.abc import Iterator

import numpy as np

from hierwrap.core.replies import read_option
from hierwrap.core.scene import Situation, Situations
from hierwrap.envs.spatial.survey import DIRECTIONS, Position
from hierwrap.envs.spatial.translators import DetailedTranslator
from hierwrap.envs.starcraft.coarse_map import coarse_map_of
from hierwrap.envs.starcraft.scene import on_field
from hierwrap.envs.starcraft.ways import Ways


class FieldTranslator(DetailedTranslator):
    """Gives position, obstacles, available subgoals and the distance after each, as numbers."""

    template = (
        "Position: {position}. The target is at {target}, {distance:.1f} away.\n"
        "Obstacles: {blocked}.\n"
        "Available subgoals:\n{options}"
    )
    question = "Which subgoal is best? Answer with its name."

    def describe(self, situation: Situation) -> str:
        ways, field = _ways_of(situation), on_field(situation.scene).field
        here, target = ways.positions[0], field.targets[situation.world]
        blocked = [DIRECTIONS[i] for i in np.flatnonzero(~ways.available[0, :8])]
        text = FieldTranslator.template.format(
            position=Position(*here),
            target=Position(*target),
            distance=np.linalg.norm(target - here),
            blocked=", ".join(blocked) or "none",
            options="\n".join(_options(ways, situation)),
        )
        if not field.options.coarse_map:
            return text
        squares = coarse_map_of(field.ground.terrain(situation.world)).text(
            {"T": target, "U": here}
        )
        return f"Map, with north up (U you, T target, # blocked):\n{squares}\n{text}"


class CompactFieldTranslator(FieldTranslator):
    """Lists the first five ways by predicted distance, each as old or new to the memory.

    Order stands in for the numbers, which a small model cannot compare and a cache cannot hold.
    """

    template = "Nearest first: {ways}. Where to?"

    def prompt(self, situation: Situation) -> str:
        ways = [f"{name} {'old' if old else 'new'}" for name, old in _listed(situation).items()]
        return self.template.format(ways=", ".join(ways))

    def choices(self, situation: Situation) -> list[str]:
        # Sorted, so that a model which merely takes the first option gains nothing.
        return sorted(_listed(situation))

    def read(self, reply: str, situation: Situation) -> str:
        listed = self.choices(situation)
        others = [name for name in on_field(situation.scene).subgoal_names if name not in listed]
        # In "north, toward the goal", the goal is no second answer.
        return read_option(reply, listed, [name for name in others if name != "goal"])

    def keys(self, situations: Situations) -> np.ndarray:
        ways = Ways(situations.scene, situations.worlds, situations.agents)
        indices, old = ways.shortlist()
        base = 2 * (len(ways.names) + 1)
        return (2 * (indices + 1) + old) @ base ** np.arange(indices.shape[1])


def _ways_of(situation: Situation) -> Ways:
    return Ways(situation.scene, np.array([situation.world]), np.array([situation.agent]))


def _listed(situation: Situation) -> dict[str, bool]:
    ways = _ways_of(situation)
    indices, old = (rows[0].tolist() for rows in ways.shortlist())
    return {ways.names[i]: is_old for i, is_old in zip(indices, old, strict=True) if i >= 0}


def _options(ways: Ways, situation: Situation) -> Iterator[str]:
    field = on_field(situation.scene).field
    to_goal = ways.predicted_distances(ways.landmarks[:, 0])[0]
    for index in np.flatnonzero(ways.available[0]):
        name, enemy = ways.names[index], index - len(ways.names) + field.enemy_count
        if enemy >= 0:
            health = field.enemy_health[situation.world, enemy]
            facts = f"{ways.distances[0, index - 8]:.1f} away, health {health:.0%}"
        elif "waypoint" in name:
            facts = (
                f"{ways.distances[0, index - 8]:.1f} away, then {to_goal[index]:.1f} to the goal"
            )
        else:
            facts = f"then {ways.left[0, index]:.1f} to the target"
        marks = ways.marks[0, index]
        yield f"- {name}: {facts}" + (f"; visits and failed tries: {marks}" if marks else "")
