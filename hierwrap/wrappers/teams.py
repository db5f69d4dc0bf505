"""Other multi-agent conventions as PettingZoo parallel environments."""

from collections.abc import Hashable
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from hierwrap.core.arrays import to_numpy
from hierwrap.core.errors import InputError

PerAgent = dict[Hashable, Any]


def as_team(env: gym.Env | AECEnv | ParallelEnv) -> ParallelEnv:
    """Return a multi-agent environment as a PettingZoo parallel one.

    Args:
        env: A turn-based PettingZoo environment whose world moves once per round, or a Gymnasium
            environment with one tuple entry for each agent, as lbforaging and RWARE are.

    >>> as_team(gym.make("lbforaging:Foraging-5x5-2p-1f-v3")).possible_agents
    ['agent_0', 'agent_1']
    """
    if isinstance(env, AECEnv):
        from pettingzoo.utils.conversions import aec_to_parallel

        if not env.metadata.get("is_parallelizable"):
            raise InputError(
                "In this turn-based environment each move changes what the next agent sees, so "
                "its agents cannot act at once. If the world does move only once per round, "
                "set metadata['is_parallelizable'] = True."
            )
        return aec_to_parallel(env)
    return env if hasattr(env, "possible_agents") else TupleTeam(env)


def joint_info(info: dict[str, Any]) -> dict[str, Any]:
    """Return one world's part of a batch's info without the masks ``_KEY``.

    Gymnasium's vector environments keep masks of their own under those names. A key that no agent
    of this world gave is left out, and one that only some gave gets the mask ``has_KEY``.

    >>> joint_info({"hit": [3, 0], "_hit": [True, False], "won": [0, 0], "_won": [False, False]})
    {'hit': [3, 0], 'has_hit': [True, False]}
    """
    kept = dict(info)
    for key, values in info.items():
        if isinstance(values, dict):
            kept[key] = joint_info(values)
        if f"_{key}" not in info:
            continue
        is_given = kept.pop(f"_{key}")
        if not to_numpy(is_given).any():
            del kept[key]
        elif not to_numpy(is_given).all():
            kept[f"has_{key}"] = is_given
    return kept


class TupleTeam(ParallelEnv):
    """Names the entries ``agent_0``, ``agent_1``, ... Each agent gets the environment's info."""

    def __init__(self, env: Any) -> None:
        spaces = getattr(env, "observation_space", None), getattr(env, "action_space", None)
        sizes = {len(space) if isinstance(space, gym.spaces.Tuple) else 0 for space in spaces}
        if len(sizes) > 1 or 0 in sizes:
            raise InputError(
                "This is no PettingZoo team, and its spaces are no Tuples with an entry for each "
                "agent. For a single agent, use SubgoalWrapper."
            )
        self.env, self.metadata, self.render_mode = env, dict(env.metadata), env.render_mode
        self.possible_agents = [f"agent_{index}" for index in range(sizes.pop())]
        self.agents: list[str] = []
        self.observation_spaces, self.action_spaces = map(self._by_agent, spaces)

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def observation_space(self, agent: Hashable) -> gym.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: Hashable) -> gym.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[PerAgent, PerAgent]:
        obs, info = self.env.reset(seed=seed, options=options)
        self.agents = list(self.possible_agents)
        return self._by_agent(obs), self._infos(info)

    def step(self, actions: PerAgent) -> tuple[PerAgent, ...]:
        """A reward may be the team's. The episode goes on until it is over for every agent."""
        obs, rewards, *flags, info = self.env.step(tuple(actions[agent] for agent in self.agents))
        over, count = bool(np.all(np.logical_or(*flags))), len(self.agents)
        columns = np.asarray(rewards, float), *(np.logical_and(flag, over) for flag in flags)
        self.agents = [] if over else self.agents
        outcome = (self._by_agent(np.broadcast_to(column, count).tolist()) for column in columns)
        return self._by_agent(obs), *outcome, self._infos(info)

    def state(self) -> np.ndarray:
        if not callable(getattr(self.unwrapped, "state", None)):
            raise NotImplementedError("This environment has no state().")
        return self.unwrapped.state()

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _by_agent(self, entries: Any) -> PerAgent:
        return dict(zip(self.possible_agents, entries, strict=True))

    def _infos(self, info: dict[str, Any]) -> PerAgent:
        """An action mask has an entry for each agent, as the actions do."""
        if "action_mask" in info:
            return self._by_agent(info | {"action_mask": mask} for mask in info["action_mask"])
        return {agent: dict(info) for agent in self.possible_agents}
