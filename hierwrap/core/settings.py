"""The one way to check settings: a frozen dataclass whose annotations pydantic enforces."""

import dataclasses
import functools
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

import pydantic

from hierwrap.core.errors import InputError, check_choice, quote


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
        for name, hint in _hints(type(self)).items():
            checked = _validate(name, value := getattr(self, name), hint)
            # Checkpoints hash their settings, in which 3 and 3.0 differ.
            object.__setattr__(self, name, value if type(value) is int else checked)

    @classmethod
    def names(cls) -> list[str]:
        return list(_hints(cls))

    @classmethod
    def from_table(cls, table: Mapping[str, Any], noun: str = "setting") -> Self:
        """Build the settings from a TOML table. ``noun`` is what an error calls a key."""
        hints = _hints(cls)
        for key in table:
            check_choice(noun, key, hints)
        for field in dataclasses.fields(cls):
            is_required = field.default is field.default_factory is dataclasses.MISSING
            if is_required and field.name not in table:
                raise InputError(f"The {noun} {field.name!r} is missing. Add it.")
        return cls(**{key: _validate(key, value, hints[key]) for key, value in table.items()})


def _hints(kind: type[Settings]) -> dict[str, Any]:
    hints = _type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


_type_hints: Callable[..., Any] = functools.cache(typing.get_type_hints)
_adapter = functools.cache(pydantic.TypeAdapter)


def _describe_type(kind: Any) -> str:
    if typing.get_origin(kind) is typing.Literal:
        return " or ".join(map(repr, typing.get_args(kind)))
    return "true or false" if kind is bool else f"of type {kind.__name__}"


def _validate(name: str, value: Any, hint: Any) -> Any:
    """Return a value as its annotated type. TOML has no tuples, and reads 1e6 as a float."""
    kind, *limits = typing.get_args(hint) if typing.get_origin(hint) is Annotated else [hint]
    if dataclasses.is_dataclass(kind) and isinstance(value, Mapping):
        return hint.from_table(value)
    if typing.get_origin(kind) is typing.Literal:
        check_choice(name, value, typing.get_args(kind))
    if kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        plain = tuple(value) if isinstance(value, list) else value
        return _adapter(hint).validate_python(plain, strict=True)
    except pydantic.ValidationError as error:
        is_mistyped = error.errors()[0]["type"].endswith("_type") or not limits
        wanted = (
            f"of type {getattr(kind, '__name__', kind)}" if is_mistyped else limits[0].description
        )
        if typing.get_origin(kind) is typing.Union:
            wanted = " or ".join(map(_describe_type, typing.get_args(kind)))
        raise InputError(f"{name} must be {wanted}, not {quote(value)}.") from None
