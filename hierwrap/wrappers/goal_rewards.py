"""A goal environment's ``compute_reward``, kept equal to the reward that ``step`` returns."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hierwrap.core.errors import InputError
from hierwrap.core.hierarchy import Hierarchy

COMPUTE_REWARD = "compute_reward"


def with_subgoal_reward(
    compute_reward: Callable[..., Any], hierarchy: Hierarchy
) -> Callable[..., Any]:
    """Return a ``compute_reward`` that adds the subgoal reward of each step to the task's.

    Hindsight relabelling changes the task's goal and keeps the subgoal, so a step keeps its
    subgoal reward. That reward depends on the episode so far, and only the step's info has it.

    Args:
        compute_reward: The flat environment's ``(achieved_goal, desired_goal, info) -> reward``.
            It takes one step or a batch of steps, and so does the result.
    """

    def compute_total_reward(achieved_goal: Any, desired_goal: Any, info: Any = None) -> Any:
        if hierarchy.planner is None or hierarchy.subgoal_weight == 0:
            return compute_reward(achieved_goal, desired_goal, info)
        subgoal_reward = _subgoal_rewards(info)
        task_reward = np.asarray(compute_reward(achieved_goal, desired_goal, info), np.float64)
        if subgoal_reward.size == task_reward.size:
            subgoal_reward = subgoal_reward.reshape(task_reward.shape)
        return task_reward + subgoal_reward

    return compute_total_reward


def _subgoal_rewards(info: Any) -> np.ndarray:
    """Return the subgoal reward in one info, or those in a sequence of infos."""
    try:
        if isinstance(info, Mapping):
            return np.asarray(info["subgoal_reward"], np.float64)
        return np.array([step_info["subgoal_reward"] for step_info in info], np.float64)
    except (KeyError, TypeError):
        raise InputError(
            "compute_reward needs each step's info, because the reward includes "
            "info['subgoal_reward']. Give HerReplayBuffer the infos with "
            "replay_buffer_kwargs={'copy_info_dict': True}, or set subgoal_weight=0."
        ) from None
