"""Teaches a language model the choices that the actor has learnt, at a fixed cost."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hierwrap.core.files import write_text
from hierwrap.core.questions import Question
from hierwrap.core.specs import LocalModel
from hierwrap.policies.llm.local import LocalLLM
from hierwrap.policies.storage import CHECKPOINT
from hierwrap.runs.config import Config
from hierwrap.runs.planners.provenance import AGREEMENT, adapter_steps
from hierwrap.runs.recipes import Progress

_FEWEST_PROMPTS, _MOST_PROMPTS = 128, 512
_EXAM = 512
_GOOD_AGREEMENT = 0.9


def distil(
    model: LocalModel,
    answers: Mapping[Question, str],
    weights: Mapping[Question, float],
    out: Path,
    config: Config,
    progress: Progress,
) -> None:
    """Write an adapter, and beside it how often it agrees with the actor. It can be resumed.

    Args:
        weights: How common each prompt is.
    """
    from hierwrap.policies.llm.backbone import load_backbone
    from hierwrap.policies.llm.finetune import Settings, finetune

    if (out / AGREEMENT).exists():
        return
    questions, tuning = list(answers), config.tuning
    frequencies = np.array([weights[question] for question in questions])
    # The root gives the rare prompts, on which an episode can hang, more than their share.
    count = tuning.epochs * np.clip(len(questions), _FEWEST_PROMPTS, _MOST_PROMPTS)
    pairs = [(questions[i].prompt, answers[questions[i]]) for i in _spread(frequencies**0.5, count)]
    # One copy of the model serves for training and for the exam.
    model.unload()
    backbone = load_backbone(model.model, "bfloat16" if model.dtype == "bfloat16" else tuning.dtype)
    finetune(
        backbone,
        pairs,
        out,
        Settings(
            1,
            learning_rate=tuning.learning_rate,
            rank=tuning.rank,
            alpha=2 * tuning.rank,
            seed=config.seed,
            dtype=tuning.dtype,
        ),
        start=model.adapter,
        progress=lambda done, steps, _: progress("distil", done, steps),
        options=[question.options for question in questions],
    )
    exam = [questions[i] for i in _spread(frequencies, _EXAM)]
    replies = LocalLLM(adapter=out, dtype=backbone.dtype).choose(*zip(*exam, strict=True))
    agreement = float(
        np.mean([answers[q] == reply for q, reply in zip(exam, replies, strict=True)])
    )
    report = {"format": 1, "prompts_taught": len(set(pairs)), "agreement": round(agreement, 4)}
    if (earlier := adapter_steps(model.adapter)) is not None:
        report["env_steps"] = earlier + config.whole_steps
    write_text(out / AGREEMENT, json.dumps(report, indent=2) + "\n")
    (out / CHECKPOINT).unlink()
    if agreement < _GOOD_AGREEMENT:
        warnings.warn(
            f"The model makes only {agreement:.0%} of the choices that were learnt. "
            "Raise tuning.epochs, shorten the prompts, or take a larger model.",
            stacklevel=2,
        )


def _spread(weights: np.ndarray, count: float) -> list[int]:
    """Return ``count`` indices in proportion to their weights, by systematic sampling.

    >>> _spread(np.array([3.0, 0.0, 1.0]), 4)
    [0, 0, 0, 2]
    """
    return np.searchsorted(weights.cumsum() / weights.sum(), np.arange(0.5, count) / count).tolist()
