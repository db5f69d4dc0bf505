"""Writes the smallest archives that hold a StarCraft II map's terrain."""

import struct
import zlib

import numpy as np
from mpyq import MPQArchive

_HASHER = MPQArchive.__new__(MPQArchive)
_STORED_WHOLE_AND_COMPRESSED = 0x81000200


def terrain_members(cliffs, levels):
    size = struct.pack("<2I", *cliffs.shape[::-1])
    return {
        "t3CellFlags": b"LFCT" + bytes(20) + size + (cliffs + 2).astype("u1").tobytes(),
        "t3SyncCliffLevel": b"CLIF" + bytes(4) + size + bytes(16) + _levels(levels),
    }


def archive(members):
    body = b""
    hashes = []
    blocks = []
    for index, (name, content) in enumerate(members.items()):
        packed = min(content, b"\x02" + zlib.compress(content), key=len)
        hashes += [_HASHER._hash(name, "HASH_A"), _HASHER._hash(name, "HASH_B"), 0, index]
        blocks += [32 + len(body), len(packed), len(content), _STORED_WHOLE_AND_COMPRESSED]
        body += packed
    tables = _encrypt(hashes, "(hash table)") + _encrypt(blocks, "(block table)")
    at = 32 + len(body)
    count = len(members)
    fields = 32, at + len(tables), 0, 3, at, at + 16 * count, count, count
    return struct.pack("<4s2I2H4I", b"MPQ\x1a", *fields) + body + tables


def _levels(levels):
    return (np.asarray(levels) * 64).astype("<u2").tobytes()


def _encrypt(words, table):
    """The cipher is a stream that depends on earlier words, so decrypting a zero reveals it."""
    key = _HASHER._hash(table, "TABLE")
    secret = b""
    for word in words:
        stream = _HASHER._decrypt(secret + bytes(4), key)[-4:]
        secret += struct.pack("<I", word ^ int.from_bytes(stream, "little"))
    return secret
