"""The prompts on a plane, and the reading of a language model's replies to them.

These are three forms of the translator of L2M2 (Geng et al., 2025). The shipped adapters were
trained on the exact text of the prompts, and each ``template`` is part of the planner's
fingerprint, a digest that must be unchanged for a run to resume.

A *landmark* is a named point, such as the goal. A *stride* is the distance from an agent to a
subgoal that names a direction. A *region* is a named part of the map, such as "south of the wall".

A ``Survey`` holds what agents can tell about their surroundings, in arrays with a row for each
agent. Its subgoals are the eight directions, and then the landmarks. ``Survey.of`` surveys a single
agent, whose row is therefore 0.
"""

import re

import numpy as np

from hierwrap.core.parts import Rejection
from hierwrap.core.replies import answer_lines, read_option
from hierwrap.core.scene import Situation, Situations
from hierwrap.envs.spatial.survey import DIRECTIONS, N_DIRECTIONS, Position, Survey

_NUMBER = r"([+-]?(?:\d{1,9}(?:\.\d{0,20})?|\.\d{1,20}))"  # "3", "-1.5" or ".5"
_POINT = re.compile(rf"(?:x\s?=\s?)?(?<![\d.]){_NUMBER}\s?,\s?(?:y\s?=\s?)?{_NUMBER}(?!\d)")
"""Matches ``1.5, -2`` and ``x=1.5, y=-2``."""

_ROUNDING_TOLERANCE = 0.02  # a prompt rounds to two decimals, and a reply may too

_WHEREABOUTS = (*DIRECTIONS, "close by")
"""What a compact prompt can say of a landmark."""


class DetailedTranslator:
    """Gives the position, obstacles, available subgoals and distances as numbers, as L2M2 does."""

    template = (
        "{region}Position: {position}. {landmarks}\n"
        "Obstacles: {blocked}.\n"
        "Available subgoals, with the distance to the goal after each: {options}."
    )
    question = "Which subgoal is the best way to the goal? Answer with its name."

    def describe(self, situation: Situation) -> str:
        """Return the facts of a prompt, without its question."""
        survey = Survey.of(situation)

        landmarks = []
        for index, name in enumerate(survey.names[N_DIRECTIONS:]):
            point = Position(*survey.landmarks[0, index])
            landmarks.append(f"The {name} is at {point}, {survey.distances[0, index]:.2f} away.")

        options = []
        distances_after = survey.predicted_distances(survey.goals)[0]
        for index in np.flatnonzero(survey.available[0]).tolist():
            options.append(f"{survey.names[index]} {distances_after[index]:.2f}")

        # Subclasses replace self.template, and still describe the facts with this one.
        return DetailedTranslator.template.format(
            region=_region_sentence(survey),
            position=Position(*survey.positions[0]),
            landmarks=" ".join(landmarks),
            blocked=_blocked_list(survey),
            options=", ".join(options),
        )

    def prompt(self, situation: Situation) -> str:
        return f"{self.describe(situation)}\n{self.question}"

    def choices(self, situation: Situation) -> list[str] | None:
        return Survey.of(situation).available_names(0)

    def read(self, reply: str, situation: Situation) -> str | Position:
        """Return the available subgoal that a reply names, or raise ``Rejection``."""
        survey = Survey.of(situation)
        available = survey.available_names(0)
        # Directions are tried alone first, so that "north, toward the goal" names one subgoal.
        directions = [name for name in available if name in DIRECTIONS]
        try:
            return read_option(reply, directions, survey.blocked_directions(0))
        except Rejection:
            unavailable = [name for name in survey.names if name not in available]
            return read_option(reply, available, unavailable)


class CompactTranslator(DetailedTranslator):
    """Gives the same facts in about twenty tokens, so that a small model can learn the prompts.

    Few prompts are possible, so a cache of the model's replies answers most of them.

    A landmark is "close by" when it is available as a subgoal, and has a bearing otherwise:
    "The goal is east. Blocked: north. Where to?"
    """

    template = "{region}{landmarks} Blocked: {blocked}. Where to?"

    def prompt(self, situation: Situation) -> str:
        survey = Survey.of(situation)
        landmarks = []
        for name, where in zip(survey.names[N_DIRECTIONS:], _whereabouts(survey)[0], strict=True):
            landmarks.append(f"The {name} is {_WHEREABOUTS[where]}.")
        return self.template.format(
            region=_region_sentence(survey),
            landmarks=" ".join(landmarks),
            blocked=_blocked_list(survey),
        )

    def keys(self, situations: Situations) -> np.ndarray:
        """Return ``[n]``: integers that are equal only where the prompts are, without writing any.

        The digits of a key are the region, one bit for each free direction, and the whereabouts
        of each landmark.
        """
        survey = Survey(situations.scene, situations.worlds, situations.agents)
        direction_bits = np.packbits(survey.available[:, :N_DIRECTIONS], axis=1)[:, 0]
        keys = survey.regions * 2**N_DIRECTIONS + direction_bits
        for where in _whereabouts(survey).T:
            keys = keys * len(_WHEREABOUTS) + where
        return keys


class PositionTranslator(DetailedTranslator):
    """Lets the planner name any point within a stride that can be reached in a straight line."""

    question = "Name the point to move to next, as (x, y)."
    # This template is never filled in. It only gives this translator a fingerprint of its own.
    template = DetailedTranslator.template + question

    def describe(self, situation: Situation) -> str:
        facts, _, _named_subgoals = super().describe(situation).rpartition("\n")
        stride = Survey.of(situation).scene.stride
        return f"{facts}\nA subgoal is a point (x, y) at most {stride:.2f} away."

    def choices(self, situation: Situation) -> None:
        return None

    def read(self, reply: str, situation: Situation) -> Position:
        """Return the reachable point that a reply names, or raise ``Rejection``."""
        point = _read_point(reply)
        survey = Survey.of(situation)
        ends = np.array([[point]])  # [1, 1, 2]: one line for one agent
        if np.linalg.norm(ends - survey.positions) > survey.scene.stride + _ROUNDING_TOLERANCE:
            raise Rejection(f"{point} is too far away.")
        worlds = np.array([situation.world])
        if not survey.scene.obstacles.is_clear(worlds, survey.positions, ends).item():
            raise Rejection(f"The way to {point} is blocked.")
        return point


def _read_point(reply: str) -> Position:
    """Return the one point that a reply chooses, or raise ``Rejection``."""
    answer = " ".join(answer_lines(reply))
    matches = list(_POINT.finditer(answer))
    points = {Position(float(match[1]), float(match[2])) for match in matches}
    if len(points) != 1:
        raise Rejection(f"It named {len(points)} points, where one (x, y) was asked for.")
    # This rejects a reply that names the point without choosing it, such as "not (1, 2)".
    read_option(reply, [matches[0].group()])
    return points.pop()


def _whereabouts(survey: Survey) -> np.ndarray:
    """Return ``[n, landmarks]``: indices into ``_WHEREABOUTS``."""
    is_close = survey.available[:, N_DIRECTIONS:]
    return np.where(is_close, _WHEREABOUTS.index("close by"), survey.bearings)


def _blocked_list(survey: Survey) -> str:
    return ", ".join(survey.blocked_directions(0)) or "nothing"


def _region_sentence(survey: Survey) -> str:
    region = survey.scene.regions[survey.regions[0]]
    return f"You are {region}. " if region else ""
