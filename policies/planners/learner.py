"""The base class of every way in which a planner learns from the task's reward.

``hierwrap.register_planner_learner`` gives a subclass a name, and ``tuning.method`` chooses it.
"""

import abc
import copy
import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hierwrap.core.decisions import Decision
from hierwrap.core.errors import InputError
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.parts import Planner, Translator
from hierwrap.core.questions import Question
from hierwrap.core.scene import Situations
from hierwrap.core.specs import LocalModel
from hierwrap.core.subgoals import Plan
from hierwrap.core.translators import AssignmentTranslator
from hierwrap.policies.planners.settings import LEARNER_FILE, TuningSettings
from hierwrap.policies.training import State, write_state


@dataclass(frozen=True)
class PlannerSetup:
    """What a planner learner is made from.

    Attributes:
        translator: Gives a situation's ``prompt`` and ``choices``, and can ``read`` a choice back
            into a subgoal.
        settings: The config's ``[tuning]`` table.
        observation_size: How many numbers there are in one agent's observation.
        planner: The planner that the config names, which the learner replaces. It is ``None``
            when a finished learner is loaded.
    """

    translator: Translator
    settings: TuningSettings
    observation_size: int
    planner: Planner | None = None


class Distillation(NamedTuple):
    """The choices that a language model is to be taught, by a learner that stood in for it.

    Attributes:
        model: The language model to teach.
        answers: The option to choose for each prompt.
        weights: How common each prompt is.
    """

    model: LocalModel
    answers: Mapping[Question, str]
    weights: Mapping[Question, float]


class PlannerLearner(abc.ABC):
    """A planner that improves from its own decisions, while an executor pursues its subgoals.

    The constructor is given a ``PlannerSetup``, and ``tuning.arguments`` as keywords. A subclass
    implements ``plan`` and ``update``, and gives what it has learnt through ``state_dict``.
    hierwrap then checkpoints, resumes, evaluates and stores it. To make a resume exact, draw
    random numbers from ``situation.rng`` or from torch's or numpy's global generator.

    Attributes:
        explore: Whether it is training. It is false while the planner is evaluated.
        share_done: The share of the run that has been done, from 0 to 1, for schedules.
        wants_exchanges: Whether ``update`` reads ``Decision.exchanges``, which the learner's method
            ``plan_and_transcribe`` then supplies.
        takes_turns: Whether a team's agents are asked one by one, and see each other's subgoals.
        source: What ``info["subgoal_source"]`` and the learning curve call this planner.
        calls: How many prompts it has put to a language model, for the result.
        cache_hits: How many prompts a cache has answered, for the result.
        rejected: How many of a language model's replies it has rejected, for the result.
        fingerprint: A text that identifies the planner in a stored run.
    """

    def __init__(self, setup: PlannerSetup) -> None:
        self.setup = setup
        self.translator = setup.translator
        self.settings = setup.settings
        self.explore = True
        self.share_done = 0.0
        self.wants_exchanges = False
        self.takes_turns = isinstance(setup.translator, AssignmentTranslator)
        self.source = setup.settings.method
        self.fingerprint = setup.settings.method
        self.calls = 0
        self.cache_hits = 0
        self.rejected = 0

    @abc.abstractmethod
    def plan(self, situations: Situations) -> Sequence[Plan]:
        """Return a subgoal for each situation, or ``None`` to leave it to the fallback."""

    @abc.abstractmethod
    def update(self, decisions: Sequence[Decision]) -> None:
        """Learn from the decisions that have ended since the last update, oldest first.

        There are about ``tuning.rollout`` of them. They include any that the fallback made, whose
        ``source`` says so. During ``tuning.warm_start``, each has the rule's choice as ``label``.
        """

    @abc.abstractmethod
    def state_dict(self) -> State:
        """Return all that it has learnt, as torch tensors and JSON values by name."""

    @abc.abstractmethod
    def load_state_dict(self, state: State) -> None:
        """Restore what ``state_dict`` returned."""

    def begin_epoch(self) -> None:  # noqa: B027
        """Called when all worlds start new episodes, and the unfinished ones are dropped."""

    def end_epoch(self) -> None:  # noqa: B027
        """Called after an epoch's last update, before the evaluation and the checkpoint."""

    def on_open(self, decision: Decision) -> None:  # noqa: B027
        """Called with each decision as soon as it is made, before it has any reward."""

    def metrics(self) -> dict[str, float]:
        """Return figures about the epoch that has just ended, for ``metrics.jsonl``."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Free what the learner holds, once it has been saved or its run has stopped."""

    def for_evaluation(self, translator: Translator) -> Planner:
        """Return a planner that has what has been learnt so far, and does not explore.

        Args:
            translator: The translator of the environment in which the planner will be evaluated.
        """
        setup = dataclasses.replace(self.setup, translator=translator)
        planner = type(self)(setup, **self.settings.arguments)
        planner.load_state_dict(copy.deepcopy(self.state_dict()))
        planner.explore = False
        return planner

    def save(self, folder: Path) -> Distillation | None:
        """Write the finished planner to a folder, which the spec ``tuned:FOLDER`` then loads.

        A learner of a language model may write a PEFT adapter there instead. One that stood in for
        a model may return its choices, and the model is then taught them.
        """
        state: State = {f"state/{name}": value for name, value in self.state_dict().items()}
        state["settings"] = dataclasses.asdict(self.settings)
        state["observation_size"] = self.setup.observation_size
        state["takes_turns"] = self.takes_turns
        folder.mkdir(parents=True, exist_ok=True)
        write_state(folder / LEARNER_FILE, state)
        return None


def local_model_of(planner: Planner | None) -> LocalModel:
    """Return the language model behind a planner. Refuse a planner that has no weights to tune."""
    if isinstance(planner, LLMPlanner) and isinstance(planner.llm, LocalModel):
        return planner.llm
    raise InputError(
        "Only a local model can be tuned. Give --planner hf:... or lora:..., or --planner "
        "table, which has a tuning method of its own."
    )
