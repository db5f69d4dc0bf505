"""Rewrites two methods of ScienceWorld's jar, so that it is repeatable and quick.

The methods go into private copies of two class files, and the installed jar is never changed.
`_ClassFile` knows just enough of the format (JVM specification, chapter 4) to set one method.

Signatures are the JVM's descriptors (section 4.3): the arguments in brackets, and then the result.
``I`` is an int, ``J`` a long, ``Lname;`` an object and ``[`` an array, so ``()J`` returns a long.
"""

import struct
import zipfile
from pathlib import Path

_OBJECT = "scienceworld/struct/EnvObject"
_PARSER = "scienceworld/input/InputParser$"
_STRING = "java/lang/String"
_SET = "scala/collection/immutable/Set"

CLASSES = (_OBJECT, _PARSER)
"""The patched classes."""

# The words that the parser drops from a name, and a double space.
# Each comes twice, because one pass misses a second occurrence that shares a space with the first.
_FILLERS = 2 * ("  ", " a ", " an ", " the ")

# Instructions (JVM specification, chapter 6).
_ICONST_1 = b"\x04"
_LDC_W = b"\x13"
_ALOAD_0 = b"\x2a"
_ALOAD_1 = b"\x2b"
_ALOAD_2 = b"\x2c"
_L2I = b"\x88"
_IRETURN = b"\xac"
_ARETURN = b"\xb0"
_INVOKEVIRTUAL = b"\xb6"
_INVOKEINTERFACE = b"\xb9"

# Tags of the constant pool's entries (section 4.4), and the size of each entry of fixed length.
_UTF8_TAG = 1
_LONG_TAG = 5
_DOUBLE_TAG = 6
_CLASS_TAG = 7
_STRING_TAG = 8
_METHOD_TAG = 10
_INTERFACE_METHOD_TAG = 11
_NAME_AND_TYPE_TAG = 12
_ENTRY_BYTES = {3: 5, 4: 5, 5: 9, 6: 9, 7: 3, 8: 3, 9: 5, 10: 5, 11: 5, 12: 5, 15: 4, 16: 3, 18: 5}

# A class file begins with a magic number and a version, and then the constant pool's count.
_POOL_COUNT_OFFSET = 8
_POOL_OFFSET = 10
_PUBLIC = 1
_SLOTS = 4  # Enough stack, and enough locals, for a call with three arguments.


def write_patch(jar: Path, folder: Path) -> None:
    """Write the patched classes under ``folder``, which must precede ``jar`` on the class path."""
    patches = {_OBJECT: _hash_by_serial_number, _PARSER: _name_in_bulk}
    with zipfile.ZipFile(jar) as archive:
        for name, patch in patches.items():
            original = _ClassFile(archive.read(f"{name}.class"))
            target = folder / f"{name}.class"
            target.parent.mkdir(parents=True)
            target.write_bytes(patch(original))


def _hash_by_serial_number(file: "_ClassFile") -> bytes:
    """Add ``int hashCode() { return (int) uuid(); }``.

    The simulator keeps objects in hash sets. Their class compares them by a serial number but
    hashes them by address, so heat flow, listings and numbered choices all come in a random order.
    Hashing by the serial number fixes one of those orders.
    """
    code = [_ALOAD_0, file.call(_OBJECT, "uuid", "()J"), _L2I, _IRETURN]
    return file.with_method("hashCode", "()I", code)


def _name_in_bulk(file: "_ClassFile") -> bytes:
    """Drop the articles from all of an object's names at once, as lines of one string.

    For each noun in an action, the parser does this to thousands of names. The stock method
    compiles a regular expression for each name, which is a third of a step's cost.
    """
    string = f"L{_STRING};"
    text = "Ljava/lang/CharSequence;"

    def replace(old: str, new: str) -> bytes:
        call = file.call(_STRING, "replace", f"({text}{text}){string}")
        return file.push(old) + file.push(new) + call

    code = [
        # object.getReferentsWithContainers(perspective).mkString(" ", " \n ", " \n")
        _ALOAD_1,
        _ALOAD_2,
        file.call(_OBJECT, "getReferentsWithContainers", f"(L{_OBJECT};)L{_SET};"),
        file.push(" "),
        file.push(" \n "),
        file.push(" \n"),
        file.call_interface(_SET, "mkString", f"({string}{string}{string}){string}", arguments=3),
        # Drop the fillers, and then the spaces that stand round each name.
        *[replace(filler, " ") for filler in _FILLERS],
        _ICONST_1,
        file.call(_STRING, "substring", f"(I){string}"),
        replace("\n ", "\n"),
        replace(" \n", "\n"),
        # Return the lines.
        file.push("\n"),
        file.call(_STRING, "split", f"({string})[{string}"),
        _ARETURN,
    ]
    return file.with_method("getObjectReferents", f"(L{_OBJECT};L{_OBJECT};)[{string}", code)


class _ClassFile:
    """A compiled class. Each method that returns an instruction adds the constants that it uses."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._next_constant = self._read_int(_POOL_COUNT_OFFSET)
        self._texts: dict[int, bytes] = {}
        self._pool_end = self._read_pool()
        self._added_constants = b""

    def push(self, text: str) -> bytes:
        """Return the instruction that pushes a string."""
        return _LDC_W + self._add_constant(_STRING_TAG, self._add_text(text)).to_bytes(2)

    def call(self, class_name: str, name: str, signature: str) -> bytes:
        """Return the instruction that calls a method of a class."""
        method = self._add_method(_METHOD_TAG, class_name, name, signature)
        return _INVOKEVIRTUAL + method.to_bytes(2)

    def call_interface(self, interface: str, name: str, signature: str, arguments: int) -> bytes:
        """Return the instruction that calls a method of an interface."""
        method = self._add_method(_INTERFACE_METHOD_TAG, interface, name, signature)
        # The operands are the method, the number of arguments with the receiver, and a fixed 0.
        return _INVOKEINTERFACE + struct.pack(">HBB", method, 1 + arguments, 0)

    def with_method(self, name: str, signature: str, instructions: list[bytes]) -> bytes:
        """Return the class file with a new public method, which replaces any of the same name.

        The instructions must not branch, because no stack map is written for them.
        """
        new_method = self._encode_method(name, signature, b"".join(instructions))

        # The pool is followed by the flags, the class, its parent (2 bytes each), and then the
        # tables of interfaces, fields and methods. Each table starts with a count of 2 bytes.
        interfaces_start = self._pool_end + 6
        fields_start = interfaces_start + 2 + 2 * self._read_int(interfaces_start)
        _, methods_start = self._read_members(fields_start)
        methods, methods_end = self._read_members(methods_start)
        kept = [method for method in methods if self._name_of(method) != name.encode()]
        return b"".join(
            [
                self._data[:_POOL_COUNT_OFFSET],
                self._next_constant.to_bytes(2),
                self._data[_POOL_OFFSET : self._pool_end],
                self._added_constants,
                self._data[self._pool_end : methods_start],
                (len(kept) + 1).to_bytes(2),
                *kept,
                new_method,
                self._data[methods_end:],
            ]
        )

    def _encode_method(self, name: str, signature: str, code: bytes) -> bytes:
        """Return a ``method_info`` (section 4.6) whose one attribute is its code (4.7.3)."""
        no_exceptions_or_attributes = bytes(4)
        body = struct.pack(">HHI", _SLOTS, _SLOTS, len(code)) + code + no_exceptions_or_attributes
        header = struct.pack(">HHHH", _PUBLIC, self._add_text(name), self._add_text(signature), 1)
        return header + struct.pack(">HI", self._add_text("Code"), len(body)) + body

    def _add_method(self, tag: int, class_name: str, name: str, signature: str) -> int:
        name_and_type = self._add_constant(
            _NAME_AND_TYPE_TAG, self._add_text(name), self._add_text(signature)
        )
        class_index = self._add_constant(_CLASS_TAG, self._add_text(class_name))
        return self._add_constant(tag, class_index, name_and_type)

    def _add_text(self, text: str) -> int:
        return self._add_constant(_UTF8_TAG, len(text), tail=text.encode("ascii"))

    def _add_constant(self, tag: int, *numbers: int, tail: bytes = b"") -> int:
        """Add an entry to the constant pool, and return its index."""
        self._added_constants += struct.pack(f">B{len(numbers)}H", tag, *numbers) + tail
        index = self._next_constant
        self._next_constant += 1
        return index

    def _read_pool(self) -> int:
        """Note the pool's texts by index, and return the offset at which the pool ends."""
        offset = _POOL_OFFSET
        index = 1
        while index < self._next_constant:
            tag = self._data[offset]
            if tag == _UTF8_TAG:
                size = 3 + self._read_int(offset + 1)  # The tag and the length take 3 bytes.
                self._texts[index] = self._data[offset + 3 : offset + size]
            else:
                size = _ENTRY_BYTES[tag]
            offset += size
            # A long or a double takes up two indices.
            index += 2 if tag in (_LONG_TAG, _DOUBLE_TAG) else 1
        return offset

    def _read_members(self, table_start: int) -> tuple[list[bytes], int]:
        """Return the entries of a table of fields or methods, and the offset at which it ends."""
        members = []
        offset = table_start + 2
        for _ in range(self._read_int(table_start)):
            # A member starts with its flags, name, signature and count of attributes, 2 bytes each.
            # An attribute starts with its name (2 bytes) and the length of its body (4 bytes).
            member_start = offset
            attribute_count = self._read_int(member_start + 6)
            offset += 8
            for _ in range(attribute_count):
                offset += 6 + self._read_int(offset + 2, size=4)
            members.append(self._data[member_start:offset])
        return members, offset

    def _name_of(self, member: bytes) -> bytes:
        return self._texts[int.from_bytes(member[2:4])]

    def _read_int(self, offset: int, size: int = 2) -> int:
        return int.from_bytes(self._data[offset : offset + size])
