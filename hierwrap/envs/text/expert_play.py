"""Episodes that an expert plays, alone or with mistakes mixed in."""

import math
from collections.abc import Callable
from itertools import cycle
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.episodes import Episode, Job, Recorder
from hierwrap.core.errors import InputError
from hierwrap.envs.text.scores import ADVICE, VERDICT
from hierwrap.wrappers.actions import split_done

Expert = Callable[[Any, dict[str, Any]], tuple[str, str]]
"""``(obs, info) -> (subgoal, action)``, from any state. A subgoal ends when another is named, or
with an action that ends in ``[done]``."""

Mistakes = Callable[[int], str | None]
"""Given a step's index, returns the action that replaces the expert's, if any."""

_NOISE = 0.15


class ExpertPlay:
    """Plays one variation.

    Args:
        env: A flat environment inside `RecordTranscript` and `RecordScore`.
        max_steps: The most actions in an episode.
    """

    def __init__(self, env: gym.Env, expert: Expert, job: Job, max_steps: int) -> None:
        self._env = env
        self._expert = expert
        self._job = job
        self._max_steps = max_steps

    def demonstrate(self) -> Episode | None:
        """Return the expert's own episode, or ``None`` if the expert fails."""
        recorder = self._play(lambda step: None, self._max_steps)
        verdict = recorder.info[VERDICT]
        if verdict.success is None:
            raise InputError(
                f"Nothing tells whether the expert solved its task. {verdict.doubt} {ADVICE}"
            )
        return recorder.episode("expert", "expert") if verdict.success else None

    def perturb(self, demo: Episode, kind: str, rng: np.random.Generator) -> Episode | None:
        """Return a ``"noisy"`` or a ``"failing"`` episode, or ``None`` if the expert gets lost.

        The expert's steps after a mistake are kept only if they lead somewhere: left alone from
        that mistake on, the expert must solve the task.
        """
        episode = self._try(kind, _random_mistakes(demo, kind, rng), self._max_steps)
        if episode is None:
            return None
        mistakes = {}
        for index, step in enumerate(episode.steps[:-1]):
            if step.expert:
                continue
            mistakes[index] = step.action
            if episode.steps[index + 1].expert and not self._recovers(demo, mistakes):
                return None
        return episode

    def _recovers(self, demo: Episode, mistakes: dict[int, str]) -> bool:
        probe = self._try("noisy", mistakes.get, max(mistakes) + 1 + self._max_steps)
        return probe is not None and probe.score == 100 and not _goes_round(demo, probe)

    def _try(self, kind: str, mistakes: Mistakes, max_steps: int) -> Episode | None:
        try:
            return self._play(mistakes, max_steps).episode(kind, "expert")
        except _OffThePath:
            return None

    def _play(self, mistakes: Mistakes, max_steps: int) -> Recorder:
        recorder = Recorder(self._env, self._job, seed=self._job[1])
        while not recorder.over and len(recorder.steps) < max_steps:
            subgoal, action = self._ask(recorder)
            if recorder.steps and recorder.steps[-1].subgoal != subgoal:
                recorder.end_subgoal()
            mistake = mistakes(len(recorder.steps))
            action, done = split_done(mistake or action)
            recorder.act(action, subgoal, done, expert=mistake is None)
        if recorder.info[VERDICT].success:
            recorder.end_subgoal()
        return recorder

    def _ask(self, recorder: Recorder) -> tuple[str, str]:
        try:
            return self._expert(recorder.obs, recorder.info)
        except (LookupError, StopIteration) as error:
            if all(step.expert for step in recorder.steps):
                raise
            raise _OffThePath from error


class _OffThePath(Exception):
    """After a mistake, the expert's list of actions ran out, or it had none for this state."""


def _goes_round(demo: Episode, probe: Episode) -> bool:
    """Return whether the expert solved the task only by playing its fixed path over again."""
    path = [step.action for step in demo.steps]
    if len(probe.steps) <= len(path) or len(set(path)) == 1:
        return False
    pairs = zip(probe.steps, cycle(path))
    on_time = [step.action == action for step, action in pairs if step.expert]
    return len(on_time) > len(path) and all(on_time)


def _random_mistakes(demo: Episode, kind: str, rng: np.random.Generator) -> Mistakes:
    """A mistake is any of the demonstration's actions. A failing episode ends in mistakes."""
    actions = sorted({step.action for step in demo.steps})
    first_lost_step = rng.integers(len(demo.steps)) if kind == "failing" else math.inf

    def mistake(step: int) -> str | None:
        if step >= first_lost_step or rng.random() < _NOISE:
            return str(rng.choice(actions))
        return None

    return mistake
