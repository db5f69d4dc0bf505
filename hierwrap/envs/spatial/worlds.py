"""The base class of the batched environments on a plane: VMAS's and StarCraft's."""

import abc
from typing import TYPE_CHECKING

import numpy as np
import torch

from hierwrap.core.arrays import Tree
from hierwrap.core.errors import InputError, check_choice, check_count
from hierwrap.core.subgoals import Subgoals
from hierwrap.envs.spatial.canvas import Canvas
from hierwrap.envs.spatial.survey import SpatialScene
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info, Worlds

if TYPE_CHECKING:
    from hierwrap.envs.spatial.pictures import PlaneTracker

_MAX_AGENTS_IN_BATCH = 2**20  # each takes 14 kB, mostly for TargetReward's records


class PlaneWorlds(Worlds):
    """``Worlds`` whose agents move on a plane, and are drawn from above without a display.

    ``Worlds`` are the flat environments of a batch, which step together.

    Args:
        num_envs: The number of worlds.
        n_agents: The number of agents in each world.
        device: The torch device of the observations and rewards.
        render_mode: ``"rgb_array"`` or ``None``.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    agent_radius: float

    def __init__(self, num_envs: int, n_agents: int, device: str, render_mode: str | None) -> None:
        check_count("num_envs × n_agents", num_envs * n_agents, most=_MAX_AGENTS_IN_BATCH)
        if render_mode is not None:
            check_choice("render_mode", render_mode, ["rgb_array"])
        self.num_envs = num_envs
        self.render_mode = render_mode
        try:
            # Making a tensor tries the device, and resolves "cuda" to "cuda:0".
            self.device = torch.zeros(1, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"The device {device!r} cannot be used here. Pass 'cpu'.") from error

    @abc.abstractmethod
    def scene(self, obs: Tree, info: Info) -> SpatialScene:
        """Return the positions of the agents and of their landmarks, such as their goals.

        The positions come from the worlds' current state, so ``draw`` passes empty arguments.
        """

    @abc.abstractmethod
    def backdrop(self, world: int) -> Canvas:
        """Return a picture of a world without its agents."""

    def draw(self, world: int, subgoals: Subgoals) -> np.ndarray:
        """Return an RGB frame of a world, with its agents and their subgoals."""
        canvas = self.backdrop(world)
        canvas.team(self.scene({}, {}), world, subgoals, self.agent_radius)
        return canvas.pixels()

    def tracker(self, batch: BatchedSubgoalWrapper) -> "PlaneTracker":
        """Return the recorder of an evaluation's pictures. It needs matplotlib."""
        from hierwrap.envs.spatial.pictures import PlaneTracker

        return PlaneTracker(batch)
