"""A text space that holds any string, also when Gymnasium flattens it or shares its memory."""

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
        """Number the printable characters, then the padding, and then all others by code point."""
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
        characters.append(printable[index] if index < padding else chr(index - padding - 1))
    return "".join(characters)


class _SharedTexts(Sequence[str]):
    """A live view of strings in shared memory: per row, a length and then code points.

    AsyncVectorEnv reads shared memory once, and deep-copies the result at every step. That suits
    array views, but would freeze plain strings at their first value.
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
