"""Cuts an episode into subgoals: by rule, or by a language model whose cuts are verified.

A `Cut` is the number of steps taken when a subgoal ends, together with the subgoal's text. A
subgoal is *of a known kind* if `read_subgoal` can parse it, and only those can be verified.

An *effect* (`ActionEffect`) is what an action achieved: a verb, a thing and perhaps a target. Its
text is a subgoal, such as "put orange in red box". A `Memory` is what the agent has observed so
far, and ``memories[n]`` is the one after n steps.
"""

from dataclasses import replace
from functools import partial
from itertools import groupby

from hierwrap.core.episodes import Cut, Episode
from hierwrap.core.errors import quote
from hierwrap.core.llm import LLM
from hierwrap.core.parts import Rejection
from hierwrap.envs.scienceworld.memory import Memory, memories_of
from hierwrap.envs.scienceworld.parsing import CIRCUIT, ActionEffect, part_of, read_subgoal
from hierwrap.envs.scienceworld.reward import holds
from hierwrap.envs.text.llm_cutter import ask_for_cuts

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
    cuts = ask_for_cuts(episode, llm, retries, verify=partial(_verified, memories_of(episode)))
    if cuts is None:
        return replace(cut_by_rule(episode), subgoal_source="fallback")
    return episode.labelled(cuts, "llm")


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


def _verified(memories: list[Memory], cut: Cut) -> Cut:
    """Return a cut in its usual wording. Reject one of a known kind that has not come true."""
    last, text = cut
    wanted = read_subgoal(text)
    if wanted and not holds(text, memories[last]):
        raise Rejection(f"{quote(text)} is not what step {last} achieved.")
    return last, str(wanted or text)
