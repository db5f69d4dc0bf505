"""Whether an episode counts as a success: the one rule behind every success rate."""

from collections.abc import Callable

import numpy as np

from hierwrap.core.arrays import Array, any_true, to_numpy
from hierwrap.core.functions import as_flags
from hierwrap.core.scene import Info, Observation, Scene
from hierwrap.core.subgoals import places_of

Success = Callable[[Observation, Info], bool]

# An elementwise ``is not None``, which takes one array and returns one, of dtype object.
_is_given = np.frompyfunc(lambda value: value is not None, 1, 1)


class SuccessTracker:
    """Keeps each agent's latest success signal, also after the agent has left the episode.

    A team succeeds when every agent that took part in the episode has succeeded.

    Args:
        shape: The numbers of worlds and of agents.
        success: ``(obs, info) -> bool``, which replaces the environment's ``is_success``.

    Attributes:
        has_signal: Whether success is measured at all: ``success`` was given, or the environment
            has reported ``is_success`` in any episode so far.
        succeeded: Each agent's latest signal, ``[world, agent]``.

    >>> tracker = SuccessTracker((1, 2), success=lambda obs, info: obs > 0)
    >>> scene = Scene.from_views([[(1, {}), (0, {})]])  # the (obs, info) of two agents in a world
    >>> tracker.update(scene, worlds=np.ones(1, bool), agents=scene.present, reported=None)
    >>> tracker.succeeded, tracker.teams()
    (array([[ True, False]]), array([False]))
    """

    def __init__(self, shape: tuple[int, int], success: Success | None = None) -> None:
        self._success = success
        self._took_part = np.zeros(shape, bool)
        self.succeeded = np.zeros(shape, bool)
        self.has_signal = success is not None

    def begin(self, worlds: np.ndarray) -> None:
        """Start new episodes in some worlds, given as a boolean mask ``[worlds]``."""
        self._took_part[worlds] = False
        self.succeeded[worlds] = False

    def update(
        self, scene: Scene, worlds: np.ndarray, agents: np.ndarray, reported: Array | None
    ) -> None:
        """Note the signals of one step.

        Args:
            scene: Every agent's observation and info after the step.
            worlds: The mask of the worlds that stepped, ``[worlds]``.
            agents: The mask of the agents that acted in the step, or entered the episode during
                it, ``[worlds, agents]``.
            reported: The environment's ``is_success``, shaped ``[worlds]`` or ``[worlds, agents]``.
                ``None``, for the whole array or for an entry, leaves the earlier signal as it is.
        """
        self._took_part |= agents
        if self._success is not None:
            # Only an agent that is present has an observation to judge.
            places = places_of(agents & scene.present)  # (world indices, agent indices)
            observations, infos = scene.views(places)
            answers = list(map(self._success, observations, infos))
            self.succeeded[places] = as_flags("success", answers)
        elif reported is not None:
            self._read_reported(to_numpy(reported), worlds, agents)

    def teams(self) -> np.ndarray:
        """Return whether each world's team has succeeded, shaped ``[worlds]``."""
        if not any_true(self.succeeded):  # the usual case, at every step of a batch
            return np.zeros(len(self.succeeded), bool)
        has_failed = self._took_part & ~self.succeeded
        return np.logical_and(self._took_part.any(axis=1), ~has_failed.any(axis=1))

    def _read_reported(self, reported: np.ndarray, worlds: np.ndarray, agents: np.ndarray) -> None:
        """Store the environment's ``is_success`` flags. The arguments are as for ``update``."""
        reported = reported.reshape(len(worlds), -1)
        if reported.shape != agents.shape:  # one flag speaks for a team, even for agents that left
            reported = np.broadcast_to(reported, agents.shape)
            agents = self._took_part & worlds[:, None]
        if reported.dtype == object:  # only such an array can hold None
            agents = agents & _is_given(reported).astype(bool)
        flags = reported[agents]
        if flags.dtype != bool:
            flags = as_flags('info["is_success"]', flags.tolist())
        self.succeeded[agents] = flags
        if len(flags) > 0:
            self.has_signal = True
