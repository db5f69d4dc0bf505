"""What the parts of a Hierarchy are shown.

A ``Scene`` has the observations and infos of all agents in all worlds. A ``Situation`` is one agent
that needs a subgoal, and ``Situations`` is the batch of them that a planner gets. A *view* is one
agent's ``(obs, info)``.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias, overload

import numpy as np

from hierwrap.core.arrays import Array, Tree, map_tree, namespace, pick
from hierwrap.core.subgoals import Attempt, Places, Subgoal, Subgoals

Observation: TypeAlias = Any
"""One agent's observation, as the flat environment gave it."""

Info: TypeAlias = dict[str, Any]

View: TypeAlias = tuple[Observation, Info]
"""One agent's observation and info."""


@dataclass
class Scene:
    """The observations and infos of the flat environment, for every agent in every world.

    Attributes:
        obs: Nested arrays, ``[world, agent, ...]``, or one array of Python objects.
        info: The infos, in either of the two forms that ``obs`` may have.
        present: The mask of the agents that have an observation, ``[world, agent]``.

    >>> scene = Scene.from_views([[("a door", {"keys": 1}), None]])
    >>> scene.view(0, 0), scene.present
    (('a door', {'keys': 1}), array([[ True, False]]))
    """

    obs: Tree
    info: Tree
    present: np.ndarray

    @classmethod
    def from_views(cls, views: Sequence[Sequence[View | None]]) -> Self:
        """Return the scene of a list of views for each world. ``None`` is an absent agent."""
        shape = len(views), len(views[0])
        scene = cls(np.empty(shape, object), np.empty(shape, object), np.zeros(shape, bool))
        for world, world_views in enumerate(views):
            for agent, view in enumerate(world_views):
                if view is not None:
                    scene.obs[world, agent], scene.info[world, agent] = view
                    scene.present[world, agent] = True
        return scene

    @classmethod
    def from_batch(cls, obs: Tree, info: Tree, shape: tuple[int, int]) -> Self:
        """Return the scene of batched arrays. An info shaped ``[worlds]`` goes to every agent.

        ``shape`` holds the numbers of worlds and of agents. All agents are present.
        """

        def for_each_agent(leaf: Array) -> Array:
            if leaf.ndim != 1:
                return leaf
            return namespace(leaf).broadcast_to(leaf[:, None], shape)

        return cls(obs, map_tree(for_each_agent, info), np.ones(shape, bool))

    def view(self, world: int, agent: int) -> View:
        """Return one agent's observation and info."""
        return pick(self.obs, world, agent), pick(self.info, world, agent)

    def views(self, places: Places) -> tuple[list[Observation], list[Info]]:
        """Return a list of some agents' observations, and a list of their infos."""
        return _rows(self.obs, places), _rows(self.info, places)


def _rows(tree: Tree, places: Places) -> list[Any]:
    """Return each listed agent's part of a tree whose leaves are ``[world, agent, ...]``."""
    if isinstance(tree, (dict, tuple)):
        return [pick(tree, *place) for place in zip(*places, strict=True)]
    rows = tree[places]
    return rows.tolist() if rows.dtype == object else list(rows)


class Generators(dict[int, np.random.Generator]):
    """Each world's random generator. A generator is slow to make, so it is made at first use."""

    def __init__(self) -> None:
        self._seeds: dict[int, list[int]] = {}

    def seed(self, world: int, seed: int) -> None:
        """Restart a world's generator from the seed of its reset."""
        self._seeds[world] = [seed, 1]  # the 1 keeps this stream apart from the environment's
        self.pop(world, None)

    def __missing__(self, world: int) -> np.random.Generator:
        self[world] = np.random.default_rng(self._seeds.get(world))
        return self[world]


@dataclass(frozen=True)
class Situation:
    """One agent that needs a subgoal.

    Attributes:
        scene: What all agents observe.
        world: The index of the agent's world.
        agent: The index of the agent in its world.
        name: The agent's id in its environment.
        history: The agent's subgoals in this episode, oldest first, and how each ended.
        rng: The world's random generator, seeded by ``reset``.
        subgoals: The subgoals of all agents.
        memo: Where a translator keeps what it worked out for the prompt, to read the reply with.
    """

    scene: Scene
    world: int
    agent: int
    name: Hashable
    history: Sequence[Attempt]
    rng: np.random.Generator
    subgoals: Subgoals | None = None
    memo: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def obs(self) -> Observation:
        """The agent's observation, without a subgoal."""
        return pick(self.scene.obs, self.world, self.agent)

    @property
    def info(self) -> Info:
        """The agent's info, as the flat environment gave it."""
        return pick(self.scene.info, self.world, self.agent)

    @property
    def previous(self) -> Subgoal | None:
        """The agent's last subgoal in this episode, if it has had one."""
        return self.history[-1].subgoal if self.history else None

    @property
    def subgoal(self) -> Subgoal | None:
        """The subgoal that the agent holds, or ``None`` while it waits for one."""
        if self.subgoals is None or not self.subgoals.active[self.world, self.agent]:
            return None
        return self.subgoals.items[self.world, self.agent]

    @property
    def teammates(self) -> list["Situation"]:
        """The other agents that are present in the same world."""
        assert self.subgoals is not None
        present = np.flatnonzero(self.scene.present[self.world])
        agents = present[present != self.agent]
        worlds = np.full_like(agents, self.world)
        return list(Situations(self.scene, worlds, agents, self.subgoals, {self.world: self.rng}))


@dataclass(frozen=True)
class Situations(Sequence[Situation]):
    """A batch of situations. Index it with a number for one, or with a mask or list for several.

    Each ``Situation`` is built on demand, so a vectorised planner can read the arrays instead.

    Attributes:
        scene: What all agents observe.
        worlds: The index of each situation's world, ``[situation]``.
        agents: The index of each situation's agent, ``[situation]``.
        subgoals: The subgoals of all agents.
        rngs: Each world's random generator.
    """

    scene: Scene
    worlds: np.ndarray
    agents: np.ndarray
    subgoals: Subgoals
    rngs: Mapping[int, np.random.Generator]

    @property
    def places(self) -> Places:
        """The index that picks these agents from a ``[world, agent, ...]`` array."""
        return self.worlds, self.agents

    def __len__(self) -> int:
        return len(self.worlds)

    @overload
    def __getitem__(self, index: int) -> Situation: ...

    @overload
    def __getitem__(self, index: slice | list[int] | np.ndarray) -> "Situations": ...

    def __getitem__(self, index: int | slice | list[int] | np.ndarray) -> "Situation | Situations":
        worlds = self.worlds[index]
        agents = self.agents[index]
        if isinstance(index, (slice, list, np.ndarray)):
            return Situations(self.scene, worlds, agents, self.subgoals, self.rngs)
        return self._situation(int(worlds), int(agents))

    def __iter__(self) -> Iterator[Situation]:
        return map(self._situation, self.worlds.tolist(), self.agents.tolist())

    def _situation(self, world: int, agent: int) -> Situation:
        name = self.subgoals.names[agent]
        history = self.subgoals.history(world, agent)
        return Situation(self.scene, world, agent, name, history, self.rngs[world], self.subgoals)
