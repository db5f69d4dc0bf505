"""Refuses the settings of a text run that would be recorded, and then do nothing.

All text executors share one table of settings, so a file may hold keys that only another executor
reads. `refuse_impossible` therefore refuses only what no executor could use with this environment
and this model. `refuse_unused` is for keys that are given to one command, and is strict.

A *served* model runs on a server, and is named ``openai:MODEL``. An executor's *method* says
whether it has a ``planner``, and whether offline ``rl`` and ``online`` rounds follow its cloning.
The method's ``procedure`` is ``"multi2"`` for an adapter at each level, ``"glider"`` for one that
both levels share, ``"flat"`` for an executor's alone, and empty if nothing is trained.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from hierwrap.core.errors import InputError, quote
from hierwrap.envs.text.raw_view import RawPrompts
from hierwrap.envs.text.task import TrainingHooks
from hierwrap.policies.multi2.settings import Multi2Settings
from hierwrap.runs.config import Config
from hierwrap.runs.text.agents import METHODS, given_arguments, is_served, text_task

UnusedKeys = Iterator[tuple[tuple[str, ...], str]]
"""Pairs of keys that have no effect, and the reason. A table's name stands for all its keys."""

# The settings that only training reads, by what they control. A draw is a stage's training set,
# which is sampled from the dataset until a budget of tokens is spent. A budget of 0 takes it all.
_DATASET = ("tasks", "variations", "task_variations", "noisy", "failing")
_BUDGETS = ("planner_tokens", "review_tokens", "executor_tokens", "rl_tokens")
_STAGES = ("planner_sft", "executor_sft", "rl", "online", "play")
_DRAWS = ("steps", "data", "tours", "protocol_weight", "rename", "allow_test_data")
_TRAINING = (*_DATASET, *_BUDGETS, *_STAGES, *_DRAWS)
_ADAPTER_SHAPE = ("rl.rank", "rl.alpha", "rl.modules", "rl.dropout")


def refuse_impossible(config: Config, stored: Config | None) -> None:
    """Refuse a setting that cannot take effect under any text executor.

    Args:
        stored: The config of the run that is evaluated. Its values pass, as do the defaults.
    """
    _refuse(config, stored, _impossible(config))


def refuse_unused(config: Config, before: Config, training: bool) -> None:
    """Refuse a key that was given to one command, if that command will not read it.

    Args:
        config, before: The config with and without the keys that were given.
        training: Whether the command trains, instead of only evaluating.
    """
    if config.is_text and before.is_text:
        _refuse(config, before, _unused(config, before, training))


def _refuse(config: Config, before: Config | None, unused: UnusedKeys) -> None:
    """Refuse the first unused key whose value differs from its default and from ``before``."""
    values = _values(config)
    defaults = _values(Config(config.env_id, config.executor))
    earlier = defaults if before is None else _values(before)
    for keys, reason in unused:
        for name, value in values.items():
            is_meant = name in keys or name.partition(".")[0] in keys
            is_new = value not in (defaults.get(name), earlier.get(name))
            # False, 0 and empty values pass: turning off what does not happen misleads nobody.
            if is_meant and is_new and value:
                raise InputError(f"{name}={quote(value)} cannot take effect: {reason}.")


def _impossible(config: Config) -> UnusedKeys:
    """Yield the keys that no text executor could use with this environment and this model."""
    task = text_task(config)
    settings: Multi2Settings = config.executor_settings
    if isinstance(task.prompts, RawPrompts) and not task.has_valid_actions:
        reason = (
            "a raw view knows no valid actions to choose from. Leave it out, give register_text "
            "valid_actions=, or use ScienceWorld's prompt=short"
        )
        yield ("constrain", "break_loops"), reason
    # A hook that the benchmark does not override does nothing.
    if type(task.training).auxiliary_episodes is TrainingHooks.auxiliary_episodes:
        # tours is the number of auxiliary episodes, which are added for the executor to learn from.
        yield ("tours",), f"{config.env_id} has no auxiliary episodes. Leave it out"
    if type(task.training).augment is TrainingHooks.augment:
        yield ("rename",), f"{config.env_id} has no way to reword a sample. Leave it out"
    if all(set(rules.tasks) == set(task.tasks) for rules in task.protocols.values()):
        yield ("protocol_weight",), "every task belongs to the protocol. Leave it out"
    if isinstance(task.prompts, RawPrompts) and not task.prompts.allows_queue:
        yield ("whole_plan",), "under this view, subgoals wait on a stack. Leave it out"
    if is_served(config) and "temperature=" not in settings.model.lower():
        reason = "a served model reads its spec alone. Write model=openai:MODEL?temperature=..."
        yield ("temperature",), reason
    if METHODS[config.executor].planner and not config.planner:
        yield ("env.history",), "a cloned planner reads only the view that it learnt. Leave it out"
    if config.planner:
        yield ("planner_model",), "the config's planner replaces it. Leave one of the two out"
    yield ("env_workers",), "a text run steps its worlds itself. Use `eval --workers N` instead"
    yield ("tuning",), "a text executor's planner is cloned, and not tuned. Leave it out"


def _unused(config: Config, before: Config, training: bool) -> UnusedKeys:
    """Yield the keys that this executor does not read in this command."""
    method = METHODS[config.executor]
    on_server = is_served(config)
    unread = f"the executor {config.executor} does not read it. Leave it out"
    if config.executor != "reflexion":
        yield ("trials",), unread
    if config.executor != "swiftsage":
        yield ("patience",), unread
    if not method.planner:
        yield ("planner_model",), unread
        yield ("whole_plan", "env.queue", "env.replan_every", "env.retries", "env.fallback"), unread
    if config.executor not in ("react", "reflexion", "swiftsage"):
        yield ("context_characters", "examples"), unread
    if not method.uses_model:
        yield ("model", "temperature", "max_tokens", "dtype", "break_loops"), unread
    if on_server:
        reason = "a served model reads its spec alone. Add ?OPTION=VALUE to the model instead"
        yield ("temperature", "max_tokens", "dtype"), reason
    else:
        yield ("context_characters",), "a local model's own context is measured. Leave it out"
    if on_server and not config.planner:
        yield ("device", "threads"), "no model runs on this machine. Leave it out"
    yield ("env.subgoal_weight",), "Multi² takes its rewards from the episodes. Leave it out"

    is_trained = bool(method.procedure)  # ReAct and Reflexion only prompt a model
    if not training:
        reason = "it is a setting of training, and this command only evaluates. Train a new run"
        yield _TRAINING, reason
        if not (on_server or config.executor_settings.planner_model) or config.planner:
            yield ("whole_plan",), reason
        only_has_adapters = is_trained and config.executor != "swiftsage"
        if only_has_adapters and not on_server and not is_served(before):
            yield (
                ("model",),
                "an adapter plays on the model of its training. Train a new run",
            )
    elif not is_trained:
        yield _TRAINING, unread
    else:
        yield from _unused_in_training(config, unread)


def _unused_in_training(config: Config, unread: str) -> UnusedKeys:
    """Yield the keys that this method's training ignores. ``unread`` is the usual reason."""
    method = METHODS[config.executor]
    settings: Multi2Settings = config.executor_settings
    if not method.rl:
        yield ("rl", "rl_tokens"), unread
    if not method.online:
        yield ("online",), unread
    if not method.play:
        yield ("play",), unread
    if method.procedure == "flat":
        yield ("planner_sft", "tours"), unread
    if method.procedure == "glider":
        yield ("executor_sft",), unread
    yield _ADAPTER_SHAPE, "RL keeps the adapter's shape. Set it in executor_sft or planner_sft"
    if settings.data:
        yield _DATASET, "the dataset in `data` is built already. Leave one of the two out"
    else:
        yield ("allow_test_data",), "the run builds its data from train variations. Leave it out"
        if not settings.tasks:
            yield ("protocol_weight",), "only the protocol's tasks are learnt. Name more in `tasks`"
    budgets = [vars(settings)[name] for name in _BUDGETS]
    if not any(budgets) and not settings.online.tokens:
        yield ("rename",), "samples are reworded only in a draw, and every budget of tokens is 0"
    if settings.dtype != "auto":
        stages = ("planner_sft.dtype", "executor_sft.dtype", "rl.dtype")
        yield stages, f"dtype={settings.dtype!r} holds for every stage. Leave one of the two out"


def _values(config: Config) -> dict[str, Any]:
    """Return every setting under the dotted name that ``--set`` takes."""
    table = dataclasses.asdict(config) | dataclasses.asdict(config.executor_settings)
    table["env"] = given_arguments(config)
    values: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, Mapping):
            values |= {f"{name}.{key}": inner for key, inner in value.items()}
        else:
            values[name] = value
    return values
