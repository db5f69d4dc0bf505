"""The record of one registered id, which calls its entry point and checks the result.

An *entry point* is the function that makes the id's subgoal wrapper, or a ``"module:function"``
string that names it. An *extra* is the group of optional packages that the id needs.
"""

import contextlib
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
from pettingzoo import ParallelEnv

from hierwrap.core.assembly import HierarchyOptions, is_assembly_deferred
from hierwrap.core.errors import (
    InputError,
    MissingDependencyError,
    RenderModeError,
    check_arguments,
    quote,
)
from hierwrap.core.hierarchy import Hierarchy
from hierwrap.core.llm_planner import name_of
from hierwrap.core.specs import resolve
from hierwrap.envs.installation import Extra, Finding
from hierwrap.envs.text.task import TextTask
from hierwrap.registry.unread_arguments import never_reads
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

Arguments = dict[str, Any]

_BASELINE_PLANNERS = ("none", "random")
# Trainers pass these to every id, and an environment may have no use for them.
_OPTIONAL_ARGUMENTS = ("device", "render_mode")


class Entry(NamedTuple):
    """What ``hierwrap.register`` was given for an id. That function describes the fields.

    An entry is a tuple, so that a Gymnasium spec that holds one can be written as JSON.

    Attributes:
        text_defaults: The id's default ``executor``, and its defaults for that one's settings.
    """

    entry_point: str | Callable[..., Any]
    team: bool
    summary: str
    extra: Extra | None = None
    text_task: str | Callable[..., TextTask] | None = None
    doctor: str | Callable[[], list[Finding]] | None = None
    text_defaults: Mapping[str, Any] | None = None

    def __deepcopy__(self, memo: dict[int, object]) -> "Entry":
        return self  # Gymnasium copies specs freely, and the entry point may hold a model

    @property
    def function(self) -> Callable[..., Any]:
        """The entry point, imported if it is a string."""
        return self.load(self.entry_point)

    @property
    def is_batched(self) -> bool:
        """Whether the entry point makes all the worlds of a batch at once."""
        return "num_envs" in inspect.signature(self.function).parameters

    def load(self, target: str | Callable[..., Any]) -> Callable[..., Any]:
        """Import one of the entry's functions. An error says how to install a missing module."""
        try:
            with self._naming_the_extra():
                return resolve(target)
        except ModuleNotFoundError as error:
            raise MissingDependencyError(
                f"The entry point {target} needs the module {error.name!r}. Install it; "
                "`hierwrap doctor` lists the extras."
            ) from error

    def create(self, **arguments: Any) -> Any:
        """Call the entry point, and return its subgoal wrapper. Argument names may be in any case.

        A name that the entry point or the hierarchy declares gets its declared spelling. Any other
        goes through ``**kwargs`` to code whose signature is unknown, so it is tried as typed and
        then in lower case. If every spelling is refused, the first spelling's error is raised.
        """
        declared = [
            *HierarchyOptions.__optional_keys__,
            *inspect.signature(self.function).parameters,
        ]
        refusals: list[Exception] = []
        for spelling in _spellings(_spell_as_declared(arguments, declared), declared):
            try:
                return self._call(spelling)
            except (TypeError, InputError) as error:
                refusals.append(error)
        raise refusals[0]

    def ignored(self, keywords: Collection[str]) -> list[str]:
        """Return the keywords that the entry point never reads. They may be in any case."""
        if self.text_task is not None:
            # A text environment is passed its protocol's arguments, whether it needs them or not.
            keywords = [keyword for keyword in keywords if keyword == "planner"]
        declared = inspect.signature(self.function).parameters
        return [
            keyword
            for keyword in keywords
            if keyword not in _OPTIONAL_ARGUMENTS
            and never_reads(self.function, _declared_spelling(keyword, declared))
        ]

    def _call(self, arguments: Arguments) -> Any:
        """Call the entry point with one spelling of the arguments, and return its wrapper."""
        self._check_arguments(arguments)
        with self._naming_the_extra():
            env = self.function(**arguments)
        # A batch uses only its first world's hierarchy, so its other worlds put off assembling
        # theirs. The checks below would assemble one, and the first world has passed them already.
        if is_assembly_deferred():
            return env
        self._refuse_ignored(arguments, self._hierarchy_of(env))
        return env

    def _refuse_ignored(self, arguments: Arguments, hierarchy: Hierarchy) -> None:
        """Refuse an argument that had no effect, as a comparison over its values would be false."""
        ignored = self.ignored(arguments)
        planner = arguments.get("planner")
        if isinstance(planner, str) and planner.lower() == hierarchy.spec.lower():
            # The wrapper has the requested planner, even if the entry point hard-codes it.
            ignored = [name for name in ignored if name != "planner"]
        elif isinstance(planner, str) and planner in _BASELINE_PLANNERS:
            ignored.insert(0, "planner")  # the wrapper has another planner than this baseline
        if ignored:
            setting = f"{ignored[0]}={quote(arguments[ignored[0]])}"
            raise self._error(f"ignored {setting}. Pass it on to the wrapper, or leave it out.")

    @contextlib.contextmanager
    def _naming_the_extra(self) -> Iterator[None]:
        """Turn a failed import of a module of the extra into an error with the install command."""
        try:
            yield
        except ModuleNotFoundError as error:
            package = str(error.name).partition(".")[0]
            if self.extra is not None and package in self.extra.modules:
                self.extra.check().require()
            raise

    def _check_arguments(self, arguments: Arguments) -> None:
        """Refuse arguments that do not fit the entry point's signature, before it is called."""
        signature = inspect.signature(self.function)
        kinds = [parameter.kind for parameter in signature.parameters.values()]
        try:
            if inspect.Parameter.VAR_KEYWORD not in kinds:
                check_arguments(arguments, self.function)
            signature.bind(**arguments)
        except RenderModeError:
            # This error must stay a TypeError. Stable-Baselines3 passes a render_mode to every id,
            # and tries again without one only after a TypeError.
            raise
        except InputError as error:
            # An entry point with this parameter is taken to list all of a wrapper's arguments, so
            # the advice to pass more of them on would not help.
            if "subgoal_weight" in signature.parameters:
                raise
            problem = f"takes {signature}. {error} Or let it pass on **arguments."
            raise self._error(problem) from None
        except TypeError as error:  # such as "missing a required argument: 'size'"
            raise self._error(f"is {error}. Give that a default.") from None

    def _hierarchy_of(self, env: object) -> Hierarchy:
        """Return the hierarchy of the environment that the entry point made.

        Refuse anything that is no subgoal wrapper, or that contradicts the entry's ``team``.
        """
        hierarchy = None
        if isinstance(env, gym.Env) and env.has_wrapper_attr("hierarchy"):
            hierarchy = env.get_wrapper_attr("hierarchy")
        elif isinstance(env, ParallelEnv | BatchedSubgoalWrapper):
            # PettingZoo's wrappers forward attributes, so the class alone does not tell.
            hierarchy = getattr(env, "hierarchy", None)
        if hierarchy is None:
            raise self._error(f"returned {quote(env)}. Return one of hierwrap's subgoal wrappers.")

        is_team = not isinstance(env, gym.Env)
        if is_team != self.team:
            raise self._error(f"returned a {type(env).__name__}. Register it with team={is_team}.")
        return hierarchy

    def _error(self, problem: str) -> InputError:
        return InputError(f"The entry point {name_of(self.function)} {problem}")


def _spell_as_declared(arguments: Arguments, declared: Collection[str]) -> Arguments:
    """Rename each argument that differs from a declared name only in case."""
    return {_declared_spelling(typed, declared): value for typed, value in arguments.items()}


def _declared_spelling(typed: str, declared: Collection[str]) -> str:
    """Return the declared name that differs from a typed one only in case, or the typed one."""
    if typed in declared:
        return typed
    by_lower_case = {name.lower(): name for name in declared}
    return by_lower_case.get(typed.lower(), typed)


def _spellings(arguments: Arguments, declared: Collection[str]) -> Iterator[Arguments]:
    """Yield the arguments as typed, and then with undeclared names in lower case.

    An argument that is a dict, such as ``scenario_arguments``, may hold names too. Only one such
    table changes at a time, because the keys of another may be data.

    >>> list(_spellings({"N": 5, "Max_Cycles": 3}, declared=[]))
    [{'N': 5, 'Max_Cycles': 3}, {'N': 5, 'max_cycles': 3}, {'n': 5, 'max_cycles': 3}]
    """
    for spelling in [arguments, *_in_lower_case(arguments, keep=declared)]:
        yield spelling
        for name, value in spelling.items():
            if isinstance(value, dict) and all(isinstance(key, str) for key in value):
                for table in _in_lower_case(value):
                    yield {**spelling, name: table}


def _in_lower_case(table: Arguments, keep: Collection[str] = ()) -> Iterator[Arguments]:
    """Yield up to two copies of a table, with more and more of its keys in lower case.

    The first copy spares keys of one letter, such as ``N``, and the second does not. A copy that
    changes nothing new is left out. The keys in ``keep`` never change.
    """
    capitalised = [key for key in table if key != key.lower() and key not in keep]
    words = [key for key in capitalised if len(key) > 1]
    if words:
        yield _lower_keys(table, words)
    if capitalised != words:
        yield _lower_keys(table, capitalised)


def _lower_keys(table: Arguments, keys: Collection[str]) -> Arguments:
    return {(key.lower() if key in keys else key): value for key, value in table.items()}
