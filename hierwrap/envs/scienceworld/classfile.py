"""Just enough of Java's class file format (JVM specification, chapter 4) to set one method."""

import struct

ALOAD_0, ALOAD_1, ALOAD_2 = b"\x2a", b"\x2b", b"\x2c"
ICONST_1, L2I, IRETURN, ARETURN = b"\x04", b"\x88", b"\xac", b"\xb0"

_POOL_START = 10
_UTF8, _LONG, _DOUBLE, _CLASS, _STRING = 1, 5, 6, 7, 8
_METHOD, _INTERFACE_METHOD, _NAME_AND_TYPE = 10, 11, 12
_ENTRY_BYTES = {3: 5, 4: 5, 5: 9, 6: 9, 7: 3, 8: 3, 9: 5, 10: 5, 11: 5, 12: 5, 15: 4, 16: 3, 18: 5}
_PUBLIC = 1
_SLOTS = 4  # Enough stack, and enough locals, for a call with three arguments.


class ClassFile:
    """A class whose constants can be added to. Its instruction methods return bytecode."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._count = self._u2(_POOL_START - 2)
        self._texts: dict[int, bytes] = {}
        self._pool_end = self._read_pool()
        self._added = b""

    def push(self, text: str) -> bytes:
        return struct.pack(">BH", 0x13, self._entry(_STRING, self._utf8(text)))

    def call(self, owner: str, name: str, signature: str) -> bytes:
        return struct.pack(">BH", 0xB6, self._method(_METHOD, owner, name, signature))

    def call_interface(self, owner: str, name: str, signature: str, arguments: int) -> bytes:
        method = self._method(_INTERFACE_METHOD, owner, name, signature)
        return struct.pack(">BHBB", 0xB9, method, 1 + arguments, 0)

    def with_method(self, name: str, signature: str, *instructions: bytes) -> bytes:
        """Return the class with a public method, free of branches, in place of any namesake."""
        code = b"".join(instructions)
        # After the code come an empty exception table and no attributes.
        body = struct.pack(">HHI", _SLOTS, _SLOTS, len(code)) + code + bytes(4)
        names = self._utf8(name), self._utf8(signature)
        method = struct.pack(">HHHHHI", _PUBLIC, *names, 1, self._utf8("Code"), len(body)) + body
        interfaces = self._pool_end + 6
        _, start = self._members(interfaces + 2 + 2 * self._u2(interfaces))
        methods, end = self._members(start)
        kept = [m for m in methods if self._texts[int.from_bytes(m[2:4])] != name.encode()]
        return b"".join(
            [
                self._data[: _POOL_START - 2],
                self._count.to_bytes(2),
                self._data[_POOL_START : self._pool_end],
                self._added,
                self._data[self._pool_end : start],
                (len(kept) + 1).to_bytes(2),
                *kept,
                method,
                self._data[end:],
            ]
        )

    def _method(self, tag: int, owner: str, name: str, signature: str) -> int:
        typed_name = self._entry(_NAME_AND_TYPE, self._utf8(name), self._utf8(signature))
        return self._entry(tag, self._entry(_CLASS, self._utf8(owner)), typed_name)

    def _utf8(self, text: str) -> int:
        return self._entry(_UTF8, len(text), tail=text.encode("ascii"))

    def _entry(self, tag: int, *numbers: int, tail: bytes = b"") -> int:
        """Add a constant, and return its index."""
        self._added += struct.pack(f">B{len(numbers)}H", tag, *numbers) + tail
        self._count += 1
        return self._count - 1

    def _read_pool(self) -> int:
        at, index = _POOL_START, 1
        while index < self._count:
            tag = self._data[at]
            size = 3 + self._u2(at + 1) if tag == _UTF8 else _ENTRY_BYTES[tag]
            if tag == _UTF8:
                self._texts[index] = self._data[at + 3 : at + size]
            at, index = at + size, index + (2 if tag in (_LONG, _DOUBLE) else 1)
        return at

    def _members(self, table: int) -> tuple[list[bytes], int]:
        """Return the entries of a table of fields or methods, and where it ends."""
        members, at = [], table + 2
        for _ in range(self._u2(table)):
            start, at = at, at + 8
            for _ in range(self._u2(start + 6)):
                at += 6 + int.from_bytes(self._data[at + 2 : at + 6])
            members.append(self._data[start:at])
        return members, at

    def _u2(self, at: int) -> int:
        return int.from_bytes(self._data[at : at + 2])
