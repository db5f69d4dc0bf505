"""``to_trl`` scores a reply by the return that it leads to, in any kind of environment."""

import gymnasium as gym
import numpy as np
import pytest

import hierwrap
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.runs import playground, targets
from hierwrap.runs.config import Config
from hierwrap.runs.planners.trl_problems import PlannerProblems
from hierwrap.runs.text import agents
from tests.runs.text.quests import ID as QUEST
from tests.runs.text.quests import register  # noqa: F401

ID = "Doors-v0"
DOORS = ["red", "blue"]


class Doors(gym.Env):
    """Three rooms, each of which pays 1 for taking the door that its sign names."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(2)
    repeats_itself = True

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.signs = list(self.np_random.integers(2, size=4))
        self.name = 0 if self.repeats_itself else np.random.default_rng().random()
        return self.look()

    def step(self, action):
        reward = float(action == self.signs.pop(0))
        obs, info = self.look()
        return obs, reward, len(self.signs) == 1, False, info

    def look(self):
        return 0, {"sign": f"{DOORS[self.signs[0]]} in room {5 - len(self.signs)} of {self.name}"}


def doors(planner="first"):
    return hierwrap.SubgoalWrapper(
        Doors(),
        planner,
        describe=lambda obs, info: info["sign"],
        options=lambda obs, info: DOORS,
        channel=hierwrap.OneHotChannel(DOORS),
        replan_every=1,
    )


def read_the_sign(prompt):
    return prompt.split()[0]


@pytest.fixture
def make_problems(monkeypatch, tmp_path):
    """Yield a function that returns the problems over an executor that obeys."""
    hierwrap.register(ID, doors)
    obey = lambda obs: obs["subgoal"].argmax(-1)  # noqa: E731
    monkeypatch.setattr(playground, "read_executor", lambda *_: (obey, {}))
    yield lambda planner: PlannerProblems(Config(ID, "independent-q"), tmp_path, planner)
    del ENVIRONMENTS[ID], gym.registry[ID]


def rewards(problems, row, replies):
    """Call the reward function as GRPOTrainer does."""
    columns = {name: [row[name]] * len(replies) for name in ("episode", "earlier_replies")}
    completions = [[{"role": "assistant", "content": reply}] for reply in replies]
    prompts = [row["prompt"]] * len(replies)
    return problems.reward(prompts=prompts, completions=completions, trainer_state=None, **columns)


def right_and_wrong(row):
    right = read_the_sign(row["prompt"][0]["content"])
    return [right, DOORS[1 - DOORS.index(right)]]


def test_a_reward_is_the_discounted_return_under_the_base_planner(make_problems):
    problems = make_problems(read_the_sign)
    found = [rewards(problems, row, right_and_wrong(row)) for row in problems.dataset(episodes=1)]
    later = np.array([0.99 + 0.99**2, 0.99, 0])
    np.testing.assert_allclose(found, later[:, None] + [1, 0])


def test_all_replies_to_a_problem_meet_the_same_random_subgoals(make_problems):
    problems = make_problems("random")
    found = [rewards(problems, row, right_and_wrong(row)) for row in problems.dataset(episodes=4)]
    np.testing.assert_allclose(np.diff(found), np.full((12, 1), -1))


def test_exact_beats_reworded_which_beats_wrong_which_beats_rejected(make_problems):
    problems = make_problems(read_the_sign)
    row = problems.dataset(episodes=1)[0]
    right, wrong = right_and_wrong(row)
    found = rewards(problems, row, [right, f"I take {right}.", wrong, "green"])
    assert (np.diff(found) < 0).all()


def test_an_environment_that_does_not_repeat_itself_is_refused(make_problems, monkeypatch):
    monkeypatch.setattr(Doors, "repeats_itself", False)
    problems = make_problems("random")
    with pytest.raises(hierwrap.HierwrapError, match="repeat itself"):
        rewards(problems, problems.dataset(episodes=1)[0], ["red"])


def test_a_teams_planner_is_scored_over_shipped_weights():
    with hierwrap.to_trl("navigation", max_steps=8) as problems:
        row = problems.dataset(episodes=1)[0]
        first, again, other = rewards(problems, row, ["north", "north", "south"])
    assert first == again != other


def test_a_team_is_asked_agent_by_agent_as_its_adapter_will_be():
    with hierwrap.to_trl("foraging", max_steps=1) as problems:
        row = problems.dataset(episodes=1)[0]
    assert row["prompt"][0]["content"].endswith("Name the next subgoal of agent_0.")


def test_the_tasks_that_a_run_holds_out_are_not_played():
    config, _ = targets.frozen_executor_config("babyai", {})
    assert config.env["missions"] == "train"


def test_a_text_agents_planner_is_scored_in_free_text(register, monkeypatch):  # noqa: F811
    register()
    obey = lambda turns: [f"{turn.subgoal} [done]" for turn in turns]  # noqa: E731
    monkeypatch.setattr(agents, "make_player", lambda *_: obey)
    config = Config(QUEST, "multi2", planner="rule")
    with PlannerProblems(config, None, lambda prompt: "wait") as problems:
        row = problems.dataset(episodes=1, per_episode=9)[0]
        assert rewards(problems, row, ["dig", "sing"]) == [1, 0]
