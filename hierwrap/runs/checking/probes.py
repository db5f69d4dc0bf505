"""Experiments that find certain or likely mistakes. Each returns a list of messages."""

import itertools
from collections.abc import Sequence

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from hierwrap.core.abilities import implements
from hierwrap.core.arrays import Tree, copy_tree, map_tree, to_numpy
from hierwrap.core.errors import quote
from hierwrap.core.llm import TokenizingLLM
from hierwrap.core.parts import Translator
from hierwrap.core.scene import Situation, Situations
from hierwrap.core.subgoals import Plan, Subgoal
from hierwrap.core.values import is_constant
from hierwrap.runs.checking.evidence import Evidence
from hierwrap.runs.playground import Playground
from hierwrap.runs.rollout import BatchStep
from hierwrap.wrappers import batch as batch_module
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.env_worlds import EnvWorlds

_PROBED_EPISODES = 4
_PROBED_STEPS = 16  # of each episode
_PROBED_SUBGOALS = 32  # in each state


def overlong_prompt(evidence: Evidence) -> list[str]:
    """Measure the longest prompt with its reply, which the model may not have been asked."""
    llm = evidence.llm
    prompts = [f"{decision.prompt} {decision.text}" for decision in evidence.questions]
    prompts += evidence.executor_prompts
    if not implements(llm, TokenizingLLM) or not prompts:
        return []
    longest = max(prompts, key=len)
    tokens = llm.count_tokens(longest)
    if tokens <= llm.context_length:
        return []
    return [
        f"The prompt {quote(longest)} needs {tokens} tokens, but the model's context holds "
        f"{llm.context_length}. Shorten it, or use a model with a longer context."
    ]


def endless_episode(playground: Playground, evidence: Evidence) -> list[str]:
    """Play without a planner for as long as a run would wait, if no episode has ended yet."""
    batch = playground.batch
    has_time_limit = isinstance(batch.env, EnvWorlds) and batch.env.first.has_time_limit()
    has_seen_an_end = any(episode.has_ended for episode in evidence.episodes)
    if has_time_limit or has_seen_an_end or batch.max_steps is not None:
        return []

    batch.hierarchy.planner = None
    batch.is_in_run = False  # or the batch would refuse the episode, in words meant for a run
    most_steps = batch_module.ENDLESS_EPISODE
    endings: list[bool] = []

    def goes_on(step: BatchStep) -> bool:
        endings.append(bool(step.finished[0]))
        return len(endings) <= most_steps

    playground.play(0, goes_on)
    if endings[-1]:
        return []
    return [
        f"An episode did not end within {most_steps:,} steps, and there is no time limit. "
        "Give the wrapper max_steps."
    ]


def ignored_seed(playground: Playground) -> list[str]:
    """Reset twice with each of a few seeds, and see whether the episode starts in the same way."""
    batch = playground.batch
    batch.hierarchy.planner = None
    # A normaliser that went on learning would change the second observation.
    batch.restore_learnt_states(batch.learnt_states(), frozen=True)
    for episode in range(_PROBED_EPISODES):
        seed = playground.start_of(episode).seed
        if not data_equivalence(_opening(batch, seed), _opening(batch, seed), exact=True):
            return [
                "Two resets with one seed began differently, so planners are not compared on the "
                "same episodes. Call super().reset(seed=seed), and draw from self.np_random."
            ]
    return []


def _opening(batch: BatchedSubgoalWrapper, seed: int | None) -> tuple[Tree, list[str]]:
    """Return the observations and the prompts after a reset."""
    obs, _ = batch.reset(seed=seed)
    translator = batch.hierarchy.translator
    situations = batch.hierarchy.situations(batch.scene, batch.scene.present)
    prompts = [] if translator is None else list(map(translator.prompt, situations))
    return copy_tree(map_tree(to_numpy, obs)), prompts


def ignored_subgoal(playground: Playground, evidence: Evidence) -> list[str]:
    """Give different subgoals in one state, and see whether the executor's observation differs."""
    batch = playground.batch
    batch.hierarchy.planner = None
    batch.hierarchy.wrap_planner = None  # it may forbid that all agents take the same option
    # Without options, the subgoals that were met are tried, unless they may belong to one state.
    met = {each.text: each.subgoal for each in evidence.questions if each.text}
    spare_subgoals = [subgoal for subgoal in met.values() if is_constant(subgoal)]
    verdicts: list[bool] = []
    steps = itertools.count()

    def goes_on(step: BatchStep) -> bool:
        if not step.finished[0]:
            verdicts.extend(_compare_subgoals(batch, spare_subgoals))
        return not any(verdicts) and next(steps) < _PROBED_STEPS

    for episode in range(_PROBED_EPISODES):
        steps = itertools.count()
        playground.play(episode, goes_on)
        if any(verdicts):
            return []
    if not verdicts:  # there never were two subgoals to compare
        return []
    return [
        "The channel ignores the subgoal: different subgoals gave the executor the same "
        f"observation, in all {len(verdicts)} comparisons. Make channel depend on its subgoal."
    ]


def _compare_subgoals(
    batch: BatchedSubgoalWrapper, spare_subgoals: Sequence[Subgoal]
) -> list[bool]:
    """Return, for each further subgoal in this state, whether it is shown unlike the first."""
    hierarchy = batch.hierarchy
    shown: dict[tuple[str, ...], Tree] = {}
    for index in range(_PROBED_SUBGOALS):
        planner = _NthSubgoal(index, hierarchy.translator, spare_subgoals)
        situations = hierarchy.situations(batch.scene, batch.scene.present)
        if any(planner.plan_for(situation) is None for situation in situations):
            break
        hierarchy.dismiss(np.array(batch.scene.present))  # or a queue might answer for the planner
        batch.plan_with(planner, np.ones(1, bool))
        texts = tuple(hierarchy.subgoals.texts[0])
        shown[texts] = copy_tree(map_tree(to_numpy, hierarchy.encode(batch.scene)))
    encodings = list(shown.values())
    return [not data_equivalence(encodings[0], other, exact=True) for other in encodings[1:]]


class _NthSubgoal:
    """A planner that takes each agent's option with some index, or else that spare subgoal."""

    def __init__(
        self, index: int, translator: Translator | None, spare_subgoals: Sequence[Subgoal]
    ) -> None:
        self._index = index
        self._translator = translator
        self._spare_subgoals = spare_subgoals

    def plan(self, situations: Situations) -> list[Plan]:
        return [self.plan_for(situation) for situation in situations]

    def plan_for(self, situation: Situation) -> Plan:
        """Return the plan, or ``None`` if there are too few subgoals."""
        options = None if self._translator is None else self._translator.choices(situation)
        if self._translator is None or options is None:
            return list(self._spare_subgoals[self._index : self._index + 1]) or None
        if self._index >= len(options):
            return None
        return self._translator.read(options[self._index], situation)
