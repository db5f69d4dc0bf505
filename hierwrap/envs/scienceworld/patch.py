"""Two methods that make ScienceWorld repeatable and quick.

They go into private copies of its class files. The installed jar is never changed.
"""

import zipfile
from pathlib import Path

from hierwrap.envs.scienceworld import classfile as java

_OBJECT, _PARSER = "scienceworld/struct/EnvObject", "scienceworld/input/InputParser$"
_STRING, _SET = "java/lang/String", "scala/collection/immutable/Set"
_TEXT = "Ljava/lang/CharSequence;"
# Each comes twice, because one pass misses a second occurrence that shares a space with the first.
_FILLERS = 2 * ("  ", " a ", " an ", " the ")

CLASSES = (_OBJECT, _PARSER)


def write_patch(jar: Path, folder: Path) -> None:
    """Write the mended classes under ``folder``, which must precede ``jar`` on the class path."""
    with zipfile.ZipFile(jar) as archive:
        for name, mend in {_OBJECT: _hash_by_serial_number, _PARSER: _name_in_bulk}.items():
            target = folder / f"{name}.class"
            target.parent.mkdir(parents=True)
            target.write_bytes(mend(java.ClassFile(archive.read(f"{name}.class"))))


def _hash_by_serial_number(file: java.ClassFile) -> bytes:
    """Add ``int hashCode() { return (int) uuid(); }``.

    The simulator keeps objects in hash sets. Their class compares them by a serial number but
    hashes them by address, so heat flow, listings and numbered choices all come in a chance order.
    Hashing by that serial number picks one of those orders for good.
    """
    uuid = file.call(_OBJECT, "uuid", "()J")
    return file.with_method("hashCode", "()I", java.ALOAD_0, uuid, java.L2I, java.IRETURN)


def _name_in_bulk(file: java.ClassFile) -> bytes:
    """Drop the articles from all of an object's names at once, as lines of one string.

    For each noun in an action, the parser does this to thousands of names. Compiling a regular
    expression for each name was a third of a step's cost.
    """

    def replace(old: str, new: str) -> bytes:
        call = file.call(_STRING, "replace", f"({_TEXT}{_TEXT})L{_STRING};")
        return file.push(old) + file.push(new) + call

    return file.with_method(
        "getObjectReferents",
        f"(L{_OBJECT};L{_OBJECT};)[L{_STRING};",
        java.ALOAD_1 + java.ALOAD_2,
        file.call(_OBJECT, "getReferentsWithContainers", f"(L{_OBJECT};)L{_SET};"),
        *map(file.push, [" ", " \n ", " \n"]),
        file.call_interface(_SET, "mkString", f"({3 * f'L{_STRING};'})L{_STRING};", arguments=3),
        *(replace(filler, " ") for filler in _FILLERS),
        java.ICONST_1 + file.call(_STRING, "substring", f"(I)L{_STRING};"),
        replace("\n ", "\n") + replace(" \n", "\n"),
        file.push("\n") + file.call(_STRING, "split", f"(L{_STRING};)[L{_STRING};"),
        java.ARETURN,
    )
