"""Hierarchical agents: a language model names subgoals, and any policy pursues them."""

from pathlib import Path as _Path

# In a checkout, policies/ and registry/ lie beside this package instead of inside it.
if not (_Path(__file__).parent / "registry").is_dir():
    __path__.append(str(_Path(__file__).parent.parent))

from hierwrap.core.channels import OneHotChannel
from hierwrap.core.errors import HierwrapError
from hierwrap.core.parts import Rejection
from hierwrap.core.schedule import Schedule
from hierwrap.registry.environments import batched_env, parallel_env, planner_env, register
from hierwrap.registry.executors import register_executor
from hierwrap.registry.planner_learners import register_planner_learner
from hierwrap.registry.planners import register_planner
from hierwrap.registry.text_tasks import register_text
from hierwrap.runs.api import check, evaluate, load, to_trl, train
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.integrations.converters import to_sb3, to_tianshou, to_torchrl
from hierwrap.wrappers.integrations.tianshou_observation import TianshouObservation
from hierwrap.wrappers.parallel import ParallelSubgoalWrapper
from hierwrap.wrappers.policy_planner import PolicyPlanner
from hierwrap.wrappers.single import SubgoalWrapper
from hierwrap.wrappers.teams import as_team

__all__ = [
    "BatchedSubgoalWrapper",
    "HierwrapError",
    "OneHotChannel",
    "ParallelSubgoalWrapper",
    "PolicyPlanner",
    "Rejection",
    "Schedule",
    "SubgoalWrapper",
    "TianshouObservation",
    "as_team",
    "batched_env",
    "check",
    "evaluate",
    "load",
    "parallel_env",
    "planner_env",
    "register",
    "register_executor",
    "register_planner",
    "register_planner_learner",
    "register_text",
    "to_sb3",
    "to_tianshou",
    "to_torchrl",
    "to_trl",
    "train",
]
