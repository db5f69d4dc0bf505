"""Records a gold action sequence, alone for cloning or with random actions mixed in for offline RL.

An episode with random actions is *perturbed*, and each such action is a *mistake*. In a ``"noisy"``
episode, mistakes are put between the gold actions. A ``"failing"`` one has only mistakes from some
step on.
"""

import gymnasium as gym
import numpy as np

from hierwrap.core.episodes import Episode, Job, Recorder
from hierwrap.envs.text.expert_play import NOISE_PROBABILITY, draw_action, is_solved
from hierwrap.envs.text.transcript import ListActions, as_actions

_MISTAKES_AT_THE_END = 5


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
        recorder = self._reset()
        gold = [step.action for step in demo.steps]
        if kind == "failing":
            is_mistake = [False] * rng.integers(len(gold)) + [True] * _MISTAKES_AT_THE_END
        else:
            is_mistake = []
            for _ in gold:
                is_mistake += [True, False] if rng.random() < NOISE_PROBABILITY else [False]

        remaining = iter(gold)
        for mistake in is_mistake:
            if self._goes_on(recorder):
                action = draw_action(recorder, demo, rng) if mistake else next(remaining)
                recorder.act(action, expert=not mistake)
        if kind == "noisy" and recorder.steps[-1].score != 100:
            return None
        return recorder.episode(kind, subgoal_source="")

    def _reset(self) -> Recorder:
        _, variation = self._job
        return Recorder(self._env, self._job, seed=variation)

    def _goes_on(self, recorder: Recorder) -> bool:
        return not recorder.over and len(recorder.steps) < self._max_steps
