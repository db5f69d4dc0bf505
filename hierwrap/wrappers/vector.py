"""Gymnasium vector environments whose worlds share one Hierarchy, and so plan in one batch."""

import abc
import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from hierwrap.core import trees
from hierwrap.core.arrays import Tree, is_tensor, map_tree, to_numpy, true_indices
from hierwrap.core.errors import InputError, check_count, unknown
from hierwrap.core.scene import Info, Observation
from hierwrap.core.trees import objects
from hierwrap.wrappers.attributes import Attributes
from hierwrap.wrappers.batch import Batch, Options, Outcome, Seeds, read_options
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.checks import check_action, check_started
from hierwrap.wrappers.env_worlds import EnvWorlds, Pool
from hierwrap.wrappers.observations import agent_views, allowed_actions
from hierwrap.wrappers.single import SubgoalWrapper
from hierwrap.wrappers.team_views import JointTeam
from hierwrap.wrappers.teams import joint_info


class WorldStep(NamedTuple):
    """What one world gives at a step or a reset."""

    obs: Observation
    info: Info
    terminated: bool = False
    truncated: bool = False


class BatchVectorEnv(gym.vector.VectorEnv, abc.ABC):
    """Gives what ``SyncVectorEnv`` would, from the worlds of one Batch.

    Args:
        batch: The worlds.
        single: One world as a Gymnasium environment, for its spaces and metadata.
        max_episode_steps: Truncates episodes as a ``TimeLimit`` around each world would.
        autoreset_mode: Whether a finished world resets at its next step, in the same step, or
            only when ``reset`` is called.
    """

    def __init__(
        self,
        batch: Batch,
        single: gym.Env,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        if max_episode_steps is not None:
            check_count("max_episode_steps", max_episode_steps)
        self.batch = batch
        self.hierarchy = batch.hierarchy
        self.num_envs = batch.num_envs
        self.max_episode_steps = max_episode_steps
        self.autoreset_mode = read_autoreset_mode(autoreset_mode)
        self.metadata = {**single.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = single.render_mode
        self.single_observation_space = single.observation_space
        self.single_action_space = single.action_space
        self.observation_space = batch_space(single.observation_space, self.num_envs)
        self.action_space = batch_space(single.action_space, self.num_envs)
        self._attributes = Attributes(batch)
        self._observations: list[Any] = [None] * self.num_envs
        self._episode_steps = np.zeros(self.num_envs, int)
        self._finished = np.zeros(self.num_envs, bool)  # ended, and not yet reset

    @abc.abstractmethod
    def _reset_worlds(self, seed: Seeds, options: Options) -> dict[int, WorldStep]:
        """Reset the worlds that the options select, and return the start of each."""

    @abc.abstractmethod
    def _step_worlds(
        self, actions: Sequence[Any], stepping: np.ndarray, restarting: np.ndarray
    ) -> dict[int, WorldStep]:
        """Step some worlds and reset others. Return what each gave, by the world's index.

        Args:
            actions: An action for each world, or ``None`` for a world that waits.
            stepping: The mask of the worlds to step.
            restarting: The mask of the worlds to reset. Their actions are ignored.
        """

    def reset(self, *, seed: Seeds = None, options: Options = None) -> tuple[Any, Info]:
        """Reset worlds. Return all worlds' observations, and the infos of the reset worlds.

        All worlds are reset, unless ``options["reset_mask"]`` selects some, or a list of options
        has ``None`` for the worlds to skip.
        """
        starts = self._reset_worlds(seed, options)
        if not self.batch.started.all():
            raise InputError("The first reset must reset every world.")
        self._finished[list(starts)] = False
        self._episode_steps[list(starts)] = 0
        return self._observe(starts, infos={})

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        """Step every world, except those whose action is ``None``: they wait."""
        check_started(self.batch.started.all())
        actions = self._read_actions(actions)
        acting = np.array([action is not None for action in actions])
        restarting = acting & self._finished
        stepping = acting & ~self._finished
        if self.autoreset_mode == AutoresetMode.DISABLED and restarting.any():
            raise gym.error.ResetNeeded(
                f"World {restarting.argmax()} has finished, and autoreset is disabled. "
                "Call reset(options={'reset_mask': terminated | truncated}) before step()."
            )
        steps = self._step_worlds(actions, stepping, restarting)

        rewards = np.zeros(self.num_envs)
        terminated = np.zeros(self.num_envs, bool)
        truncated = np.zeros(self.num_envs, bool)
        for world in true_indices(stepping):
            step = steps[world]
            rewards[world] = step.info["env_reward"] + step.info["subgoal_reward"]
            terminated[world] = step.terminated
            truncated[world] = step.truncated
        self._episode_steps[restarting] = 0
        self._episode_steps[stepping] += 1
        if self.max_episode_steps is not None:
            truncated |= stepping & (self._episode_steps >= self.max_episode_steps)

        finished = terminated | truncated
        infos: Info = {}
        if self.autoreset_mode == AutoresetMode.SAME_STEP and finished.any():
            infos = self._final_infos(steps, finished)
            steps |= self._reset_worlds(seed=None, options={"reset_mask": finished})
            self._episode_steps[finished] = 0
        else:
            self._finished[acting] = finished[acting]
        obs, infos = self._observe(steps, infos)
        return obs, rewards, terminated, truncated, infos

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method in every world, or read an attribute that is not a method."""
        if name == "observation_space":
            return (self.single_observation_space,) * self.num_envs
        if name == "action_space":
            return (self.single_action_space,) * self.num_envs
        return tuple(self._attributes.call(name, range(self.num_envs), *args, **kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute in every world. A list or a tuple gives one value for each world."""
        if not isinstance(values, list | tuple):
            self._attributes.set(name, values, range(self.num_envs))
            return
        if len(values) != self.num_envs:
            raise InputError(f"Give one value, or one for each of the {self.num_envs} worlds.")
        for world, value in enumerate(values):
            self._attributes.set(name, value, [world])

    def render(self) -> tuple[Any, ...]:
        return self.call("render")

    def _read_actions(self, actions: Any) -> Sequence[Any]:
        """Return each world's action, from a list of them or from the batched action space."""
        is_nested = isinstance(self.single_action_space, gym.spaces.Dict | gym.spaces.Tuple)
        if is_nested and isinstance(actions, dict | tuple):
            actions = list(iterate(self.action_space, actions))
        if isinstance(actions, str) or len(actions) != self.num_envs:
            raise InputError(f"Give one action for each of the {self.num_envs} worlds.")
        for world, action in enumerate(actions):
            if action is not None:
                check_action(action, self.single_action_space, f"World {world}'s")
        return actions

    def _final_infos(self, steps: dict[int, WorldStep], finished: np.ndarray) -> Info:
        """Return the last observations and infos of the worlds that are about to reset."""
        infos: Info = {}
        for world in true_indices(finished):
            # The environment may write its next observation into the same array.
            final = {"final_obs": copy.deepcopy(steps[world].obs), "final_info": steps[world].info}
            infos = self._add_info(infos, final, world)
        return infos

    def _observe(self, steps: dict[int, WorldStep], infos: Info) -> tuple[Any, Info]:
        """Return all worlds' observations, and the infos with those of these steps added."""
        for world, step in steps.items():
            self._observations[world] = step.obs
            infos = self._add_info(infos, step.info, world)
        space = self.single_observation_space
        out: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, self._observations, out), infos


class SubgoalVectorEnv(BatchVectorEnv):
    """Steps the flat environments of wrappers with equal spaces, under the first's hierarchy.

    Args:
        wrappers: One for each world. All but the first may be made within ``deferred_assembly()``,
            which saves them from building hierarchies that are never used.
        pool: Environments in worker processes, to step in place of those in the wrappers.
        max_episode_steps: As for ``BatchVectorEnv``.
        autoreset_mode: As for ``BatchVectorEnv``.

    >>> envs = SubgoalVectorEnv([SubgoalWrapper(gym.make("CartPole-v1"), "none") for _ in range(3)])
    >>> envs.reset(seed=0)[0]["observation"].shape
    (3, 4)
    """

    def __init__(
        self,
        wrappers: Sequence[SubgoalWrapper],
        pool: Pool | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        first = wrappers[0]
        self.envs = [wrapper.env for wrapper in wrappers]
        batch = Batch(EnvWorlds(self.envs, pool), first.hierarchy, first.batch.max_steps)
        super().__init__(batch, first, max_episode_steps, autoreset_mode)

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        if name == "action_masks" and not self.envs[0].has_wrapper_attr(name):
            views = [self.batch.scene.view(world, 0) for world in range(self.num_envs)]
            space = self.single_action_space
            return tuple(allowed_actions(obs, info, space) for obs, info in views)
        return super().call(name, *args, **kwargs)

    @property  # type: ignore[misc]
    def np_random(self) -> Any:
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> Any:
        return self.get_attr("np_random_seed")

    def close_extras(self, **kwargs: Any) -> None:
        self.batch.env.close()

    def _reset_worlds(self, seed: Seeds, options: Options) -> dict[int, WorldStep]:
        worlds, outcome = self.batch.begin(seed, options)
        return self._world_steps(outcome, worlds)

    def _step_worlds(
        self, actions: Sequence[Any], stepping: np.ndarray, restarting: np.ndarray
    ) -> dict[int, WorldStep]:
        by_agent = objects(actions)[:, None]  # [worlds, 1], as each world has one agent
        # The worlds to reset are those that finished earlier, and not those that finish now.
        outcome = self.batch.advance(by_agent, stepping, to_reset=lambda just_finished: restarting)
        return self._world_steps(outcome, stepping | restarting)

    def _world_steps(self, outcome: Outcome, moved: np.ndarray) -> dict[int, WorldStep]:
        """Return what each world in the mask ``moved`` gave, by the world's index."""
        worlds = true_indices(moved)
        views = agent_views(self.batch, outcome, places=[(world, 0) for world in worlds])
        return {
            world: WorldStep(obs, info, outcome.terminated[world], outcome.truncated[world])
            for world, (obs, info) in zip(worlds, views, strict=True)
        }


def read_autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    """Return a mode that is given as itself or as its value, such as ``"SameStep"``."""
    try:
        return AutoresetMode(mode)
    except ValueError:
        raise unknown("autoreset_mode", mode, [known.value for known in AutoresetMode]) from None


class TeamVectorEnv(BatchVectorEnv):
    """Shows each world's team as the one joint agent that ``gym.make`` gives.

    Args:
        batch: The teams.
        max_episode_steps: As for ``BatchVectorEnv``.
        autoreset_mode: As for ``BatchVectorEnv``.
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
            steps |= self._reset_worlds(seed=None, options={"reset_mask": restarting})
        return steps

    def _stack_actions(self, actions: Sequence[Any]) -> Tree:
        """Return the batch's actions. A waiting world gets another's action, and never plays it."""
        placeholder = next(action for action in actions if action is not None)
        filled = [placeholder if action is None else action for action in actions]

        def stack_leaf(space: gym.Space, *values: Any) -> np.ndarray:
            if space.shape is None:  # a space without a fixed shape, such as Text
                return np.stack([trees.objects(value) for value in values])
            return np.stack(values)

        return trees.map_space(stack_leaf, self.batch.action_space, *filled)

    def _of_world(self, obs: Tree, info: Info, world: int) -> tuple[Tree, Info]:
        """Return one world's observation and info, as ``gym.make``'s environment gives them."""
        obs = map_tree(lambda leaf: leaf[world : world + 1], obs)
        info = map_tree(lambda leaf: leaf[world : world + 1], info)
        return self._team.without_world_axis(obs, joint_info(info))
