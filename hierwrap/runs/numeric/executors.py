"""Builds a numeric run's environment and executor from its config, and stores that executor.

A *numeric* run is one whose executor is a network, and not a language model. A *learner* holds that
network together with the RL algorithm that trains it.
"""

from pathlib import Path
from typing import Any

import torch

from hierwrap.core.errors import InputError
from hierwrap.core.specs import resolve
from hierwrap.core.statistics import Statistics
from hierwrap.policies.executors.executor import NetworkExecutor
from hierwrap.policies.executors.learners.base import ExecutorLearner, LearnerSetup
from hierwrap.policies.storage import read_tensors, under_prefix, with_prefix, write_tensors
from hierwrap.policies.training import seeded
from hierwrap.registry.environments import batched_env
from hierwrap.registry.executors import find_executor
from hierwrap.runs.config import Config
from hierwrap.runs.folder import EXECUTOR
from hierwrap.runs.migrations import has_raw_encoding
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.learnt_state import LearntState

Notes = dict[str, Any]
"""The JSON values that are stored with an executor's weights."""

# The prefix of the stored tensors that an environment's wrappers learnt, such as a running mean.
_WRAPPERS = "wrappers"
_KEYS_OF_THE_RUN = ("num_envs", "device", "env_id", "env_workers")


def make_env(config: Config, worlds: int, **changes: Any) -> BatchedSubgoalWrapper:
    """Return a batch of the config's environment, with ``changes`` to its arguments."""
    for key in config.env:
        if key.lower() in _KEYS_OF_THE_RUN:
            run_key = "worlds" if key.lower() == "num_envs" else key.lower()
            raise InputError(
                f"{key} cannot be an argument of the environment. Set the run's {run_key} instead."
            )
    arguments = config.env_arguments | changes
    env = batched_env(
        config.env_id, worlds, config.device, env_workers=config.env_workers, **arguments
    )
    # The batch then also refuses infinite observations, and episodes that never end.
    env.is_in_run = True
    return env


def make_learner(
    config: Config, env: BatchedSubgoalWrapper, notes: Notes | None = None
) -> ExecutorLearner:
    """Return the config's learner, with new weights.

    Args:
        notes: The notes of any stored weights that will be loaded, so that the network fits them.
    """
    entry = find_executor(config.executor)
    setup = LearnerSetup(
        name=config.executor,
        settings=config.executor_settings,
        device=config.device,
        seed=config.seed,
        build=entry.build,
        action_kind=entry.actions,
        raw_encoding=notes is not None and has_raw_encoding(notes),
    )
    learner: ExecutorLearner = resolve(entry.learner)(env, setup)
    # The setting is True, False or "auto". With "auto", `load_weights` restores the stored choice.
    learner.deterministic = config.deterministic is not False
    return learner


def write_executor(run: Path, learner: ExecutorLearner, notes: Notes) -> None:
    """Store all that acting needs: the network, how it acts, and what the wrappers have learnt."""
    tensors = dict(learner.network.state_dict())
    # Of the wrappers' states, only the first world's is stored. Loading gives it to every world.
    tensors.update(with_prefix(_WRAPPERS, learner.env.learnt_states()[0]))
    notes = {**notes, **learner.describe(), "deterministic": learner.deterministic}
    if learner.log_deviation is not None:
        notes["log_deviation"] = learner.log_deviation.tolist()
    write_tensors(run / EXECUTOR, tensors, notes)


def read_executor(
    config: Config, run: Path, env: BatchedSubgoalWrapper
) -> tuple[NetworkExecutor, Notes]:
    """Return a run's executor, if it fits the environment, and the notes stored with it."""
    learner, notes = read_learner(config, run, env)
    return learner.executor(env), notes


def folder_of_weights(run: Path | None) -> Path:
    """Return the folder of the weights, and refuse ``None``, which means that there are none."""
    if run is None:
        raise InputError("No weights ship for this config. Train it, and give the run folder.")
    return run


def read_learner(
    config: Config, run: Path, env: BatchedSubgoalWrapper
) -> tuple[ExecutorLearner, Notes]:
    """Return the config's learner with a run's weights, and the notes stored with them."""
    _, notes = read_tensors(run / EXECUTOR)
    with seeded(config.seed):
        learner = make_learner(config, env, notes)
    load_weights(config, learner, run)
    return learner, notes


def load_weights(config: Config, learner: ExecutorLearner, run: Path) -> None:
    """Give a learner a run's weights.

    Its environment's wrappers, such as a normaliser, get what they had learnt in that run, and
    learn no more.
    """
    tensors, notes = read_tensors(run / EXECUTOR)
    for key, needed in learner.describe().items():
        stored = notes.get(key, f"no {key}")
        if stored != needed:
            raise InputError(
                f"The weights in {run} are for {stored}, but this run has {needed}. "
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
    if config.deterministic == "auto":
        learner.deterministic = notes.get("deterministic", True)
    learner.env.restore_learnt_states([as_learnt_state(tensors, _WRAPPERS)], frozen=True)


def stored_statistics(run: Path) -> Statistics | None:
    """Return what the wrappers of a run's environment learnt, if they learnt anything."""
    tensors, _ = read_tensors(run / EXECUTOR)
    values = as_learnt_state(tensors, _WRAPPERS)
    return Statistics(values) if values else None


def as_learnt_state(tensors: dict[str, torch.Tensor], prefix: str) -> LearntState:
    """Return the tensors under a prefix as what one world's wrappers have learnt."""
    return {place: value.numpy() for place, value in under_prefix(prefix, tensors).items()}
