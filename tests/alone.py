"""What the core and each extra must do when nothing else is installed. `.ci/extras` runs it."""

import importlib.util
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import gymnasium as gym
import numpy as np

import hierwrap
from hierwrap.cli.main import main


class Coins:
    """Two agents in each world, who win if both show heads."""

    agents, action_space = ("a", "b"), gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(0, 1, (1,))

    def __init__(self, num_envs):
        self.num_envs, self.blank = num_envs, np.zeros((num_envs, 2, 1), np.float32)

    def reset(self, worlds, seed):
        return self.blank, {}

    def step(self, actions, worlds=None):
        won, over = np.asarray(actions).all(axis=1), np.ones(self.num_envs, bool)
        return self.blank, np.float32(actions), over, ~over, {"is_success": won}


def coins(num_envs, device, planner="none"):
    channel = hierwrap.OneHotChannel(["heads"])
    return hierwrap.BatchedSubgoalWrapper(Coins(num_envs), planner, channel=channel)


def first_subgoal(planner):
    env = hierwrap.SubgoalWrapper(
        gym.make("CartPole-v1"),
        planner,
        describe=lambda obs, info: "Which of these is an animal: a stone or a dog?",
        options=lambda obs, info: ["stone", "dog"],
    )
    env.reset(seed=0)
    return env.step(0)[0]["subgoal"]


def core():
    assert importlib.util.find_spec("torch") is None
    assert first_subgoal(lambda prompt: "The dog.") == "dog"
    assert main(["list"]) == main(["doctor"]) == 0
    assert main(["train", "navigation"]) == 2


def cli():
    for command in ("train", "eval", "play", "report", "falcon", "teach", "tune", "data"):
        done = subprocess.run(
            [sys.executable, "-m", "hierwrap", command, "--help"], capture_output=True, text=True
        )
        assert "usage" in done.stdout or "pip install" in done.stderr, done.stderr
        assert "Traceback" not in done.stderr, done.stderr


def openai():
    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": "dog"}}]}).encode())

    with HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{server.server_port}/v1"
        assert first_subgoal("openai:any") == "dog"


def ray():
    from cluster import loopback_cluster

    from hierwrap.runs.workers import Workers

    with loopback_cluster() as address:
        assert dict(Workers(ray=address).map(abs, [-3, -4])) == {0: 3, 1: 4}


def scienceworld():
    with gym.make("HierScienceWorld-v0", planner="rule") as env:
        assert env.reset(seed=0)[0]["subgoal"]
    assert main(["data", "--tasks", "find-plant", "--variations", "1", "--out", "data"]) == 0


def play_a_step(env_id):
    env = gym.make(env_id, planner="rule", render_mode="rgb_array")
    env.reset(seed=0)
    assert env.step(env.action_space.sample())[0]["subgoal"].any() and env.render().any()


def vmas():
    play_a_step("HierPassage-v0")


def starcraft():
    play_a_step("HierTerrain-v0")


def textcraft():
    assert gym.make("HierTextCraft-v0").reset(seed=30)[0]["subgoal"].startswith("craft ")


def textworld():
    _, info = gym.make("HierTextWorldExpress-v0", task="coin", planner="none").reset(seed=0)
    assert info["gold_path"][-1] == "take coin"


def minigrid():
    assert gym.make("HierMiniGrid-v0", planner="first").reset(seed=0)[1]["subgoal"] == "explore"


def crafter():
    env = gym.make("HierCrafter-v0", planner="none", render_mode="rgb_array")
    assert "grass" in env.reset(seed=0)[1]["nearby"] and env.render().any()


def foraging():
    team = hierwrap.parallel_env("HierForaging-v0", planner="first")
    assert team.reset(seed=0)[1]["agent_0"]["subgoal"] == "food A" and team.render().any()


def llm():
    from hierwrap.policies.llm.finetune import Settings, finetune

    folder = finetune("google/flan-t5-small", [("a", "b")], "adapter", Settings(epochs=1, rank=1))
    assert first_subgoal(f"lora:{folder}") == "dog"


def train(executor="qmix"):
    hierwrap.register("Coins-v0", coins, team=True)
    with open("coins.toml", "w") as file:  # noqa: PTH123
        file.write(f'env_id = "Coins-v0"\nexecutor = "{executor}"\nsteps = 3200\n')
    assert main(["train", "coins.toml", "--out", executor]) == 0
    assert main(["report", executor, "--force"]) == 0
    assert hierwrap.load(executor).executor(coins(1, "cpu").reset()[0]).all()


def torchrl():
    env = hierwrap.SubgoalWrapper(
        gym.make("CartPole-v1"), "none", channel=hierwrap.OneHotChannel("x")
    )
    assert hierwrap.to_torchrl(env).rollout(3)["subgoal"].shape == (3, 1)


def sb3():
    train("sb3-ppo")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print(f"{sys.argv[1]}: works alone")
