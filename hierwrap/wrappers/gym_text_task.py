"""A `TextTask` made of any Gymnasium environment that takes and gives text."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, Unpack

import gymnasium as gym
import numpy as np

from hierwrap.core.assembly import DEFAULT_PLANNER, HierarchyOptions
from hierwrap.core.episodes import Episode, Job, Recorder
from hierwrap.core.errors import InputError, check_choice, check_count, quote
from hierwrap.core.llm import LLM
from hierwrap.core.spaces import FreeText
from hierwrap.core.specs import PlannerLike
from hierwrap.core.text_task import Protocol, TextTask
from hierwrap.wrappers.actions import split_done
from hierwrap.wrappers.raw_text import RawTranslator, RecordTranscript, find_raw_prompts
from hierwrap.wrappers.single import SubgoalWrapper

Expert = Callable[[Any, dict[str, Any]], tuple[str, str]]
"""``(obs, info) -> (subgoal, action)``, from any state. A subgoal ends when another is named, or
with an action that ends in ``[done]``."""

_SEEDS = {"test": range(1000), "dev": range(1000, 2000), "train": range(2000, 1_000_000)}
_NOISE = 0.15


class GymTextTask(TextTask):
    """One task, whose variations are seeds. The protocol plays the first 100 of the split."""

    tasks: Sequence[str] = ("main",)

    def __init__(
        self,
        make_env: Callable[[], gym.Env],
        expert: Expert | None = None,
        max_steps: int = 50,
        prompt: str = "raw",
    ) -> None:
        check_count("max_steps", max_steps)
        self._make_env, self._expert, self._max_steps = make_env, expert, max_steps
        self.prompt, self.prompts = prompt, find_raw_prompts(prompt)
        self.protocols = {"seeds": Protocol("seeds", {"main": "All"}, max_steps, variations=100)}

    def make(
        self,
        planner: PlannerLike = "",
        *,
        prompt: str | None = None,
        max_steps: int | None = None,
        **parts: Unpack[HierarchyOptions],
    ) -> SubgoalWrapper:
        """Return the environment under a planner. The default is the expert, if there is one."""
        planner = planner or ("rule" if self._expert else DEFAULT_PLANNER)
        prompts = find_raw_prompts(prompt or self.prompt)
        own: Any = {"translator": RawTranslator(prompts, parts.get("queue", False))}
        own |= {"replan_every": 12, "rule": self._expert and self._subgoal}
        limit = self._max_steps if max_steps is None else max_steps
        return SubgoalWrapper(self._flat_env(), planner, max_steps=limit, **own | parts)

    def task_names(self, names: str | Sequence[str]) -> tuple[str, ...]:
        listed = names.replace(" ", "").split(",") if isinstance(names, str) else names
        for name in listed:
            check_choice("task", name, ["all", *self.tasks])
        return tuple(self.tasks if "all" in listed else listed)

    def variations(self, task: str, split: str) -> Sequence[int]:
        check_choice("split", split, _SEEDS)
        return _SEEDS[split]

    def reset_arguments(self, job: Job, seed: int) -> dict[str, Any]:
        return {"seed": job[1], "options": {}}

    def demonstrate(
        self, job: Job, kinds: Sequence[str], rng: np.random.Generator, llm: LLM | None
    ) -> list[Episode]:
        if llm is not None:
            raise InputError("This environment's expert names the subgoals. Leave out the cutter.")
        with closing(gym.wrappers.TimeLimit(self._flat_env(), self._max_steps)) as env:
            if (demo := self._play(env, job, "expert", lambda step: None)).score < 100:
                return []
            return [demo, *(self._play(env, job, k, _blunders(demo, k, rng)) for k in kinds)]

    def cut(self, episode: Episode) -> Episode:
        return episode.labelled(list(enumerate((s.action for s in episode.steps), 1)), "action")

    def reached(self, episode: Episode) -> list[bool]:
        if episode.subgoal_source != "expert":
            return super().reached(episode)
        return [step.done and step.expert for step in episode.steps]

    def _flat_env(self) -> gym.Env:
        env = RecordTranscript(flat := self._make_env())
        env.observation_space = getattr(flat, "observation_space", FreeText(100_000))
        env.action_space = getattr(flat, "action_space", FreeText(1000))
        if not isinstance(env.action_space, gym.spaces.Text):
            raise InputError(f"A text environment takes strings, not {env.action_space}.")
        return env

    def _advice(self, obs: Any, info: dict[str, Any]) -> tuple[str, str]:
        if self._expert is None:
            raise InputError(
                "This environment has no expert. Register it with one, or import episodes with "
                "`hierwrap data --import` and train with --set data=FOLDER."
            )
        advice: Any = self._expert(obs, info)
        match advice:
            case (str(subgoal), str(action)) if subgoal:
                return subgoal, action
        raise InputError(f"The expert returned {quote(advice)}. Return (subgoal, action) strings.")

    def _subgoal(self, obs: Any, info: dict[str, Any]) -> str:
        return self._advice(obs, info)[0]

    def _play(
        self, env: gym.Env, job: Job, kind: str, blunder: Callable[[int], str | None]
    ) -> Episode:
        recorder = Recorder(env, job, seed=job[1])
        while not recorder.over:
            subgoal, action = self._advice(recorder.obs, recorder.info)
            if recorder.steps and recorder.steps[-1].subgoal != subgoal:
                recorder.end_subgoal()
            mistake = blunder(len(recorder.steps))
            action, done = split_done(mistake or action)
            recorder.act(action, subgoal, done, expert=mistake is None)
        if recorder.info["is_success"]:
            recorder.end_subgoal()
        return recorder.episode(kind, "expert")


def _blunders(demo: Episode, kind: str, rng: np.random.Generator) -> Callable[[int], str | None]:
    """Return a step's mistake, if any: one of the expert's actions. A failing play ends in them."""
    actions = sorted({step.action for step in demo.steps})
    lost = rng.integers(len(demo.steps)) if kind == "failing" else np.inf
    return lambda step: str(rng.choice(actions)) if step >= lost or rng.random() < _NOISE else None
