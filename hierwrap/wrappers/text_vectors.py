"""Encodes text observations as vectors, for executors that read no language."""

from typing import Any

import gymnasium as gym

from hierwrap.core.encoders import Encoder, make_encoder, vector_space
from hierwrap.core.errors import InputError


class TextToVector(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Replaces a text observation, or every text in a Dict observation, with its vector.

    >>> env = gym.wrappers.TransformObservation(gym.make("FrozenLake-v1"), str, gym.spaces.Text(2))
    >>> TextToVector(env, "hash:16").reset(seed=0)[0].shape
    (16,)
    """

    def __init__(self, env: gym.Env, encoder: str | Encoder = "hash") -> None:
        gym.utils.RecordConstructorArgs.__init__(self, encoder=encoder, _disable_deepcopy=True)
        super().__init__(env)
        self.encoder = make_encoder(encoder)
        space = env.observation_space
        parts = dict(space.spaces) if isinstance(space, gym.spaces.Dict) else {}
        self._keys = [key for key, part in parts.items() if isinstance(part, gym.spaces.Text)]
        if isinstance(space, gym.spaces.Text):
            self.observation_space = vector_space(self.encoder)
        elif self._keys:
            vectors = {key: vector_space(self.encoder) for key in self._keys}
            self.observation_space = gym.spaces.Dict(parts | vectors)
        else:
            raise InputError(f"TextToVector found no Text in the observation space {space}.")

    def observation(self, observation: Any) -> Any:
        if not self._keys:
            return self.encoder([observation])[0]
        vectors = self.encoder([observation[key] for key in self._keys])
        return {**observation, **dict(zip(self._keys, vectors, strict=True))}
