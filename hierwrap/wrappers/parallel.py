"""The wrapper for a PettingZoo environment: a Batch of one world with a team of agents."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, Unpack

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

from hierwrap.core.arrays import true_indices
from hierwrap.core.assembly import (
    DEFAULT_PLANNER,
    HierarchyOptions,
    assemble,
    is_assembly_deferred,
    with_hierarchy_options,
)
from hierwrap.core.errors import check_arguments
from hierwrap.core.hierarchy import Hierarchy
from hierwrap.core.specs import PlannerLike
from hierwrap.core.trees import objects
from hierwrap.wrappers.batch import Batch, Outcome
from hierwrap.wrappers.checks import check_is_instance, check_started, check_team_actions
from hierwrap.wrappers.env_worlds import EnvWorlds
from hierwrap.wrappers.observations import agent_views, extend_space, extend_state_space
from hierwrap.wrappers.teams import PerAgent, as_team
from hierwrap.wrappers.unwrapped import with_subgoal_reward

_ONLY_WORLD = np.ones(1, bool)  # the mask of the worlds to step


class ParallelSubgoalWrapper(BaseParallelWrapper):
    """Gives each agent of a PettingZoo parallel environment a subgoal, and rewards reaching it.

    It takes the arguments of ``SubgoalWrapper``, and calls the functions once for each agent.
    With ``team=True``, a model gets one prompt for the whole team. The environment may be of any
    kind that ``as_team`` converts.

    >>> import pettingzoo
    >>> env = ParallelSubgoalWrapper(
    ...     pettingzoo.make("parallel", "classic/rps-v2"),
    ...     planner=lambda prompt: "player_0: copy\\nplayer_1: beat",
    ...     describe=lambda obs, info: f"The other player showed {obs}.",
    ...     options=lambda obs, info: ["copy", "beat"],
    ...     team=True,
    ... )
    >>> {agent: obs["subgoal"] for agent, obs in env.reset(seed=0)[0].items()}
    {'player_0': 'copy', 'player_1': 'beat'}
    """

    @with_hierarchy_options
    def __init__(
        self,
        env: ParallelEnv | AECEnv | gym.Env,
        planner: PlannerLike = DEFAULT_PLANNER,
        *,
        max_steps: int | None = None,
        **parts: Unpack[HierarchyOptions],
    ) -> None:
        check_is_instance(env)
        super().__init__(as_team(env))
        check_arguments(parts, assemble, ParallelSubgoalWrapper)
        self.agents: list[Hashable] = []
        self._planner = planner
        self._max_steps = max_steps
        self._parts = parts
        # A wrapper that only lends its environment to a batch need never build a hierarchy.
        if not is_assembly_deferred():
            # Not through the property, where PettingZoo's __getattr__ would hide an AttributeError.
            self.batch = self._make_batch()
            _ = self.hierarchy, self.observation_spaces  # a wrong argument is refused at once

    @functools.cached_property
    def batch(self) -> Batch:
        """The Batch that steps the environment."""
        return self._make_batch()

    @functools.cached_property
    def hierarchy(self) -> Hierarchy:
        """The planner and the other parts, with ``report()`` and ``listen()``."""
        return self.batch.hierarchy

    @functools.cached_property
    def observation_spaces(self) -> dict[Hashable, gym.Space]:
        """Each agent's flat observation space, with the subgoal added."""
        subgoal_space = self.hierarchy.channel.space
        return {
            agent: extend_space(self.env.observation_space(agent), subgoal_space)
            for agent in self.env.possible_agents
        }

    @functools.cached_property
    def state_space(self) -> gym.Space:
        """The space of ``state()``, if the flat environment declares one."""
        agents = len(self.env.possible_agents)
        space = extend_state_space(self.env, self.hierarchy.channel.space, agents)
        if space is None:
            raise AttributeError("state_space")
        return space

    @property
    def compute_reward(self) -> Callable[..., Any]:
        """The flat environment's ``compute_reward`` plus the subgoal reward, for hindsight replay.

        The attribute exists only if the flat environment has it, as goal-conditioned ones do.
        """
        return with_subgoal_reward(self.env.compute_reward, self.hierarchy)

    def observation_space(self, agent: Hashable) -> gym.Space:
        return self.observation_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[PerAgent, PerAgent]:
        """Reset the environment, and plan each agent's first subgoal."""
        self.agents = []  # so that no episode runs if the reset fails
        _, outcome = self.batch.begin(seed, [options or {}])
        self.agents = list(self.env.agents)
        return self._observe(outcome)

    def step(self, actions: PerAgent) -> tuple[PerAgent, PerAgent, PerAgent, PerAgent, PerAgent]:
        """Step the environment, reward the subgoals, and plan for those that have ended."""
        check_started(bool(self.agents))
        check_team_actions(actions, self)
        names = self.possible_agents
        by_agent = objects([actions.get(name) for name in names])
        outcome = self.batch.advance(by_agent[None], _ONLY_WORLD)  # actions are [1, agents]
        obs, infos = self._observe(outcome)

        worlds = self.batch.env
        total_rewards = outcome.env_reward + outcome.subgoal_reward
        is_cut_short = outcome.truncated.item()
        rewards = {}
        terminated = {}
        truncated = {}
        for agent, name in enumerate(names):
            # PettingZoo reports on the agents that acted, and on those that have just joined.
            if name in obs or name in self.agents:
                rewards[name] = total_rewards.item(agent)
                terminated[name] = worlds.terminated.item(agent)
                was_truncated = worlds.truncated.item(agent) or is_cut_short
                truncated[name] = was_truncated and not terminated[name]

        is_over = outcome.terminated.item() or is_cut_short
        self.agents = [] if is_over else list(self.env.agents)
        return obs, rewards, terminated, truncated, infos

    def state(self) -> np.ndarray:
        """Return the flat state, followed by the agents' subgoals where those are numbers."""
        state = self.env.state()
        if not isinstance(self.hierarchy.channel.space, gym.spaces.Box):
            return state
        if isinstance(state, dict | tuple):
            state = gym.spaces.flatten(self.env.state_space, state)
        subgoals = self.hierarchy.encode(self.batch.scene)["subgoal"]
        return np.concatenate([state, subgoals], axis=None, dtype=np.float32)

    def _make_batch(self) -> Batch:
        hierarchy = assemble(self._planner, **self._parts)
        return Batch(EnvWorlds([self.env]), hierarchy, self._max_steps)

    def _observe(self, outcome: Outcome) -> tuple[PerAgent, PerAgent]:
        """Return the observations and the infos of the agents that are present."""
        present = true_indices(self.batch.scene.present[0])
        views = agent_views(self.batch, outcome, places=[(0, agent) for agent in present])
        names = self.possible_agents
        observations = {}
        infos = {}
        for agent, (obs, info) in zip(present, views, strict=True):
            observations[names[agent]] = obs
            infos[names[agent]] = info
        return observations, infos
