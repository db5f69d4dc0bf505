"""What an evaluation's weights are: whose, and whether their training has ended."""

from pathlib import Path
from typing import Any

from hierwrap.core.errors import InputError
from hierwrap.runs.config import PLANNER, Config
from hierwrap.runs.folder import stored_config
from hierwrap.runs.identity import digest_of, stored_identity, weights_digest
from hierwrap.runs.result import stored_result


def describe_origin(run: Path | None) -> dict[str, Any]:
    """Return a result's entry ``evaluated``, for a run's folder or else for shipped weights.

    Evaluations with one ``weights`` are of one run, whatever their seeds. Those with one
    ``experiment`` are of runs that differ in their training ``seed`` alone.
    """
    if run is None:
        return {"weights": "shipped", "seed": None, "experiment": None, "finished": True}
    config = stored_config(run)
    identity = stored_identity(run)
    settings = config.updated({"seed": 0}).to_table()
    return {
        "weights": weights_digest(run),
        "seed": config.seed,
        "experiment": digest_of([settings, identity and identity.digest]),
        "finished": stored_result(run) is not None,
    }


def check_planner_is_tuned(config: Config, run: Path | None) -> None:
    """Refuse an evaluation's config that plans with a run's planner before tuning has ended."""
    if run is None or not config.plans_with(run / PLANNER):
        return
    last_written = ("table.json", "agreement.json")
    if not any((run / PLANNER / name).exists() for name in last_written):
        raise InputError(
            f"{run} has not finished tuning its planner. "
            f"Resume it: hierwrap train {run / 'config.toml'} --resume"
        )
