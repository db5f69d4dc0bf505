"""Gives a learner one simple action space for a team, and decodes its actions for each agent.

An environment's actions may be nested, mix discrete and continuous parts, and differ among agents.
`action_codec` chooses the codec that suits a learner. `ActionParts` defines "choice".
A *group* is the agents that have the same spaces, and they are its *members*.
"""

import abc
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from hierwrap.core import trees
from hierwrap.core.arrays import Tree, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.wrappers.groups import Groups
from hierwrap.wrappers.observations import MASK

MAX_CHOICES = 10_000
"""The most combinations in a list of actions, and the most values of a Box's integer choice."""
UNBOUNDED = 1e6
"""The bound that learners are shown where a number has none."""


class ActionParts:
    """Splits an action space into choices and real numbers, and builds valid actions from those.

    A choice is one entry with finitely many values, its alternatives. ``Discrete(3)`` is one choice
    of three alternatives, and ``MultiBinary(4)`` is four choices of two.

    Attributes:
        sizes: The number of alternatives in each choice.
        limits: The bound that a learner is shown for each real number. It is 1 for a bounded
            number, for which [-1, 1] is scaled to its range, and else ``UNBOUNDED``.

    >>> parts = ActionParts(spaces.Tuple([spaces.Discrete(3, start=5), spaces.Box(0, 8, (1,))]))
    >>> parts.build(np.array([[2]]), np.array([[0.5]]))
    (array([7]), array([[6.]], dtype=float32))
    """

    def __init__(self, space: gym.Space) -> None:
        self.space = space
        self.sizes: list[int] = []
        self.limits: list[float] = []
        self._add(space)

    def build(self, choices: np.ndarray, reals: np.ndarray) -> Tree:
        """Return the actions for indices ``[..., choices]`` and numbers ``[..., reals]``."""
        choice_columns = iter(np.moveaxis(choices, -1, 0))
        real_columns = iter(np.moveaxis(reals, -1, 0))
        return _build(self.space, choice_columns, real_columns)

    def _add(self, space: gym.Space) -> None:
        """Append a space's choices to ``sizes``, and its real numbers to ``limits``."""
        for (leaf,) in trees.leaves(space):
            if isinstance(leaf, spaces.OneOf):  # one choice among its spaces, and a value for each
                self.sizes.append(len(leaf))
                self._add(spaces.Tuple(leaf.spaces))
                continue
            if leaf.shape is None:  # a space without a fixed shape, such as Text
                raise InputError(
                    f"A network cannot write actions in {leaf}. Offer them as a Discrete list, "
                    "or choose an executor that is a language model."
                )
            integers = _integer_range(leaf)
            if integers is None:
                is_bounded = leaf.bounded_below & leaf.bounded_above
                self.limits += np.where(is_bounded, 1, UNBOUNDED).ravel().tolist()
            else:
                self.sizes += integers.counts.ravel().tolist()


def clip(box: spaces.Box, values: np.ndarray) -> np.ndarray:
    """Return the nearest values in a Box, in its dtype."""
    # With infinite bounds, a large value could overflow a narrow float.
    low = np.nan_to_num(box.low)
    high = np.nan_to_num(box.high)
    if box.dtype.kind != "f":
        values = values.round()
    inside = np.clip(values, low, high)
    # The cast may round a value to just outside the bounds, so it is clipped again.
    return inside.astype(box.dtype).clip(low, high)


class _IntegerRange(NamedTuple):
    """The lowest value of each entry of a space, and the number of its values."""

    start: np.ndarray | np.integer | int
    counts: np.ndarray


def _integer_range(leaf: Any) -> _IntegerRange | None:
    """Return a space's range if its entries are choices, and ``None`` if they are real numbers."""
    if isinstance(leaf, spaces.Discrete):
        return _IntegerRange(leaf.start, np.array(leaf.n, int))
    if isinstance(leaf, spaces.MultiDiscrete):
        return _IntegerRange(leaf.start, leaf.nvec.astype(int))
    if isinstance(leaf, spaces.MultiBinary):
        return _IntegerRange(0, np.full(leaf.shape, 2))
    # What remains is a Box. Its entries are choices if they are integers with few enough values.
    counts = np.asarray(leaf.high.astype(float) - leaf.low.astype(float) + 1)
    if leaf.dtype.kind != "f" and (counts <= MAX_CHOICES).all():
        return _IntegerRange(leaf.low, counts.astype(int))
    return None


def _build(space: gym.Space, choices: Iterator[np.ndarray], reals: Iterator[np.ndarray]) -> Tree:
    """Return actions in a space. Each entry takes the next column of choices or of reals."""

    def build_leaf(leaf: Any) -> np.ndarray:
        if isinstance(leaf, spaces.OneOf):
            return _build_one_of(leaf, choices, reals)
        integers = _integer_range(leaf)
        source = reals if integers is None else choices
        columns = [next(source) for _ in range(math.prod(leaf.shape))]
        batch_shape = columns[0].shape
        values = np.stack(columns, axis=-1).reshape(*batch_shape, *leaf.shape)
        if integers is None:
            return _scale(leaf, values)
        return (values.astype(leaf.dtype) + integers.start).astype(leaf.dtype)

    return trees.map_space(build_leaf, space)


def _build_one_of(
    space: spaces.OneOf, choices: Iterator[np.ndarray], reals: Iterator[np.ndarray]
) -> np.ndarray:
    """Return an array of Gymnasium's ``(index, value)`` pairs."""
    chosen = next(choices)
    values = [trees.unstack(part, _build(part, choices, reals)) for part in space.spaces]
    pairs = [(index, values[index][row]) for row, index in enumerate(chosen.flat)]
    return trees.objects(pairs).reshape(chosen.shape)


def _scale(box: spaces.Box, values: np.ndarray) -> np.ndarray:
    """Map [-1, 1] onto each bounded entry's range. Other entries centre on the value nearest 0."""
    is_bounded = box.bounded_below & box.bounded_above
    # Halved first, so that the width of a very large range does not overflow.
    half_low = np.where(is_bounded, box.low, -1) / 2
    half_high = np.where(is_bounded, box.high, 1) / 2
    centre = np.where(is_bounded, half_low + half_high, trees.blank(box))
    return clip(box, centre + values * (half_high - half_low))


_NO_REALS = np.zeros((1, 0))
"""The ``reals`` for `ActionParts.build` where an action has only choices."""


class ActionCodec(abc.ABC):
    """Shows a learner one Discrete, MultiDiscrete or Box ``space``, whatever the agents' spaces.

    An environment's mask has an entry for each alternative of each choice, as for MaskablePPO.
    """

    space: Any

    def __init__(self, groups: Groups) -> None:
        self.groups = groups
        self.parts = [ActionParts(group.action_space) for group in groups]

    def decode(self, actions: np.ndarray) -> Tree:
        """Return the environment's actions, given a learner's: ``[..., agents, *space.shape]``.

        With several groups, the result is a dict with the keys ``"group_0"``, ``"group_1"``, ...
        """
        agent_axis = -1 - len(self.space.shape)
        by_group = self.groups.take(actions, axis=agent_axis)
        return self.groups.join(list(map(self.decode_group, self.parts, by_group)))

    def mask(self, obs: Tree, info: Mapping[str, Any]) -> np.ndarray | None:
        """Return the mask of the allowed actions, or ``None`` if all are allowed.

        The mask is ``[..., agents, outputs]``, with an output for each alternative in ``space``.

        A mask in the observation takes precedence over one in the info.
        """
        masks: list[Tree | None] = [None] * len(self.groups)
        if MASK in info:
            masks = list(self.groups.take(_concatenated(info[MASK]), axis=-2))
        for index, (_, group_obs) in enumerate(self.groups.split(obs)):
            masks[index] = group_obs.get(MASK, masks[index])

        if isinstance(self.space, spaces.Box):
            return None
        # Where groups have different numbers of actions, the surplus ones must be masked.
        is_padded = len({tuple(parts.sizes) for parts in self.parts}) > 1
        if not is_padded and all(mask is None for mask in masks):
            return None
        return self.groups.interleave(list(map(self.mask_group, self.parts, masks)))

    def mask_group(self, parts: ActionParts, given: Tree | None) -> np.ndarray:
        """Return the allowed actions of one group's agents, given the environment's mask if any."""
        width = sum(parts.sizes)
        mask = np.ones((1, width), bool) if given is None else _concatenated(given).astype(bool)
        # The masks of agents with different spaces arrive padded to the longest.
        widest = max(sum(other.sizes) for other in self.parts)
        if not width <= mask.shape[-1] <= widest:
            raise InputError(
                f"An action_mask for {parts.space} needs {width} entries, one for each alternative "
                f"of each choice, but this one has {mask.shape[-1]}. Give it that length, or "
                "rename it if it is no mask of these actions."
            )
        *choice_masks, _padding = np.split(mask, np.cumsum(parts.sizes), axis=-1)
        return self._join_masks(choice_masks)

    @abc.abstractmethod
    def decode_group(self, parts: ActionParts, actions: np.ndarray) -> Tree:
        """Return one group's actions in its space, given ``[..., members, *space.shape]``."""

    def _join_masks(self, masks: list[np.ndarray]) -> np.ndarray:
        """Return the mask of ``space``, given one mask ``[..., alternatives]`` for each choice."""
        return np.concatenate(masks, axis=-1)


class UnchangedActions(ActionCodec):
    """Passes actions through: all agents have one space, which the learner can use as it is."""

    def __init__(self, groups: Groups) -> None:
        super().__init__(groups)
        self.space = groups[0].action_space

    def decode_group(self, parts: ActionParts, actions: np.ndarray) -> Tree:
        return clip(self.space, actions) if isinstance(self.space, spaces.Box) else actions


class ListedActions(ActionCodec):
    """A Discrete list of all combinations of choices. An index past a group's last wraps around."""

    def __init__(self, groups: Groups) -> None:
        super().__init__(groups)
        for parts in self.parts:
            has_reals = bool(parts.limits)
            if has_reals:
                raise InputError(
                    f"This executor picks from a list of actions, and these are continuous: "
                    f"{parts.space}. Make them discrete, or choose a PPO or sac."
                )
            if not _fits_in_a_list(parts):
                raise InputError(
                    f"This executor picks from a list of at most {MAX_CHOICES:,} actions, and "
                    f"{parts.space} has more. Choose a PPO."
                )
        self.space = spaces.Discrete(max(math.prod(parts.sizes) for parts in self.parts))

    def decode_group(self, parts: ActionParts, actions: np.ndarray) -> Tree:
        combinations = actions.astype(int) % math.prod(parts.sizes)
        indices = np.unravel_index(combinations, parts.sizes)  # an array for each choice
        return parts.build(np.stack(indices, axis=-1), _NO_REALS)

    def _join_masks(self, masks: list[np.ndarray]) -> np.ndarray:
        def combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            """Map ``[..., m]`` and ``[..., n]`` to ``[..., m * n]``, allowed where both are."""
            return (first[..., None] & second[..., None, :]).reshape(*first.shape[:-1], -1)

        return _pad(functools.reduce(combine, masks), self.space.n)


class FactoredActions(ActionCodec):
    """A MultiDiscrete space with an entry for each choice."""

    def __init__(self, groups: Groups) -> None:
        super().__init__(groups)
        self.space = spaces.MultiDiscrete(_widest([parts.sizes for parts in self.parts]))

    def decode_group(self, parts: ActionParts, actions: np.ndarray) -> Tree:
        # The space fits the largest group, so surplus entries are dropped and large indices wrap.
        choices = actions[..., : len(parts.sizes)].astype(int) % parts.sizes
        return parts.build(choices, _NO_REALS)

    def _join_masks(self, masks: list[np.ndarray]) -> np.ndarray:
        # For a choice that this group lacks, only the first alternative is allowed.
        only_first = np.ones_like(masks[0][..., :1])
        pairs = itertools.zip_longest(masks, self.space.nvec, fillvalue=only_first)
        return np.concatenate([_pad(mask, int(width)) for mask, width in pairs], axis=-1)


class VectorActions(ActionCodec):
    """A Box that holds the real numbers, and then a score for each alternative of each choice.

    In each choice, the alternative with the highest score is taken.
    """

    def __init__(self, groups: Groups) -> None:
        super().__init__(groups)
        by_group = [parts.limits + [1] * sum(parts.sizes) for parts in self.parts]
        limits = np.array(_widest(by_group), np.float32)
        self.space = spaces.Box(-limits, limits)

    def decode_group(self, parts: ActionParts, actions: np.ndarray) -> Tree:
        ends = np.cumsum([len(parts.limits), *parts.sizes])
        reals, *scores, _padding = np.split(actions, ends, axis=-1)
        choices = np.array([choice.argmax(axis=-1) for choice in scores])
        return parts.build(np.moveaxis(choices, 0, -1), reals)  # the choices' axis goes last


def action_codec(env: Any, kind: str = "any") -> ActionCodec:
    """Return the codec for a batch's actions.

    Args:
        env: A batch, from ``batched_env`` or ``planner_env``.
        kind: The spaces that the learner can use. ``"discrete"`` is Discrete, ``"continuous"`` is a
            Box, ``"either"`` is one of those two, and ``"any"`` allows MultiDiscrete too. ``"own"``
            keeps the agents' space if Stable-Baselines3 and Tianshou can use it, and is otherwise
            like ``"any"``.
    """
    groups = Groups.of(env)
    all_parts = [ActionParts(group.action_space) for group in groups]
    is_finite = not any(parts.limits for parts in all_parts)
    if kind == "either":
        can_be_listed = is_finite and all(map(_fits_in_a_list, all_parts))
        kind = "discrete" if can_be_listed else "continuous"

    if len(groups) == 1 and _needs_no_codec(groups[0].action_space, kind):
        return UnchangedActions(groups)
    if kind == "discrete":
        return ListedActions(groups)
    if kind == "continuous" or not is_finite:
        return VectorActions(groups)
    if all(len(parts.sizes) == 1 for parts in all_parts):
        return ListedActions(groups)
    return FactoredActions(groups)


def _fits_in_a_list(parts: ActionParts) -> bool:
    """Return whether all combinations of the choices can be listed. A single choice always can."""
    return len(parts.sizes) <= 1 or math.prod(parts.sizes) <= MAX_CHOICES


def _needs_no_codec(space: spaces.Space, kind: str) -> bool:
    """Return whether a learner of this kind can use a space as it is."""
    if isinstance(space, spaces.Discrete):
        return int(space.start) == 0 and kind != "continuous"
    if kind == "own" and isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        starts_at_zero = isinstance(space, spaces.MultiBinary) or not space.start.any()
        return len(space.shape) == 1 and starts_at_zero
    if not isinstance(space, spaces.Box) or kind == "discrete":
        return False
    if kind == "own":
        return space.is_bounded() and len(space.shape) > 0
    # A fresh policy's outputs are about as wide as such a Box, so it learns without rescaling.
    is_centred = (space.low == -space.high) & (space.high >= 0.1) & (space.high <= 10)
    return len(space.shape) == 1 and space.dtype.kind == "f" and bool(is_centred.all())


def _concatenated(mask: Tree) -> np.ndarray:
    """Return a mask as one array. Gymnasium gives a MultiDiscrete's mask as a tuple."""
    if isinstance(mask, tuple):
        return np.concatenate([to_numpy(part) for part in mask], axis=-1)
    return to_numpy(mask)


def _widest(rows: Sequence[Sequence[float]]) -> list[Any]:
    """Return the maximum of each column. A row that is too short counts as 1 there."""
    return [max(column) for column in itertools.zip_longest(*rows, fillvalue=1)]


def _pad(mask: np.ndarray, width: int) -> np.ndarray:
    """Lengthen the last axis to ``width`` with forbidden actions."""
    leading_axes = [(0, 0)] * (mask.ndim - 1)
    return np.pad(mask, [*leading_axes, (0, width - mask.shape[-1])])
