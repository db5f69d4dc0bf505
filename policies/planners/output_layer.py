"""The tuning method ``output-layer``: PPO on a LoRA adapter of the model's output layer alone.

All below that layer is frozen, so the model reads each distinct prompt once, and learning costs
about as much as for a linear policy. The policy is still exactly the adapted model's: it takes an
option in proportion to the probability of that option as the whole reply.

A *state* is the hidden vector from which the output layer predicts one token. The adapter changes
only the layer's rows of the tokens that occur in options, so the softmax over the whole vocabulary
can be corrected without computing it again.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from hierwrap.core.errors import InputError
from hierwrap.core.parts import Translator
from hierwrap.core.questions import Question
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.policies.llm.output_adapter import check_plain_logits, output_rows, save_with_rows
from hierwrap.policies.llm.scoring import Reading
from hierwrap.policies.planners.learner import PlannerSetup
from hierwrap.policies.planners.losses import actor_loss, entropies, kl_divergences
from hierwrap.policies.planners.model_learner import ModelLearner
from hierwrap.policies.planners.networks import as_policy
from hierwrap.policies.planners.policy_gradient import NOTHING_LEARNT, ProbabilityPlanner, Rollout
from hierwrap.policies.storage import under_prefix
from hierwrap.policies.training import State

_DEFAULT_STEP_SIZE = 0.1
_SOLVER_ITERATIONS = 12
_DAMPING = 1e-3
"""What is added to the second moment's diagonal, as a share of the variance between prompts."""
_MAX_STATES_FOR_STATISTICS = 512
_UPDATES_IN_STATISTICS = 20
"""The running statistics of the states follow about this many of the latest updates."""


class AdaptedOptions:
    """The options of some questions, ready to be scored under any change of the output layer.

    Args:
        readings: What the frozen model made of each question.
        tokens: The ids of the tokens whose rows may change, in ascending order, ``[rows]``.
        weights: The frozen layer's rows of those tokens, ``[rows, hidden size]``.
        biases: The frozen layer's biases of those tokens, ``[rows]``.

    Attributes:
        states: The states of all the readings, ``[states, hidden size]``.
    """

    def __init__(
        self, readings: Sequence[Reading], tokens: Tensor, weights: Tensor, biases: Tensor
    ) -> None:
        self.states = torch.cat([reading.states for reading in readings])
        self._frozen_scores = torch.cat([reading.log_probs for reading in readings])
        self._option_counts = [len(reading.log_probs) for reading in readings]

        # Every token of every option gets the index of its option and of the state before it.
        counts = torch.tensor(
            [(len(reading.log_probs), len(reading.states)) for reading in readings]
        )
        offsets = counts.cumsum(dim=0) - counts
        lengths = torch.tensor([len(reading.tokens) for reading in readings])
        option_tokens = torch.cat([reading.tokens for reading in readings])
        indices = option_tokens[:, :2] + offsets.repeat_interleave(lengths, dim=0)
        self._option_indices, self._state_indices = indices.T
        ids = option_tokens[:, 2].contiguous()
        self._has_row = torch.isin(ids, tokens)
        self._row_indices = torch.searchsorted(tokens, ids).where(self._has_row, 0)

        log_normalisers = torch.cat([reading.log_normalisers for reading in readings])
        logits = torch.addmm(biases, self.states, weights.T)
        self._row_log_probs = logits - log_normalisers[:, None]  # [states, rows]
        # The rest is the probability of all other tokens. Rounding can take it below 0.
        rest = 1 - self._row_log_probs.exp().sum(dim=1, keepdim=True)
        self._rest_log_probs = rest.clamp(min=1e-6).log()

    def frozen_scores(self) -> Sequence[Tensor]:
        """Return the frozen model's log-probability of each option, for each question."""
        return self._frozen_scores.split(self._option_counts)

    def scores(self, row_changes: Tensor) -> Sequence[Tensor]:
        """Return the options' log-probabilities after adding ``[rows, hidden size]`` to rows."""
        logit_changes = self.states @ row_changes.T  # [states, rows]
        # The factor by which each softmax's denominator grows is rest + Σ p · exp(change).
        terms = torch.cat([self._rest_log_probs, self._row_log_probs + logit_changes], dim=1)
        log_growth = terms.logsumexp(dim=1)
        option_logit_changes = logit_changes[self._state_indices, self._row_indices] * self._has_row
        token_changes = option_logit_changes - log_growth[self._state_indices]
        scores = self._frozen_scores.index_add(0, self._option_indices, token_changes)
        return scores.split(self._option_counts)


class OutputLayerLearner(ModelLearner):
    """Learns a change to some rows of the output layer, in whitened coordinates."""

    def __init__(self, setup: PlannerSetup) -> None:
        super().__init__(setup)
        check_plain_logits(self._frozen.backbone)
        size = self._frozen.hidden_size
        self._row_changes = torch.zeros(0, size)
        self._tokens = torch.zeros(0, dtype=torch.long)
        self._add_rows(torch.tensor([self._frozen.backbone.tokens.end]))
        self._second_moment = torch.zeros(size, size)
        """The uncentred covariance of the states, times the mean number of states of a prompt."""
        self._spread = torch.zeros(())
        """The total variance, between prompts, of the state that has seen only the prompt."""
        self._updates = 0
        self._explorer = ProbabilityPlanner(
            self.translator, self._policy, self.source, explores=True
        )

    def plan(self, situations: Situations) -> list[Plan]:
        calls_before = self._frozen.calls
        plans = self._explorer.plan(situations)
        self.cache_hits += len(situations) - (self._frozen.calls - calls_before)
        return plans

    def for_evaluation(self, translator: Translator) -> ProbabilityPlanner:
        return ProbabilityPlanner(translator, self._policy, self.source, explores=False)

    def save(self, folder: Path) -> None:
        if self._updates == 0:
            raise InputError(NOTHING_LEARNT)
        frozen = self._frozen
        save_with_rows(frozen.backbone, frozen.adapter, self._tokens, self._row_changes, folder)

    def state_dict(self) -> State:
        state = super().state_dict()
        state["tokens"] = self._tokens
        state["row_changes"] = self._row_changes
        state["second_moment"] = self._second_moment
        state["spread"] = self._spread
        state["updates"] = self._updates
        for name, value in self._frozen.state_dict().items():
            state[f"readings/{name}"] = value
        return state

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._add_rows(state["tokens"])
        self._row_changes = state["row_changes"]
        self._second_moment = state["second_moment"]
        self._spread = state["spread"]
        self._updates = state["updates"]
        self._frozen.load_state_dict(under_prefix("readings", state))

    def _policy(self, questions: Sequence[Question]) -> Tensor:
        options = self._options_of(self._frozen.read(questions))
        self.calls = self._frozen.calls
        return as_policy(options.scores(self._row_changes))

    def _options_of(self, readings: Sequence[Reading]) -> AdaptedOptions:
        return AdaptedOptions(readings, self._tokens, self._weights, self._biases)

    def _improve(self, rollout: Rollout) -> None:
        readings = self._frozen.read(rollout.questions)
        option_tokens = torch.cat([reading.tokens for reading in readings])
        self._add_rows(ids=option_tokens[:, 2])
        options = self._options_of(readings)
        frozen_log_probs = as_policy(options.frozen_scores())
        old_log_probs = as_policy(options.scores(self._row_changes))
        advantage_sums, targets = self._objective(rollout, old_log_probs)
        visits = rollout.visits

        def loss(row_changes: Tensor) -> Tensor:
            log_probs = as_policy(options.scores(row_changes))
            kl_term = (visits * kl_divergences(log_probs, frozen_log_probs)).sum()
            ppo_loss = actor_loss(log_probs, old_log_probs, advantage_sums, targets)
            return ppo_loss + self.settings.kl_weight * kl_term

        self._take_step(loss, self._update_whitening(readings, options.states))
        self._explorer.clear_cache()
        self._record("planner_entropy", entropies(old_log_probs), visits)
        self._record("planner_kl", kl_divergences(old_log_probs, frozen_log_probs), visits)

    def _take_step(self, loss: Callable[[Tensor], Tensor], whitening: Tensor) -> None:
        """Change the rows by the step that minimises ``loss + |step|² / (2 · rate)``.

        The loss is a sum over decisions. With few decisions, this is a step of gradient descent at
        that rate. With many, it goes as far as PPO's KL penalty lets it, and cannot overshoot.

        Args:
            whitening: Turns the step into a change of the rows, ``[hidden size, hidden size]``.
        """
        rate = (self.settings.step_size or _DEFAULT_STEP_SIZE) * self._share_of_first_rate()
        step = torch.zeros_like(self._row_changes, requires_grad=True)
        solver = torch.optim.LBFGS(
            [step], max_iter=_SOLVER_ITERATIONS, line_search_fn="strong_wolfe"
        )

        def objective() -> Tensor:
            value = loss(self._row_changes + step @ whitening) + step.square().sum() / (2 * rate)
            solver.zero_grad()
            value.backward()
            return value

        solver.step(objective)
        self._row_changes = self._row_changes + step.detach() @ whitening

    def _add_rows(self, ids: Tensor) -> None:
        """Give a row of zeros to each of these tokens that has no row yet."""
        tokens = torch.cat([self._tokens, ids]).unique()
        if len(tokens) == len(self._tokens):
            return
        row_changes = torch.zeros(len(tokens), self._frozen.hidden_size)
        row_changes[torch.searchsorted(tokens, self._tokens)] = self._row_changes
        self._row_changes = row_changes
        self._tokens = tokens
        weights, biases = output_rows(self._frozen.backbone, self._frozen.adapter, tokens)
        self._weights = weights.cpu()
        self._biases = biases.cpu()

    def _update_whitening(self, readings: Sequence[Reading], states: Tensor) -> Tensor:
        """Add states to the statistics, and return the matrix that whitens a state.

        States share a large mean, and differ more between positions than between prompts. A plain
        gradient would follow only those few directions. After whitening, all count about alike.
        """
        self._updates += 1
        weight = 1 / min(self._updates, _UPDATES_IN_STATISTICS)
        sample = states[torch.randperm(len(states))[:_MAX_STATES_FOR_STATISTICS]]
        second_moment = sample.T @ sample * (len(states) / len(sample) / len(readings))
        self._second_moment = self._second_moment.lerp(second_moment, weight)
        first_states = torch.stack([reading.states[0] for reading in readings])
        self._spread = self._spread.lerp(first_states.var(dim=0, correction=0).sum(), weight)

        damping = _DAMPING * self._spread + 1e-6 * self._second_moment.trace()
        damped = self._second_moment.double() + damping * torch.eye(len(self._second_moment))
        factor = torch.linalg.cholesky(damped).float()
        return torch.linalg.solve_triangular(factor, torch.eye(len(factor)), upper=False)
