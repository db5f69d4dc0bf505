"""From a config to its environment, its Learner and its stored executor."""

import pkgutil
from pathlib import Path
from typing import Any

from hierwrap.core.errors import InputError
from hierwrap.policies.executors.executor import NetworkExecutor
from hierwrap.policies.storage import read_tensors
from hierwrap.registry.environments import batched_env
from hierwrap.registry.executors import find_executor
from hierwrap.runs.config import Config
from hierwrap.runs.learners.base import ExecutorLearner
from hierwrap.runs.seeds import seeded
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

EXECUTOR = "executor.safetensors"
ENCODING = {"encoding": 2}
"""Marks stored weights that read images by convolution, and whose actions may be rescaled."""


def make_env(config: Config, worlds: int, **changes: Any) -> BatchedSubgoalWrapper:
    for key in {"num_envs", "device", "env_id", "env_workers"} & {*map(str.lower, config.env)}:
        raise InputError(f"{key} cannot be set in [env]. Set it for the run; num_envs is worlds.")
    arguments = config.env_arguments | changes
    return batched_env(
        config.env_id, worlds, config.device, env_workers=config.env_workers, **arguments
    )


def make_learner(
    config: Config, env: BatchedSubgoalWrapper, notes: dict[str, Any] | None = None
) -> ExecutorLearner:
    """Return the config's Learner, in the shape of the stored weights with these notes, if any."""
    learner_type = pkgutil.resolve_name(find_executor(config.executor).learner)
    return learner_type(env, config, first_release=notes is not None and "encoding" not in notes)


def read_executor(
    config: Config, run: Path, env: BatchedSubgoalWrapper
) -> tuple[NetworkExecutor, dict[str, Any]]:
    """Return a run's executor, if it fits the environment, and the notes stored with it."""
    learner, notes = read_learner(config, run, env)
    return learner.executor(env), notes


def read_learner(
    config: Config, run: Path, env: BatchedSubgoalWrapper
) -> tuple[ExecutorLearner, dict[str, Any]]:
    """Return the config's Learner with a run's weights, and the notes stored with them."""
    weights, notes = read_tensors(run / EXECUTOR)
    with seeded(config.seed):
        learner = make_learner(config, env, notes)
    for key, needed in learner.describe().items():
        if notes[key] != needed:
            raise InputError(
                f"The weights in {run} are for {notes[key]}, but this run has {needed}. "
                "Match the settings that they were trained with, or train anew."
            )
    try:
        learner.network.load_state_dict(weights)
    except RuntimeError:
        raise InputError(
            f"The weights in {run} are for another network. Leave its settings as trained."
        ) from None
    return learner, notes
