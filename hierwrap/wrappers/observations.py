"""How a flat observation gains its subgoal, and a flat info its subgoal keys, in every wrapper."""

from collections.abc import Mapping, Sequence

import gymnasium as gym
import numpy as np

from hierwrap.core.abilities import implements
from hierwrap.core.arrays import Tree, pick, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.core.scene import Info, Observation
from hierwrap.wrappers.batch import Batch, Outcome
from hierwrap.wrappers.worlds import HasStateSpace

MASK = "action_mask"
"""The key of the mask of allowed actions, in an observation or an info."""


def extend_space(flat: gym.Space, subgoal: gym.Space) -> gym.spaces.Dict:
    """Return the Dict space that holds a flat observation and a subgoal.

    >>> extend_space(gym.spaces.Discrete(16), gym.spaces.Discrete(4))
    Dict('observation': Discrete(16), 'subgoal': Discrete(4))
    """
    spaces = dict(flat.spaces) if isinstance(flat, gym.spaces.Dict) else {"observation": flat}
    if "subgoal" in spaces:
        raise InputError(
            "The observation already has a key 'subgoal'. Rename that key, or wrap only once."
        )
    return gym.spaces.Dict({**spaces, "subgoal": subgoal})


def extend_state_space(env: object, subgoal: gym.Space, agents: int) -> gym.Space | None:
    """Return the space of a wrapper's ``state()``, or ``None`` if the flat environment has none.

    If the subgoal's space is a Box, the state is one vector: the flat state, and then every agent's
    subgoal. Other subgoals are left out of the state.
    """
    if not implements(env, HasStateSpace):
        return None
    if not isinstance(subgoal, gym.spaces.Box):
        return env.state_space
    size = gym.spaces.flatdim(env.state_space) + agents * gym.spaces.flatdim(subgoal)
    return gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)


def extend(flat: Observation, space: gym.Space, entries: Mapping[str, Tree]) -> dict[str, Tree]:
    """Return an observation of the flat space with a channel's entries added.

    >>> extend(5, gym.spaces.Discrete(16), {"subgoal": "left"})
    {'observation': 5, 'subgoal': 'left'}
    """
    if isinstance(space, gym.spaces.Dict):
        return {**flat, **entries}
    return {"observation": flat, **entries}


def agent_views(
    batch: Batch, outcome: Outcome, places: Sequence[tuple[int, int]]
) -> list[tuple[dict[str, Tree], Info]]:
    """Return some agents' observations and infos, as a Gymnasium or PettingZoo wrapper gives them.

    Args:
        batch: A batch of ``EnvWorlds``.
        outcome: What the batch's last step or reset gave.
        places: A pair ``(world index, agent index)`` for each agent that is wanted.
    """
    hierarchy = batch.hierarchy
    obs_entries = hierarchy.encode(batch.scene)
    info_entries = hierarchy.info()
    info_entries["subgoal_reached"] = outcome.reached
    info_entries["env_reward"] = outcome.env_reward
    info_entries["subgoal_reward"] = to_numpy(outcome.subgoal_reward)
    # The verdict of a user's ``success`` function replaces the environment's own ``is_success``.
    if hierarchy.success is not None:
        info_entries["is_success"] = batch.success.succeeded

    views = []
    for place in places:
        world, agent = place
        # The first world gives each agent's observation space and action space for all worlds.
        flat_space, _ = batch.env.first.spaces[agent]
        entries = {key: pick(values, world, agent) for key, values in obs_entries.items()}
        obs = extend(batch.obs[place], flat_space, entries)
        info = dict(batch.info[place])
        for key, values in info_entries.items():
            info[key] = values.item(place)
        views.append((obs, info))
    return views


def allowed_actions(obs: Observation, info: Info, space: gym.Space) -> np.ndarray:
    """Return the action mask in a flat observation or its info, as one row of booleans.

    If neither has a mask, every action is allowed.

    >>> allowed_actions(0, {"action_mask": [1, 0, 1]}, gym.spaces.Discrete(3))
    array([ True, False,  True])
    """
    for source in (obs, info):
        if isinstance(source, dict) and MASK in source:
            return np.hstack(source[MASK]).astype(bool)
    return np.ones(mask_size(space), bool)


def mask_size(space: gym.Space) -> int:
    """Return the length of ``MaskablePPO``'s mask for an action space.

    The mask has an entry for each value of each component, and so two for each bit of a
    MultiBinary.
    """
    per_entry = 2 if isinstance(space, gym.spaces.MultiBinary) else 1
    return per_entry * gym.spaces.flatdim(space)
