"""Counts the environment steps that trained a planner or an executor before the run that uses it.

Reports show these steps beside the run's, so that earlier training is not hidden. An adapter's
folder keeps the count under the key ``env_steps``: in ``agreement.json`` if it copied another
planner, and in ``tuning.json`` if it learnt from the reward itself.
"""

import json
from pathlib import Path
from typing import Any

from hierwrap.core.files import write_text
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.parts import Planner
from hierwrap.core.specs import LocalModel
from hierwrap.policies.planners.controls import TablePlanner
from hierwrap.policies.planners.falcon import FalconPlanner
from hierwrap.policies.planners.learner import PlannerLearner
from hierwrap.runs.config import AGREEMENT, TUNING_RECORD
from hierwrap.runs.folder import stored_config

_FORMAT = 1  # the version of the layout of both files


def write_agreement(adapter: Path, report: dict[str, Any]) -> None:
    """Write ``agreement.json`` into an adapter's folder.

    Args:
        adapter: The adapter's folder.
        report: How often the adapter chooses the same subgoal as the planner that it imitates,
            and ``env_steps`` if that count is known.
    """
    write_text(adapter / AGREEMENT, json.dumps({"format": _FORMAT, **report}, indent=2) + "\n")


def write_tuning_record(adapter: Path, method: str, env_steps: int | None) -> None:
    """Write ``tuning.json`` into an adapter's folder. ``env_steps`` is ``None`` if unknown."""
    record = {"format": _FORMAT, "method": method, "env_steps": env_steps}
    write_text(adapter / TUNING_RECORD, json.dumps(record, indent=2) + "\n")


def planner_steps(planner: Planner | None) -> int | None:
    """Return the environment steps that taught or tuned a planner, or ``None`` if unrecorded.

    Only an adapter records its steps. Other planners that learn give ``None``, and a planner that
    hierwrap does not train, such as a rule, gives 0.
    """
    if isinstance(planner, LLMPlanner) and isinstance(planner.llm, LocalModel):
        return adapter_steps(planner.llm.adapter)
    # A table planner looks up stored answers to prompts, so an empty one has learned nothing.
    is_filled_table = isinstance(planner, TablePlanner) and planner.answers
    if is_filled_table or isinstance(planner, FalconPlanner | PlannerLearner):
        return None
    return 0


def adapter_steps(adapter: Path | None) -> int | None:
    """Return the steps that trained an adapter, or ``None`` if unrecorded.

    For a model without an adapter, ``adapter`` is ``None`` and the result is 0.
    """
    if adapter is None:
        return 0
    name = TUNING_RECORD if (adapter / TUNING_RECORD).exists() else AGREEMENT
    try:
        return int(json.loads((adapter / name).read_bytes())["env_steps"])
    except (OSError, ValueError, KeyError, TypeError):  # it was trained by another program
        return None


def executor_steps(run: Path, notes: dict[str, Any]) -> int | None:
    """Return the steps that trained a run's executor before that run, or ``None`` if unrecorded.

    The result is 0 unless the run took its executor from another run, with ``frozen_executor``.

    Args:
        run: The run's folder.
        notes: The metadata that is stored with the weights of the run's executor.
    """
    if "executor_steps" in notes:
        return notes["executor_steps"]
    return None if stored_config(run).frozen_executor else 0
