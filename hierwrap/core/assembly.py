"""Builds a Hierarchy from a few functions, or from whole parts in their place."""

import inspect
import os
from collections.abc import Callable
from typing import Any, TypedDict, TypeVar, cast

import gymnasium as gym

from hierwrap.core.channels import Encode, FunctionChannel, TextChannel
from hierwrap.core.errors import InputError, check_choice, quote
from hierwrap.core.functions import FunctionRule, check_function
from hierwrap.core.hierarchy import Hierarchy
from hierwrap.core.llm_planner import name_of
from hierwrap.core.options import CheckedRule, Options, named_options
from hierwrap.core.parts import Channel, Locate, Planner, Reward, Translator
from hierwrap.core.rewards import Choices, FunctionReward, Meaning, Progress, Reached
from hierwrap.core.scene import Scene
from hierwrap.core.schedule import Schedule
from hierwrap.core.specs import LocalModel, PlannerLike, make_llm, make_planner
from hierwrap.core.statistics import PlannerWithStatistics
from hierwrap.core.success import Success
from hierwrap.core.templates import FramedTranslator
from hierwrap.core.translators import (
    AssignmentTranslator,
    Describe,
    Forbid,
    FunctionTranslator,
)

DEFAULT_PLANNER = "hf:google/flan-t5-small"

_PLAIN_FALLBACKS = ("keep", "none", "raise")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class HierarchyOptions(TypedDict, total=False):
    """The keywords of ``assemble``, for functions that pass them on as ``**options``."""

    describe: Describe | None
    options: Options | None
    progress: Progress | None
    reached: Reached | None
    meaning: Meaning | None
    success: Success | None
    replan_every: int | None
    subgoal_weight: float
    retries: int
    fallback: str | Planner
    queue: bool
    team: bool
    forbid: Forbid | None
    prompt_template: str | os.PathLike[str] | None
    rule: Planner | Callable[..., Any] | None
    translator: Translator | None
    channel: Channel | Encode | None
    subgoal_space: gym.Space | None
    reward: Reward | None
    schedule: Schedule | None
    locate: Locate | None
    extend_scene: Callable[[Scene], Scene] | None


def assemble(
    planner: PlannerLike = DEFAULT_PLANNER,
    *,
    describe: Describe | None = None,
    options: Options | None = None,
    progress: Progress | None = None,
    reached: Reached | None = None,
    meaning: Meaning | None = None,
    success: Success | None = None,
    replan_every: int | None = 8,
    subgoal_weight: float = 1.0,
    retries: int = 2,
    fallback: str | Planner = "keep",
    queue: bool = False,
    team: bool = False,
    forbid: Forbid | None = None,
    prompt_template: str | os.PathLike[str] | None = None,
    rule: Any = None,
    translator: Translator | None = None,
    channel: Channel | Encode | None = None,
    subgoal_space: gym.Space | None = None,
    reward: Reward | None = None,
    schedule: Schedule | None = None,
    locate: Locate | None = None,
    extend_scene: Callable[[Scene], Scene] | None = None,
) -> Hierarchy:
    """Return the hierarchy that every face's keyword arguments describe.

    Args:
        planner: A ``str -> str`` callable, a Planner, or a spec such as ``"hf:MODEL"``.
        describe: ``(obs, info) -> str``, what the model is told.
        options: ``(obs, info) ->`` the subgoals available there. Without it, they are free text.
        progress: ``(subgoal, obs, info) -> float``; higher is nearer.
        reached: ``(subgoal, obs, info) -> bool``. Any other answer than a boolean is an error.
        meaning: ``(subgoal, obs, info) ->`` what a subgoal that holds has achieved, such as the
            thing taken and its count. Each new meaning in an episode earns one bonus.
        success: ``(obs, info) -> bool``, whether an agent has solved the task, asked after each
            step. The default reads ``info["is_success"]``.
        replan_every: The most steps that a subgoal lasts.
        subgoal_weight: The factor on the subgoal reward.
        retries: How many more times a model is asked after a rejected reply.
        fallback: Who decides after that: ``"keep"`` (the old subgoal), ``"none"``, ``"raise"``,
            ``"random"``, ``"rule"`` or a Planner.
        queue: Whether a model may answer with several subgoals.
        team: Whether one planner sees the whole team. A local model is asked agent by agent, and
            told the earlier answers. A server or a callable answers for all agents at once.
        forbid: ``(assignment) -> bool``, true if these agents must not hold these subgoals
            together. It implies ``team``, and that every planner is asked agent by agent.
        prompt_template: A text, or its file, in which ``{prompt}`` stands for each prompt.
        rule: What the spec ``"rule"`` stands for: a Planner, or ``(obs, info) -> subgoal``.
            With ``options``, any other answer than an option or ``None`` is an error.
        translator: Replaces ``describe``, ``options`` and ``queue``.
        channel: How the subgoal is shown: a Channel, or ``(subgoal, obs, info) ->`` numbers. The
            default is its text.
        subgoal_space: The space of such a function's results. Without it, the environment is
            reset once to try the function.
        reward: Replaces ``progress``, ``reached`` and ``meaning``.
        schedule: Replaces ``replan_every``.
        locate: Gives subgoals a numeric form, for a channel and a reward to share.
        extend_scene: Adds to each Scene what such parts need, before any of them sees it.
    """
    given = dict(locals())
    if isinstance(planner, PlannerWithStatistics):
        planner = planner.planner
    functions: dict[str, object] = {"describe": describe, "options": options}
    functions |= {"progress": progress, "reached": reached}
    functions |= {"meaning": meaning, "success": success, "forbid": forbid}
    for name, function in functions.items():
        if function is not None:
            check_function(name, function)
    if rule is not None and not hasattr(rule, "plan"):
        check_function("rule", rule)
        rule = FunctionRule(rule)
    if translator is not None:
        options = None  # the translator replaces them
    elif describe is not None:
        translator = FunctionTranslator(describe, options, queue=queue)
    choices = _make_choices(translator, options)
    if translator is not None and prompt_template is not None:
        translator = cast(Translator, FramedTranslator(translator, prompt_template))
    spec = planner if isinstance(planner, str) else name_of(planner)
    planner = (make_llm(planner) if isinstance(planner, str) else None) or planner
    if in_turns := forbid is not None or (team and translator and _picks_options(planner, rule)):
        translator = AssignmentTranslator(translator, forbid)
    if rule is not None and options is not None:
        rule = CheckedRule(rule, options)
    if forbid is not None and fallback == "keep":  # the old subgoal may be forbidden by now
        fallback = "none"
    # Where nothing can tell that a subgoal is reached, only time can move a queue on.
    timed_only = reached is None and reward is None
    return Hierarchy(
        make_planner(planner, translator, rule=rule, retries=retries, team=team and not in_turns),
        _make_channel(channel or TextChannel(), subgoal_space, translator, rule),
        reward or FunctionReward(progress, reached, meaning=meaning, choices=choices),
        schedule or Schedule(replan_every, together=team or bool(forbid), keep_queue=timed_only),
        translator=translator,
        rule=rule,
        locate=locate,
        extend_scene=extend_scene,
        subgoal_weight=subgoal_weight,
        fallback=_make_fallback(fallback, translator, rule),
        spec=spec,
        success=success,
        given=given,
    )


def with_hierarchy_options(function: _Function) -> _Function:
    """List the keywords of ``assemble`` in a function's signature, in place of its ``**``."""
    signature = inspect.signature(function)
    own = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    shared = inspect.signature(assemble).parameters.values()
    added = [p for p in shared if p.kind == p.KEYWORD_ONLY and p.name not in signature.parameters]
    function.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    return function


def _picks_options(planner: PlannerLike, rule: Planner | None) -> bool:
    """Return whether a planner answers for one agent at a time. Others get their team at once."""
    if not isinstance(planner, str):
        return isinstance(planner, LocalModel)
    kind = planner.partition(":")[0].strip().lower()
    return (
        isinstance(rule, FunctionRule) if kind == "rule" else kind in ("random", "first", "table")
    )


def _make_choices(translator: Translator | None, options: Options | None) -> Choices | None:
    """Return the function that names a situation's options, if there can be any."""
    if translator is not None:
        return translator.choices
    if options is not None:
        return lambda situation: list(named_options(options, situation))
    return None


def _make_channel(
    channel: Any, space: gym.Space | None, translator: Translator | None, rule: Planner | None
) -> Channel:
    if isinstance(channel, type) or not (hasattr(channel, "space") or callable(channel)):
        raise InputError(
            f"channel={quote(channel)} is no Channel. Give a function, or a OneHotChannel(...)."
        )
    if hasattr(channel, "space"):
        return channel
    check_function("channel", channel)
    return FunctionChannel(channel, space, translator, rule)


def _make_fallback(
    fallback: str | Planner, translator: Translator | None, rule: Planner | None
) -> str | Planner:
    if hasattr(fallback, "plan") or fallback in _PLAIN_FALLBACKS:
        return fallback
    check_choice("fallback", fallback, [*_PLAIN_FALLBACKS, "random", "rule"])
    return make_planner(fallback, translator, rule=rule) or "none"
