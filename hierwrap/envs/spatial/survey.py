"""What an agent can tell about its surroundings: L2M2's environmental state (its equation 1)."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hierwrap.core.scene import Scene, Situations

DIRECTIONS = ("east", "northeast", "north", "northwest", "west", "southwest", "south", "southeast")
_ANGLES = np.arange(8) * np.pi / 4
HEADINGS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=-1).astype(np.float32)
SAMPLES = 16


class Position(NamedTuple):
    """A subgoal at any point of the plane."""

    x: float
    y: float

    def __str__(self) -> str:
        return f"({self.x:.2f}, {self.y:.2f})"


class Ground(Protocol):
    def is_clear(self, worlds: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return ``[n, k]``: whether nothing lies between each start and each of its k ends."""


@dataclass
class SpatialScene(Scene):
    """A scene on a plane. Points are ``[world, agent, 2]``, as numpy's float32."""

    positions: np.ndarray
    landmarks: dict[str, np.ndarray]
    """The points that agents can see, by name. The first is the goal."""
    stride: float
    """How far away a subgoal lies."""
    ground: Ground
    regions: tuple[str, ...] = ("",)
    """Words for the parts of the map, such as "south of the wall"."""

    def region_of(self, worlds: np.ndarray, agents: np.ndarray) -> np.ndarray:
        """Return the index in ``regions`` of where each agent is."""
        return np.zeros(len(worlds), int)

    @property
    def subgoal_names(self) -> tuple[str, ...]:
        return (*DIRECTIONS, *self.landmarks)

    def reach(self, worlds: np.ndarray, agents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where agents are, ``[n, 2]``, and where each named subgoal lies, ``[n, k, 2]``."""
        here = gather(self.positions, worlds, agents)
        ends = here[:, None].repeat(8 + len(self.landmarks), axis=1)
        ends[:, :8] += self.stride * HEADINGS
        for index, points in enumerate(self.landmarks.values(), 8):
            ends[:, index] = gather(points, worlds, agents)
        return here, ends

    def availability(self, worlds: np.ndarray, here: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return ``[n, k]``: the subgoals with a clear way, and for a landmark within a stride."""
        available = self.ground.is_clear(worlds, here, ends)
        offsets = ends[:, 8:] - here[:, None]
        available[:, 8:] &= np.hypot(offsets[..., 0], offsets[..., 1]) <= self.stride
        return available

    def planner_features(self, situations: Situations) -> tuple[np.ndarray, np.ndarray]:
        """Return ``[n, f]`` in [0, 1] (the mask, region, bearings, distances), and the mask."""
        seen = Survey(self, *situations.places)
        parts = (
            seen.available,
            np.eye(len(self.regions))[seen.regions],
            np.eye(8)[seen.bearings].reshape(len(seen.bearings), -1),
            seen.distances / (seen.distances + 4 * self.stride),
        )
        return np.concatenate(parts, axis=1, dtype=np.float32), seen.available

    def stay(self, world: int, agent: int) -> Position:
        return Position(*self.positions[world, agent].tolist())


class Survey:
    """The surroundings of n agents. The k subgoals are the eight directions, then the landmarks."""

    def __init__(self, scene: Scene, worlds: np.ndarray, agents: np.ndarray) -> None:
        scene = as_spatial(scene)
        self.scene, self.names = scene, scene.subgoal_names
        self.positions, self.ends = scene.reach(worlds, agents)
        self.regions = scene.region_of(worlds, agents)
        self.landmarks = self.ends[:, 8:]
        offsets = self.landmarks - self.positions[:, None]
        self.distances = np.hypot(offsets[..., 0], offsets[..., 1])
        self.bearings = nearest_direction(offsets)
        self.available = scene.availability(worlds, self.positions, self.ends)

    def predicted_distances(self, aims: np.ndarray) -> np.ndarray:
        """Return ``[n, k]``: the straight line from the end of each subgoal to each agent's aim."""
        return np.linalg.norm(self.ends - aims[:, None], axis=-1)


def along(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return ``[n, k, SAMPLES, 2]``: points on the line from each start to each of its k ends."""
    shares = np.linspace(1 / SAMPLES, 1, SAMPLES, dtype=np.float32)[:, None]
    return starts[:, None, None] + shares * (ends - starts[:, None])[:, :, None]


def gather(points: np.ndarray, worlds: np.ndarray, agents: np.ndarray) -> np.ndarray:
    """Return ``points[worlds, agents]``, several times as fast as that indexing does."""
    return points.reshape(-1, 2).take(worlds * points.shape[1] + agents, axis=0)


def as_spatial(scene: Scene) -> SpatialScene:
    assert isinstance(scene, SpatialScene)
    return scene


def nearest_direction(offsets: np.ndarray) -> np.ndarray:
    """Return the index in ``DIRECTIONS`` that each offset points in.

    >>> DIRECTIONS[nearest_direction(np.array([-3.0, 2.5]))]
    'northwest'
    """
    return np.rint(np.arctan2(offsets[..., 1], offsets[..., 0]) * (4 / np.pi)).astype(int) % 8
