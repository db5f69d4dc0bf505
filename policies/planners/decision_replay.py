"""A replay buffer of a planner's decisions, with the events that each one led to."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hierwrap.core.events import MAX_EVENTS
from hierwrap.core.prompt_features import CLAUSE_FEATURES
from hierwrap.policies.training import State

_CAPACITY = 30_000
_DECISIONS_PER_EVENT_DECISION = 16
_LARGEST_COUNT = 255


class Outcomes(NamedTuple):
    """Some decisions, as floats. The first axis of every tensor counts them.

    Attributes:
        prompts: The features of the prompts. ``next_prompts`` are those of the next decisions.
        asked: 1 for the event that was asked for, ``[_, events]``.
        happened: 1 for each event that happened, ``[_, events]``.
        earlier: For each event that happened, its earlier occurrences in the episode.
        rewards: The task's rewards, discounted to the decision.
        steps: How long each subgoal lasted.
        goes_on: 0 if the episode ended during the subgoal, and else 1.
    """

    prompts: Tensor
    next_prompts: Tensor
    asked: Tensor
    happened: Tensor
    earlier: Tensor
    rewards: Tensor
    steps: Tensor
    goes_on: Tensor


class DecisionReplay:
    """The latest 30,000 decisions. An event is known here by its index."""

    def __init__(self) -> None:
        self._added = 0
        self._arrays: dict[str, np.ndarray] = {}
        for name in ("prompts", "next_prompts"):
            self._arrays[name] = np.zeros((_CAPACITY, CLAUSE_FEATURES), np.uint8)
        for name in ("asked", "happened", "earlier"):
            self._arrays[name] = np.zeros((_CAPACITY, MAX_EVENTS), np.uint8)
        for name in ("rewards", "steps", "goes_on"):
            self._arrays[name] = np.zeros(_CAPACITY, np.float32)

    def __len__(self) -> int:
        return min(self._added, _CAPACITY)

    def add(
        self,
        *,
        prompt: np.ndarray,
        next_prompt: np.ndarray,
        asked: int | None,
        earlier_by_event: Mapping[int, int],
        reward: float,
        steps: int,
        goes_on: bool,
    ) -> None:
        """Keep one decision. The keys of ``earlier_by_event`` are the events that happened."""
        arrays = self._arrays
        row = self._added % _CAPACITY
        self._added += 1
        arrays["prompts"][row] = prompt
        arrays["next_prompts"][row] = next_prompt
        arrays["asked"][row] = np.arange(MAX_EVENTS) == asked
        arrays["happened"][row] = 0
        for event, earlier in earlier_by_event.items():
            arrays["happened"][row, event] = 1
            arrays["earlier"][row, event] = min(earlier, _LARGEST_COUNT)
        arrays["rewards"][row] = reward
        arrays["steps"][row] = steps
        arrays["goes_on"][row] = goes_on

    def batches(self, count: int, size: int, events: int) -> list[Outcomes]:
        """Return uniform samples, each with a few more decisions in which all events count alike.

        Args:
            events: How many events there are so far.
        """
        rows = np.random.randint(len(self), size=(count, size))
        happened = self._arrays["happened"][: len(self), :events].astype(np.float32)
        weights = (happened @ (1 / happened.sum(axis=0).clip(min=1))).astype(float)
        if weights.any():
            shape = count, size // _DECISIONS_PER_EVENT_DECISION
            event_rows = np.random.choice(len(self), shape, p=weights / weights.sum())
            rows = np.concatenate([rows, event_rows], axis=1)

        arrays = dict(self._arrays)
        for name in ("asked", "happened", "earlier"):
            arrays[name] = arrays[name][:, :events]
        return [
            Outcomes(**{name: torch.from_numpy(arrays[name][batch]).float() for name in arrays})
            for batch in rows
        ]

    def state_dict(self) -> State:
        filled = {name: torch.tensor(array[: len(self)]) for name, array in self._arrays.items()}
        return {**filled, "added": self._added}

    def load_state_dict(self, state: State) -> None:
        self._added = state["added"]
        for name, array in self._arrays.items():
            array[: len(self)] = state[name].numpy()
