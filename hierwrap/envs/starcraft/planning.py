"""How subgoals are chosen on a field: a ranking, the rule that follows it, and two translators.

A *field* is a batch of worlds with units on a map. A *survey* holds the surroundings of n units,
and where each of their k named subgoals leads. The subgoals are the eight directions, and then the
landmarks: the goal, any waypoints, and the enemies. The team's *target* is its next waypoint, or
the goal if no waypoint is left. The *memory* holds where each unit has stood and been sent.

The shipped adapter was trained on the exact text of the compact prompt, and each ``template`` is
part of a run's fingerprint.
"""

from dataclasses import dataclass

import numpy as np

from hierwrap.core.replies import read_option
from hierwrap.core.scene import Scene, Situation, Situations
from hierwrap.core.subgoals import Plan
from hierwrap.envs.spatial.survey import N_DIRECTIONS, Position, Survey, as_spatial
from hierwrap.envs.spatial.translators import DetailedTranslator
from hierwrap.envs.starcraft.courses import ARRIVAL_RADIUS
from hierwrap.envs.starcraft.field import Field
from hierwrap.envs.starcraft.scene import GOAL, GOAL_COLUMN, OTHER_WAYPOINT, WAYPOINT
from hierwrap.envs.starcraft.shortest_paths import overview_of

SHORTLIST_LENGTH = 5

_ATTACK_TIER, _WAYPOINT_TIER, _MOVE_TIER = range(3)


class RankedSurvey(Survey):
    """A survey that also ranks the subgoals, and counts what the memory knows of each.

    Attacks come first, nearest enemy first. Then come waypoints, by their distance to the goal, and
    then moves, by the distance that they leave to the current target. L2M2 (Geng et al., 2025)
    calls that the predicted distance.

    Attributes:
        first_attack: The index of the first attack among the k subgoals.
        to_target: ``[n, k]``: the distance to the team's current target after each subgoal. It
            follows the shortest path if the planner has a map, and a straight line otherwise.
        to_goal: ``[n, k]``: the straight-line distance to the goal after each subgoal.
        order: ``[n, k]``: the indices of the subgoals, best first and unavailable last.
        repeats: ``[n, k]``: how often a subgoal's endpoint was visited, plus how often the subgoal
            was tried from here and failed.
    """

    def __init__(self, field: Field, scene: Scene, worlds: np.ndarray, agents: np.ndarray) -> None:
        super().__init__(scene, worlds, agents)
        self.first_attack = len(self.names) - field.n_enemies
        self.to_target = field.distances_to_target(worlds, self.endpoints)
        self.to_goal = self.predicted_distances(self.goals)
        self.order = self._rank()
        self.repeats = self._count_repeats(field, worlds, agents)

    def shortlist(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the five best subgoals' indices, and a mask of the old ones. Both are ``[n, 5]``.

        A subgoal is old if it has more repeats than another on the list. Past the last available
        subgoal, the index is -1.
        """
        rows = np.arange(len(self.order))[:, None]
        best = self.order[:, :SHORTLIST_LENGTH]
        is_available = self.available[rows, best]
        repeats = np.where(is_available, self.repeats[rows, best], np.inf)
        is_old = repeats > repeats.min(axis=1, keepdims=True)
        return np.where(is_available, best, -1), is_old

    def _rank(self) -> np.ndarray:
        """Return ``order``: the subgoals sorted by availability, then tier, then distance."""
        tiers = np.full(self.to_target.shape, _MOVE_TIER)
        distances = self.to_target.copy()

        waypoints = slice(GOAL_COLUMN + 1, self.first_attack)
        tiers[:, waypoints] = _WAYPOINT_TIER
        distances[:, waypoints] = self.to_goal[:, waypoints]

        attacks = slice(self.first_attack, None)
        tiers[:, attacks] = _ATTACK_TIER
        # self.distances has columns only for the landmarks, which follow the directions.
        distances[:, attacks] = self.distances[:, self.first_attack - N_DIRECTIONS :]
        return np.lexsort((distances, tiers, ~self.available))  # the last key counts most

    def _count_repeats(self, field: Field, worlds: np.ndarray, agents: np.ndarray) -> np.ndarray:
        if field.memory is None:
            return np.zeros(self.to_target.shape, int)
        repeats = field.memory.count_failures(worlds, agents, self.positions, self.endpoints)
        # field.explored is the map that the units uncover as they move, under explored_map=True.
        # With such a map the best path often leads back, so visits do not count against it.
        if field.explored is None:
            moves = self.endpoints[:, :N_DIRECTIONS]
            repeats[:, :N_DIRECTIONS] += field.memory.count_visits(worlds, agents, moves)
        # Waiting at a landmark for the team, or standing in a fight, is no failure.
        is_at_landmark = self.distances <= ARRIVAL_RADIUS
        repeats[:, N_DIRECTIONS:][is_at_landmark] = 0
        repeats[:, self.first_attack :] = 0
        return repeats


@dataclass
class FirstNewRule:
    """Chooses the best subgoal that is not old. Without a memory, that is the greedy rule."""

    field: Field
    source = "rule"

    def plan(self, situations: Situations) -> list[Plan]:
        survey = RankedSurvey(self.field, situations.scene, situations.worlds, situations.agents)
        indices, is_old = survey.shortlist()
        first_new = is_old.argmin(axis=1)
        chosen = indices[np.arange(len(indices)), first_new]
        return [survey.names[index] for index in chosen.tolist()]


class FieldTranslator(DetailedTranslator):
    """Gives the position, obstacles, available subgoals and the distance after each, as numbers.

    The base class makes the prompt from ``describe`` followed by ``question``. It also lists the
    available subgoals, and reads the reply.
    """

    template = (
        "Position: {position}. The target is at {target}, {distance:.1f} away.\n"
        "Obstacles: {blocked}.\n"
        "Available subgoals:\n{options}"
    )
    question = "Which subgoal is best? Answer with its name."

    def __init__(self, field: Field) -> None:
        self.field = field

    def describe(self, situation: Situation) -> str:
        survey = self._survey(situation)
        position = survey.positions[0]
        target = self.field.targets[situation.world]
        options = [
            self._describe_option(survey, situation.world, index)
            for index in np.flatnonzero(survey.available[0]).tolist()
        ]
        # A subclass replaces self.template, and still describes the facts with this one.
        facts = FieldTranslator.template.format(
            position=Position(*position),
            target=Position(*target),
            distance=np.linalg.norm(target - position),
            blocked=", ".join(survey.blocked_directions(0)) or "none",
            options="\n".join(options),
        )
        if not self.field.settings.coarse_map:
            return facts
        overview = overview_of(self.field.grids.terrain(situation.world))
        drawing = overview.text({"T": target, "U": position})
        return f"Map, with north up (U you, T target, # blocked):\n{drawing}\n{facts}"

    def _describe_option(self, survey: RankedSurvey, world: int, index: int) -> str:
        """Return the line of the prompt about the subgoal with this index."""
        name = survey.names[index]
        if index >= survey.first_attack:
            distance = survey.distances[0, index - N_DIRECTIONS]
            health = self.field.enemy_health[world, index - survey.first_attack]
            line = f"- {name}: {distance:.1f} away, health {health:.0%}"
        elif name in (WAYPOINT, OTHER_WAYPOINT):
            distance = survey.distances[0, index - N_DIRECTIONS]
            line = f"- {name}: {distance:.1f} away, then {survey.to_goal[0, index]:.1f} to the goal"
        else:
            line = f"- {name}: then {survey.to_target[0, index]:.1f} to the target"

        repeats = survey.repeats[0, index]
        if repeats:
            line += f"; visits and failed tries: {repeats}"
        return line

    def _survey(self, situation: Situation) -> RankedSurvey:
        worlds = np.array([situation.world])
        agents = np.array([situation.agent])
        return RankedSurvey(self.field, situation.scene, worlds, agents)


class CompactFieldTranslator(FieldTranslator):
    """Lists the five best subgoals in order, each as old or new to the memory.

    An example is "Nearest first: east old, northeast new, ... Where to?" The order stands in for
    the distances. A small model cannot compare numbers, and prompts with numbers seldom recur, so
    their answers could not be reused from a cache.
    """

    template = "Nearest first: {ways}. Where to?"

    def prompt(self, situation: Situation) -> str:
        entries = []
        for name, is_old in self._shortlist(situation).items():
            entries.append(f"{name} old" if is_old else f"{name} new")
        return self.template.format(ways=", ".join(entries))

    def choices(self, situation: Situation) -> list[str]:
        # Sorted by name, so that a model which merely takes the first option gains nothing.
        return sorted(self._shortlist(situation))

    def read(self, reply: str, situation: Situation) -> str:
        listed = self.choices(situation)
        names = as_spatial(situation.scene).subgoal_names
        # The goal is left out, because in "north, toward the goal" it is no second answer.
        unlisted = [name for name in names if name not in listed and name != GOAL]
        return read_option(reply, listed, unlisted)

    def keys(self, situations: Situations) -> np.ndarray:
        """Return ``[n]``: integers that are equal only where the prompts are, without writing any.

        A key has one digit for each entry of the shortlist. The digit encodes the entry's subgoal,
        and whether that subgoal is old.
        """
        survey = RankedSurvey(self.field, situations.scene, situations.worlds, situations.agents)
        indices, is_old = survey.shortlist()
        digits = 2 * (indices + 1) + is_old  # adding 1 turns the index -1 into 0
        base = 2 * (len(survey.names) + 1)
        place_values = base ** np.arange(SHORTLIST_LENGTH)
        return digits @ place_values

    def _shortlist(self, situation: Situation) -> dict[str, bool]:
        """Return the names on an agent's shortlist, best first, and whether each is old."""
        survey = self._survey(situation)
        indices, is_old = survey.shortlist()
        entries = zip(indices[0].tolist(), is_old[0].tolist(), strict=True)
        return {survey.names[index]: old for index, old in entries if index >= 0}
