"""A registered id's entry point, and the checks on what it takes and returns."""

import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
from pettingzoo import ParallelEnv

from hierwrap.core.assembly import HierarchyOptions
from hierwrap.core.errors import (
    InputError,
    MissingDependencyError,
    RenderModeError,
    check_arguments,
    quote,
)
from hierwrap.core.llm_planner import name_of
from hierwrap.core.specs import resolve
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

_BASELINES = ("none", "random")


class Entry(NamedTuple):
    entry_point: str | Callable[..., Any]
    team: bool
    summary: str

    def __deepcopy__(self, memo: dict[int, Any]) -> "Entry":
        return self  # the entry point may hold a model

    @property
    def function(self) -> Callable[..., Any]:
        try:
            return resolve(self.entry_point)
        except ModuleNotFoundError as error:
            raise MissingDependencyError(
                f"The entry point {self.entry_point} needs the module {error.name!r}. Install it; "
                "`hierwrap doctor` lists the extras."
            ) from error

    @property
    def is_batched(self) -> bool:
        return "num_envs" in inspect.signature(self.function).parameters

    def create(self, **arguments: Any) -> Any:
        """Call the entry point. The names of its arguments match in any case."""
        named = inspect.signature(self.function).parameters
        known = [*HierarchyOptions.__optional_keys__, *named]
        spellings = {name.lower(): name for name in known} | {name: name for name in known}
        spelled = {spellings.get(k, spellings.get(k.lower(), k)): v for k, v in arguments.items()}
        try:
            return self._create(spelled)
        except (TypeError, InputError) as error:
            # A key that is passed on unnamed goes as typed, and in lower case if that is refused.
            refused = set(re.findall(r"'(\w+)'", str(error))) - set(known)
            lowered = _lower_keys(spelled, refused)
            if repr(lowered) == repr(spelled):
                raise
        return self.create(**lowered)

    def _create(self, arguments: dict[str, Any]) -> Any:
        self._check_arguments(arguments)
        hierarchy = self._hierarchy_of(env := self.function(**arguments))
        wanted = arguments.get("planner")
        if isinstance(wanted, str) and wanted in _BASELINES and hierarchy.spec != wanted:
            raise self._error(f"ignored planner={wanted!r}. Pass it on to the wrapper.")
        return env

    def _check_arguments(self, arguments: dict[str, Any]) -> None:
        signature = inspect.signature(self.function)
        try:
            if all(p.kind != p.VAR_KEYWORD for p in signature.parameters.values()):
                check_arguments(arguments, self.function)
            signature.bind(**arguments)
        except RenderModeError:
            raise
        except InputError as error:
            if "subgoal_weight" in signature.parameters:  # it lists a wrapper's arguments
                raise
            raise self._error(
                f"takes {signature}. {error} Or let it pass on **arguments."
            ) from None
        except TypeError as error:
            raise self._error(f"is {error}. Give that a default.") from None

    def _hierarchy_of(self, env: Any) -> Any:
        """Return the hierarchy of what the entry point made, if that is of the registered kind."""
        if isinstance(env, gym.Env) and env.has_wrapper_attr("hierarchy"):
            hierarchy, is_team = env.get_wrapper_attr("hierarchy"), False
        elif isinstance(env, ParallelEnv | BatchedSubgoalWrapper) and hasattr(env, "hierarchy"):
            hierarchy, is_team = env.hierarchy, True
        else:
            raise self._error(f"returned {quote(env)}. Return one of hierwrap's subgoal wrappers.")
        if is_team != self.team:
            raise self._error(f"returned a {type(env).__name__}. Register it with team={is_team}.")
        return hierarchy

    def _error(self, problem: str) -> InputError:
        return InputError(f"The entry point {name_of(self.function)} {problem}")


def _lower_keys(value: Any, keys: set[str]) -> Any:
    if not isinstance(value, dict):
        return value
    return {k.lower() if k in keys else k: _lower_keys(v, keys) for k, v in value.items()}
