"""A text space that holds any string, also when Gymnasium flattens it or shares its memory.

Gymnasium's ``Text`` space allows only a fixed set of characters. Gymnasium chooses its functions
for flattening and for shared memory by a space's type, so this module registers those for
``FreeText``. A flattened string is ``[max_length]`` character indices, padded at the end.
"""

import ctypes
import multiprocessing
import string
import sys
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import utils as vector


class FreeText(gym.spaces.Text):
    """Any string up to a length. Samples are printable ASCII.

    >>> "aller à la cuisine" in FreeText(100), "" in FreeText(100)
    (True, True)
    """

    def __init__(self, max_length: int, *, seed: int | None = None) -> None:
        printable = string.ascii_letters + string.digits + string.punctuation + " \t\n"
        super().__init__(max_length, min_length=0, charset=printable, seed=seed)

    def contains(self, x: object) -> bool:
        return isinstance(x, str) and len(x) <= self.max_length

    def character_index(self, char: str) -> np.int32:
        """Return the index that stands for a character in a flattened string.

        The ``n`` printable characters have the indices below ``n``, and Gymnasium pads with ``n``.
        Any other character has the index ``n + 1`` plus its Unicode code point.
        """
        if char in self.character_set:
            return super().character_index(char)
        return np.int32(len(self.character_set) + 1 + ord(char))

    def __repr__(self) -> str:
        return f"FreeText({self.max_length})"


@gym.spaces.flatten_space.register(FreeText)
def _flatten_space(space: FreeText) -> gym.spaces.Box:
    last = space.character_index(chr(sys.maxunicode))
    return gym.spaces.Box(0, last, (space.max_length,), np.int32)


@gym.spaces.unflatten.register(FreeText)
def _unflatten(space: FreeText, x: np.ndarray) -> str:  # type: ignore[misc]
    printable = space.character_list
    padding = len(printable)
    characters = []
    for index in x[x != padding].astype(int):
        if index < padding:
            characters.append(printable[index])
        else:
            code_point = index - padding - 1
            characters.append(chr(code_point))
    return "".join(characters)


class _SharedTexts(Sequence[str]):
    """A live view of strings in shared memory: per row, a length and then code points.

    AsyncVectorEnv reads shared memory once, and deep-copies the result at every step. Plain
    strings would therefore keep their first value. This view decodes the memory at each copy.

    Attributes:
        rows: ``[environments, 1 + max_length]`` little-endian 32-bit integers (``"<u4"``). Code
            points in that form are UTF-32-LE text, so a row is decoded without a loop.
    """

    def __init__(self, memory: Any, space: FreeText) -> None:
        self.rows = np.frombuffer(memory.get_obj(), "<u4").reshape(-1, space.max_length + 1)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self)[index]
        row = self.rows[index]
        length = row[0]
        # "surrogatepass" allows lone surrogates, which a Python string may hold but UTF-32 may not.
        return row[1 : 1 + length].tobytes().decode("utf-32-le", "surrogatepass")

    def __deepcopy__(self, memo: dict[int, Any]) -> tuple[str, ...]:
        return tuple(self)


@vector.create_shared_memory.register(FreeText)
def _create_shared_memory(space: FreeText, n: int = 1, ctx: Any = multiprocessing) -> Any:
    return ctx.Array(ctypes.c_uint32, n * (space.max_length + 1))


@vector.read_from_shared_memory.register(FreeText)
def _read_shared_memory(space: FreeText, shared_memory: Any, n: int = 1) -> Any:
    return _SharedTexts(shared_memory, space)


@vector.write_to_shared_memory.register(FreeText)
def _write_shared_memory(space: FreeText, index: int, value: str, shared_memory: Any) -> None:
    row = _SharedTexts(shared_memory, space).rows[index]
    row[0] = len(value)
    row[1 : 1 + len(value)] = np.frombuffer(value.encode("utf-32-le", "surrogatepass"), "<u4")
