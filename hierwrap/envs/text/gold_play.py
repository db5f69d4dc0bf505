"""Records a gold action sequence, alone or with random actions mixed in.

An episode with random actions is *perturbed*, and each such action is a *mistake*. In a ``"noisy"``
episode, mistakes are put between the gold actions, and a *repair* follows any mistake that has made
the next gold action invalid. A ``"failing"`` one has only mistakes from some step on.
"""

from collections.abc import Sequence

import gymnasium as gym
import numpy as np

from hierwrap.core.episodes import Episode, Job, Recorder, verb_of
from hierwrap.envs.text.expert_play import NOISE_PROBABILITY, draw_action, is_solved
from hierwrap.envs.text.transcript import ListActions, as_actions

_MISTAKES_AT_THE_END = 5
_MOST_REPAIRS = 8


class GoldPlay:
    """Plays one variation by its gold actions. The episodes have no subgoals yet.

    Args:
        env: A flat environment inside `RecordTranscript` and `RecordScore`.
        demonstration: Gives the gold actions after a reset.
        job: The task's name and the variation's number, which is the seed of each reset.
        max_steps: The most actions in an episode.
    """

    def __init__(self, env: gym.Env, demonstration: ListActions, job: Job, max_steps: int) -> None:
        self._env = env
        self._demonstration = demonstration
        self._job = job
        self._max_steps = max_steps

    def demonstrate(self) -> Episode | None:
        """Return the gold episode, or ``None`` if it does not solve the task within its steps."""
        recorder = self._reset()
        for action in as_actions("demonstration", self._demonstration(recorder.obs, recorder.info)):
            if self._goes_on(recorder):
                recorder.act(action)
        if not recorder.steps or not is_solved(recorder):
            return None
        return recorder.episode("expert", subgoal_source="")

    def perturb(self, demo: Episode, kind: str, rng: np.random.Generator) -> Episode | None:
        """Return a ``"noisy"`` or a ``"failing"`` episode.

        A mistake may spoil the gold actions that follow it, so a noisy episode that is not solved
        gives ``None``.
        """
        return self._failing(demo, rng) if kind == "failing" else self._noisy(demo, rng)

    def _failing(self, demo: Episode, rng: np.random.Generator) -> Episode:
        recorder = self._reset()
        for step in demo.steps[: rng.integers(len(demo.steps))]:
            recorder.act(step.action)
        for _ in range(_MISTAKES_AT_THE_END):
            if self._goes_on(recorder):
                recorder.act(draw_action(recorder, demo, rng), expert=False)
        return recorder.episode("failing", subgoal_source="")

    def _noisy(self, demo: Episode, rng: np.random.Generator) -> Episode | None:
        recorder = self._reset()
        gold = [step.action for step in demo.steps]
        for index, action in enumerate(gold):
            if self._goes_on(recorder) and rng.random() < NOISE_PROBABILITY:
                drawn = draw_action(recorder, demo, rng)
                if drawn != action:
                    recorder.act(drawn, expert=False)
            if self._goes_on(recorder) and not _is_valid(action, recorder):
                repaired = self._repaired(recorder, action, earlier=gold[:index])
                if repaired is None:
                    return None
                recorder = repaired
            if self._goes_on(recorder):
                recorder.act(action)
        episode = recorder.episode("noisy", subgoal_source="")
        return episode if episode.score == 100 else None

    def _repaired(self, broken: Recorder, wanted: str, earlier: Sequence[str]) -> Recorder | None:
        """Return the episode after one more action that makes a gold action valid, if one does.

        The actions that share a mistake's verb are tried, as they may undo it, and so are the
        earlier gold actions. Each trial after the first plays the episode again.
        """
        steps = list(broken.steps)
        valid = broken.memory.valid_actions
        verbs = {verb_of(step.action) for step in steps if not step.expert}
        undoing = [action for action in valid if verb_of(action) in verbs]
        redoing = [action for action in reversed(earlier) if action in valid]
        recorder = broken
        for repair in list(dict.fromkeys(undoing + redoing))[:_MOST_REPAIRS]:
            if len(recorder.steps) > len(steps):
                recorder = self._reset()
                for step in steps:
                    recorder.act(step.action, expert=step.expert)
            recorder.act(repair)
            if not recorder.over and _is_valid(wanted, recorder):
                return recorder
        return None

    def _reset(self) -> Recorder:
        _, variation = self._job
        return Recorder(self._env, self._job, seed=variation)

    def _goes_on(self, recorder: Recorder) -> bool:
        return not recorder.over and len(recorder.steps) < self._max_steps


def _is_valid(action: str, recorder: Recorder) -> bool:
    """Return whether an action is valid now. Without a list of valid actions, any may be."""
    valid = recorder.memory.valid_actions
    return valid is None or action in valid
