"""Executors for an environment in which none has been trained yet."""

from typing import Protocol, runtime_checkable

import numpy as np
from gymnasium.spaces import Discrete

from hierwrap.core.arrays import Tree
from hierwrap.runs.rollout import ExecutorLike
from hierwrap.wrappers.action_codecs import action_codec
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info


@runtime_checkable
class Steerable(Protocol):
    """Worlds with a scripted executor."""

    def steer(self, subgoals: Tree, /) -> Tree:
        """Return the actions that follow ``obs["subgoal"]``."""


def untrained_executor(env: BatchedSubgoalWrapper, seed: int) -> ExecutorLike:
    """Return the worlds' scripted executor if they have one, and else one that acts at random."""
    worlds = env.env
    if isinstance(worlds, Steerable):
        return lambda obs: worlds.steer(obs["subgoal"])
    return random_executor(env, seed)


def random_executor(env: BatchedSubgoalWrapper, seed: int) -> ExecutorLike:
    """Return an executor that draws each agent's action uniformly from those that are allowed."""
    # The codec gives one action space for all agents, which is their own if a learner can use it.
    # Its ``decode`` turns actions of that space into those that the worlds take.
    codec = action_codec(env, kind="own")
    space = codec.space
    space.seed(seed)

    def act_at_random(obs: Tree, info: Info) -> Tree:
        masks = codec.mask(obs, info) if isinstance(space, Discrete) else None
        if masks is None:
            actions = [[space.sample() for _ in env.agents] for _ in range(env.num_envs)]
            return codec.decode(np.array(actions))
        # Noise below 1 decides among the allowed actions, whose mask is 1.
        noise = space.np_random.random((env.num_envs, len(env.agents), masks.shape[-1]))
        return codec.decode((noise + masks).argmax(axis=-1))

    return act_at_random
