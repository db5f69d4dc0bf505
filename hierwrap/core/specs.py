"""Makes a Planner from what a user passes as ``planner=`` or ``fallback=``.

A user passes a Planner, a language model, or a spec such as ``"hf:MODEL"`` or ``"random"``.
"""

import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

from hierwrap.core.abilities import implements
from hierwrap.core.errors import InputError, quote, unknown
from hierwrap.core.functions import check_function
from hierwrap.core.llm import LLM, ChoiceLLM
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.parts import Planner, Translator
from hierwrap.core.secrets import refuse_secrets

PlannerLike = str | LLM | Planner

_START_OF_OPTIONS = re.compile(r"\?(?=\w+(?:=|$))")
"""Matches the question mark in "gpt2?seed=1" and in "gpt2?seed", but not the one in "why?/gpt2"."""


@runtime_checkable
class LocalModel(ChoiceLLM, Protocol):
    """A language model whose weights are in this process, so that it can be tuned."""

    model: str
    """``MODEL[@REVISION]`` on the Hugging Face hub, or a folder."""
    max_tokens: int
    """The length at which a written reply is cut off."""

    @property
    def adapter(self) -> Path | None:
        """The folder of the model's LoRA adapter, if it has one."""

    @property
    def dtype(self) -> str:
        """The name of the dtype in which the model runs."""

    def trained_in(self, dtype: str) -> Self:
        """Return this model in the dtype that lets it share weights with training in ``dtype``."""

    def unload(self) -> None:
        """Free the memory of the weights."""


@dataclass(frozen=True)
class Spec:
    """A kind of planner that can be named in a string, such as ``hf:MODEL``.

    Attributes:
        usage: The spec's form, such as ``"random"``, ``"hf:MODEL"`` or ``"table[:FOLDER]"``. The
            text after the colon is the spec's argument, and brackets make it optional.
        entry_point: A function, or ``"module:function"``. For a language model, it takes the
            argument. For any other planner, it takes the environment's translator, and then the
            argument if there is one.
        summary: One line for ``hierwrap list``.
        is_llm: Whether the entry point returns a language model, and not a Planner.
    """

    usage: str
    entry_point: str | Callable[..., Any]
    summary: str
    is_llm: bool = False


SPECS: dict[str, Spec] = {}
"""Filled by ``hierwrap.registry``, and keyed by the text before the colon."""


class SpecParts(NamedTuple):
    """The parts of ``KIND:NAME?QUERY``. The kind is in lower case, and a missing part is empty."""

    kind: str
    name: str
    query: str

    def __str__(self) -> str:
        text = f"{self.kind}:{self.name}" if self.name else self.kind
        return f"{text}?{self.query}" if self.query else text


def read_spec(text: str) -> SpecParts:
    """Return the parts of a spec, without checking them.

    >>> read_spec("LoRA: runs/why?/planner?dtype=bfloat16")
    SpecParts(kind='lora', name='runs/why?/planner', query='dtype=bfloat16')
    """
    kind, argument = _split(text)
    return SpecParts(kind, *split_query(argument))


def split_query(argument: str) -> tuple[str, str]:
    """Return the name and the query of ``NAME?OPTION=VALUE&...``."""
    question_mark = _START_OF_OPTIONS.search(argument)
    if question_mark is None:
        return argument, ""
    return argument[: question_mark.start()], argument[question_mark.end() :]


def make_planner(
    planner: PlannerLike,
    translator: Translator | None,
    *,
    rule: Planner | None = None,
    retries: int = 2,
    team: bool = False,
) -> Planner | None:
    """Return the Planner for a spec, a language model or a Planner; ``None`` for ``"none"``.

    Args:
        translator: Writes a language model's prompts and reads its replies.
        rule: The planner that the spec ``"rule"`` stands for.
        retries: How many more times a language model is asked after a rejected reply.
        team: Whether a language model plans for a whole team in one prompt.
    """
    chosen: object = planner
    if isinstance(planner, str):
        chosen = _from_spec(planner, translator, rule)
        if chosen is None:
            return None
    if implements(chosen, Planner):
        return chosen
    if not callable(chosen):
        raise InputError(
            f"planner={quote(planner)} cannot plan. Pass a str -> str callable, a Planner, "
            "or a spec such as 'hf:MODEL' or 'none'."
        )
    check_function("planner", chosen)
    if translator is None:
        raise InputError("A language model needs describe=, a function (obs, info) -> str.")
    return LLMPlanner(chosen, translator, retries=retries, team=team)


def make_llm(spec: str) -> LLM | None:
    """Return the language model that a spec names, or ``None`` if it names something else."""
    kind, _ = _split(spec)
    if kind in SPECS and SPECS[kind].is_llm:
        return _from_spec(spec, translator=None, rule=None)
    return None


def resolve(entry_point: str | Callable[..., Any]) -> Callable[..., Any]:
    """Return a function as it is, or import the one that ``"module:function"`` names."""
    return pkgutil.resolve_name(entry_point) if isinstance(entry_point, str) else entry_point


def _split(text: str) -> tuple[str, str]:
    """Return a spec's kind, in lower case, and its argument."""
    kind, _, argument = text.partition(":")
    return kind.strip().lower(), argument.strip()


def _from_spec(text: str, translator: Translator | None, rule: Planner | None) -> Any:
    """Return the Planner or the language model that a spec names, or ``None`` for ``"none"``."""
    refuse_secrets(text, "The planner spec")
    kind, argument = _split(text)
    if kind == "none" and not argument:
        return None
    if kind == "rule" and not argument:
        if rule is None:
            raise InputError("This environment has no rule. Give its wrapper rule=, a function.")
        return rule
    if kind not in SPECS:
        raise _unknown_spec(text)
    spec = SPECS[kind]
    takes_argument = ":" in spec.usage
    is_optional = "[:" in spec.usage
    if bool(argument) != takes_argument and not is_optional:
        raise InputError(f"The planner spec {quote(text)} is malformed. Write {spec.usage}.")
    create = resolve(spec.entry_point)
    if spec.is_llm:
        return create(argument)
    return create(translator, argument) if argument else create(translator)


def _unknown_spec(text: str) -> InputError:
    if "/" in text and ":" not in text:
        return InputError(f"{quote(text)} needs hf: before a model, or lora: before an adapter.")
    usages = [spec.usage for spec in SPECS.values()]
    error = unknown("planner spec", text, [*usages, "rule", "none"])
    return InputError(f"{error} hierwrap.register_planner names one of your own.")
