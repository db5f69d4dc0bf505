"""The two small networks that learn in a language model's stead: an actor and a critic."""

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

_WIDTH = 64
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
        self.train()(batch)
        self.eval()


class Actor(nn.Module):
    """Reads what the language model reads and no more, so the model can copy its choices."""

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
        """Return features of prompts, ``[n, f]``, and of options, ``[n, k, f]``, zero-padded."""
        prompts, options = zip(*(self._features(*question) for question in questions), strict=True)
        padded = nn.utils.rnn.pad_sequence([*map(torch.from_numpy, options)], batch_first=True)
        return torch.from_numpy(np.array(prompts)), padded

    def forward(self, prompts: Tensor, options: Tensor) -> Tensor:
        """Return the options' log-probabilities, ``[n, k]``. At first they are uniform."""
        weights = self.prompt(self.centre(prompts)) @ self.option.weight + self.bias.weight
        logits = torch.einsum("nkf,nf->nk", options, weights)
        return logits.masked_fill(options.sum(-1) == 0, -1e9).log_softmax(-1)


class Critic(nn.Module):
    """Values a decision's state from the agent's numeric observation and its prompt."""

    def __init__(self, numbers: int) -> None:
        super().__init__()
        self.scale = Standardize(numbers, eps=1e-4)
        self.prompt = nn.Linear(PROMPT_FEATURES, 16)
        self.value = _mlp(numbers + 16, 1)

    def forward(self, numbers: Tensor, prompts: Tensor, rows: Tensor) -> Tensor:
        """``rows`` says which of the distinct ``prompts`` each decision had."""
        inputs = self.scale(numbers).clamp(-5, 5), self.prompt(prompts)[rows]
        return self.value(torch.cat(inputs, dim=1))[:, 0]


def _mlp(inputs: int, outputs: int) -> nn.Sequential:
    """Its first output is 0, so nothing is learnt from noise before the first reward."""
    last = nn.Linear(_WIDTH, outputs)
    nn.init.zeros_(last.weight), nn.init.zeros_(last.bias)
    hidden = nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()
    return nn.Sequential(*hidden, last)
