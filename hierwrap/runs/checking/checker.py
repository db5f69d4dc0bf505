"""Checks a config: shows its planner's decisions, looks for mistakes, and estimates a run's cost.

The config's planner plays first, for only a few decisions, as it may be slow or cost money. Random
subgoals then play many more steps, so that every option is tried.
"""

import time
import warnings
from collections.abc import Mapping

from hierwrap.core.abilities import implements
from hierwrap.core.decisions import Decision
from hierwrap.core.errors import InputError, PlannerError, check_count, check_number
from hierwrap.core.llm import LLM, ScoringLLM
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.policies.planners.controls import RandomPlanner, TablePlanner
from hierwrap.runs import trainer
from hierwrap.runs.checking import probes
from hierwrap.runs.checking.estimate import estimate_numeric_run, estimate_text_run
from hierwrap.runs.checking.evidence import Evidence, play_episode
from hierwrap.runs.checking.notes import find_notes
from hierwrap.runs.checking.report import CheckReport, ShownDecision
from hierwrap.runs.config import Config
from hierwrap.runs.playground import Playground, untrained_playground

_SHOWN_EPISODES = 3
_MOST_STEPS_OF_AN_EPISODE = 500
_STEPS_UNDER_RANDOM_SUBGOALS = 1000
_MOST_EPISODES = 100


def check_config(config: Config, decisions: int, trial_seconds: float) -> CheckReport:
    """Return what a check finds. The other arguments are those of ``hierwrap.check``."""
    check_count("decisions", decisions)
    check_number("trial_seconds", trial_seconds)
    trainer.check(config)
    report = CheckReport()
    with trainer.using_kind_of(config), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*So the fallback decides")  # a note says so
        try:
            _fill_in(report, config, decisions, trial_seconds)
        except (InputError, PlannerError) as error:  # such as a prompt that is too long
            report.mistakes.append(str(error))
    return report


def _fill_in(report: CheckReport, config: Config, decisions: int, trial_seconds: float) -> None:
    evidence = Evidence()
    with untrained_playground(config) as playground:
        hierarchy = playground.batch.hierarchy
        planner = hierarchy.planner
        llm = planner.llm if isinstance(planner, LLMPlanner) else None
        if isinstance(planner, TablePlanner) and not planner.answers:  # tuning starts at random
            hierarchy.planner = RandomPlanner(hierarchy.translator)

        start_time = time.monotonic()
        for _ in range(_SHOWN_EPISODES):
            play_episode(playground, evidence, _MOST_STEPS_OF_AN_EPISODE, decisions)
            report.decisions += _latest_decisions(evidence, llm, decisions)
        seconds_played = time.monotonic() - start_time
        if not config.is_text:  # an expert's actions would not serve random subgoals
            _play_more(playground, evidence, llm)

        report.notes += find_notes(playground.batch, evidence)
        report.mistakes += probes.overlong_prompt(llm, evidence)
        report.mistakes += probes.ignored_subgoal(playground, evidence)
        report.mistakes += probes.endless_episode(playground, evidence)

    if report.mistakes or trial_seconds <= 0:
        return
    if config.is_text:
        report.estimate = estimate_text_run(config, evidence, seconds_played)
    else:
        report.estimate = estimate_numeric_run(config, evidence, llm, trial_seconds)


def _play_more(playground: Playground, evidence: Evidence, llm: LLM | None) -> None:
    """Play many more steps under a planner that costs nothing, if there can be one."""
    hierarchy = playground.batch.hierarchy
    if any(decision.options for decision in evidence.questions):
        hierarchy.planner = RandomPlanner(hierarchy.translator)
    elif llm is not None:
        return
    last_step = evidence.steps + _STEPS_UNDER_RANDOM_SUBGOALS
    while evidence.steps < last_step and len(evidence.episodes) < _MOST_EPISODES:
        play_episode(playground, evidence, _MOST_STEPS_OF_AN_EPISODE)


def _latest_decisions(evidence: Evidence, llm: LLM | None, most: int) -> list[ShownDecision]:
    """Return the first few decisions of the episode that has just been played."""
    episode = evidence.episodes[-1]
    return [
        ShownDecision(
            episode=len(evidence.episodes),
            decision=decision,
            probabilities=_probabilities(decision, llm),
            is_cut_off=decision.truncated and not episode.has_ended,
        )
        for decision in episode.decisions[:most]
    ]


def _probabilities(decision: Decision, llm: LLM | None) -> Mapping[str, float] | None:
    """Return the probability of each of a decision's options, if its planner can tell."""
    options = decision.options
    if not options or decision.from_queue:
        return None
    if decision.source == RandomPlanner.source:
        return dict.fromkeys(options, 1 / len(options))
    # A prompt about a whole team is answered by more than one agent's option.
    was_asked_alone = any(exchange.agent is not None for exchange in decision.exchanges)
    if not was_asked_alone or not implements(llm, ScoringLLM):
        return None
    probabilities = llm.option_probabilities(decision.exchanges[0].prompt, options)
    return dict(zip(options, probabilities, strict=True))
