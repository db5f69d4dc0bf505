"""Keeps Gymnasium from copying a model whenever ``env.spec`` is read."""

import dataclasses
from typing import Any

from gymnasium.envs.registration import EnvSpec


class SharedArguments(dict[str, Any]):
    """Keyword arguments whose deep copy shares the planner, and with it any loaded model."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "SharedArguments":
        return SharedArguments(self)


def share_arguments(spec: EnvSpec | None) -> EnvSpec | None:
    return spec and dataclasses.replace(spec, kwargs=SharedArguments(spec.kwargs))
