"""``events=`` turns an environment's counters into subgoals, their rewards and their channel."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hierwrap
from hierwrap.core.subgoals import Ending
from tests.runs.planners.toys import Posts

WAIT, CHOP, DROP, BUILD = range(4)


class Woodshed(gym.Env):
    """Chop wood, drop it, or build a table from two pieces. Every step returns the same dict."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = {"wood": 0, "table": 0}
        return 0, {"stock": self.stock}

    def step(self, action):
        if action == CHOP:
            self.stock["wood"] += 1
        if action == DROP and self.stock["wood"]:
            self.stock["wood"] -= 1
        if action == BUILD and self.stock["wood"] >= 2:
            self.stock["wood"] -= 2
            self.stock["table"] += 1
        return 0, 0.0, False, False, {"stock": self.stock}


def stock(obs, info):
    return info["stock"]


def woodshed(planner="first", **parts):
    defaults = {"describe": lambda obs, info: "A shed.", "events": stock}
    return hierwrap.SubgoalWrapper(Woodshed(), planner, **defaults | parts)


def wood_then_table(obs, info):
    return "table" if info["stock"]["wood"] >= 2 else "wood"


def subgoal_rewards(env, actions):
    env.reset(seed=0)
    return [env.step(action)[-1]["subgoal_reward"] for action in actions]


def test_the_counters_are_the_options_in_the_users_order():
    prompts = []
    woodshed(lambda prompt: prompts.append(prompt) or "table").reset(seed=0)
    assert prompts == ["A shed.\nAvailable subgoals: wood; table.\nName the next subgoal."]


def test_the_prompt_can_leave_the_options_out():
    prompts = []
    env = woodshed(lambda prompt: prompts.append(prompt) or "table", list_options=False)
    assert env.reset(seed=0)[1]["subgoal"] == "table"
    assert prompts == ["A shed.\nName the next subgoal."]


def test_the_channel_does_not_depend_on_the_order_of_the_dict():
    def backward(obs, info):
        return dict(reversed(info["stock"].items()))

    for events in (stock, backward):
        obs, _ = woodshed("rule", rule=wood_then_table, events=events).reset(seed=0)
        assert obs["subgoal"].tolist() == [0, 1]


def test_the_observation_is_in_its_space():
    env = woodshed()
    assert env.observation_space.contains(env.reset(seed=0)[0])


def test_a_subgoal_is_rewarded_each_time_that_it_is_reached():
    assert subgoal_rewards(woodshed(), [CHOP, WAIT, CHOP, CHOP]) == [1, 0, 1, 1]


def test_an_event_that_was_not_asked_for_earns_nothing():
    env = woodshed("rule", rule=lambda obs, info: "table")
    assert subgoal_rewards(env, [CHOP, DROP, CHOP, CHOP, BUILD]) == [0, 0, 0, 0, 1]


def test_spending_keeps_its_rewards_only_if_it_was_asked_for():
    actions = [CHOP, CHOP, BUILD, CHOP]
    assert subgoal_rewards(woodshed("rule", rule=wood_then_table), actions) == [1, 1, 1, 1]
    assert subgoal_rewards(woodshed(), actions) == [1, 1, -2, 1]


@given(st.lists(st.sampled_from([WAIT, CHOP, DROP]), max_size=30), st.integers(1, 3))
def test_doing_and_undoing_earns_nothing_under_any_planner(actions, replan_every):
    env = woodshed("random", replan_every=replan_every)
    drop_all = [DROP] * len(actions)
    assert sum(subgoal_rewards(env, actions + drop_all)) == 0


def test_a_new_episode_has_nothing_to_undo():
    env = woodshed()
    subgoal_rewards(env, [CHOP, CHOP])
    assert subgoal_rewards(env, [WAIT, CHOP, DROP]) == [0, 1, -1]


def test_progress_is_added():
    env = woodshed(
        "rule",
        rule=lambda obs, info: "table",
        progress=lambda subgoal, obs, info: info["stock"]["wood"] / 4,
    )
    assert subgoal_rewards(env, [CHOP, CHOP, BUILD]) == [0.25, 0.25, 0.5]


def test_a_decision_lists_every_event_during_its_subgoal():
    env = woodshed("rule", rule=lambda obs, info: "table")
    decisions = []
    with env.hierarchy.listen(decisions.append):
        subgoal_rewards(env, [CHOP, CHOP, BUILD])
    assert decisions[0].events == ["wood", "wood", "table"]
    assert decisions[0].ending == Ending.REACHED


def test_each_world_of_a_batch_has_its_counters():
    hierwrap.register("Woodshed-v0", woodshed)
    batch = hierwrap.batched_env("Woodshed-v0", 2)
    batch.reset(seed=0)
    batch.step(np.array([[CHOP], [WAIT]]))
    _, rewards, *_ = batch.step(np.array([[DROP], [CHOP]]))
    assert rewards.tolist() == [[-1], [1]]


def test_each_agent_of_a_team_has_its_counters():
    def events(obs, info):
        return {"well": info["at"] == "well", "mill": info["at"] == "mill"}

    team = Posts(agents=2, posts=4, prize=0)
    env = hierwrap.ParallelSubgoalWrapper(team, "first", describe=lambda *_: "", events=events)
    env.reset(seed=0)
    _, rewards, *_ = env.step({"guard_0": 1, "guard_1": 0})
    assert rewards == {"guard_0": 0, "guard_1": 1}


class Shifts(Posts):
    """The second guard leaves at the first step, and is back at the third with an empty purse."""

    def step(self, actions):
        self.steps += 1
        names = self.possible_agents[:1] if self.steps == 2 else self.possible_agents
        has_left = {name: name == "guard_1" and self.steps == 1 for name in names}
        self.agents = [name for name in names if not has_left[name]]
        obs = dict.fromkeys(names, np.zeros(1, np.float32))
        infos = {name: {"coins": int(self.steps == 1)} for name in names}
        return obs, dict.fromkeys(names, 0.0), has_left, dict.fromkeys(names, False), infos


def test_an_agent_that_returns_starts_anew():
    env = hierwrap.ParallelSubgoalWrapper(
        Shifts(agents=2, posts=4, prize=0),
        "rule",
        rule=lambda obs, info: "coins",
        events=lambda obs, info: {"coins": info.get("coins", 0)},
    )
    env.reset(seed=0)
    rewards = [env.step(dict.fromkeys(env.agents, 0))[1].get("guard_1") for _ in range(3)]
    assert rewards == [1, None, 0]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"events": lambda obs, info: ["wood"]}, "Return a dict of counters"),
        ({"events": lambda obs, info: {}}, "gave 0 counters"),
        ({"events": lambda obs, info: dict.fromkeys(map(str, range(257)), 0)}, "from 1 to 256"),
        ({"events": lambda obs, info: {3: 0}}, "Name each with a text"),
        ({"events": lambda obs, info: {"wood": "two"}}, "a finite number for each name"),
        ({"events": lambda obs, info: {"wood": np.nan}}, "a finite number for each name"),
        ({"events": lambda obs, info: {f"{info['stock']['wood']} wood": 1}}, "from the start"),
        ({"events": lambda obs: {}}, r"function of \(obs, info\)"),
        ({"reached": lambda subgoal, obs, info: False}, "Leave out reached="),
        ({"options": lambda obs, info: ["wod"]}, "wood"),
    ],
)
def test_a_mistake_is_named(parts, message):
    with pytest.raises(hierwrap.HierwrapError, match=message):
        subgoal_rewards(woodshed(**parts), [CHOP])
