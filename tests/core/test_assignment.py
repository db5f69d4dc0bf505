"""One planner for a team, asked agent by agent."""

import pytest

from hierwrap.core.errors import InputError
from tests.policies.llm.tiny import tiny_model
from tests.runs.planners.toys import posts


def share_a_post(assignment):
    return len(set(assignment.values())) < len(assignment)


def subgoals(env, seed=0):
    return [info["subgoal"] for info in env.reset(seed=seed)[1].values()]


@pytest.mark.parametrize("kind", ["causal", "encoder-decoder"])
def test_a_small_local_model_gets_a_constrained_choice_for_each_agent(kind):
    env = posts(f"hf:{tiny_model(kind)}", agents=3)
    log = []
    with env.hierarchy.listen(on_open=lambda d: log.extend(d.exchanges), exchanges=True):
        given = subgoals(env)
    assert [exchange.reply for exchange in log] == given
    assert all(given)
    assert env.hierarchy.report()["rejected"] == 0
    assert env.hierarchy.report()["fallbacks"] == 0
    assert "was given" not in log[0].prompt
    assert f"guard_0 was given: {given[0]}" in log[2].prompt
    assert f"guard_1 was given: {given[1]}" in log[2].prompt


@pytest.mark.parametrize("planner", ["first", "random", "model"])
def test_no_planner_makes_a_forbidden_assignment(planner):
    spec = f"hf:{tiny_model()}" if planner == "model" else planner
    env = posts(spec, agents=4, forbid=share_a_post, team=False)
    assert all(len(set(subgoals(env, seed))) == 4 for seed in range(5))
    assert env.hierarchy.report()["fallbacks"] == 0


def test_a_callable_is_told_that_its_choice_is_forbidden():
    env = posts(lambda prompt: "mill" if "rejected" in prompt else "well", forbid=share_a_post)
    assert subgoals(env) == ["well", "mill"]
    assert env.hierarchy.report()["rejected"] == 1


def test_an_agent_with_nothing_left_gets_no_subgoal_and_old_subgoals_forbid_nothing():
    env = posts("first", options=lambda obs, info: ["well"], forbid=share_a_post, replan_every=1)
    with pytest.warns(UserWarning, match="fallback"):
        assert subgoals(env) == ["well", ""]
    infos = env.step(dict.fromkeys(env.agents, 0))[-1]
    assert [info["subgoal"] for info in infos.values()] == ["well", ""]


def test_a_decision_holds_the_prompt_and_options_of_its_own_turn():
    env = posts("first", forbid=share_a_post)
    decisions = []
    with env.hierarchy.listen(decisions.append):
        env.reset(seed=0)
    assert [(len(d.options), d.choice, "was given" in d.prompt) for d in decisions] == [
        (4, 0, False),
        (3, 0, True),
    ]


def test_a_planner_of_the_users_own_still_gets_its_whole_team_at_once():
    class Counting:
        def plan(self, situations):
            return [["well", "mill", "barn"][len(situations)]] * len(situations)

    assert subgoals(posts(Counting())) == ["barn", "barn"]


def test_a_planner_that_is_swapped_in_is_still_held_to_the_assignment():
    class Stubborn:
        def plan(self, situations):
            return ["well"] * len(situations)

    env = posts("first", forbid=share_a_post)
    env.hierarchy.planner = Stubborn()
    with pytest.warns(UserWarning, match="fallback"):
        assert subgoals(env) == ["well", ""]


@pytest.mark.parametrize("planner", ["first", "random", "rule"])
def test_a_planner_that_picks_options_is_told_its_teammates_subgoals(planner):
    env = posts(planner, rule=lambda obs, info: "well")
    decisions = []
    with env.hierarchy.listen(on_open=decisions.append):
        env.reset(seed=0)
    assert f"guard_0 was given: {decisions[0].text}" in decisions[1].prompt


def test_forbid_must_be_a_function_of_an_assignment():
    with pytest.raises(InputError, match=r"forbid must be a function of \(assignment\)"):
        posts(forbid=lambda first, second: False)


def test_a_rules_forbidden_choice_goes_to_the_fallback():
    env = posts("rule", rule=lambda obs, info: "well", forbid=share_a_post, fallback="random")
    with pytest.warns(UserWarning, match="fallback"):
        assert all(subgoals(env, seed).count("well") == 1 for seed in range(9))
