"""A planner's bonus for reaching a new set of options."""

import gymnasium as gym
import numpy as np

import hierwrap

LEVERS = "ABCD"
COMBINATION = "CADBBDAC"  # which chance finds once in 65,536 episodes


class Vault(gym.Env):
    """Each right lever opens the next room, and a wrong one ends the episode. Only the end pays."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(len(LEVERS))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = 0
        return 0, {"room": 0, "pulled": "none"}

    def step(self, action):
        is_right = LEVERS[action] == COMBINATION[self.room]
        self.room += is_right
        has_won = self.room == len(COMBINATION)
        info = {"room": self.room, "pulled": LEVERS[action], "is_success": has_won}
        return 0, float(has_won), has_won or not is_right, False, info


def vault(planner="table"):
    return hierwrap.SubgoalWrapper(
        Vault(),
        planner,
        describe=lambda obs, info: f"Room {info['room']}.",
        options=lambda obs, info: [f"{lever} in room {info['room']}" for lever in LEVERS],
        progress=lambda subgoal, obs, info: float(info["pulled"] == subgoal[0]),
        channel=lambda subgoal, obs, info: np.array(list(LEVERS)) == subgoal[0],
        replan_every=1,
        fallback="random",
    )


def test_new_options_lead_to_a_reward_that_chance_never_meets(tmp_path):
    keys = {"steps": 8000, "worlds": 32, "episodes": 2, "pictures": False}
    tuning = {"option_novelty": 0.1}
    run = hierwrap.train(vault, tmp_path, tune_planner=True, tuning=tuning, **keys)
    assert run.result["success_rate"] == 1
