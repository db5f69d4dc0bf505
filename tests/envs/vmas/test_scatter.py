"""The batched reset against VMAS's reset, which takes a world at a time."""

import numpy as np
import pytest
import torch
from vmas.simulator.core import Landmark, World
from vmas.simulator.utils import ScenarioUtils

import hierwrap
from hierwrap.envs.vmas.scatter import HasBatchedLayout, Scatter


def test_points_are_those_that_vmas_draws_even_in_a_crowd():
    world = World(1, "cpu")
    area = (0.3, (-1, 1), (0.2, 0.9))
    for index in range(12):
        world.add_landmark(Landmark(str(index)))
    scatter = Scatter(range(6))
    ours = np.concatenate([scatter.points(10, *area), scatter.points(2, *area)], axis=1)
    for seed, points in enumerate(ours):
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            for group in (world.landmarks[:10], world.landmarks[10:]):
                ScenarioUtils.spawn_entities_randomly(group, world, 0, *area)
        theirs = torch.cat([landmark.state.pos for landmark in world.landmarks])
        np.testing.assert_allclose(points, theirs, atol=1e-6)


@pytest.mark.parametrize("n_agents", [1, 4, 20])
def test_navigation_plays_the_episodes_of_the_stock_scenario(n_agents):
    arguments = {"planner": "none", "n_agents": n_agents, "max_steps": 4}
    quick = hierwrap.batched_env("HierNavigation-v0", 3, **arguments)
    stock = hierwrap.batched_env(
        "HierNavigation-v0", 3, scenario_arguments={"collisions": False}, **arguments
    )
    assert isinstance(quick.env.simulator.scenario, HasBatchedLayout)
    assert not isinstance(stock.env.simulator.scenario, HasBatchedLayout)
    for env in (quick, stock):
        env.reset(seed=5)
        env.step(np.full((3, n_agents), 4))
        env.reset(options={"reset_mask": np.array([False, True, False])})
    for actions in np.random.default_rng(0).integers(9, size=(9, 3, n_agents)):
        torch.testing.assert_close(quick.step(actions)[:4], stock.step(actions)[:4])
