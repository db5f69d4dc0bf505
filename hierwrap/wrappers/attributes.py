"""Routes the attribute reads, writes and calls of a vector interface to the right worlds."""

from collections.abc import Callable, Sequence
from typing import Any

from hierwrap.core.errors import InputError
from hierwrap.wrappers.env_worlds import EnvWorlds
from hierwrap.wrappers.goal_rewards import COMPUTE_REWARD, with_subgoal_reward

_OF_THE_BATCH = ("observation_space", "action_space", "hierarchy", "reset", "step", "close")


class Attributes:
    """Finds a name on each world's own environment, and else on the batch, which all share."""

    def __init__(self, batch: Any) -> None:
        self._batch, self._worlds = batch, getattr(batch, "env", None)

    def get(self, name: str, worlds: Sequence[int]) -> list[Any]:
        if name == COMPUTE_REWARD:
            return [self._compute_reward(world) for world in worlds]
        if self._is_per_world(name):
            return self._each("get_attr", worlds, name)
        return [getattr(self._shared_owner(name), name)] * len(worlds)

    def set(self, name: str, value: Any, worlds: Sequence[int]) -> None:
        if isinstance(self._worlds, EnvWorlds) and (
            self._is_per_world(name) or not hasattr(self._batch, name)
        ):
            self._each("set_attr", worlds, name, value)
        elif len(set(worlds)) < self._batch.num_envs:
            raise InputError(f"All the worlds share one {name!r}. Set it for all of them.")
        else:
            setattr(self._shared_owner(name), name, value)

    def call(self, name: str, worlds: Sequence[int], /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method once on each world's environment, or once on what the worlds share."""
        if name == COMPUTE_REWARD:
            return [self._compute_reward(world)(*args, **kwargs) for world in worlds]
        if self._is_per_world(name):
            return self._each("call", worlds, name, *args, **kwargs)
        if name == "render":
            return [self._batch.render(world) for world in worlds]
        method = getattr(self._shared_owner(name), name)
        return [method(*args, **kwargs) if callable(method) else method] * len(worlds)

    def is_wrapped(self, wrapper: type, worlds: Sequence[int]) -> list[bool]:
        if isinstance(self._worlds, EnvWorlds):
            return self._each("is_wrapped", worlds, wrapper)
        return [False] * len(worlds)

    def _compute_reward(self, world: int) -> Callable[..., Any]:
        """Return a goal environment's ``compute_reward``, with the subgoal reward added."""

        def in_the_world(*args: Any) -> Any:
            return self._each("call", [world], COMPUTE_REWARD, *args)[0]

        if self._is_per_world(COMPUTE_REWARD):
            return with_subgoal_reward(in_the_world, self._batch.hierarchy)
        shared = getattr(self._shared_owner(COMPUTE_REWARD), COMPUTE_REWARD)
        return with_subgoal_reward(shared, self._batch.hierarchy)

    def _is_per_world(self, name: str) -> bool:
        if not isinstance(self._worlds, EnvWorlds) or name in _OF_THE_BATCH:
            return False
        return any(self._each("has_attr", range(self._batch.num_envs), name))

    def _shared_owner(self, name: str) -> Any:
        is_flat = not hasattr(self._batch, name) and hasattr(self._worlds, name)
        return self._worlds if is_flat else self._batch

    def _each(self, method: str, worlds: Sequence[int], /, *args: Any, **kwargs: Any) -> list[Any]:
        assert isinstance(self._worlds, EnvWorlds)
        distinct = list(dict.fromkeys(worlds))
        results = dict(
            zip(distinct, self._worlds.each(method, distinct, *args, **kwargs), strict=True)
        )
        return [results[world] for world in worlds]
