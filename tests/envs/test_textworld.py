"""HierTextWorldExpress-v0, against the package's own environment."""

import gymnasium as gym
import pytest
from textworld_express import TextWorldExpressEnv
from textworld_express.constants import GAME_NAMES

import hierwrap
from hierwrap.core.errors import InputError
from hierwrap.envs.textworld.games import FOLDS, GAMES

ID = "HierTextWorldExpress-v0"


@pytest.fixture(scope="module")
def original():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", "-Xmx300m -XX:TieredStopAtLevel=1")
        return TextWorldExpressEnv()


def test_its_games_and_folds_are_those_of_the_package(original):
    assert sorted(GAMES) == sorted(GAME_NAMES)
    original.load("twc", "")
    assert original.getValidSeedsTest() == list(FOLDS["test"])
    assert original.getValidSeedsDev() == list(FOLDS["dev"])


@pytest.mark.parametrize("game", GAMES)
def test_the_gold_path_wins_with_the_packages_own_texts(game, original):
    expected, _ = original.reset(seed=10_001, gameFold="dev", gameName=game, gameParams="")
    env = gym.make(ID, task=game, planner="none", max_steps=500)
    obs, info = env.reset(seed=10_001)
    assert obs["observation"] == expected
    for action in info["gold_path"]:
        obs, _, terminated, _, info = env.step(action)
        expected, _, is_over, original_info = original.step(action)
        assert (obs["observation"], terminated) == (expected, is_over)
        assert info["valid_actions"] == sorted(original_info["validActions"])
    assert info["is_success"]


def test_a_parameter_that_the_game_lacks_is_refused():
    with pytest.raises(InputError, match="numRooms"):
        gym.make(ID, task="coin", params="numRooms=2", planner="none")


@pytest.mark.parametrize("preset", ["twc", "cooking"])
def test_a_shipped_agent_wins_a_dev_game(preset):
    result = hierwrap.evaluate(preset, split="dev", episodes=1)
    assert (result["score"], result["fallback_rate"]) == (100, 0)
