"""A `TextTask` made of any Gymnasium environment that takes and gives text.

``hierwrap.register_text`` makes one of these for a user's environment.

A *variation* is a numbered instance of a task, and a *job* is a task's name with one variation. A
*raw view* is a way to write prompts from the environment's own words alone. An episode's *opening*
is its task's description with its first observation. Multi² is the method that trains a planner and
an executor that are both language models.
"""

import copy
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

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
from hierwrap.envs.text.finding import labelled_like
from hierwrap.envs.text.gold_play import GoldPlay
from hierwrap.envs.text.gym_hooks import ExpertTrainingHooks, GoldTrainingHooks, StackTrainingHooks
from hierwrap.envs.text.leaks import HeldOutOpenings, Leak, Opening
from hierwrap.envs.text.llm_cutter import cut_with_model
from hierwrap.envs.text.named_tasks import DEFAULT_SPLITS, NamedTasks, Splits
from hierwrap.envs.text.raw_view import RawTranslator
from hierwrap.envs.text.scores import VERDICT, RecordScore, Verdict, check_scoring
from hierwrap.envs.text.stack_view import StackPrompts
from hierwrap.envs.text.task import EvalProtocol, ImportHooks, TextTask
from hierwrap.envs.text.trained_views import planner_view
from hierwrap.envs.text.transcript import ListActions, RecordTranscript
from hierwrap.envs.text.views import find_raw_prompts
from hierwrap.wrappers.single import SubgoalWrapper

_REPLAN_EVERY = 12
# hierwrap reads these arguments of an id itself, and never passes them to the user's make_env.
_OUR_ARGUMENTS = {
    "planner",
    "prompt",
    "max_steps",
    "break_loops",
    "split",
    *HierarchyOptions.__optional_keys__,
}


class GymTextTask(TextTask):
    """A benchmark whose variations are seeds.

    Args:
        protocol: The rules of evaluation. The default plays the first 100 seeds of the split, for
            each of ``tasks``, or for one task called ``"main"``.
        The others: As for ``register_text``.
    """

    def __init__(
        self,
        make_env: Callable[..., gym.Env],
        expert: Expert | None = None,
        max_steps: int = 50,
        prompt: str = "raw",
        *,
        success: Success | None = None,
        max_score: float | None = None,
        metrics: EpisodeMetrics | None = None,
        demonstration: ListActions | None = None,
        valid_actions: ListActions | None = None,
        tasks: Sequence[str] = (),
        splits: Splits = DEFAULT_SPLITS,
        protocol: EvalProtocol | None = None,
    ) -> None:
        check_count("max_steps", max_steps)
        check_scoring(success, max_score)
        check_metrics_and_score(metrics, score=None)
        if protocol is None:
            protocol = _seeds_protocol(tasks or ["main"], max_steps)
        super().__init__(protocol.tasks, [protocol], prompt, find_raw_prompts(prompt))
        if isinstance(self.prompts, StackPrompts):
            if demonstration is not None:
                raise InputError("Found subgoals form no stack. Give raw-stack an expert instead.")
            self.training = StackTrainingHooks()
        elif demonstration is None:
            self.training = ExpertTrainingHooks()
        else:
            self.training = GoldTrainingHooks()
        self.imports = _ImportsByOpening(self)
        self._make_env = make_env
        self._expert = expert
        self._demonstration = demonstration
        self._valid_actions = valid_actions
        self._has_named_tasks = bool(tasks)
        self._splits = splits
        self.has_expert = expert is not None or demonstration is not None
        self.has_rule = expert is not None
        self.has_valid_actions = valid_actions is not None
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
        break_loops: bool = False,
        **parts: Any,
    ) -> SubgoalWrapper:
        """Return the text game under a planner. The default is its expert, or else Flan-T5-small.

        A planner that Multi² trained gets the ``prompt`` and the ``queue`` of its training. With
        ``queue``, one reply may list several subgoals, which are pursued in turn.

        Args:
            break_loops: Whether to reject a subgoal that has lost points, or that has just been
                tried twice. A local model's next likeliest subgoal then takes its place.
            **parts: The arguments of ``SubgoalWrapper``, and the game's own, such as ``task``.
        """
        task = self.configured(parts)
        parts = {name: value for name, value in parts.items() if not self._is_for_flat_env(name)}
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
            arguments["translator"] = RawTranslator(prompts, queue, break_loops)
        arguments.update(parts)
        arguments["queue"] = queue

        # The flat environment calls success=, so that the score and is_success cannot disagree.
        env = task.flat_env(arguments.pop("success", None))
        return SubgoalWrapper(env, planner, max_steps=max_steps, **arguments)

    def configured(self, arguments: Mapping[str, Any]) -> Self:
        """Return the benchmark with the flat environment's arguments, and with ``task`` chosen."""
        declared = {name.lower(): name for name in self._parameters}
        options = {
            declared.get(name.lower(), name): value
            for name, value in arguments.items()
            if self._is_for_flat_env(name) and value is not None
        }
        if not options:
            return self
        other = copy.copy(self)
        other.imports = _ImportsByOpening(other)
        if self._has_named_tasks and "task" in options:
            protocol = _seeds_protocol(self.task_names(options.pop("task")), self._max_steps)
            other.protocols = {protocol.name: protocol}
        other.env_options = options
        return other

    def flat_env(self, success: Success | None = None, task: str = "") -> gym.Env:
        """Return a new environment without subgoals, whose infos hold a transcript and a score.

        Args:
            task: The named task to begin with. The default is the protocol's first.
        """
        make_env = partial(self._make_env, **self.env_options)
        if self._has_named_tasks:
            (protocol,) = self.protocols.values()
            base: gym.Env = NamedTasks(make_env, self.tasks, task or protocol.tasks[0])
        else:
            base = make_env()
        recorded = RecordTranscript(base, self._valid_actions)
        env = RecordScore(recorded, success or self._success, self._max_score)
        # A user's environment may leave out its spaces.
        env.observation_space = getattr(base, "observation_space", FreeText(100_000))
        env.action_space = getattr(base, "action_space", FreeText(1000))
        if not isinstance(env.action_space, gym.spaces.Text):
            raise InputError(f"A text environment takes strings, not {env.action_space}.")
        return env

    def variations(self, task: str, split: str) -> Sequence[int]:
        check_choice("split", split, self._splits)
        return self._splits[split]

    def reset_arguments(self, job: Job, seed: int) -> dict[str, Any]:
        task, variation = job
        return {"seed": variation, "options": {"task": task} if self._has_named_tasks else {}}

    def env_arguments(self, protocol: EvalProtocol, split: str) -> dict[str, Any]:
        arguments = super().env_arguments(protocol, split)
        if self._has_named_tasks:
            arguments["task"] = protocol.tasks[0]
        return arguments

    def demonstrate(
        self, job: Job, kinds: Sequence[str], rng: np.random.Generator, llm: LLM | None
    ) -> list[Episode]:
        """Return the expert's episode, and one with random actions for each of ``kinds``.

        The list is empty if the expert fails. An episode in which it gets lost is left out.

        Args:
            kinds: Each is ``"noisy"`` or ``"failing"``, as `ExpertPlay.perturb` takes it.
            llm: A *cutter*, which is a model that divides an episode into subgoals.
        """
        task, _ = job
        with closing(self.flat_env(task=task)) as env:
            play: GoldPlay | ExpertPlay
            if self._demonstration is not None:
                play = GoldPlay(env, self._demonstration, job, self._max_steps)
            else:
                play = ExpertPlay(env, self._ask_expert, job, self._max_steps)
            demo = play.demonstrate()
            if demo is None:
                return []
            perturbed = [play.perturb(demo, kind, rng) for kind in kinds]
        kept = [episode for episode in perturbed if episode is not None]
        if llm is not None:
            demo = cut_with_model(demo, llm)
        if self._demonstration is not None and demo.has_subgoals:
            kept = [labelled_like(demo, episode) for episode in kept]
        elif self._expert is not None and llm is not None:  # it may take other ways after a mistake
            kept = [cut_with_model(episode, llm) for episode in kept]
        if self._expert is not None and len(kept) < len(perturbed):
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

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        """The parameters of the function that makes the flat environment."""
        return inspect.signature(self._make_env).parameters

    def _is_for_flat_env(self, name: str) -> bool:
        """Return whether an argument of the id belongs to the flat environment."""
        name = name.lower()
        if name == "task":
            return self._has_named_tasks
        takes_any = any(each.kind == each.VAR_KEYWORD for each in self._parameters.values())
        is_taken = takes_any or name in map(str.lower, self._parameters)
        return is_taken and name not in _OUR_ARGUMENTS

    def _ask_expert(self, obs: Any, info: dict[str, Any]) -> tuple[str, str]:
        """Return the expert's ``(subgoal, action)``, and refuse any other kind of answer."""
        if self._expert is None:
            raise InputError(
                "This environment has no expert. Register it with one or with demonstration=. Or "
                "import episodes with `hierwrap data --import`, and train with --set data=FOLDER."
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


def _seeds_protocol(tasks: Sequence[str], max_steps: int) -> EvalProtocol:
    return EvalProtocol("seeds", dict.fromkeys(tasks, "All"), max_steps, variations=100)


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
