"""How the trainer checks, trains, evaluates and loads a run whose executor is a language model.

This module implements ``ExecutorKind`` of ``hierwrap.runs.trainer``. It looks up the config's
executor in ``METHODS``, whose ``TextMethod`` says how the agent is trained and names its adapters.
A view is the style of prompt that a model reads, which the environment's ``prompt`` selects.
An *impossible* setting is one that cannot take effect under any text executor.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from hierwrap.core.errors import InputError, check_choice
from hierwrap.envs.text.raw_view import RawPrompts
from hierwrap.envs.text.task import SPLITS
from hierwrap.policies.llm.backbone import default_device
from hierwrap.policies.llm.sources import find_model
from hierwrap.policies.multi2.settings import Multi2Settings
from hierwrap.policies.training import Stage
from hierwrap.registry.environments import gym_env
from hierwrap.runs.config import Config
from hierwrap.runs.folder import CONFIG, EPISODES, METRICS, PROTOCOL, stored_config
from hierwrap.runs.identity import file_digest
from hierwrap.runs.progress import Progress
from hierwrap.runs.result import Result
from hierwrap.runs.text.accuracy import role_accuracy
from hierwrap.runs.text.agent_evaluation import evaluate_on_test
from hierwrap.runs.text.agents import (
    METHODS,
    Player,
    check_executor_view,
    check_planner_view,
    find_run_adapter,
    given_arguments,
    is_served,
    load_planner,
    make_player,
    reply_room,
    text_task,
)
from hierwrap.runs.text.evaluation import find_protocol, refuse_fixed_arguments, stored_terms
from hierwrap.runs.text.own_play import OwnPlay
from hierwrap.runs.text.stages import TextStages
from hierwrap.runs.text.training_data import TrainingData
from hierwrap.runs.text.unused_settings import refuse_impossible
from hierwrap.runs.workers import IN_PROCESS, Workers

__all__ = ["check", "evaluate", "load_executor", "load_planner", "models_on", "plan_training"]


@contextlib.contextmanager
def models_on(device: str) -> Iterator[None]:
    """Within the block, load language models onto a device."""
    token = default_device.set(device)
    try:
        yield
    finally:
        default_device.reset(token)


def check(config: Config) -> None:
    """Refuse a config that cannot work, by looking up its names and opening its environment."""
    settings: Multi2Settings = config.executor_settings
    task = text_task(config)
    protocol = find_protocol(task, settings.protocol)
    if config.planner not in ("", "none") and not METHODS[config.executor].planner:
        raise InputError(f"The executor {config.executor} takes no subgoals. Leave out --planner.")
    if config.device.startswith("cuda") and not torch.cuda.is_available():
        raise InputError("This config asks for a GPU, and there is none. Add --device cpu.")
    # ``task`` is the whole benchmark, and ``task.tasks`` names the kinds of problem in it.
    if settings.tasks:
        task.task_names(settings.tasks)  # raises for an unknown name
    for name in settings.task_variations:
        check_choice("task", name, task.tasks)
    if not METHODS[config.executor].uses_model:
        if isinstance(task.prompts, RawPrompts) and not task.has_valid_actions:
            raise InputError(f"{config.env_id} lists no actions. Register it with valid_actions=.")
    elif not is_served(config):
        find_model(settings.model)

    # Opening the environment checks its arguments. The task and the split are checked separately.
    arguments: dict[str, Any] = {"planner": "none", **given_arguments(config)}
    chosen_tasks = arguments.pop("task", None)
    if chosen_tasks:
        task.task_names(chosen_tasks)
    check_choice("split", arguments.pop("split", "test"), SPLITS)
    evaluated = set(given_arguments(config.for_evaluation())) - {"task", "split"}
    refuse_fixed_arguments(task, protocol, evaluated)
    # This refuses a planner that was trained on another view than the one it would be given.
    check_planner_view(config, arguments)
    gym_env(config.env_id, **task.env_arguments(protocol, "test") | arguments).close()


def plan_training(config: Config, run: Path, progress: Progress) -> "_Training":
    """Return the training of the run in the folder ``run``, without starting it."""
    if _trains_weights(config) and is_served(config):
        raise InputError("A served model cannot be trained here. Use `hierwrap eval` with it.")
    # Only a new run is checked, so that a run which has begun can always be resumed. Training
    # writes "data" and the metrics, an evaluation the protocol, and Reflexion "trial-1".
    has_begun = any((run / name).exists() for name in ("data", METRICS, PROTOCOL, "trial-1"))
    if not has_begun:
        _check_new_run(config)
    return _Training(config, run, progress)


class _Training:
    """The stages of one text run, and the evaluation on test episodes that follows them."""

    def __init__(self, config: Config, run: Path, progress: Progress) -> None:
        self._config = config
        self._run = run
        self._progress = progress
        self._data = TrainingData(config, text_task(config), run, progress)
        self._own_play = OwnPlay(config, self._data, run, progress)

    def stages(self) -> list[Stage]:
        stages = TextStages(self._config, self._data, self._own_play, self._run, self._progress)
        return stages.build()

    def final_result(self) -> Result:
        config = self._config
        accuracy = {}
        with contextlib.closing(self._data.task) as task:
            if _trains_weights(config):
                accuracy = role_accuracy(config, task, self._run, self._own_play.finders)
        result = evaluate_on_test(
            config.for_evaluation(),
            run=self._run,
            out=self._run,
            progress=self._progress,
            workers=IN_PROCESS,
        )
        if accuracy:
            result = result.with_details(accuracy=accuracy)
        dataset = config.executor_settings.data
        if dataset and _trains_weights(config):
            # The digest records which demonstrations the run was trained on.
            result = result.with_details(inputs=file_digest(Path(dataset, EPISODES)))
        result = dataclasses.replace(result, env_steps=self._data.env_steps)
        return _label_test_data(result, config)


def evaluate(
    config: Config, run: Path | None, out: Path | None, progress: Progress, workers: Workers
) -> Result:
    """Play the config's protocol with a run's adapters, or else with the shipped ones.

    Args:
        run: The folder of a trained run, or ``None`` for the shipped adapters.
        out: A folder for the episodes. If it holds an evaluation already, that one is resumed.
    """
    trained = _training_config(run)
    is_resumed = out is not None and bool(stored_terms(out))  # reads its protocol.json
    if not is_resumed:
        # A value that the run was trained with is never refused.
        refuse_impossible(config, None if trained is None else trained.for_evaluation())
        _check_reply_room(config, run, trained)
    result = evaluate_on_test(config, run, out, progress, workers)
    # What a run has learnt from does not change with the settings of an evaluation.
    return result if run is None else _label_test_data(result, trained or config)


def load_executor(config: Config, run: Path | None) -> tuple[Player, None]:
    """Return a run's executor, and ``None`` where a numeric run has its normaliser's statistics."""
    return make_player(config, run), None


def _trains_weights(config: Config) -> bool:
    """Return whether the executor is fine-tuned, unlike a prompted agent such as ReAct."""
    return bool(METHODS[config.executor].procedure)


def _label_test_data(result: Result, trained: Config) -> Result:
    """Say in the protocol's name if training was allowed to see the test split's problems."""
    if not trained.executor_settings.allow_test_data:
        return result
    return dataclasses.replace(result, protocol=f"{result.protocol} (test data in training)")


def _training_config(run: Path | None) -> Config | None:
    """Return the config that a run was trained with, if it is a text run."""
    if run is None or not (run / CONFIG).exists():
        return None
    config = stored_config(run)
    return config if config.is_text else None


def _check_new_run(config: Config) -> None:
    """Refuse before training what the evaluation would refuse afterwards."""
    evaluated = config.for_evaluation()
    refuse_impossible(config, stored=None)
    refuse_impossible(evaluated, stored=None)
    method = METHODS[config.executor]
    if _trains_weights(config):
        check_executor_view(text_task(config).prompt, text_task(evaluated).prompt)
    # Under whole_plan, a reply lists all remaining subgoals. The environment needs its queue to
    # hand them out one by one. The trained adapter plans unless the config names another planner.
    plans_with_adapter = bool(method.planner) and not evaluated.planner
    has_queue = given_arguments(evaluated).get("queue", True)
    if plans_with_adapter and config.executor_settings.whole_plan and not has_queue:
        raise InputError("A planner that learns whole_plan needs a queue. Leave out queue=false.")


def _check_reply_room(config: Config, run: Path | None, trained: Config | None) -> None:
    """Refuse a newly given ``max_tokens`` that is less than the executor's replies need."""
    adapter_name = METHODS[config.executor].executor
    if trained is None or not adapter_name or is_served(config):
        return
    asked = config.executor_settings.max_tokens
    # A value that is neither the run's nor the default must have been given for this evaluation.
    is_newly_given = asked not in (trained.executor_settings.max_tokens, Multi2Settings.max_tokens)
    needed = reply_room(config, find_run_adapter(config, run, adapter_name))
    if is_newly_given and asked < needed:
        raise InputError(
            f"max_tokens={asked} would cut off replies that the executor was taught. "
            f"Give at least {needed}."
        )
