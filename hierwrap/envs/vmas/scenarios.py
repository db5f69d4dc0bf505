"""The two tasks of L2M2 (Geng et al., 2025), as scenarios of the simulator VMAS.

In navigation, a team gathers at one shared goal. In passage, it must first cross a wall through
one gap, so the planner is also told where the gap is and which side of the wall an agent is on.

*Stock* means as it comes with VMAS. A *landmark* is any entity that is not an agent.

``lay_out`` is hierwrap's hook, and not VMAS's. It lays out many worlds in one call, from a
``Scatter``, which draws each world's random points from that world's own seed.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from vmas.scenarios.navigation import Scenario as NavigationScenario
from vmas.simulator.core import Agent, Box, Landmark, Sphere, World
from vmas.simulator.scenario import BaseScenario

from hierwrap.envs.spatial.rules import GreedyRule
from hierwrap.envs.spatial.survey import SpatialScene, Survey
from hierwrap.envs.vmas.scatter import Scatter, place
from hierwrap.envs.vmas.worlds import VmasWorlds, positions_of

# These four are the sizes of VMAS's stock passage scenario.
AGENT_RADIUS = 0.03333
FORCE = 0.7
GAP_WIDTH = 0.103
WALL_THICKNESS = 0.2

SUCCESS_RADIUS = 0.1
"""For five agents. It grows with the square root of the team's size, to hold them all."""
WIN_REWARD = 1.0

_WALL_LENGTH = 2.2
_ENTRANCE_Y = -WALL_THICKNESS / 2 - 1.5 * AGENT_RADIUS
"""The wall runs along y = 0. The landmark "gap" is at this y, just south of the opening."""
_SOUTH, _AT_GAP, _NORTH = range(3)


class SharedGoalScenario(NavigationScenario):
    """Plays the episodes of VMAS's stock navigation, but faster.

    It must be made with one goal for all agents, and without collisions.
    """

    def make_world(self, batch_dim: int, device: torch.device, **arguments: object) -> World:
        world = super().make_world(batch_dim, device, **arguments)
        # Nothing here collides, and VMAS would still try every pair of entities, twice a step.
        world._apply_vectorized_enviornment_force = _skip_contacts
        for agent in world.agents:
            agent._rotatable = False  # no torque acts, so rotation only costs time
        return world

    def info(self, agent: Agent) -> dict[str, torch.Tensor]:
        return {}

    def lay_out(self, worlds: np.ndarray, scatter: Scatter) -> None:
        """Place the agents and their one goal at random, in the worlds with these indices."""
        agents = self.world.agents
        points = scatter.points(
            count=len(agents) + 1,
            spacing=self.min_distance_between_entities,
            x=(-self.world_spawning_x, self.world_spawning_x),
            y=(-self.world_spawning_y, self.world_spawning_y),
        )
        starts = points[:, :-1]
        goals = points[:, -1:].repeat(len(agents), axis=1)
        place(agents, worlds, starts)
        place([agent.goal for agent in agents], worlds, goals)

        # The stock reward is the change in this potential, so a new layout needs a new one.
        for agent in agents:
            distances = (agent.state.pos - agent.goal.state.pos).norm(dim=1)
            agent.pos_shaping[worlds] = self.pos_shaping_factor * distances[worlds]


def _skip_contacts() -> None:
    pass


class PassageScenario(BaseScenario):
    """A team starts south of a wall, and wins when all its agents are at a goal to the north.

    An agent's reward is the decrease in its straight-line distance to the goal, plus 1 for a win.

    Args:
        n_agents: The size of the team.
        observe_gap: Whether an observation ends with the offset from the gap.
    """

    def __init__(self, n_agents: int, observe_gap: bool) -> None:
        super().__init__()
        self.n_agents = n_agents
        self.observe_gap = observe_gap
        self.success_radius = SUCCESS_RADIUS * math.sqrt(max(n_agents, 5) / 5)

    def make_world(self, batch_dim: int, device: torch.device) -> World:
        world = World(batch_dim, device, x_semidim=1, y_semidim=1)
        for index in range(self.n_agents):
            world.add_agent(Agent(f"agent_{index}", shape=Sphere(AGENT_RADIUS), u_multiplier=FORCE))
        self.goal = Landmark("goal", collide=False, shape=Sphere(self.success_radius))
        self.gap = Landmark("gap", collide=False)
        self.walls = [Landmark(side, shape=Box(_WALL_LENGTH, WALL_THICKNESS)) for side in "WE"]
        for landmark in (self.goal, self.gap, *self.walls):
            world.add_landmark(landmark)
        return world

    def reset_world_at(self, env_index: int | None = None) -> None:
        worlds = np.arange(self.world.batch_dim) if env_index is None else np.array([env_index])
        seeds = torch.randint(2**32, worlds.shape).tolist()
        self.lay_out(worlds, Scatter(seeds))

    def lay_out(self, worlds: np.ndarray, scatter: Scatter) -> None:
        """Place the agents, the goal and the gap at random, in the worlds with these indices."""
        # The arena runs from -1 to 1. The agents start apart, south of the wall. The goal's whole
        # disc lies inside the arena, and north of the wall.
        edge = 1 - self.success_radius
        starts = scatter.points(
            count=self.n_agents, spacing=2.5 * AGENT_RADIUS, x=(-0.95, 0.95), y=(-0.95, -0.2)
        )
        goal = scatter.points(
            count=1, spacing=0, x=(-edge, edge), y=(0.15 + self.success_radius, edge)
        )
        gap = scatter.points(count=1, spacing=0, x=(-0.9, 0.9), y=(_ENTRANCE_Y, _ENTRANCE_Y))

        # The two halves of the wall lie on y = 0, west and east of the gap.
        sideways = (GAP_WIDTH + _WALL_LENGTH) / 2
        walls = gap + np.array([(-sideways, -_ENTRANCE_Y), (sideways, -_ENTRANCE_Y)], np.float32)

        entities = [*self.world.agents, self.goal, self.gap, *self.walls]
        place(entities, worlds, np.concatenate([starts, goal, gap, walls], axis=1))

    def pre_step(self) -> None:
        self._distances_before = self._distances_to_goal()

    def post_step(self) -> None:
        progress = self._distances_before - self._distances_to_goal()
        self._rewards = progress + WIN_REWARD * self.done()[:, None]

    def reward(self, agent: Agent) -> torch.Tensor:
        return self._rewards[:, self.world.agents.index(agent)]

    def observation(self, agent: Agent) -> torch.Tensor:
        """Return ``[worlds, 6 or 8]``: position, velocity, and offsets from the goal and gap."""
        parts = [agent.state.pos, agent.state.vel, agent.state.pos - self.goal.state.pos]
        if self.observe_gap:
            parts.append(agent.state.pos - self.gap.state.pos)
        return torch.cat(parts, dim=-1)

    def done(self) -> torch.Tensor:
        return (self._distances_to_goal() < self.success_radius).all(dim=1)

    def _distances_to_goal(self) -> torch.Tensor:
        """Return ``[worlds, agents]``: each agent's straight-line distance to the goal."""
        positions = torch.stack([agent.state.pos for agent in self.world.agents], dim=1)
        return (positions - self.goal.state.pos[:, None]).norm(dim=-1)


@dataclass
class PassageScene(SpatialScene):
    """A scene with three regions, so that a prompt says which side of the wall an agent is on."""

    regions: tuple[str, ...] = ("south of the wall", "at the gap", "north of the wall")

    def region_of(self, worlds: np.ndarray, agents: np.ndarray) -> np.ndarray:
        x, y = self.positions[worlds, agents].T
        gap_x = self.landmarks["gap"][worlds, agents, 0]
        in_line_with_gap = np.abs(x - gap_x) < GAP_WIDTH / 2
        near_wall = (y > _ENTRANCE_Y - 2 * AGENT_RADIUS) & (y < WALL_THICKNESS / 2 + AGENT_RADIUS)
        side = np.where(y < 0, _SOUTH, _NORTH)
        return np.where(in_line_with_gap & near_wall, _AT_GAP, side)


class PassageWorlds(VmasWorlds):
    """The worlds of a ``PassageScenario``, whose landmarks are the goal and the gap."""

    scene_type = PassageScene

    def landmarks(self) -> dict[str, np.ndarray]:
        landmarks = super().landmarks()
        landmarks["gap"] = positions_of([self.simulator.scenario.gap for _ in self.agents])
        return landmarks


class PassageRule(GreedyRule):
    """Heads for the gap, then north through it, and then for the goal."""

    def destinations(self, survey: Survey) -> np.ndarray:
        """Return ``[n, 2]``: the point that each surveyed agent should head for."""
        gaps = survey.landmarks[:, 1]  # The goal is landmark 0.
        due_north = survey.positions + np.array([0, survey.scene.stride])
        by_region = [gaps, due_north, survey.goals]  # in the order _SOUTH, _AT_GAP, _NORTH
        return np.choose(survey.regions[:, None], by_region)
