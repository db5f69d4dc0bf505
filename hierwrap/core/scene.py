"""What the parts of a hierarchy are shown: all worlds at once, or one agent at a time."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, overload

import numpy as np

from hierwrap.core.arrays import Array, Tree, map_tree, namespace, pick
from hierwrap.core.subgoals import Attempt, Places, Subgoal, Subgoals

View = tuple[Any, dict[str, Any]]
"""One agent's observation and info, as the flat environment gave them."""


@dataclass
class Scene:
    """The flat observations and infos of every agent, indexed ``[world, agent]``."""

    obs: Tree
    info: Tree
    present: np.ndarray

    @classmethod
    def from_views(cls, views: Sequence[Sequence[View | None]]) -> Self:
        """Gather views, world by world. ``None`` stands for an absent agent."""
        shape = len(views), len(views[0])
        scene = cls(np.empty(shape, object), np.empty(shape, object), np.zeros(shape, bool))
        for world, row in enumerate(views):
            for agent, view in enumerate(row):
                if view is not None:
                    scene.obs[world, agent], scene.info[world, agent] = view
                    scene.present[world, agent] = True
        return scene

    @classmethod
    def from_batch(cls, obs: Tree, info: Tree, shape: tuple[int, int]) -> Self:
        """Take batched arrays. An info value that a world's agents share is repeated for each."""

        def spread(leaf: Array) -> Array:
            return namespace(leaf).broadcast_to(leaf[:, None], shape) if leaf.ndim == 1 else leaf

        return cls(obs, map_tree(spread, info), np.ones(shape, bool))

    def view(self, world: int, agent: int) -> View:
        return pick(self.obs, world, agent), pick(self.info, world, agent)

    def views(self, places: Places) -> tuple[list[Any], list[dict[str, Any]]]:
        """Return the observations of some agents, and their infos."""
        return _rows(self.obs, places), _rows(self.info, places)


def _rows(tree: Tree, places: Places) -> list[Any]:
    if isinstance(tree, dict | tuple):
        return [pick(tree, *place) for place in zip(*places, strict=True)]
    return rows.tolist() if (rows := tree[places]).dtype == object else list(rows)


class Generators(dict[int, np.random.Generator]):
    """Each world's random generator. Making one is slow, so that waits for its first use."""

    def __init__(self) -> None:
        self._seeds: dict[int, list[int]] = {}

    def seed(self, world: int, seed: int) -> None:
        self._seeds[world] = [seed, 1]  # the 1 keeps this stream apart from the environment's own
        self.pop(world, None)

    def __missing__(self, world: int) -> np.random.Generator:
        return self.setdefault(world, np.random.default_rng(self._seeds.get(world)))


@dataclass(frozen=True)
class Situation:
    """One agent that needs a subgoal."""

    scene: Scene
    world: int
    agent: int
    name: Hashable
    """The agent's id in its environment."""
    history: Sequence[Attempt]
    """The agent's subgoals in this episode, oldest first, and how each ended."""
    rng: np.random.Generator
    """The world's generator, seeded by ``reset``."""
    subgoals: Subgoals | None = None
    memo: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)
    """What a translator has worked out for it, to use again when it reads the reply."""

    @property
    def obs(self) -> Any:
        return pick(self.scene.obs, self.world, self.agent)

    @property
    def info(self) -> dict[str, Any]:
        return pick(self.scene.info, self.world, self.agent)

    @property
    def previous(self) -> Subgoal | None:
        return self.history[-1].subgoal if self.history else None

    @property
    def subgoal(self) -> Subgoal | None:
        """The subgoal that the agent holds now; ``None`` while it waits for one."""
        place, subgoals = (self.world, self.agent), self.subgoals
        return subgoals.items[place] if subgoals and subgoals.active[place] else None

    @property
    def teammates(self) -> list["Situation"]:
        """The other agents that are present in its world."""
        assert self.subgoals is not None
        agents = np.flatnonzero(self.scene.present[self.world])
        worlds, rngs = np.full_like(agents, self.world), {self.world: self.rng}
        return list(
            Situations(self.scene, worlds, agents, self.subgoals, rngs)[agents != self.agent]
        )


@dataclass(frozen=True)
class Situations(Sequence[Situation]):
    """A batch of situations. A vectorised planner reads the index arrays and builds none."""

    scene: Scene
    worlds: np.ndarray
    agents: np.ndarray
    subgoals: Subgoals
    rngs: Mapping[int, np.random.Generator]

    @property
    def places(self) -> Places:
        return self.worlds, self.agents

    def __len__(self) -> int:
        return len(self.worlds)

    @overload
    def __getitem__(self, index: int) -> Situation: ...

    @overload
    def __getitem__(self, index: slice | list[int] | np.ndarray) -> "Situations": ...

    def __getitem__(self, index: Any) -> "Situation | Situations":
        if isinstance(index, slice | list | np.ndarray):
            worlds, agents = self.worlds[index], self.agents[index]
            return Situations(self.scene, worlds, agents, self.subgoals, self.rngs)
        return self._situation(int(self.worlds[index]), int(self.agents[index]))

    def __iter__(self) -> Iterator[Situation]:
        return map(self._situation, self.worlds.tolist(), self.agents.tolist())

    def _situation(self, world: int, agent: int) -> Situation:
        name, history = self.subgoals.names[agent], self.subgoals.history(world, agent)
        return Situation(self.scene, world, agent, name, history, self.rngs[world], self.subgoals)
