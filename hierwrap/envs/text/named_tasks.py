"""One environment that plays any of a benchmark's named tasks, and the checks of its splits."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym

from hierwrap.core.errors import InputError, check_choice, check_count, quote
from hierwrap.envs.text.task import SPLITS

Splits = Mapping[str, Sequence[int]]
"""The seeds of ``"train"``, ``"dev"`` and ``"test"``."""

DEFAULT_SPLITS = {"test": range(1000), "dev": range(1000, 2000), "train": range(2000, 1_000_000)}
_MOST_SEEDS = 10_000_000


class NamedTasks(gym.Wrapper):
    """Plays the task that ``reset`` names with ``options={"task": NAME}``, or else the last one.

    Args:
        make_env: Returns the environment of the task that it is given as ``task=``.
        tasks: All the names.
        task: The task to begin with.
    """

    def __init__(self, make_env: Callable[..., gym.Env], tasks: Sequence[str], task: str) -> None:
        check_choice("task", task, tasks)
        super().__init__(make_env(task=task))
        self._make_env = make_env
        self._tasks = tasks
        self._env_of = {task: self.env}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        other_options = dict(options or {})
        task = other_options.pop("task", None)
        if task is not None:
            check_choice("task", task, self._tasks)
            if task not in self._env_of:
                self._env_of[task] = self._make_env(task=task)
            self.env = self._env_of[task]
        return self.env.reset(seed=seed, options=other_options or None)

    def close(self) -> None:
        for env in self._env_of.values():
            env.close()


def check_tasks(tasks: Sequence[str]) -> None:
    """Refuse names that a config's ``tasks``, which lists names between commas, could not hold."""
    if isinstance(tasks, str) or not isinstance(tasks, Sequence):
        raise InputError(f"tasks must be a list of names, not {quote(tasks)}.")
    for name in tasks:
        if not isinstance(name, str) or name in ("", "all") or "," in name or " " in name:
            raise InputError(f"A task cannot be called {quote(name)}. Use letters and hyphens.")
    if len(set(tasks)) < len(tasks):
        raise InputError(f"tasks names a task twice: {quote(tasks)}.")


def check_splits(splits: Splits) -> None:
    """Refuse splits that lack one of the three names, or that share a seed."""
    if not isinstance(splits, Mapping) or set(splits) != set(SPLITS):
        raise InputError(f"splits must be a dict with the keys {', '.join(SPLITS)}.")
    for name, seeds in splits.items():
        if not isinstance(seeds, range | list | tuple) or len(seeds) > _MOST_SEEDS:
            raise InputError(f"The split {name} must be a range or a list of at most 10 million.")
        for seed in _ends(seeds):
            check_count(f"A seed of the split {name}", seed, least=0)
    for first, second in itertools.combinations(SPLITS, 2):
        shorter, longer = sorted([splits[first], splits[second]], key=len)
        lookup = longer if isinstance(longer, range) else set(longer)
        shared = next((seed for seed in shorter if seed in lookup), None)
        if shared is not None:
            raise InputError(f"The seed {shared} is in both {first} and {second}. Keep them apart.")


def _ends(seeds: Sequence[int]) -> Iterable[int]:
    """Return the seeds that need a check, which for a range are only its first and its last."""
    return [*seeds[:1], *seeds[-1:]] if isinstance(seeds, range) else seeds
