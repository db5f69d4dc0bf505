"""Remembers which of the user's modules registered each name, for a run to record."""

import inspect
import traceback
from typing import NamedTuple


class Origin(NamedTuple):
    """The module whose call registered a name.

    Attributes:
        module: Its ``__name__``.
        file: Its file, which is empty for a notebook.
        is_automatic: Whether it only passed a function to ``hierwrap.train``. Importing such a
            module does not register the name.
    """

    module: str
    file: str
    is_automatic: bool


ORIGINS: dict[tuple[str, str], Origin] = {}
"""By the kind of thing, such as ``"planner"``, and its name in lower case."""


def note_origin(kind: str, name: str) -> None:
    """Note the nearest caller outside hierwrap as the origin of a name, unless it is built in."""
    is_automatic = False
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        module = str(frame.f_globals.get("__name__"))
        if module == "hierwrap.registry":  # the module that registers the built-in ids
            return
        if module.partition(".")[0] != "hierwrap":
            file = frame.f_globals.get("__file__") or ""
            ORIGINS[kind, name.lower()] = Origin(module, file, is_automatic)
            return
        is_automatic |= module.startswith("hierwrap.runs.")
