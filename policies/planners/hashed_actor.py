"""The tuning method ``hashed-actor``: a small network learns in a language model's place.

The network, called the actor, reads a hashed bag of the prompt's words and is trained by PPO on the
task's reward. The pretrained model only guides its exploration. At the end the actor's choices are
distilled into the model, or written to a lookup table. The actor itself is kept too, as a control
that knows no language.

*Advice* is the pretrained model's answer to a prompt, toward which the actor explores.
"""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

import torch
from torch import Tensor

from hierwrap.core.parts import Translator
from hierwrap.core.prompt_features import PROMPT_FEATURES
from hierwrap.core.questions import Question
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.policies.planners.advantages import SubgoalTransition
from hierwrap.policies.planners.learner import Distillation, PlannerSetup
from hierwrap.policies.planners.losses import actor_loss, entropies, kl_divergences
from hierwrap.policies.planners.networks import OptionActor
from hierwrap.policies.planners.policy_gradient import (
    PolicyGradientLearner,
    ProbabilityPlanner,
    Rollout,
)
from hierwrap.policies.planners.stand_in import ACTOR_FOLDER, hand_over, model_to_teach
from hierwrap.policies.storage import (
    optimizer_tensors,
    restore_optimizer,
    under_prefix,
    with_prefix,
)
from hierwrap.policies.training import State

_PASSES = 8
_PROMPTS_FOR_STATISTICS = 256
"""The most decisions in an update whose prompts enter the actor's running mean and variance."""
_MAX_REMEMBERED_PROMPTS = 4096
_ADVICE_PER_UPDATE = 32
_MAX_ADVICE = 256
"""The most prompts that the pretrained model is asked in a whole run."""


class HashedActorLearner(PolicyGradientLearner):
    """Trains the actor, and keeps the prompts that distillation needs."""

    def __init__(self, setup: PlannerSetup) -> None:
        self._actor = OptionActor(setup.settings.features)
        super().__init__(setup, PROMPT_FEATURES)
        self.source = "actor"
        self._model = model_to_teach(setup.planner)
        self._optimizer = torch.optim.Adam(self._actor.parameters(), fused=True)
        self._explorer = ProbabilityPlanner(
            self.translator, self._policy, self.source, explores=True
        )
        self._greedy = self.for_evaluation(self.translator)
        self._prompt_weights: dict[Question, float] = {}
        """How often each prompt was met. Later decisions count more."""
        self._advice: dict[Question, str] = {}
        """The pretrained model's answers to the commonest prompts."""

    def plan(self, situations: Situations) -> list[Plan]:
        planner = self._explorer if self.explore else self._greedy
        return planner.plan(situations)

    def end_epoch(self) -> None:
        super().end_epoch()
        commonest_first = sorted(self._prompt_weights.items(), key=itemgetter(1), reverse=True)
        self._prompt_weights = dict(commonest_first[:_MAX_REMEMBERED_PROMPTS])

    def for_evaluation(self, translator: Translator) -> ProbabilityPlanner:
        return ProbabilityPlanner(translator, self._policy, self.source, explores=False)

    def save(self, folder: Path) -> Distillation | None:
        """Return the actor's choices for the model to be taught, or write them as a table."""
        actor = self.for_evaluation(self.translator)
        distillation = hand_over(actor, self._prompt_weights, self._model, folder)
        super().save(folder / ACTOR_FOLDER)
        return distillation

    def state_dict(self) -> State:
        return {
            **super().state_dict(),
            **with_prefix("actor", self._actor.state_dict() | optimizer_tensors(self._optimizer)),
            "prompts": list(self._prompt_weights.items()),
            "advice": list(self._advice.items()),
        }

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        tensors = under_prefix("actor", state)
        self._actor.load_state_dict({name: tensors[name] for name in self._actor.state_dict()})
        restore_optimizer(self._optimizer, tensors)
        self._prompt_weights = {}
        for (prompt, options), weight in state["prompts"]:
            self._prompt_weights[Question(prompt, tuple(options))] = weight
        self._advice = {}
        for (prompt, options), answer in state["advice"]:
            self._advice[Question(prompt, tuple(options))] = answer

    def _policy(self, questions: Sequence[Question]) -> Tensor:
        return self._actor(*self._actor.encode(questions))

    def _describe_prompts(self, questions: Sequence[Question]) -> Tensor:
        prompts, _ = self._actor.encode(questions)
        return prompts

    def _on_transitions(self, transitions: Sequence[SubgoalTransition]) -> None:
        counts = Counter(step.question for step in transitions if len(step.question.options) > 1)
        for question, count in counts.items():
            earlier_weight = self._prompt_weights.get(question, 0)
            # Later decisions weigh more, as they show which prompts the final policy will meet.
            self._prompt_weights[question] = earlier_weight + count * self.share_done**2
        self._ask_for_advice([question for question, _ in counts.most_common()])

    def _improve(self, rollout: Rollout) -> None:
        prompts, options = self._actor.encode(rollout.questions)
        with torch.no_grad():
            old_log_probs = self._actor(prompts, options)
            stride = 1 + len(rollout.met) // _PROMPTS_FOR_STATISTICS
            self._actor.centre.track(prompts[rollout.met[::stride]])
        advantage_sums, targets = self._objective(rollout, old_log_probs, self._advice)

        rate = self.settings.actor_rate * self._share_of_first_rate()
        self._optimizer.param_groups[0]["lr"] = rate
        for _ in range(_PASSES):
            log_probs = self._actor(prompts, options)
            summed_loss = actor_loss(log_probs, old_log_probs, advantage_sums, targets)
            self._optimizer.zero_grad()
            (summed_loss / len(rollout.transitions)).backward()
            self._optimizer.step()
        self._explorer.clear_cache()

        self._record("planner_entropy", entropies(old_log_probs), rollout.visits)
        self._record("planner_kl", kl_divergences(old_log_probs, log_probs), rollout.visits)

    def _ask_for_advice(self, commonest_first: list[Question]) -> None:
        """Note the pretrained model's answers to a few more prompts."""
        if self._model is None or not self.settings.advice:
            return
        room = min(_ADVICE_PER_UPDATE, _MAX_ADVICE - len(self._advice))
        unasked = [question for question in commonest_first if question not in self._advice]
        new = unasked[:room]
        if not new:
            return
        prompts = [question.prompt for question in new]
        options = [question.options for question in new]
        self._advice.update(zip(new, self._model.choose(prompts, options), strict=True))
        self.calls += len(new)
