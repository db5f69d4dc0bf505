"""The check on a name that a user registers an executor, a planner or a planner learner under."""

import re
from collections.abc import Collection

from hierwrap.core.errors import InputError, quote


def check_new_name(kind: str, name: object, taken: Collection[str]) -> None:
    """Refuse a name that is taken, or that is not a Python identifier apart from its hyphens.

    Args:
        kind: What is being named, with its article, such as ``"a planner"``. The error shows it.
        name: The new name, in any case.
        taken: The names that may not be used, in lower case.
    """
    is_word = isinstance(name, str) and re.fullmatch(r"[\w-]+", name)
    if not is_word or str(name).lower() in taken:
        raise InputError(f"{quote(name)} cannot name {kind}. Choose a word that is not taken.")
