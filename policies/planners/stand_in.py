"""What the learners share in which a small network stands in for a language model or a table."""

from collections.abc import Mapping
from pathlib import Path

from hierwrap.core.errors import InputError
from hierwrap.core.parts import Planner
from hierwrap.core.questions import Question
from hierwrap.core.specs import LocalModel
from hierwrap.policies.planners.controls import TablePlanner, write_table
from hierwrap.policies.planners.learner import Distillation, local_model_of
from hierwrap.policies.planners.policy_gradient import NOTHING_LEARNT, ProbabilityPlanner

ACTOR_FOLDER = "actor"
"""The folder, within the tuned planner's, that holds the small network itself."""


def model_to_teach(planner: Planner | None) -> LocalModel | None:
    """Return the model behind a config's planner. A table has none, nor has a stored network."""
    if planner is None or isinstance(planner, TablePlanner):
        return None
    return local_model_of(planner)


def hand_over(
    network: ProbabilityPlanner,
    weights: Mapping[Question, float],
    model: LocalModel | None,
    folder: Path,
) -> Distillation | None:
    """Return the network's choices for a model to be taught. Without one, write them as a table.

    Args:
        weights: The questions to answer, and how common each is.
    """
    if not weights:
        raise InputError(NOTHING_LEARNT)
    questions = list(weights)
    answers = dict(zip(questions, network.choose(questions), strict=True))
    if model is None:
        write_table(folder, answers)
        return None
    return Distillation(model, answers, weights)
