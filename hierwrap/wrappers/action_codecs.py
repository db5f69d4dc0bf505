"""One simple action space for a whole team, and the way from it to each agent's own."""

import abc
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from hierwrap.core.arrays import Tree, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.wrappers.action_parts import MAX_CHOICES, ActionParts, clip
from hierwrap.wrappers.groups import Groups
from hierwrap.wrappers.observations import MASK


class ActionCodec(abc.ABC):
    """Shows a learner one Discrete, MultiDiscrete or Box ``space``, whatever the agents' own.

    An environment's mask has an entry for each alternative of each choice, as for MaskablePPO.
    """

    space: Any

    def __init__(self, groups: Groups) -> None:
        self.groups, self.parts = groups, [ActionParts(group.action_space) for group in groups]

    def decode(self, actions: np.ndarray) -> Tree:
        """Return a team's own actions, given ``[..., agents, *space.shape]``."""
        own = self.groups.take(actions, axis=-1 - len(self.space.shape))
        return self.groups.join(list(map(self.decode_group, self.parts, own)))

    def mask(self, obs: Tree, info: Mapping[str, Any]) -> np.ndarray | None:
        """Return the allowed actions, ``[..., agents, outputs]``, or ``None`` if all are."""
        shared: list[Any] = [None] * len(self.groups)
        if MASK in info:
            shared = self.groups.take(_as_rows(info[MASK]), axis=-2)
        given = [
            part.get(MASK, own)
            for (_, part), own in zip(self.groups.split(obs), shared, strict=True)
        ]
        is_padded = len({tuple(parts.sizes) for parts in self.parts}) > 1
        if isinstance(self.space, spaces.Box) or (not is_padded and all(m is None for m in given)):
            return None
        return self.groups.interleave(list(map(self.mask_group, self.parts, given)))

    def mask_group(self, parts: ActionParts, given: Any) -> np.ndarray:
        """Return the allowed actions of one group's agents, from their own mask or ``None``."""
        width = sum(parts.sizes)
        mask = np.ones((1, width), bool) if given is None else _as_rows(given).astype(bool)
        # Unlike agents' masks arrive padded to the length of the longest.
        widest = max(sum(other.sizes) for other in self.parts)
        if not width <= mask.shape[-1] <= widest:
            raise InputError(
                f"An action_mask for {parts.space} needs {width} entries, one for each alternative "
                f"of each choice, but this one has {mask.shape[-1]}. Give it that length, or "
                "rename it if it is no mask of these actions."
            )
        return self._widen(np.split(mask, np.cumsum(parts.sizes), axis=-1)[:-1])

    @abc.abstractmethod
    def decode_group(self, parts: ActionParts, actions: np.ndarray) -> Tree: ...

    def _widen(self, masks: list[np.ndarray]) -> np.ndarray:
        """Return the mask of ``space``, given that of each choice."""
        return np.concatenate(masks, axis=-1)


class OwnActions(ActionCodec):
    """The like agents' own space, which the learner understands."""

    def __init__(self, groups: Groups) -> None:
        super().__init__(groups)
        self.space = groups[0].action_space

    def decode_group(self, parts: ActionParts, actions: np.ndarray) -> Tree:
        return clip(self.space, actions) if isinstance(self.space, spaces.Box) else actions


class ListedActions(ActionCodec):
    """A Discrete list of every combination of choices. An index past a group's last wraps round."""

    def __init__(self, groups: Groups) -> None:
        super().__init__(groups)
        for parts in self.parts:
            if parts.limits:
                raise InputError(
                    f"This executor picks from a list of actions, and these are continuous: "
                    f"{parts.space}. Make them discrete, or choose a PPO or sac."
                )
            if len(parts.sizes) > 1 and math.prod(parts.sizes) > MAX_CHOICES:
                raise InputError(
                    f"This executor picks from a list of at most {MAX_CHOICES:,} actions, and "
                    f"{parts.space} has more. Choose a PPO."
                )
        self.space = spaces.Discrete(max(math.prod(parts.sizes) for parts in self.parts))

    def decode_group(self, parts: ActionParts, actions: np.ndarray) -> Tree:
        indices = np.unravel_index(actions.astype(int) % math.prod(parts.sizes), parts.sizes)
        return parts.build(np.stack(indices, axis=-1), np.zeros(0)[None])

    def _widen(self, masks: list[np.ndarray]) -> np.ndarray:
        def combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return (first[..., None] & second[..., None, :]).reshape(*first.shape[:-1], -1)

        return _pad(functools.reduce(combine, masks), self.space.n)


class FactoredActions(ActionCodec):
    """A MultiDiscrete space with an entry for each choice."""

    def __init__(self, groups: Groups) -> None:
        super().__init__(groups)
        self.space = spaces.MultiDiscrete(_widest([parts.sizes for parts in self.parts]))

    def decode_group(self, parts: ActionParts, actions: np.ndarray) -> Tree:
        choices = actions[..., : len(parts.sizes)].astype(int) % parts.sizes
        return parts.build(choices, np.zeros(0)[None])

    def _widen(self, masks: list[np.ndarray]) -> np.ndarray:
        pairs = itertools.zip_longest(masks, self.space.nvec, fillvalue=masks[0][..., :1] | True)
        return np.concatenate([_pad(mask, width) for mask, width in pairs], axis=-1)


class VectorActions(ActionCodec):
    """A Box: the real numbers, and then a score for each alternative. The best is taken."""

    def __init__(self, groups: Groups) -> None:
        super().__init__(groups)
        limits = np.array(_widest([p.limits + [1] * sum(p.sizes) for p in self.parts]), np.float32)
        self.space = spaces.Box(-limits, limits)

    def decode_group(self, parts: ActionParts, actions: np.ndarray) -> Tree:
        reals, *scores, _ = np.split(actions, np.cumsum([len(parts.limits), *parts.sizes]), axis=-1)
        choices = np.array([own.argmax(axis=-1) for own in scores])
        return parts.build(np.moveaxis(choices, 0, -1), reals)


def action_codec(env: Any, kind: str = "any") -> ActionCodec:
    """Return the codec for a batch's actions.

    Args:
        kind: What the learner takes: a ``"discrete"`` space, a ``"continuous"`` Box, ``"either"``,
            or ``"any"`` of those and MultiDiscrete. ``"own"`` is the agents' own space wherever
            Stable-Baselines3 and Tianshou know its kind, and else ``"any"``.
    """
    groups = Groups.of(env)
    space, parts = groups[0].action_space, [ActionParts(group.action_space) for group in groups]
    is_finite = not any(own.limits for own in parts)
    if kind == "either":
        is_short = all(len(p.sizes) == 1 or math.prod(p.sizes) <= MAX_CHOICES for p in parts)
        kind = "discrete" if is_finite and is_short else "continuous"
    if len(groups) == 1 and _needs_no_codec(space, kind):
        return OwnActions(groups)
    if kind == "continuous" or (kind != "discrete" and not is_finite):
        return VectorActions(groups)
    if kind == "discrete" or all(len(own.sizes) == 1 for own in parts):
        return ListedActions(groups)
    return FactoredActions(groups)


def _needs_no_codec(space: Any, kind: str) -> bool:
    if isinstance(space, spaces.Discrete):
        return space.start == 0 and kind != "continuous"
    if kind == "own" and isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        return len(space.shape) == 1 and not np.any(getattr(space, "start", 0))
    if not isinstance(space, spaces.Box) or kind == "discrete":
        return False
    if kind == "own":
        return space.is_bounded() and len(space.shape) > 0
    # A fresh policy's outputs are about as wide as such a Box, so it learns without rescaling.
    is_centred = (space.low == -space.high) & (space.high >= 0.1) & (space.high <= 10)
    return len(space.shape) == 1 and space.dtype.kind == "f" and is_centred.all()


def _as_rows(mask: Any) -> np.ndarray:
    return np.concatenate([*map(to_numpy, mask)], -1) if isinstance(mask, tuple) else to_numpy(mask)


def _widest(rows: Sequence[Sequence[Any]]) -> list[Any]:
    return [max(column) for column in itertools.zip_longest(*rows, fillvalue=1)]


def _pad(mask: np.ndarray, width: int) -> np.ndarray:
    return np.pad(mask, [(0, 0)] * (mask.ndim - 1) + [(0, width - mask.shape[-1])])
