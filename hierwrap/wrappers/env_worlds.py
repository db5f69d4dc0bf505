"""Gymnasium or PettingZoo environments as the flat Worlds that a Batch steps.

A ``World`` gives both kinds of environment one interface. ``EnvWorlds`` steps several of them, in
this process or in workers, and keeps their observations and infos as Python objects.
"""

import abc
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

from hierwrap.core.abilities import implements
from hierwrap.core.arrays import Tree, true_indices
from hierwrap.core.errors import InputError, quote
from hierwrap.core.scene import Info, Observation, Scene
from hierwrap.wrappers.checks import checked_reset, checked_step, split_done
from hierwrap.wrappers.learnt_state import Layers, LearntState
from hierwrap.wrappers.worlds import metadata_of, render_mode_of

FlatEnv: TypeAlias = gym.Env | ParallelEnv

Calls: TypeAlias = Mapping[int, Sequence[Any]]
"""The positional arguments for each world that is called, by the world's index."""

# An elementwise ``split_done``: it takes one array of actions, and returns two arrays of objects.
_split_done = np.frompyfunc(split_done, nin=1, nout=2)


class Team(Protocol):
    """What tells a PettingZoo environment, or any wrapper of one, from a Gymnasium environment."""

    possible_agents: list[Hashable]


class AgentStep(NamedTuple):
    """What one agent got from a step or a reset.

    Attributes:
        obs: The observation.
        info: The info, or ``None`` if the agent is absent.
        success: The ``is_success`` in a step's info, or ``None``.
        playing: Whether the environment lists the agent as one that will act again.
    """

    obs: Observation
    info: Info | None
    success: object = None
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    playing: bool = True


class World(abc.ABC):
    """One environment as a team of agents, with access to its attributes through any wrappers.

    Attributes:
        agents: The id of every agent that can take part.
        spaces: Each agent's observation space and action space.
    """

    agents: list[Hashable]
    spaces: list[tuple[gym.Space, gym.Space]]

    def __init__(self, env: FlatEnv) -> None:
        self.env: Any = env
        self._learning_layers = Layers(self.layers())

    @abc.abstractmethod
    def reset(self, seed: int | None, options: Info | None) -> list[AgentStep]:
        """Start an episode, and return what each agent got."""

    @abc.abstractmethod
    def step(self, actions: Sequence[Any]) -> list[AgentStep]:
        """Take an action for each agent, and return what each agent got."""

    def learnt_state(self) -> LearntState:
        """Return what the environment's wrappers have learnt, such as a normaliser's mean."""
        return self._learning_layers.learnt()

    def forget_learnt_state(self) -> None:
        """Undo what the environment's wrappers have learnt."""
        self._learning_layers.forget()

    def restore_learnt_state(self, state: LearntState, frozen: bool) -> None:
        """Put back what ``learnt_state`` gave. If ``frozen``, the wrappers stop learning."""
        self._learning_layers.restore(state, frozen)

    def get_attr(self, name: str) -> Any:
        return getattr(self._layer_with(name), name)

    def has_attr(self, name: str) -> bool:
        return hasattr(self._layer_with(name), name)

    def set_attr(self, name: str, value: Any) -> None:
        setattr(self._layer_with(name), name, value)

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a method. As in Gymnasium's vector environments, any other attribute is returned."""
        attribute = self.get_attr(name)
        return attribute(*args, **kwargs) if callable(attribute) else attribute

    def set_render_mode(self, mode: str) -> None:
        """Set the mode in the environment, and in each wrapper that keeps a copy of it."""
        for layer in self.layers():
            if "render_mode" in vars(layer) or layer is self.env.unwrapped:
                layer.render_mode = mode

    def has_time_limit(self) -> bool:
        """Return whether Gymnasium's ``TimeLimit`` or PettingZoo's ``max_cycles`` ends episodes."""
        return self.is_wrapped(gym.wrappers.TimeLimit) or self.has_attr("max_cycles")

    def is_wrapped(self, wrapper: type) -> bool:
        return any(isinstance(layer, wrapper) for layer in self.layers())

    def layers(self) -> list[Any]:
        """Return the wrappers, outermost first, and last the environment."""
        layers = []
        layer = self.env
        while layer is not None:
            layers.append(layer)
            layer = _inner_layer(layer)
        return layers

    def _layer_with(self, name: str) -> Any:
        """Return the outermost layer that defines a name. If none does, return the innermost."""
        layers = self.layers()
        return next((layer for layer in layers if name in dir(layer)), layers[-1])


class GymWorld(World):
    """A Gymnasium environment, as a team of one."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.agents = ["agent"]
        self.spaces = [(env.observation_space, env.action_space)]

    def reset(self, seed: int | None, options: Info | None) -> list[AgentStep]:
        obs, info = checked_reset(self.env.reset(seed=seed, options=options))
        return [AgentStep(obs, info)]

    def step(self, actions: Sequence[Any]) -> list[AgentStep]:
        obs, reward, terminated, truncated, info = checked_step(self.env.step(actions[0]))
        try:
            reward = float(reward)
        except TypeError:
            raise InputError(
                f"The reward {quote(reward)} is no number. If it has an entry for each agent, "
                "wrap hierwrap.as_team(env) in a ParallelSubgoalWrapper."
            ) from None
        return [AgentStep(obs, info, info.get("is_success"), reward, terminated, truncated)]


class TeamWorld(World):
    """A PettingZoo parallel environment."""

    def __init__(self, env: ParallelEnv) -> None:
        super().__init__(env)
        self.agents = list(env.possible_agents)
        self.spaces = [
            (env.observation_space(agent), env.action_space(agent)) for agent in self.agents
        ]

    def reset(self, seed: int | None, options: Info | None) -> list[AgentStep]:
        if options:
            obs, infos = checked_reset(self.env.reset(seed=seed, options=options))
        else:  # some environments have no such parameter
            obs, infos = checked_reset(self.env.reset(seed=seed))
        return self._by_agent(obs, rewards={}, terminated={}, truncated={}, infos=infos)

    def step(self, actions: Sequence[Any]) -> list[AgentStep]:
        acting = self.env.agents
        by_name = {
            agent: action
            for agent, action in zip(self.agents, actions, strict=True)
            if agent in acting
        }
        return self._by_agent(*checked_step(self.env.step(by_name)))

    def _by_agent(
        self,
        obs: Mapping[Hashable, Observation],
        rewards: Mapping[Hashable, float],
        terminated: Mapping[Hashable, bool],
        truncated: Mapping[Hashable, bool],
        infos: Mapping[Hashable, Info],
    ) -> list[AgentStep]:
        """Return a step for every possible agent, given PettingZoo's dicts, which may omit some."""
        playing = self.env.agents
        steps = []
        for agent in self.agents:
            info = infos.get(agent, {})
            step = AgentStep(
                obs=obs.get(agent),
                info=info if agent in obs else None,
                success=info.get("is_success"),
                # Some environments give a reward as an array of one number.
                reward=np.asarray(rewards.get(agent, 0.0), float).item(),
                terminated=terminated.get(agent, False),
                truncated=truncated.get(agent, False),
                playing=agent in playing,
            )
            steps.append(step)
        return steps


def as_world(env: FlatEnv) -> World:
    """Return a Gymnasium or a PettingZoo environment as a World."""
    if implements(env, Team):
        return TeamWorld(cast(ParallelEnv, env))
    return GymWorld(cast(gym.Env, env))


class Pool(Protocol):
    """Worlds that live in other processes."""

    def __len__(self) -> int: ...

    def map(self, method: str, calls: Calls, **keywords: Any) -> list[Any]:
        """Call a method of ``World`` on some worlds. Return the results in the order of calls."""

    def close(self) -> None: ...


class EnvWorlds:
    """Steps several environments that have the same agents and spaces.

    Observations, infos and actions are arrays of Python objects, ``[world, agent]``.

    Args:
        envs: The environments. The first gives the agents and the spaces.
        pool: Environments in worker processes, to step in place of ``envs``.

    Attributes:
        first: The first of ``envs``, as a World.
        terminated: Each agent's flag at its world's last step, ``[world, agent]``.
        truncated: Each agent's truncation flag, ``[world, agent]``. An agent that has terminated
            is never truncated.
        playing: The mask of the agents that will act again, ``[world, agent]``.
        declared: The mask of the agents whose last text action ended with ``[done]``, which says
            that the subgoal is finished, ``[world, agent]``.
        successes: Each agent's ``is_success`` at its world's last step, where it had one. The
            whole attribute is ``None`` until the first is seen.

    >>> worlds = EnvWorlds([gym.make("FrozenLake-v1"), gym.make("FrozenLake-v1")])
    >>> worlds.reset(np.ones(2, bool), seed=0)[0].tolist()
    [[0], [0]]
    >>> worlds.each("get_attr", [1], "nrow")
    [4]
    """

    def __init__(self, envs: Sequence[FlatEnv], pool: Pool | None = None) -> None:
        self._worlds = [as_world(env) for env in envs]
        self._pool = pool
        self.first = self._worlds[0]
        self.num_envs = len(envs) if pool is None else len(pool)
        self.agents: Sequence[Hashable] = self.first.agents
        self.metadata = metadata_of(envs[0])
        self.render_mode = render_mode_of(envs[0])

        shape = self.num_envs, len(self.agents)
        self.terminated = np.zeros(shape, bool)
        self.truncated = np.zeros(shape, bool)
        self.playing = np.zeros(shape, bool)
        self.declared = np.zeros(shape, bool)
        self.successes: np.ndarray | None = None
        self._obs = np.full(shape, None, object)
        self._infos = np.full(shape, None, object)
        self._present = np.zeros(shape, bool)  # the agents that have an observation
        self._takes_text = any(
            isinstance(action_space, gym.spaces.Text) for _, action_space in self.first.spaces
        )

    def reset(
        self, worlds: np.ndarray, seed: int | None, options: Sequence[Info | None] = ()
    ) -> tuple[Tree, Tree]:
        """Reset the worlds in a mask, world ``i`` with ``seed + i``, and observe all worlds."""
        calls = {}
        for world in true_indices(worlds):
            world_seed = None if seed is None else seed + world
            world_options = options[world] if options else None
            calls[world] = world_seed, world_options or None
        self._store(calls, self.map("reset", calls))
        return self._obs, self._infos

    def step(self, actions: Tree, worlds: np.ndarray | None = None) -> tuple[Tree, ...]:
        """Step all worlds, or those in a mask. A world ends when none of its agents plays on.

        Returns:
            Observations and rewards ``[world, agent]``, terminated and truncated ``[world]``, and
            infos ``[world, agent]``. They cover all worlds, whether stepped or not.
        """
        if self._takes_text:
            actions, declared = _split_done(actions)
            self.declared = declared.astype(bool)
            if worlds is not None:
                self.declared &= worlds[:, None]
        rows = actions.tolist()
        stepping = range(self.num_envs) if worlds is None else true_indices(worlds)
        if self._pool is None:
            results = [self._worlds[world].step(rows[world]) for world in stepping]
        else:
            results = self._pool.map("step", {world: [rows[world]] for world in stepping})
        rewards, terminated, truncated = self._store(stepping, results)
        return self._obs, rewards, terminated, truncated, self._infos

    def scene(self, obs: Tree, info: Tree) -> Scene:
        """Return the latest observations and infos as the environments gave them."""
        return Scene(self._obs, self._infos, self._present.copy())

    def each(self, method: str, worlds: Iterable[int], /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method of ``World`` on some worlds with the same arguments. Return its results."""
        return self.map(method, dict.fromkeys(worlds, args), **kwargs)

    def map(self, method: str, calls: Calls, /, **keywords: Any) -> list[Any]:
        """Call a method of ``World`` on some worlds, each with its arguments."""
        if self._pool is not None:
            return self._pool.map(method, calls, **keywords)
        return [
            getattr(self._worlds[world], method)(*args, **keywords) for world, args in calls.items()
        ]

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
        for world in self._worlds:
            world.env.close()

    def _store(
        self, worlds: Iterable[int], results: Sequence[list[AgentStep]]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Keep what some worlds gave. Return all worlds' rewards, terminated and truncated."""
        # Earlier scenes keep the old arrays.
        self._obs = self._obs.copy()
        self._infos = self._infos.copy()
        rewards = np.zeros(self._obs.shape)
        worlds_terminated = np.zeros(self.num_envs, bool)
        worlds_truncated = np.zeros(self.num_envs, bool)

        for world, steps in zip(worlds, results, strict=True):
            is_over = True
            for agent, step in enumerate(steps):
                obs, info, success, reward, terminated, truncated, playing = step
                place = world, agent
                self._obs[place] = obs
                self._infos[place] = info
                self._present[place] = info is not None
                self.terminated[place] = terminated
                self.truncated[place] = truncated and not terminated
                self.playing[place] = playing
                rewards[place] = reward
                if success is not None and self.successes is None:
                    self.successes = np.full(rewards.shape, None, object)
                if self.successes is not None:
                    self.successes[place] = success
                if playing and not (terminated or truncated):
                    is_over = False
            if is_over:
                worlds_truncated[world] = self.truncated[world].any()
                worlds_terminated[world] = not worlds_truncated[world]
        return rewards, worlds_terminated, worlds_truncated


def _inner_layer(layer: object) -> object | None:
    """Return the environment that a Gymnasium or PettingZoo wrapper wraps, if it is a wrapper."""
    for name, value in vars(layer).items():
        if name in ("env", "aec_env"):
            return value if hasattr(value, "unwrapped") else None
    return None
