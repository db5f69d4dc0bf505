"""A batch of teams as a Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from hierwrap.core import trees
from hierwrap.core.arrays import Tree, is_tensor, map_tree, to_numpy, true_indices
from hierwrap.core.scene import Info
from hierwrap.wrappers.batch import Options, Seeds, read_options
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.team_views import JointTeam
from hierwrap.wrappers.teams import joint_info
from hierwrap.wrappers.vector import BatchVectorEnv, WorldStep


class TeamVectorEnv(BatchVectorEnv):
    """Shows each world's team as the one joint agent that ``gym.make`` gives.

    Args:
        batch: The teams.
        max_episode_steps: As for ``BatchVectorEnv``.
        autoreset_mode: Likewise.
    """

    batch: BatchedSubgoalWrapper

    def __init__(
        self,
        batch: BatchedSubgoalWrapper,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        self._team = JointTeam(batch)
        super().__init__(batch, self._team, max_episode_steps, autoreset_mode)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        return super().step(to_numpy(actions) if is_tensor(actions) else actions)

    def close_extras(self, **kwargs: Any) -> None:
        self.batch.close()

    def _reset_worlds(self, seed: Seeds, options: Options) -> dict[int, WorldStep]:
        worlds, _ = read_options(options, self.num_envs)
        obs, info = self.batch.reset(seed=seed, options=options)
        return {
            world: WorldStep(*self._of_world(obs, info, world)) for world in true_indices(worlds)
        }

    def _step_worlds(
        self, actions: Sequence[Any], stepping: np.ndarray, restarting: np.ndarray
    ) -> dict[int, WorldStep]:
        steps = {}
        if stepping.any():
            obs, _, terminated, truncated, info = self.batch.step(
                self._stack_actions(actions), worlds=stepping, autoreset=False
            )
            for world in true_indices(stepping):
                world_obs, world_info = self._of_world(obs, info, world)
                steps[world] = WorldStep(
                    world_obs, world_info, bool(terminated[world]), bool(truncated[world])
                )
        if restarting.any():
            steps |= self._reset_worlds(None, {"reset_mask": restarting})
        return steps

    def _stack_actions(self, actions: Sequence[Any]) -> Tree:
        """Return the batch's actions. A world that waits gets a copy that is never played."""
        placeholder = next(action for action in actions if action is not None)
        filled = [placeholder if action is None else action for action in actions]

        def stack_leaf(space: gym.Space, *values: Any) -> np.ndarray:
            if space.shape is None:
                return np.stack([trees.objects(value) for value in values])
            return np.stack(values)

        return trees.map_space(stack_leaf, self.batch.action_space, *filled)

    def _of_world(self, obs: Tree, info: Info, world: int) -> tuple[Tree, Info]:
        """Return one world's observation and info, as ``gym.make``'s environment gives them."""
        obs = map_tree(lambda leaf: leaf[world : world + 1], obs)
        info = map_tree(lambda leaf: leaf[world : world + 1], info)
        return self._team._without_world_axis(obs, joint_info(info))
