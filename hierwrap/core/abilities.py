"""The optional abilities of planners, language models and translators, each as a Protocol.

A part needs only the methods in ``hierwrap.core.parts``. hierwrap uses each attribute below where
a part has it. A part need not inherit from anything.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard, TypeVar

import numpy as np

if TYPE_CHECKING:
    from hierwrap.core.questions import Question
    from hierwrap.core.scene import Situation, Situations
    from hierwrap.core.subgoals import Plan

_Ability = TypeVar("_Ability")


def implements(thing: object, protocol: Callable[..., _Ability]) -> TypeGuard[_Ability]:
    """Return whether an object has every member of a Protocol, and none of them is ``None``.

    ``isinstance`` would not do. On Python 3.11 it takes longer than a step of CartPole, and from
    3.12 it overlooks the members that a wrapper forwards with ``__getattr__``.

    >>> class Rule:
    ...     source = "my rule"
    >>> implements(Rule(), HasSource), implements(Rule(), HasFingerprint)
    (True, False)
    """
    for name in _members(protocol):  # noqa: SIM110, as a generator would double the time
        if getattr(thing, name, None) is None:
            return False
    return True


@functools.cache
def _members(protocol: Any) -> tuple[str, ...]:
    """Return the names of a Protocol's public members, including the inherited ones."""
    names: list[str] = []
    for base in protocol.__mro__:
        names.extend(vars(base))
        names.extend(vars(base).get("__annotations__", ()))
    return tuple(name for name in names if not name.startswith("_"))


# Planners and language models


class HasSource(Protocol):
    """A planner that names itself in ``info["subgoal_source"]``. The default is its class name."""

    @property
    def source(self) -> str: ...


class HasFingerprint(Protocol):
    """A planner or model that identifies its weights. A run resumes only if this is equal."""

    @property
    def fingerprint(self) -> str: ...


class HasSettingsDigest(Protocol):
    """A model that identifies its decoding settings and its server."""

    @property
    def settings_digest(self) -> str | None: ...


class HasTemperature(Protocol):
    """A model that tells its sampling temperature. At 0, equal prompts are asked only once."""

    @property
    def temperature(self) -> float: ...


class CountsCalls(Protocol):
    """A planner that counts the prompts which its model has answered."""

    @property
    def calls(self) -> int: ...


class CountsCacheHits(Protocol):
    """A planner or model that counts the prompts which a cache has answered."""

    @property
    def cache_hits(self) -> int: ...


class CountsRejections(Protocol):
    """A planner that counts the replies which were rejected as unusable."""

    @property
    def rejected(self) -> int: ...


class CountsTokens(Protocol):
    """A planner or model that counts the tokens which a server has billed."""

    @property
    def tokens(self) -> int | None: ...


class ExplainsFailure(Protocol):
    """A planner that says, for the fallback's warning, why it last gave no answer."""

    @property
    def last_failure(self) -> str: ...


class ChoosesOptions(Protocol):
    """A planner that picks one of each agent's options.

    Each question is about one agent, even with ``team=True``, where other planners may get one
    prompt for the whole team.
    """

    def plan(self, situations: "Situations") -> Sequence["Plan"]: ...

    def choose(
        self, questions: Sequence["Question"], rngs: Sequence[np.random.Generator]
    ) -> Sequence[str | None]:
        """Return an option, or ``None``, for each question, given the generator of its world."""


class TunedInTurns(Protocol):
    """A planner or model that knows whether it is asked agent by agent when it learns."""

    @property
    def takes_turns(self) -> bool: ...


class TakesTurns(Protocol):
    """A planner that must see some agents' new subgoals before it chooses for the others."""

    def split_into_turns(self, situations: "Situations") -> list["Situations"]:
        """Return batches of situations. Each is given its subgoals before the next is planned."""


# Translators


class HasKeys(Protocol):
    """A translator that can tell equal prompts without writing them."""

    def keys(self, situations: "Situations") -> np.ndarray:
        """Return an integer for each situation, ``[situation]``.

        Situations with equal keys must have equal prompts, and read a reply as the same plan.
        """


class HasTemplate(Protocol):
    """A translator that shows the fixed text of its prompts, for a run's fingerprint."""

    @property
    def template(self) -> str: ...


class Describes(Protocol):
    """A translator whose description of an agent can be a part of a team's prompt."""

    def describe(self, situation: "Situation") -> str:
        """Return the prompt without its question."""


class Frames(Protocol):
    """A translator that puts fixed text around each prompt, a team's included."""

    def frame(self, prompt: str) -> str:
        """Return the prompt with the fixed text around it."""


class TrimsReplies(Protocol):
    """A translator that can use the start of a reply which reached ``max_tokens``."""

    def whole_part(self, reply: str) -> str:
        """Return the reply without its unfinished last subgoal. The result may be empty."""
