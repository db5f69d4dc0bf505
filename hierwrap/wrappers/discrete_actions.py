"""A text game's actions as a masked list, for learners that pick an index."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.encoders import Encoder, make_encoder, vector_space
from hierwrap.core.errors import InputError, check_count
from hierwrap.wrappers.checks import check_action, check_started
from hierwrap.wrappers.observations import extend

Candidates = Callable[[Any, dict[str, Any]], Sequence[str | None]]
"""Takes an observation and its info, and returns the texts of the actions on offer."""


class DiscreteActions(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Lets an executor pick among candidate texts by index.

    The observation gains ``"action_mask"`` and, given an encoder, ``"action_encodings"``. The info
    gains ``"actions"``, the texts. A masked index plays the first candidate, so that learners
    without masks run too. The first candidate should therefore be a harmless action.

    Args:
        candidates: ``(obs, info) ->`` the actions on offer. ``None`` leaves a place empty, which
            lets the others keep their indices.
        size: The number of places. Candidates beyond it are left out.
        encoder: Turns each candidate into a vector. See `make_encoder`.

    >>> lake = gym.wrappers.TransformAction(gym.make("FrozenLake-v1"), int, gym.spaces.Text(1))
    >>> env = DiscreteActions(lake, lambda obs, info: ["1", None, "2"], size=4)
    >>> env.reset(seed=0)[0]["action_mask"]
    array([1, 0, 1, 0], dtype=int8)
    """

    def __init__(
        self, env: gym.Env, candidates: Candidates, size: int, encoder: str | Encoder | None = None
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, candidates=candidates, size=size, encoder=encoder, _disable_deepcopy=True
        )
        super().__init__(env)
        check_count("The number of candidate actions", size, most=100_000)
        self._candidates = candidates
        self._size = size
        self._encoder = None if encoder is None else make_encoder(encoder)
        # The text in each place, which is "" if the place is empty. There are none before a reset.
        self._actions: tuple[str, ...] = ()

        flat = env.observation_space
        spaces = dict(flat.spaces) if isinstance(flat, gym.spaces.Dict) else {"observation": flat}
        taken = {"action_mask", "action_encodings"} & set(spaces)
        if taken:
            raise InputError(f"The observation already has {min(taken)!r}. Wrap only once.")
        spaces["action_mask"] = gym.spaces.MultiBinary(size)
        if self._encoder is not None:
            spaces["action_encodings"] = vector_space(self._encoder, size)
        self.observation_space = gym.spaces.Dict(spaces)
        self.action_space = gym.spaces.Discrete(size)

    def action_masks(self) -> np.ndarray:
        """Return the mask, under the name that MaskablePPO looks for."""
        return np.array([bool(action) for action in self._actions])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        return self._offer(obs, info)

    def step(self, action: Any) -> tuple[dict[str, Any], Any, bool, bool, dict[str, Any]]:
        check_started(bool(self._actions))
        check_action(action, self.action_space)
        text = self._actions[int(action)]
        if not text:  # a masked index
            text = next(candidate for candidate in self._actions if candidate)
        obs, reward, terminated, truncated, info = self.env.step(text)
        obs, info = self._offer(obs, info)
        return obs, reward, terminated, truncated, info

    def _offer(self, obs: Any, info: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Ask for the next candidates, and add them to an observation and its info."""
        offered = [action or "" for action in self._candidates(obs, info)][: self._size]
        if not any(offered):
            raise InputError("`candidates` gave no action. It must always give at least one.")
        padding = [""] * (self._size - len(offered))
        self._actions = tuple(offered + padding)
        entries = {"action_mask": self.action_masks().astype(np.int8)}
        if self._encoder is not None:
            entries["action_encodings"] = self._encoder(self._actions)
        return extend(obs, self.env.observation_space, entries), {**info, "actions": self._actions}
