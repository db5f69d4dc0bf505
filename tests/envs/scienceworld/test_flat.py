import gymnasium as gym
import pytest
from scienceworld import ScienceWorldEnv

from hierwrap.core.errors import InputError
from hierwrap.envs.scienceworld import ScienceWorld
from hierwrap.envs.scienceworld.tasks import TASKS
from hierwrap.envs.text.task import SPLITS

PLANT = {"task": "find-plant", "variation": 1}  # It starts in the art studio.


@pytest.fixture
def stock(monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1")
    env = ScienceWorldEnv()
    yield env
    env.close()


def replay(env, options, actions):
    obs, _ = env.reset(options=options)
    steps = map(env.step, actions)
    return [obs, *((obs, reward, info["look"], info["score"]) for obs, reward, *_, info in steps)]


def test_every_task_loads_with_its_own_description(world):
    firsts = [world.reset(options={"task": task, "variation": 0})[0] for task in TASKS]
    assert len(firsts) == 30
    assert all(obs in world.observation_space for obs in firsts)
    assert all(obs["task"].startswith("Your task is to") for obs in firsts)


def test_a_gold_path_terminates_with_success_and_returns_the_score(world):
    actions = world.gold_path(**PLANT)
    total = 0.0
    world.reset(options=PLANT)
    for action in actions:
        _, reward, terminated, truncated, info = world.step(action)
        total += reward
    assert (terminated, truncated, info["is_success"], info["score"]) == (True, False, True, 100)
    assert total == pytest.approx(1.0)
    with pytest.raises(gym.error.ResetNeeded):
        world.step("wait1")


def test_worlds_scores_and_splits_are_the_stock_wrappers(world, stock):
    # The second task's family draws random numbers after those of six others.
    for task, variation in [("find-plant", 1), ("use-thermometer", 7)]:
        actions = world.gold_path(task, variation)
        obs, _ = world.reset(options={"task": task, "variation": variation})
        stock.load(task, variation)
        assert obs["task"] in stock.get_task_description()
        for action in actions:
            stock.server.step(action)
            _, _, terminated, _, info = world.step(action)
            assert info["score"] == round(100 * stock.server.getScore())
            assert sorted(info["look"]) == sorted(stock.look())  # Only the order differs.
            if terminated:
                break
        assert info["score"] == 100
        for split in SPLITS:
            assert (
                list(world.variations(task, split)) == getattr(stock, f"get_variations_{split}")()
            )


def test_another_jvm_repeats_an_episode_with_heat_and_numbered_choices(world):
    options = {"task": "boil", "variation": 0}
    actions = [*world.gold_path(**options)[:16], "open door", "1", "wait", "look around"]
    first = replay(world, options, actions)
    assert "Ambiguous request" in first[-4][0]["observation"]
    with ScienceWorld() as other:
        assert replay(other, options, actions) == first


def test_a_numbered_choice_acts_on_the_thing_that_it_names(world):
    for number in range(3):
        world.reset(options=PLANT)
        choices = world.step("look at paint")[4]["memory"].choices
        seen = world.step(str(number))[0]["observation"]
        assert len(choices) == 3
        assert choices[number].startswith(f"look at {seen} (")


def test_listing_valid_actions_changes_nothing(world):
    actions = ["open door to hallway", "go to hallway", "wait"]
    plain = replay(world, PLANT, actions)
    world.reset(options=PLANT)
    for action, expected in zip(actions, plain[1:], strict=True):
        assert len(world.valid_actions()) > 50
        assert world.step(action)[0] == expected[0]
    assert "go to art studio" in world.valid_actions()


def test_one_jvm_serves_every_reset_and_a_seed_decides_the_draw(world):
    pid = world.simulator.jvm.pid
    drawn = [world.reset(seed=seed)[1] for seed in (0, 1, 2, 0)]
    jobs = [(info["task_name"], info["variation"]) for info in drawn]
    assert jobs[0] == jobs[3]
    assert len(set(jobs)) == 3
    assert all(variation in world.variations(task, "train") for task, variation in jobs)
    assert world.simulator.jvm.pid == pid


def test_simplifications_and_the_limit_on_moves(world, monkeypatch):
    monkeypatch.setattr(world, "simplifications", "easy")
    monkeypatch.setattr(world, "max_moves", 5)
    world.reset(options=PLANT)
    assert world.step("teleport to foundry")[2:4] == (False, False)
    assert "called the foundry" in world.render()
    assert world.step("wait")[2:4] == (False, True)


@pytest.mark.parametrize("action", ["", "help", "task", "aller à la cuisine\n\0", "\ud800", "7"])
def test_any_string_is_answered(world, action):
    world.reset(options=PLANT)
    obs, reward, terminated, *_ = world.step(action)
    assert obs["observation"]
    assert (reward, terminated) == (0, False)


@pytest.mark.parametrize("action", [3, None, "x" * 501])
def test_other_actions_are_refused_and_the_episode_goes_on(world, action):
    world.reset(options=PLANT)
    with pytest.raises(InputError, match="string of at most 500"):
        world.step(action)
    assert world.step("open door to hallway")[0]["observation"] == "The door is now open."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({**PLANT, "variation": 225}, "not in the train split.*test 225 to 299"),
        ({**PLANT, "variation": "1"}, "whole number"),
        ({"varation": 1}, "Did you mean 'variation'"),
        ({"task": "all"}, "Name one task"),
    ],
)
def test_bad_reset_options(world, options, message):
    with pytest.raises(InputError, match=message):
        world.reset(options=options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": "find-plnt"}, "Did you mean 'find-plant'"),
        ({"task": 3}, "a name or a list"),
        ({"split": "valid"}, "train, dev, test"),
        ({"simplifications": "opendoor"}, "Did you mean 'openDoors'"),
        ({"task": "2-3", "simplifications": "easy,openDoors"}, "Give it alone"),
        ({"task": "power-component", "simplifications": "noElectricalAction"}, "needs wiring"),
        ({"timeout": 0}, "positive"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        ScienceWorld(**arguments)
