"""Builds a Hierarchy from a wrapper's keyword arguments: a few functions, or whole parts.

The parts are the planner, translator, channel, reward and schedule: see ``hierwrap.core.parts``.
A *queue* holds the later subgoals of a plan that names several.
"""

import contextlib
import contextvars
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any, Literal, Protocol, TypedDict, TypeVar, cast

import gymnasium as gym

from hierwrap.core.abilities import ChoosesOptions, TunedInTurns, implements
from hierwrap.core.assignment import AssignmentPlanner
from hierwrap.core.channels import Encode, FunctionChannel, TextChannel, VectorChannel
from hierwrap.core.errors import InputError, check_choice, check_count, quote
from hierwrap.core.events import Counters, EventChannel, EventReward, Events
from hierwrap.core.functions import FunctionRule, check_function
from hierwrap.core.hierarchy import Hierarchy
from hierwrap.core.history import HistoryTranslator
from hierwrap.core.llm_planner import LLMPlanner, name_of
from hierwrap.core.metrics import EpisodeMetrics, Score
from hierwrap.core.options import CheckedRule, Options, named_options
from hierwrap.core.parts import Channel, Locate, Planner, Reward, Translator
from hierwrap.core.rewards import Choices, FunctionReward, Meaning, Progress, Reached
from hierwrap.core.scene import Scene
from hierwrap.core.schedule import Schedule
from hierwrap.core.specs import LocalModel, PlannerLike, make_llm, make_planner
from hierwrap.core.statistics import PlannerWithStatistics
from hierwrap.core.subgoals import HISTORY_LENGTH, Plan
from hierwrap.core.success import Success
from hierwrap.core.templates import TemplateTranslator
from hierwrap.core.translators import AssignmentTranslator, Describe, Forbid, FunctionTranslator

DEFAULT_PLANNER = "hf:google/flan-t5-small"

_STEPS_PER_SUBGOAL = 8
_STEPS_PER_EVENT = 24
# Of the encoders that were tried, this one told reworded subgoals apart best.
_SENTENCE_CHANNEL = "sentence:sentence-transformers/all-MiniLM-L12-v2"
_PLAIN_FALLBACKS = ("keep", "none", "raise")
_FUNCTIONS = (
    "describe",
    "options",
    "events",
    "progress",
    "reached",
    "meaning",
    "success",
    "forbid",
)
_is_deferred = contextvars.ContextVar("is_deferred", default=False)
_Function = TypeVar("_Function", bound=Callable[..., Any])


class HierarchyOptions(TypedDict, total=False):
    """The keywords of ``assemble``, for functions that pass them on as ``**options``."""

    describe: Describe | None
    options: Options | None
    events: Events | None
    progress: Progress | None
    reached: Reached | None
    meaning: Meaning | None
    success: Success | None
    metrics: EpisodeMetrics | None
    score: Score | None
    replan_every: int | Literal["auto"] | None
    subgoal_weight: float
    retries: int
    fallback: str | Planner
    queue: bool
    list_options: bool
    history: int
    team: bool
    forbid: Forbid | None
    prompt_template: str | os.PathLike[str] | None
    rule: Planner | Callable[..., Plan] | None
    translator: Translator | None
    channel: Channel | Encode | str | None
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
    events: Events | None = None,
    progress: Progress | None = None,
    reached: Reached | None = None,
    meaning: Meaning | None = None,
    success: Success | None = None,
    metrics: EpisodeMetrics | None = None,
    score: Score | None = None,
    replan_every: int | Literal["auto"] | None = "auto",
    subgoal_weight: float = 1.0,
    retries: int = 2,
    fallback: str | Planner = "keep",
    queue: bool = False,
    list_options: bool = True,
    history: int = 0,
    team: bool = False,
    forbid: Forbid | None = None,
    prompt_template: str | os.PathLike[str] | None = None,
    rule: Planner | Callable[..., Plan] | None = None,
    translator: Translator | None = None,
    channel: Channel | Encode | str | None = None,
    subgoal_space: gym.Space | None = None,
    reward: Reward | None = None,
    schedule: Schedule | None = None,
    locate: Locate | None = None,
    extend_scene: Callable[[Scene], Scene] | None = None,
) -> Hierarchy:
    """Return the Hierarchy that a wrapper's keyword arguments describe.

    Each function is called for one agent, with that agent's observation and info as the flat
    environment gave them.

    Args:
        planner: A ``str -> str`` callable, a Planner, or a spec such as ``"hf:MODEL"``.
        describe: ``(obs, info) -> str``, what the language model is told about the state.
        options: ``(obs, info) -> list``, the subgoals that are available in that state. Without
            it, a subgoal is free text.
        events: ``(obs, info) -> dict`` of counters, with the same names at every step. Each name
            is a subgoal, which is reached when its counter rises. It stands in for ``reached``,
            and gives the defaults of ``options`` and ``channel``.
        progress: ``(subgoal, obs, info) -> float``, higher when the subgoal is nearer. The change
            in it is rewarded at each step.
        reached: ``(subgoal, obs, info) -> bool``. Reaching a subgoal earns a bonus and ends it.
            Any answer other than a boolean is an error.
        meaning: ``(subgoal, obs, info) ->`` what a reached subgoal has achieved, such as the thing
            taken and its count. Each new meaning in an episode earns one bonus.
        success: ``(obs, info) -> bool``, whether an agent has solved the task, asked after each
            step. The default reads ``info["is_success"]``.
        metrics: ``(obs, info) -> dict`` of numbers by name, asked when an agent's episode ends.
            Results, learning curves and reports carry their means over agents and episodes.
        score: ``(means) -> float``, the result's ``score``, given the dict of those means.
        replan_every: The most steps that a subgoal lasts. ``None`` sets no limit. ``"auto"`` is 8,
            or 24 with ``events``, as the executor must then search for each event unguided.
        subgoal_weight: The factor on the subgoal reward.
        retries: How many more times a language model is asked after a rejected reply.
        fallback: What happens when the planner gives no usable answer: ``"keep"`` (the old
            subgoal), ``"none"`` (no subgoal), ``"raise"``, ``"random"``, ``"rule"`` or a Planner.
        queue: Whether a language model may answer with several subgoals, to pursue in order.
        list_options: Whether the prompt lists the options. A local model chooses among them either
            way, so a tuned one can do without the list, and is quicker for it.
        history: How many of the agent's last subgoals in this episode the prompt lists, each with
            how it ended. It is at most 256.
        team: Whether one planner sees the whole team. A local model is asked agent by agent, and
            told the earlier answers. A server or a callable answers for all agents at once.
        forbid: ``(assignment) -> bool``, where ``assignment`` maps some agents to subgoals. It is
            true if those agents must not hold those subgoals together. It implies ``team``, and
            that every planner is asked agent by agent.
        prompt_template: A text, or its file, in which ``{prompt}`` stands for each prompt.
        rule: The scripted planner that the spec ``"rule"`` stands for: a Planner, or
            ``(obs, info) -> subgoal``. With ``options``, it must return an option or ``None``.
        translator: A Translator, in place of ``describe``, ``options`` and ``queue``.
        channel: How the executor sees the subgoal: a Channel, or a function from
            ``(subgoal, obs, info)`` to numbers. ``"sentence[:MODEL]"`` embeds the meaning of the
            subgoal's text, and ``"hash[:SIZE]"`` hashes its words. The default is the text itself.
        subgoal_space: The space of that function's results. Without it, the environment is reset
            once to try the function.
        reward: A Reward, in place of ``progress``, ``reached`` and ``meaning``.
        schedule: A Schedule, in place of ``replan_every``.
        locate: Gives subgoals a numeric form, for a channel and a reward to share.
        extend_scene: Adds to each Scene what such parts need, before any part sees it.

    >>> hierarchy = assemble("rule", rule=lambda obs, info: "left", replan_every=4)
    >>> hierarchy.spec, hierarchy.schedule.every
    ('rule', 4)
    """
    given = dict(locals())  # every argument by its name, before any is replaced below
    for name in _FUNCTIONS:
        if given[name] is not None:
            check_function(name, given[name])

    counters = None if events is None else Counters(events)
    if counters is not None:
        _refuse_beside_events(reached=reached, meaning=meaning, reward=reward)
        options = options or counters.options
        channel = channel or EventChannel(counters)
    if translator is not None:
        options = None  # the translator replaces them
    elif describe is not None:
        translator = FunctionTranslator(describe, options, queue=queue, list_options=list_options)
    choices = _make_choices(translator, options)
    if counters is not None:
        reward = EventReward(counters, shaping=FunctionReward(progress, choices=choices))
    can_be_reached = reached is not None or reward is not None
    check_count("history", history, least=0, most=HISTORY_LENGTH)
    if history:
        if translator is None:
            raise InputError("history= adds to the planner's prompt. Give describe= too.")
        translator = cast(Translator, HistoryTranslator(translator, history, can_be_reached))
    if translator is not None and prompt_template is not None:
        translator = cast(Translator, TemplateTranslator(translator, prompt_template))
    rule_planner = _make_rule(rule, options)

    if isinstance(planner, PlannerWithStatistics):  # a Hierarchy needs only the planner in it
        planner = planner.planner
    spec = planner if isinstance(planner, str) else name_of(planner)
    if isinstance(planner, str):
        planner = make_llm(planner) or planner  # a model is loaded once, here
    build_planner = functools.partial(make_planner, planner, rule=rule_planner, retries=retries)

    # Under ``team``, the kind of the planner decides whether it is asked agent by agent. If so, it
    # is built again below, on the translator that shows it the teammates.
    takes_turns = forbid is not None  # whether it is asked agent by agent
    if not takes_turns:
        built_planner = build_planner(translator, team=team)
        if team and translator is not None:
            takes_turns = _answers_for_one_agent(planner, built_planner)
    wrap_planner = None
    if takes_turns:
        translator = AssignmentTranslator(translator, forbid)
        # The Hierarchy puts this round its planner and its fallback. It splits a team into turns,
        # and leaves a forbidden choice to the fallback.
        wrap_planner = functools.partial(AssignmentPlanner, translator=translator)
        built_planner = build_planner(translator)
    if forbid is not None and fallback == "keep":  # the old subgoal may have become forbidden
        fallback = "none"

    if replan_every == "auto":
        replan_every = _STEPS_PER_SUBGOAL if counters is None else _STEPS_PER_EVENT
    if schedule is None:
        # Where nothing can tell that a subgoal is reached, only time can move a queue on.
        together = team or forbid is not None
        schedule = Schedule(replan_every, together=together, keep_queue=not can_be_reached)
    return Hierarchy(
        built_planner,
        _make_channel(channel or TextChannel(), subgoal_space, translator, rule_planner),
        reward or FunctionReward(progress, reached, meaning=meaning, choices=choices),
        schedule,
        translator=translator,
        rule=rule_planner,
        locate=locate,
        extend_scene=extend_scene,
        wrap_planner=wrap_planner,
        subgoal_weight=subgoal_weight,
        fallback=_make_fallback(fallback, translator, rule_planner),
        spec=spec,
        success=success,
        metrics=metrics,
        score=score,
        can_be_reached=can_be_reached,
        given=given,  # a run hashes the code of these arguments, to notice a change to it
    )


@contextlib.contextmanager
def deferred_assembly() -> Iterator[None]:
    """Within the block, a new wrapper assembles its Hierarchy only when that is first needed.

    A batch takes the Hierarchy of its first wrapper, and only the flat environments of the others.
    If those others are made in this block, they load no planner, and are not reset to find the
    space of a channel.

    >>> import hierwrap
    >>> with deferred_assembly():
    ...     env = hierwrap.SubgoalWrapper(gym.make("CartPole-v1"), "none")
    >>> "hierarchy" in vars(env), env.hierarchy.spec
    (False, 'none')
    """
    token = _is_deferred.set(True)
    try:
        yield
    finally:
        _is_deferred.reset(token)


def is_assembly_deferred() -> bool:
    """Return whether the caller runs within ``deferred_assembly``."""
    return _is_deferred.get()


def with_hierarchy_options(function: _Function) -> _Function:
    """List the keywords of ``assemble`` in a function's signature, in place of its ``**``.

    >>> @with_hierarchy_options
    ... def make_maze(size=5, **options): ...
    >>> list(inspect.signature(make_maze).parameters)[:3]
    ['size', 'describe', 'options']
    """
    signature = inspect.signature(function)
    parameters = [
        parameter
        for parameter in signature.parameters.values()
        if parameter.kind != parameter.VAR_KEYWORD
    ]
    named = {parameter.name for parameter in parameters}
    for parameter in inspect.signature(assemble).parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY and parameter.name not in named:
            parameters.append(parameter)
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return function


def _refuse_beside_events(**arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"events= says when a subgoal is reached. Leave out {name}=.")


def _answers_for_one_agent(given: PlannerLike, built: Planner | None) -> bool:
    """Return whether a team's planner is asked agent by agent. Others get the team at once.

    Args:
        given: The argument ``planner``, with a language model in place of its spec.
        built: The Planner that was made of it.
    """
    if isinstance(given, LocalModel):
        return True
    if isinstance(built, LLMPlanner) and implements(given, TunedInTurns):
        return given.takes_turns
    if built is given:  # a user's Planner knows nothing of the team's translator
        return False
    if implements(built, TunedInTurns):
        return built.takes_turns
    if isinstance(built, CheckedRule):
        built = built.rule
    # A user's rule, and a planner that picks one of an agent's options, see one agent at a time.
    return isinstance(built, FunctionRule) or implements(built, ChoosesOptions)


def _make_rule(
    rule: Planner | Callable[..., Plan] | None, options: Options | None
) -> Planner | None:
    """Return the rule as a Planner. If there are options, its answers are checked against them."""
    if rule is None:
        return None
    planner: Planner
    if implements(rule, Planner):
        planner = rule
    else:
        check_function("rule", rule)
        planner = FunctionRule(cast(Callable[..., Plan], rule))
    return planner if options is None else CheckedRule(planner, options)


def _make_choices(translator: Translator | None, options: Options | None) -> Choices | None:
    """Return the function that names a situation's options, if there can be any."""
    if translator is not None:
        return translator.choices
    if options is not None:
        return lambda situation: list(named_options(options, situation))
    return None


class _HasSpace(Protocol):
    """What tells a Channel from a function."""

    space: gym.Space


def _make_channel(
    channel: Channel | Encode | str,
    space: gym.Space | None,
    translator: Translator | None,
    rule: Planner | None,
) -> Channel:
    """Return a Channel as it is, and make one for a function or for an encoder's spec."""
    if isinstance(channel, str):
        return VectorChannel(_SENTENCE_CHANNEL if channel == "sentence" else channel)
    # A FunctionChannel is told by its type, as it may not know its space yet.
    is_channel = isinstance(channel, FunctionChannel) or implements(channel, _HasSpace)
    if isinstance(channel, type) or not (is_channel or callable(channel)):
        raise InputError(
            f"channel={quote(channel)} is no Channel. Give a function, or a OneHotChannel(...)."
        )
    if is_channel:
        return cast(Channel, channel)
    check_function("channel", channel)
    return FunctionChannel(cast(Encode, channel), space, translator, rule)


def _make_fallback(
    fallback: str | Planner, translator: Translator | None, rule: Planner | None
) -> str | Planner:
    """Return the fallback as a Hierarchy takes it: a Planner, or one of ``_PLAIN_FALLBACKS``."""
    if implements(fallback, Planner) or fallback in _PLAIN_FALLBACKS:
        return fallback
    check_choice("fallback", fallback, [*_PLAIN_FALLBACKS, "random", "rule"])
    return make_planner(fallback, translator, rule=rule) or "none"
