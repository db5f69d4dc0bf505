"""The base class of the learners in which the language model itself is the policy."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hierwrap.core.questions import Question
from hierwrap.policies.planners.frozen_model import FrozenModel
from hierwrap.policies.planners.learner import PlannerSetup, local_model_of
from hierwrap.policies.planners.networks import Standardize
from hierwrap.policies.planners.policy_gradient import PolicyGradientLearner
from hierwrap.policies.storage import under_prefix, with_prefix
from hierwrap.policies.training import State

_CRITIC_INPUT_LENGTH = 4.0
"""The usual length of the vector that stands for a prompt, whatever the model's hidden size."""


class ModelLearner(PolicyGradientLearner):
    """Tunes a local model. Its critic reads the starting model's hidden state after the prompt."""

    def __init__(self, setup: PlannerSetup, dtype: str = "float32") -> None:
        self._frozen = FrozenModel(local_model_of(setup.planner), dtype)
        super().__init__(setup, self._frozen.hidden_size)
        self.source = "llm"
        self._standardize = Standardize(self._frozen.hidden_size, eps=1e-12)

    def state_dict(self) -> State:
        return super().state_dict() | with_prefix("standardize", self._standardize.state_dict())

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._standardize.load_state_dict(under_prefix("standardize", state))

    @torch.no_grad()
    def _describe_prompts(self, questions: Sequence[Question]) -> Tensor:
        states = torch.stack([reading.states[0] for reading in self._frozen.read(questions)])
        if len(states) > 1:  # one state has no variance
            self._standardize.track(states)
        standardised = self._standardize(states).clamp(-5, 5)
        return standardised * _CRITIC_INPUT_LENGTH / self._frozen.hidden_size**0.5
