"""The losses of a planner that learns by policy gradient, and the policies that it is pulled to.

Many decisions share a prompt, so each loss is pooled over the decisions of each prompt, and every
tensor is ``[prompt, option]``.

Two kinds of answer can guide a planner. *Advice* is a pretrained language model's answer to a
prompt, and shapes the *exploration prior*, a distribution over options toward which the planner is
pulled. *Labels* are the answers of a *teacher*, a scripted rule that the planner imitates.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hierwrap.core.questions import Labels, Question


def actor_loss(
    log_probs: Tensor, old_log_probs: Tensor, advantage_sums: Tensor, targets: Tensor
) -> Tensor:
    """Return PPO's surrogate loss plus a cross-entropy with target policies, summed over decisions.

    A cross-entropy with the old policy is PPO's KL penalty, up to a constant. One with the
    exploration prior, unlike an entropy bonus, brings back an option whose probability is nearly 0.

    Args:
        log_probs: The policy's log-probabilities, ``[prompt, option]`` like all the arguments.
        old_log_probs: The log-probabilities under the policy that made the decisions.
        advantage_sums: The sum of the advantages of each option under each prompt.
        targets: The weighted sum of the target policies, times the prompt's number of decisions.
    """
    # The ratio is capped at e, so that an option that was unlikely cannot dominate the loss.
    ratios = (log_probs - old_log_probs).clamp(max=1).exp()
    return -(advantage_sums * ratios + targets * log_probs).sum()


def kl_divergences(log_probs: Tensor, other_log_probs: Tensor) -> Tensor:
    """Return KL(policy ‖ other policy) for each prompt, in nats.

    >>> certain, even = torch.tensor([[0.0, -100.0]]), torch.tensor([[0.5, 0.5]]).log()
    >>> kl_divergences(certain, even)
    tensor([0.6931])
    """
    return (log_probs.exp() * (log_probs - other_log_probs)).sum(dim=1)


def entropies(log_probs: Tensor) -> Tensor:
    """Return the policy's entropy for each prompt, in nats.

    >>> entropies(torch.tensor([[0.5, 0.5], [0.25, 0.75]]).log())
    tensor([0.6931, 0.5623])
    """
    return -(log_probs.exp() * log_probs).sum(dim=1)


def prior_policy(
    questions: Sequence[Question], advice: Mapping[Question, str], weight: float
) -> Tensor:
    """Return the exploration prior, ``[prompt, option]``.

    The advised option of a prompt gets the probability ``weight``, and the rest is spread evenly
    over all its options. A model that always gives the same answer, or always the same position,
    knows nothing. So ``weight`` is first multiplied by 1 - h, where h is the share of the advice
    that has the commonest answer or the commonest position, whichever is larger.

    >>> up, down = Question("Up?", ("a", "b")), Question("Down?", ("a", "b"))
    >>> prior_policy([up], {up: "a", down: "b"}, weight=0.5)
    tensor([[0.6250, 0.3750]])
    >>> prior_policy([up], {up: "a"}, weight=0.5)
    tensor([[0.5000, 0.5000]])
    """
    answers = Counter(advice.values())
    positions = Counter(question.options.index(answer) for question, answer in advice.items())
    commonest_habit = max([*answers.values(), *positions.values()], default=0)
    weight *= 1 - commonest_habit / max(len(advice), 1)

    most_options = max(len(question.options) for question in questions)
    prior = np.zeros((len(questions), most_options), np.float32)
    for row, question in enumerate(questions):
        advised_share = weight if question in advice else 0.0
        uniform_part = (1 - advised_share) / max(len(question.options), 1)
        for column, option in enumerate(question.options):
            advised_part = advised_share if option == advice.get(question) else 0.0
            prior[row, column] = uniform_part + advised_part
    return torch.from_numpy(prior)


def teacher_policy(questions: Sequence[Question], labels: Labels) -> Tensor:
    """Return ``[prompt, option]``: the share of a teacher's answers that each option had.

    >>> up = Question("Up?", ("a", "b"))
    >>> teacher_policy([up], {up: Counter("abbb")})
    tensor([[0.2500, 0.7500]])
    """
    rows = []
    for question in questions:
        answers = labels.get(question, Counter())
        rows.append(torch.tensor([answers[option] for option in question.options]))
    counts = nn.utils.rnn.pad_sequence(rows, batch_first=True).float()
    return nn.functional.normalize(counts, p=1)
