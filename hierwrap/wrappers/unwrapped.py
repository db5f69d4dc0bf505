"""An ``unwrapped`` environment that does not mislead the tools that read it.

Tianshou's ``DummyVectorEnv`` takes its spaces from ``env.unwrapped``, and then steps ``env``.
Goal-conditioned code likewise takes ``compute_reward`` from there.
"""

from typing import Any

import gymnasium as gym

# These must agree with one another, so they all come from the wrapper.
_FROM_THE_WRAPPER = frozenset(
    {
        "observation_space",
        "action_space",
        "reset",
        "step",
        "compute_reward",
        "has_wrapper_attr",
        "get_wrapper_attr",
        "set_wrapper_attr",
    }
)


class Unwrapped(gym.Env):
    """Stands for a base environment, but has the spaces, steps and rewards of a wrapper round it.

    Every other attribute is read from and written to the base environment, and ``isinstance``
    answers as it does for the base environment.

    >>> base = gym.make("FrozenLake-v1").unwrapped
    >>> stand_in = Unwrapped(gym.wrappers.FlattenObservation(base), base)
    >>> stand_in.observation_space.shape, stand_in.nrow, isinstance(stand_in, type(base))
    ((16,), 4, True)
    """

    def __init__(self, wrapper: gym.Env, base: gym.Env) -> None:
        object.__setattr__(self, "_wrapper", wrapper)
        object.__setattr__(self, "_base", base)

    def __getattribute__(self, name: str) -> Any:
        if name == "unwrapped":
            return self
        if name.startswith("__") and name not in ("__class__", "__dict__"):
            return object.__getattribute__(self, name)
        wrapper, base = _parts(self)
        if name == "compute_reward":  # other wrappers may lie round the one that has it
            return wrapper.get_wrapper_attr(name)
        return getattr(wrapper if name in _FROM_THE_WRAPPER else base, name)

    def __setattr__(self, name: str, value: Any) -> None:
        wrapper, base = _parts(self)
        setattr(wrapper if name in _FROM_THE_WRAPPER else base, name, value)

    def __delattr__(self, name: str) -> None:
        wrapper, base = _parts(self)
        delattr(wrapper if name in _FROM_THE_WRAPPER else base, name)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Unwrapped, _parts(self)

    def __repr__(self) -> str:
        _, base = _parts(self)
        return str(base)

    __str__ = __repr__


def layers(env: gym.Env) -> list[gym.Env]:
    """Return an environment and all that it wraps, from the outermost to the base."""
    found = [env]
    while isinstance(found[-1], gym.Wrapper):
        found.append(found[-1].env)
    return found


def _parts(stand_in: Unwrapped) -> tuple[gym.Env, gym.Env]:
    wrapper = object.__getattribute__(stand_in, "_wrapper")
    base = object.__getattribute__(stand_in, "_base")
    return wrapper, base
