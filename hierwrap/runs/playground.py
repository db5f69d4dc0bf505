"""One world of a config's environment with an executor, in which training episodes are played.

Numeric and text environments start their episodes and take their actions in different ways. A
Playground hides that from ``hierwrap.check`` and ``hierwrap.to_trl``. It never plays a dev or a
test episode.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hierwrap.core.episodes import Job, Step
from hierwrap.core.errors import InputError
from hierwrap.core.specs import PlannerLike
from hierwrap.envs.text.raw_view import RawPrompts
from hierwrap.envs.text.task import TextTask
from hierwrap.envs.text.transcript import Transcript
from hierwrap.policies.training import seeded
from hierwrap.registry.environments import batched_env
from hierwrap.runs.config import Config
from hierwrap.runs.numeric.executors import folder_of_weights, make_env, read_executor
from hierwrap.runs.numeric.untrained import random_executor
from hierwrap.runs.rollout import BatchStep, ExecutorLike, Start, Watcher, rollout
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

if TYPE_CHECKING:
    from hierwrap.runs.text.playing import TextExecutor, Turn

_MOST_VARIATIONS = 10_000  # of each task of a text environment


@dataclass
class Playground:
    """A batch of one world, and what plays in it.

    Attributes:
        start_of: Returns the arguments of the reset, given an episode's number from 0.
        watchers: What the executor needs to be shown of each step.
        executor_prompts: What a text executor would have been asked in the expert's place.
    """

    batch: BatchedSubgoalWrapper
    executor: ExecutorLike
    start_of: Callable[[int], Start]
    watchers: Sequence[Watcher] = ()
    executor_prompts: Sequence[str] = ()

    def play(self, episode: int, goes_on: Callable[[BatchStep], bool]) -> None:
        """Play an episode. ``goes_on`` is shown its reset and each step, and may stop it early.

        The same number gives the same episode, if the planner makes the same choices.
        """
        start = self.start_of(episode)
        with seeded(start.seed or 0):  # an executor that samples draws from the global generators
            for step in rollout(self.batch, self.executor, [start]):
                for watcher in self.watchers:
                    watcher(step)
                if not goes_on(step):
                    return


@contextlib.contextmanager
def untrained_playground(config: Config) -> Iterator[Playground]:
    """Yield a Playground under the config's planner, with an executor that needs no training.

    A numeric environment's actions are random, and a text environment's are its expert's.
    """
    if not config.is_text:
        with contextlib.closing(make_env(config, worlds=1)) as batch:
            yield _numeric(config, batch, random_executor(batch, config.seed))
        return

    from hierwrap.runs.text.agents import text_task

    with contextlib.closing(text_task(config)) as task:
        expert = _ExpertReplay(task)
        arguments = _untrained_arguments(config, task)
        with _text(config, task, arguments, expert, expert.prepare) as playground:
            playground.executor_prompts = expert.prompts
            yield playground


@contextlib.contextmanager
def trained_playground(
    config: Config, run: Path | None, planner: PlannerLike
) -> Iterator[Playground]:
    """Yield a Playground with a run's frozen executor, under any planner.

    Args:
        config: The run's config for evaluation.
        run: The folder of its weights, or ``None`` for the shipped adapters of a text preset.
    """
    if not config.is_text:
        weights = folder_of_weights(run)
        with contextlib.closing(make_env(config, worlds=1, planner=planner)) as batch:
            executor, _ = read_executor(config, weights, batch)
            yield _numeric(config, batch, executor)
        return

    from hierwrap.runs.text.agents import env_arguments, make_player, text_task

    arguments = env_arguments(config, run) | {"planner": planner}
    player = make_player(config, run)
    with (
        contextlib.closing(text_task(config)) as task,
        _text(config, task, arguments, player) as playground,
    ):
        yield playground


def _untrained_arguments(config: Config, task: TextTask) -> dict[str, Any]:
    """Return the arguments of a text environment, with a stand-in for a planner to be trained."""
    from hierwrap.runs.text.agents import METHODS, given_arguments, is_served

    settings = config.executor_settings
    if config.planner:
        return given_arguments(config)
    if not METHODS[config.executor].planner:
        planner = "none"
    elif is_served(config):
        planner = settings.planner_model or settings.model
    else:
        planner = "rule" if task.has_rule else f"hf:{settings.model}"
    view = {"prompt": task.prompt, "queue": settings.whole_plan}
    return view | given_arguments(config) | {"planner": planner}


def _numeric(config: Config, batch: BatchedSubgoalWrapper, executor: ExecutorLike) -> Playground:
    first_seed = config.episode_seed("train")
    return Playground(batch, executor, lambda episode: Start(first_seed + episode))


@contextlib.contextmanager
def _text(
    config: Config,
    task: TextTask,
    arguments: dict[str, Any],
    executor: "TextExecutor",
    on_start: Callable[[Job], None] = lambda job: None,
) -> Iterator[Playground]:
    """Yield a Playground whose episodes are train variations of the protocol's tasks, in turn."""
    from hierwrap.runs.text.agents import evaluated_tasks
    from hierwrap.runs.text.evaluation import find_protocol, take_turns
    from hierwrap.runs.text.playing import BatchPlayer

    arguments = dict(arguments)
    arguments.pop("split", None)
    protocol = find_protocol(task, config.executor_settings.protocol)
    arguments.pop("task", None)
    names = evaluated_tasks(config, task)
    jobs = take_turns(
        [(name, variation) for variation in task.variations(name, "train")[:_MOST_VARIATIONS]]
        for name in names
    )
    if not jobs:
        raise InputError(f"The train split has no variation of {', '.join(names)}.")

    def start_of(episode: int) -> Start:
        job = jobs[episode % len(jobs)]
        on_start(job)
        return Start(**task.reset_arguments(job, config.seed))

    arguments = task.env_arguments(protocol, "train") | arguments
    with contextlib.closing(batched_env(config.env_id, device=None, **arguments)) as batch:
        player = BatchPlayer(batch, executor)
        yield Playground(batch, player.act, start_of, [player.watch])


class _ExpertReplay:
    """A text executor that repeats the expert's actions, whatever its subgoals are.

    Where there is no expert, or its actions have run out, it answers with its subgoal's text.
    """

    def __init__(self, task: TextTask) -> None:
        self._task = task
        self._steps: Sequence[Step] = ()
        self.prompts: list[str] = []
        self._demonstrate = functools.cache(self._demonstration_of)

    def prepare(self, job: Job) -> None:
        """Get the actions of the episode that is about to start."""
        self._steps = self._demonstrate(job)

    def __call__(self, turns: Sequence["Turn"]) -> list[str]:
        (turn,) = turns
        # A planner that the user named may bring a view of its own, with another kind of memory.
        if isinstance(turn.memory, Transcript) == isinstance(self._task.prompts, RawPrompts):
            self.prompts.append(self._task.prompts.executor(turn.memory, turn.subgoal, 0))
        if len(turn.steps) >= len(self._steps):
            return [f"{turn.subgoal} [done]"]
        step = self._steps[len(turn.steps)]
        return [f"{step.action} [done]" if step.done else step.action]

    def _demonstration_of(self, job: Job) -> Sequence[Step]:
        if not self._task.has_expert:
            return ()
        episodes = self._task.demonstrate(job, (), np.random.default_rng(0), None)
        return episodes[0].steps if episodes else ()
