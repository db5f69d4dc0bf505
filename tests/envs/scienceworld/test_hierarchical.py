import copy

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

from hierwrap.core.errors import InputError
from tests.fakes import Script

ID = "HierScienceWorld-v0"
PLANT = {"task": "find-plant", "variation": 1}  # It starts in the art studio.
TO_KITCHEN = ["open door to hallway", "go to hallway", "open door to kitchen"]


@pytest.fixture
def start(world):
    """Start a registered environment on the shared JVM."""

    def start(planner, options=PLANT, **arguments):
        env = gym.make(ID, planner=planner, **arguments)
        env.unwrapped._simulator = world.simulator
        return env, *env.reset(seed=0, options=options)

    return start


def infos(env, actions):
    return [env.step(action)[4] for action in actions]


@pytest.mark.parametrize("arguments", [{}, {"encoder": "hash:16", "actions": "discrete"}])
def test_gymnasiums_checker_passes(start, arguments):
    env, *_ = start("rule", **arguments)
    assert not env.spec.nondeterministic
    with pytest.warns(UserWarning, match="different from the unwrapped"):
        check_env(env, skip_render_check=bool(arguments))


@pytest.mark.parametrize("action", ["go kitchen", "go to kitchen"])
def test_either_wording_reaches_the_kitchen(start, action):
    env, obs, _ = start(Script("Navigate to the kitchen.", "take orange"), subgoal_weight=0.5)
    assert obs["subgoal"] == "go to kitchen"
    assert obs in env.observation_space
    assert not any(info["subgoal_reached"] for info in infos(env, TO_KITCHEN))
    obs, reward, _, _, info = env.step(action)
    assert (info["subgoal_reached"], info["subgoal_reward"]) == (True, 0.5)
    assert reward == info["env_reward"] + 0.5
    assert obs["subgoal"] == "take orange"
    assert obs in env.observation_space


@pytest.mark.parametrize(
    ("room", "subgoal", "actions"),
    [
        ("kitchen", "Take the thermometer.", ["pick up lighter", "pick up thermometer"]),
        ("kitchen", "put lighter in sink", ["move lighter to table", "move lighter to sink"]),
        ("kitchen", "turn on the stove", ["activate sink", "activate stove"]),
        ("kitchen", "measure soap", ["use thermometer on lighter", "use thermometer on soap"]),
        ("kitchen", "read recipe", ["look at stove", "read recipe"]),
        ("kitchen", "focus on thermometer", ["look at thermometer", "focus on thermometer"]),
        (
            "workshop",
            "connect battery to switch",
            [
                "connect battery cathode to table terminal 1",
                "connect battery anode to switch cathode",
            ],
        ),
    ],
)
def test_each_kind_of_subgoal_is_rewarded_when_reached_and_not_before(
    start, room, subgoal, actions
):
    options = {"task": "chemistry-mix" if "read" in subgoal else "use-thermometer", "variation": 0}
    env, *_ = start(Script(subgoal), options, simplifications="teleportAction")
    played = infos(env, [f"teleport to {room}", *actions])
    assert [info["subgoal_reward"] for info in played] == [0, 0, 1], played[-1][
        "memory"
    ].observation


def test_a_wrong_focus_terminates_without_success_or_subgoal_reward(start):
    env, *_ = start(Script("focus on table"))
    _, reward, terminated, truncated, info = env.step("focus on table")
    assert (reward, terminated, truncated) == (-1, True, False)
    assert (info["is_success"], info["subgoal_reached"], info["subgoal_reward"]) == (
        False,
        False,
        0,
    )


def test_declaring_done_moves_the_plan_on_and_earns_nothing(start):
    model = Script("find something green; admire it", "go to kitchen", "go to kitchen")
    env, obs, _ = start(model, queue=True)
    assert obs["subgoal"] == "find something green"
    played = infos(env, ["look around [done]"] * 3)
    assert [info["subgoal"] for info in played] == ["admire it", "go to kitchen", "go to kitchen"]
    assert not any(info["subgoal_reward"] or info["subgoal_reached"] for info in played)
    assert played[0]["memory"].action == "look around"


def test_walking_back_and_forth_is_rewarded_once(start):
    env, *_ = start(Script("go to hallway", "go to art studio"))
    played = infos(env, ["open door to hallway", *["go to hallway", "go to art studio"] * 3])
    assert [info["subgoal_reward"] for info in played] == [0, 1, 1, 0, 0, 0, 0]


def test_a_loop_brings_a_new_plan_that_knows_what_failed(start):
    model = Script("go to foundry", "go to hallway")
    env, *_ = start(model)
    played = infos(env, ["go to foundry"] * 3)
    assert [info["subgoal_changed"] for info in played] == [False, False, True]
    assert "go to foundry" in model.prompts[1]
    assert "go to foundry" not in model.prompts[0]


@pytest.mark.parametrize(("prompt", "limit"), [("short", 800), ("full", 3000)])
def test_prompts_hold_only_what_was_seen_and_stay_bounded(start, prompt, limit):
    model = Script("find a plant")
    env, *_ = start(model, prompt=prompt, replan_every=1, max_steps=None)
    infos(env, TO_KITCHEN)
    # These lie in rooms that were not entered. The gold path names the last two.
    assert not any(
        word in "".join(model.prompts) for word in ("thermometer", "flower pot", "adult")
    )
    infos(env, ["go to kitchen", "pick up thermometer"])
    assert "thermometer" in model.prompts[-1]
    infos(env, ["pick up soap", "drop soap"] * 33)
    late = len(model.prompts[-1])
    infos(env, ["pick up soap", "drop soap"] * 5)
    assert len(model.prompts[-1]) == late < limit


def test_the_horizon_truncates(start):
    env, obs, info = start("none", max_steps=3)
    assert (obs["subgoal"], info["subgoal_source"]) == ("", "none")
    endings = [env.step("wait1")[2:4] for _ in range(3)]
    assert endings == [(False, False), (False, False), (False, True)]


def test_an_ambiguous_action_offers_its_numbers(start):
    env, obs, info = start("none", actions="discrete")
    obs, *_, info = env.step(info["actions"].index("pick up wood cup"))
    assert "Ambiguous request" in obs["observation"]
    assert "\n2:\t" in obs["observation"]
    assert [action for action in info["actions"] if action] == ["0", "1", "2"]
    assert obs["action_mask"].nonzero()[0].tolist() == [0, 1, 2]
    assert "wood cup" in env.step(2)[4]["inventory"]


def test_reading_the_spec_copies_no_model():
    model = Script("go to kitchen")
    env = gym.make(ID, planner=model)
    assert env.spec.kwargs["planner"] is copy.deepcopy(env.spec).kwargs["planner"] is model


def test_every_vector_mode_gives_the_same_true_text():
    def episode(mode):
        envs = gym.make_vec(ID, 2, mode, planner="rule", max_steps=2)
        seen = [copy.deepcopy(envs.reset(seed=3)[0])]
        for action in ["open door to hallway", "go to hallway [done]", "wait1", "wait1"]:
            obs, *outcome, _ = envs.step((action, "look around"))
            assert obs in envs.observation_space
            seen += [obs, [values.tolist() for values in outcome]]
        envs.close()
        return seen

    first, *others = map(episode, ["vector_entry_point", "sync", "async"])
    assert first[0]["task"][0].startswith("Your task is to find a(n) plant")
    assert first[0]["subgoal"][1].startswith(("go to", "focus on"))
    assert others == [first, first]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"simplification": "easy"}, "Did you mean 'simplifications'"),
        ({"actions": "discreet"}, "Did you mean 'discrete'"),
        ({"encoder": "hashing"}, "Did you mean 'hash'"),
        ({"planner": "rules"}, "Did you mean 'rule'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        gym.make(ID, **arguments)


@pytest.mark.parametrize(
    ("subgoal", "do", "undo"),
    [
        ("take {} bowl", "pick up bowl", "drop bowl"),
        ("put {} bowl in table", "move bowl to table", "pick up bowl"),
    ],
)
def test_a_new_wording_of_one_subgoal_is_not_rewarded_again(start, subgoal, do, undo):
    words = ["red", "small", "nice", "round", "clean", "empty", "big"]
    env, *_ = start(Script(*map(subgoal.format, words)), replan_every=1)
    played = infos(env, [do, undo] * 3)
    assert [info["subgoal_reached"] for info in played[::2]] == [True] * 3
    assert [info["subgoal_reward"] for info in played] == [1, 0, 0, 0, 0, 0]


def test_nor_is_a_new_wording_of_one_connection(start):
    wordings = [f"connect {word} battery to switch" for word in ("big", "new", "old")]
    options = {"task": "use-thermometer", "variation": 0}
    env, *_ = start(
        Script("wait", *wordings), options, simplifications="teleportAction", replan_every=1
    )
    connect = "connect battery anode to switch cathode"
    played = infos(env, ["teleport to workshop", connect, "disconnect battery", connect])
    assert [info["subgoal_reached"] for info in played] == [False, True, False, True]
    assert [info["subgoal_reward"] for info in played] == [0, 1, 0, 0]
