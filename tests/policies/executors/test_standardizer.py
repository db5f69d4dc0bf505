"""The running statistics by which an executor's inputs are centred and scaled."""

import gymnasium as gym
import torch

import hierwrap
from hierwrap.policies.executors.networks import Standardizer
from hierwrap.wrappers.features import FeatureSpace, Image


def test_batches_of_any_size_give_the_statistics_of_all_their_rows():
    torch.manual_seed(0)
    rows = 1000 + 3 * torch.randn(100, 2)
    standardizer = Standardizer(FeatureSpace(2))
    for batch in rows.split([1, 60, 39]):
        standardizer.track(batch)
    assert torch.allclose(standardizer.mean, rows.mean(dim=0))
    assert torch.allclose(standardizer.variance, rows.var(dim=0, correction=0), rtol=1e-3)


def test_an_image_passes_through():
    space = FeatureSpace(13, images=[Image(1, gym.spaces.Box(0, 255, (2, 2, 3)))])
    standardizer = Standardizer(space)
    features = torch.full((1, 13), 200.0)
    standardizer.track(features)
    assert standardizer(features).tolist() == [[0] + [200] * 12]


def test_ppos_statistics_are_stored_with_its_weights(tmp_path):
    keys = {"executor": "mappo", "steps": 32, "worlds": 2, "episodes": 1, "dev_episodes": 1}
    hierwrap.train("navigation", tmp_path, standardize=True, pictures=False, **keys)
    standardizer = hierwrap.load(tmp_path).executor.network.standardizer
    assert standardizer.count == 32 * 4  # steps × agents
