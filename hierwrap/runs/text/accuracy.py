"""Measures each role on demonstrations of dev variations, to show which role fails.

A role's *accuracy* is the share of a demonstration's decisions that it makes too, when it is shown
the demonstration up to that decision. Where several decisions are equally good, it stays below 1.
"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from hierwrap.core.episodes import Episode
from hierwrap.envs.text.finding import SubgoalFinder, with_subgoals
from hierwrap.envs.text.task import TextTask
from hierwrap.policies.llm.caching import clear_replies_in_memory
from hierwrap.runs.config import Config
from hierwrap.runs.text import sampling
from hierwrap.runs.text.agents import (
    METHODS,
    evaluated_tasks,
    find_run_adapter,
    load_model,
)
from hierwrap.runs.text.diagnosis import share_of
from hierwrap.runs.text.evaluation import take_turns
from hierwrap.runs.text.training_data import Role

_MOST_DEMONSTRATIONS = 16
_MOST_DECISIONS = 256  # of each role


def role_accuracy(
    config: Config, task: TextTask, run: Path, finders: Mapping[str, SubgoalFinder]
) -> dict[str, float]:
    """Return the accuracy of a run's ``"executor"``, and of its ``"planner"`` if it has one.

    Each writes its likeliest reply, with no help from valid actions. Without an expert or without
    dev variations, the result is empty.

    Args:
        finders: Cut each task's demonstrations as those of the training were cut.
    """
    method = METHODS[config.executor]
    roles: dict[str, tuple[str, Role]] = {"executor": (method.executor, sampling.flat_examples)}
    if method.planner:
        planner_role = partial(
            sampling.planner_examples, whole_plan=config.executor_settings.whole_plan
        )
        roles["planner"] = method.planner, planner_role
        roles["executor"] = method.executor, sampling.executor_examples

    demonstrations = _dev_demonstrations(config, task, finders)
    if not demonstrations:
        return {}
    greedy = config.with_keys({"temperature": 0.0})
    accuracy = {}
    for name, (adapter, role) in roles.items():
        examples = [example for demo in demonstrations for example in role(task, demo)]
        chosen = np.random.default_rng(0).permutation(len(examples))[:_MOST_DECISIONS]
        decisions = [examples[index].transition for index in chosen]
        llm = load_model(greedy, find_run_adapter(config, run, adapter))
        replies = llm.batch([each.prompt for each in decisions])
        pairs = zip(replies, decisions, strict=True)
        accuracy[name] = share_of([reply.split() == each.action.split() for reply, each in pairs])
    clear_replies_in_memory()  # or the test episodes would seem to cost fewer calls and tokens
    return accuracy


def _dev_demonstrations(
    config: Config, task: TextTask, finders: Mapping[str, SubgoalFinder]
) -> list[Episode]:
    if not task.has_expert:
        return []
    count = min(config.dev_episode_count, _MOST_DEMONSTRATIONS)
    names = evaluated_tasks(config, task)
    jobs = take_turns(
        [(name, variation) for variation in task.variations(name, "dev")[:count]] for name in names
    )
    demonstrations = []
    for job in jobs[:count]:
        for demo in task.demonstrate(job, (), np.random.default_rng(0), None):
            is_found = not demo.has_subgoals and demo.task in finders
            demonstrations.append(finders[demo.task].cut(demo) if is_found else demo)
    return with_subgoals(demonstrations)
