"""Asks a language model to cut an episode into subgoals, and to name them.

A `Cut` is the number of steps taken when a subgoal ends, together with the subgoal's text.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from hierwrap.core.episodes import Cut, Episode
from hierwrap.core.errors import PlannerError, quote
from hierwrap.core.llm import LLM
from hierwrap.core.parts import Rejection
from hierwrap.core.replies import answer_lines
from hierwrap.core.subgoals import MAX_SUBGOAL_LENGTH

Verify = Callable[[Cut], Cut]
"""Returns a cut, perhaps in other words, or raises `Rejection`."""

# A line of a model's reply, such as "1-4: go to kitchen" or "Step 5: take pot".
_CUT = re.compile(r"(?:steps? )?(\d{1,5})(?: ?(?:-|–|to) ?(\d{1,5}))?\W*: *(\S.*)", re.IGNORECASE)
_QUESTION = (
    "Group these steps into subgoals. Write one line for each, such as `1-4: go to kitchen`. "
    "Cover every step once, in order."
)


def cut_with_model(episode: Episode, llm: LLM) -> Episode:
    """Return the episode with a model's subgoals, or as it is if every reply is rejected.

    Its ``subgoal_source`` is then ``"llm"`` or ``"fallback"``.
    """
    cuts = ask_for_cuts(episode, llm)
    if cuts is None:
        return replace(episode, subgoal_source="fallback")
    return episode.labelled(cuts, "llm")


def ask_for_cuts(
    episode: Episode, llm: LLM, retries: int = 2, verify: Verify = lambda cut: cut
) -> list[Cut] | None:
    """Return cuts that cover every step in order, or ``None`` if every reply is rejected."""
    step_lines = [
        f"{number}. {step.action} -> {step.observation[:80]!r}"
        for number, step in enumerate(episode.steps, 1)
    ]
    prompt = "\n".join([episode.description, *step_lines, _QUESTION])
    for _ in range(1 + retries):
        reply = llm(prompt)
        if not isinstance(reply, str):
            raise PlannerError(f"The model returned {quote(reply)}. Return a string.")
        try:
            return _read_cuts(reply, len(episode.steps), verify)
        except Rejection as rejection:
            prompt += f"\nYour reply was rejected. {rejection} Answer again."
    return None


def _read_cuts(reply: str, total: int, verify: Verify) -> list[Cut]:
    """Return a reply's cuts of an episode with ``total`` steps, or raise `Rejection`."""
    cuts = []
    covered = 0
    for line in answer_lines(reply):
        match = _CUT.match(line)
        if match is None:
            continue
        first = int(match[1])
        last = int(match[2] or match[1])
        text = match[3].strip("* ")
        if first != covered + 1 or not first <= last <= total:
            raise Rejection(f"After step {covered} of {total} came the steps {first}-{last}.")
        if not 0 < len(text) <= MAX_SUBGOAL_LENGTH:
            raise Rejection(f"The subgoal of step {first} was empty or too long.")
        cuts.append(verify((last, text)))
        covered = last
    if covered != total:
        raise Rejection(f"It covered {covered} of the {total} steps.")
    return cuts
