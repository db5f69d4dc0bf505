"""lbforaging as a PettingZoo team, in which each agent is told in plain terms what it sees."""

import string
from typing import Any, NamedTuple, cast

import gymnasium as gym
import numpy as np
from pettingzoo.utils.wrappers import BaseParallelWrapper
from PIL import Image, ImageDraw

import hierwrap

Cell = tuple[int, int]
PerAgent = dict[str, Any]

_RADIUS = 2  # of the square round an agent that its executor is shown cell by cell
_CELL_PIXELS = 24


class Item(NamedTuple):
    """A food or an agent. A food keeps the letter that it got when the team first saw it."""

    cell: Cell
    level: int
    letter: str = ""

    def __str__(self) -> str:
        return f"food {self.letter}"


class Sight(NamedTuple):
    """An agent, and the foods and teammates within its sight. It is ``info["sight"]``."""

    own: Item
    foods: tuple[Item, ...]
    teammates: tuple[Item, ...]


class Foragers(BaseParallelWrapper):
    """Observes in offsets from the agent, and draws without a display.

    Success is that all food is cleared. Upstream calls a time-out terminated; here it is truncated.
    """

    def __init__(self, env: gym.Env, render_mode: str | None = None) -> None:
        super().__init__(hierwrap.as_team(env))
        self._game = cast(Any, env.unwrapped)
        self.metadata, self.render_mode = {"render_modes": ["rgb_array"]}, render_mode
        items = self._game.max_num_food + len(self._game.players)
        self._space = gym.spaces.Box(-np.inf, np.inf, (3 * items + 3 * (2 * _RADIUS + 1) ** 2,))
        self.state_space = gym.spaces.Box(0, np.inf, (3 * items,))

    def observation_space(self, agent: str) -> gym.Space:
        return self._space

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[PerAgent, PerAgent]:
        self._letters: dict[Cell, str] = {}
        for player in self._game.players:  # or the last episode's places bar cells of a seeded one
            player.position = None
        self.env.reset(seed=seed, options=options)
        return self._observe()

    def step(self, actions: PerAgent) -> tuple[PerAgent, ...]:
        _, rewards, over, _, _ = self.env.step(actions)
        cleared = not self._game.field.any()
        obs, infos = self._observe()
        truncated = {agent: ended and not cleared for agent, ended in over.items()}
        return obs, rewards, dict.fromkeys(over, cleared), truncated, infos

    def state(self) -> np.ndarray:
        """Return the cell and the level of each agent and each food that is left."""
        numbers = np.ravel([(*item.cell, item.level) for item in self._players() + self._foods()])
        return np.pad(numbers / 10, (0, self.state_space.shape[0] - len(numbers))).astype(
            np.float32
        )

    def render(self) -> np.ndarray:
        rows, columns = self._game.field.shape
        picture = Image.new("RGB", (columns * _CELL_PIXELS, rows * _CELL_PIXELS), "white")
        pen = ImageDraw.Draw(picture)
        for colour, items in ("salmon", self._foods()), ("skyblue", self._players()):
            for (row, column), level, letter in items:
                centre = (column + 0.5) * _CELL_PIXELS, (row + 0.5) * _CELL_PIXELS
                pen.circle(centre, _CELL_PIXELS / 2, colour)
                pen.text(centre, f"{letter}{level}", "black", anchor="mm")
        return np.asarray(picture)

    def _foods(self) -> list[Item]:
        cells = [(row, column) for row, column in np.argwhere(self._game.field).tolist()]
        return [Item(c, int(self._game.field[c]), self._letters.get(c, "")) for c in cells]

    def _players(self) -> list[Item]:
        return [
            Item((int(p.position[0]), int(p.position[1])), int(p.level)) for p in self._game.players
        ]

    def _observe(self) -> tuple[PerAgent, PerAgent]:
        foods, players, cleared = self._foods(), self._players(), not self._game.field.any()
        obs, infos = {}, {}
        for agent, own in zip(self.possible_agents, players, strict=True):
            seen = tuple(map(self._named, self._in_sight(own, foods)))
            others = self._in_sight(own, [player for player in players if player is not own])
            sight = Sight(own, seen, tuple(others))
            obs[agent], infos[agent] = self._encode(sight), {"sight": sight, "is_success": cleared}
        return obs, infos

    def _in_sight(self, own: Item, items: list[Item]) -> list[Item]:
        return [item for item in items if max(map(abs, offset(own, item))) <= self._game.sight]

    def _named(self, food: Item) -> Item:
        letter = self._letters.setdefault(food.cell, string.ascii_uppercase[len(self._letters)])
        return food._replace(letter=letter)

    def _encode(self, sight: Sight) -> np.ndarray:
        """Return offsets and levels, nearest first, and planes of walls, foods and teammates."""
        own, (rows, columns), side = sight.own, self._game.field.shape, 2 * _RADIUS + 1
        table = np.zeros((self._game.max_num_food + len(self._game.players), 3))
        table[-1, 2] = own.level
        planes = np.ones((3, side, side))
        top, left = _RADIUS - own.cell[0], _RADIUS - own.cell[1]
        planes[0, max(top, 0) : top + rows, max(left, 0) : left + columns] = planes[1:] = 0
        for plane, first, items in (
            (1, 0, sight.foods),
            (2, self._game.max_num_food, sight.teammates),
        ):
            for index, item in enumerate(
                sorted(items, key=lambda item: distance(own, item)), first
            ):
                down, right = offset(own, item)
                table[index] = down / 5, right / 5, item.level
                if max(abs(down), abs(right)) <= _RADIUS:
                    planes[plane, down + _RADIUS, right + _RADIUS] = 1
        return np.concatenate([table / 2, planes], axis=None, dtype=np.float32)


def offset(start: Item, end: Item) -> Cell:
    return end.cell[0] - start.cell[0], end.cell[1] - start.cell[1]


def distance(start: Item, end: Item) -> int:
    return abs(end.cell[0] - start.cell[0]) + abs(end.cell[1] - start.cell[1])
