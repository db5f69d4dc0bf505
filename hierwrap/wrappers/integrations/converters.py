"""``to_tianshou``, ``to_sb3`` and ``to_torchrl``. Each imports its library only when called.

A *row* is what the other library counts as one environment of a vector environment: one agent of
one world, or a world's whole team.
"""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
from pettingzoo import ParallelEnv

from hierwrap.core.errors import require
from hierwrap.wrappers.integrations.rows import AnyBatch, Rows

if TYPE_CHECKING:
    from hierwrap.wrappers.integrations.sb3_env import SharedPolicyVecEnv
    from hierwrap.wrappers.integrations.tianshou_env import TianshouEnv


def to_tianshou(env: AnyBatch, *, joint: bool = True, infos: bool = True) -> "TianshouEnv":
    """Return a batch as a Tianshou ``BaseVectorEnv``.

    Its observations have ``obs`` (the flat observation, then the subgoal), ``state`` and, where
    actions can be masked, ``mask``.

    Args:
        env: A batch from ``batched_env``, or from ``planner_env`` with ``num_envs``.
        joint: Whether a row is a whole team, with the mean of its rewards, as QMIX needs.
            Otherwise a row is one agent, as a single-agent algorithm with shared weights needs.
        infos: Whether to pass infos on. Tianshou's collector is quicker without them.

    >>> import hierwrap
    >>> batch = hierwrap.batched_env("HierNavigation-v0", num_envs=3, planner="rule")
    >>> [to_tianshou(batch, joint=joint).reset()[0].obs.shape for joint in (True, False)]
    [(3, 4, 8), (12, 8)]
    """
    require("train", "tianshou")
    from hierwrap.wrappers.integrations.tianshou_env import TianshouEnv

    return TianshouEnv(Rows(env, joint), infos)


def to_sb3(env: AnyBatch) -> "SharedPolicyVecEnv":
    """Return a batch as a Stable-Baselines3 ``VecEnv`` with a row for each agent of each world.

    An observation is one vector: the flat observation, then the subgoal.

    Args:
        env: A batch from ``batched_env``, or from ``planner_env`` with ``num_envs``.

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
        env: A ``SubgoalWrapper`` or a ``ParallelSubgoalWrapper``.
        **arguments: For TorchRL's wrapper.

    >>> import logging
    >>> import torchrl
    >>> import hierwrap
    >>> logging.getLogger("torchrl").setLevel(logging.WARNING)
    >>> channel = hierwrap.OneHotChannel(["left", "right"])
    >>> env = hierwrap.SubgoalWrapper(gym.make("CartPole-v1"), "none", channel=channel)
    >>> to_torchrl(env).rollout(3)["subgoal"].shape
    torch.Size([3, 2])
    """
    require("torchrl", "torchrl")
    from torchrl.envs import GymWrapper, PettingZooWrapper

    from hierwrap.wrappers.integrations.torchrl_env import NumericInfo, NumericInfos

    if isinstance(env, gym.Env):
        return GymWrapper(NumericInfo(env), **arguments).auto_register_info_dict()
    return PettingZooWrapper(NumericInfos(env), **arguments)
