"""A batch of teams as a Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hierwrap.core import trees
from hierwrap.core.arrays import Tree, is_tensor, map_tree, to_numpy
from hierwrap.wrappers.batch import Info, Options, Seeds, read_options
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.team_views import JointTeam
from hierwrap.wrappers.teams import joint_info
from hierwrap.wrappers.vector import BatchVectorEnv, WorldStep


class TeamVectorEnv(BatchVectorEnv):
    """Shows each world's team as the one joint agent that ``gym.make`` gives.

    Args:
        **episodes: ``max_episode_steps`` and ``autoreset_mode``.
    """

    batch: BatchedSubgoalWrapper

    def __init__(self, batch: BatchedSubgoalWrapper, **episodes: Any) -> None:
        self._team = JointTeam(batch)
        super().__init__(batch, self._team, **episodes)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        return super().step(to_numpy(actions) if is_tensor(actions) else actions)

    def close_extras(self, **kwargs: Any) -> None:
        self.batch.close()

    def _reset_worlds(self, seed: Seeds, options: Options) -> dict[int, WorldStep]:
        worlds, _ = read_options(options, self.num_envs)
        obs, info = self.batch.reset(seed=seed, options=options)
        return {
            world: WorldStep(*self._of_world(obs, info, world))
            for world in np.flatnonzero(worlds).tolist()
        }

    def _step_worlds(
        self, actions: Sequence[Any], stepping: np.ndarray, restarting: np.ndarray
    ) -> dict[int, WorldStep]:
        steps = {}
        if stepping.any():
            obs, _, terminated, truncated, info = self.batch.step(
                self._stack_actions(actions), worlds=stepping, autoreset=False
            )
            for world in np.flatnonzero(stepping).tolist():
                flags = bool(terminated[world]), bool(truncated[world])
                steps[world] = WorldStep(*self._of_world(obs, info, world), *flags)
        if restarting.any():
            steps |= self._reset_worlds(None, {"reset_mask": restarting})
        return steps

    def _stack_actions(self, actions: Sequence[Any]) -> Tree:
        """Return the batch's actions. A world that waits gets a copy that is never played."""
        unused = next(action for action in actions if action is not None)
        filled = [unused if action is None else action for action in actions]

        def stack_leaf(space: Any, *values: Any) -> np.ndarray:
            if space.shape is None:
                return np.stack([trees.objects(value) for value in values])
            return np.stack(values)

        return trees.map_space(stack_leaf, self.batch.action_space, *filled)

    def _of_world(self, obs: Tree, info: Info, world: int) -> tuple[Tree, Info]:
        """Return one world's observation and info, as ``gym.make``'s environment gives them."""
        obs = map_tree(lambda leaf: leaf[world : world + 1], obs)
        info = map_tree(lambda leaf: leaf[world : world + 1], info)
        return self._team._join(obs, joint_info(info))
