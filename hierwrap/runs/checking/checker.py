"""Checks a config: shows its planner's decisions, looks for mistakes, and estimates a run's cost.

The config's planner plays first, for only a few decisions, as it may be slow or cost money. Random
subgoals then play many more steps, so that every option is tried.
"""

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
    report = CheckReport()
    with trainer.using_kind_of(config), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*So the fallback decides")  # a note says so
        try:
            trainer.check(config)
            if config.is_text:
                from hierwrap.runs.checking.demonstrations import demonstration_notes

                report.notes += demonstration_notes(config)
            training = _examine(config, decisions, report)
            testing = training
            if config.evaluation:  # it may have another planner, or another environment
                testing = _examine(config.for_evaluation(), decisions, report)
            if trial_seconds > 0 and not report.mistakes:
                if config.is_text:
                    report.estimate = estimate_text_run(config, testing)
                else:
                    report.estimate = estimate_numeric_run(config, training, testing, trial_seconds)
        except (InputError, PlannerError) as error:  # such as a prompt that is too long
            report.mistakes.append(str(error))
    report.notes = list(dict.fromkeys(report.notes))
    report.mistakes = list(dict.fromkeys(report.mistakes))
    return report


def _examine(config: Config, decisions: int, report: CheckReport) -> Evidence:
    """Play under one config, add the findings to the report, and return the evidence."""
    earlier_episodes = report.decisions[-1].episode if report.decisions else 0
    with untrained_playground(config) as playground:
        hierarchy = playground.batch.hierarchy
        planner = hierarchy.planner
        evidence = Evidence(llm=planner.llm if isinstance(planner, LLMPlanner) else None)
        if isinstance(planner, TablePlanner) and not planner.answers:  # tuning starts at random
            hierarchy.planner = RandomPlanner(hierarchy.translator)

        for number in range(1, _SHOWN_EPISODES + 1):
            play_episode(playground, evidence, _MOST_STEPS_OF_AN_EPISODE, decisions)
            report.decisions += _latest_decisions(evidence, earlier_episodes + number, decisions)
        if config.is_text:
            evidence.llm = evidence.llm or _model_of_text_run(config)
        _play_more(playground, evidence, config.is_text)
        evidence.executor_prompts = list(playground.executor_prompts)

        report.notes += find_notes(playground.batch, evidence)
        report.mistakes += probes.overlong_prompt(evidence)
        report.mistakes += probes.ignored_subgoal(playground, evidence)
        report.mistakes += probes.endless_episode(playground, evidence)
        if not config.is_text:  # a text environment's reset also needs its variation
            report.notes += probes.ignored_seed(playground)
    return evidence


def _model_of_text_run(config: Config) -> LLM | None:
    """Return the local model that is to be trained on the prompts, if there is one."""
    from hierwrap.policies.llm.local import LocalLLM
    from hierwrap.runs.text.agents import is_served

    return None if is_served(config) else LocalLLM(config.executor_settings.model)


def _play_more(playground: Playground, evidence: Evidence, is_text: bool) -> None:
    """Play more steps under a planner that costs nothing, if there can be one."""
    hierarchy = playground.batch.hierarchy
    # An expert's actions would not serve random subgoals.
    if not is_text and any(decision.options for decision in evidence.questions):
        hierarchy.planner = RandomPlanner(hierarchy.translator)
    if isinstance(hierarchy.planner, LLMPlanner):
        return
    most_episodes = 2 * _SHOWN_EPISODES if is_text else _MOST_EPISODES
    last_step = evidence.steps + _STEPS_UNDER_RANDOM_SUBGOALS
    while evidence.steps < last_step and len(evidence.episodes) < most_episodes:
        play_episode(playground, evidence, _MOST_STEPS_OF_AN_EPISODE)


def _latest_decisions(evidence: Evidence, number: int, most: int) -> list[ShownDecision]:
    """Return the first few decisions of the episode that has just been played."""
    episode = evidence.episodes[-1]
    return [
        ShownDecision(
            episode=number,
            decision=decision,
            probabilities=_probabilities(decision, evidence.llm),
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
