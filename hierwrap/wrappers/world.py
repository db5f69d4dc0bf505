"""One Gymnasium or PettingZoo environment, as lists with an entry for each agent."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import gymnasium as gym
from pettingzoo import ParallelEnv

from hierwrap.core.errors import InputError, quote
from hierwrap.wrappers.learnt_state import Layers, LearntState


class Transition(NamedTuple):
    """An absent agent has ``None`` as its info. ``successes`` has each ``is_success``, if any."""

    obs: list[Any]
    infos: list[dict[str, Any] | None]
    successes: list[Any]
    rewards: list[float]
    terminated: list[bool]
    truncated: list[bool]
    playing: list[bool]


class World:
    """Reaches the attributes of an environment through any wrappers round it."""

    agents: list[Hashable]
    spaces: list[tuple[gym.Space, gym.Space]]
    """Each agent's observation space and action space."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self._learning_layers = Layers(self.layers())

    def learnt_state(self) -> LearntState:
        return self._learning_layers.learnt()

    def restore_learnt_state(self, state: LearntState, frozen: bool) -> None:
        self._learning_layers.restore(state, frozen)

    def get_attr(self, name: str) -> Any:
        return getattr(self._owner(name), name)

    def has_attr(self, name: str) -> bool:
        return hasattr(self._owner(name), name)

    def set_attr(self, name: str, value: Any) -> None:
        setattr(self._owner(name), name, value)

    def set_render_mode(self, mode: str) -> None:
        for layer in self.layers():
            if "render_mode" in vars(layer) or layer is self.env.unwrapped:
                layer.render_mode = mode

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a method. As in Gymnasium's vector environments, another attribute is returned."""
        method = self.get_attr(name)
        return method(*args, **kwargs) if callable(method) else method

    def has_time_limit(self) -> bool:
        """Return whether Gymnasium's ``TimeLimit`` or PettingZoo's ``max_cycles`` ends episodes."""
        return self.is_wrapped(gym.wrappers.TimeLimit) or self.has_attr("max_cycles")

    def is_wrapped(self, wrapper: type) -> bool:
        return any(isinstance(layer, wrapper) for layer in self.layers())

    def layers(self) -> list[Any]:
        """Return the wrappers, outermost first, and last the environment."""
        layers = [self.env]
        while inner := [v for k, v in vars(layers[-1]).items() if k in ("env", "aec_env")]:
            if not hasattr(inner[0], "unwrapped"):
                break
            layers += inner[:1]
        return layers

    def _owner(self, name: str) -> Any:
        """Return the outermost layer that defines a name, or else the innermost."""
        layers = self.layers()
        return next((layer for layer in layers if name in dir(layer)), layers[-1])


class GymWorld(World):
    """A Gymnasium environment: a team of one."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.agents, self.spaces = ["agent"], [(env.observation_space, env.action_space)]

    def reset(self, seed: int | None, options: dict[str, Any] | None) -> Transition:
        obs, info = self.env.reset(seed=seed, options=options)
        return Transition([obs], [info], [None], [0.0], [False], [False], [True])

    def step(self, actions: list[Any]) -> Transition:
        obs, reward, terminated, truncated, info = self.env.step(actions[0])
        try:
            reward = float(reward)
        except TypeError:
            raise InputError(
                f"The reward {quote(reward)} is no number. If it has an entry for each agent, "
                "wrap hierwrap.as_team(env) in a ParallelSubgoalWrapper."
            ) from None
        success = info.get("is_success")
        return Transition([obs], [info], [success], [reward], [terminated], [truncated], [True])


class TeamWorld(World):
    """A PettingZoo parallel environment."""

    def __init__(self, env: ParallelEnv) -> None:
        super().__init__(env)
        self.agents = list(env.possible_agents)
        self.spaces = [(env.observation_space(a), env.action_space(a)) for a in self.agents]

    def reset(self, seed: int | None, options: dict[str, Any] | None) -> Transition:
        obs, infos = self.env.reset(seed=seed, **{"options": options} if options else {})
        return self._transition(obs, {}, {}, {}, infos)

    def step(self, actions: list[Any]) -> Transition:
        acting = self.env.agents
        own = {a: action for a, action in zip(self.agents, actions, strict=True) if a in acting}
        return self._transition(*self.env.step(own))

    def _transition(self, *parts: dict[Hashable, Any]) -> Transition:
        obs, rewards, terminated, truncated, infos = parts
        agents, playing = self.agents, self.env.agents
        return Transition(
            [obs.get(agent) for agent in agents],
            [infos.get(agent, {}) if agent in obs else None for agent in agents],
            [infos.get(agent, {}).get("is_success") for agent in agents],
            [rewards.get(agent, 0.0) for agent in agents],
            [terminated.get(agent, False) for agent in agents],
            [truncated.get(agent, False) for agent in agents],
            [agent in playing for agent in agents],
        )


def as_world(env: Any) -> GymWorld | TeamWorld:
    return TeamWorld(env) if hasattr(env, "possible_agents") else GymWorld(env)
