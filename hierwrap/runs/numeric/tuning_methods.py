"""Chooses and builds the learner that tunes a run's planner."""

import contextlib
import dataclasses

from hierwrap.core.errors import InputError
from hierwrap.core.events import EventReward
from hierwrap.core.hierarchy import Hierarchy
from hierwrap.core.prompt_features import count_numbers
from hierwrap.policies.planners.controls import TablePlanner
from hierwrap.policies.planners.learner import PlannerLearner, PlannerSetup
from hierwrap.policies.planners.settings import AUTO, HASHED_ACTOR, SELF_IMITATION, TuningSettings
from hierwrap.registry.planner_learners import make_planner_learner
from hierwrap.runs.config import Config
from hierwrap.runs.numeric.executors import make_env
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.groups import Groups


def planner_learner_for(config: Config, env: BatchedSubgoalWrapper) -> PlannerLearner:
    """Return a new learner of the config's tuning method, or refuse what cannot be tuned."""
    hierarchy = env.hierarchy
    if config.tuning.warm_start and hierarchy.rule is None:
        raise InputError("tuning.warm_start needs a teacher. Give the wrapper rule=, or make it 0.")
    if hierarchy.translator is None:
        raise InputError("A planner learns from prompts. Give the wrapper describe= and options=.")
    if config.tuning.warm_start and _is_free_text(config, hierarchy):
        raise InputError(
            "tuning.warm_start copies the rule's choice among options. Give options=, or make it 0."
        )
    spaces = [group.observation_space for group in Groups.of(env.env)]
    settings = config.tuning
    if settings.method == AUTO:
        settings = dataclasses.replace(settings, method=_default_method(config, hierarchy))
    if settings.random_start and settings.method != SELF_IMITATION:
        raise InputError(f"Only {SELF_IMITATION} has a random start. Leave out tuning.method.")
    if settings.method == SELF_IMITATION and _is_free_text(config, hierarchy):
        raise InputError(f"{SELF_IMITATION} needs options=. For free text, the method is direct.")
    if isinstance(hierarchy.reward, EventReward):
        settings = _with_defaults_for_events(settings)
    setup = PlannerSetup(hierarchy.translator, settings, count_numbers(spaces), hierarchy.planner)
    return make_planner_learner(setup)


def _with_defaults_for_events(settings: TuningSettings) -> TuningSettings:
    novelty = 1.0 if settings.novelty is None else settings.novelty
    return dataclasses.replace(settings, novelty=novelty, step_size=settings.step_size or 1.0)


def _default_method(config: Config, hierarchy: Hierarchy) -> str:
    """Return the method that ``tuning.method="auto"`` stands for."""
    if config.tuning.random_start:
        return SELF_IMITATION
    if isinstance(hierarchy.planner, TablePlanner):
        return HASHED_ACTOR
    if _is_free_text(config, hierarchy):
        return "direct"
    tuning = config.tuning
    defaults = TuningSettings()
    given = tuning.learning_rate, tuning.rank, tuning.dtype
    sets_distillation = given != (defaults.learning_rate, defaults.rank, defaults.dtype)
    return HASHED_ACTOR if sets_distillation else "output-layer"


def _is_free_text(config: Config, hierarchy: Hierarchy) -> bool:
    """Return whether the planner writes its subgoals, instead of choosing among options."""
    if hierarchy.given.get("translator") is None:
        return hierarchy.given.get("options") is None and hierarchy.given.get("events") is None
    # Only a real situation shows what a translator offers. A new world leaves the run's untouched.
    with contextlib.closing(make_env(config, worlds=1)) as probe:
        probe.hierarchy.planner = None
        probe.reset(seed=config.episode_seed("train"))
        situation = probe.hierarchy.situations(probe.scene, probe.scene.present)[0]
        translator = probe.hierarchy.translator
        return translator is not None and translator.choices(situation) is None
