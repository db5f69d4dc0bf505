"""The ways for a planner to learn from the task's reward, which ``tuning.method`` can name."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hierwrap.core.errors import InputError, check_arguments, quote, require, unknown
from hierwrap.core.parts import Translator
from hierwrap.core.specs import resolve
from hierwrap.registry.names import check_new_name
from hierwrap.registry.origins import note_origin

if TYPE_CHECKING:
    from hierwrap.policies.planners.learner import PlannerLearner, PlannerSetup


@dataclass(frozen=True)
class PlannerLearnerEntry:
    """A subclass of ``PlannerLearner``, or its ``"module:class"``, with a summary."""

    learner: str | Callable[..., "PlannerLearner"]
    summary: str


PLANNER_LEARNERS = {
    "output-layer": PlannerLearnerEntry(
        "hierwrap.policies.planners.output_layer:OutputLayerLearner",
        "PPO on an adapter of the model's last layer, which reads each distinct prompt once",
    ),
    "direct": PlannerLearnerEntry(
        "hierwrap.policies.planners.direct:DirectLearner",
        "policy gradient on an adapter of all the model's layers, for options or free text",
    ),
    "self-imitation": PlannerLearnerEntry(
        "hierwrap.policies.planners.self_imitation:SelfImitationLearner",
        "fine-tuning of all the model's layers on its best decisions, for prompts that never recur",
    ),
    # A small network plans during training. At the end, the run's planner learns to make the same
    # choices. That planner is a language model, or a lookup table from prompts to options.
    "hashed-actor": PlannerLearnerEntry(
        "hierwrap.policies.planners.hashed_actor:HashedActorLearner",
        "PPO on a small network over the prompt's words, which the model or a table then copies",
    ),
    "event-values": PlannerLearnerEntry(
        "hierwrap.policies.planners.event_values:EventValueLearner",
        "a small model of each event's chance and gain, which the model or a table then copies",
    ),
}
_BUILT_IN = (*PLANNER_LEARNERS, "auto")


def register_planner_learner(
    name: str, learner: str | Callable[..., "PlannerLearner"], *, summary: str = ""
) -> None:
    """Add a way for a planner to learn, which ``tuning.method`` can then name.

    Args:
        name: Letters, digits, hyphens and underscores.
        learner: A subclass of ``hierwrap.policies.planners.learner.PlannerLearner``, or its
            ``"module:class"``.
        summary: One line for ``hierwrap list``.
    """
    check_new_name("a planner learner", name, _BUILT_IN)
    if not isinstance(learner, str | type):
        raise InputError(f"Register a subclass of PlannerLearner, not {quote(learner)}.")
    PLANNER_LEARNERS[name.lower()] = PlannerLearnerEntry(learner, summary)
    note_origin("tuning method", name)


def find_planner_learner(name: str) -> Callable[..., "PlannerLearner"]:
    """Return the class that is registered under a name."""
    if name.lower() not in PLANNER_LEARNERS:
        error = unknown("tuning method", name, PLANNER_LEARNERS)
        raise InputError(
            f"{error} If it is yours, import its module first, or add --import MODULE."
        )
    return resolve(PLANNER_LEARNERS[name.lower()].learner)


def make_planner_learner(setup: "PlannerSetup") -> "PlannerLearner":
    """Return a new learner of the method that the setup's settings name."""
    from hierwrap.policies.planners.learner import PlannerLearner

    settings = setup.settings
    learner_type = find_planner_learner(settings.method)
    if not (isinstance(learner_type, type) and issubclass(learner_type, PlannerLearner)):
        raise InputError(f"Make {quote(learner_type)} a subclass of PlannerLearner.")
    if learner_type.__abstractmethods__:
        missing = ", ".join(sorted(learner_type.__abstractmethods__))
        raise InputError(f"The tuning method {settings.method} must define {missing}.")
    check_arguments(settings.arguments, learner_type)
    return learner_type(setup, **settings.arguments)


def load_tuned_planner(translator: Translator | None, folder: str) -> "PlannerLearner":
    """Return the planner of the spec ``tuned:FOLDER``: a finished learner that does not explore."""
    require("train", "torch", "safetensors")
    from hierwrap.policies.planners.learner import PlannerSetup
    from hierwrap.policies.planners.settings import LEARNER_FILE, TuningSettings
    from hierwrap.policies.storage import under_prefix
    from hierwrap.policies.training import read_state

    if translator is None:
        raise InputError("A tuned planner needs describe=, a function (obs, info) -> str.")
    path = Path(folder).expanduser() / LEARNER_FILE
    stored = read_state(path)
    settings = TuningSettings.from_table(stored["settings"])
    planner = make_planner_learner(PlannerSetup(translator, settings, stored["observation_size"]))
    planner.load_state_dict(under_prefix("state", stored))
    planner.explore = False
    planner.takes_turns = stored["takes_turns"]
    # The digest tells apart the planners that one method has learnt.
    digest = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    planner.fingerprint = f"{settings.method}+{digest}"
    return planner
