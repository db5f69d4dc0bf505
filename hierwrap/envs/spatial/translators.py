"""L2M2's translator, in three forms: a few words, the paper's numbers, and free positions."""

import re

import numpy as np

from hierwrap.core.parts import Rejection
from hierwrap.core.replies import answer_lines, read_option
from hierwrap.core.scene import Situation, Situations
from hierwrap.envs.spatial.survey import DIRECTIONS, Position, Survey

_NUMBER = r"([+-]?(?:\d{1,9}(?:\.\d{0,20})?|\.\d{1,20}))"
_POINT = re.compile(rf"(?:x\s?=\s?)?(?<![\d.]){_NUMBER}\s?,\s?(?:y\s?=\s?)?{_NUMBER}(?!\d)")


class DetailedTranslator:
    """Gives position, obstacles, available subgoals and distances as numbers, as the paper does."""

    template = (
        "{region}Position: {position}. {landmarks}\n"
        "Obstacles: {blocked}.\n"
        "Available subgoals, with the distance to the goal after each: {options}."
    )
    question = "Which subgoal is the best way to the goal? Answer with its name."

    def describe(self, situation: Situation) -> str:
        survey = survey_of(situation)
        names, distances = survey.names[8:], survey.distances[0]
        landmarks = zip(names, survey.landmarks[0], distances, strict=True)
        after = survey.predicted_distances(survey.landmarks[:, 0])[0]
        options = [f"{survey.names[i]} {after[i]:.2f}" for i in np.flatnonzero(survey.available[0])]
        return DetailedTranslator.template.format(
            region=_region(survey),
            position=Position(*survey.positions[0]),
            landmarks=" ".join(
                f"The {name} is at {Position(*point)}, {distance:.2f} away."
                for name, point, distance in landmarks
            ),
            blocked=_blocked(survey),
            options=", ".join(options),
        )

    def prompt(self, situation: Situation) -> str:
        return f"{self.describe(situation)}\n{self.question}"

    def choices(self, situation: Situation) -> list[str] | None:
        return _available(survey_of(situation))

    def read(self, reply: str, situation: Situation) -> str | Position:
        survey = survey_of(situation)
        available = _available(survey)
        blocked = [name for name in DIRECTIONS if name not in available]
        try:
            # "North, toward the goal" names one subgoal, so a direction outranks a landmark.
            return read_option(reply, [n for n in available if n in DIRECTIONS], blocked)
        except Rejection:
            return read_option(reply, available, [n for n in survey.names if n not in available])


class CompactTranslator(DetailedTranslator):
    """Gives the same facts in about twenty tokens, which a small model can learn and a cache hold.

    Each landmark is "close by" when it is available as a subgoal, and has a bearing otherwise.
    """

    template = "{region}{landmarks} Blocked: {blocked}. Where to?"

    def prompt(self, situation: Situation) -> str:
        survey = survey_of(situation)
        words = [*DIRECTIONS, "close by"]
        landmarks = zip(survey.names[8:], _whereabouts(survey)[0], strict=True)
        return self.template.format(
            region=_region(survey),
            landmarks=" ".join(f"The {name} is {words[where]}." for name, where in landmarks),
            blocked=_blocked(survey),
        )

    def keys(self, situations: Situations) -> np.ndarray:
        survey = Survey(situations.scene, *situations.places)
        keys = survey.regions * 256 + np.packbits(survey.available[:, :8], axis=1)[:, 0]
        for where in _whereabouts(survey).T:
            keys = keys * 9 + where
        return keys


class PositionTranslator(DetailedTranslator):
    """Lets the planner name any point within a stride that can be reached in a straight line."""

    question = "Name the point to move to next, as (x, y)."
    template = DetailedTranslator.template + question

    def describe(self, situation: Situation) -> str:
        survey = survey_of(situation)
        facts = super().describe(situation).rpartition("\n")[0]
        return f"{facts}\nA subgoal is a point (x, y) at most {survey.scene.stride:.2f} away."

    def choices(self, situation: Situation) -> None:
        return None

    def read(self, reply: str, situation: Situation) -> Position:
        found = list(_POINT.finditer(" ".join(answer_lines(reply))))
        points = list(dict.fromkeys(Position(float(m[1]), float(m[2])) for m in found))
        if len(points) != 1:
            raise Rejection(f"It named {len(points)} points, where one (x, y) was asked for.")
        read_option(reply, [found[0][0]])  # a point may be named without being chosen
        survey, end = survey_of(situation), np.array([[points[0]]])
        # The prompt rounds to two decimals, and a reply may too.
        if np.linalg.norm(end - survey.positions) > survey.scene.stride + 0.02:
            raise Rejection(f"{points[0]} is too far away.")
        worlds = np.array([situation.world])
        if not survey.scene.ground.is_clear(worlds, survey.positions, end).item():
            raise Rejection(f"The way to {points[0]} is blocked.")
        return points[0]


def survey_of(situation: Situation) -> Survey:
    return Survey(situation.scene, np.array([situation.world]), np.array([situation.agent]))


def _available(survey: Survey) -> list[str]:
    return [survey.names[i] for i in np.flatnonzero(survey.available[0])]


def _whereabouts(survey: Survey) -> np.ndarray:
    return np.where(survey.available[:, 8:], 8, survey.bearings)


def _blocked(survey: Survey) -> str:
    return ", ".join(DIRECTIONS[i] for i in np.flatnonzero(~survey.available[0, :8])) or "nothing"


def _region(survey: Survey) -> str:
    region = survey.scene.regions[survey.regions[0]]
    return region and f"You are {region}. "
