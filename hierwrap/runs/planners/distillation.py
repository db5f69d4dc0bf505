"""The stages that teach a language model the choices of a learner that stood in for it.

During RL, a small learner may plan in place of the language model, which is slow. *Distillation*
then fine-tunes the model on that learner's answers, and an *exam* measures their *agreement*: the
share of prompts that both answer alike. A *question* is a prompt with its options.

A `Distillation` holds the ``model`` to teach, the learner's ``answers`` by question, and
``weights``, which say how common each question is.

The cost of these stages is bounded: it does not grow with the length of the run.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from hierwrap.policies.llm.local import LocalLLM
from hierwrap.policies.planners.learner import Distillation
from hierwrap.policies.planners.settings import TuningSettings
from hierwrap.policies.storage import CHECKPOINT
from hierwrap.policies.training import SingleStep, Stage
from hierwrap.runs.config import AGREEMENT, Config
from hierwrap.runs.planners.exam import sit_exam
from hierwrap.runs.planners.provenance import adapter_steps, write_agreement
from hierwrap.runs.progress import Progress

# An epoch has as many examples as there are distinct questions, but within these bounds.
_FEWEST_PROMPTS = 128
_MOST_PROMPTS = 512
_DEFAULT_RATE = 3e-3
_DEFAULT_EPOCHS = 6
EXAM_PROMPTS = 512
_GOOD_AGREEMENT = 0.9


def distillation_stages(
    get_distillation: Callable[[], Distillation | None],
    out: Path,
    config: Config,
    progress: Progress,
) -> list[Stage]:
    """Return the stages that write an adapter to ``out``, and then measure its agreement.

    Args:
        get_distillation: Returns what an earlier stage has learnt. If that is ``None``, no model
            is to be taught, and these stages do nothing.
    """
    distiller = _Distiller(get_distillation, out, config, progress)
    return [
        SingleStep("distil", distiller.fine_tune, distiller.is_needed),
        SingleStep("exam", distiller.examine, distiller.is_needed),
    ]


def examples_to_teach(tuning: TuningSettings, questions: int) -> float:
    """Return how many examples the model is fine-tuned on, given the distinct questions."""
    epochs = tuning.epochs or _DEFAULT_EPOCHS
    return epochs * float(np.clip(questions, _FEWEST_PROMPTS, _MOST_PROMPTS))


class _Distiller:
    """The work of both stages, which share one loaded model."""

    def __init__(
        self,
        get_distillation: Callable[[], Distillation | None],
        out: Path,
        config: Config,
        progress: Progress,
    ) -> None:
        self._get_distillation = get_distillation
        self._out = out
        self._config = config
        self._progress = progress

    def is_needed(self) -> bool:
        return self._get_distillation() is not None and not (self._out / AGREEMENT).exists()

    def fine_tune(self) -> None:
        """Train an adapter on the learner's answers, and write it to the output folder."""
        # These imports need PEFT, which a run that tunes a lookup table does without.
        from hierwrap.policies.llm.backbone import load_backbone
        from hierwrap.policies.llm.finetune import Settings, finetune

        tuning = self._config.tuning
        model, answers, weights = self._distillation()
        questions = list(answers)
        frequencies = np.array([weights[question] for question in questions])
        count = examples_to_teach(tuning, len(questions))
        # The square root gives rare prompts more than their share, as they can decide an episode.
        taught = [questions[index] for index in _spread(frequencies**0.5, count)]
        pairs = [(question.prompt, answers[question]) for question in taught]
        self._prompts_taught = len(set(pairs))

        # One copy of the model serves for training and for the exam.
        model.unload()
        dtype = "bfloat16" if model.dtype == "bfloat16" else tuning.dtype
        self._backbone = load_backbone(model.model, dtype)
        settings = Settings(
            epochs=1,  # The pairs already hold tuning.epochs epochs' worth of examples.
            learning_rate=tuning.learning_rate or _DEFAULT_RATE,
            rank=tuning.rank,
            alpha=2 * tuning.rank,
            seed=self._config.seed,
            dtype=tuning.dtype,
        )
        finetune(
            self._backbone,
            pairs,
            self._out,
            settings,
            start=model.adapter,
            progress=lambda done, steps, loss: self._progress("distil", done, steps),
            # With these, finetune checks that the tokens of each question's options differ.
            options=[question.options for question in questions],
        )

    def examine(self) -> None:
        """Write how often the adapter makes the learner's choice, with prompts drawn as in play."""
        model, answers, weights = self._distillation()
        questions = list(answers)
        frequencies = np.array([weights[question] for question in questions])
        exam = [questions[index] for index in _spread(frequencies, EXAM_PROMPTS)]
        student = LocalLLM(adapter=self._out, dtype=self._backbone.dtype)
        replies = sit_exam(student, exam, partial(self._progress, "exam"))
        del self._backbone
        agreed = [answers[question] == reply for question, reply in zip(exam, replies, strict=True)]
        agreement = sum(agreed) / len(agreed)

        report = {"prompts_taught": self._prompts_taught, "agreement": round(agreement, 4)}
        # The environment steps behind the starting adapter: 0 without one, and None if unrecorded.
        earlier_steps = adapter_steps(model.adapter)
        if earlier_steps is not None:
            report["env_steps"] = earlier_steps + self._config.whole_steps
        # The report's file marks both stages as done, so fine-tuning's checkpoint can then go.
        write_agreement(self._out, report)
        (self._out / CHECKPOINT).unlink()
        if agreement < _GOOD_AGREEMENT:
            warnings.warn(
                f"The model makes only {agreement:.0%} of the choices that were learnt. "
                "Raise tuning.epochs, shorten the prompts, or take a larger model.",
                stacklevel=2,
            )

    def _distillation(self) -> Distillation:
        distillation = self._get_distillation()
        assert distillation is not None
        return distillation


def _spread(weights: np.ndarray, count: float) -> list[int]:
    """Return ``count`` indices in proportion to their weights, by systematic sampling.

    >>> _spread(np.array([3.0, 0.0, 1.0]), 4)
    [0, 0, 0, 2]
    """
    cumulative_shares = weights.cumsum() / weights.sum()
    evenly_spaced = np.arange(0.5, count) / count
    return np.searchsorted(cumulative_shares, evenly_spaced).tolist()
