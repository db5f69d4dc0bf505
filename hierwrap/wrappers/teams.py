"""Converts turn-based and tuple-based multi-agent environments to PettingZoo's parallel API."""

from collections.abc import Hashable, Iterable
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from hierwrap.core.arrays import to_numpy
from hierwrap.core.errors import InputError

PerAgent = dict[Hashable, Any]
"""A value for each agent, by the agent's name, as PettingZoo passes them."""


def as_team(env: gym.Env | AECEnv | ParallelEnv) -> ParallelEnv:
    """Return a multi-agent environment as a PettingZoo parallel one.

    Args:
        env: A turn-based PettingZoo environment whose world moves once per round, or a Gymnasium
            environment with one tuple entry for each agent, such as Level-Based Foraging.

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
    if hasattr(env, "possible_agents"):  # many follow the parallel API without its base class
        return env
    return TupleTeam(env)


def joint_info(info: dict[str, Any]) -> dict[str, Any]:
    """Return one team's info without its ``_KEY`` masks, which say which agents gave ``KEY``.

    Gymnasium's vector environments use those names for masks over environments. So a key that no
    agent gave is left out, and a key that only some gave gets the mask ``has_KEY``.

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
    """A Gymnasium environment with a tuple entry for each agent, as a parallel environment.

    The agents are named ``agent_0``, ``agent_1`` and so on. Each gets a copy of the info.
    """

    def __init__(self, env: Any) -> None:
        # A user may pass any object, and must get the error below.
        observations = getattr(env, "observation_space", None)
        actions = getattr(env, "action_space", None)
        if not (
            isinstance(observations, gym.spaces.Tuple)
            and isinstance(actions, gym.spaces.Tuple)
            and len(observations) == len(actions) > 0
        ):
            raise InputError(
                "This is no PettingZoo team, and its spaces are no Tuples with an entry for each "
                "agent. For a single agent, use SubgoalWrapper."
            )
        self.env = env
        self.metadata = dict(env.metadata)
        self.render_mode = env.render_mode
        self.possible_agents = [f"agent_{index}" for index in range(len(actions))]
        self.agents: list[str] = []
        self.observation_spaces = self._by_agent(observations.spaces)
        self.action_spaces = self._by_agent(actions.spaces)

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def observation_space(self, agent: Hashable) -> gym.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: Hashable) -> gym.Space:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[PerAgent, PerAgent]:
        obs, info = self.env.reset(seed=seed, options=options)
        self.agents = list(self.possible_agents)
        return self._by_agent(obs), self._infos(info)

    def step(self, actions: PerAgent) -> tuple[PerAgent, ...]:
        """Step all agents. The episode goes on for all of them until it is over for every one."""
        joint_action = tuple(actions[agent] for agent in self.agents)
        obs, rewards, terminated, truncated, info = self.env.step(joint_action)
        is_over = bool(np.all(np.logical_or(terminated, truncated)))
        if is_over:
            self.agents = []
        return (
            self._by_agent(obs),
            self._broadcast(np.asarray(rewards, float)),
            self._broadcast(np.logical_and(terminated, is_over)),
            self._broadcast(np.logical_and(truncated, is_over)),
            self._infos(info),
        )

    def state(self) -> np.ndarray:
        if not callable(getattr(self.unwrapped, "state", None)):
            raise NotImplementedError("This environment has no state().")
        return self.unwrapped.state()

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _by_agent(self, entries: Iterable[Any]) -> PerAgent:
        return dict(zip(self.possible_agents, entries, strict=True))

    def _broadcast(self, values: np.ndarray) -> PerAgent:
        """Return values by agent, given an array ``[agents]`` or one value for the whole team."""
        return self._by_agent(np.broadcast_to(values, len(self.possible_agents)).tolist())

    def _infos(self, info: dict[str, Any]) -> PerAgent:
        """Return each agent's info. An action mask is split among the agents, as actions are."""
        if "action_mask" in info:
            return self._by_agent(info | {"action_mask": mask} for mask in info["action_mask"])
        return {agent: dict(info) for agent in self.possible_agents}
