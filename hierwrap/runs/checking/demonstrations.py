"""Examines a few of a text environment's demonstrations, as training would read them."""

from contextlib import closing

import numpy as np

from hierwrap.core.errors import quote
from hierwrap.envs.text.finding import FOUND, with_subgoals
from hierwrap.runs.config import Config
from hierwrap.runs.text.agents import METHODS, evaluated_tasks, text_task
from hierwrap.runs.text.samples import planner_samples

_MOST_DEMONSTRATIONS = 20


def demonstration_notes(config: Config) -> list[str]:
    """Return a note that shows the subgoals found in a gold path, if subgoals are to be found.

    Raises:
        InputError: If the planner cannot be taught an expert's subgoals under the config's view.
    """
    with closing(text_task(config)) as task:
        if not task.has_expert or not METHODS[config.executor].planner:
            return []
        jobs = [
            (name, variation)
            for name in evaluated_tasks(config, task)
            for variation in task.variations(name, "train")[:_MOST_DEMONSTRATIONS]
        ]
        rng = np.random.default_rng(0)
        demonstrations = []
        for job in jobs[:_MOST_DEMONSTRATIONS]:
            demonstrations += task.demonstrate(job, (), rng, None)
            if demonstrations and demonstrations[0].has_subgoals:
                break  # The expert names its subgoals, so none need be found.
        if not demonstrations:
            return []
        first, *_ = with_subgoals(demonstrations)
        replies = [sample["reply"] for sample in planner_samples(task, first)]
    if first.subgoal_source != FOUND:
        return []
    return [
        "Training will find its subgoals in the gold paths. Those of the first are "
        f"{', '.join(map(quote, replies))}, over {len(first.steps)} actions."
    ]
