"""The planner's face: one step is one subgoal for each agent."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from hierwrap.core.arrays import Array, Tree, map_tree, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.core.prompt_features import count_numbers
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.core.values import in_fixed_order, text_of
from hierwrap.wrappers.actions import check_action, check_batch_actions, check_started
from hierwrap.wrappers.batch import Info, Options, Seeds, read_options, world_mask
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.executors import FunctionExecutor
from hierwrap.wrappers.groups import Groups
from hierwrap.wrappers.policy_planner import NumericScene, PlannerView

Outcome = tuple[np.ndarray, np.ndarray, np.ndarray, Info]
"""Rewards, terminated, truncated and info."""

_DECISIONS_TO_FIND_OPTIONS = 256


class PlannerBatch:
    """A batch, in numpy, whose actions are indices of ``subgoal_names``.

    A frozen executor pursues the subgoals until all are reached, or ``replan_every`` steps pass.
    The reward is the task's own, summed over those steps; ``info["env_steps"]`` counts them. An
    agent that is given an unavailable subgoal gets none, or stays if it is on a plane, and is
    flagged in ``info["rejected"]``. The rest is as in ``BatchedSubgoalWrapper``.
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
        statistics = getattr(executor, "statistics", None)
        if statistics is not None:
            env.restore_statistics(statistics)
        self.env, self._length = env, env.hierarchy.schedule.every
        self.num_envs, self.agents = env.num_envs, self._team()
        self.metadata, self.render_mode = env.metadata, env.render_mode
        self.render, self.close = env.render, env.close
        self._terminated = np.zeros(self.num_envs, bool)
        self._restart(None, None)
        given_names = tuple(map(text_of, in_fixed_order(subgoal_names)))
        self.subgoal_names = given_names or self._find_subgoals()
        numbers = count_numbers(group.observation_space for group in Groups.of(env.env))
        self.view = PlannerView(
            self.subgoal_names, numbers, env.hierarchy.translator, not subgoal_names
        )
        self.action_space = gym.spaces.Discrete(len(self.subgoal_names))
        self.observation_space = gym.spaces.Dict(
            observation=gym.spaces.Box(0, 1, self._observe()["observation"].shape[2:], np.float32),
            action_mask=gym.spaces.MultiBinary(len(self.subgoal_names)),
        )

    @property
    def scene(self) -> Any:
        return self.env.scene

    def reset(self, *, seed: Seeds = None, options: Options = None) -> tuple[Tree, Info]:
        self._restart(seed, options)
        self._terminated &= ~read_options(options, self.num_envs)[0]
        return self._observe(), {}

    def step(
        self, actions: Array, *, worlds: Array | None = None, autoreset: bool = True
    ) -> tuple[Tree, np.ndarray, np.ndarray, np.ndarray, Info]:
        shape = self.num_envs, len(self.agents)
        check_batch_actions(actions, self.action_space, shape)
        chosen = _ChosenSubgoals(
            self.view, to_numpy(actions), self._available, np.zeros(shape, bool)
        )
        rewards, terminated, truncated, info = self._pursue(chosen, world_mask(worlds, shape[0]))
        self._terminated |= terminated
        obs, info["rejected"] = self._observe(), chosen.rejected
        if autoreset:
            info["final_obs"] = obs
            if (finished := terminated | truncated).any():
                obs, _ = self.reset(options={"reset_mask": finished})
        return obs, rewards, terminated, truncated, info

    def _team(self) -> list[Any]:
        return self.env.agents

    def _restart(self, seed: Seeds, options: Options) -> None:
        self.env.reset(seed=seed, options=options)
        self.executor.reset(read_options(options, self.num_envs)[0])

    def _pursue(self, planner: Any, worlds: np.ndarray) -> Outcome:
        """Let the agents in a mask of worlds pursue the subgoals that a planner gives them now."""
        obs, info = self.env.plan_with(planner, worlds), self.env.info
        arrived, steps = ~self.scene.present, np.zeros(self.num_envs, int)
        rewards, flags = np.zeros(arrived.shape, np.float32), np.zeros((2, self.num_envs), bool)
        while worlds.any():
            actions = self.executor(obs, info | {"acting": worlds})
            obs, _, *ends, info = self.env.step(actions, worlds=worlds, autoreset=False)
            flags |= worlds & [to_numpy(now) for now in ends]
            rewards += to_numpy(info["env_reward"]) * worlds[:, None]
            arrived |= to_numpy(info["subgoal_reached"])
            steps += worlds
            worlds = worlds & ~(flags[0] | flags[1] | arrived.all(axis=1)) & (steps < self._length)
        info = {"env_steps": steps}
        if self.env.success.has_signal:
            info["is_success"] = self.env.success.teams() & (steps > 0)
        return rewards, flags[0], flags[1], info

    def _observe(self) -> Tree:
        everyone = np.ones((self.num_envs, len(self.agents)), bool)
        # No planner is asked after a termination, so a user's functions need not cope with it.
        scene = replace(self.scene, present=self.scene.present & ~self._terminated[:, None])
        parts = self.view.observe(self.env.hierarchy.situations(scene, everyone))
        features, self._available = (part.reshape(*everyone.shape, -1) for part in parts)
        return {"observation": features, "action_mask": self._available.astype(np.int8)}

    def _find_subgoals(self) -> tuple[str, ...]:
        """Return the scene's subgoals, or else the options met in some seeded random play."""
        if isinstance(self.scene, NumericScene):
            return self.scene.subgoal_names
        collector = _OptionCollector(self.env.hierarchy.translator, set())
        self._restart(0, None)
        for _ in range(1 + _DECISIONS_TO_FIND_OPTIONS // self.num_envs):
            _, terminated, truncated, _ = self._pursue(collector, np.ones(self.num_envs, bool))
            self._restart(None, {"reset_mask": terminated | truncated})
        self._restart(secrets.randbits(31), None)  # or every unseeded episode would be the same
        return tuple(sorted(collector.met))


@dataclass
class _ChosenSubgoals:
    """A planner that gives the subgoals of one action, ``[world, agent]``."""

    view: PlannerView
    chosen: np.ndarray
    available: np.ndarray
    rejected: np.ndarray
    source = "policy"

    def plan(self, situations: Situations) -> list[Plan]:
        places, scene = situations.places, situations.scene
        plans = self.view.read(situations, self.chosen[places], self.available[places])
        self.rejected[places] = [plan is None for plan in plans]
        stay = scene.stay if isinstance(scene, NumericScene) else lambda world, agent: [None]
        return [
            stay(*place) if plan is None else plan
            for plan, *place in zip(plans, *places, strict=True)
        ]


@dataclass
class _OptionCollector:
    """A planner that chooses at random, and notes every option."""

    translator: Any
    met: set[str]

    def plan(self, situations: Situations) -> list[Plan]:
        return list(map(self._draw, situations))

    def _draw(self, situation: Any) -> Plan:
        if self.translator is None or (options := self.translator.choices(situation)) is None:
            raise InputError("A planner's face needs a list of subgoals. Give options=.")
        self.met.update(options)
        if not options:
            return [None]
        return self.translator.read(options[situation.rng.integers(len(options))], situation)


class JointPlanner(gym.Env):
    """One world, whose planner chooses for the whole team at once and earns the team's mean.

    An observation has a row for each agent, which begins with its mask of available subgoals.
    """

    def __init__(self, batch: PlannerBatch) -> None:
        self.batch, self.subgoal_names, team = batch, batch.subgoal_names, len(batch.agents)
        self.view = batch.view
        self.observation_space = batch_space(batch.observation_space["observation"], team)
        self.action_space = batch_space(batch.action_space, team)
        self.metadata, self.render_mode = dict(batch.metadata), batch.render_mode

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        self._obs, info = self.batch.reset(seed=seed, options=options)
        return self._obs["observation"][0], info

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Info]:
        check_started(hasattr(self, "_obs"))
        check_action(action := to_numpy(action), self.action_space)
        self._obs, rewards, *ends, info = self.batch.step(action[None], autoreset=False)
        terminated, truncated = (bool(flags[0]) for flags in ends)
        info = map_tree(lambda values: values[0].tolist(), info)
        return self._obs["observation"][0], float(rewards.mean()), terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Return all the agents' masks in one row, for sb3-contrib's ``MaskablePPO``."""
        return self._obs["action_mask"].ravel().astype(bool)

    def render(self) -> Any:
        return self.batch.render()

    def close(self) -> None:
        self.batch.close()
