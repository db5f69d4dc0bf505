"""How a flat observation gains its subgoal, on every face."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import pick
from hierwrap.core.errors import InputError
from hierwrap.wrappers.batch import Batch

MASK = "action_mask"


def extend_space(flat: gym.Space, subgoal: gym.Space) -> gym.spaces.Dict:
    """Return the Dict space that holds a flat observation and a subgoal."""
    spaces = dict(flat.spaces) if isinstance(flat, gym.spaces.Dict) else {"observation": flat}
    if "subgoal" in spaces:
        raise InputError(
            "The observation already has a key 'subgoal'. Rename that key, or wrap only once."
        )
    return gym.spaces.Dict({**spaces, "subgoal": subgoal})


def extend_state_space(env: Any, subgoal: gym.Space, agents: int) -> gym.Space | None:
    """Return the space of a flat environment's state followed by its numeric subgoals."""
    flat = getattr(env, "state_space", None)
    if flat is None or not isinstance(subgoal, gym.spaces.Box):
        return flat
    size = gym.spaces.flatdim(flat) + agents * gym.spaces.flatdim(subgoal)
    return gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)


def extend(flat: Any, space: gym.Space, entries: Mapping[str, Any]) -> dict[str, Any]:
    """Return an observation of the flat space with a channel's entries added."""
    return {**(flat if isinstance(space, gym.spaces.Dict) else {"observation": flat}), **entries}


def agent_observations(batch: Batch, places: Sequence[tuple[int, int]]) -> list[dict[str, Any]]:
    """Return some agents' own observations, from a batch of EnvWorlds, with their subgoals."""
    entries, spaces = batch.hierarchy.encode(batch.scene), batch.env.first.spaces
    return [extend(batch.obs[w, a], spaces[a][0], pick(entries, w, a)) for w, a in places]


def allowed_actions(obs: Any, info: Mapping[str, Any], space: gym.Space) -> np.ndarray:
    """Return the mask in a flat observation or info as one row, or else allow every action."""
    for source in (obs, info):
        if isinstance(source, dict) and MASK in source:
            return np.hstack(source[MASK]).astype(bool)
    return np.ones(mask_size(space), bool)


def mask_size(space: gym.Space) -> int:
    """Return the length of ``MaskablePPO``'s mask, which has an entry for each alternative."""
    per_entry = 2 if isinstance(space, gym.spaces.MultiBinary) else 1
    return per_entry * gym.spaces.flatdim(space)
