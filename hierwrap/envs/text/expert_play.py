"""Records a user's expert, alone for cloning or with random actions mixed in for offline RL.

An episode with random actions is *perturbed*, and each such action is a *mistake*. In a ``"noisy"``
episode, the mistakes are scattered. In a ``"failing"`` one, every action from some step on is a
mistake too.

Many experts replay a fixed path, and are wrong after a random action. Their steps must not be
stored as an expert's, so each perturbed episode is tested before it is kept.
"""

import math
from collections.abc import Callable
from itertools import cycle
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.episodes import Episode, Job, Recorder
from hierwrap.core.errors import InputError
from hierwrap.envs.text.scores import ADVICE, VERDICT
from hierwrap.wrappers.checks import split_done

Expert = Callable[[Any, dict[str, Any]], tuple[str, str]]
"""``(obs, info) -> (subgoal, action)``, from any state. A subgoal ends when another is named, or
with an action that ends in ``[done]``."""

ActionNoise = Callable[[Recorder], str | None]
"""Given the episode so far, returns the action that replaces the expert's next one, if any."""

NOISE_PROBABILITY = 0.15


class ExpertPlay:
    """Plays one variation, which is a numbered instance of a task, with an expert.

    Args:
        env: A flat environment inside `RecordTranscript` and `RecordScore`.
        job: The task's name and the variation's number, which is the seed of each reset.
        max_steps: The most actions in an episode.
    """

    def __init__(self, env: gym.Env, expert: Expert, job: Job, max_steps: int) -> None:
        self._env = env
        self._expert = expert
        self._job = job
        self._max_steps = max_steps

    def demonstrate(self) -> Episode | None:
        """Return the expert's episode, or ``None`` if the expert fails."""
        recorder = self._play(noise=lambda recorder: None, max_steps=self._max_steps)
        if not is_solved(recorder):
            return None
        return recorder.episode(kind="expert", subgoal_source="expert")

    def perturb(self, demo: Episode, kind: str, rng: np.random.Generator) -> Episode | None:
        """Return a ``"noisy"`` or a ``"failing"`` episode, or ``None`` if the expert gets lost.

        The expert's steps after a mistake are kept only if they lead somewhere: left alone from
        that mistake on, the expert must solve the task.
        """
        episode = self._play_unless_lost(kind, _draw_action_noise(demo, kind, rng), self._max_steps)
        if episode is None:
            return None
        mistakes: dict[int, str] = {}
        for index, step in enumerate(episode.steps[:-1]):
            if step.expert:
                continue
            mistakes[index] = step.action
            if episode.steps[index + 1].expert and not self._recovers(demo, mistakes):
                return None
        return episode

    def _recovers(self, demo: Episode, mistakes: dict[int, str]) -> bool:
        """Return whether the expert solves the task after these mistakes, given by step."""
        # The expert gets a whole episode's steps after the last mistake. A score of 100 is a win.
        max_steps = max(mistakes) + 1 + self._max_steps
        probe = self._play_unless_lost(
            "noisy", lambda play: mistakes.get(len(play.steps)), max_steps
        )
        if probe is None or probe.score != 100:
            return False
        return not _only_started_over(demo, probe)

    def _play_unless_lost(self, kind: str, noise: ActionNoise, max_steps: int) -> Episode | None:
        try:
            return self._play(noise, max_steps).episode(kind, subgoal_source="expert")
        except _ExpertLost:
            return None

    def _play(self, noise: ActionNoise, max_steps: int) -> Recorder:
        _, variation = self._job
        recorder = Recorder(self._env, self._job, seed=variation)
        while not recorder.over and len(recorder.steps) < max_steps:
            subgoal, action = self._ask_expert(recorder)
            if recorder.steps and recorder.steps[-1].subgoal != subgoal:
                recorder.end_subgoal()
            mistake = noise(recorder)
            action, done = split_done(mistake or action)
            recorder.act(action, subgoal, done, expert=mistake is None)
        if recorder.info[VERDICT].success:
            recorder.end_subgoal()
        return recorder

    def _ask_expert(self, recorder: Recorder) -> tuple[str, str]:
        try:
            return self._expert(recorder.obs, recorder.info)
        except (LookupError, StopIteration) as error:
            # Before any mistake, the error is a fault in the expert, which the user must see.
            if all(step.expert for step in recorder.steps):
                raise
            raise _ExpertLost from error


def is_solved(recorder: Recorder) -> bool:
    """Return whether a demonstration has solved its task. It is an error if nothing tells."""
    verdict = recorder.info[VERDICT]
    if verdict.success is None:
        raise InputError(
            f"Nothing tells whether the expert solved its task. {verdict.doubt} {ADVICE}"
        )
    return verdict.success


def draw_action(recorder: Recorder, demo: Episode, rng: np.random.Generator) -> str:
    """Return a random valid action, or one of the demonstration's if none is listed."""
    actions = recorder.memory.valid_actions or sorted({step.action for step in demo.steps})
    return str(rng.choice(actions))


class _ExpertLost(Exception):
    """After a mistake, the expert's list of actions ran out, or it had none for this state."""


def _only_started_over(demo: Episode, probe: Episode) -> bool:
    """Return whether the expert solved the task only by playing its fixed path over again."""
    path = [step.action for step in demo.steps]
    # If the path is one action over and over, going on cannot be told from starting again.
    if len(probe.steps) <= len(path) or len(set(path)) == 1:
        return False
    pairs = zip(probe.steps, cycle(path))
    follows_path = [step.action == action for step, action in pairs if step.expert]
    return len(follows_path) > len(path) and all(follows_path)


def _draw_action_noise(demo: Episode, kind: str, rng: np.random.Generator) -> ActionNoise:
    """Return noise that replaces some actions by random ones.

    In a ``"failing"`` episode, it replaces every action from a random step on.
    """
    first_failing_step = rng.integers(len(demo.steps)) if kind == "failing" else math.inf

    def action_noise(recorder: Recorder) -> str | None:
        if len(recorder.steps) >= first_failing_step or rng.random() < NOISE_PROBABILITY:
            return draw_action(recorder, demo, rng)
        return None

    return action_noise
