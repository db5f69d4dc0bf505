"""Cuts an episode into subgoals: by rule, or by a language model whose cuts are verified.

A `Cut` is the number of steps taken when a subgoal ends, together with the subgoal's text. A
subgoal is *of a known kind* if `read_subgoal` can parse it, and only those can be verified.

An *effect* (`ActionEffect`) is what an action achieved: a verb, a thing and perhaps a target. Its
text is a subgoal, such as "put orange in red box". A `Memory` is what the agent has observed so
far, and ``memories[n]`` is the one after n steps.
"""

import re
from dataclasses import replace
from itertools import groupby

from hierwrap.core.episodes import Cut, Episode
from hierwrap.core.errors import PlannerError, quote
from hierwrap.core.llm import LLM
from hierwrap.core.parts import Rejection
from hierwrap.core.replies import answer_lines
from hierwrap.core.subgoals import MAX_SUBGOAL_LENGTH
from hierwrap.envs.scienceworld.memory import Memory, memories_of
from hierwrap.envs.scienceworld.parsing import CIRCUIT, ActionEffect, part_of, read_subgoal
from hierwrap.envs.scienceworld.reward import holds

# A line of a model's reply, such as "1-4: go to kitchen" or "Step 5: take pot".
_CUT = re.compile(r"(?:steps? )?(\d{1,5})(?: ?(?:-|–|to) ?(\d{1,5}))?\W*: *(\S.*)", re.IGNORECASE)
_QUESTION = (
    "Group these steps into subgoals. Write one line for each, such as `1-4: go to kitchen`. "
    "Cover every step once, in order."
)

_Run = list[tuple[int, ActionEffect]]
"""Successive effects of one verb, each with the number of steps taken when it happened."""


def cut_by_rule(episode: Episode) -> Episode:
    """Return the episode with a subgoal that ends at each `ActionEffect`.

    A whole walk, circuit or wait is one subgoal. Steps after the last effect get "finish the task".
    """
    memories = memories_of(episode)
    effects = []
    for steps_taken, memory in enumerate(memories[1:], start=1):
        if memory.effect is not None:
            effects.append((steps_taken, memory.effect))
    cuts = []
    for _, run in groupby(effects, key=lambda entry: entry[1].verb):
        cuts += _cut_run(list(run), memories)
    if not cuts or cuts[-1][0] < len(episode.steps):
        cuts.append((len(episode.steps), "finish the task"))
    return episode.labelled(cuts, "rule")


def cut_by_llm(episode: Episode, llm: LLM, retries: int = 2) -> Episode:
    """Return the episode with the subgoals that a model gives it.

    If every reply is rejected, the rule cuts it, and its ``subgoal_source`` is ``"fallback"``.
    """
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
            return episode.labelled(_read_cuts(reply, memories_of(episode)), "llm")
        except Rejection as rejection:
            prompt += f"\nYour reply was rejected. {rejection} Answer again."
    return replace(cut_by_rule(episode), subgoal_source="fallback")


def _cut_run(run: _Run, memories: list[Memory]) -> list[Cut]:
    """Return a run's cuts. A walk or a wait is named after its last effect."""
    last_end, last_effect = run[-1]
    if last_effect.verb in ("go to", "wait"):
        return [(last_end, str(last_effect))]
    if last_effect.verb == "connect":
        return _cut_wiring(run, memories[last_end])
    return [(end, str(effect)) for end, effect in run]


def _cut_wiring(run: _Run, after: Memory) -> list[Cut]:
    """Return one subgoal if the connections close a circuit, and otherwise one for each."""
    cuts = []
    parts = []
    for end, effect in run:
        # An effect joins terminals, such as "anode on battery". A subgoal names only their parts.
        joined = ActionEffect("connect", part_of(effect.thing), part_of(effect.target))
        cuts.append((end, str(joined)))
        parts += [joined.thing, joined.target]

    devices = [part for part in dict.fromkeys(parts) if not part.endswith(" wire")]
    circuit = str(ActionEffect("connect", ", ".join(devices), CIRCUIT))
    last_end, _ = run[-1]
    return [(last_end, circuit)] if holds(circuit, after) else cuts


def _read_cuts(reply: str, memories: list[Memory]) -> list[Cut]:
    """Return a reply's cuts, or raise `Rejection`.

    The cuts must cover every step in order, and each subgoal of a known kind must have come true.
    """
    cuts = []
    covered = 0
    total = len(memories) - 1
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
        wanted = read_subgoal(text)
        if wanted and not holds(text, memories[last]):
            raise Rejection(f"{quote(text)} is not what step {last} achieved.")
        cuts.append((last, str(wanted or text)))
        covered = last
    if covered != total:
        raise Rejection(f"It covered {covered} of the {total} steps.")
    return cuts
