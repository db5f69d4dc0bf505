"""The games of TextWorldExpress as a Gymnasium environment, and what ``register_text`` asks of it.

No code here knows a game's rules or reads its text.
"""

import functools
import json
import os
from typing import Any

import gymnasium as gym

from hierwrap.core.errors import InputError, require
from hierwrap.core.spaces import FreeText
from hierwrap.envs.java import find_java

GAMES = (
    "twc",
    "cookingworld",
    "coin",
    "mapreader",
    "arithmetic",
    "sorting",
    "simonsays",
    "peckingorder",
)
FOLDS = {"train": range(1000), "dev": range(10_000, 11_000), "test": range(20_000, 21_000)}
"""The package's own seeds. In some games, each fold has its own objects."""


class TextWorldExpress(gym.Env):
    """One game, whose seed also chooses the fold. Any seed outside `FOLDS` plays the train fold.

    An info has the ``score``, which runs to 1, ``won`` and ``valid_actions``. That of a reset has
    the ``gold_path`` too.

    Args:
        task: One of `GAMES`.
        params: The game's parameters in the package's notation, such as
            ``"numLocations=3,includeDoors=0"``.
    """

    def __init__(self, task: str = "twc", params: str = "") -> None:
        self.observation_space = gym.spaces.Dict(
            task=FreeText(10_000), observation=FreeText(10_000)
        )
        self.action_space = FreeText(1000)
        self._game = _simulator(os.getpid()).jvm.textworldexpress.runtime.PythonInterface()
        refusal = self._game.load(task, params)
        if refusal:
            raise InputError(f"The game {task} refuses params={params!r}: {refusal.strip()}")

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, str], dict[str, Any]]:
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.choice(FOLDS["train"]))
        fold = next((name for name, seeds in FOLDS.items() if seed in seeds), "train")
        with_gold_path = True
        state = json.loads(self._game.generateNewGameJSON(seed % 2**31, fold, with_gold_path))
        self._score = 0.0
        obs, info = self._observe(state)
        return obs, {**info, "gold_path": list(self._game.getGoldActionSequence())}

    def step(self, action: str) -> tuple[dict[str, str], float, bool, bool, dict[str, Any]]:
        state = json.loads(self._game.stepJSON(action))
        reward = state["score"] - self._score
        self._score = state["score"]
        obs, info = self._observe(state)
        return obs, reward, info["won"] or state["taskfailure"], False, info

    def _observe(self, state: dict[str, Any]) -> tuple[dict[str, str], dict[str, Any]]:
        obs = {"task": self._game.getTaskDescription(), "observation": state["observation"]}
        info = {
            "score": state["score"],
            "won": state["tasksuccess"] or state["score"] >= 1,
            "valid_actions": sorted(state["validActions"]),
        }
        return obs, info


def gold_path(obs: object, info: dict[str, Any]) -> list[str]:
    """Return the actions of the game's own solver, given the info of a reset."""
    return info["gold_path"]


def valid_actions(obs: object, info: dict[str, Any]) -> list[str]:
    """Return the actions that the game accepts now."""
    return info["valid_actions"]


@functools.cache
def _simulator(process_id: int) -> Any:
    """Start the JVM that all of one process's games share. It ends when that process does.

    The package's own class starts a JVM for each game, with no limit on its heap and no password.
    """
    require("textworld", "textworld_express")
    from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
    from textworld_express.constants import BASEPATH, JAR_PATH

    port, token = launch_gateway(
        classpath=JAR_PATH,
        cwd=BASEPATH,  # where the games read their objects from
        java_path=find_java(),
        javaopts=["-Xmx1g", "-XX:+UseSerialGC", "-XX:-UsePerfData"],
        die_on_exit=True,
        enable_auth=True,
        create_new_process_group=True,  # Ctrl-C is for Python to handle
    )
    return JavaGateway(gateway_parameters=GatewayParameters(port=port, auth_token=token))
