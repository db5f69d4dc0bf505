"""Routes a vector environment's ``get_attr``, ``set_attr`` and ``call`` to the right worlds.

The names are the user's, so this module looks them up with ``hasattr`` and ``getattr``.
"""

from collections.abc import Callable, Sequence
from typing import Any

from hierwrap.core.errors import InputError
from hierwrap.wrappers.env_worlds import EnvWorlds
from hierwrap.wrappers.unwrapped import COMPUTE_REWARD, with_subgoal_reward

_ALWAYS_SHARED = ("observation_space", "action_space", "hierarchy", "reset", "step", "close")


class Attributes:
    """Finds a name on each world's environment first, and then on the batch, which they share.

    Each method takes the indices of some worlds, and returns a result for each.

    Args:
        batch: A Batch, or any batched environment with ``num_envs``.

    >>> import gymnasium as gym, hierwrap
    >>> env = hierwrap.SubgoalWrapper(gym.make("CartPole-v1"), "none")
    >>> Attributes(env.batch).get("gravity", [0])
    [9.8]
    """

    def __init__(self, batch: Any) -> None:
        self._batch = batch
        # Only EnvWorlds holds a separate environment for each world.
        self._worlds = getattr(batch, "env", None)

    def get(self, name: str, worlds: Sequence[int]) -> list[Any]:
        """Return an attribute's value in each world."""
        if name == COMPUTE_REWARD:
            return [self._compute_reward(world) for world in worlds]
        if self._is_per_world(name):
            return self._each("get_attr", worlds, name)
        return [getattr(self._shared_owner(name), name)] * len(worlds)

    def set(self, name: str, value: Any, worlds: Sequence[int]) -> None:
        """Set an attribute in some worlds. A shared attribute must be set in all of them."""
        # A name that the batch lacks is set on the worlds' environments, even if they lack it too.
        is_new = isinstance(self._worlds, EnvWorlds) and not hasattr(self._batch, name)
        if is_new or self._is_per_world(name):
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
        attribute = getattr(self._shared_owner(name), name)
        result = attribute(*args, **kwargs) if callable(attribute) else attribute
        return [result] * len(worlds)

    def is_wrapped(self, wrapper: type, worlds: Sequence[int]) -> list[bool]:
        """Return whether each world's flat environment has a wrapper of some class."""
        if isinstance(self._worlds, EnvWorlds):
            return self._each("is_wrapped", worlds, wrapper)
        return [False] * len(worlds)

    def _compute_reward(self, world: int) -> Callable[..., Any]:
        """Return a goal environment's ``compute_reward``, with the subgoal reward added."""

        def compute_in_world(*args: Any) -> Any:
            return self._each("call", [world], COMPUTE_REWARD, *args)[0]

        if self._is_per_world(COMPUTE_REWARD):
            return with_subgoal_reward(compute_in_world, self._batch.hierarchy)
        shared = getattr(self._shared_owner(COMPUTE_REWARD), COMPUTE_REWARD)
        return with_subgoal_reward(shared, self._batch.hierarchy)

    def _is_per_world(self, name: str) -> bool:
        """Return whether to look a name up on each world's separate environment."""
        if not isinstance(self._worlds, EnvWorlds) or name in _ALWAYS_SHARED:
            return False
        return any(self._each("has_attr", range(self._batch.num_envs), name))

    def _shared_owner(self, name: str) -> Any:
        """Return the batch, unless only its flat worlds have the name."""
        if not hasattr(self._batch, name) and hasattr(self._worlds, name):
            return self._worlds
        return self._batch

    def _each(self, method: str, worlds: Sequence[int], /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method of ``World`` once on each world, even if a world is listed twice."""
        assert isinstance(self._worlds, EnvWorlds)
        distinct = list(dict.fromkeys(worlds))
        results = self._worlds.each(method, distinct, *args, **kwargs)
        result_of_world = dict(zip(distinct, results, strict=True))
        return [result_of_world[world] for world in worlds]
