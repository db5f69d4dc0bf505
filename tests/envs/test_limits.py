"""Sizes are refused before anything is allocated. None here would harm if it were not."""

import pytest

import hierwrap
from hierwrap.envs.spatial import worlds


@pytest.mark.parametrize("env_id", ["HierNavigation-v0", "HierPassage-v0", "HierTerrain-v0"])
def test_a_batch_has_a_limit_on_its_agents(env_id, monkeypatch):
    monkeypatch.setattr(worlds, "_MAX_AGENTS_IN_BATCH", 11)
    with pytest.raises(hierwrap.HierwrapError, match="n_agents is 12, but the limit is 11"):
        hierwrap.batched_env(env_id, 4, planner="none", n_agents=3)


def test_a_stock_scenario_has_a_limit_on_its_entities():
    many = {"scenario": "dispersion", "scenario_arguments": {"n_food": 1001}}
    with pytest.raises(hierwrap.HierwrapError, match="n_food is 1001, but the limit is 1000"):
        hierwrap.batched_env("HierNavigation-v0", planner="none", **many)


@pytest.mark.parametrize("env_id", ["HierSMAC-v0", "HierMOSMAC-v0"])
def test_the_number_of_games_has_a_limit(env_id):
    with pytest.raises(hierwrap.HierwrapError, match="limit is 256"):
        hierwrap.batched_env(env_id, 257, planner="none")
