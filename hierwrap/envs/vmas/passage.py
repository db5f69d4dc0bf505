"""L2M2's passage task: a team crosses a wall through one gap, and gathers at a goal."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from vmas.simulator.core import Agent, Box, Landmark, Sphere, World
from vmas.simulator.scenario import BaseScenario

from hierwrap.envs.spatial.rules import GreedyRule
from hierwrap.envs.spatial.survey import SpatialScene, Survey
from hierwrap.envs.vmas.scatter import Scatter, place
from hierwrap.envs.vmas.worlds import VmasWorlds, positions_of

# These four are the sizes of VMAS's own passage.
AGENT_RADIUS = 0.03333
FORCE = 0.7
GAP_WIDTH = 0.103
WALL_THICKNESS = 0.2

SUCCESS_RADIUS = 0.1
"""For five agents. It grows with the square root of the team's size, to hold them all."""
WIN_REWARD = 1.0

_WALL_LENGTH = 2.2
_MOUTH = -WALL_THICKNESS / 2 - 1.5 * AGENT_RADIUS
_SOUTH, _AT_GAP, _NORTH = range(3)


class PassageScenario(BaseScenario):
    """Each agent is paid for the straight-line distance it gains on the goal, and for a win."""

    def __init__(self, n_agents: int, observe_gap: bool) -> None:
        super().__init__()
        self.n_agents, self.observe_gap = n_agents, observe_gap
        self.success_radius = SUCCESS_RADIUS * math.sqrt(max(n_agents, 5) / 5)

    def make_world(self, batch_dim: int, device: torch.device) -> World:
        world = World(batch_dim, device, x_semidim=1, y_semidim=1)
        for i in range(self.n_agents):
            world.add_agent(Agent(f"agent_{i}", shape=Sphere(AGENT_RADIUS), u_multiplier=FORCE))
        self.goal = Landmark("goal", collide=False, shape=Sphere(self.success_radius))
        self.mouth = Landmark("gap", collide=False)
        self.walls = [Landmark(side, shape=Box(_WALL_LENGTH, WALL_THICKNESS)) for side in "WE"]
        for landmark in (self.goal, self.mouth, *self.walls):
            world.add_landmark(landmark)
        return world

    def reset_world_at(self, env_index: int | None = None) -> None:
        worlds = np.arange(self.world.batch_dim) if env_index is None else np.array([env_index])
        self.lay_out(worlds, Scatter(torch.randint(2**32, worlds.shape).tolist()))

    def lay_out(self, worlds: np.ndarray, scatter: Scatter) -> None:
        edge = 1 - self.success_radius
        starts = scatter.points(self.n_agents, 2.5 * AGENT_RADIUS, (-0.95, 0.95), (-0.95, -0.2))
        goal = scatter.points(1, 0, (-edge, edge), (0.15 + self.success_radius, edge))
        mouth = scatter.points(1, 0, (-0.9, 0.9), (_MOUTH, _MOUTH))
        aside = (GAP_WIDTH + _WALL_LENGTH) / 2
        walls = mouth + np.array([(-aside, -_MOUTH), (aside, -_MOUTH)], np.float32)
        entities = [*self.world.agents, self.goal, self.mouth, *self.walls]
        place(entities, worlds, np.concatenate([starts, goal, mouth, walls], axis=1))

    def pre_step(self) -> None:
        self._before = self._distances()

    def post_step(self) -> None:
        self._rewards = self._before - self._distances() + WIN_REWARD * self.done()[:, None]

    def reward(self, agent: Agent) -> torch.Tensor:
        return self._rewards[:, self.world.agents.index(agent)]

    def observation(self, agent: Agent) -> torch.Tensor:
        """Return navigation's six features, and then the offset from the gap's southern mouth."""
        seen = [self.goal, self.mouth] if self.observe_gap else [self.goal]
        offsets = [agent.state.pos - landmark.state.pos for landmark in seen]
        return torch.cat([agent.state.pos, agent.state.vel, *offsets], dim=-1)

    def done(self) -> torch.Tensor:
        return (self._distances() < self.success_radius).all(dim=1)

    def _distances(self) -> torch.Tensor:
        positions = torch.stack([agent.state.pos for agent in self.world.agents], dim=1)
        return (positions - self.goal.state.pos[:, None]).norm(dim=-1)


@dataclass
class PassageScene(SpatialScene):
    regions: tuple[str, ...] = ("south of the wall", "at the gap", "north of the wall")

    def region_of(self, worlds: np.ndarray, agents: np.ndarray) -> np.ndarray:
        x, y = self.positions[worlds, agents].T
        in_line = np.abs(x - self.landmarks["gap"][worlds, agents, 0]) < GAP_WIDTH / 2
        at_gap = in_line & (y > _MOUTH - 2 * AGENT_RADIUS) & (y < WALL_THICKNESS / 2 + AGENT_RADIUS)
        return np.where(at_gap, _AT_GAP, np.where(y < 0, _SOUTH, _NORTH))


class PassageWorlds(VmasWorlds):
    """Shows the planner the gap, and which side of the wall each agent is on."""

    scene_type = PassageScene

    def landmarks(self) -> dict[str, np.ndarray]:
        gap = positions_of([self.simulator.scenario.mouth] * len(self.agents))
        return super().landmarks() | {"gap": gap}


class PassageRule(GreedyRule):
    """Heads for the gap, then north through it, then for the goal."""

    def aims(self, survey: Survey) -> np.ndarray:
        goal, gap = survey.landmarks[:, 0], survey.landmarks[:, 1]
        beyond = survey.positions + np.array([0, survey.scene.stride])
        return np.choose(survey.regions[:, None], [gap, beyond, goal])
