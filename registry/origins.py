"""Remembers which of the user's modules registered each name, for a run to record."""

import inspect
import traceback
from typing import NamedTuple

_REGISTRY = "hierwrap.registry"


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
        if module == _REGISTRY:  # the module that registers the built-in ids
            return
        if module.partition(".")[0] != "hierwrap":
            file = str(frame.f_globals.get("__file__") or "")
            ORIGINS[kind, name.lower()] = Origin(module, file, is_automatic)
            return
        # Only a call that stays within the registry is the user's own call to register a name.
        is_automatic |= not module.startswith(_REGISTRY)
