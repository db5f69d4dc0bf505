"""The names of ScienceWorld's tasks and simplifications, and checks of those that a user gives.

A *simplification* is an aid that the simulator offers, such as starting with all doors open.
"""

from collections.abc import Sequence

from scienceworld.constants import ID2TASK
from scienceworld.constants import TASKS as _RECORDS

from hierwrap.core.errors import InputError, unknown

TOPICS: dict[str, str] = {record["task_name"]: record["topic"] for record in _RECORDS}
"""The topic of each task, such as ``"Matter"`` for ``"boil"``."""

TASKS = tuple(TOPICS)
SIMPLIFICATIONS = (
    "easy",
    "teleportAction",
    "openDoors",
    "openContainers",
    "selfWateringFlowerPots",
    "noElectricalAction",
)


def task_names(task: str | Sequence[str]) -> tuple[str, ...]:
    """Return the tasks meant by a name, an id, ``"all"`` or several of these.

    >>> task_names("4-3, boil")
    ('find-plant', 'boil')
    """
    if task == "all":
        return TASKS
    names = tuple(ID2TASK.get(name, name) for name in _listed("task", task))
    if not names:
        raise InputError('No task was named. Give one, such as "find-plant", or "all".')
    for name in names:
        if name not in TOPICS:
            raise unknown("task", name, TASKS)
    return tuple(dict.fromkeys(names))


def simplification_string(simplifications: str | Sequence[str], task: str) -> str:
    """Check that the simplifications suit the task, and join them as the simulator takes them."""
    names = _listed("simplifications", simplifications)
    for name in names:
        if name not in SIMPLIFICATIONS:
            raise unknown("simplification", name, SIMPLIFICATIONS)
    if "easy" in names and len(names) > 1:
        raise InputError("The simplification 'easy' stands for several. Give it alone.")
    if "noElectricalAction" in names and TOPICS[task] == "Electricity":
        raise InputError(f"The task {task!r} needs wiring. Leave out 'noElectricalAction'.")
    return ",".join(names)


def _listed(argument: str, names: str | Sequence[str]) -> list[str]:
    """Return the names in a list or between commas. ``argument`` is only for the error's text."""
    if not isinstance(names, Sequence):
        raise InputError(f"`{argument}` takes a name or a list of names, not {names!r}.")
    parts = names.split(",") if isinstance(names, str) else map(str, names)
    return [part.strip() for part in parts if part.strip()]
