"""What a planner or a frozen executor cost before the run that uses it."""

import json
from pathlib import Path
from typing import Any

from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.parts import Planner
from hierwrap.core.specs import LocalModel
from hierwrap.policies.planners.controls import TablePlanner
from hierwrap.policies.planners.falcon import FalconPlanner
from hierwrap.runs.folder import stored_config

AGREEMENT = "agreement.json"


def planner_steps(planner: Planner | None) -> int | None:
    """Return the environment steps that taught or tuned a planner, or ``None`` if unrecorded."""
    if isinstance(planner, LLMPlanner) and isinstance(planner.llm, LocalModel):
        return adapter_steps(planner.llm.adapter)
    has_learnt = isinstance(planner, TablePlanner) and planner.answers
    return None if has_learnt or isinstance(planner, FalconPlanner) else 0


def executor_steps(run: Path, notes: dict[str, Any]) -> int | None:
    """Return the steps that trained a run's executor before that run, or ``None`` if unrecorded."""
    if "executor_steps" in notes:
        return notes["executor_steps"]
    return None if stored_config(run).frozen_executor else 0


def adapter_steps(adapter: Path | None) -> int | None:
    """Return the same for an adapter's folder. A bare model has had no steps."""
    if adapter is None:
        return 0
    try:
        return int(json.loads((adapter / AGREEMENT).read_bytes())["env_steps"])
    except (OSError, ValueError, KeyError, TypeError):  # trained elsewhere, or by release 0.1.0
        return None
