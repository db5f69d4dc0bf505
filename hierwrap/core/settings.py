"""The base class of all settings: a frozen dataclass whose annotations pydantic enforces.

Annotate a field with a plain type, with a range such as `Count` or `Share`, or with
``Annotated[float, between(low, high)]``.
"""

import dataclasses
import functools
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from hierwrap.core.errors import InputError, check_choice, quote
from hierwrap.core.files import errors_about, read_versioned


def between(low: float, high: float) -> Any:
    """Return the annotation of a number from ``low`` to ``high``, both included."""
    return pydantic.Field(ge=low, le=high, description=f"from {low:,} to {high:,}")


def above(low: float, high: float) -> Any:
    """Return the annotation of a number above ``low``, and at most ``high``."""
    return pydantic.Field(gt=low, le=high, description=f"above {low:,} and at most {high:,}")


Count = Annotated[int, between(1, 10**12)]
Natural = Annotated[int, between(0, 10**12)]
Seed = Annotated[int, between(0, 2**63 - 1)]
Share = Annotated[float, between(0, 1)]
Positive = Annotated[float, above(0, 10**12)]
NonNegative = Annotated[float, between(0, 10**12)]


@dataclasses.dataclass(frozen=True)
class Settings:
    """Subclass it as a frozen dataclass. A bad value raises an ``InputError`` with its name.

    >>> @dataclasses.dataclass(frozen=True)
    ... class SGDSettings(Settings):
    ...     momentum: Share = 0.9
    >>> SGDSettings.from_table({"momentum": 2})
    Traceback (most recent call last):
    hierwrap.core.errors.InputError: momentum must be from 0 to 1, not 2.
    """

    def __post_init__(self) -> None:
        """Check every field, and store its converted value although the dataclass is frozen."""
        for name, annotation in _annotations(type(self)).items():
            value = getattr(self, name)
            converted = _validate(name, value, annotation)
            # An int that is passed for a float field stays an int. A checkpoint is matched by a
            # hash of the settings as JSON, so one saved with 3 would be refused with 3.0.
            if type(value) is not int:
                object.__setattr__(self, name, converted)

    @classmethod
    def names(cls) -> list[str]:
        """Return the names of the fields, in order."""
        return list(_annotations(cls))

    @classmethod
    def from_table(cls, table: Mapping[str, Any], noun: str = "setting") -> Self:
        """Build the settings from a TOML table. ``noun`` is what an error calls a key."""
        annotations = _annotations(cls)
        for key in table:
            check_choice(noun, key, annotations)
        for field in dataclasses.fields(cls):
            if field.name not in table and not _has_default(field):
                raise InputError(f"The {noun} {field.name!r} is missing. Add it.")
        values = {key: _validate(key, value, annotations[key]) for key, value in table.items()}
        return cls(**values)

    @classmethod
    def from_json_file(cls, path: Path, version: int) -> Self | None:
        """Read a small JSON file with a ``format``. Return ``None`` if there is no such file."""
        table = read_versioned(path, version)
        if table is None:
            return None
        del table["format"]
        with errors_about(path):
            return cls.from_table(table, "key")


# Both are slow, and are asked the same question each time that settings are built.
_type_hints: Callable[..., dict[str, Any]] = functools.cache(typing.get_type_hints)
_type_adapter = functools.cache(pydantic.TypeAdapter)


def _annotations(settings_type: type[Settings]) -> dict[str, Any]:
    """Return each field's annotation, with its range."""
    hints = _type_hints(settings_type, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(settings_type)}


def _has_default(field: dataclasses.Field[Any]) -> bool:
    missing = dataclasses.MISSING
    return field.default is not missing or field.default_factory is not missing


def _validate(name: str, value: Any, annotation: Any) -> Any:
    """Return a value converted to its annotated type, or raise an error that names the field."""
    kind = annotation
    allowed_range = None
    if typing.get_origin(annotation) is Annotated:
        kind, allowed_range, *_ = typing.get_args(annotation)

    if dataclasses.is_dataclass(kind) and isinstance(value, Mapping):
        return annotation.from_table(value)
    if typing.get_origin(kind) is typing.Literal:
        check_choice(name, value, typing.get_args(kind))

    # TOML reads 1e6 as a float, and has no tuples.
    if kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    converted = tuple(value) if isinstance(value, list) else value
    try:
        return _type_adapter(annotation).validate_python(converted, strict=True)
    except pydantic.ValidationError as error:
        # pydantic names such errors "int_type", "string_type" and so on.
        has_wrong_type = error.errors()[0]["type"].endswith("_type")
        if typing.get_origin(kind) is typing.Union:
            wanted = " or ".join(map(_describe_alternative, typing.get_args(kind)))
        elif has_wrong_type or allowed_range is None:
            wanted = f"of type {getattr(kind, '__name__', kind)}"  # ``int | str`` has no name
        else:
            wanted = allowed_range.description
        raise InputError(f"{name} must be {wanted}, not {quote(value)}.") from None


def _describe_alternative(kind: Any) -> str:
    """Return words for one member of a union, to follow "must be"."""
    if typing.get_origin(kind) is typing.Literal:
        return " or ".join(map(repr, typing.get_args(kind)))
    return "true or false" if kind is bool else f"of type {kind.__name__}"
