"""A `TextTask` made of any Gymnasium environment that takes and gives text.

``hierwrap.register_text`` makes one of these for a user's environment.

A *variation* is a numbered instance of a task, and a *job* is a task's name with one variation. A
*raw view* is a way to write prompts from the environment's own words alone. An episode's *opening*
is its task's description with its first observation. Multi² is the method that trains a planner and
an executor that are both language models.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any, Unpack

import gymnasium as gym
import numpy as np

from hierwrap.core.assembly import DEFAULT_PLANNER, HierarchyOptions
from hierwrap.core.episodes import Episode, Job, Recorder
from hierwrap.core.errors import InputError, check_choice, check_count, quote
from hierwrap.core.llm import LLM
from hierwrap.core.metrics import EpisodeMetrics, check_metrics_and_score
from hierwrap.core.spaces import FreeText
from hierwrap.core.specs import PlannerLike
from hierwrap.core.success import Success
from hierwrap.envs.text.expert_play import Expert, ExpertPlay
from hierwrap.envs.text.leaks import HeldOutOpenings, Leak, Opening
from hierwrap.envs.text.raw_view import RawTranslator, RecordTranscript, find_raw_prompts
from hierwrap.envs.text.scores import VERDICT, RecordScore, Verdict, check_scoring
from hierwrap.envs.text.task import EvalProtocol, ImportHooks, TextTask, TrainingHooks
from hierwrap.envs.text.trained_views import planner_view
from hierwrap.wrappers.single import SubgoalWrapper

_SEEDS = {"test": range(1000), "dev": range(1000, 2000), "train": range(2000, 1_000_000)}
_REPLAN_EVERY = 12


class GymTextTask(TextTask):
    """A benchmark whose variations are seeds.

    Args:
        make_env, expert, max_steps, success, max_score, metrics: As for ``register_text``.
        prompt: The name of a raw view.
        protocol: The rules of evaluation, which also name the tasks. The default has one task,
            ``"main"``, and plays the first 100 seeds of the split.
    """

    def __init__(
        self,
        make_env: Callable[[], gym.Env],
        expert: Expert | None = None,
        max_steps: int = 50,
        prompt: str = "raw",
        *,
        success: Success | None = None,
        max_score: float | None = None,
        metrics: EpisodeMetrics | None = None,
        protocol: EvalProtocol | None = None,
    ) -> None:
        check_count("max_steps", max_steps)
        check_scoring(success, max_score)
        check_metrics_and_score(metrics, score=None)
        if protocol is None:
            protocol = EvalProtocol(
                name="seeds", topics={"main": "All"}, max_steps=max_steps, variations=100
            )
        super().__init__(protocol.tasks, [protocol], prompt, find_raw_prompts(prompt))
        self.training = ExpertTrainingHooks()
        self.imports = _ImportsByOpening(self)
        self._make_env = make_env
        self._expert = expert
        self.has_expert = expert is not None
        self._max_steps = max_steps
        self._success = success
        self._max_score = max_score
        self._metrics = metrics

    def make(
        self,
        planner: PlannerLike = "",
        *,
        prompt: str | None = None,
        max_steps: int | None = None,
        **parts: Unpack[HierarchyOptions],
    ) -> SubgoalWrapper:
        """Return the environment under a planner. The default is the expert, if there is one.

        A planner that Multi² trained gets the ``prompt`` and the ``queue`` of its training. With
        ``queue``, one reply may list several subgoals, which are pursued in turn.
        """
        if not planner:
            planner = "rule" if self._expert else DEFAULT_PLANNER
        if max_steps is None:
            max_steps = self._max_steps
        prompt, queue = planner_view(planner, prompt, parts.get("queue"), self.prompt)
        prompts = find_raw_prompts(prompt or self.prompt)

        arguments: dict[str, Any] = {
            "replan_every": _REPLAN_EVERY,
            "rule": self._subgoal if self._expert else None,
            "metrics": self._metrics,
        }
        if parts.get("describe") is None:
            if parts.get("options") is not None:
                raise InputError("The raw view lists no options. Give describe= with options=.")
            arguments["translator"] = RawTranslator(prompts, queue)
        arguments.update(parts)
        arguments["queue"] = queue

        # The flat environment calls success=, so that the score and is_success cannot disagree.
        env = self.flat_env(arguments.pop("success", None))
        return SubgoalWrapper(env, planner, max_steps=max_steps, **arguments)

    def flat_env(self, success: Success | None = None) -> gym.Env:
        """Return a new environment without subgoals, whose infos hold a transcript and a score."""
        base = self._make_env()
        env = RecordScore(RecordTranscript(base), success or self._success, self._max_score)
        # A user's environment may leave out its spaces.
        env.observation_space = getattr(base, "observation_space", FreeText(100_000))
        env.action_space = getattr(base, "action_space", FreeText(1000))
        if not isinstance(env.action_space, gym.spaces.Text):
            raise InputError(f"A text environment takes strings, not {env.action_space}.")
        return env

    def variations(self, task: str, split: str) -> Sequence[int]:
        check_choice("split", split, _SEEDS)
        return _SEEDS[split]

    def reset_arguments(self, job: Job, seed: int) -> dict[str, Any]:
        _, variation = job
        return {"seed": variation, "options": {}}

    def demonstrate(
        self, job: Job, kinds: Sequence[str], rng: np.random.Generator, llm: LLM | None
    ) -> list[Episode]:
        """Return the expert's episode, and one with random actions for each of ``kinds``.

        The list is empty if the expert fails. An episode in which it gets lost is left out.

        Args:
            kinds: Each is ``"noisy"`` or ``"failing"``, as `ExpertPlay.perturb` takes it.
            llm: A *cutter*, which is a model that divides an episode into subgoals. It is refused.
        """
        if llm is not None:
            raise InputError("This environment's expert names the subgoals. Leave out the cutter.")
        with closing(self.flat_env()) as env:
            play = ExpertPlay(env, self._ask_expert, job, self._max_steps)
            demo = play.demonstrate()
            if demo is None:
                return []
            perturbed = [play.perturb(demo, kind, rng) for kind in kinds]
        kept = [episode for episode in perturbed if episode is not None]
        if len(kept) < len(perturbed):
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
        with closing(self.flat_env()) as env:
            _, info = env.reset(seed=episode.variation)
            steps = []
            for step in episode.steps:
                *_, info = env.step(step.action)
                if info["transcript"].observation != step.observation:
                    return None
                steps.append(replace(step, score=info["score"]))
        return replace(episode, steps=tuple(steps)), info[VERDICT]

    def _ask_expert(self, obs: Any, info: dict[str, Any]) -> tuple[str, str]:
        """Return the expert's ``(subgoal, action)``, and refuse any other kind of answer."""
        if self._expert is None:
            raise InputError(
                "This environment has no expert. Register it with one, or import episodes with "
                "`hierwrap data --import` and train with --set data=FOLDER."
            )
        # RecordScore has rescaled info["score"] to run to 100. The expert was written for the
        # environment's own score, which the verdict keeps.
        raw_score = info[VERDICT].raw_score
        if raw_score is not None:
            info = {**info, "score": raw_score}
        answer: object = self._expert(obs, info)
        match answer:
            case (str(subgoal), str(action)) if subgoal:
                return subgoal, action
        raise InputError(f"The expert returned {quote(answer)}. Return (subgoal, action) strings.")

    def _subgoal(self, obs: Any, info: dict[str, Any]) -> str:
        """Return the expert's subgoal, as the planner ``"rule"``.

        This method must not be renamed. Its qualified name is in the planner's fingerprint, which
        must be unchanged for a stored run to resume.
        """
        subgoal, _ = self._ask_expert(obs, info)
        return subgoal


class ExpertTrainingHooks(TrainingHooks):
    """Trusts an expert that ends a subgoal, even in an episode that is not solved."""

    def reached(self, episode: Episode) -> list[bool]:
        if episode.subgoal_source != "expert":
            return super().reached(episode)
        return [step.done and step.expert for step in episode.steps]


class _ImportsByOpening(ImportHooks):
    """Recognises a test episode by comparing its opening with those of the live environment."""

    _task: GymTextTask

    def leak_in_text(self, episode: Episode) -> Leak | None:
        return self._held_out.leak(episode)

    @cached_property
    def _held_out(self) -> HeldOutOpenings:
        """The openings that only test episodes have. Finding them takes many resets."""
        task = self._task
        most_played = max(protocol.variations for protocol in task.protocols.values())
        tested = [
            (name, variation)
            for name in task.tasks
            for variation in task.variations(name, "test")[:most_played]
        ]
        trained = (
            (name, variation) for name in task.tasks for variation in task.variations(name, "train")
        )
        with closing(task.flat_env()) as env:

            def opening_of(job: Job) -> Opening:
                recorder = Recorder(env, job, **task.reset_arguments(job, seed=0))
                memory = recorder.memory
                return Opening.of(memory.task, memory.observation)

            return HeldOutOpenings(map(opening_of, tested), map(opening_of, trained))
