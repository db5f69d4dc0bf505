"""The check on a name that a user registers an executor, a planner or a planner learner under."""

from collections.abc import Collection

from hierwrap.core.errors import InputError, quote


def check_new_name(kind: str, name: object, taken: Collection[str]) -> None:
    """Refuse a name that is taken, or has more than letters, digits, hyphens and underscores."""
    is_word = isinstance(name, str) and name.replace("-", "_").isidentifier()
    if not is_word or str(name).lower() in taken:
        raise InputError(f"{quote(name)} cannot name {kind}. Choose a word that is not taken.")
