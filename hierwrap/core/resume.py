"""The one resume guard: stored work goes on only under the settings that it was started with."""

import json
from collections.abc import Mapping
from typing import Any

from hierwrap.core.abilities import HasSettingsDigest, implements
from hierwrap.core.errors import InputError, quote

_DECODING = "a digest of the planner's server and decoding settings"


def decoding_of(planner: object) -> dict[str, str]:
    """Return a digest of a planner's server and decoding settings, as a setting to store.

    The dict is empty if the planner has no such digest.
    """
    if not implements(planner, HasSettingsDigest):
        return {}
    return {_DECODING: str(planner.settings_digest)}


def check_resumable(place: object, stored: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    """Raise an error that names the first setting that differs. Values compare as JSON.

    Args:
        place: Where the work is stored, for the message.
        stored: The settings that the work was started with.
        current: The settings that it would go on with.

    >>> check_resumable("runs/a", {"env": {"size": 5}}, {"env": {"size": 7}})
    Traceback (most recent call last):
    hierwrap.core.errors.InputError: runs/a was started with size=5, not 7. Give the same settings to resume it, or another folder.
    """  # noqa: E501
    stored, current = json.loads(json.dumps([stored, current], default=str))
    if _DECODING not in stored:  # the oldest runs did not store it
        current.pop(_DECODING, None)
    for key in current | stored:
        before = stored.get(key)
        now = current.get(key)
        if isinstance(before, dict) and isinstance(now, dict):
            check_resumable(place, before, now)
        elif before != now:
            raise InputError(
                f"{place} was started with {key}={quote(before)}, not {quote(now)}. "
                "Give the same settings to resume it, or another folder."
            )
