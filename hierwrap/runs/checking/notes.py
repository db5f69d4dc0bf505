"""Reads the evidence of some episodes for what may be a mistake, but may also be meant."""

from collections.abc import Iterator, Sequence

from hierwrap.core.errors import quote
from hierwrap.runs.checking.evidence import Evidence
from hierwrap.wrappers.batched import BatchedSubgoalWrapper

_STEPS_TO_JUDGE = 10  # for which a subgoal must have been pursued
_DECISIONS_TO_JUDGE = 3
_MOST_NAMED = 5


def find_notes(batch: BatchedSubgoalWrapper, evidence: Evidence) -> Iterator[str]:
    """Yield a message for each thing that may be a mistake."""
    if batch.hierarchy.can_be_reached:
        yield from _about_reaching(evidence)

    falls = sum(change < 0 for change in evidence.progress_changes)
    rises = sum(change > 0 for change in evidence.progress_changes)
    if falls > rises and falls >= _DECISIONS_TO_JUDGE:
        yield (
            f"Progress seems to point the wrong way: it fell on the way to {falls} subgoals that "
            f"were reached, and rose for {rises}. It must be higher when a subgoal is nearer."
        )

    questions = evidence.questions
    prompts = {decision.prompt for decision in questions}
    if len(questions) >= _DECISIONS_TO_JUDGE and len(prompts) == 1 and prompts != {""}:
        yield (
            f"The prompt never changed in {len(questions)} decisions, so a planner cannot react "
            "to the state. Put what it needs to know into describe."
        )

    fallbacks = sum(decision.source == "fallback" for decision in questions)
    if fallbacks:
        yield f"The planner gave no usable subgoal {fallbacks} times, so the fallback decided."

    if not batch.success.has_signal and batch.hierarchy.task_score is None:
        yield (
            "No success signal was seen, so a result may have no success rate. "
            'Give the wrapper success=, or put "is_success" into every info.'
        )


def _about_reaching(evidence: Evidence) -> Iterator[str]:
    steps_under = evidence.steps_under
    judged = [text for text, steps in steps_under.most_common() if steps >= _STEPS_TO_JUDGE]
    never = [text for text in judged if evidence.steps_holding[text] == 0]
    always = [text for text in judged if evidence.steps_holding[text] == steps_under[text]]
    if never:
        yield (
            f"These subgoals were never reached by an untrained executor: {_names(never)}. "
            "If they are not simply hard, check reached or events."
        )
    if always:
        yield (
            f"These subgoals always held, whatever the executor did: {_names(always)}. "
            "Check reached."
        )


def _names(texts: Sequence[str]) -> str:
    names = ", ".join(map(quote, texts[:_MOST_NAMED]))
    others = len(texts) - _MOST_NAMED
    return f"{names} and {others} more" if others > 0 else names
