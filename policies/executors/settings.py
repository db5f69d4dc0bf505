"""The hyperparameters of the executors that are networks.

Each field is a key in the executor's table of a config. The annotations give the allowed ranges,
which `Settings` checks. This module imports no torch, so a config can be checked quickly.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from hierwrap.core.settings import NonNegative, Settings, Share, between

Repeats = Annotated[int, between(1, 10_000)]
Steps = Annotated[int, between(1, 100_000_000)]
BatchSize = Annotated[int, between(1, 1_000_000)]
RolloutLength = Annotated[int, between(1, 1_000_000)]


@dataclass(frozen=True)
class ExecutorSettings(Settings):
    """The settings that every executor in this module has.

    Args:
        width: The units in each of the network's two hidden layers.
        learning_rate: Adam's learning rate, at the start of the run if it is annealed.
        gamma: The discount.
        epoch_length: The steps of each world between two checkpoints. If an episode's step limit
            is larger, that limit is used instead.
        sharing: ``"shared"`` gives all agents one network, ``"agent-id"`` adds a one-hot id to its
            input, and ``"separate"`` gives each agent a network.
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
        rollout: The steps of each world between two updates (SB3's ``n_steps``).
        passes: How often an update goes over its rollout (SB3's ``n_epochs``).
        batch_size: The transitions in each minibatch.
        gae_lambda: The λ of generalised advantage estimation.
        clip: PPO's clip range.
        entropy: The weight of the entropy bonus.
    """

    learning_rate: NonNegative = 3e-3
    rollout: RolloutLength = 20
    passes: Repeats = 4
    batch_size: BatchSize = 512
    gae_lambda: Share = 0.9
    clip: NonNegative = 0.2
    entropy: NonNegative = 0.01


@dataclass(frozen=True)
class PPOSettings(SB3Settings):
    """The settings of independent PPO and MAPPO, on Tianshou.

    Args:
        reward_scale: Multiplies the rewards that are learnt from, but not the reported ones.
        standardize: Whether the networks centre and scale each feature by its recent statistics.
    """

    reward_scale: NonNegative = 1.0
    standardize: bool = False


@dataclass(frozen=True)
class ReplaySettings(ExecutorSettings):
    """The settings that all off-policy executors share.

    Args:
        reward_scale: Multiplies the rewards that are learnt from, but not the reported ones.
        updates: The gradient steps after each step of all the worlds.
        batch_size: The transitions in each gradient step.
        n_step: How many rewards a target sums before it bootstraps.
        buffer_size: The transitions kept, over all worlds. It is raised to an episode for each
            world, and lowered to 1 GiB if the observations have images.
    """

    reward_scale: NonNegative = 1.0
    updates: Repeats = 1
    batch_size: BatchSize = 128
    n_step: Repeats = 3
    buffer_size: Steps = 100_000


@dataclass(frozen=True)
class SACSettings(ReplaySettings):
    """The settings of soft actor-critic.

    Args:
        alpha: The fixed weight of the entropy.
        tau: The rate of the target networks' Polyak averaging.
    """

    n_step: Repeats = 1
    alpha: NonNegative = 0.05
    tau: Share = 0.01


@dataclass(frozen=True)
class DQNSettings(ReplaySettings):
    """The settings of Q-learning.

    Args:
        target_every: The gradient steps between two copies to the target network.
        exploration: The fraction of the run over which ε falls from 1 to ``final_epsilon``.
        final_epsilon: The probability of a random action for the rest of the run.
    """

    target_every: Steps = 100
    exploration: Share = 0.3
    final_epsilon: Share = 0.05


@dataclass(frozen=True)
class QMIXSettings(DQNSettings):
    """The settings of QMIX, VDN and independent Q-learning.

    Args:
        recurrent: Whether the agents' network has a GRU.
        context: The earlier steps that a recurrent network replays in each update, to rebuild its
            hidden state (the burn-in).
        hindsight_updates: Under ``events=``, independent Q-learning learns every subgoal from every
            step. This then replaces ``updates``, and ``n_step`` and ``target_every`` are not read.
            0 turns hindsight off.
        hindsight_exploration: Replaces ``exploration`` under hindsight. It is short, as the
            executor goes on exploring under the subgoals that it knows little about.
    """

    recurrent: bool = False
    context: Repeats = 4
    hindsight_updates: Annotated[int, between(0, 10_000)] = 4
    hindsight_exploration: Share = 0.03


@dataclass(frozen=True)
class AlgorithmSettings(DQNSettings):
    """The settings of an algorithm that is added with ``register_executor``.

    Args:
        rollout: For an on-policy algorithm, the steps of each world between two updates.
        passes: For an on-policy algorithm, how often an update goes over its rollout.
    """

    rollout: RolloutLength = 20
    passes: Repeats = 4
