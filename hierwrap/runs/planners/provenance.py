"""How many environment steps a planner or a frozen executor cost before the run that uses it.

An adapter's folder keeps that number in ``agreement.json``.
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
from hierwrap.runs.config import AGREEMENT
from hierwrap.runs.folder import stored_config

_FORMAT = 1


def write_agreement(adapter: Path, report: dict[str, Any]) -> None:
    """Store beside an adapter how often it agrees with its teacher, and its ``env_steps``."""
    write_text(adapter / AGREEMENT, json.dumps({"format": _FORMAT, **report}, indent=2) + "\n")


def planner_steps(planner: Planner | None) -> int | None:
    """Return the environment steps that taught or tuned a planner, or ``None`` if unrecorded."""
    if isinstance(planner, LLMPlanner) and isinstance(planner.llm, LocalModel):
        return adapter_steps(planner.llm.adapter)
    is_filled_table = isinstance(planner, TablePlanner) and planner.answers
    if is_filled_table or isinstance(planner, FalconPlanner | PlannerLearner):
        return None
    return 0


def adapter_steps(adapter: Path | None) -> int | None:
    """Return the steps that trained an adapter, or ``None`` if unrecorded. No adapter has had 0."""
    if adapter is None:
        return 0
    try:
        return int(json.loads((adapter / AGREEMENT).read_bytes())["env_steps"])
    except (OSError, ValueError, KeyError, TypeError):  # it was trained by another program
        return None


def executor_steps(run: Path, notes: dict[str, Any]) -> int | None:
    """Return the steps that trained a run's executor before that run, or ``None`` if unrecorded.

    Args:
        notes: Those that are stored with the run's executor.
    """
    if "executor_steps" in notes:
        return notes["executor_steps"]
    return None if stored_config(run).frozen_executor else 0
