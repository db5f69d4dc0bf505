"""Cutting an episode into subgoals: by rule, or by a language model whose cuts are verified."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from hierwrap.core.episodes import Cut, Episode
from hierwrap.core.errors import PlannerError, quote
from hierwrap.core.llm import LLM
from hierwrap.core.parts import Rejection
from hierwrap.core.replies import answer_lines
from hierwrap.core.subgoals import MAX_SUBGOAL_LENGTH
from hierwrap.envs.scienceworld.action_parser import CIRCUIT, Deed, read_subgoal
from hierwrap.envs.scienceworld.memory import Memory, memories_of, owner
from hierwrap.envs.scienceworld.reward import holds

_CUT = re.compile(r"(?:steps? )?(\d{1,5})(?: ?(?:-|–|to) ?(\d{1,5}))?\W*: *(\S.*)", re.IGNORECASE)
_QUESTION = (
    "Group these steps into subgoals. Write one line for each, such as `1-4: go to kitchen`. "
    "Cover every step once, in order."
)


def cut_by_rule(episode: Episode) -> Episode:
    """End a subgoal at each deed. A whole walk, circuit or wait is one subgoal."""
    memories = memories_of(episode)
    deeds = [(end, memory.deed) for end, memory in enumerate(memories) if end and memory.deed]
    runs = groupby(deeds, key=lambda item: item[1].verb)
    cuts = [cut for _, run in runs for cut in _cut_run(list(run), memories)]
    if not cuts or cuts[-1][0] < len(episode.steps):
        cuts.append((len(episode.steps), "finish the task"))
    return episode.labelled(cuts, "rule")


def cut_by_llm(episode: Episode, llm: LLM, retries: int = 2) -> Episode:
    """Ask a model for the cuts. If none of its replies passes, the rule cuts as ``fallback``."""
    told = (f"{i}. {s.action} -> {s.observation[:80]!r}" for i, s in enumerate(episode.steps, 1))
    prompt = "\n".join([episode.description, *told, _QUESTION])
    for _ in range(1 + retries):
        if not isinstance(reply := llm(prompt), str):
            raise PlannerError(f"The model returned {quote(reply)}. Return a string.")
        try:
            return episode.labelled(_read_cuts(reply, memories_of(episode)), "llm")
        except Rejection as rejection:
            prompt += f"\nYour reply was rejected. {rejection} Answer again."
    return replace(cut_by_rule(episode), subgoal_source="fallback")


def _cut_run(run: list[tuple[int, Deed]], memories: list[Memory]) -> Iterator[Cut]:
    end, last = run[-1]
    if last.verb in ("go to", "wait"):
        yield end, str(last)
    elif last.verb == "connect":
        joined = [(at, Deed("connect", owner(d.thing), owner(d.target))) for at, d in run]
        parts = dict.fromkeys(part for _, deed in joined for part in (deed.thing, deed.target))
        named = ", ".join(part for part in parts if not part.endswith(" wire"))
        circuit = str(Deed("connect", named, CIRCUIT))
        closed = holds(circuit, memories[end])
        yield from [(end, circuit)] if closed else ((at, str(deed)) for at, deed in joined)
    else:
        yield from ((at, str(deed)) for at, deed in run)


def _read_cuts(reply: str, memories: list[Memory]) -> list[Cut]:
    """Check that the cuts cover the steps, and that subgoals of a known kind did come true."""
    cuts, covered, total = [], 0, len(memories) - 1
    for match in filter(None, map(_CUT.match, answer_lines(reply))):
        first, last, text = int(match[1]), int(match[2] or match[1]), match[3].strip("* ")
        if first != covered + 1 or not first <= last <= total:
            raise Rejection(f"After step {covered} of {total} came the steps {first}-{last}.")
        if not 0 < len(text) <= MAX_SUBGOAL_LENGTH:
            raise Rejection(f"The subgoal of step {first} was empty or too long.")
        wanted = read_subgoal(text)
        if wanted and not holds(text, memories[last]):
            raise Rejection(f"{quote(text)} is not what step {last} achieved.")
        cuts.append((last, str(wanted or text)))
        covered = last
    if covered != total:
        raise Rejection(f"It covered {covered} of the {total} steps.")
    return cuts
