"""The Gymnasium wrappers between a MiniGrid level and its ``SubgoalWrapper``."""

import contextlib
import io
import re
import string
from typing import Any, SupportsFloat, cast

import gymnasium as gym
import numpy as np
from minigrid.core.constants import (
    COLOR_NAMES,
    DIR_TO_VEC,
    IDX_TO_COLOR,
    IDX_TO_OBJECT,
    OBJECT_TO_IDX,
)
from minigrid.minigrid_env import MiniGridEnv

import hierwrap
from hierwrap.envs.minigrid.memory import (
    DOOR_STATES,
    OVERVIEW_SIZE,
    PORTABLE,
    SURROUNDINGS_SIZE,
    UNSEEN,
    Memory,
)

Obs = dict[str, Any]
Info = dict[str, Any]

HELD_OUT = frozenset(
    f"{colour} {PORTABLE[index % len(PORTABLE)]}" for index, colour in enumerate(COLOR_NAMES)
)
"""The objects that no training mission names, to test generalisation to new combinations.

There is one of each colour, so every colour and every kind of object still occurs in training.
"""

SYNONYMS = {
    "put": "place",
    "next to": "beside",
    "ball": "sphere",
    "box": "crate",
    "purple": "violet",
    "grey": "gray",
}
"""A synonym for each word of PutNextLocal's missions that has one. Training never sees them."""

_WORD_WITH_SYNONYM = re.compile(rf"\b(?:{'|'.join(SYNONYMS)})\b")
_OBJECT_NAME = re.compile(f"(?:{'|'.join(COLOR_NAMES)}) (?:{'|'.join(PORTABLE)})")
_SPLITS = ["all", "train", "held-out"]
_MAX_DRAWS = 1000

# MiniGrid encodes a cell as three integers, its image's channels: kind, colour and door state.
_EMPTY_CELL = (OBJECT_TO_IDX["empty"], 0, 0)
_VALUES_PER_CHANNEL = (len(IDX_TO_OBJECT), len(IDX_TO_COLOR), len(DOOR_STATES))


class SplitMissions(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Resets a level again and again, until its mission belongs to a split.

    Args:
        missions: ``"all"``; ``"train"`` for those that name no object in ``HELD_OUT``; or
            ``"held-out"`` for those that name only such objects.
    """

    def __init__(self, env: gym.Env, missions: str) -> None:
        if missions not in _SPLITS:
            raise hierwrap.HierwrapError(f"missions must be one of {_SPLITS}, not {missions!r}.")
        gym.utils.RecordConstructorArgs.__init__(self, missions=missions)
        super().__init__(env)
        self._split = missions

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Obs, Info]:
        for _ in range(_MAX_DRAWS):
            with contextlib.redirect_stdout(io.StringIO()):  # BabyAI prints each layout it rejects
                obs, info = self.env.reset(seed=seed, options=options)
            if self._is_in_split(obs["mission"]):
                return obs, info
            seed = None  # the same seed would draw the same mission
        raise hierwrap.HierwrapError(
            f"None of {_MAX_DRAWS} missions of this task is {self._split}. Use missions='all'."
        )

    def _is_in_split(self, mission: str) -> bool:
        named = set(_OBJECT_NAME.findall(mission))
        if self._split == "train":
            return named.isdisjoint(HELD_OUT)
        if self._split == "held-out":
            return bool(named) and named <= HELD_OUT
        return True


class RewordMissions(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Replaces the words of a mission by their ``SYNONYMS``. The objects keep their names."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def observation(self, observation: Obs) -> Obs:
        mission = _WORD_WITH_SYNONYM.sub(lambda word: SYNONYMS[word[0]], observation["mission"])
        return {**observation, "mission": mission}


class RememberViews(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Pieces the agent's partial views together into a ``Memory``, and observes its surroundings.

    Of the level's hidden state it reads only how far the agent has moved, which the agent could
    also tell from its actions. It adds ``memory``, ``mission``, ``is_success`` and ``action_mask``
    to the info. An action that leaves the memory unchanged, such as walking into a wall, is 0 in
    the mask until the memory next changes.

    The observation is a dict. Its entry ``observation`` is ``Memory.surroundings()``, a vector
    that describes the 7 × 7 cells round the agent.

    Args:
        observe_mission: Whether the observation holds the mission too, for a flat learner.
        observe_objects: Whether it also holds ``image``, MiniGrid's view as a one-hot vector, and
            ``objects``, which is ``Memory.overview()``. These too are for a flat learner.
    """

    _memory: Memory

    def __init__(
        self, env: gym.Env, observe_mission: bool = False, observe_objects: bool = False
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, observe_mission=observe_mission, observe_objects=observe_objects
        )
        super().__init__(env)
        self._level = cast(MiniGridEnv, env.unwrapped)
        self._observe_mission = observe_mission
        self._observe_objects = observe_objects
        self._is_allowed = np.ones(cast(gym.spaces.Discrete, env.action_space).n, bool)

        spaces: dict[str, gym.Space] = {"observation": gym.spaces.Box(0, 1, (SURROUNDINGS_SIZE,))}
        if observe_mission:
            spaces["mission"] = gym.spaces.Text(1000, min_length=0, charset=string.printable)
        if observe_objects:
            n_cells = env.get_wrapper_attr("agent_view_size") ** 2
            spaces["image"] = gym.spaces.Box(0, 1, (n_cells * sum(_VALUES_PER_CHANNEL),))
            spaces["objects"] = gym.spaces.Box(-np.inf, np.inf, (OVERVIEW_SIZE,))
        self.observation_space = gym.spaces.Dict(spaces)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Obs, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        # The agent starts in the middle of a map that holds every view, whichever way it goes.
        view_size = len(obs["image"])
        radius = max(self._level.width, self._level.height) + view_size
        blank = np.zeros((2 * radius + 1, 2 * radius + 1, 3), np.uint8)
        # Adding this (x, y) offset to a cell of the level gives its cell on the map.
        self._level_to_map = radius - np.array(self._level.agent_pos)
        self._memory = self._remember(obs, blank)
        self._is_allowed[:] = True
        return self._make_obs(obs), self._make_info(obs, info, is_success=False)

    def step(self, action: int) -> tuple[Obs, SupportsFloat, bool, bool, Info]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        previous = self._memory
        self._memory = self._remember(obs, previous.grid)
        if self._memory == previous:
            self._is_allowed &= np.arange(len(self._is_allowed)) != action
        else:
            self._is_allowed[:] = True
        # MiniGrid also terminates on a failure, such as lava, but only a success is rewarded.
        is_success = terminated and float(reward) > 0
        info = self._make_info(obs, info, is_success)
        return self._make_obs(obs), reward, terminated, truncated, info

    def _make_obs(self, level_obs: Obs) -> Obs:
        obs: Obs = {"observation": self._memory.surroundings()}
        if self._observe_mission:
            obs["mission"] = level_obs["mission"]
        if self._observe_objects:
            obs["image"] = _one_hot(level_obs["image"])
            obs["objects"] = self._memory.overview()
        return obs

    def _make_info(self, level_obs: Obs, level_info: Info, is_success: bool) -> Info:
        return {
            **level_info,
            "is_success": is_success,
            "memory": self._memory,
            "mission": level_obs["mission"],
            "action_mask": self._is_allowed.astype(np.int8),
        }

    def _remember(self, level_obs: Obs, old_grid: np.ndarray) -> Memory:
        """Return a memory whose map is a copy of ``old_grid`` with the new view written over it."""
        view = level_obs["image"].copy()  # [x, y, 3], with the agent in the middle of the last y
        direction = int(level_obs["direction"])
        position = self._level.agent_pos + self._level_to_map

        # The agent's cell in the view shows what it holds, and not what it stands on.
        agent_cell = (len(view) // 2, len(view) - 1)
        kind, colour, _ = view[agent_cell].tolist()
        held = ""
        if IDX_TO_OBJECT[kind] in PORTABLE:
            held = f"{IDX_TO_COLOR[colour]} {IDX_TO_OBJECT[kind]}"
        underfoot = old_grid[*position]
        view[agent_cell] = _EMPTY_CELL if underfoot[0] == UNSEEN else underfoot

        # The view's x axis points to the agent's right, and its y axis backward.
        right = DIR_TO_VEC[(direction + 1) % 4]
        backward = -DIR_TO_VEC[direction]
        view_cells = np.argwhere(view[..., 0] != UNSEEN)  # [visible cells, 2]
        view_to_map_rotation = np.array([right, backward])
        map_cells = position + (view_cells - agent_cell) @ view_to_map_rotation
        grid = old_grid.copy()
        grid[*map_cells.T] = view[*view_cells.T]
        return Memory(grid, tuple(position.tolist()), direction, held)


def _one_hot(image: np.ndarray) -> np.ndarray:
    """Return MiniGrid's image as a vector, with each cell's kind, colour and state one-hot."""
    channels = []
    for channel, n_values in enumerate(_VALUES_PER_CHANNEL):
        channels.append(image[..., channel, None] == np.arange(n_values))
    return np.concatenate(channels, axis=-1, dtype=np.float32).ravel()
