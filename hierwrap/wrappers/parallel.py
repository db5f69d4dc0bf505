"""The PettingZoo face."""

from collections.abc import Hashable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

from hierwrap.core.arrays import pick
from hierwrap.core.assembly import DEFAULT_PLANNER, assemble
from hierwrap.core.errors import InputError, check_arguments
from hierwrap.core.scene import Scene
from hierwrap.core.specs import PlannerLike
from hierwrap.wrappers.actions import check_started, check_team_actions, split_done
from hierwrap.wrappers.horizon import Horizon
from hierwrap.wrappers.observations import agent_info, extend, extend_space, extend_state_space

PerAgent = dict[Hashable, Any]


class ParallelSubgoalWrapper(BaseParallelWrapper):
    """Gives every agent of a PettingZoo parallel environment a subgoal of its own.

    It takes the arguments of ``SubgoalWrapper``, and calls the functions once for each agent.
    With ``team=True``, a model gets one prompt for the whole team.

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

    def __init__(
        self,
        env: ParallelEnv,
        planner: PlannerLike = DEFAULT_PLANNER,
        *,
        max_steps: int | None = None,
        **parts: Any,
    ) -> None:
        if not hasattr(env, "possible_agents"):
            raise InputError("This is no PettingZoo team. For Gymnasium, use SubgoalWrapper.")
        super().__init__(env)
        check_arguments(parts, assemble, ParallelSubgoalWrapper)
        self.hierarchy = assemble(planner, **parts)
        self.hierarchy.allocate(1, env.possible_agents)
        self.horizon = Horizon(max_steps)
        self.agents: list[Hashable] = []
        subgoal = self.hierarchy.channel.space
        self.observation_spaces = {
            agent: extend_space(env.observation_space(agent), subgoal)
            for agent in env.possible_agents
        }
        if hasattr(env, "state_space"):
            self.state_space = extend_state_space(env, subgoal, len(env.possible_agents))

    def observation_space(self, agent: Hashable) -> gym.Space:
        return self.observation_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[PerAgent, PerAgent]:
        self.agents = []
        obs, infos = self.env.reset(seed=seed, options=options)
        scene = self._scene(obs, infos)
        self.horizon.restart()
        self.hierarchy.begin(scene, np.ones(1, bool), seed)
        self.hierarchy.replan(scene, self._mask(self.env.agents))
        self.agents = list(self.env.agents)
        nothing = np.zeros_like(scene.present)
        return self._observe(scene), self._inform(scene, {}, nothing, nothing)

    def step(self, actions: PerAgent) -> tuple[PerAgent, PerAgent, PerAgent, PerAgent, PerAgent]:
        check_started(bool(self.agents))
        split = {agent: split_done(action) for agent, action in actions.items()}
        actions = {agent: action for agent, (action, _) in split.items()}
        check_team_actions(actions, self)
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        self.agents = list(self.env.agents)
        if self.horizon.tick():
            truncated = {agent: not terminated[agent] for agent in truncated}
            self.agents = []
        scene, playing = self._scene(obs, infos), self._mask(self.agents)
        declared = self._mask([agent for agent, (_, done) in split.items() if done])
        pay, reached = self.hierarchy.score(scene, declared)
        self.hierarchy.replan(scene, playing)
        obs, infos = self._observe(scene), self._inform(scene, rewards, pay, reached)
        self.hierarchy.dismiss(~playing)
        totals = {agent: i["env_reward"] + i["subgoal_reward"] for agent, i in infos.items()}
        return obs, {**rewards, **totals}, terminated, truncated, infos

    def state(self) -> np.ndarray:
        """Return the flat state, followed by the agents' subgoals where those are numbers."""
        state = self.env.state()
        if not isinstance(self.hierarchy.channel.space, gym.spaces.Box):
            return state
        return np.concatenate([state, self._entries["subgoal"]], axis=None, dtype=np.float32)

    def _mask(self, agents: list[Hashable]) -> np.ndarray:
        return np.array([[agent in agents for agent in self.possible_agents]])

    def _scene(self, obs: PerAgent, infos: PerAgent) -> Scene:
        views = [(obs[a], infos.get(a, {})) if a in obs else None for a in self.possible_agents]
        return Scene.from_views([views])

    def _present(self, scene: Scene) -> list[tuple[Hashable, tuple[int, int]]]:
        return [(a, (0, i)) for i, a in enumerate(self.possible_agents) if scene.present[0, i]]

    def _observe(self, scene: Scene) -> PerAgent:
        self._entries = self.hierarchy.encode(scene)
        flat_space = self.env.observation_space
        return {
            agent: extend(scene.obs[place], flat_space(agent), pick(self._entries, *place))
            for agent, place in self._present(scene)
        }

    def _inform(
        self, scene: Scene, rewards: Mapping[Hashable, float], pay: np.ndarray, reached: np.ndarray
    ) -> PerAgent:
        subgoals = self.hierarchy.info()
        return {
            agent: agent_info(
                scene.info[place],
                subgoals,
                place,
                rewards.get(agent, 0),
                pay[place],
                reached[place],
            )
            for agent, place in self._present(scene)
        }
