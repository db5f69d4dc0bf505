"""One Gymnasium environment's observations, in the layout that Tianshou's policies read."""

from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core import trees
from hierwrap.core.errors import InputError, quote
from hierwrap.wrappers.features import flatten
from hierwrap.wrappers.unwrapped import Unwrapped


class TianshouObservation(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Lets Tianshou's built-in networks and DQN read a subgoal wrapper, and obey its action mask.

    With Discrete actions, an observation is ``{"obs": vector, "mask": allowed actions}``. With
    other actions it is the vector alone. The vector joins all entries of the observation but the
    mask. Discrete entries become one-hot, and text becomes a hash of its tokens.

    Args:
        env: A ``SubgoalWrapper`` or a single-agent id from ``gym.make``, under any wrappers.

    >>> import hierwrap
    >>> env = TianshouObservation(hierwrap.SubgoalWrapper(gym.make("Taxi-v4"), "none"))
    >>> obs, info = env.reset(seed=0)
    >>> obs["obs"].shape, obs["mask"]
    ((564,), array([1, 1, 0, 0, 0, 0], dtype=int8))
    """

    def __init__(self, env: gym.Env) -> None:
        if not (isinstance(env, gym.Env) and env.has_wrapper_attr("action_masks")):
            raise InputError(
                f"TianshouObservation takes a single agent's subgoal wrapper, not {quote(env)}. "
                "For a team or a batch, use hierwrap.to_tianshou."
            )
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        size = len(self._vector(trees.blank(env.observation_space)))
        vector_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)
        if isinstance(env.action_space, gym.spaces.Discrete):
            mask_space = gym.spaces.MultiBinary(int(env.action_space.n))
            self.observation_space = gym.spaces.Dict(obs=vector_space, mask=mask_space)
        else:
            self.observation_space = vector_space
        # Tianshou's DummyVectorEnv reads the spaces from ``unwrapped``, so it must show these.
        self._unwrapped = Unwrapped(self, env.unwrapped)

    @property
    def unwrapped(self) -> gym.Env:
        return self._unwrapped

    def observation(self, observation: Any) -> Any:
        vector = self._vector(observation)
        if not isinstance(self.action_space, gym.spaces.Discrete):
            return vector
        mask = self.env.get_wrapper_attr("action_masks")()
        return {"obs": vector, "mask": np.asarray(mask, np.int8)}

    def _vector(self, observation: Any) -> np.ndarray:
        """Return one observation as ``[features]``."""
        space = self.env.observation_space
        batch_of_one = trees.stack(space, [observation], shape=(1,))
        return flatten(space, batch_of_one)[0]
