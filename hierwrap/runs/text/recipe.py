"""``hierwrap train`` and ``hierwrap eval`` for Multi² and its baselines."""

import contextlib
import dataclasses
import hashlib
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

from hierwrap.core.errors import InputError, check_choice
from hierwrap.policies.baselines.reflexion import Reflexion
from hierwrap.policies.executors.text.actor import View
from hierwrap.policies.llm.backbone import default_device
from hierwrap.policies.llm.sources import find_model
from hierwrap.registry.environments import gym_env
from hierwrap.runs.config import Config
from hierwrap.runs.folder import CONFIG, EPISODES, METRICS, stored_config
from hierwrap.runs.recipes import Progress
from hierwrap.runs.result import Result
from hierwrap.runs.text.agents import (
    METHODS,
    Player,
    adapter,
    check_executor_view,
    check_planner_view,
    env_arguments,
    given_arguments,
    load_planner,
    make_player,
    reply_room,
    served,
    text_task,
)
from hierwrap.runs.text.episode_files import read_episodes
from hierwrap.runs.text.evaluation import TERMS, find_protocol, run_protocol, stored_terms
from hierwrap.runs.text.idle_settings import refuse_impossible
from hierwrap.runs.text.settings import Multi2Settings
from hierwrap.runs.text.training import Trainer
from hierwrap.runs.workers import IN_PROCESS, Workers

__all__ = ["check", "evaluate", "load_executor", "load_planner", "train"]


def check(config: Config) -> None:
    settings: Multi2Settings = config.executor_settings
    task = text_task(config)
    find_protocol(task, settings.protocol)
    if config.planner not in ("", "none") and not METHODS[config.executor].planner:
        raise InputError(f"The executor {config.executor} takes no subgoals. Leave out --planner.")
    if config.device.startswith("cuda") and not torch.cuda.is_available():
        raise InputError("This config asks for a GPU, and there is none. Add --device cpu.")
    if settings.tasks:
        task.task_names(settings.tasks)
    for name in settings.task_variations:
        check_choice("task", name, task.tasks)
    if not served(config):
        find_model(settings.model)
    arguments: dict[str, Any] = {"planner": "none", **given_arguments(config)}
    if chosen := arguments.pop("task", None):
        task.task_names(chosen)
    check_choice("split", arguments.pop("split", "test"), ["train", "dev", "test"])
    check_planner_view(config, arguments)
    gym_env(config.env_id, **arguments).close()


def train(config: Config, folder: Path, progress: Progress) -> Result:
    method, env_steps = METHODS[config.executor], 0
    if method.procedure and served(config):
        raise InputError("A served model cannot be trained here. Use `hierwrap eval` with it.")
    is_begun = any((folder / name).exists() for name in ("data", METRICS, TERMS, "trial-1"))
    if not is_begun:  # A stored run goes on with whatever it was allowed to begin with.
        _check_new_run(config)
    if method.procedure:
        with _computing(config), contextlib.closing(text_task(config)) as task:
            trainer = Trainer(config, task, folder, progress)
            getattr(trainer, method.procedure)(method.rl)
            if method.online:
                trainer.online()
        env_steps = trainer.env_steps
    result = _evaluate(config.for_evaluation(), folder, folder, progress, IN_PROCESS, config)
    details = result.details
    if method.procedure and (data := config.executor_settings.data):
        with Path(data, EPISODES).open("rb") as file:
            details = details | {"inputs": hashlib.file_digest(file, "sha256").hexdigest()[:16]}
    return dataclasses.replace(result, env_steps=env_steps, details=details)


def evaluate(
    config: Config,
    run: Path | None,
    out: Path | None,
    progress: Progress,
    workers: Workers = IN_PROCESS,
) -> Result:
    trained = _text_config_of(run)
    if out is None or not stored_terms(out):
        refuse_impossible(config, trained and trained.for_evaluation())
        _check_reply_room(config, run, trained)
    return _evaluate(config, run, out, progress, workers, trained)


def _text_config_of(run: Path | None) -> Config | None:
    """Return the config that a run was trained with, if it is a text executor's."""
    if run is None or not (run / CONFIG).exists():
        return None
    config = stored_config(run)
    return config if config.executor in METHODS else None


def _check_new_run(config: Config) -> None:
    """Refuse before training what its evaluation would refuse afterwards."""
    evaluated = config.for_evaluation()
    refuse_impossible(config, None)
    refuse_impossible(evaluated, None)
    method = METHODS[config.executor]
    if method.procedure:
        check_executor_view(text_task(config).prompt, text_task(evaluated).prompt)
    settings: Multi2Settings = config.executor_settings
    plans_with_adapter = bool(method.planner) and not evaluated.planner
    is_unqueued = not given_arguments(evaluated).get("queue", True)
    if plans_with_adapter and settings.whole_plan and is_unqueued:
        raise InputError("A planner that learns whole_plan needs a queue. Leave out queue=false.")


def _check_reply_room(config: Config, run: Path | None, trained: Config | None) -> None:
    """Refuse a newly given ``max_tokens`` that the executor's own need would override."""
    stage = METHODS[config.executor].executor
    if trained is None or not stage or served(config):
        return
    asked = config.executor_settings.max_tokens
    usual = trained.executor_settings.max_tokens, Multi2Settings.max_tokens
    room = reply_room(config, adapter(config, run, stage))
    if asked < room and asked not in usual:
        raise InputError(
            f"max_tokens={asked} would cut off replies that the executor was taught. "
            f"Give at least {room}."
        )


def _in_dtype_begun_with(config: Config, out: Path | None) -> Config:
    """Release 0.1.0 always played in float32, and an evaluation that it began goes on so."""
    begun_by = stored_terms(out).get("executor") if out else None
    settings: Multi2Settings = config.executor_settings
    if begun_by is None or "+bfloat16" in begun_by or settings.dtype != "auto":
        return config
    return config.assigned(["dtype=float32"])


def _evaluate(
    config: Config,
    run: Path | None,
    out: Path | None,
    progress: Progress,
    workers: Workers,
    trained: Config | None,
) -> Result:
    config = _in_dtype_begun_with(config, out)
    settings: Multi2Settings = config.executor_settings
    player = make_player(config, run)
    play = partial(
        run_protocol,
        player,
        settings.protocol,
        episodes=config.episodes,
        worlds=config.worlds,
        seed=config.seed,
        workers=workers,
        env_id=config.env_id,
        **env_arguments(config, run),
    )
    with _computing(config), tempfile.TemporaryDirectory() as scratch:
        if isinstance(player.agent, Reflexion):
            for trial in range(1, settings.trials):
                folder = Path(out or scratch, f"trial-{trial}")
                play(out=folder, progress=partial(progress, f"trial {trial}"))
                _reflect(player.agent, folder)
        result = play(out=out, progress=partial(progress, "evaluation"))
    # What the run learnt from does not change with the settings of an evaluation.
    if run is not None and (trained or config).executor_settings.allow_test_data:
        result = dataclasses.replace(result, protocol=f"{result.protocol} (test data in training)")
    return dataclasses.replace(result, details=result.details | {"executor": player.fingerprint})


def load_executor(config: Config, run: Path | None) -> Player:
    return make_player(config, run)


def _reflect(agent: Reflexion, folder: Path) -> None:
    for episode in read_episodes(folder / EPISODES):
        if episode.score < 100:
            history = [(step.action, step.observation) for step in episode.steps]
            key = episode.description, episode.start.observation
            last = View(task=episode.description, history=history, episode=key, opening=key[1])
            agent.reflect(last, max(episode.score, 0))


@contextlib.contextmanager
def _computing(config: Config) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(config.threads)
    token = default_device.set(config.device)
    try:
        yield
    finally:
        default_device.reset(token)
        torch.set_num_threads(threads)
