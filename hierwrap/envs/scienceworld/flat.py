"""ScienceWorld as a plain Gymnasium environment, without subgoals.

Each task, such as "boil", has numbered *variations*, which differ in their objects and layout. A
*split* is a range of variations. A *move* is the simulator's unit of time, and an action may take
none or several.
"""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from hierwrap.core.errors import (
    InputError,
    RenderModeError,
    check_choice,
    check_count,
    check_number,
    quote,
)
from hierwrap.core.spaces import FreeText
from hierwrap.envs.java import find_java
from hierwrap.envs.scienceworld.memory import Memory
from hierwrap.envs.scienceworld.prompts import summary
from hierwrap.envs.scienceworld.simulator import Outcome, Simulator
from hierwrap.envs.scienceworld.tasks import simplification_string, task_names
from hierwrap.envs.text.task import SPLITS

MAX_ACTION_LENGTH = 500
_MAX_TEXT_LENGTH = 32_768


class ScienceWorld(gym.Env):
    """Text in and out, on a JVM that starts at the first reset and serves every later one.

    The reward is the change in score, over 100. An episode terminates when the task is solved or
    failed; a failure scores -100.

    ``info["memory"]`` is a `Memory`: an immutable record of what the agent has observed in this
    episode, parsed into its room, its inventory and the *effects* that its actions achieved.

    Args:
        task: A name, an id such as ``"4-3"``, a list of these or ``"all"``. ``reset`` draws one,
            unless given ``options={"task": ...}``.
        split: Where ``reset`` draws a variation, unless given ``options={"variation": ...}``.
        simplifications: The simulator's aids, such as ``"easy"`` or ``["openDoors"]``.
        max_moves: Truncates an episode after more than this much simulated time.
        summarize: Whether to add ``obs["summary"]``: the room, the inventory and recent effects.
        timeout: The seconds to wait for the JVM before raising ``SimulatorError``.

    >>> with ScienceWorld("find-plant") as env:
    ...     obs, info = env.reset(options={"variation": 1})
    ...     env.step("open door to hallway")[0]["observation"]
    'The door is now open.'
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 1}  # noqa: RUF012

    def __init__(
        self,
        task: str | Sequence[str] = "find-plant",
        split: str = "train",
        simplifications: str | Sequence[str] = (),
        *,
        max_moves: int | None = None,
        summarize: bool = False,
        timeout: float = 60.0,
        render_mode: str | None = None,
    ) -> None:
        self.tasks = task_names(task)
        check_choice("split", split, SPLITS)
        for name in self.tasks:
            simplification_string(simplifications, name)  # raises if they do not suit the task
        if max_moves is not None:
            check_count("max_moves", max_moves)
        if render_mode not in (None, "ansi"):
            raise RenderModeError(f"Unknown render_mode {quote(render_mode)}. Choices: ansi.")
        check_number("timeout", timeout)
        if timeout <= 0:
            raise InputError(f"timeout must be a positive number of seconds, not {timeout}.")
        find_java()  # A missing Java is reported now, and not at the first reset.

        self.split = split
        self.simplifications = simplifications
        self.max_moves = max_moves
        self.timeout = timeout
        self.render_mode = render_mode
        self._summarize = summarize
        keys = ["task", "observation"]
        if summarize:
            keys.append("summary")
        self.observation_space = gym.spaces.Dict({key: FreeText(_MAX_TEXT_LENGTH) for key in keys})
        self.action_space = FreeText(MAX_ACTION_LENGTH)
        self._simulator: Simulator | None = None
        self._running = False  # whether an episode is in progress
        self._look = ""  # the latest description of the room

    @property
    def simulator(self) -> Simulator:
        """The running simulator. One is started if need be."""
        if self._simulator is None or self._simulator.jvm.closed:
            self._running = False
            self._simulator = Simulator(self.timeout)
        return self._simulator

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, str], dict[str, Any]]:
        super().reset(seed=seed)
        self._running = False
        if self._simulator is not None and not self._simulator.jvm.running:
            self.close()  # The JVM has died, so the next use of the simulator must start another.
        self._task, self._variation = self._choose(options or {})
        simplifications = simplification_string(self.simplifications, self._task)
        description = self.simulator.load(self._task, self._variation, simplifications)
        self._memory = Memory(description.removeprefix("Task Description:").strip())
        outcome = self.simulator.step("look around")
        # Some variations start with points. They go into the first step's reward, so that an
        # episode's return is its score over 100.
        self._score = 0
        self._running = True
        return self._observe("look around", outcome)

    def step(self, action: str) -> tuple[dict[str, str], float, bool, bool, dict[str, Any]]:
        if action not in self.action_space:
            raise InputError(
                f"The action {quote(action)} is not a string of at most "
                f"{MAX_ACTION_LENGTH} characters."
            )
        # A lone surrogate cannot be sent, and would be taken for a lost connection.
        sendable = action.encode(errors="replace").decode()
        outcome = self._simulator_in_episode().step(sendable)
        reward = (outcome.score - self._score) / 100
        self._score = outcome.score
        terminated = outcome.completed or outcome.score < 0
        is_out_of_time = self.max_moves is not None and outcome.moves > self.max_moves
        truncated = is_out_of_time and not terminated
        self._running = not (terminated or truncated)
        obs, info = self._observe(action, outcome)
        return obs, reward, terminated, truncated, info

    def valid_actions(self) -> list[str]:
        """Return the hundreds or thousands of actions that the simulator would parse now."""
        return self._simulator_in_episode().valid_actions()

    def variations(self, task: str, split: str | None = None) -> range:
        """Return a task's variations in a split; by default in this environment's."""
        split = split or self.split
        check_choice("split", split, SPLITS)
        return self.simulator.variations(_one_task(task), split)

    def gold_path(self, task: str, variation: int) -> list[str]:
        """Return the actions of the simulator's solver. This ends the running episode."""
        task, variation = self._choose({"task": task, "variation": variation})
        self._running = False
        simplifications = simplification_string(self.simplifications, task)
        return self.simulator.gold_path(task, variation, simplifications)

    def render(self) -> str | None:
        return self._look if self.render_mode == "ansi" else None

    def close(self) -> None:
        if self._simulator is not None:
            self._simulator.jvm.close()
        self._simulator = None
        self._running = False

    def _simulator_in_episode(self) -> Simulator:
        if not self._running or self._simulator is None or self._simulator.jvm.closed:
            raise gym.error.ResetNeeded("No episode is running. Call reset() first.")
        return self._simulator

    def _choose(self, options: dict[str, Any]) -> tuple[str, int]:
        """Return the task and the variation that the options name, and draw what they leave out."""
        for name in options:
            check_choice("reset option", name, ["task", "variation"])
        task = _one_task(options.get("task") or str(self.np_random.choice(self.tasks)))
        allowed = self.variations(task)
        variation = options.get("variation", self.np_random.integers(allowed.start, allowed.stop))
        check_count("variation", variation, least=0)
        if variation not in allowed:
            ranges = {split: self.variations(task, split) for split in SPLITS}
            spans = [f"{split} {span[0]} to {span[-1]}" for split, span in ranges.items()]
            raise InputError(
                f"Variation {variation} of {task} is not in the {self.split} split. "
                f"Its variations are: {', '.join(spans)}. Change the variation or `split`."
            )
        return task, int(variation)

    def _observe(self, action: str, outcome: Outcome) -> tuple[dict[str, str], dict[str, Any]]:
        """Add a step to the memory, and return its observation and its info."""
        text = outcome.observation[:_MAX_TEXT_LENGTH]
        self._look = outcome.look
        self._memory = self._memory.after(action, text, outcome.look, outcome.inventory)
        obs = {"task": self._memory.task, "observation": text}
        if self._summarize:
            obs["summary"] = summary(self._memory)
        return obs, {
            "task_name": self._task,
            "variation": self._variation,
            "score": outcome.score,
            "is_success": outcome.score == 100,
            "moves": outcome.moves,
            "look": outcome.look,
            "inventory": outcome.inventory,
            "memory": self._memory,
        }


def _one_task(task: str) -> str:
    first, *others = task_names(task)
    if others:
        raise InputError(f"Name one task here, not {quote(task)}.")
    return first
