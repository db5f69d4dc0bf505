"""Compares, prints and copies subgoals, which may be any Python objects.

A subgoal's *value* is a hashable key that identifies it (``value_of``). Its text (``text_of``)
cannot be that key: a long array prints without its middle, and two objects may print alike. The
object itself is not safe to keep either, as an environment may change it in place, so ``snapshot``
and ``GuardedSubgoal`` keep a copy.
"""

import copy
import dataclasses
import inspect
import math
import numbers
from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from enum import Enum
from typing import Any

import numpy as np

from hierwrap.core.arrays import is_tensor, to_numpy

# An instance of exactly these types, and not of a subclass, is its own key in ``value_of``.
_EXACT_ATOMS = {str, int, bool, bytes, type(None)}
# Immutable types that have no parts to copy.
_ATOMS = (str, bytes, int, float, np.bool_, np.number, Enum, type(None))
_SEQUENCES = (tuple, list, deque)
_SETS = (set, frozenset)


class GuardedSubgoal:
    """A mutable subgoal, protected against an environment that changes it in place.

    What ``get`` returns depends on what has happened to the user's object:

    - While the object is unchanged, ``get`` returns the object itself, so that ``is`` and
      dictionary look-ups work on it.
    - After an array or a container in it was changed in place, as by ``cell[0] = 9``, ``get``
      returns a copy made before the change.
    - After an attribute was assigned to, as by ``door.is_open = True``, the object is taken for a
      thing in the world. It is *live*: ``get`` keeps returning it, with all its later changes.

    A subgoal that is itself an array or a tensor is always returned as a copy.

    Attributes:
        text: The subgoal's text when it was given.
        value: The subgoal's key for comparisons, as from ``value_of``, when it was given.

    >>> cell = [2, 5]
    >>> guarded = GuardedSubgoal(cell)
    >>> cell[0] = 9
    >>> guarded.get()
    [2, 5]
    """

    def __init__(self, subgoal: Any) -> None:
        self._copy = snapshot(subgoal)
        self._subgoal = self._copy if _is_array(subgoal) else subgoal
        self._attributes = _attributes(subgoal)
        self.text = text_of(subgoal)
        # An object whose ``__deepcopy__`` returns itself is live from the start. Unless it defines
        # equality, its identity is its key, so that it stays the same subgoal however it changes.
        is_live = self._copy is subgoal and hasattr(subgoal, "__deepcopy__")
        if is_live and not _compares_itself(subgoal):
            self.value: object = type(subgoal), id(subgoal)
        else:
            self.value = value_of(subgoal)

    def get(self) -> Any:
        """Return the subgoal, or its copy if the subgoal has been written over."""
        if self._subgoal is self._copy:  # only the copy, or only the live object, is left
            return self._subgoal
        attributes = _attributes(self._subgoal)
        was_assigned_to = any(
            attributes.get(name) is not old for name, old in self._attributes.items()
        )
        if was_assigned_to:  # from here on, the object stays live
            self._copy = self._subgoal
        elif value_of(self._subgoal) != self.value:
            self._subgoal = self._copy
        return self._subgoal


def is_constant(value: object) -> bool:
    """Return whether a value is certain never to change, so that it needs no copy.

    >>> is_constant((2, "north")), is_constant([2, "north"])
    (True, False)
    """
    if isinstance(value, _ATOMS):
        return True
    if isinstance(value, tuple | frozenset):
        return all(map(is_constant, value))
    settings = _dataclass_settings(value)
    if settings is not None and settings.frozen:
        return all(map(is_constant, _attributes(value).values()))
    return _is_shared(value)


def snapshot(value: Any) -> Any:
    """Return a deep copy, which refers to the original environments, functions and classes.

    A value that cannot be copied, such as one that holds a lock, is returned as it is. In a
    dictionary, only the entries that cannot be copied are kept in that way.
    """
    # This is the memo of ``deepcopy``: by the id of a part, what to use instead of copying it.
    replacements: dict[int, Any] = {}
    visited: set[int] = set()
    waiting = [value]
    while waiting:
        part = waiting.pop()
        if isinstance(part, _ATOMS) or id(part) in visited:
            continue
        visited.add(id(part))
        if is_tensor(part):  # deepcopy would copy all the storage behind a slice
            replacements[id(part)] = part.detach().clone()
        elif _is_shared(part):
            replacements[id(part)] = part
        elif isinstance(part, dict):
            waiting.extend(part.values())
        elif isinstance(part, _SEQUENCES + _SETS):
            waiting.extend(part)
        else:
            waiting.extend(_attributes(part).values())
    try:
        return copy.deepcopy(value, replacements)
    except Exception:  # each class refuses to be copied with a different error
        if isinstance(value, dict):
            return {key: snapshot(part) for key, part in value.items()}
        return value


def value_of(subgoal: Any, _parents: tuple[int, ...] = ()) -> Hashable:
    """Return a key that two subgoals share exactly if they are equal.

    Containers and arrays are compared by content, a hashable object by its ``__eq__``, and any
    other object by its attributes.

    Args:
        subgoal: Any object.
        _parents: In a recursive call, the ids of the enclosing objects, for detecting a cycle.

    >>> class Door:
    ...     def __init__(self, cell):
    ...         self.cell = cell
    >>> value_of(Door(np.arange(2000))) == value_of(Door(np.arange(2000))) != value_of(Door(7))
    True
    """
    kind: Any = type(subgoal)
    if kind in _EXACT_ATOMS:
        return subgoal
    if isinstance(subgoal, str):
        return str(subgoal)
    if isinstance(subgoal, Enum):
        return kind, subgoal.name
    if isinstance(subgoal, float | np.floating):
        # NaN does not equal itself, so it cannot be a key.
        return "nan" if math.isnan(subgoal) else float(subgoal)
    if isinstance(subgoal, np.integer | np.bool_):
        return int(subgoal)
    if _is_shared(subgoal):
        return kind, id(subgoal)
    if id(subgoal) in _parents:
        return "cycle", _parents.index(id(subgoal))

    parents = (*_parents, id(subgoal))
    if _is_array(subgoal):
        return _array_value(subgoal, parents)
    if isinstance(subgoal, _SEQUENCES):
        return kind, *[value_of(part, parents) for part in subgoal]
    if isinstance(subgoal, _SETS):
        members = [value_of(member, parents) for member in subgoal]
        return set, *sorted(members, key=repr)
    if isinstance(subgoal, Mapping):
        pairs = [value_of(pair, parents) for pair in subgoal.items()]
        return dict, *sorted(pairs, key=repr)
    return _object_value(subgoal, parents)


def text_of(subgoal: Any) -> str:
    """Return ``str(subgoal)``, except where that would differ from one process to the next.

    A set is printed in order. An object that would print its address shows its attributes.

    >>> class Door:
    ...     def __init__(self, keys):
    ...         self.keys = keys
    >>> text_of(Door({"red", "blue"}))
    'Door(keys={blue, red})'
    """
    if type(subgoal) is str:
        return subgoal
    if _prints_its_address(subgoal) and _attributes(subgoal):
        shown = [f"{name}={_short_text(part)}" for name, part in _attributes(subgoal).items()]
        return f"{type(subgoal).__name__}({', '.join(shown)})"
    if isinstance(subgoal, _SETS):
        return _short_text(subgoal)
    return str(subgoal)


def in_fixed_order(subgoals: Iterable[Any]) -> list[Any]:
    """Return subgoals as a list. A set is sorted, as its order differs between processes.

    >>> in_fixed_order({10, 9}), in_fixed_order({"b", "a"}), in_fixed_order(["b", "a"])
    ([9, 10], ['a', 'b'], ['b', 'a'])
    """
    if not isinstance(subgoals, _SETS):
        return list(subgoals)
    if all(isinstance(subgoal, numbers.Real) for subgoal in subgoals):
        return sorted(subgoals)
    return sorted(subgoals, key=lambda subgoal: repr(value_of(subgoal)))


def _dataclass_settings(value: object) -> Any:
    """Return the arguments of a value's ``@dataclass``, or ``None`` if it has none."""
    return getattr(type(value), "__dataclass_params__", None)


def _is_array(value: object) -> bool:
    return hasattr(type(value), "__array__")


def _is_shared(value: object) -> bool:
    """Return whether a value is an environment, code or a sentinel such as ``object()``.

    Such a value is not data. It is never copied, and it is compared by identity.
    """
    kind = type(value)
    is_environment = all(callable(getattr(kind, name, None)) for name in ("step", "reset"))
    is_code = inspect.isclass(value) or inspect.isroutine(value) or inspect.ismodule(value)
    return kind is object or is_environment or is_code


def _compares_itself(value: object) -> bool:
    """Return whether a value defines equality, and a hash to go with it."""
    kind = type(value)
    return kind.__eq__ is not object.__eq__ and kind.__hash__ is not None


def _prints_its_address(value: object) -> bool:
    kind = type(value)
    return kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__


def _short_text(value: object) -> str:
    """Return ``str(value)``, but with a set in order, and a class's name in place of an address."""
    if isinstance(value, _SETS):
        return "{" + ", ".join(map(_short_text, in_fixed_order(value))) + "}"
    return type(value).__name__ if _prints_its_address(value) else str(value)


def _attributes(value: object) -> dict[str, Any]:
    """Return an object's attributes, be they in its ``__dict__`` or in slots."""
    attributes = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        slots = vars(kind).get("__slots__", ())
        if isinstance(slots, str):
            slots = [slots]
        for name in slots:
            if not name.startswith("__") and hasattr(value, name):
                attributes[name] = getattr(value, name)
    return attributes


def _array_value(values: Any, parents: tuple[int, ...]) -> Hashable:
    """Return the key of an array or a tensor. For numbers, the key is the shape and the bytes."""
    array = to_numpy(values)
    holds_real_numbers = array.dtype.kind in "biuf"  # booleans, integers, unsigned ones or floats
    if array.ndim == 0 or not holds_real_numbers:
        return value_of(array.tolist(), parents)
    # One dtype makes 1 equal 1.0, and adding zero makes -0.0 equal 0.0.
    return array.shape, (array.astype(np.float64) + 0.0).tobytes()


def _object_value(subgoal: Any, parents: tuple[int, ...]) -> Hashable:
    """Return the key of an object that is neither an atom, an array nor a container."""
    kind: Any = type(subgoal)
    settings = _dataclass_settings(subgoal)
    if settings is not None and settings.eq:
        compared = [field.name for field in dataclasses.fields(subgoal) if field.compare]
        return kind, *[value_of(getattr(subgoal, name), parents) for name in compared]
    if _compares_itself(subgoal):
        unchanging = subgoal if is_constant(subgoal) else snapshot(subgoal)
        return kind, unchanging
    attributes = _attributes(subgoal)
    if not attributes and not _prints_its_address(subgoal):  # a built-in type shows only its text
        return kind, str(subgoal)
    return kind, value_of(attributes, parents)
