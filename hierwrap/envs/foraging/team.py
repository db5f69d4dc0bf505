"""The ``lbforaging`` game as a PettingZoo environment, whose infos say what each agent sees.

Agents on a grid collect food. Each agent and each food has a *level*, and a food can be lifted only
if the levels of the agents beside it add up to at least its own.
"""

import string
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import gymnasium as gym
import numpy as np
from lbforaging.foraging import ForagingEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper
from PIL import Image, ImageDraw

import hierwrap

Cell = tuple[int, int]
"""A row and a column."""

PerAgent = dict[str, Any]

_FEATURES_PER_ITEM = 3  # a row, a column and a level
# A plane is a square of cells round an agent, which holds 1 where one kind of thing is.
_N_PLANES = 3
_PLANE_RADIUS = 2
_PLANE_SIDE = 2 * _PLANE_RADIUS + 1
_CELL_PIXELS = 24


class Item(NamedTuple):
    """A food or an agent."""

    cell: Cell
    level: int
    letter: str = ""
    """A food's name in prompts, which it gets when the team first sees it."""

    def __str__(self) -> str:
        return f"food {self.letter}"


class Sight(NamedTuple):
    """An agent, and the foods and teammates that it can see. It is ``info["sight"]``."""

    agent: Item
    foods: tuple[Item, ...]
    teammates: tuple[Item, ...]


def offset(start: Item, end: Item) -> tuple[int, int]:
    """Return how many rows down and columns to the right ``end`` lies from ``start``."""
    return end.cell[0] - start.cell[0], end.cell[1] - start.cell[1]


def distance(start: Item, end: Item) -> int:
    """Return the Manhattan distance between two items.

    >>> distance(Item((0, 0), level=1), Item((2, 3), level=1))
    5
    """
    down, right = offset(start, end)
    return abs(down) + abs(right)


class Foragers(BaseParallelWrapper):
    """An ``lbforaging`` environment with egocentric observations, drawn without a display.

    An episode succeeds, and terminates, when all food is cleared. A time-out is truncated, although
    ``lbforaging`` calls it terminated.
    """

    def __init__(self, env: gym.Env, render_mode: str | None = None) -> None:
        super().__init__(hierwrap.as_team(env))
        self.metadata = {"render_modes": ["rgb_array"]}
        self.render_mode = render_mode
        self._game = cast(ForagingEnv, env.unwrapped)
        self._letters: dict[Cell, str] = {}

        self._n_items = self._game.max_num_food + len(self._game.players)
        self._state_size = _FEATURES_PER_ITEM * self._n_items
        obs_size = self._state_size + _N_PLANES * _PLANE_SIDE**2
        self._observation_space = gym.spaces.Box(-np.inf, np.inf, (obs_size,))
        self.state_space = gym.spaces.Box(0, np.inf, (self._state_size,))

    def observation_space(self, agent: str) -> gym.Space:
        return self._observation_space

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[PerAgent, PerAgent]:
        self._letters = {}
        # lbforaging spawns nothing where a player last stood, so a seed would not fix the layout.
        for player in self._game.players:
            player.position = None
        self.env.reset(seed=seed, options=options)
        return self._observe()

    def step(self, actions: PerAgent) -> tuple[PerAgent, PerAgent, PerAgent, PerAgent, PerAgent]:
        _, rewards, has_ended, _, _ = self.env.step(actions)
        is_cleared = self._is_cleared()
        terminated = dict.fromkeys(has_ended, is_cleared)
        truncated = {agent: ended and not is_cleared for agent, ended in has_ended.items()}
        obs, infos = self._observe()
        return obs, rewards, terminated, truncated, infos

    def state(self) -> np.ndarray:
        """Return the cell and the level of each agent and each remaining food, divided by 10.

        Zeros at the end take the place of the missing foods, so the size never changes.
        """
        items = self._players() + self._foods()
        features = np.ravel([(*item.cell, item.level) for item in items]) / 10
        state = np.zeros(self._state_size, np.float32)
        state[: len(features)] = features
        return state

    def render(self) -> np.ndarray:
        n_rows, n_columns = self._game.field.shape
        picture = Image.new("RGB", (n_columns * _CELL_PIXELS, n_rows * _CELL_PIXELS), "white")
        pen = ImageDraw.Draw(picture)
        for items, colour in [(self._foods(), "salmon"), (self._players(), "skyblue")]:
            for item in items:
                row, column = item.cell
                centre = ((column + 0.5) * _CELL_PIXELS, (row + 0.5) * _CELL_PIXELS)
                pen.circle(centre, _CELL_PIXELS / 2, colour)
                pen.text(centre, f"{item.letter}{item.level}", "black", anchor="mm")
        return np.asarray(picture)

    def _is_cleared(self) -> bool:
        return not self._game.field.any()

    def _foods(self) -> list[Item]:
        foods = []
        for row, column in np.argwhere(self._game.field).tolist():
            cell = (row, column)
            foods.append(Item(cell, int(self._game.field[cell]), self._letters.get(cell, "")))
        return foods

    def _players(self) -> list[Item]:
        players = []
        for player in self._game.players:
            row, column = player.position
            players.append(Item((int(row), int(column)), int(player.level)))
        return players

    def _observe(self) -> tuple[PerAgent, PerAgent]:
        foods = self._foods()
        players = self._players()
        is_cleared = self._is_cleared()
        obs = {}
        infos = {}
        for name, agent in zip(self.possible_agents, players, strict=True):
            seen_foods = [self._with_letter(food) for food in foods if self._sees(agent, food)]
            others = [player for player in players if player is not agent]
            seen_teammates = [player for player in others if self._sees(agent, player)]
            sight = Sight(agent, tuple(seen_foods), tuple(seen_teammates))
            obs[name] = self._encode(sight)
            infos[name] = {"sight": sight, "is_success": is_cleared}
        return obs, infos

    def _sees(self, agent: Item, item: Item) -> bool:
        return _is_within(self._game.sight, agent, item)

    def _with_letter(self, food: Item) -> Item:
        """Return a food with its letter. A newly seen food gets the next unused letter."""
        if food.cell not in self._letters:
            repeats, index = divmod(len(self._letters), len(string.ascii_uppercase))
            self._letters[food.cell] = string.ascii_uppercase[index] * (repeats + 1)  # Z, AA, BB
        return food._replace(letter=self._letters[food.cell])

    def _encode(self, sight: Sight) -> np.ndarray:
        """Return an agent's observation: a table of items, and then three planes.

        The table has the offset and the level of each food in sight, of each teammate in sight, and
        of the agent itself. To keep a network's inputs small, offsets are divided by 10 (by 5 in
        ``_fill_rows``, and by 2 here) and levels by 2. The planes are 5 × 5 cells round the agent,
        and mark what is outside the field, the foods and the teammates.
        """
        agent = sight.agent
        table = np.zeros((self._n_items, _FEATURES_PER_ITEM))
        _fill_rows(table, agent, sight.foods)
        _fill_rows(table[self._game.max_num_food :], agent, sight.teammates)
        table[-1, 2] = agent.level  # The last row is the agent, whose offset is 0.

        n_rows, n_columns = self._game.field.shape
        # The field's top left corner, in the plane's rows and columns.
        top = _PLANE_RADIUS - agent.cell[0]
        left = _PLANE_RADIUS - agent.cell[1]
        outside = np.ones((_PLANE_SIDE, _PLANE_SIDE))
        outside[max(top, 0) : top + n_rows, max(left, 0) : left + n_columns] = 0

        parts = [table / 2, outside, _plane(agent, sight.foods), _plane(agent, sight.teammates)]
        return np.concatenate(parts, axis=None, dtype=np.float32)


def _is_within(radius: int, agent: Item, item: Item) -> bool:
    """Return whether an item lies in the square of this radius round an agent."""
    down, right = offset(agent, item)
    return max(abs(down), abs(right)) <= radius


def _fill_rows(table: np.ndarray, agent: Item, items: Sequence[Item]) -> None:
    """Write each item's offset / 5 and its level into a table's first rows, nearest first."""
    nearest_first = sorted(items, key=lambda item: distance(agent, item))
    for row, item in enumerate(nearest_first):
        down, right = offset(agent, item)
        table[row] = (down / 5, right / 5, item.level)


def _plane(agent: Item, items: Sequence[Item]) -> np.ndarray:
    """Return ``[5, 5]``: 1 in each cell round an agent that holds one of the items."""
    plane = np.zeros((_PLANE_SIDE, _PLANE_SIDE))
    for item in items:
        if _is_within(_PLANE_RADIUS, agent, item):
            down, right = offset(agent, item)
            plane[down + _PLANE_RADIUS, right + _PLANE_RADIUS] = 1
    return plane
