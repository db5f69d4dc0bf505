"""Playing variations with any text executor, several worlds at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hierwrap.core.episodes import Episode, Job, Step, memory_of
from hierwrap.core.errors import InputError, quote
from hierwrap.core.llm_planner import Exchange, LLMPlanner
from hierwrap.envs.text.scores import VERDICT
from hierwrap.envs.text.task import TextTask
from hierwrap.policies.executors.text.actor import CUT_OFF
from hierwrap.runs.rollout import Start, rollout
from hierwrap.runs.text.costs import CostMeter, Costs
from hierwrap.wrappers.actions import split_done
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info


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
    info: Info
    start: Step
    steps: list[Step] = field(default_factory=list)
    exchanges: list[dict[str, Any]] = field(default_factory=list)
    """A language planner's prompts and replies, each with the step that it came before."""
    subgoal_sources: Counter[str] = field(default_factory=Counter)
    action_sources: Counter[str] = field(default_factory=Counter)
    costs: Costs = field(default_factory=Costs)
    queue: list[str] = field(default_factory=list)
    """The subgoals that wait behind the present one."""

    def count_decision(self, queue: list[str], was_asked: bool) -> None:
        """Count the subgoal that was just given as a decision, unless it came from the queue."""
        if was_asked or [self.info["subgoal"], *queue] != self.queue:
            self.costs.planner["decisions"] += 1
            self.costs.planner["fallbacks"] += int(self.info["subgoal_source"] == "fallback")
        self.queue = queue

    def add(self, action: str, info: Info) -> None:
        if self.info["subgoal_age"] == 0:
            self.subgoal_sources[self.info["subgoal_source"]] += 1
        done = split_done(action)[1] or bool(info["subgoal_reached"])
        step = Step.from_info(info, subgoal=self.info["subgoal"], done=done, expert=False)
        self.steps.append(step)
        self.info = info

    def to_record(self) -> dict[str, Any]:
        task, source = memory_of(self.info).task, "+".join(sorted(self.subgoal_sources))
        episode = Episode(*self.job, "played", task, self.start, tuple(self.steps), source)
        record = episode.to_record() | {
            "exchanges": self.exchanges,
            "subgoal_sources": dict(self.subgoal_sources),
            "action_sources": dict(self.action_sources),
            "planner": dict(self.costs.planner),
            "tokens_used": dict(+self.costs.tokens_used),
        }
        if VERDICT in self.info:
            record[VERDICT] = self.info[VERDICT].to_record()
        return record


class _TurnExecutor:
    """A text executor as an `Executor`. ``running`` holds each acting world's episode."""

    def __init__(self, executor: TextExecutor, longest_action: int) -> None:
        self._executor, self._longest_action = executor, longest_action
        self.running: dict[int, Playthrough] = {}

    def __call__(self, obs: Any, info: Info) -> np.ndarray:
        turns = [
            Turn(world, own.info["subgoal"], memory_of(own.info), tuple(own.steps))
            for world, own in sorted(self.running.items())
        ]
        replies, actions = self._executor(turns), np.full(info["subgoal"].shape, "", object)
        if isinstance(replies, str) or len(replies) != len(turns):
            raise InputError(
                f"The executor must return a list of {len(turns)} actions, one a turn."
            )
        for turn, reply in zip(turns, replies, strict=True):
            action, source = reply if isinstance(reply, tuple) else (reply, "executor")
            if not isinstance(action, str):
                raise InputError(f"The executor returned {quote(action)}. Return strings.")
            # A model that rambles wastes its step, and does not end the evaluation.
            if len(action) > self._longest_action and not source.endswith(CUT_OFF):
                source += CUT_OFF
            actions[turn.world] = action[: self._longest_action]
            self.running[turn.world].action_sources[source] += 1
        return actions


def play(
    batch: BatchedSubgoalWrapper,
    task: TextTask,
    executor: TextExecutor,
    jobs: Sequence[Job],
    seed: int,
) -> Iterator[Playthrough]:
    """Yield each episode as it ends. ``batch`` must have no more worlds than there are jobs."""
    actor, log = _TurnExecutor(executor, batch.env.action_space.max_length), list[Exchange]()
    if isinstance(planner := batch.hierarchy.planner, LLMPlanner):
        planner.log = log
    running = actor.running
    meter = CostMeter(batch.hierarchy, executor)
    for step in rollout(batch, actor, (Start(**task.reset_arguments(job, seed)) for job in jobs)):
        for world in np.flatnonzero(step.worlds).tolist():
            own = {key: step.info[key][world, 0] for key in step.info if key.startswith("subgoal")}
            own["subgoal_age"] = batch.hierarchy.ages[world, 0]
            info = batch.scene.view(world, 0)[1] | own
            if step.actions is None:
                running[world] = Playthrough(jobs[step.episodes[world]], info, Step.from_info(info))
            else:
                running[world].add(step.actions[world, 0], info)
        for world, _, prompt, reply, rejection in log:
            said = {"prompt": prompt, "reply": reply, "rejection": rejection}
            running[world].exchanges.append({"step": len(running[world].steps), **said})
        asked = {exchange.world for exchange in log}
        playing = np.flatnonzero(step.worlds & ~step.finished).tolist()
        for world in playing:
            if planner is not None and batch.hierarchy.ages[world, 0] == 0:
                running[world].count_decision(_queue(batch, world), world in asked)
        meter.charge({world: running[world].costs for world in running}, log)
        log.clear()
        yield from map(running.pop, np.flatnonzero(step.finished).tolist())


def _queue(batch: BatchedSubgoalWrapper, world: int) -> list[str]:
    subgoals = batch.hierarchy.subgoals
    if not subgoals.queued[world, 0]:
        return []
    return [str(subgoal) for subgoal in subgoals.queues[world, 0]]
