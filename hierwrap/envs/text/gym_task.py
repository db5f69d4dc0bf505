"""A `TextTask` made of any Gymnasium environment that takes and gives text."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, Unpack

import gymnasium as gym
import numpy as np

from hierwrap.core.assembly import DEFAULT_PLANNER, HierarchyOptions
from hierwrap.core.episodes import Episode, Job
from hierwrap.core.errors import InputError, check_choice, check_count, quote
from hierwrap.core.llm import LLM
from hierwrap.core.spaces import FreeText
from hierwrap.core.specs import PlannerLike
from hierwrap.core.success import Success
from hierwrap.envs.text.expert_play import Expert, ExpertPlay
from hierwrap.envs.text.raw_view import RawTranslator, RecordTranscript, find_raw_prompts
from hierwrap.envs.text.scores import VERDICT, RecordScore, Verdict, check_scoring
from hierwrap.envs.text.task import Protocol, TextTask
from hierwrap.envs.text.trained_views import planner_view
from hierwrap.wrappers.single import SubgoalWrapper

_SEEDS = {"test": range(1000), "dev": range(1000, 2000), "train": range(2000, 1_000_000)}


class GymTextTask(TextTask):
    """One task, whose variations are seeds. The protocol plays the first 100 of the split.

    The arguments are those of ``register_text``.
    """

    tasks: Sequence[str] = ("main",)

    def __init__(
        self,
        make_env: Callable[[], gym.Env],
        expert: Expert | None = None,
        max_steps: int = 50,
        prompt: str = "raw",
        *,
        success: Success | None = None,
        max_score: float | None = None,
    ) -> None:
        check_count("max_steps", max_steps)
        check_scoring(success, max_score)
        self._make_env = make_env
        self._expert = expert
        self._max_steps = max_steps
        self._success = success
        self._max_score = max_score
        self.prompt = prompt
        self.prompts = find_raw_prompts(prompt)
        self.protocols = {"seeds": Protocol("seeds", {"main": "All"}, max_steps, variations=100)}

    def make(
        self,
        planner: PlannerLike = "",
        *,
        prompt: str | None = None,
        max_steps: int | None = None,
        **parts: Unpack[HierarchyOptions],
    ) -> SubgoalWrapper:
        """Return the environment under a planner. The default is the expert, if there is one.

        A planner that Multi² trained gets the ``prompt`` and the ``queue`` of its training.
        """
        planner = planner or ("rule" if self._expert else DEFAULT_PLANNER)
        prompt, queue = planner_view(planner, prompt, parts.get("queue"), self.prompt)
        prompts = find_raw_prompts(prompt or self.prompt)
        arguments: dict[str, Any] = {"replan_every": 12, "rule": self._expert and self._subgoal}
        if parts.get("describe") is None:
            if parts.get("options") is not None:
                raise InputError("The raw view lists no options. Give describe= with options=.")
            arguments["translator"] = RawTranslator(prompts, queue)
        arguments |= {**parts, "queue": queue}
        # The flat environment asks it, so that the score and is_success cannot disagree.
        success = arguments.pop("success", None)
        limit = self._max_steps if max_steps is None else max_steps
        return SubgoalWrapper(self._flat_env(success), planner, max_steps=limit, **arguments)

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
        with closing(self._flat_env()) as env:
            play = ExpertPlay(env, self._advice, job, self._max_steps)
            demo = play.demonstrate()
            if demo is None:
                return []
            replays = [play.perturb(demo, kind, rng) for kind in kinds]
        kept = [replay for replay in replays if replay is not None]
        if len(kept) < len(replays):
            warnings.warn(
                "The expert did not recover from a random action. Such episodes are left out, "
                "so offline RL has fewer mistakes to learn from.",
                stacklevel=1,
            )
        return [demo, *kept]

    def judge(self, episode: Episode) -> tuple[Episode, Verdict] | None:
        """Play an episode's actions again, and return it with fresh scores and its verdict.

        Return ``None`` if the environment does not answer as it did before.
        """
        with closing(self._flat_env()) as env:
            _, info = env.reset(seed=episode.variation)
            steps = []
            for step in episode.steps:
                *_, info = env.step(step.action)
                if info["transcript"].observation != step.observation:
                    return None
                steps.append(replace(step, score=info["score"]))
        return replace(episode, steps=tuple(steps)), info[VERDICT]

    def cut(self, episode: Episode) -> Episode:
        return episode.labelled(list(enumerate((s.action for s in episode.steps), 1)), "action")

    def reached(self, episode: Episode) -> list[bool]:
        if episode.subgoal_source != "expert":
            return super().reached(episode)
        return [step.done and step.expert for step in episode.steps]

    def _flat_env(self, success: Success | None = None) -> gym.Env:
        flat = self._make_env()
        env = RecordScore(RecordTranscript(flat), success or self._success, self._max_score)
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
        raw_score = info[VERDICT].raw_score
        if raw_score is not None:  # The expert was written for the environment's own scale.
            info = {**info, "score": raw_score}
        advice: Any = self._expert(obs, info)
        match advice:
            case (str(subgoal), str(action)) if subgoal:
                return subgoal, action
        raise InputError(f"The expert returned {quote(advice)}. Return (subgoal, action) strings.")

    def _subgoal(self, obs: Any, info: dict[str, Any]) -> str:
        return self._advice(obs, info)[0]
