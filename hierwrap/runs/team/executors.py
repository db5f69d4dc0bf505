"""From a config to its environment, its learner and its stored executor."""

import pkgutil
from pathlib import Path
from typing import Any

import gymnasium as gym

from hierwrap.core.errors import InputError
from hierwrap.policies.executors.team import TeamExecutor
from hierwrap.policies.storage import read_tensors
from hierwrap.registry.environments import batched_env
from hierwrap.registry.executors import find_executor
from hierwrap.runs.config import Config
from hierwrap.runs.team.learners.base import Learner
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.features import feature_space

EXECUTOR = "executor.safetensors"


def make_env(config: Config, worlds: int, **changes: Any) -> BatchedSubgoalWrapper:
    for key in {"num_envs", "device", "env_id"} & config.env.keys():
        raise InputError(f"{key} cannot be set in [env]. Set the run's worlds, device or env_id.")
    return batched_env(config.env_id, worlds, config.device, **(config.env_arguments | changes))


def learner_type(config: Config) -> type[Learner]:
    return pkgutil.resolve_name(find_executor(config.executor).learner)


def describe_executor(config: Config, env: BatchedSubgoalWrapper) -> dict[str, str]:
    """Return what stored weights must have in common with the run that uses them."""
    actions = "discrete" if isinstance(env.action_space, gym.spaces.Discrete) else "continuous"
    return {
        "executor": config.executor,
        "spaces": f"{feature_space(env.observation_space).shape[0]} features and "
        f"{gym.spaces.flatdim(env.action_space)} {actions} actions",
    }


def read_executor(
    config: Config, run: Path, env: BatchedSubgoalWrapper
) -> tuple[TeamExecutor, dict[str, Any]]:
    """Return a run's executor, if it fits the environment, and the notes stored with it."""
    weights, notes = read_tensors(run / EXECUTOR)
    for key, needed in describe_executor(config, env).items():
        if notes[key] != needed:
            raise InputError(
                f"The weights in {run} are for {notes[key]}, but this run has {needed}. "
                "Match the settings that they were trained with, or train anew."
            )
    network = learner_type(config).make_network(env, config.executor_settings)
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        raise InputError(
            f"The weights in {run} are for another network. Leave width and recurrent as trained."
        ) from None
    executor = TeamExecutor(network.to(config.device), env.observation_space, env.action_space)
    return executor, notes
