"""The actor as a planner, which stands in for the language model while that is tuned."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch

from hierwrap.core.hierarchy import Hierarchy
from hierwrap.core.parts import Planner
from hierwrap.core.questions import Labels, Question
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.policies.planners.controls import OptionPlanner
from hierwrap.policies.planners.networks import Actor

_BATCH = 256


class ActorPlanner(OptionPlanner):
    """Samples from the actor if it ``explores``, and else takes its likeliest option.

    It keeps the fingerprint of the hierarchy's own planner, under which alone a run may resume.

    Attributes:
        teacher: While there is one, what it would have answered is added to ``labels``.
    """

    source = "actor"

    def __init__(self, hierarchy: Hierarchy, actor: Actor, explores: bool) -> None:
        super().__init__(hierarchy.translator)
        self.actor, self.explores, self.calls = actor, explores, 0
        self.fingerprint = hierarchy.report()["fingerprint"]
        self.teacher: Planner | None = None
        self.labels: Labels = {}
        self._cache: dict[Question, np.ndarray] = {}

    def plan(self, situations: Situations) -> list[Plan]:
        if self.teacher is not None:
            questions = self._questions.ask(situations)
            plans = self.teacher.plan(situations)
            for question, plan, situation in zip(questions, plans, situations, strict=True):
                label = self._questions.label(plan, question, situation)
                if label is not None:
                    self.labels.setdefault(question, Counter())[label] += 1
        return super().plan(situations)

    def forget(self) -> None:
        """Drop the cached probabilities, as the actor has changed."""
        self._cache.clear()

    def choose(
        self, questions: Sequence[Question], rngs: Sequence[np.random.Generator] = ()
    ) -> list[str]:
        scores = self._probabilities(questions)
        if self.explores:  # dividing by exponential noise makes the best a sample: Gumbel-max
            scores = [p / rng.exponential(size=len(p)) for p, rng in zip(scores, rngs, strict=True)]
        return [q.options[own.argmax()] for q, own in zip(questions, scores, strict=True)]

    @torch.no_grad()
    def _probabilities(self, questions: Sequence[Question]) -> list[np.ndarray]:
        new = [question for question in dict.fromkeys(questions) if question not in self._cache]
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            probabilities = self.actor(*self.actor.encode(batch)).exp().numpy()
            self._cache.update(zip(batch, probabilities, strict=True))
        return [self._cache[question][: len(question.options)] for question in questions]
