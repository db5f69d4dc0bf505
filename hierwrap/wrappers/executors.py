"""The interface of an executor, the low-level policy, and an adapter for plain functions."""

import inspect
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from hierwrap.core.arrays import Tree
from hierwrap.wrappers.batch import Info


class Executor(Protocol):
    """Pursues subgoals in a batch of worlds. A network and a language model both are one."""

    def __call__(self, obs: Tree, info: Info) -> Tree:
        """Return actions, ``[worlds, agents, ...]``. The info may hold an action mask."""

    def reset(self, worlds: np.ndarray) -> None:
        """Forget the past of the worlds in a mask, which begin new episodes."""


class FunctionExecutor:
    """An Executor made of any callable that maps observations to actions.

    The callable is given the info only if it has a parameter named ``info``. If it has a method
    ``reset``, this executor's ``reset`` calls it.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._takes_info = "info" in inspect.signature(function).parameters

    def __call__(self, obs: Tree, info: Info) -> Tree:
        return self.function(obs, info=info) if self._takes_info else self.function(obs)

    def reset(self, worlds: np.ndarray) -> None:
        if hasattr(self.function, "reset"):
            self.function.reset(worlds)
