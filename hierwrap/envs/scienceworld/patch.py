"""Make ScienceWorld repeatable by giving its objects the ``hashCode`` that they lack.

The simulator keeps objects in hash sets. Their class compares them by a serial number but hashes
them by address, so heat flow, listings and numbered choices all come in a chance order. Hashing
by that serial number picks one of those orders for good. The method is added to a private copy of
the class file (JVM specification, chapter 4); the installed jar is never changed.
"""

import struct
import zipfile
from pathlib import Path

_CLASS = "scienceworld/struct/EnvObject.class"
_POOL_START = 10
_UTF8, _LONG, _DOUBLE, _METHOD, _NAME_AND_TYPE = 1, 5, 6, 10, 12
_ENTRY_BYTES = {3: 5, 4: 5, 5: 9, 6: 9, 7: 3, 8: 3, 9: 5, 10: 5, 11: 5, 12: 5, 15: 4, 16: 3, 18: 5}
_PUBLIC = 1


def write_patch(jar: Path, folder: Path) -> None:
    """Write the mended class under ``folder``, which must precede ``jar`` on the class path."""
    with zipfile.ZipFile(jar) as archive:
        original = archive.read(_CLASS)
    target = folder / _CLASS
    target.parent.mkdir(parents=True)
    target.write_bytes(_add_hash_code(original))


def _add_hash_code(data: bytes) -> bytes:
    """Return the class with ``public int hashCode() { return (int) uuid(); }``."""
    first = _u2(data, _POOL_START - 2)
    pool_end = _skip_pool(data, first)
    methods = _skip_fields(data, pool_end)

    name, signature, code, getter, getter_signature, getter_type, call = range(first, first + 7)
    constants = [
        *(_utf8(text) for text in (b"hashCode", b"()I", b"Code", b"uuid", b"()J")),
        struct.pack(">BHH", _NAME_AND_TYPE, getter, getter_signature),
        struct.pack(">BHH", _METHOD, _u2(data, pool_end + 2), getter_type),
    ]
    # aload_0, invokevirtual uuid, l2i, ireturn
    instructions = struct.pack(">BBHBB", 0x2A, 0xB6, call, 0x88, 0xAC)
    # Two stack slots, one local; then no exception table and no attributes.
    body = struct.pack(">HHI", 2, 1, len(instructions)) + instructions + bytes(4)
    method = struct.pack(">HHHHHI", _PUBLIC, name, signature, 1, code, len(body)) + body
    return b"".join(
        [
            data[: _POOL_START - 2],
            struct.pack(">H", first + len(constants)),
            data[_POOL_START:pool_end],
            *constants,
            data[pool_end:methods],
            struct.pack(">H", _u2(data, methods) + 1),
            method,
            data[methods + 2 :],
        ]
    )


def _skip_pool(data: bytes, count: int) -> int:
    at, index = _POOL_START, 1
    while index < count:
        tag = data[at]
        at += 3 + _u2(data, at + 1) if tag == _UTF8 else _ENTRY_BYTES[tag]
        index += 2 if tag in (_LONG, _DOUBLE) else 1
    return at


def _skip_fields(data: bytes, pool_end: int) -> int:
    interfaces = pool_end + 6
    fields = interfaces + 2 + 2 * _u2(data, interfaces)
    at = fields + 2
    for _ in range(_u2(data, fields)):
        attributes = _u2(data, at + 6)
        at += 8
        for _ in range(attributes):
            at += 6 + int.from_bytes(data[at + 2 : at + 6])
    return at


def _u2(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 2])


def _utf8(text: bytes) -> bytes:
    return struct.pack(">BH", _UTF8, len(text)) + text
