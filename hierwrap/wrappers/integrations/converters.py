"""Hands a batch to another library, which is imported only then."""

from typing import Any

import gymnasium as gym
from pettingzoo import ParallelEnv

from hierwrap.core.errors import require
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.integrations.rows import Rows


def to_tianshou(env: BatchedSubgoalWrapper, *, joint: bool = True, infos: bool = True) -> Any:
    """Return a batch as a Tianshou ``BaseVectorEnv``.

    Its observations have ``obs`` (the flat observation, then the subgoal), ``state`` and, where
    actions can be masked, ``mask``.

    Args:
        joint: Whether a row is a whole team, with the mean of its rewards, as QMIX needs.
            Otherwise a row is one agent, as a single-agent algorithm with shared weights needs.
        infos: Whether to pass infos on. Tianshou's collector is quicker without them.

    >>> import hierwrap
    >>> many = hierwrap.batched_env("HierNavigation-v0", num_envs=3, planner="rule")
    >>> [to_tianshou(many, joint=joint).reset()[0].obs.shape for joint in (True, False)]
    [(3, 4, 8), (12, 8)]
    """
    require("train", "tianshou")
    from hierwrap.wrappers.integrations.tianshou_env import TianshouEnv

    return TianshouEnv(Rows(env, joint), infos)


def to_sb3(env: BatchedSubgoalWrapper) -> Any:
    """Return a batch as a Stable-Baselines3 ``VecEnv`` with a row for each agent of each world.

    An observation is one vector: the flat observation, then the subgoal.

    >>> import hierwrap
    >>> to_sb3(hierwrap.batched_env("HierNavigation-v0", num_envs=3, planner="rule")).reset().shape
    (12, 8)
    """
    require("sb3", "stable_baselines3")
    from hierwrap.wrappers.integrations.sb3_env import SharedPolicyVecEnv

    return SharedPolicyVecEnv(Rows(env, joint=False))


def to_torchrl(env: gym.Env | ParallelEnv, **arguments: Any) -> Any:
    """Return a wrapped environment under TorchRL's ``GymWrapper`` or ``PettingZooWrapper``.

    Infos keep their numbers, and lose their text. Subgoals need a numeric ``channel``.

    Args:
        **arguments: For TorchRL's wrapper.
    """
    require("torchrl", "torchrl")
    from torchrl.envs import GymWrapper, PettingZooWrapper

    from hierwrap.wrappers.integrations.torchrl_env import NumericInfo, NumericInfos

    if isinstance(env, gym.Env):
        return GymWrapper(NumericInfo(env), **arguments).auto_register_info_dict()
    return PettingZooWrapper(NumericInfos(env), **arguments)
