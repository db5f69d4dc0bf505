"""From a config to its environment, its Learner and its stored executor."""

import pkgutil
from pathlib import Path
from typing import Any

import torch

from hierwrap.core.errors import InputError
from hierwrap.core.statistics import Statistics
from hierwrap.policies.executors.executor import NetworkExecutor
from hierwrap.policies.storage import read_tensors, under_prefix, with_prefix, write_tensors
from hierwrap.registry.environments import batched_env
from hierwrap.registry.executors import find_executor
from hierwrap.runs.config import Config
from hierwrap.runs.learners.base import ExecutorLearner
from hierwrap.runs.seeds import seeded
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.learnt_state import LearntState

EXECUTOR = "executor.safetensors"
ENCODING = {"encoding": 2}
"""Marks stored weights that read images by convolution, and whose actions may be rescaled."""

_WRAPPERS = "wrappers"


def make_env(config: Config, worlds: int, **changes: Any) -> BatchedSubgoalWrapper:
    for key in {"num_envs", "device", "env_id", "env_workers"} & {*map(str.lower, config.env)}:
        raise InputError(f"{key} cannot be set in [env]. Set it for the run; num_envs is worlds.")
    arguments = config.env_arguments | changes
    env = batched_env(
        config.env_id, worlds, config.device, env_workers=config.env_workers, **arguments
    )
    env.is_in_run = True
    return env


def make_learner(
    config: Config, env: BatchedSubgoalWrapper, notes: dict[str, Any] | None = None
) -> ExecutorLearner:
    """Return the config's Learner, in the shape of the stored weights with these notes, if any."""
    learner_type = pkgutil.resolve_name(find_executor(config.executor).learner)
    return learner_type(env, config, first_release=notes is not None and "encoding" not in notes)


def write_executor(run: Path, learner: ExecutorLearner, notes: dict[str, Any]) -> None:
    """Store all that acting needs: the network, how it acts, and what the wrappers have learnt."""
    tensors = dict(learner.network.state_dict())
    tensors |= with_prefix(_WRAPPERS, learner.env.learnt_states()[0])
    notes = notes | learner.describe() | {"deterministic": learner.deterministic}
    if learner.log_deviation is not None:
        notes["log_deviation"] = learner.log_deviation.tolist()
    write_tensors(run / EXECUTOR, tensors, notes)


def read_executor(
    config: Config, run: Path, env: BatchedSubgoalWrapper
) -> tuple[NetworkExecutor, dict[str, Any]]:
    """Return a run's executor, if it fits the environment, and the notes stored with it."""
    learner, notes = read_learner(config, run, env)
    return learner.executor(env), notes


def read_learner(
    config: Config, run: Path, env: BatchedSubgoalWrapper
) -> tuple[ExecutorLearner, dict[str, Any]]:
    """Return the config's Learner with a run's weights, and the notes stored with them.

    The environment's own wrappers get what they had learnt in that run, and learn no more.
    """
    _, notes = read_tensors(run / EXECUTOR)
    with seeded(config.seed):
        learner = make_learner(config, env, notes)
    load_weights(learner, run)
    return learner, notes


def load_weights(learner: ExecutorLearner, run: Path) -> None:
    """Give a Learner and its environment what ``write_executor`` stored in a run."""
    tensors, notes = read_tensors(run / EXECUTOR)
    for key, needed in learner.describe().items():
        if notes[key] != needed:
            raise InputError(
                f"The weights in {run} are for {notes[key]}, but this run has {needed}. "
                "Match the settings that they were trained with, or train anew."
            )
    weights = {name: tensors[name] for name in tensors if not name.startswith(f"{_WRAPPERS}/")}
    try:
        learner.network.load_state_dict(weights)
    except RuntimeError:
        raise InputError(
            f"The weights in {run} are for another network. Leave its settings as trained."
        ) from None
    has_deviation = "log_deviation" in notes
    learner.log_deviation = torch.tensor(notes["log_deviation"]) if has_deviation else None
    if learner.config.deterministic == "auto":
        learner.deterministic = notes.get("deterministic", True)
    learner.env.restore_learnt_states([as_learnt_state(tensors, _WRAPPERS)], frozen=True)


def stored_statistics(run: Path) -> Statistics | None:
    """Return what the wrappers of a run's environment learnt, if they learnt anything."""
    values = as_learnt_state(read_tensors(run / EXECUTOR)[0], _WRAPPERS)
    return Statistics(values) if values else None


def as_learnt_state(tensors: dict[str, Any], prefix: str) -> LearntState:
    return {place: value.numpy() for place, value in under_prefix(prefix, tensors).items()}
