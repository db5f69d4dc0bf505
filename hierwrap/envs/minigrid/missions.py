"""Splits a level's missions by the combinations of colour and object that they name."""

import contextlib
import io
import re
from typing import Any

import gymnasium as gym
from minigrid.core.constants import COLOR_NAMES

import hierwrap
from hierwrap.envs.minigrid.memory import PORTABLE

HELD_OUT = frozenset(f"{colour} {PORTABLE[i % 3]}" for i, colour in enumerate(COLOR_NAMES))
"""One object of each colour, so that training still has every word."""

_COMBINATION = re.compile(f"(?:{'|'.join(COLOR_NAMES)}) (?:{'|'.join(PORTABLE)})")
_SPLITS = {
    "all": lambda named: True,
    "train": lambda named: not named & HELD_OUT,
    "held-out": lambda named: bool(named) and named <= HELD_OUT,
}
_MAX_DRAWS = 1000


class SplitMissions(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Resets again until the mission is of a split: ``"all"``, ``"train"`` or ``"held-out"``."""

    def __init__(self, env: gym.Env, missions: str) -> None:
        if missions not in _SPLITS:
            raise hierwrap.HierwrapError(
                f"missions must be one of {list(_SPLITS)}, not {missions!r}."
            )
        gym.utils.RecordConstructorArgs.__init__(self, missions=missions)
        super().__init__(env)
        self._missions = missions

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        for draw in range(_MAX_DRAWS):
            with contextlib.redirect_stdout(io.StringIO()):  # BabyAI prints each layout it rejects
                obs, info = self.env.reset(seed=None if draw else seed, options=options)
            if _SPLITS[self._missions](set(_COMBINATION.findall(obs["mission"]))):
                return obs, info
        raise hierwrap.HierwrapError(
            f"None of {_MAX_DRAWS} missions of this task is {self._missions}. Use missions='all'."
        )
