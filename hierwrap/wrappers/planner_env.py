"""Environments whose actions are subgoals, for training a high-level policy.

``hierwrap.planner_env`` returns a `PlannerBatch`, or a `JointPlanner` around a batch of one world.

The *scene* holds all agents' latest observations and infos, and a *situation* is one agent that
needs a subgoal. A *view* (`PlannerView`) turns situations into the policy's features, and the
policy's indices into subgoals. A `NumericScene`, such as a spatial environment's, defines the
subgoals and the features itself, so it needs no translator.
"""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from hierwrap.core.abilities import implements
from hierwrap.core.arrays import Array, Tree, map_tree, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.core.parts import Planner, Translator
from hierwrap.core.prompt_features import count_numbers
from hierwrap.core.scene import Scene, Situation, Situations
from hierwrap.core.subgoals import Plan
from hierwrap.core.values import in_fixed_order, text_of
from hierwrap.wrappers.batch import Info, Options, Seeds, read_options, world_mask
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.checks import check_action, check_batch_actions, check_started
from hierwrap.wrappers.executors import FunctionExecutor
from hierwrap.wrappers.groups import Groups
from hierwrap.wrappers.policy_planner import NumericScene, PlannerView

Outcome = tuple[np.ndarray, np.ndarray, np.ndarray, Info]
"""Rewards ``[worlds, agents]``, terminated ``[worlds]``, truncated ``[worlds]`` and info."""

# Without subgoal_names, the actions are the options met in about this many random planner steps.
_DECISIONS_TO_FIND_OPTIONS = 256


class _LoadedExecutor(Protocol):
    """An executor from ``hierwrap.load`` that was trained behind a normaliser or the like."""

    statistics: Any


class PlannerBatch:
    """A batch, in numpy, whose actions are indices of ``subgoal_names``.

    In one step, a frozen executor pursues the subgoals until all are reached, or ``replan_every``
    steps pass. The reward is the task's reward summed over those steps, which ``info["env_steps"]``
    counts. An agent whose subgoal is unavailable gets none, or stays in place in a spatial
    environment, and is flagged in ``info["rejected"]``. ``reset`` and ``step`` take the same
    arguments as those of ``BatchedSubgoalWrapper``.

    Args:
        env: A batch without a planner.
        executor: Maps the batch's observations to its actions.
        subgoal_names: The subgoal that each action stands for. See ``hierwrap.planner_env``.
    """

    state_space = None

    def __init__(
        self,
        env: BatchedSubgoalWrapper,
        executor: Callable[[Tree], Array],
        subgoal_names: Sequence[str] = (),
    ) -> None:
        if not callable(executor):
            raise InputError("executor must be a function, such as hierwrap.load(run).executor.")
        if env.hierarchy.schedule.every is None:
            raise InputError("A planner's step needs a length. Give replan_every a number.")
        self.executor = FunctionExecutor(executor)
        if implements(executor, _LoadedExecutor):
            env.restore_statistics(executor.statistics)
        self.env = env
        self.num_envs = env.num_envs
        self.agents = self._team()
        self.metadata = env.metadata
        self.render_mode = env.render_mode
        self.render = env.render
        self.close = env.close
        self._max_env_steps = env.hierarchy.schedule.every
        self._terminated = np.zeros(self.num_envs, bool)  # since each world's last reset

        # The subgoals and the size of the features are known only once there is a scene.
        self._restart(seed=None, options=None)
        given_names = tuple(map(text_of, in_fixed_order(subgoal_names)))
        self.subgoal_names = given_names or self._find_subgoals()
        flat_spaces = [group.observation_space for group in Groups.of(env.env)]
        # This many of the policy's features hold the numbers in the flat observation.
        numbers = count_numbers(flat_spaces)
        # With ``is_complete``, an option that no action stands for is an error. Names that the user
        # gave may leave options out.
        self.view = PlannerView(
            self.subgoal_names, numbers, env.hierarchy.translator, is_complete=not subgoal_names
        )
        feature_shape = self._observe()["observation"].shape[2:]  # without worlds and agents
        self.action_space = gym.spaces.Discrete(len(self.subgoal_names))
        self.observation_space = gym.spaces.Dict(
            observation=gym.spaces.Box(0, 1, feature_shape, np.float32),
            action_mask=gym.spaces.MultiBinary(len(self.subgoal_names)),
        )

    @property
    def scene(self) -> Scene:
        """The present state of all worlds, from which the planner's features come."""
        return self.env.scene

    def reset(self, *, seed: Seeds = None, options: Options = None) -> tuple[Tree, Info]:
        self._restart(seed, options)
        reset_mask, _ = read_options(options, self.num_envs)
        self._terminated &= ~reset_mask
        return self._observe(), {}

    def step(
        self, actions: Array, *, worlds: Array | None = None, autoreset: bool = True
    ) -> tuple[Tree, np.ndarray, np.ndarray, np.ndarray, Info]:
        shape = (self.num_envs, len(self.agents))
        check_batch_actions(actions, self.action_space, shape)
        planner = _ChosenSubgoals(
            self.view, to_numpy(actions), self._available, rejected=np.zeros(shape, bool)
        )
        stepped = world_mask(worlds, self.num_envs)
        rewards, terminated, truncated, info = self._pursue(planner, stepped)
        self._terminated |= terminated
        info["rejected"] = planner.rejected

        obs = self._observe()
        if autoreset:
            info["final_obs"] = obs
            finished = terminated | truncated
            if finished.any():
                obs, _ = self.reset(options={"reset_mask": finished})
        return obs, rewards, terminated, truncated, info

    def _team(self) -> list[Any]:
        """Return the agents that are planned for."""
        return self.env.agents

    def _restart(self, seed: Seeds, options: Options) -> None:
        """Reset the worlds that the options select, and the executor's memory of them."""
        self.env.reset(seed=seed, options=options)
        reset_mask, _ = read_options(options, self.num_envs)
        self.executor.reset(reset_mask)

    def _pursue(self, planner: Planner, worlds: np.ndarray) -> Outcome:
        """Plan for the worlds in a mask, and run the executor in each until its subgoals end."""
        obs = self.env.plan_with(planner, worlds)
        info = self.env.info
        reached = ~self.scene.present  # no world waits for an absent agent
        rewards = np.zeros(reached.shape, np.float32)
        terminated = np.zeros(self.num_envs, bool)
        truncated = np.zeros(self.num_envs, bool)
        steps = np.zeros(self.num_envs, int)

        acting = worlds
        while acting.any():
            actions = self.executor(obs, {**info, "acting": acting})
            obs, _, step_terminated, step_truncated, info = self.env.step(
                actions, worlds=acting, autoreset=False
            )
            terminated |= acting & to_numpy(step_terminated)
            truncated |= acting & to_numpy(step_truncated)
            rewards += to_numpy(info["env_reward"]) * acting[:, None]
            reached |= to_numpy(info["subgoal_reached"])
            steps += acting
            is_over = terminated | truncated | reached.all(axis=1) | (steps >= self._max_env_steps)
            acting = acting & ~is_over

        summary: Info = {"env_steps": steps}
        if self.env.success.has_signal:
            summary["is_success"] = self.env.success.teams() & (steps > 0)
        return rewards, terminated, truncated, summary

    def _observe(self) -> Tree:
        """Return the planner's features and its mask of subgoals, ``[worlds, agents, ...]``."""
        shape = (self.num_envs, len(self.agents))
        # No planner is asked after a termination, so a user's functions need not cope with it.
        scene = replace(self.scene, present=self.scene.present & ~self._terminated[:, None])
        situations = self.env.hierarchy.situations(scene, np.ones(shape, bool))
        features, available = self.view.observe(situations)
        self._available = available.reshape(*shape, -1)
        return {
            "observation": features.reshape(*shape, -1),
            "action_mask": self._available.astype(np.int8),
        }

    def _find_subgoals(self) -> tuple[str, ...]:
        """Return a `NumericScene`'s subgoal names, or the options met in seeded random play."""
        if isinstance(self.scene, NumericScene):
            return self.scene.subgoal_names
        collector = _OptionCollector(self.env.hierarchy.translator, met=set())
        self._restart(seed=0, options=None)
        for _ in range(1 + _DECISIONS_TO_FIND_OPTIONS // self.num_envs):
            _, terminated, truncated, _ = self._pursue(collector, np.ones(self.num_envs, bool))
            self._restart(seed=None, options={"reset_mask": terminated | truncated})
        # Without a new seed, the unseeded episodes that follow would be the same in every run.
        self._restart(seed=secrets.randbits(31), options=None)
        return tuple(sorted(collector.met))


@dataclass
class _ChosenSubgoals:
    """A planner that gives the subgoals that one action of a `PlannerBatch` stands for.

    Attributes:
        chosen: The action: indices of the view's ``subgoal_names``, ``[worlds, agents]``.
        available: The mask of available subgoals, ``[worlds, agents, subgoals]``.
        rejected: A mask, ``[worlds, agents]``, in which ``plan`` marks the agents whose choice was
            unavailable.
    """

    view: PlannerView
    chosen: np.ndarray
    available: np.ndarray
    rejected: np.ndarray
    source = "policy"

    def plan(self, situations: Situations) -> list[Plan]:
        places = situations.places  # (world indices, agent indices)
        plans = self.view.read(situations, self.chosen[places], self.available[places])
        self.rejected[places] = [plan is None for plan in plans]
        for row, (world, agent) in enumerate(zip(*places, strict=True)):
            if plans[row] is None:
                plans[row] = _idle_plan(situations.scene, world, agent)
        return plans


def _idle_plan(scene: Scene, world: int, agent: int) -> Plan:
    """Return the plan of an agent that has nothing to do."""
    if isinstance(scene, NumericScene):
        return scene.stay(world, agent)
    return [None]  # "no subgoal"; a bare None would mean no answer, and call on the fallback


@dataclass
class _OptionCollector:
    """A planner that chooses at random, and adds every option that it sees to ``met``."""

    translator: Translator | None
    met: set[str]

    def plan(self, situations: Situations) -> list[Plan]:
        return list(map(self._draw, situations))

    def _draw(self, situation: Situation) -> Plan:
        options = None if self.translator is None else self.translator.choices(situation)
        if self.translator is None or options is None:
            raise InputError("A planner_env needs a list of subgoals. Give options=.")
        self.met.update(options)
        if not options:
            return [None]
        option = options[int(situation.rng.integers(len(options)))]
        return self.translator.read(option, situation)


class JointPlanner(gym.Env):
    """A `PlannerBatch` of one world, as a Gymnasium environment.

    An action holds a subgoal index for each agent, and the reward is the mean over the agents. An
    observation has a row of features for each agent, which begins with its mask of subgoals.
    """

    def __init__(self, batch: PlannerBatch) -> None:
        self.batch = batch
        self.subgoal_names = batch.subgoal_names
        self.view = batch.view
        agents = len(batch.agents)
        self.observation_space = batch_space(batch.observation_space["observation"], agents)
        self.action_space = batch_space(batch.action_space, agents)
        self.metadata = dict(batch.metadata)
        self.render_mode = batch.render_mode
        self._obs: Tree = None

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        self._obs, info = self.batch.reset(seed=seed, options=options)
        return self._obs["observation"][0], info

    def step(self, action: Array) -> tuple[np.ndarray, float, bool, bool, Info]:
        check_started(self._obs is not None)
        action = to_numpy(action)
        check_action(action, self.action_space)
        self._obs, rewards, terminated, truncated, info = self.batch.step(
            action[None], autoreset=False
        )
        obs = self._obs["observation"][0]
        info = map_tree(lambda values: values[0].tolist(), info)
        return obs, float(rewards.mean()), bool(terminated[0]), bool(truncated[0]), info

    def action_masks(self) -> np.ndarray:
        """Return all the agents' masks in one row, for sb3-contrib's ``MaskablePPO``."""
        check_started(self._obs is not None)
        return self._obs["action_mask"].ravel().astype(bool)

    def render(self) -> Any:
        return self.batch.render()

    def close(self) -> None:
        self.batch.close()
