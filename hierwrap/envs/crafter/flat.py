"""Crafter as a Gymnasium environment, with the package's own dynamics, reward and horizon."""

from typing import Any

import gymnasium as gym
import numpy as np

import hierwrap
from hierwrap.envs.crafter import features
from hierwrap.envs.crafter.game import Game

_FRAME_SIDE = 288  # 32 pixels for each of the screen's 9 × 9 cells


class CrafterEnv(gym.Env):
    """Crafter, in which death terminates an episode and its 10,000th step truncates it.

    ``reset(seed=s)`` generates the world of ``crafter.Env(seed=s)``, and the same actions then give
    the same episode in any process. The two kinds of observation share their worlds, but their
    episodes part at nightfall, as the package draws the picture's noise from the world's generator.

    An info has ``achievements`` (how often each has happened in the episode), ``inventory`` (the
    amount of each vital and item), ``nearby`` (the sorted names of the kinds in view) and
    ``daylight`` (from 0 to 1).

    Args:
        observation: ``"symbolic"`` is a vector about the agent's own view, whose parts
            ``features.split`` describes. ``"pixels"`` is the package's picture, ``[64, 64, 3]``.
        render_mode: ``"rgb_array"`` draws the screen, which has no effect on the episode.

    >>> env = CrafterEnv()
    >>> env.observation_space.shape, env.game.action_names[5]
    ((367,), 'do')
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, observation: str = "symbolic", render_mode: str | None = None) -> None:
        if observation not in ("symbolic", "pixels"):
            raise hierwrap.HierwrapError(
                f"observation={observation!r} is unknown. Give 'symbolic' or 'pixels'."
            )
        if render_mode not in (None, "rgb_array"):
            raise hierwrap.HierwrapError(
                f"Crafter has no render_mode={render_mode!r}. Give 'rgb_array', or leave it out."
            )
        self.render_mode = render_mode
        self.game = Game(draws=observation == "pixels")
        self.action_space = gym.spaces.Discrete(len(self.game.action_names))
        if observation == "pixels":
            self.observation_space = gym.spaces.Box(0, 255, (64, 64, 3), np.uint8)
        else:
            self.observation_space = features.space()
        self._is_seeded = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Generate a world. Without a seed, it is the next world that the last seed gives."""
        super().reset(seed=seed)
        if seed is not None:
            self.game.restart_from(seed)
        elif not self._is_seeded:
            self.game.restart_from(int(self.np_random.integers(2**31)))
        self._is_seeded = True
        return self._observe(self.game.reset())

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Take one of the 17 actions, which ``game.action_names`` lists."""
        picture, reward, is_over, game_info = self.game.step(int(action))
        is_dead = game_info["discount"] == 0
        obs, info = self._observe(picture)
        return obs, reward, is_dead, bool(is_over) and not is_dead, info

    def render(self) -> Any:
        """Return the screen, ``[288, 288, 3]``, or ``None`` without a render mode."""
        return self.game.picture(_FRAME_SIDE) if self.render_mode == "rgb_array" else None

    def _observe(self, picture: np.ndarray | None) -> tuple[np.ndarray, dict[str, Any]]:
        """Return the observation and the info, given the picture if the game has drawn one."""
        view = self.game.view()
        info = {
            "achievements": dict(self.game.player.achievements),
            "inventory": dict(self.game.player.inventory),
            "nearby": features.kinds_in(view),
            "daylight": self.game.daylight,
        }
        if picture is None:
            return features.encode(self.game, view), info
        return np.ascontiguousarray(picture), info
