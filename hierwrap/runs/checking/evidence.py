"""Plays episodes in a Playground, and keeps what they show about the environment's subgoals."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from hierwrap.core.arrays import to_numpy
from hierwrap.core.decisions import Decision
from hierwrap.core.events import EventReward
from hierwrap.core.llm import LLM
from hierwrap.core.rewards import FunctionReward
from hierwrap.core.subgoals import Ending
from hierwrap.runs.playground import Playground
from hierwrap.runs.rollout import BatchStep


@dataclass
class PlayedEpisode:
    """An episode, or its start.

    Attributes:
        decisions: Its decisions, in the order in which they were made.
        has_ended: Whether it was played to its end.
    """

    decisions: list[Decision] = field(default_factory=list)
    steps: int = 0
    has_ended: bool = False


@dataclass
class Evidence:
    """What some episodes have shown.

    Attributes:
        llm: The model that reads the prompts in a run, if there is one.
        executor_prompts: What a text executor would have been asked.
        steps_under: For each subgoal's text, the steps for which it was pursued.
        steps_holding: How many of those steps ended with the subgoal reached.
        progress_changes: For each subgoal that was reached, how ``progress`` changed on the way.
    """

    llm: LLM | None = None
    episodes: list[PlayedEpisode] = field(default_factory=list)
    executor_prompts: list[str] = field(default_factory=list)
    steps_under: Counter[str] = field(default_factory=Counter)
    steps_holding: Counter[str] = field(default_factory=Counter)
    progress_changes: list[float] = field(default_factory=list)

    @property
    def steps(self) -> int:
        return sum(episode.steps for episode in self.episodes)

    @property
    def questions(self) -> list[Decision]:
        """The decisions for which a planner was asked, which leaves out those from a queue."""
        decisions = [decision for episode in self.episodes for decision in episode.decisions]
        return [decision for decision in decisions if not decision.from_queue]


def play_episode(
    playground: Playground, evidence: Evidence, most_steps: int, most_decisions: float = np.inf
) -> None:
    """Add one more episode to the evidence. It is cut off at either of the limits."""
    recorder = _Recorder(playground, evidence, most_steps, most_decisions)
    number = len(evidence.episodes)
    evidence.episodes.append(recorder.episode)
    with playground.batch.hierarchy.listen(recorder.on_close, recorder.on_open, exchanges=True):
        playground.play(number, recorder.goes_on)
        recorder.is_playing = False  # the decisions that are still open are now cut off


class _Recorder:
    """Watches the decisions and the steps of one episode."""

    def __init__(
        self, playground: Playground, evidence: Evidence, most_steps: int, most_decisions: float
    ) -> None:
        self.episode = PlayedEpisode()
        self.is_playing = True
        self._batch = playground.batch
        self._evidence = evidence
        self._most_steps = most_steps
        self._most_decisions = most_decisions
        self._decisions_ended = 0
        self._pursued: list[str] = []
        """Each agent's subgoal in the coming step. It is empty for an agent without one."""
        self._progress_at_start: dict[int, float | None] = {}

    def on_open(self, decision: Decision) -> None:
        self.episode.decisions.append(decision)
        self._progress_at_start[decision.agent] = self._progress_toward(decision)

    def on_close(self, decision: Decision) -> None:
        self._decisions_ended += 1
        if self.is_playing and decision.ending == Ending.REACHED:
            before = self._progress_at_start[decision.agent]
            now = self._progress_toward(decision)
            if before is not None and now is not None:
                self._evidence.progress_changes.append(now - before)

    def goes_on(self, step: BatchStep) -> bool:
        """Count a step or the reset, and return whether the episode is to be played further."""
        if step.actions is not None:
            self.episode.steps += 1
            reached = to_numpy(step.info["subgoal_reached"])[0]
            for text, holds in zip(self._pursued, reached, strict=True):
                if text:
                    self._evidence.steps_under[text] += 1
                    self._evidence.steps_holding[text] += bool(holds)
        self._pursued = list(step.info["subgoal"][0])
        self.episode.has_ended = bool(step.finished[0])
        has_steps_left = self.episode.steps < self._most_steps
        return has_steps_left and self._decisions_ended < self._most_decisions

    def _progress_toward(self, decision: Decision) -> float | None:
        """Return what the user's ``progress`` says now, if there is such a function."""
        reward = self._batch.hierarchy.reward
        if isinstance(reward, EventReward):
            reward = reward.shaping
        if not isinstance(reward, FunctionReward) or reward.progress is None:
            return None
        scene = self._batch.scene
        if not decision.text or not scene.present[decision.world, decision.agent]:
            return None
        return float(reward.progress(decision.subgoal, *scene.view(decision.world, decision.agent)))
