"""The scene of a plane, and what an agent can tell about its surroundings in it.

A *scene* is the state of all worlds at one step. A ``Survey`` is the environmental state of L2M2
(Geng et al., 2025, equation 1), a method in which a language model gives subgoals to a team.
Translators write prompts from a survey, and rules choose from it.

In shapes, ``n`` is the number of agents that are asked about, from any worlds, and ``k`` is the
number of named subgoals: the eight compass directions, and then the scene's landmarks.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from hierwrap.core.scene import Scene, Situation, Situations

DIRECTIONS = ("east", "northeast", "north", "northwest", "west", "southwest", "south", "southeast")
N_DIRECTIONS = len(DIRECTIONS)

_ANGLES = np.arange(N_DIRECTIONS) * np.pi / 4
HEADINGS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=-1).astype(np.float32)
"""``[8, 2]``: the unit vector of each direction."""

SAMPLES_PER_LINE = 16


class Position(NamedTuple):
    """A subgoal at any point of the plane."""

    x: float
    y: float

    def __str__(self) -> str:
        return f"({self.x:.2f}, {self.y:.2f})"


class Obstacles(Protocol):
    """What blocks the agents of a batch of worlds."""

    def is_clear(self, worlds: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return ``[n, k]``: whether the straight line from each start to each end is free.

        Args:
            worlds: ``[n]``: the world of each start.
            starts: ``[n, 2]``.
            ends: ``[n, k, 2]``.
        """


@dataclass
class SpatialScene(Scene):
    """A scene that also says where everything is. Points are numpy's float32."""

    positions: np.ndarray
    """``[worlds, agents, 2]``: where each agent is."""
    landmarks: dict[str, np.ndarray]
    """The points that agents can see, each ``[worlds, agents, 2]``. The first is the goal."""
    stride: float
    """The distance from an agent to a subgoal that names a direction."""
    obstacles: Obstacles
    regions: tuple[str, ...] = ("",)
    """Words for the parts of the map, such as "south of the wall"."""

    @property
    def subgoal_names(self) -> tuple[str, ...]:
        return (*DIRECTIONS, *self.landmarks)

    def region_of(self, worlds: np.ndarray, agents: np.ndarray) -> np.ndarray:
        """Return ``[n]``: the index in ``regions`` of where each agent is."""
        return np.zeros(len(worlds), int)

    def endpoints(
        self, worlds: np.ndarray, agents: np.ndarray, positions: np.ndarray
    ) -> np.ndarray:
        """Return ``[n, k, 2]``: where each named subgoal leads agents at ``[n, 2]`` positions."""
        endpoints = positions[:, None].repeat(N_DIRECTIONS + len(self.landmarks), axis=1)
        endpoints[:, :N_DIRECTIONS] += self.stride * HEADINGS
        for column, points in enumerate(self.landmarks.values(), start=N_DIRECTIONS):
            endpoints[:, column] = gather(points, worlds, agents)
        return endpoints

    def availability(
        self, worlds: np.ndarray, positions: np.ndarray, endpoints: np.ndarray
    ) -> np.ndarray:
        """Return ``[n, k]``: which subgoals may be chosen.

        The line to a subgoal must be free, and a landmark must also be within a stride.
        """
        available = self.obstacles.is_clear(worlds, positions, endpoints)
        to_landmarks = endpoints[:, N_DIRECTIONS:] - positions[:, None]
        available[:, N_DIRECTIONS:] &= length_of(to_landmarks) <= self.stride
        return available

    def planner_features(self, situations: Situations) -> tuple[np.ndarray, np.ndarray]:
        """Return the observation of a high-level policy, and its action mask.

        Returns:
            ``[n, features]`` in [0, 1]: the mask, the region (one-hot), and the bearing (one-hot)
            and squashed distance of each landmark. Then the mask alone, ``[n, k]``.
        """
        survey = Survey(self, situations.worlds, situations.agents)
        regions = np.eye(len(self.regions))[survey.regions]
        bearings = np.eye(N_DIRECTIONS)[survey.bearings].reshape(len(situations), -1)
        # A distance is squashed into [0, 1), so that four strides become one half.
        distances = survey.distances / (survey.distances + 4 * self.stride)
        parts = [survey.available, regions, bearings, distances]
        return np.concatenate(parts, axis=1, dtype=np.float32), survey.available

    def stay(self, world: int, agent: int) -> Position:
        """Return the subgoal of staying in place."""
        x, y = self.positions[world, agent].tolist()
        return Position(x, y)


class Survey:
    """The surroundings of n agents, which are given by their world and agent indices.

    Attributes:
        names: The k named subgoals.
        positions: ``[n, 2]``: where each agent is.
        regions: ``[n]``: the index of its region in the scene's ``regions``.
        endpoints: ``[n, k, 2]``: where each subgoal leads.
        available: ``[n, k]``: which subgoals may be chosen.
        landmarks: ``[n, k - 8, 2]``: where each landmark is.
        distances: ``[n, k - 8]``: how far away each landmark is.
        bearings: ``[n, k - 8]``: the index in ``DIRECTIONS`` that points at each landmark.
    """

    def __init__(self, scene: Scene, worlds: np.ndarray, agents: np.ndarray) -> None:
        self.scene = as_spatial(scene)
        self.names = self.scene.subgoal_names
        self.positions = gather(self.scene.positions, worlds, agents)
        self.regions = self.scene.region_of(worlds, agents)
        self.endpoints = self.scene.endpoints(worlds, agents, self.positions)
        self.available = self.scene.availability(worlds, self.positions, self.endpoints)

        self.landmarks = self.endpoints[:, N_DIRECTIONS:]
        to_landmarks = self.landmarks - self.positions[:, None]
        self.distances = length_of(to_landmarks)
        self.bearings = nearest_direction(to_landmarks)

    @classmethod
    def of(cls, situation: Situation) -> Self:
        """Return the survey of one agent, whose row is 0."""
        return cls(situation.scene, np.array([situation.world]), np.array([situation.agent]))

    @property
    def goals(self) -> np.ndarray:
        """``[n, 2]``: where each agent's goal is."""
        return self.landmarks[:, 0]

    def predicted_distances(self, destinations: np.ndarray) -> np.ndarray:
        """Return ``[n, k]``: how far ``[n, 2]`` destinations would be after each subgoal."""
        return np.linalg.norm(self.endpoints - destinations[:, None], axis=-1)

    def available_names(self, row: int) -> list[str]:
        """Return the subgoals that one agent may choose."""
        return [self.names[index] for index in np.flatnonzero(self.available[row])]

    def blocked_directions(self, row: int) -> list[str]:
        """Return the directions that one agent may not choose."""
        is_blocked = ~self.available[row, :N_DIRECTIONS]
        return [DIRECTIONS[index] for index in np.flatnonzero(is_blocked)]


def as_spatial(scene: Scene) -> SpatialScene:
    """Narrow the type of a scene that is known to be on a plane."""
    assert isinstance(scene, SpatialScene)
    return scene


def gather(points: np.ndarray, worlds: np.ndarray, agents: np.ndarray) -> np.ndarray:
    """Return ``points[worlds, agents]``, ``[n, 2]``, several times as fast as indexing does."""
    flat_indices = worlds * points.shape[1] + agents
    return points.reshape(-1, 2).take(flat_indices, axis=0)


def length_of(offsets: np.ndarray) -> np.ndarray:
    """Return ``[...]``: the Euclidean length of each of the ``[..., 2]`` offsets.

    >>> length_of(np.array([[3.0, 4.0]]))
    array([5.])
    """
    return np.hypot(offsets[..., 0], offsets[..., 1])


def nearest_direction(offsets: np.ndarray) -> np.ndarray:
    """Return ``[...]``: the index in ``DIRECTIONS`` nearest to each of the ``[..., 2]`` offsets.

    >>> DIRECTIONS[nearest_direction(np.array([-3.0, 2.5]))]
    'northwest'
    """
    angles = np.arctan2(offsets[..., 1], offsets[..., 0])
    eighths_of_a_turn = np.rint(angles * (4 / np.pi)).astype(int)
    return eighths_of_a_turn % N_DIRECTIONS


def sample_lines(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return evenly spaced points on the line from each start to each of its ends.

    Args:
        starts: ``[n, 2]``. They are not among the samples.
        ends: ``[n, k, 2]``.

    Returns:
        ``[n, k, SAMPLES_PER_LINE, 2]``.

    >>> sample_lines(np.zeros((1, 2)), np.array([[[16.0, 0.0]]]))[0, 0, :3, 0]
    array([1., 2., 3.])
    """
    fractions = np.linspace(1 / SAMPLES_PER_LINE, 1, SAMPLES_PER_LINE, dtype=np.float32)
    offsets = ends - starts[:, None]
    return starts[:, None, None] + fractions[:, None] * offsets[:, :, None]
