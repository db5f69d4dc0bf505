"""What ``metrics.jsonl`` tells of the training episodes."""

import math

import gymnasium as gym
import pytest

import hierwrap
from hierwrap.runs.metrics import read_metrics

SHORT = {"steps": 96, "worlds": 2, "episodes": 1, "epoch_length": 24, "pictures": False}


class Clock(gym.Env):
    """Every episode has six steps, and each step earns a half, whatever the action."""

    observation_space = gym.spaces.Box(0, 6, (1,))
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observation_space.low, {"time": 0}

    def step(self, action):
        self.time += 1
        obs = self.observation_space.low + self.time
        return obs, 0.5, self.time == 6, False, {"time": self.time}


def clock(planner="rule", can_be_reached=True):
    """The first subgoal is reached, the second expires, and the episode's end cuts the third."""
    return hierwrap.SubgoalWrapper(
        Clock(),
        planner,
        rule=lambda obs, info: f"wait from {info['time']}",
        reached=(lambda subgoal, obs, info: info["time"] == 1) if can_be_reached else None,
        replan_every=3,
        subgoal_weight=10,
    )


@pytest.mark.parametrize("executor", ["independent-q", "dqn", "independent-ppo", "sac", "sb3-ppo"])
def test_each_epoch_has_its_return_its_entropy_and_its_share_of_subgoals(executor, tmp_path):
    rollout = {"rollout": 12} if executor.endswith("ppo") else {}
    hierwrap.train(clock, tmp_path, executor=executor, **SHORT, **rollout)
    rows = read_metrics(tmp_path)
    assert [row["train_return"] for row in rows] == [3, 3]
    assert [row["subgoals_reached"] for row in rows] == pytest.approx([1 / 3, 1 / 3])
    assert math.log(4) / 2 < rows[0]["executor_entropy"] <= math.log(4) + 1e-6


def test_a_q_learners_entropy_is_that_of_its_exploration(tmp_path):
    hierwrap.train(clock, tmp_path, executor="qmix", exploration=0.1, final_epsilon=0.4, **SHORT)
    expected = -0.7 * math.log(0.7) - 0.3 * math.log(0.1)
    assert read_metrics(tmp_path)[-1]["executor_entropy"] == pytest.approx(expected)


@pytest.mark.parametrize("keys", [{"planner": "none"}, {"can_be_reached": False}])
def test_where_no_subgoal_can_be_reached_no_share_is_stated(keys, tmp_path):
    hierwrap.train(clock, tmp_path, **keys, **SHORT)
    assert read_metrics(tmp_path)[-1]["subgoals_reached"] is None
