"""From what a user passes as ``planner=`` or ``fallback=`` to a Planner."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

from hierwrap.core.errors import InputError, quote, unknown
from hierwrap.core.functions import check_function
from hierwrap.core.llm import LLM, ChoiceLLM
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.parts import Planner, Translator
from hierwrap.core.secrets import refuse_secrets

PlannerLike = str | LLM | Planner


@runtime_checkable
class LocalModel(ChoiceLLM, Protocol):
    """A language model whose weights are in this process, so that it can be tuned."""

    model: str

    @property
    def adapter(self) -> Path | None: ...

    @property
    def dtype(self) -> str: ...

    def trained_in(self, dtype: str) -> Self: ...

    def unload(self) -> None: ...


@dataclass(frozen=True)
class Spec:
    """A kind of planner that can be named in a string, such as ``hf:MODEL``.

    The entry point of a language model takes the text after the colon. That of any other planner
    takes the environment's translator, and then that text if the usage has a colon.
    """

    usage: str
    entry_point: str | Callable[..., Any]
    summary: str
    is_llm: bool = False


SPECS: dict[str, Spec] = {}
"""Filled by ``hierwrap.registry``, and keyed by the text before the colon."""


def make_planner(
    planner: PlannerLike,
    translator: Translator | None,
    *,
    rule: Planner | None = None,
    retries: int = 2,
    team: bool = False,
) -> Planner | None:
    """Return the Planner for a spec, a callable or a Planner; ``None`` for ``"none"``."""
    chosen: Any = _from_spec(planner, translator, rule) if isinstance(planner, str) else planner
    if hasattr(chosen, "plan") or (chosen is None and planner is not None):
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
    return _from_spec(spec, None, None) if kind in SPECS and SPECS[kind].is_llm else None


def resolve(entry_point: str | Callable[..., Any]) -> Callable[..., Any]:
    return pkgutil.resolve_name(entry_point) if isinstance(entry_point, str) else entry_point


def _split(text: str) -> tuple[str, str]:
    kind, _, argument = text.partition(":")
    return kind.strip().lower(), argument.strip()


def _from_spec(text: str, translator: Translator | None, rule: Planner | None) -> Any:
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
    if bool(argument) != (":" in spec.usage) and "[:" not in spec.usage:
        raise InputError(f"The planner spec {quote(text)} is malformed. Write {spec.usage}.")
    create = resolve(spec.entry_point)
    if spec.is_llm:
        return create(argument)
    return create(translator, argument) if argument else create(translator)


def _unknown_spec(text: str) -> InputError:
    if "/" in text and ":" not in text:
        return InputError(f"{quote(text)} needs hf: before a model, or lora: before an adapter.")
    error = unknown("planner spec", text, [*(s.usage for s in SPECS.values()), "rule", "none"])
    return InputError(f"{error} hierwrap.register_planner names one of your own.")
