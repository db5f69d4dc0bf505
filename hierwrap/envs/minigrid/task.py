"""The entry point of ``HierMiniGrid-v0``, and rule-based planners for two of its levels.

A *level* is one of MiniGrid's environments. Its *mission* is the sentence that states the task.
``RememberViews`` puts what the agent has seen in ``info["memory"]``. Its ``held`` names the object
that the agent carries, such as ``"red key"``, and is empty if there is none.
"""

import re
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

import hierwrap
from hierwrap.envs.minigrid import subgoals
from hierwrap.envs.minigrid.subgoals import Subgoal
from hierwrap.envs.minigrid.wrappers import RememberViews, RewordMissions, SplitMissions


def make(
    task: str = "MiniGrid-LockedRoom-v0",
    planner: Any = "hf:google/flan-t5-small",
    missions: str = "all",
    observe_mission: bool = False,
    render_mode: str | None = None,
    slip_cost: float = 0.0,
    observe_objects: bool = False,
    synonyms: bool = False,
    **parts: Any,
) -> hierwrap.SubgoalWrapper:
    """Return a MiniGrid or BabyAI task with subgoals about what the agent has seen.

    Args:
        task: Any id of the ``minigrid`` package. Its dynamics, horizon and reward are kept.
        planner: What gives the subgoals, as for ``SubgoalWrapper``. ``"rule"`` exists for
            ``MiniGrid-LockedRoom-v0`` and ``BabyAI-PutNextLocal-v0``.
        missions: ``"train"`` leaves out every mission that names one of six combinations of colour
            and object, and ``"held-out"`` keeps only missions that name no others.
        observe_mission: Whether the executor reads the mission too, as a flat learner must.
        render_mode: Passed to the level.
        slip_cost: The progress lost by taking, dropping or destroying an object unasked.
        observe_objects: Whether the executor also sees MiniGrid's image, and the colour, kind and
            place of each object on the map. A flat learner needs those too.
        synonyms: Whether missions are reworded, as in "place the violet sphere beside the gray
            crate". The options keep MiniGrid's words. The rules cannot read such missions.
        **parts: The other arguments of ``SubgoalWrapper``.

    >>> env = make("BabyAI-PutNextLocal-v0", planner="first")
    >>> env.reset(seed=0)[1]["subgoal"]
    'explore'
    """
    spec = gym.registry.get(task)
    if spec is None or not str(spec.entry_point).startswith("minigrid."):
        raise hierwrap.HierwrapError(
            f"{task!r} is no id of MiniGrid or BabyAI. Give one such as 'MiniGrid-DoorKey-8x8-v0'."
        )
    env = gym.make(task, render_mode=render_mode, disable_env_checker=True)
    env = SplitMissions(env, missions)
    if synonyms:
        env = RewordMissions(env)
    env = RememberViews(env, observe_mission, observe_objects)

    arguments: dict[str, Any] = {
        "describe": subgoals.describe,
        "options": subgoals.options,
        "progress": partial(subgoals.progress, slip_cost=slip_cost),
        "reached": subgoals.reached,
        "channel": subgoals.channel,
        "subgoal_space": gym.spaces.Box(-np.inf, np.inf, (subgoals.CHANNEL_SIZE,)),
        "rule": None if synonyms else _RULES.get(task),
        "replan_every": 20,
    }
    arguments.update(parts)
    return hierwrap.SubgoalWrapper(env, planner, **arguments)


def locked_room(obs: object, info: dict[str, Any]) -> Subgoal:
    """Solve "get the red key from the blue room, unlock the red door and go to the goal"."""
    # In the mission above, this finds "red" and "blue".
    key_colour, room_colour = re.findall(r"the (\w+) (?:key|room)", info["mission"])
    if info["memory"].held:
        return _first_offered(info, "go to goal", f"open {key_colour} door")
    fetch_key = [f"pick up {key_colour} key", f"open {room_colour} door"]
    return _first_offered(info, "go to goal", *fetch_key)


def put_next(obs: object, info: dict[str, Any]) -> Subgoal:
    """Solve "put the red ball next to the blue box"."""
    moved, fixed = re.findall(r"the (\w+ \w+)", info["mission"])  # "red ball" and "blue box"
    if info["memory"].held == moved:
        return _first_offered(info, f"put it next to {fixed}")
    return _first_offered(info, "put it down", f"pick up {moved}")


def _first_offered(info: dict[str, Any], *wanted: str) -> Subgoal:
    """Return the first of the wanted subgoals that is an option. If none is, return "explore"."""
    offered = {str(subgoal): subgoal for subgoal in subgoals.options(None, info)}
    for text in wanted:
        if text in offered:
            return offered[text]
    return offered["explore"]


_RULES = {"MiniGrid-LockedRoom-v0": locked_room, "BabyAI-PutNextLocal-v0": put_next}
