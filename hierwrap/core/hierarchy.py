"""The planning loop, written once for N worlds."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from hierwrap.core.arrays import Array, to_numpy
from hierwrap.core.errors import PlannerError, check_number
from hierwrap.core.llm_planner import name_of
from hierwrap.core.parts import Channel, Locate, Planner, Reward, Translator
from hierwrap.core.scene import Scene, Situations
from hierwrap.core.schedule import Schedule
from hierwrap.core.subgoals import Ending, Places, Plan, Subgoals, are_texts


class Hierarchy:
    """Holds every agent's subgoal, and calls the parts that choose, show and reward it.

    A face calls ``begin`` after a reset or ``score`` after a step, then ``replan``, and then reads
    ``encode`` and ``info``.

    Args:
        planner: Who chooses subgoals. ``None`` gives the flat task, with the same spaces.
        translator: The environment's own, kept for those who teach or train a planner on it.
        fallback: What to do without an answer: ``"keep"``, ``"none"``, ``"raise"`` or a Planner.
        spec: The planner's name in reports.
    """

    def __init__(
        self,
        planner: Planner | None,
        channel: Channel,
        reward: Reward,
        schedule: Schedule,
        *,
        translator: Translator | None = None,
        locate: Locate | None = None,
        subgoal_weight: float = 1.0,
        fallback: str | Planner = "keep",
        spec: str | None = None,
    ) -> None:
        check_number("subgoal_weight", subgoal_weight)
        self.planner, self.channel, self.reward, self.schedule = planner, channel, reward, schedule
        self.locate, self.subgoal_weight, self.fallback = locate, subgoal_weight, fallback
        self.spec = spec or ("none" if planner is None else name_of(planner))
        self.translator, self.fallbacks = translator, 0

    def allocate(self, worlds: int, agents: Sequence[Hashable]) -> None:
        """Make room for a number of worlds with these agents."""
        shape = worlds, len(agents)
        self.subgoals = Subgoals(worlds, agents)
        self._rngs = [np.random.default_rng() for _ in range(worlds)]
        self._ages = np.zeros(shape, int)
        self._endings = np.zeros(shape, np.int8)
        self._unplanned = np.ones(shape, bool)
        self._changed = np.zeros(shape, bool)
        self._settled = np.zeros(shape, bool)

    def begin(self, scene: Scene, worlds: np.ndarray, seed: int | None = None) -> None:
        """Start new episodes in the worlds of a mask. World ``i`` is seeded with ``seed + i``."""
        if seed is not None:
            for world in np.flatnonzero(worlds).tolist():
                # The second number keeps this stream apart from the environment's own.
                self._rngs[world] = np.random.default_rng([seed + world, 1])
        self.dismiss(np.broadcast_to(worlds[:, None], self._ages.shape))
        self.reward.begin(scene, worlds)

    def dismiss(self, agents: np.ndarray) -> None:
        """Drop the subgoals of agents that have left. One that returns is planned for anew."""
        if agents.any():
            self.subgoals.clear(agents)
            self._unplanned |= agents
            self._endings[agents] = Ending.NOT_YET

    def score(self, scene: Scene, declared: np.ndarray | None = None) -> tuple[Array, np.ndarray]:
        """Return the weighted pay for the step that led to a scene, and who reached a subgoal."""
        pay, reached = self.reward.score(scene, self.subgoals)
        reached = to_numpy(reached)
        declared = np.zeros_like(reached) if declared is None else declared
        self._ages += scene.present
        self._settled &= reached | ~scene.present
        self._endings = self.schedule.endings(scene, self._ages, reached & ~self._settled, declared)
        return self.subgoal_weight * pay, reached

    def replan(self, scene: Scene, playing: np.ndarray | bool = True) -> None:
        """Give a subgoal to every agent that needs one, is present and is still playing."""
        due = (self._unplanned | (self._endings != 0)) & scene.present & playing
        self._changed = np.zeros_like(due)
        if self.planner is not None and due.any():
            self.plan_with(self.planner, scene, due)

    def plan_with(self, planner: Planner, scene: Scene, due: np.ndarray) -> None:
        """Give the agents in a mask their next subgoals now, from a queue or else this planner."""
        situations = Situations(scene, *_places(due), self.subgoals, self._rngs)
        old_texts = self.subgoals.texts[due]
        self._ask(planner, situations[self._advance_queues(due)[due]])
        repeated = self.subgoals.texts[due] == old_texts
        holds, moved = self._announce(situations)
        # A planner that insists on what is already true is not asked again at every step.
        self._settled[due] = repeated & holds
        self._changed[due] = ~repeated | moved
        self._ages[due], self._endings[due], self._unplanned[due] = 0, Ending.NOT_YET, False

    def encode(self, scene: Scene) -> dict[str, Array]:
        """Return the entries to add to the observations."""
        return self.channel.encode(scene, self.subgoals)

    def info(self) -> dict[str, np.ndarray]:
        return {
            "subgoal": self.subgoals.texts.copy(),
            "subgoal_source": self.subgoals.sources.copy(),
            "subgoal_changed": self._changed,
        }

    def report(self) -> dict[str, Any]:
        """Return who has planned so far, and at what cost."""
        counts = {key: getattr(self.planner, key, 0) for key in ("calls", "cache_hits", "rejected")}
        if (tokens := getattr(self.planner, "tokens", None)) is not None:
            counts["tokens"] = tokens
        fingerprint = getattr(self.planner, "fingerprint", self.spec)
        return {
            "spec": self.spec,
            "fingerprint": fingerprint,
            **counts,
            "fallbacks": self.fallbacks,
        }

    def _advance_queues(self, due: np.ndarray) -> np.ndarray:
        """Close the old subgoals and start queued ones. Return who needs the planner."""
        subgoals = self.subgoals
        subgoals.close(due, self._endings)
        if not subgoals.queued.any():
            return due
        served = due & subgoals.queued & self.schedule.continues_queue(self._endings)
        subgoals.follow(_places(served), subgoals.queues[served].tolist(), subgoals.sources[served])
        return due & ~served

    def _ask(self, planner: Planner, situations: Situations) -> None:
        source, plans = getattr(planner, "source", name_of(planner)), _plans(planner, situations)
        answers = [plan for plan in plans if plan is not None]
        if len(answers) < len(plans):
            unanswered = np.array([plan is None for plan in plans])
            self._fall_back(situations[unanswered])
            situations = situations[~unanswered]
        self.subgoals.follow(situations.places, answers, source)

    def _fall_back(self, situations: Situations) -> None:
        cause = getattr(self.planner, "trouble", "It returned None.")
        problem = f"The planner {self.spec} gave no usable subgoal. {cause}"
        if self.fallback == "raise":
            raise PlannerError(f"{problem} Allow more retries, or choose another fallback.")
        if not self.fallbacks:
            warnings.warn(f"{problem} So the fallback decides. This is counted.", stacklevel=2)
        self.fallbacks += len(situations)
        if isinstance(self.fallback, str):
            keep = self.fallback == "keep"
            plans = [[old] if keep else None for old in self.subgoals.items[situations.places]]
        else:
            plans = _plans(self.fallback, situations)
        self.subgoals.follow(situations.places, plans, "fallback")

    def _announce(self, situations: Situations) -> tuple[np.ndarray, np.ndarray]:
        """Tell the parts about new subgoals. Return which hold already, and which have moved."""
        active = self.subgoals.active[situations.places]
        holds, moved = np.zeros_like(active), np.zeros_like(active)
        if active.any():
            given = situations if active.all() else situations[active]
            if self.locate is not None:
                moved[active] = self.subgoals.aim(given.places, self.locate(given))
            holds[active] = to_numpy(self.reward.assign(given))
        return holds, moved


def _places(mask: np.ndarray) -> Places:
    worlds, agents = mask.nonzero()
    return worlds, agents


def _plans(planner: Planner, situations: Situations) -> list[Plan]:
    """Call a planner, check the size of its answer, and read an empty queue as no answer."""
    plans = list(planner.plan(situations)) if situations else []
    if len(plans) != len(situations):
        raise PlannerError(
            f"{name_of(planner)}.plan returned {len(plans)} plans for {len(situations)} "
            "situations. Return one for each: a subgoal, a list of subgoals, or None."
        )
    if are_texts(plans):
        return plans
    return [None if isinstance(plan, list) and not plan else plan for plan in plans]
