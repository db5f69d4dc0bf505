"""What an expert does after a random action is stored only if it is right."""

import pytest

from hierwrap.runs.text.datasets import build_dataset
from hierwrap.runs.text.episode_files import read_episodes
from tests.runs.text.quests import ID, INVALID, PATH, register  # noqa: F401

# ruff: noqa: F811
GOLD_PATHS = {
    "runs out": lambda obs, info: ("go", PATH[info["clock"]]),
    "repeats its end": lambda obs, info: ("go", PATH[min(info["clock"], 2)]),
    "starts again": lambda obs, info: ("go", PATH[info["clock"] % 3]),
}


def build(folder):
    build_dataset(folder, variations=30, noisy=2, env_id=ID)
    return list(read_episodes(folder / "episodes.jsonl"))


@pytest.mark.parametrize("expert", GOLD_PATHS.values(), ids=GOLD_PATHS)
def test_no_invalid_step_of_a_gold_path_is_stored_as_the_experts(register, expert, tmp_path):
    register(expert=expert, max_steps=12, max_score=3)
    with pytest.warns(UserWarning, match="did not recover"):
        episodes = build(tmp_path)
    seen = {step.observation for episode in episodes for step in episode.steps if step.expert}
    assert INVALID not in seen


def test_an_expert_that_recovers_loses_no_episode(register, tmp_path):
    register(max_steps=4, max_score=3)
    assert len(build(tmp_path)) == 30 * 4
