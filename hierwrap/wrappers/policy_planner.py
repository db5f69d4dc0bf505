"""Lets a numeric policy act as the planner, and defines the features that such a policy reads.

The *scene* holds all agents' latest observations and infos, and a *situation* is one agent that
needs a subgoal. In the shapes, ``n`` counts situations, ``f`` features and ``k`` subgoals.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from hierwrap.core.arrays import Array, to_numpy
from hierwrap.core.errors import InputError, quote
from hierwrap.core.parts import Rejection, Translator
from hierwrap.core.prompt_features import numbers_in, prompt_features
from hierwrap.core.scene import Situation, Situations
from hierwrap.core.subgoals import Plan, Subgoal
from hierwrap.core.translators import AssignmentTranslator

_PROMPT_FEATURES = 128  # the length of the vector into which a prompt's words are hashed


@runtime_checkable
class NumericScene(Protocol):
    """A scene that defines its subgoals and a planner's features itself, as a spatial one does."""

    @property
    def subgoal_names(self) -> tuple[str, ...]:
        """The names of all ``k`` subgoals."""

    def planner_features(self, situations: Situations) -> tuple[np.ndarray, np.ndarray]:
        """Return features in [0, 1], ``[n, f]``, and the mask of available subgoals, ``[n, k]``."""

    def stay(self, world: int, agent: int) -> Subgoal:
        """Return the subgoal of staying in place."""


@dataclass(frozen=True)
class PlannerView:
    """Turns situations into features, and indices of ``subgoal_names`` into subgoals.

    A `NumericScene` supplies the features. In any other scene they are the mask of available
    subgoals, the observation's numbers squashed into [0, 1], and the hashed words of the prompt.

    Attributes:
        subgoal_names: The subgoal that each of the ``k`` indices stands for.
        numbers: How many features hold the observation's numbers.
        translator: Gives each situation's prompt and options. A `NumericScene` needs none.
        is_complete: Whether the names should cover all options, so that an unnamed one is an error.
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
        scene = situations.scene
        if isinstance(scene, NumericScene):
            features, available = scene.planner_features(situations)
            if not set(self.subgoal_names) <= set(scene.subgoal_names):
                raise InputError(f"The subgoals here are: {', '.join(scene.subgoal_names)}.")
            columns = [scene.subgoal_names.index(name) for name in self.subgoal_names]
            return features, available[:, columns]

        # An AssignmentTranslator's prompt shows the subgoals that teammates have been given so far.
        # Here a team's agents choose at once, so its ``member``, one agent's translator, is used.
        translator = self._translator
        if isinstance(translator, AssignmentTranslator):
            translator = translator.member
        count = len(self.subgoal_names)
        features = np.zeros((len(situations), count + self.numbers + _PROMPT_FEATURES), np.float32)
        is_present = scene.present[situations.places]  # an absent agent keeps a row of zeros
        for row in np.flatnonzero(is_present).tolist():
            features[row] = self._features_of(situations[row], translator)
        return features, features[:, :count] > 0

    def read(self, situations: Situations, chosen: np.ndarray, available: np.ndarray) -> list[Plan]:
        """Return the subgoal that each index stands for, or ``None`` if it is not available.

        Args:
            chosen: Indices of ``subgoal_names``, ``[n]``.
            available: The mask from `observe`, ``[n, k]``.
        """
        plans: list[Plan] = [None] * len(situations)
        names_are_subgoals = isinstance(situations.scene, NumericScene)
        is_available = available[np.arange(len(chosen)), chosen]
        for row in np.flatnonzero(is_available).tolist():
            name = self.subgoal_names[chosen[row]]
            if names_are_subgoals:
                plans[row] = name
                continue
            with contextlib.suppress(Rejection):
                plans[row] = self._translator.read(name, situations[row])
        return plans

    def _features_of(self, situation: Situation, translator: Translator) -> np.ndarray:
        """Return one situation's features, ``[f]``, in a scene that supplies none."""
        options = translator.choices(situation) or []
        unnamed = sorted(set(options) - set(self.subgoal_names))
        if self.is_complete and unnamed:
            raise InputError(
                f"No action stands for the options {quote(unnamed)}, as they did not come up "
                "in random play. Give planner_env subgoal_names=, a list of all the options."
            )
        is_available = np.isin(self.subgoal_names, options)
        words = prompt_features(translator.prompt(situation), _PROMPT_FEATURES)
        # The arctangent maps a number of any size into (0, 1), and 0 to 0.5.
        numbers = 0.5 + np.arctan(numbers_in(situation.obs, self.numbers)) / np.pi
        return np.concatenate([is_available, numbers, words.clip(0, 1)])


class PolicyPlanner:
    """A Planner that asks a policy trained on ``planner_env``. Each agent is one row of input.

    Args:
        policy: Takes features ``[n, f]`` and the mask of available subgoals ``[n, k]``, and returns
            n indices. An unavailable choice counts as no answer, and goes to the fallback.
        source: The value of ``info["subgoal_source"]`` for this planner's subgoals.
        view: The `PlannerView` that the policy was trained with: ``planner_env(...).view``. An
            environment with a `NumericScene`, such as ``HierPassage-v0``, needs none.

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
        self.policy = policy
        self.source = source
        self.view = view

    def plan(self, situations: Situations) -> list[Plan]:
        view = self.view
        if view is None:
            if not isinstance(situations.scene, NumericScene):
                raise InputError("This planner is for a plane. Give it view=planner_env(...).view.")
            view = PlannerView(situations.scene.subgoal_names)
        features, available = view.observe(situations)
        chosen = to_numpy(self.policy(features, available))
        return view.read(situations, chosen, available)
