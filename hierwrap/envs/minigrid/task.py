"""``HierMiniGrid-v0``: the upstream environment and its parts, put together."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

import hierwrap
from hierwrap.envs.minigrid import subgoals
from hierwrap.envs.minigrid.memory import RememberViews
from hierwrap.envs.minigrid.missions import SplitMissions
from hierwrap.envs.minigrid.teachers import TEACHERS


def make(
    task: str = "MiniGrid-LockedRoom-v0",
    planner: Any = "hf:google/flan-t5-small",
    missions: str = "all",
    observe_mission: bool = False,
    render_mode: str | None = None,
    slip_cost: float = 0.0,
    observe_objects: bool = False,
    **parts: Any,
) -> hierwrap.SubgoalWrapper:
    """Return a MiniGrid or BabyAI task with subgoals about what the agent has seen.

    Args:
        task: Any id of the package. Its dynamics, horizon and reward are kept.
        missions: ``"train"`` leaves out every mission that names one of six combinations of colour
            and object, and ``"held-out"`` keeps only missions that name no others.
        observe_mission: Whether the executor reads the mission too, as a flat learner must.
        slip_cost: The progress lost by taking, dropping or destroying an object unasked.
        observe_objects: Whether the executor also sees upstream's image, and the colour, kind and
            place of each object on the map. A flat learner needs that too.
        **parts: The other arguments of ``SubgoalWrapper``.
    """
    if not str(getattr(gym.registry.get(task), "entry_point", "")).startswith("minigrid."):
        raise hierwrap.HierwrapError(
            f"{task!r} is no id of MiniGrid or BabyAI. Give one such as 'MiniGrid-DoorKey-8x8-v0'."
        )
    env = gym.make(task, render_mode=render_mode, disable_env_checker=True)
    own: dict[str, Any] = {
        "describe": subgoals.describe,
        "options": subgoals.options,
        "progress": partial(subgoals.progress, slip_cost=slip_cost),
        "reached": subgoals.reached,
        "channel": subgoals.channel,
        "subgoal_space": gym.spaces.Box(-np.inf, np.inf, (subgoals.CHANNEL_SIZE,)),
        "rule": TEACHERS.get(task),
        "replan_every": 20,
    }
    remembering = RememberViews(SplitMissions(env, missions), observe_mission, observe_objects)
    return hierwrap.SubgoalWrapper(remembering, planner, **own | parts)
