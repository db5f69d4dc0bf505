"""Plays a text benchmark's variations with any text executor, and returns each episode's record.

The loop is the shared ``play_episodes``. This module turns its arrays into turns of text, and back.

A benchmark has named *tasks*, each with numbered *variations*, and a *job* is one variation of one
task. An *exchange* is one prompt to the planner, with its reply.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from hierwrap.core.abilities import implements
from hierwrap.core.decisions import Decision
from hierwrap.core.episodes import Episode, Job, Step, TimedDecision, memory_of
from hierwrap.core.errors import InputError, quote
from hierwrap.core.subgoals import Ending
from hierwrap.envs.text.scores import VERDICT
from hierwrap.envs.text.task import TextTask
from hierwrap.policies.multi2.actor import CUT_OFF
from hierwrap.registry.environments import batched_env
from hierwrap.runs.records import FORMAT
from hierwrap.runs.rollout import BatchStep, Start, play_episodes
from hierwrap.runs.text.costs import CostMeter, Costs
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info
from hierwrap.wrappers.checks import split_done

Record = dict[str, Any]
"""One line of an evaluation's ``episodes.jsonl``."""


class Turn(NamedTuple):
    """What an executor may read before an action.

    Attributes:
        world: The index of the episode's world in its batch.
        subgoal: The subgoal to pursue. It is empty without a planner.
        memory: The environment's record of all that the agent has observed.
        steps: The episode's steps so far.
        job: The episode's task and variation, if they are known. They distinguish episodes that
            open with the same text. The agent does not observe them, so keep them out of prompts.
    """

    world: int
    subgoal: str
    memory: Any
    steps: tuple[Step, ...]
    job: Job | None = None


TextExecutor = Callable[[Sequence[Turn]], Sequence[str | tuple[str, str]]]
"""Returns an action for each turn, alone or with who chose it: ``("wait", "fallback")``."""


class ShowsPrompts(Protocol):
    """A text executor that tells what its model was asked for each of the latest turns."""

    @property
    def last_prompts(self) -> list[str]: ...


def play_records(
    task: TextTask,
    arguments: dict[str, Any],
    executor: TextExecutor,
    worlds: int,
    seed: int,
    jobs: Sequence[Job],
) -> Iterator[Record]:
    """Yield each episode's record as it ends, with what its planning and its actions have cost.

    Args:
        arguments: The ``env_id`` and the arguments of the environment.
        worlds: How many episodes are played at a time.
        jobs: The task and the variation of each episode.
    """
    with closing(batched_env(num_envs=min(worlds, len(jobs)), device=None, **arguments)) as batch:
        if batch.hierarchy.task_score is not None:
            raise InputError("A text environment's protocol gives its score. Leave out score=.")
        player = BatchPlayer(batch, executor, jobs)
        starts = (Start(**task.reset_arguments(job, seed)) for job in jobs)
        episodes = play_episodes(
            batch, player.act, starts, [player.watch], keep_decisions=True, keep_exchanges=True
        )
        for episode in episodes:
            job_index = episode.variation  # play_episodes puts the index of the start there
            yield player.finished.pop(job_index).to_record(episode)


def stored_decisions(record: Record) -> tuple[TimedDecision, ...]:
    """Return the decisions in a record. They lack their observations and prompts."""
    decisions = []
    for stored in record.get("decisions", ()):
        decision = Decision(
            world=0,
            agent=0,
            obs=None,
            prompt="",
            options=tuple(stored["options"]),
            subgoal=stored["subgoal"],
            text=stored["subgoal"],
            source=stored["source"],
            # A row for each step: the environment's reward, the subgoal's, and the team's mean.
            rewards=np.array(stored["rewards"], float).reshape(-1, 3),
            ending=Ending[stored["ending"].upper()],
        )
        decisions.append(TimedDecision(stored["step"], decision))
    return tuple(decisions)


@dataclass
class _Playthrough:
    """The text of an episode that is being played, and who chose its subgoals and its actions."""

    info: Info
    start: Step
    job: Job | None
    steps: list[Step] = field(default_factory=list)
    subgoal_sources: Counter[str] = field(default_factory=Counter)
    action_sources: Counter[str] = field(default_factory=Counter)
    costs: Costs = field(default_factory=Costs)
    executor_prompts: list[str] = field(default_factory=list)

    def turn(self, world: int) -> Turn:
        """Return what the executor may read before its next action."""
        return Turn(world, self.info["subgoal"], memory_of(self.info), tuple(self.steps), self.job)

    def add_step(self, action: str, info: Info) -> None:
        """Record an action, given the info that followed it."""
        starts_subgoal = self.info["subgoal_age"] == 0
        if starts_subgoal:
            self.subgoal_sources[self.info["subgoal_source"]] += 1
        _, declares_done = split_done(action)
        done = declares_done or bool(info["subgoal_reached"])
        step = Step.from_info(info, subgoal=self.info["subgoal"], done=done, expert=False)
        self.steps.append(step)
        self.info = info

    def to_record(self, played: Episode) -> Record:
        """Return the finished episode's record, with the outcome and decisions of ``played``."""
        assert self.job is not None, "Only an episode with a job is recorded."
        task, variation = self.job
        episode = dataclasses.replace(
            played,
            task=task,
            variation=variation,
            description=memory_of(self.info).task,
            start=self.start,
            steps=tuple(self.steps),
            subgoal_source="+".join(sorted(self.subgoal_sources)),
        )
        # A subgoal that was queued by an earlier reply was no new question to the planner.
        asked = [decision for _, decision in episode.decisions if not decision.from_queue]
        planner_counts = {
            "decisions": len(asked),
            "fallbacks": sum(decision.source == "fallback" for decision in asked),
            **self.costs.planner,
        }
        record = {
            "format": FORMAT,
            **episode.to_record(),
            "exchanges": _exchange_records(episode),
            "decisions": [_decision_record(timed) for timed in episode.decisions],
            "subgoal_sources": dict(self.subgoal_sources),
            "action_sources": dict(self.action_sources),
            "planner": planner_counts,
            "tokens_used": {role: count for role, count in self.costs.tokens_used.items() if count},
        }
        if self.executor_prompts and episode.score < 100:  # only failures are read so closely
            record["executor_prompts"] = self.executor_prompts
        # A verdict holds the episode's return and success, where the environment reports one.
        if VERDICT in self.info:
            record[VERDICT] = self.info[VERDICT].to_record()
        return record


def _exchange_records(episode: Episode) -> list[Record]:
    """Return the planner's prompts and replies, each with the step that it came before."""
    return [
        {"step": step, "prompt": said.prompt, "reply": said.reply, "rejection": said.rejection}
        for step, decision in episode.decisions
        for said in decision.exchanges
    ]


def _decision_record(timed: TimedDecision) -> Record:
    step, decision = timed
    return {
        "step": step,
        "subgoal": decision.text,
        "options": list(decision.options),
        "source": decision.source,
        "rewards": decision.rewards.round(4).tolist(),
        "ending": decision.ending.name.lower(),
    }


class BatchPlayer:
    """Acts in a batch for a text executor, and keeps the text of every running episode.

    Args:
        jobs: The task and the variation of each start, if they are known in advance.

    Attributes:
        finished: The episodes that have ended, by their index among the starts.
    """

    def __init__(
        self, batch: BatchedSubgoalWrapper, executor: TextExecutor, jobs: Sequence[Job] = ()
    ) -> None:
        self._batch = batch
        self._jobs = jobs
        self._executor = executor
        self._longest_action = batch.env.action_space.max_length
        self._meter = CostMeter(batch.hierarchy, executor)
        self._running: dict[int, _Playthrough] = {}
        self.finished: dict[int, _Playthrough] = {}

    def act(self, obs: object, info: Info) -> np.ndarray:
        """Return the actions, ``[worlds, 1]``. A world without a running episode gets ""."""
        turns = [running.turn(world) for world, running in sorted(self._running.items())]
        replies = self._executor(turns)
        if isinstance(replies, str) or len(replies) != len(turns):
            raise InputError(
                f"The executor must return a list of {len(turns)} actions, one a turn."
            )

        if implements(self._executor, ShowsPrompts):
            for turn, prompt in zip(turns, self._executor.last_prompts, strict=True):
                self._running[turn.world].executor_prompts.append(prompt)

        actions = np.full(info["subgoal"].shape, "", object)
        for turn, reply in zip(turns, replies, strict=True):
            action, source = reply if isinstance(reply, tuple) else (reply, "executor")
            if not isinstance(action, str):
                raise InputError(f"The executor returned {quote(action)}. Return strings.")
            # A model that rambles wastes its step, and does not end the evaluation. The action
            # is shortened, and counted under a source such as "executor, cut off".
            if len(action) > self._longest_action and not source.endswith(CUT_OFF):
                source += CUT_OFF
            actions[turn.world] = action[: self._longest_action]
            self._running[turn.world].action_sources[source] += 1
        return actions

    def watch(self, step: BatchStep) -> None:
        """Add a step or a reset of the batch to its worlds' episodes."""
        for world in np.flatnonzero(step.worlds).tolist():
            info = self._info_of(world, step)
            if step.actions is None:
                job = self._jobs[step.episodes[world]] if self._jobs else None
                self._running[world] = _Playthrough(info, Step.from_info(info), job)
            else:
                self._running[world].add_step(step.actions[world, 0], info)

        exchanges = [said for decision in step.decisions for said in decision.exchanges]
        costs = {world: running.costs for world, running in self._running.items()}
        self._meter.charge(costs, exchanges)
        for world in np.flatnonzero(step.finished).tolist():
            self.finished[int(step.episodes[world])] = self._running.pop(world)

    def _info_of(self, world: int, step: BatchStep) -> Info:
        """Return one world's info as its environment gave it, with the keys about its subgoal."""
        _, env_info = self._batch.scene.view(world, 0)  # a text world has only agent 0
        info = dict(env_info)
        for key, values in step.info.items():
            if key.startswith("subgoal"):
                info[key] = values[world, 0]
        info["subgoal_age"] = self._batch.hierarchy.ages[world, 0]
        return info
