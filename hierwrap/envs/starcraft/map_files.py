"""Reads a ``Terrain`` from a text grid, a PNG picture or a StarCraft II ``.SC2Map``."""

import dataclasses
import io
import os
import struct
import warnings
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from hierwrap.core.errors import InputError, quote, require
from hierwrap.core.files import decode_text, errors_about
from hierwrap.envs.starcraft.courses import MOSMAC, fits_mosmac
from hierwrap.envs.starcraft.maps import MAX_SIDE, Point, Terrain, centres_of, check_size

_MAX_FILE_BYTES = 100_000_000
_MAX_TEXT_BYTES = 8 * MAX_SIDE**2
_TEXT_SYMBOLS = "#.ST"
_COLOUR_MARGIN = 80  # by which a mark's green or red must exceed the other two channels


class _GridFormat(NamedTuple):
    """A file in a ``.SC2Map`` that holds a 32-byte header and then one value for each cell."""

    name: str
    magic: bytes
    size_offset: int
    """Where the header holds the width and the height."""
    dtype: str


_CELL_FLAGS = _GridFormat("t3CellFlags", b"LFCT", size_offset=24, dtype="u1")
_CLIFF_LEVELS = _GridFormat("t3SyncCliffLevel", b"CLIF", size_offset=8, dtype="<u2")
_GRID_HEADER_BYTES = 32
_STEPS_PER_LEVEL = 64  # The file stores a cell's height in 64ths of a level.

# A .SC2Map is an MPQ archive. It begins with its header, or with user data that points to it.
_MPQ_HEADER = b"MPQ\x1a"
_MPQ_USER_DATA = b"MPQ\x1b"
_MAX_MEMBER_BYTES = _GRID_HEADER_BYTES + 2 * MAX_SIDE**2
_MAX_TABLE_ENTRIES = 16_384
# What mpyq raises when an archive is cut short or overwritten.
_MPYQ_ERRORS = (struct.error, zlib.error, OSError, ValueError, RuntimeError, LookupError, TypeError)


def read_map(path: str | os.PathLike[str]) -> Terrain:
    r"""Return the terrain in a ``.SC2Map``, a PNG or a text file.

    Pictures and text have north at the top. In a PNG, dark pixels are blocked, green marks the
    start and red the target. In text, ``#`` is blocked, ``.`` is open, ``S`` is the start and ``T``
    the target.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "map.txt").write_text(".#T\nS..")
    ...     terrain = read_map(Path(folder, "map.txt"))
    >>> terrain.start, terrain.target
    ((0.5, 0.5), (2.5, 1.5))
    """
    file = Path(path).expanduser()
    if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises on overlong names)
        raise InputError(
            f"There is no map file {str(path)[:300]!r}. "
            "Give the path of a .SC2Map, a PNG or a text grid, or 'flat' or 'generated'."
        )
    if file.stat().st_size > _MAX_FILE_BYTES:
        megabytes = _MAX_FILE_BYTES // 10**6
        raise InputError(f"{file} is larger than {megabytes} MB. Choose a smaller map.")

    data = file.read_bytes()
    suffix = file.suffix.lower()
    with errors_about(file):
        if suffix == ".sc2map" or data.startswith(b"MPQ"):
            return read_sc2map(data)
        if suffix == ".png" or data.startswith(b"\x89PNG"):
            return _read_png(data)
        return _read_text(data)


def _read_text(data: bytes) -> Terrain:
    if len(data) > _MAX_TEXT_BYTES:
        raise InputError(f"It is too long for a grid of {MAX_SIDE} × {MAX_SIDE} cells. Crop it.")

    rows: list[str] = []
    for number, line in enumerate(decode_text(data).splitlines(), start=1):
        row = "".join(line.upper().split())
        if not row:
            continue
        unknown = row.strip(_TEXT_SYMBOLS)  # starts at the first unknown symbol, if there is one
        if unknown:
            symbol = quote(unknown[0])
            raise InputError(f"Line {number} has {symbol}. Use only '#', '.', 'S' and 'T'.")
        if rows and len(row) != len(rows[0]):
            raise InputError(
                f"Line {number} has {len(row)} cells, not {len(rows[0])}. Even out the rows."
            )
        rows.append(row)
    if not rows:
        raise InputError("It is empty. Write a row of '#' and '.' on each line.")

    check_size(len(rows[0]), len(rows))
    cells = np.array([list(row) for row in reversed(rows)])  # Row 0 is in the south.
    return _flat_terrain(blocked=cells == "#", start=cells == "S", target=cells == "T")


def _read_png(data: bytes) -> Terrain:
    pixels = _decode_png(data)[::-1]  # A terrain's row 0 is in the south.
    red, green, blue = np.moveaxis(pixels.astype(int), -1, 0)
    start = green - np.maximum(red, blue) > _COLOUR_MARGIN
    target = red - np.maximum(green, blue) > _COLOUR_MARGIN
    is_dark = pixels.mean(axis=-1) < 128
    return _flat_terrain(is_dark & ~start & ~target, start, target)


def _decode_png(data: bytes) -> np.ndarray:
    """Return ``[rows, columns, 3]`` bytes. Transparent pixels are white."""
    try:
        # Opening reads only the header, so the size is checked before any pixel is decoded.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image: Image.Image = Image.open(io.BytesIO(data), formats=["PNG"])
        check_size(image.width, image.height)
        if image.mode.startswith("I"):  # Pillow would clip 16-bit greys, not scale them
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        white = Image.new("RGBA", image.size, "white")
        opaque = Image.alpha_composite(white, image.convert("RGBA"))
    except Image.DecompressionBombError:
        raise InputError(f"The picture is far larger than {MAX_SIDE} a side. Scale it.") from None
    except (OSError, SyntaxError):
        raise InputError("It is not a whole PNG picture. Save it again as a PNG.") from None
    return np.asarray(opaque)[..., :3]


def _flat_terrain(blocked: np.ndarray, start: np.ndarray, target: np.ndarray) -> Terrain:
    """Return a terrain with one level, from three ``[y, x]`` masks."""
    levels = np.ones(blocked.shape)
    return Terrain(blocked, levels, _centre_of("start", start), _centre_of("target", target))


def _centre_of(name: str, mark: np.ndarray) -> Point | None:
    """Return the middle of a mark, or ``None`` if no cell is marked.

    The mark is a ``[y, x]`` mask, which may cover several adjacent cells.
    """
    _, n_patches = ndimage.label(mark, structure=np.ones((3, 3)))  # Diagonal cells touch too.
    if n_patches > 1:
        raise InputError(f"The {name} is marked in {n_patches} places. Keep one.")
    if n_patches == 0:
        return None
    x, y = centres_of(np.argwhere(mark).mean(axis=0))  # from [y, x] to (x + 0.5, y + 0.5)
    return float(x), float(y)


def read_sc2map(data: bytes) -> Terrain:
    """Return the cliffs and levels of a StarCraft II map.

    MOSMAC is a benchmark in which a team crosses a map along a course of 14 points. A map of its
    size, on which all those points are walkable, gets MOSMAC's start and target.
    """
    names = [_CELL_FLAGS.name, _CLIFF_LEVELS.name, "PaintedPathingLayer"]
    flags_file, levels_file, painted_pathing = _read_members(data, names)
    # The lowest bit of a cell's flags marks a cliff.
    cliffs = (_read_grid(flags_file, _CELL_FLAGS) & 1) == 1
    heights = _read_grid(levels_file, _CLIFF_LEVELS)
    if heights.shape != cliffs.shape:
        raise InputError("Its cliffs and its levels differ in size. Save it again in the editor.")
    if painted_pathing:
        raise InputError(
            "It has painted pathing, which is not read, so units would walk where the game blocks "
            "them. Remove that layer in the editor, or draw the map as text or a picture."
        )
    terrain = Terrain(cliffs, heights / _STEPS_PER_LEVEL)
    if fits_mosmac(terrain.walkable):
        return dataclasses.replace(terrain, start=MOSMAC.points[0], target=MOSMAC.points[-1])
    return terrain


def _read_members(data: bytes, names: list[str]) -> list[bytes | None]:
    """Return some files of an MPQ archive, with ``None`` for each that it lacks."""
    require("starcraft", "mpyq")
    import mpyq

    try:
        _check_archive_header(data)
        archive = mpyq.MPQArchive(io.BytesIO(data), listfile=False)
        for name in names:
            entry = archive.get_hash_table_entry(name)
            if entry and archive.block_table[entry.block_table_index].size > _MAX_MEMBER_BYTES:
                raise InputError(
                    f"Its grids have more than {MAX_SIDE} × {MAX_SIDE} cells. Crop it."
                )
        return [archive.read_file(name) for name in names]
    except InputError:
        raise  # an InputError is a ValueError too
    except _MPYQ_ERRORS as error:
        raise InputError(f"The archive is damaged ({error}). Get the map again.") from None


def _check_archive_header(data: bytes) -> None:
    """Refuse huge tables before mpyq decrypts them, which it does slowly."""
    if data.startswith(_MPQ_HEADER):
        header_offset = 0
    elif data.startswith(_MPQ_USER_DATA):
        (header_offset,) = struct.unpack_from("<I", data, 8)
    else:
        raise InputError("It is not an MPQ archive, as a .SC2Map is. Get the map again.")
    # The header holds the number of entries in the hash table, and then in the block table.
    table_sizes = struct.unpack_from("<2I", data, header_offset + 24)
    if max(table_sizes) > _MAX_TABLE_ENTRIES:
        raise ValueError(f"it lists more than {_MAX_TABLE_ENTRIES:,} files")


def _read_grid(member: bytes | None, grid: _GridFormat) -> np.ndarray:
    """Return the ``[y, x]`` values in one file of the archive."""
    if member is None or len(member) < _GRID_HEADER_BYTES or not member.startswith(grid.magic):
        raise InputError(
            f"It has no readable {grid.name}. Save it again in the StarCraft II editor."
        )
    width, height = struct.unpack_from("<2I", member, grid.size_offset)
    check_size(width, height)
    if len(member) != _GRID_HEADER_BYTES + width * height * np.dtype(grid.dtype).itemsize:
        raise InputError(
            f"Its {grid.name} does not hold {width} × {height} cells. Get the map again."
        )
    return np.frombuffer(member, grid.dtype, offset=_GRID_HEADER_BYTES).reshape(height, width)
