"""What an environment's wrappers learn while it runs, such as a normaliser's mean and variance.

An executor that trained behind such a wrapper needs the same statistics whenever it acts.

A *layer* is the environment or one of its wrappers. Its *depth* is 0 for the environment, 1 for the
innermost wrapper, and so on.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.errors import InputError

LearntState = dict[str, np.ndarray]
"""Values by their place, such as ``1.obs_rms.mean``: the layer's depth, and the attributes."""

# The attribute names by which running statistics are recognised. In Welford's algorithm, m2 is the
# sum of squared deviations from the mean.
_SPREADS = {"var", "std", "variance", "m2"}
_COUNTS = {"count", "n"}


class Layers:
    """Reads and restores the learnt numbers of an environment and the wrappers around it.

    Learnt numbers are running statistics in any layer, and whatever numbers an observation wrapper
    has changed since it was made.

    Args:
        layers: The wrappers, outermost first, and last the environment.

    >>> env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1").unwrapped)
    >>> layers = Layers([env, env.unwrapped])
    >>> _ = env.reset(seed=0)
    >>> sorted(layers.learnt())
    ['1.obs_rms.count', '1.obs_rms.mean', '1.obs_rms.var']
    """

    def __init__(self, layers: Sequence[Any]) -> None:
        # Counted from the inside, so that a wrapper added around them moves nothing.
        self._layers = list(reversed(layers))
        self._initial = self._read()

    def learnt(self) -> LearntState:
        """Return a copy of each value that has changed since this object was made."""
        changed = {}
        for place, value in self._read().items():
            if place not in self._initial or not np.array_equal(value, self._initial[place]):
                changed[place] = value
        return changed

    def forget(self) -> None:
        """Put the learnt values back to what they were when this object was made."""
        learnt = self.learnt()
        first = {place: value for place, value in self._initial.items() if place in learnt}
        self.restore(first, frozen=False)

    def restore(self, state: Mapping[str, np.ndarray], frozen: bool) -> None:
        """Put back what ``learnt`` gave. If ``frozen``, Gymnasium's normalisers stop learning."""
        for place, value in state.items():
            owner, name = self._find(place)
            current = getattr(owner, name, None)
            is_array = isinstance(current, np.ndarray) or value.ndim > 0
            setattr(owner, name, value.copy() if is_array else value.item())
            depth = int(place.partition(".")[0])
            layer = self._layers[depth]
            if frozen and hasattr(layer, "update_running_mean"):
                layer.update_running_mean = False

    def _read(self) -> LearntState:
        """Return a copy of every number that may be learnt."""
        state = {}
        for path, owner in self._owners():
            for name, value in vars(owner).items():
                # Gymnasium's seed is a number that changes, but nothing learns it.
                if _is_number(value) and name != "_np_random_seed":
                    state[f"{path}.{name}"] = np.array(value)
        return state

    def _owners(self) -> Iterator[tuple[str, object]]:
        """Yield each object whose numbers are learnt, with its place."""
        for depth, layer in enumerate(self._layers):
            is_wrapper = depth > 0
            if isinstance(layer, gym.ObservationWrapper) or (is_wrapper and _has_statistics(layer)):
                yield str(depth), layer
            for name, member in _members(layer):
                if _has_statistics(member) and not any(member is other for other in self._layers):
                    yield f"{depth}.{name}", member

    def _find(self, place: str) -> tuple[object, str]:
        """Return the object that holds a learnt value, and the name of its attribute."""
        path, _, name = place.rpartition(".")
        owners = dict(self._owners())
        if path not in owners or name.startswith("__"):
            raise InputError(
                f"The executor trained behind a wrapper that learnt {place.partition('.')[2]}, "
                "and this environment has no such wrapper. Wrap it as it was in training."
            )
        return owners[path], name


def _members(layer: object) -> Iterator[tuple[str, object]]:
    """Yield a layer's attributes by name. A dict gives each of its values, as ``name[key]``."""
    for name, value in getattr(layer, "__dict__", {}).items():
        if isinstance(value, dict):
            for key, member in value.items():
                yield f"{name}[{key}]", member
        else:
            yield name, value


def _has_statistics(thing: object) -> bool:
    """Return whether an object keeps a mean, a spread and a count, as a ``RunningMeanStd`` does."""
    names = {name.strip("_").lower() for name in getattr(thing, "__dict__", ())}
    has_spread = not names.isdisjoint(_SPREADS)
    has_count = not names.isdisjoint(_COUNTS)
    return "mean" in names and has_spread and has_count


def _is_number(value: object) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "iuf"
    return isinstance(value, int | float) and not isinstance(value, bool)
