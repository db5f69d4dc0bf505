"""Tells which run an evaluation's weights come from, and whether that run has finished."""

import warnings
from pathlib import Path
from typing import Any

from hierwrap.core.errors import InputError
from hierwrap.runs.config import PLANNER, Config, tuned_planner_kind
from hierwrap.runs.folder import stored_config
from hierwrap.runs.identity import digest_of, edited_since, stored_identity, weights_digest
from hierwrap.runs.result import stored_result


def describe_origin(run: Path | None) -> dict[str, Any]:
    """Return a result's entry ``evaluated``. ``run`` is a folder, or ``None`` for shipped weights.

    Evaluations with equal ``weights`` are of one run, whatever their seeds. Evaluations with an
    equal ``experiment`` are of runs that differ only in their training ``seed``.
    """
    if run is None:
        return {"weights": "shipped", "seed": None, "experiment": None, "finished": True}
    config = stored_config(run)
    identity = stored_identity(run)
    identity_digest = None if identity is None else identity.digest
    settings = config.updated({"seed": 0}).to_table()  # so that all seeds share one digest
    return {
        "weights": weights_digest(run),
        "seed": config.seed,
        "experiment": digest_of([settings, identity_digest]),
        "finished": stored_result(run) is not None,
    }


def warn_of_edited_code(config: Config, run: Path | None) -> None:
    """Warn if a run's id has other code than in training. The edit may be deliberate."""
    if run is None or stored_config(run).env_id != config.env_id:
        return
    edited = edited_since(config, run)
    if edited:
        warnings.warn(
            f"{run} was trained with other code for {' and '.join(edited)} of {config.env_id}, so "
            "its figures may differ. Import the code that it was trained with, unless you mean to "
            "test it on an edited environment.",
            stacklevel=2,
        )


def check_planner_is_tuned(config: Config, run: Path | None) -> None:
    """Refuse an evaluation's config that plans with a run's planner before tuning has ended."""
    # ``run / PLANNER`` is the tuned planner's folder. It has a kind, such as "lora", only once
    # tuning has written its last file there.
    if run is None or not config.plans_with(run / PLANNER):
        return
    if tuned_planner_kind(run / PLANNER) is None:
        raise InputError(
            f"{run} has not finished tuning its planner. "
            f"Resume it: hierwrap train {run / 'config.toml'} --resume"
        )
