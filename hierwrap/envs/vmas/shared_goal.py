"""L2M2's navigation task: VMAS's own scenario, with one shared goal and no collisions."""

from typing import Any

import numpy as np
import torch
from vmas.scenarios.navigation import Scenario

from hierwrap.envs.vmas.scatter import Scatter, place


class SharedGoalScenario(Scenario):
    """Gives the stock scenario's episodes, with less work. Its agents must share their goal."""

    def make_world(self, batch_dim: int, device: torch.device, **arguments: Any) -> Any:
        world = super().make_world(batch_dim, device, **arguments)
        # Nothing here collides, and VMAS would still try every pair of entities, twice a step.
        world._apply_vectorized_enviornment_force = _no_contacts
        for agent in world.agents:
            agent._rotatable = False  # no torque acts, so turning only costs time
        return world

    def info(self, agent: Any) -> dict[str, torch.Tensor]:
        return {}

    def lay_out(self, worlds: np.ndarray, scatter: Scatter) -> None:
        agents = self.world.agents
        x, y = ((-reach, reach) for reach in (self.world_spawning_x, self.world_spawning_y))
        points = scatter.points(len(agents) + 1, self.min_distance_between_entities, x, y)
        place(agents, worlds, points[:, :-1])
        place([agent.goal for agent in agents], worlds, points[:, -1:].repeat(len(agents), axis=1))
        for agent in agents:
            distances = (agent.state.pos - agent.goal.state.pos).norm(dim=1)
            agent.pos_shaping[worlds] = self.pos_shaping_factor * distances[worlds]


def _no_contacts() -> None:
    pass
