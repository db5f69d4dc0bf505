"""Reads the terrain of a StarCraft II map, which is an MPQ archive."""

import dataclasses
import io
import struct
import zlib

import numpy as np

from hierwrap.core.errors import InputError, require
from hierwrap.envs.starcraft.courses import MOSMAC, fits_mosmac
from hierwrap.envs.starcraft.maps import MAX_SIDE, Terrain, check_size

_HEADER = 32
_LONGEST_MEMBER = _HEADER + 2 * MAX_SIDE**2
_MOST_ENTRIES = 16_384
_STEPS_PER_LEVEL = 64
# What mpyq lets through when an archive is cut short or overwritten.
_DAMAGE = (struct.error, zlib.error, OSError, ValueError, RuntimeError, LookupError, TypeError)


def read_sc2map(data: bytes) -> Terrain:
    """Return cliffs and levels. A map that holds MOSMAC's 14 points gets MOSMAC's trip."""
    flags, levels, painted = _members(
        data, "t3CellFlags", "t3SyncCliffLevel", "PaintedPathingLayer"
    )
    cliffs = _grid("t3CellFlags", flags, b"LFCT", sizes_at=24, kind="u1") & 1 == 1
    heights = _grid("t3SyncCliffLevel", levels, b"CLIF", sizes_at=8, kind="<u2")
    if heights.shape != cliffs.shape:
        raise InputError("Its cliffs and its levels differ in size. Save it again in the editor.")
    if painted:
        raise InputError(
            "It has painted pathing, which is not read, so units would walk where the game blocks "
            "them. Remove that layer in the editor, or draw the map as text or a picture."
        )
    terrain = Terrain(cliffs, heights / _STEPS_PER_LEVEL)
    if fits_mosmac(terrain.walkable):
        return dataclasses.replace(terrain, start=MOSMAC.points[0], target=MOSMAC.points[-1])
    return terrain


def _members(data: bytes, *names: str) -> list[bytes | None]:
    require("starcraft", "mpyq")
    import mpyq

    try:
        _check_header(data)
        archive = mpyq.MPQArchive(io.BytesIO(data), listfile=False)
        for entry in filter(None, map(archive.get_hash_table_entry, names)):
            if archive.block_table[entry.block_table_index].size > _LONGEST_MEMBER:
                raise InputError(
                    f"Its grids have more than {MAX_SIDE} × {MAX_SIDE} cells. Crop it."
                )
        return [archive.read_file(name) for name in names]
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"The archive is damaged ({error}). Get the map again.") from None


def _check_header(data: bytes) -> None:
    """Refuse huge tables before mpyq decrypts them, which it does slowly."""
    if data[:4] not in (b"MPQ\x1a", b"MPQ\x1b"):
        raise InputError("It is not an MPQ archive, as a .SC2Map is. Get the map again.")
    start = struct.unpack_from("<I", data, 8)[0] if data[3] == 0x1B else 0
    if max(struct.unpack_from("<2I", data, start + 24)) > _MOST_ENTRIES:
        raise ValueError(f"it lists more than {_MOST_ENTRIES:,} files")


def _grid(name: str, member: bytes | None, magic: bytes, sizes_at: int, kind: str) -> np.ndarray:
    if member is None or len(member) < _HEADER or not member.startswith(magic):
        raise InputError(f"It has no readable {name}. Save it again in the StarCraft II editor.")
    width, height = struct.unpack_from("<2I", member, sizes_at)
    check_size(width, height)
    if len(member) != _HEADER + width * height * np.dtype(kind).itemsize:
        raise InputError(f"Its {name} does not hold {width} × {height} cells. Get the map again.")
    return np.frombuffer(member, kind, offset=_HEADER).reshape(height, width)
