"""The record of a text episode in the environment's own words, and the wrapper that keeps it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, SupportsFloat

import gymnasium as gym

from hierwrap.core.errors import InputError, quote

ListActions = Callable[[Any, dict[str, Any]], Iterable[str]]
"""``(obs, info) -> list[str]``, as ``demonstration=`` and ``valid_actions=`` take it."""


@dataclass(frozen=True)
class Transcript:
    """An episode so far, found in ``info["transcript"]``.

    Attributes:
        task: The task's description.
        recent: Every step as ``(action, observation)``. The first has the action "".
        valid_actions: The actions that are valid now, sorted, if the environment lists them.
    """

    task: str
    recent: tuple[tuple[str, str], ...]
    valid_actions: tuple[str, ...] | None = None

    @classmethod
    def begin(
        cls, task: str, observation: str, valid_actions: tuple[str, ...] | None = None
    ) -> Self:
        """Return the transcript of an episode before its first action."""
        return cls(task, (("", observation),), valid_actions)

    @property
    def action(self) -> str:
        """The last action."""
        return self.recent[-1][0]

    @property
    def observation(self) -> str:
        """The last observation."""
        return self.recent[-1][1]

    def after(
        self, action: str, observation: str, valid_actions: tuple[str, ...] | None = None
    ) -> Self:
        """Return the transcript with one more step."""
        return type(self)(self.task, (*self.recent, (action, observation)), valid_actions)


class RecordTranscript(gym.Wrapper):
    """Adds ``info["transcript"]``.

    An observation is either a string, of which the episode's first is the task, or a dict with the
    strings ``task`` and ``observation``.

    Args:
        valid_actions: Lists the valid actions. It is not asked once the episode has terminated.
    """

    def __init__(self, env: gym.Env, valid_actions: ListActions | None = None) -> None:
        super().__init__(env)
        self._list_valid_actions = valid_actions

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        text = _text_of(obs)
        valid = self._valid_actions(obs, info, terminated=False)
        if isinstance(obs, Mapping) and obs.get("task"):
            self._transcript = Transcript.begin(obs["task"], text, valid)
        else:
            self._transcript = Transcript.begin(text, "", valid)
        return obs, {**info, "transcript": self._transcript}

    def step(self, action: str) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        valid = self._valid_actions(obs, info, terminated)
        self._transcript = self._transcript.after(action, _text_of(obs), valid)
        return obs, reward, terminated, truncated, {**info, "transcript": self._transcript}

    def _valid_actions(
        self, obs: Any, info: dict[str, Any], terminated: bool
    ) -> tuple[str, ...] | None:
        if self._list_valid_actions is None:
            return None
        if terminated:
            return ()
        # Sorting keeps a run repeatable, and hides any hint in the environment's order.
        return tuple(sorted(set(as_actions("valid_actions", self._list_valid_actions(obs, info)))))


def as_actions(name: str, answer: object) -> list[str]:
    """Return what the user's function of a name has answered, if that is some actions."""
    if isinstance(answer, Iterable) and not isinstance(answer, str):
        actions = list(answer)
        if all(isinstance(action, str) for action in actions):
            return [str(action) for action in actions]  # numpy's strings become plain ones
    raise InputError(f"{name}= returned {quote(answer)}. Return a list of strings.")


def _text_of(obs: object) -> str:
    text = obs.get("observation") if isinstance(obs, Mapping) else obs
    if not isinstance(text, str):
        raise InputError(
            f"A text environment returned the observation {quote(obs)}. Return a string, or a "
            "dict with the strings 'task' and 'observation'."
        )
    return text
