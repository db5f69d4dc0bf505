"""The small networks of planner learners: an actor over hashed words, and a critic.

In shapes, ``n`` counts questions, ``k`` options, and ``f`` the features of a prompt.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hierwrap.core.prompt_features import (
    OPTION_FEATURES,
    PROMPT_FEATURES,
    phrase_features,
    word_features,
)
from hierwrap.core.questions import Question

PADDING = -1e9
"""The score of an option that only pads a question to the length of the longest."""

_WIDTH = 64
_CRITIC_PROMPT_WIDTH = 16
_FEATURES: dict[str, Callable[[str, tuple[str, ...]], tuple[np.ndarray, np.ndarray]]] = {
    "words": word_features,
    "phrases": phrase_features,
}


class Standardize(nn.BatchNorm1d):
    """Centres and scales features by the mean and variance of all that ``track`` was shown."""

    def __init__(self, features: int, eps: float) -> None:
        super().__init__(features, eps, momentum=None, affine=False)
        self.eval()

    def track(self, batch: Tensor) -> None:
        """Add a batch, ``[n, features]``, to the running statistics."""
        self.train()
        self(batch)
        self.eval()


class OptionActor(nn.Module):
    """Scores each option given the prompt.

    It reads what the language model reads and no more, so that the model can copy its choices.

    Args:
        features: ``"words"`` or ``"phrases"``, as in ``TuningSettings``.
    """

    def __init__(self, features: str) -> None:
        super().__init__()
        self._features = _FEATURES[features]
        # Centring removes the template's words, through which every update would move every prompt.
        self.centre = Standardize(PROMPT_FEATURES, eps=1)
        self.prompt = _mlp(PROMPT_FEATURES, _WIDTH)
        self.option = nn.Linear(OPTION_FEATURES, _WIDTH, bias=False)
        self.bias = nn.Linear(OPTION_FEATURES, 1, bias=False)
        nn.init.normal_(self.option.weight, std=1 / _WIDTH**0.5)
        nn.init.zeros_(self.bias.weight)

    def encode(self, questions: Sequence[Question]) -> tuple[Tensor, Tensor]:
        """Return the features of the prompts, ``[n, f]``, and of their options, ``[n, k, f]``.

        Questions with fewer than ``k`` options are padded with zeros.
        """
        prompts = []
        options = []
        for question in questions:
            prompt_features, option_features = self._features(question.prompt, question.options)
            prompts.append(prompt_features)
            options.append(torch.from_numpy(option_features))
        padded_options = nn.utils.rnn.pad_sequence(options, batch_first=True)
        return torch.from_numpy(np.array(prompts)), padded_options

    def forward(self, prompts: Tensor, options: Tensor) -> Tensor:
        """Return the options' log-probabilities, ``[n, k]``. Before training they are uniform."""
        embeddings = self.prompt(self.centre(prompts))
        # Each prompt gives a weight to every feature that an option can have, [n, f].
        feature_weights = embeddings @ self.option.weight + self.bias.weight
        logits = torch.einsum("nkf,nf->nk", options, feature_weights)
        is_padding = options.sum(-1) == 0
        return logits.masked_fill(is_padding, PADDING).log_softmax(-1)


class DecisionCritic(nn.Module):
    """Estimates the value of a decision's state, from the agent's observation and its prompt."""

    def __init__(self, numbers: int, prompt_features: int) -> None:
        super().__init__()
        self.scale = Standardize(numbers, eps=1e-4)
        self.prompt = nn.Linear(prompt_features, _CRITIC_PROMPT_WIDTH)
        self.value = _mlp(numbers + _CRITIC_PROMPT_WIDTH, 1)

    def forward(self, numbers: Tensor, prompts: Tensor, prompt_indices: Tensor) -> Tensor:
        """Return the values, ``[decisions]``.

        Args:
            numbers: ``[decisions, numbers]``.
            prompts: The features of the distinct prompts, ``[prompts, f]``.
            prompt_indices: ``[decisions]``, which of those prompts each decision had.
        """
        scaled = self.scale(numbers).clamp(-5, 5)  # in standard deviations, to tame outliers
        embeddings = self.prompt(prompts)[prompt_indices]
        return self.value(torch.cat([scaled, embeddings], dim=1))[:, 0]


def as_policy(scores: Sequence[Tensor]) -> Tensor:
    """Return log-probabilities over each question's options alone, ``[question, option]``.

    Args:
        scores: For each question, the log-probability of each option among all possible replies.

    >>> as_policy([torch.tensor([0.1, 0.3]).log(), torch.tensor([0.2]).log()]).exp()
    tensor([[0.2500, 0.7500],
            [1.0000, 0.0000]])
    """
    padded = nn.utils.rnn.pad_sequence(list(scores), batch_first=True, padding_value=PADDING)
    return padded.log_softmax(dim=1)


def _mlp(inputs: int, outputs: int) -> nn.Sequential:
    """Return a network whose output starts at 0, so nothing is learnt before the first reward."""
    last = nn.Linear(_WIDTH, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(
        nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), last
    )
