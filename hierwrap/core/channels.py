"""Channels that suit any environment."""

from collections.abc import Iterable

import gymnasium as gym
import numpy as np

from hierwrap.core.errors import unknown
from hierwrap.core.scene import Scene
from hierwrap.core.spaces import FreeText
from hierwrap.core.subgoals import MAX_SUBGOAL_LENGTH, Subgoal, Subgoals


class TextChannel:
    """Shows the subgoal's text, which is empty when there is none.

    >>> TextChannel().space
    FreeText(1000)
    """

    def __init__(self) -> None:
        self.space = FreeText(MAX_SUBGOAL_LENGTH)

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, np.ndarray]:
        return {"subgoal": _shorten(subgoals.texts)}


class OneHotChannel:
    """Shows which of a fixed list of subgoals is held; all zeros when there is none.

    >>> OneHotChannel(["left", "right"]).space
    Box(0.0, 1.0, (2,), float32)
    """

    def __init__(self, subgoals: Iterable[Subgoal]) -> None:
        self._texts = np.array([str(subgoal) for subgoal in subgoals], object)
        self.space = gym.spaces.Box(0, 1, self._texts.shape, np.float32)

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, np.ndarray]:
        matches = subgoals.texts[..., None] == self._texts
        strangers = subgoals.active & ~matches.any(axis=-1)
        if strangers.any():
            raise unknown("subgoal for this channel", subgoals.texts[strangers][0], self._texts)
        return {"subgoal": matches.astype(np.float32)}


_shorten = np.frompyfunc(lambda text: text[:MAX_SUBGOAL_LENGTH], 1, 1)
