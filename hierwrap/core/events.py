"""``events=``: subgoals from the counters that an environment already keeps.

Each counter's name is a subgoal, which is reached when the counter rises. An *event* is such a
rise. A counter that falls has been *spent*, as wood is for a table, or undone.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import any_true, true_indices
from hierwrap.core.channels import FunctionChannel, OneHotChannel
from hierwrap.core.errors import InputError, quote, unknown
from hierwrap.core.functions import as_numbers
from hierwrap.core.rewards import FunctionReward
from hierwrap.core.scene import Info, Observation, Scene, Situations
from hierwrap.core.subgoals import Places, Subgoals, places_of

Events = Callable[[Observation, Info], Mapping[str, float]]

MAX_EVENTS = 256


class Counters:
    """Calls a user's ``events`` function, and checks what it returns.

    Attributes:
        names: The names of all agents' counters at the first reset. They are sorted, so that stored
            weights do not depend on the order of a dict.

    >>> counters = Counters(lambda obs, info: {"wood": obs, "axe": 0})
    >>> scene = Scene.from_views([[(3, {})]])
    >>> counters.read(scene, places_of(scene.present)), counters.names
    (array([[0., 3.]]), ['axe', 'wood'])
    """

    def __init__(self, function: Events) -> None:
        self._function = function
        self.names: list[str] = []
        self._columns: dict[str, int] = {}

    def options(self, obs: Observation, info: Info) -> list[str]:
        """Return the names of one agent's counters, in the user's order."""
        return list(self._call(obs, info))

    def column(self, name: str) -> int:
        """Return the index of a subgoal among the ``names``."""
        if name not in self._columns:
            raise unknown("event", name, self.names)
        return self._columns[name]

    def read(self, scene: Scene, places: Places) -> np.ndarray:
        """Return some agents' counters, ``[agents, names]``. Those that an agent lacks are 0."""
        tables = list(map(self._call, *scene.views(places)))
        if tables and not self.names:
            self._take_names(tables)
        for table in tables:
            if not table.keys() <= self._columns.keys():
                new_name = next(name for name in table if name not in self._columns)
                raise InputError(
                    f"events gave the counter {quote(new_name)}, which it did not give at the "
                    "first reset. Give every counter from the start, with the count 0. In a team, "
                    "the agents of that reset must also name the counters of those who join later."
                )
        counts = [table.get(name, 0) for table in tables for name in self.names]
        numbers = as_numbers("events", counts, wanted="a finite number for each name")
        return numbers.reshape(len(tables), len(self.names))

    def _call(self, obs: Observation, info: Info) -> Mapping[str, float]:
        table = self._function(obs, info)
        if not isinstance(table, Mapping):
            raise InputError(
                f"events gave {quote(table)}. Return a dict of counters, such as {{'wood': 2}}."
            )
        return table

    def _take_names(self, tables: list[Mapping[str, float]]) -> None:
        names = {name for table in tables for name in table}
        for name in names:
            if not isinstance(name, str) or not name.strip():
                raise InputError(f"events named a counter {quote(name)}. Name each with a text.")
        if not 0 < len(names) <= MAX_EVENTS:
            raise InputError(
                f"events gave {len(names)} counters at the first reset, and must give from 1 to "
                f"{MAX_EVENTS}. Give every counter from the start, with the count 0."
            )
        self.names = sorted(names)
        self._columns = {name: column for column, name in enumerate(self.names)}


class EventReward:
    """Rewards each rise of the subgoal's counter by 1, and takes that back if it is undone.

    When a counter falls below a level that was rewarded, the agent loses that reward again. It
    keeps the reward only if the same step reaches its subgoal, as when wood is spent on a table.

    Args:
        counters: The environment's counters.
        shaping: A reward for progress, which is added.

    Attributes:
        rose: Which counters the last step raised, asked for or not: ``[world, agent, names]``.
        fell: Which counters it lowered.
        rewards: The last step's rewards, ``[world, agent]``.
    """

    def __init__(self, counters: Counters, shaping: FunctionReward) -> None:
        self.counters = counters
        self.shaping = shaping
        self._counts = np.zeros((0, 0, 0))
        self._rewarded_levels: dict[int, defaultdict[int, list[tuple[int, float]]]] = {}
        """By world and agent, each rewarded counter's column with the level that it rose to."""

    def begin(self, scene: Scene, worlds: np.ndarray) -> None:
        """Read the first counts in the worlds of a mask, and forget what was rewarded there."""
        self.shaping.begin(scene, worlds)
        places = places_of(scene.present & worlds[:, None])
        counts = self.counters.read(scene, places)
        shape = *scene.present.shape, len(self.counters.names)
        if self._counts.shape != shape:
            self._counts = np.zeros(shape)
        self._counts[worlds] = np.nan  # an agent that joins later has no counts to compare with
        self._counts[places] = counts
        for world in true_indices(worlds):
            self._rewarded_levels[world] = defaultdict(list)

    def assign(self, situations: Situations) -> np.ndarray:
        """Check new subgoals. None of them already holds, as only a later rise reaches it."""
        self.shaping.assign(situations)
        for text in situations.subgoals.texts[situations.places]:
            self.counters.column(text)
        return np.zeros(len(situations), bool)

    def score(self, scene: Scene, subgoals: Subgoals) -> tuple[np.ndarray, np.ndarray]:
        """Return the last step's rewards, and who reached a subgoal, each ``[world, agent]``."""
        places = places_of(scene.present)
        before = self._counts.copy()
        self._counts[places] = self.counters.read(scene, places)
        self.rose = self._counts > before
        self.fell = self._counts < before
        undone = self._take_back(self.fell)

        reached = np.zeros(scene.present.shape, bool)
        for world, agent in np.argwhere(self.rose.any(axis=-1) & subgoals.active).tolist():
            column = self.counters.column(subgoals.texts[world, agent])
            if self.rose[world, agent, column]:
                reached[world, agent] = True
                level = self._counts[world, agent, column]
                self._rewarded_levels[world][agent].append((column, level))
        shaping_rewards, _ = self.shaping.score(scene, subgoals)
        self.rewards = np.where(reached, 1.0, -undone) + shaping_rewards
        return self.rewards, reached

    def forget(self, agents: np.ndarray) -> None:
        """Drop the counts and the rewarded levels of agents that have left, ``[world, agent]``."""
        self._counts[agents] = np.nan
        for world, agent in np.argwhere(agents).tolist():
            self._rewarded_levels[world].pop(agent, None)

    def last_events(self) -> list[tuple[int, int, str]]:
        """Return the world, the agent and the name of each event of the last step."""
        names = self.counters.names
        events = np.argwhere(self.rose).tolist()
        return [(world, agent, names[column]) for world, agent, column in events]

    def _take_back(self, fell: np.ndarray) -> np.ndarray:
        """Drop the rewarded levels that lie above their counters. Return how many, by agent."""
        undone = np.zeros(fell.shape[:2], int)
        if not any_true(fell):
            return undone
        for world, agent in np.argwhere(fell.any(axis=-1)).tolist():
            counts = self._counts[world, agent]
            levels = self._rewarded_levels[world][agent]
            kept = [(column, level) for column, level in levels if level <= counts[column]]
            undone[world, agent] = len(levels) - len(kept)
            self._rewarded_levels[world][agent] = kept
        return undone


class EventChannel(FunctionChannel):
    """Shows the subgoal as a one-hot vector over the counters' sorted names.

    Like any FunctionChannel without a space, it has the Batch reset the worlds once to find it.
    """

    def __init__(self, counters: Counters) -> None:
        self.counters = counters
        self._space: gym.Space | None = None

    def infer_space(self, situations: Situations) -> None:
        self.counters.read(situations.scene, situations.places)
        self._one_hot = OneHotChannel(self.counters.names)
        self._space = self._one_hot.space

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, np.ndarray]:
        return self._one_hot.encode(scene, subgoals)
