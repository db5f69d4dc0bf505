"""The PettingZoo face."""

from collections.abc import Callable, Hashable
from typing import Any, Unpack

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

from hierwrap.core.assembly import (
    DEFAULT_PLANNER,
    HierarchyOptions,
    assemble,
    with_hierarchy_options,
)
from hierwrap.core.errors import check_arguments
from hierwrap.core.specs import PlannerLike
from hierwrap.core.trees import objects
from hierwrap.wrappers.actions import check_started, check_team_actions
from hierwrap.wrappers.batch import Batch, Outcome
from hierwrap.wrappers.env_worlds import EnvWorlds
from hierwrap.wrappers.goal_rewards import with_subgoal_reward
from hierwrap.wrappers.infos import agent_infos
from hierwrap.wrappers.observations import agent_observations, extend_space, extend_state_space
from hierwrap.wrappers.teams import PerAgent, as_team


class ParallelSubgoalWrapper(BaseParallelWrapper):
    """Gives every agent of a PettingZoo parallel environment a subgoal of its own.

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
        super().__init__(env := as_team(env))
        check_arguments(parts, assemble, ParallelSubgoalWrapper)
        self.hierarchy = assemble(planner, **parts)
        self.batch = Batch(EnvWorlds(env), self.hierarchy, max_steps)
        self.agents: list[Hashable] = []
        subgoal = self.hierarchy.channel.space
        self.observation_spaces = {
            agent: extend_space(env.observation_space(agent), subgoal)
            for agent in env.possible_agents
        }
        if hasattr(env, "state_space"):
            self.state_space = extend_state_space(env, subgoal, len(env.possible_agents))

    @property
    def compute_reward(self) -> Callable[..., Any]:
        """A goal environment's ``compute_reward`` plus the subgoal reward. Others have none."""
        return with_subgoal_reward(self.env.compute_reward, self.hierarchy)

    def observation_space(self, agent: Hashable) -> gym.Space:
        return self.observation_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[PerAgent, PerAgent]:
        self.agents = []
        _, outcome = self.batch.begin(seed, [options or {}])
        self.agents = list(self.env.agents)
        return self._observe(outcome)

    def step(self, actions: PerAgent) -> tuple[PerAgent, PerAgent, PerAgent, PerAgent, PerAgent]:
        check_started(bool(self.agents))
        check_team_actions(actions, self)
        names, worlds = self.possible_agents, self.batch.env
        outcome = self.batch.advance(objects([*map(actions.get, names)])[None], np.ones(1, bool))
        obs, infos = self._observe(outcome)
        listed = {name: i for i, name in enumerate(names) if name in obs or name in self.agents}
        self.agents = [] if outcome.terminated | outcome.truncated else list(self.env.agents)
        truncated = worlds.truncated | (outcome.truncated & ~worlds.terminated)
        columns = outcome.env_reward + outcome.subgoal_reward, worlds.terminated, truncated
        rewards, *flags = ({name: c.item(i) for name, i in listed.items()} for c in columns)
        return obs, rewards, flags[0], flags[1], infos

    def state(self) -> np.ndarray:
        """Return the flat state, followed by the agents' subgoals where those are numbers."""
        state = self.env.state()
        if not isinstance(self.hierarchy.channel.space, gym.spaces.Box):
            return state
        if isinstance(state, dict | tuple):
            state = gym.spaces.flatten(self.env.state_space, state)
        subgoals = self.hierarchy.encode(self.batch.scene)["subgoal"]
        return np.concatenate([state, subgoals], axis=None, dtype=np.float32)

    def _observe(self, outcome: Outcome) -> tuple[PerAgent, PerAgent]:
        places = [(0, agent) for agent in np.flatnonzero(self.batch.scene.present).tolist()]
        names = [self.possible_agents[agent] for _, agent in places]
        obs = dict(zip(names, agent_observations(self.batch, places), strict=True))
        return obs, dict(zip(names, agent_infos(self.batch, outcome, places), strict=True))
