"""Asks a model many questions, with a report of the progress."""

from collections.abc import Callable, Sequence

from hierwrap.core.llm import ChoiceLLM
from hierwrap.core.questions import Question

_QUESTIONS_PER_REPORT = 64


def sit_exam(
    model: ChoiceLLM, questions: Sequence[Question], progress: Callable[[int, int], None]
) -> list[str]:
    """Return the option that a model chooses for each question.

    Args:
        progress: Called with the numbers of questions answered and asked.
    """
    replies: list[str] = []
    for start in range(0, len(questions), _QUESTIONS_PER_REPORT):
        progress(start, len(questions))
        prompts, options = zip(*questions[start : start + _QUESTIONS_PER_REPORT], strict=True)
        replies += model.choose(prompts, options)
    progress(len(questions), len(questions))
    return replies
