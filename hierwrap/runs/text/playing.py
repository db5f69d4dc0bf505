"""Playing variations with any text executor, several worlds at a time."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hierwrap.core.episodes import Episode, Job, Step, memory_of
from hierwrap.core.errors import InputError, quote
from hierwrap.core.llm_planner import Exchange, LLMPlanner
from hierwrap.core.text_task import TextTask
from hierwrap.wrappers.actions import split_done
from hierwrap.wrappers.vector import SubgoalVectorEnv


class Turn(NamedTuple):
    """What an executor may read. ``steps`` are the episode's so far, so none at its start."""

    world: int
    subgoal: str
    memory: Any
    steps: tuple[Step, ...]


TextExecutor = Callable[[Sequence[Turn]], Sequence[str | tuple[str, str]]]
"""Returns an action for each turn, alone or with who chose it: ``("wait", "fallback")``."""


@dataclass
class Playthrough:
    """An episode as it is played, and how many subgoals and actions came from each source."""

    job: Job
    info: dict[str, Any]
    steps: list[Step] = field(default_factory=list)
    exchanges: list[dict[str, Any]] = field(default_factory=list)
    """A language planner's prompts and replies, each with the step that it came before."""
    subgoal_sources: Counter[str] = field(default_factory=Counter)
    action_sources: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._start = Step.from_info(self.info)

    @property
    def episode(self) -> Episode:
        description, steps = memory_of(self.info).task, tuple(self.steps)
        source = "+".join(sorted(self.subgoal_sources))
        return Episode(*self.job, "played", description, self._start, steps, source)

    def turn(self, world: int) -> Turn:
        return Turn(world, self.info["subgoal"], memory_of(self.info), tuple(self.steps))

    def add(self, action: str, source: str, info: dict[str, Any]) -> None:
        if self.info["subgoal_changed"] or not self.steps:
            self.subgoal_sources[self.info["subgoal_source"]] += 1
        self.action_sources[source] += 1
        done = split_done(action)[1] or bool(info["subgoal_reached"])
        self.steps.append(
            Step.from_info(info, subgoal=self.info["subgoal"], done=done, expert=False)
        )
        self.info = info


def play(
    envs: SubgoalVectorEnv,
    task: TextTask,
    executor: TextExecutor,
    jobs: Iterable[Job],
    seed: int = 0,
) -> Iterator[Playthrough]:
    """Yield each episode as it ends. ``envs`` must have no more worlds than there are jobs."""
    # A model that rambles wastes its step, and does not end the evaluation.
    waiting, limit = deque(jobs), envs.single_action_space.max_length
    running: dict[int, Playthrough] = {}
    log: list[Exchange] = []
    if isinstance(planner := envs.hierarchy.planner, LLMPlanner):
        planner.log = log
    while waiting or running:
        idle = [world for world in range(envs.num_envs) if world not in running]
        if starting := {world: waiting.popleft() for world in idle[: len(waiting)]}:
            running |= _start(envs, task, starting, seed)
        _file_exchanges(log, running)
        choices = _decide(executor, [running[world].turn(world) for world in sorted(running)])
        actions = [choices[w][0][:limit] if w in choices else None for w in range(envs.num_envs)]
        _, _, terminated, truncated, infos = envs.step(actions)
        for world, choice in choices.items():
            running[world].add(*choice, _info_of(infos, world))
            if terminated[world] or truncated[world]:
                yield running.pop(world)


def _start(
    envs: SubgoalVectorEnv, task: TextTask, jobs: dict[int, Job], seed: int
) -> dict[int, Playthrough]:
    options: list[Any] = [None] * envs.num_envs
    seeds: list[Any] = [None] * envs.num_envs
    for world, job in jobs.items():
        arguments = task.reset_arguments(job, seed)
        options[world], seeds[world] = arguments["options"], arguments["seed"]
    _, infos = envs.reset(seed=seeds, options=options)
    return {world: Playthrough(job, _info_of(infos, world)) for world, job in jobs.items()}


def _file_exchanges(log: list[Exchange], running: dict[int, Playthrough]) -> None:
    for world, _, prompt, reply, rejection in log:
        said = {"prompt": prompt, "reply": reply, "rejection": rejection}
        running[world].exchanges.append({"step": len(running[world].steps), **said})
    log.clear()


def _decide(executor: TextExecutor, turns: list[Turn]) -> dict[int, tuple[str, str]]:
    replies = executor(turns)
    if isinstance(replies, str) or len(replies) != len(turns):
        raise InputError(f"The executor must return a list of {len(turns)} actions, one a turn.")
    choices = {}
    for turn, reply in zip(turns, replies, strict=True):
        action, source = reply if isinstance(reply, tuple) else (reply, "executor")
        if not isinstance(action, str):
            raise InputError(f"The executor returned the action {quote(action)}. Return strings.")
        choices[turn.world] = action, source
    return choices


def _info_of(infos: dict[str, Any], world: int) -> dict[str, Any]:
    return {key: values[world] for key, values in infos.items() if not key.startswith("_")}
