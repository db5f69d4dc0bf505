"""Planners that read numbers instead of a prompt, and the numbers that they read."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from hierwrap.core.arrays import Array, to_numpy
from hierwrap.core.errors import InputError, quote
from hierwrap.core.parts import Rejection, Translator
from hierwrap.core.prompt_features import numbers_in, prompt_features
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan, Subgoal
from hierwrap.core.translators import AssignmentTranslator

_PROMPT_FEATURES = 128


@runtime_checkable
class NumericScene(Protocol):
    """A scene with a fixed list of subgoals and its own features for a planner, as a plane has."""

    @property
    def subgoal_names(self) -> tuple[str, ...]: ...

    def planner_features(self, situations: Situations) -> tuple[np.ndarray, np.ndarray]:
        """Return features in [0, 1], ``[n, f]``, and the mask of available subgoals, ``[n, k]``."""

    def stay(self, world: int, agent: int) -> Subgoal:
        """Return the subgoal of staying in place."""


@dataclass(frozen=True)
class PlannerView:
    """Turns situations into features, and indices of ``subgoal_names`` into subgoals.

    Outside a NumericScene, the features are the mask of available subgoals, the observation's
    ``numbers`` squashed into [0, 1], and the hashed words of the prompt. ``is_complete`` says
    that the names are meant to cover every option, so that any other option is an error.
    """

    subgoal_names: tuple[str, ...]
    numbers: int = 0
    translator: Translator | None = None
    is_complete: bool = False

    @property
    def _translator(self) -> Translator:
        if self.translator is None:
            raise InputError("Off the plane, a policy plans only with describe= and options=.")
        return self.translator

    def observe(self, situations: Situations) -> tuple[np.ndarray, np.ndarray]:
        """Return features, ``[n, f]``, and the mask of available subgoals, ``[n, k]``."""
        if isinstance(scene := situations.scene, NumericScene):
            features, available = scene.planner_features(situations)
            if not set(self.subgoal_names) <= set(scene.subgoal_names):
                raise InputError(f"The subgoals here are: {', '.join(scene.subgoal_names)}.")
            return features, available[:, [*map(scene.subgoal_names.index, self.subgoal_names)]]
        count = len(self.subgoal_names)
        features = np.zeros((len(situations), count + self.numbers + _PROMPT_FEATURES), np.float32)
        # A team's agents choose at once here, so no prompt can tell of another's choice.
        translator = self._translator
        if isinstance(translator, AssignmentTranslator):
            translator = translator.member
        for row in np.flatnonzero(scene.present[situations.places]).tolist():
            options = translator.choices(situation := situations[row]) or []
            unnamed = sorted(set(options) - set(self.subgoal_names))
            if self.is_complete and unnamed:
                raise InputError(
                    f"No action stands for the options {quote(unnamed)}, as they did not come up "
                    "in random play. Give planner_env subgoal_names=, a list of all the options."
                )
            words = prompt_features(translator.prompt(situation), _PROMPT_FEATURES)
            numbers = 0.5 + np.arctan(numbers_in(situation.obs, self.numbers)) / np.pi
            features[row] = *np.isin(self.subgoal_names, options), *numbers, *words.clip(0, 1)
        return features, features[:, :count] > 0

    def read(self, situations: Situations, chosen: np.ndarray, available: np.ndarray) -> list[Plan]:
        """Return the subgoal that each index stands for, or ``None`` if it is not allowed."""
        plans: list[Plan] = [None] * len(situations)
        is_named = isinstance(situations.scene, NumericScene)
        for row in np.flatnonzero(available[np.arange(len(chosen)), chosen]).tolist():
            name = self.subgoal_names[chosen[row]]
            with contextlib.suppress(Rejection):
                plans[row] = name if is_named else self._translator.read(name, situations[row])
        return plans


class PolicyPlanner:
    """Makes a planner of a policy that was trained on ``planner_env``, with a row for each agent.

    Args:
        policy: Takes features ``[n, f]`` and the mask of available subgoals ``[n, k]``, and returns
            n indices. An unavailable choice counts as no answer, and goes to the fallback.
        source: Who decides, for ``subgoal_source``.
        view: The ``view`` of that ``planner_env``. An id on a plane needs none.

    >>> import hierwrap
    >>> first_available = PolicyPlanner(lambda features, mask: mask.argmax(axis=1))
    >>> team = hierwrap.parallel_env("HierPassage-v0", planner=first_available)
    >>> team.reset()[1]["agent_0"]["subgoal_source"]
    'policy'
    """

    def __init__(
        self,
        policy: Callable[[np.ndarray, np.ndarray], Array],
        source: str = "policy",
        view: PlannerView | None = None,
    ) -> None:
        self.policy, self.source, self.view = policy, source, view

    def plan(self, situations: Situations) -> list[Plan]:
        if (view := self.view) is None:
            if not isinstance(situations.scene, NumericScene):
                raise InputError("This planner is for a plane. Give it view=planner_env(...).view.")
            view = PlannerView(situations.scene.subgoal_names)
        features, available = view.observe(situations)
        return view.read(situations, to_numpy(self.policy(features, available)), available)
