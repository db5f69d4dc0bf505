"""The settings of the executors that are networks."""

from dataclasses import dataclass
from typing import Annotated, Literal

from hierwrap.core.settings import NonNegative, Settings, Share, between

Repeats = Annotated[int, between(1, 10_000)]
Steps = Annotated[int, between(1, 100_000_000)]
BatchSize = Annotated[int, between(1, 1_000_000)]


@dataclass(frozen=True)
class ExecutorSettings(Settings):
    """What every such executor has.

    Args:
        width: The units in each of the network's two hidden layers.
        epoch_length: Each world's steps between two checkpoints, and at least the horizon.
        sharing: Whether agents have ``"shared"`` weights, shared ones that read an ``"agent-id"``,
            or ``"separate"`` ones.
    """

    width: Annotated[int, between(1, 8192)] = 64
    learning_rate: NonNegative = 1e-3
    gamma: Share = 0.9
    epoch_length: Steps = 300
    sharing: Literal["shared", "agent-id", "separate"] = "shared"


@dataclass(frozen=True)
class SB3Settings(ExecutorSettings):
    """The settings of Stable-Baselines3's PPO.

    Args:
        rollout: Each world's steps between two rounds of learning.
        passes: How often a round goes over its rollout.
        clip, entropy: PPO's clip range, and the weight of its entropy bonus.
    """

    learning_rate: NonNegative = 3e-3
    rollout: Annotated[int, between(1, 1_000_000)] = 20
    passes: Repeats = 4
    batch_size: BatchSize = 512
    gae_lambda: Share = 0.9
    clip: NonNegative = 0.2
    entropy: NonNegative = 0.01


@dataclass(frozen=True)
class PPOSettings(SB3Settings):
    """Those of Tianshou's. ``reward_scale`` is a factor on rewards, in learning alone."""

    reward_scale: NonNegative = 1.0


@dataclass(frozen=True)
class ReplaySettings(ExecutorSettings):
    """What every off-policy executor has.

    Args:
        updates: The updates after each step of all the worlds.
        n_step: How many real rewards a target holds.
        buffer_size: The steps kept, over all worlds; at least an episode for each.
    """

    reward_scale: NonNegative = 1.0
    updates: Repeats = 1
    batch_size: BatchSize = 128
    n_step: Repeats = 3
    buffer_size: Steps = 100_000


@dataclass(frozen=True)
class SACSettings(ReplaySettings):
    """``alpha`` is the weight of the entropy, and ``tau`` the target networks' rate."""

    n_step: Repeats = 1
    alpha: NonNegative = 0.05
    tau: Share = 0.01


@dataclass(frozen=True)
class DQNSettings(ReplaySettings):
    """The settings of Q-learning.

    Args:
        target_every: The updates between two copies to the target network.
        exploration: The share of the run over which ε falls from 1 to ``final_epsilon``.
    """

    target_every: Steps = 100
    exploration: Share = 0.3
    final_epsilon: Share = 0.05


@dataclass(frozen=True)
class QMIXSettings(DQNSettings):
    """``context`` is how many earlier steps a ``recurrent`` network replays in each update."""

    recurrent: bool = False
    context: Repeats = 4


@dataclass(frozen=True)
class AlgorithmSettings(DQNSettings):
    """What a registered algorithm has. ``rollout`` and ``passes`` are for an on-policy one."""

    rollout: Annotated[int, between(1, 1_000_000)] = 20
    passes: Repeats = 4
