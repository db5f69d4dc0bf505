"""The interface of a flat batched environment, which a Batch steps, and its optional abilities.

Each optional ability is a Protocol, for which ``implements`` tests an environment. A *Scene* holds
all agents' observations and infos, in the form that the parts of a hierarchy read.
"""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from hierwrap.core.abilities import implements
from hierwrap.core.arrays import Array, Tree
from hierwrap.core.scene import Info, Scene
from hierwrap.core.subgoals import Subgoals


class Worlds(Protocol):
    """A flat batched environment, in numpy or torch. It never resets a world by itself.

    The spaces are one agent's. Observations and actions are ``[worlds, agents, ...]``, rewards are
    ``[worlds, agents]``, ``terminated`` and ``truncated`` are ``[worlds]``, and each value in an
    info is ``[worlds]`` or ``[worlds, agents, ...]``.

    These members are optional:

    - ``state()`` and ``state_space``: the global state, for a centralised critic or a mixer.
    - ``scene(obs, info)``: a Scene, for parts that need more than the observations.
    - ``draw(world, subgoals)`` or ``render()``, and ``close()``.
    - ``playing``: the mask of the agents that will act again.
    - A keyword ``worlds`` of ``step``: the mask of the worlds to move.
    - A keyword ``options`` of ``reset``: a list with each world's options.
    """

    num_envs: int
    agents: Sequence[Hashable]
    observation_space: gym.Space
    action_space: gym.Space

    def reset(self, worlds: np.ndarray, seed: int | None) -> tuple[Tree, Info]:
        """Reset the worlds in a mask, world ``i`` with ``seed + i``, and observe all worlds."""

    def step(self, actions: Array) -> tuple[Tree, Array, Array, Array, Info]:
        """Return observations, rewards, terminated, truncated and info."""


class HasScene(Protocol):
    """Worlds that show the parts of a hierarchy more than the observations and infos."""

    def scene(self, obs: Tree, info: Info) -> Scene: ...


class HasPlaying(Protocol):
    """Worlds whose agents can leave before an episode ends."""

    playing: np.ndarray
    """The mask of the agents that will act again, ``[world, agent]``."""


class HasDeclared(Protocol):
    """Worlds whose executors can say that a subgoal is done."""

    declared: np.ndarray
    """The mask of the agents that said so in the last step, ``[world, agent]``."""


class HasStateSpace(Protocol):
    """An environment with a global ``state()``."""

    state_space: gym.Space


class HasArrayTemplate(Protocol):
    """Worlds that choose the library and the device of all the numbers that a wrapper returns."""

    template: Array
    """Any array of that library, numpy or torch, on that device. Its values are not read."""


class HasMetadata(Protocol):
    metadata: dict[str, Any]


class HasRenderMode(Protocol):
    render_mode: str


class Draws(Protocol):
    """Worlds that can show the subgoals in a picture of one world."""

    def draw(self, world: int, subgoals: Subgoals) -> Any: ...


class Closes(Protocol):
    def close(self) -> None: ...


def metadata_of(env: object) -> dict[str, Any]:
    """Return an environment's ``metadata``. If it has none, the result lists no render modes."""
    return env.metadata if implements(env, HasMetadata) else {"render_modes": []}


def render_mode_of(env: object) -> str | None:
    """Return an environment's ``render_mode``, if it has one."""
    return env.render_mode if implements(env, HasRenderMode) else None
