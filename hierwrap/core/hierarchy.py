"""The planning loop, written once for N worlds."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hierwrap.core.arrays import Array, to_numpy
from hierwrap.core.decisions import DecisionLog, Listener, Subscription
from hierwrap.core.errors import PlannerError, check_number
from hierwrap.core.llm_planner import name_of
from hierwrap.core.parts import (
    Channel,
    Exchange,
    Locate,
    Planner,
    Reward,
    StudentPlanner,
    TranscribingPlanner,
    Translator,
)
from hierwrap.core.rewards import FunctionReward
from hierwrap.core.scene import Generators, Scene, Situations
from hierwrap.core.schedule import Schedule
from hierwrap.core.subgoals import Ending, Places, Plan, Subgoals, are_texts
from hierwrap.core.success import Success
from hierwrap.core.translators import AssignmentTranslator


class Hierarchy:
    """Holds every agent's subgoal, and calls the parts that choose, show and reward it.

    A Batch calls ``begin`` after a reset or ``score`` after a step, and then ``replan``. A face
    then reads ``encode`` and ``info``.

    Args:
        planner: Who chooses subgoals. ``None`` gives the flat task, with the same spaces.
        translator: The environment's own, kept for those who teach or train a planner on it.
        rule: The environment's own, likewise.
        fallback: What to do without an answer: ``"keep"``, ``"none"``, ``"raise"`` or a Planner.
        spec: The planner's name in reports.
        success: ``(obs, info) -> bool``, whether the task is solved, if its info does not say.
        given: The arguments that it was assembled from, whose code identifies a run.
    """

    def __init__(
        self,
        planner: Planner | None,
        channel: Channel,
        reward: Reward,
        schedule: Schedule,
        *,
        translator: Translator | None = None,
        rule: Planner | None = None,
        locate: Locate | None = None,
        extend_scene: Callable[[Scene], Scene] | None = None,
        subgoal_weight: float = 1.0,
        fallback: str | Planner = "keep",
        spec: str | None = None,
        success: Success | None = None,
        given: Mapping[str, object] | None = None,
    ) -> None:
        check_number("subgoal_weight", subgoal_weight)
        self.planner, self.channel, self.reward, self.schedule = planner, channel, reward, schedule
        self.locate, self.subgoal_weight, self.fallback = locate, subgoal_weight, fallback
        self.spec = spec or ("none" if planner is None else name_of(planner))
        self.translator, self.rule = translator, rule
        self.extend_scene = extend_scene
        self.decisions = 0
        self.fallbacks = 0
        self.success = success
        self.given = dict(given or {})

    def allocate(self, worlds: int, agents: Sequence[Hashable]) -> None:
        """Make room for a number of worlds with these agents."""
        shape = worlds, len(agents)
        self.subgoals = Subgoals(worlds, agents)
        self._rngs = Generators()
        self.ages = np.zeros(shape, int)
        """The steps since each agent was given its subgoal, be that the same one again."""
        self._endings = np.zeros(shape, np.int8)
        self._unplanned = np.ones(shape, bool)
        self._changed = np.zeros(shape, bool)
        self._settled = np.zeros(shape, bool)
        """Who was given its old subgoal again while it held. Reaching that starts no new plan."""
        self._was_stuck = np.zeros(shape, bool)
        self._log: DecisionLog | None = None

    @contextlib.contextmanager
    def listen(
        self,
        listener: Listener | None = None,
        on_open: Listener | None = None,
        teacher: Planner | None = None,
        *,
        exchanges: bool = False,
    ) -> Iterator[None]:
        """Within the block, keep a Decision for each new subgoal.

        Args:
            listener: Is called with each Decision when its subgoal ends. The Decisions that are
                still open when the last block ends are passed as truncated.
            on_open: Is called with each Decision as soon as its subgoal is chosen. Only its
                rewards and how it ended are missing then.
            teacher: A planner whose choice becomes each Decision's ``label``. It is asked exactly
                once whenever the planner is, and just before it. If the teacher is also the
                planner or the fallback, that one answer serves for both. A ``StudentPlanner`` is
                handed the answer. A subgoal from a queue has no label, as nobody is asked for it.
            exchanges: Whether to fill in ``Decision.exchanges``. Every situation then gets a
                prompt of its own, even where an LLMPlanner would have reused an earlier answer.
        """
        log = self._log or DecisionLog(self.ages.shape, self.translator)
        subscription = Subscription(listener, on_open, teacher, exchanges)
        log.subscribe(subscription)
        self._log = log
        try:
            yield
            if len(log.subscriptions) == 1:
                log.close(np.ones_like(self._unplanned), self._endings, truncated=True)
        finally:
            log.subscriptions.remove(subscription)
            self._log = log if log.subscriptions else None

    def begin(self, scene: Scene, worlds: np.ndarray, seeds: Sequence[int | None] = ()) -> None:
        """Start new episodes in the worlds of a mask. ``seeds`` has an entry for every world."""
        for world, seed in enumerate(seeds):
            if seed is not None and worlds[world]:
                self._rngs.seed(world, seed)
        if self._log is not None:
            self._log.close(worlds[:, None], self._endings, truncated=True)
        self.dismiss(worlds)
        self.reward.begin(scene, worlds)

    def dismiss(self, agents: np.ndarray) -> None:
        """Drop the subgoals in a mask of agents or of worlds. Who returns is planned for anew."""
        if agents.any():
            self.subgoals.clear(agents)
            self._changed[agents] = False
            self._was_stuck[agents] = False
            self._unplanned[agents] = True
            self._endings[agents] = Ending.NOT_YET
            self.ages[agents] = 0

    def score(
        self, scene: Scene, declared: np.ndarray | None, playing: np.ndarray
    ) -> tuple[Array, np.ndarray]:
        """Return the weighted subgoal rewards of a step, and who reached a subgoal.

        Args:
            scene: What the step led to. Only the agents that took part are ``present``.
            declared: Who said that its subgoal is done.
            playing: Who will act again. No other agent's ending makes its team replan.
        """
        self.subgoals.restore()
        rewards, reached = self.reward.score(scene, self.subgoals)
        reached = to_numpy(reached)
        self.ages += scene.present
        self._changed[:] = False
        self._settled &= reached | ~scene.present
        if isinstance(self.reward, FunctionReward) and self.reward.meaning is not None:
            # An event, such as collecting wood, can happen again without a step in between.
            self._settled &= ~self.reward.newly_achieved
        declared = np.zeros_like(reached) if declared is None else declared
        endings = self.schedule.endings(scene, self.ages, reached & ~self._settled, declared)
        if self.schedule.stuck is not None:
            self._end_newly_stuck(scene, endings)
        self._endings = self.schedule.for_teams(endings, playing)
        return self.subgoal_weight * rewards, reached

    def record(
        self, worlds: np.ndarray, rewards: tuple[Array, Array], playing: np.ndarray, cut: np.ndarray
    ) -> None:
        """Add the task's and the subgoals' rewards to the Decisions of the worlds that stepped.

        An agent that is no longer ``playing`` has terminated, unless its world is in ``cut``.
        """
        if self._log is not None:
            self._log.add_step(worlds, *rewards)
            over = worlds[:, None] & ~playing
            self._log.close(over & cut[:, None], self._endings, truncated=True)
            self._log.close(over, self._endings, terminated=True)

    def replan(self, scene: Scene, playing: np.ndarray | bool = True) -> None:
        """Give a subgoal to every agent that needs one, is present and is still playing."""
        due = (self._unplanned | (self._endings != 0)) & scene.present & playing
        if self.planner is not None and due.any():
            if isinstance(self.translator, AssignmentTranslator):  # who is out is no teammate
                scene = dataclasses.replace(scene, present=scene.present & playing)
            self.plan_with(self.planner, scene, due)

    def plan_with(self, planner: Planner, scene: Scene, due: np.ndarray) -> None:
        """Give the agents in a mask their next subgoals now, from a queue or else this planner."""
        situations = self.situations(scene, due)
        # ``locate`` tells when a point has moved, and the text hides a mere rounding error.
        identities = self.subgoals.values if self.locate is None else self.subgoals.texts
        old_identities = identities[due]
        if self._log is not None:
            self._log.close(due, self._endings)
        asked = self._advance_queues(due)[due]
        # A Decision is opened at once: a later turn, or ``locate``, may change its prompt.
        if self._log is not None and not asked.all():
            self._log.open(situations[~asked], from_queue=True)
        for turn in self._turns(situations[asked]):
            self._ask(planner, turn)
        self.subgoals.restore()
        repeated = identities[due] == old_identities
        holds, moved = self._announce(situations)
        # A planner that insists on what is already true is not asked again at every step.
        self._settled[due] = repeated & holds
        self._changed[due] = ~repeated | moved
        self.ages[due], self._endings[due], self._unplanned[due] = 0, Ending.NOT_YET, False

    def situations(self, scene: Scene, agents: np.ndarray) -> Situations:
        """Return what a planner is shown about the agents in a mask."""
        return Situations(scene, *_places(agents), self.subgoals, self._rngs)

    def encode(self, scene: Scene) -> dict[str, Array]:
        """Return the entries to add to the observations."""
        return self.channel.encode(scene, self.subgoals)

    def info(self) -> dict[str, np.ndarray]:
        return {
            "subgoal": self.subgoals.texts.copy(),
            "subgoal_source": self.subgoals.sources.copy(),
            "subgoal_changed": self._changed.copy(),
        }

    def report(self) -> dict[str, Any]:
        """Return who has planned so far, and at what cost.

        ``decisions`` counts the times that the planner or its fallback chose for an agent, and
        ``fallbacks`` counts the fallback's part of them. A subgoal from a queue is no decision.
        """
        counts = {key: getattr(self.planner, key, 0) for key in ("calls", "cache_hits", "rejected")}
        if (tokens := getattr(self.planner, "tokens", None)) is not None:
            counts["tokens"] = tokens
        fingerprint = getattr(self.planner, "fingerprint", self.spec)
        return {
            "spec": self.spec,
            "fingerprint": fingerprint,
            **counts,
            "decisions": self.decisions,
            "fallbacks": self.fallbacks,
        }

    def _end_newly_stuck(self, scene: Scene, endings: np.ndarray) -> None:
        """End the subgoals of the agents that are stuck now, and were not at their last step."""
        stuck = self.schedule.who_is_stuck(scene)
        is_finished = (endings == Ending.REACHED) | (endings == Ending.DECLARED)
        endings[stuck & ~self._was_stuck & ~is_finished] = Ending.STUCK
        self._was_stuck[scene.present] = stuck[scene.present]

    def _turns(self, situations: Situations) -> list[Situations]:
        """Under team assignment, ask for one agent of each world at a time."""
        if not isinstance(self.translator, AssignmentTranslator):
            return [situations]
        return [situations[situations.agents == agent] for agent in np.unique(situations.agents)]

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
        if not situations:
            return
        log = self._log
        teacher = None if log is None else log.teacher
        teacher_plans = (
            None if teacher is None else _plans(teacher, teacher.plan(situations), situations)
        )
        exchanges: list[Exchange] = []
        if teacher_plans is not None and planner is teacher:
            raw: Sequence[Plan] = teacher_plans
        elif teacher_plans is not None and isinstance(planner, StudentPlanner):
            raw = planner.plan_from_teacher(situations, list(teacher_plans))
        elif log is not None and log.wants_exchanges and isinstance(planner, TranscribingPlanner):
            raw, exchanges = planner.plan_and_transcribe(situations)
        else:
            raw = planner.plan(situations)
        source = getattr(planner, "source", name_of(planner))
        plans = self._allowed_plans(_plans(planner, raw, situations), situations)
        self.decisions += len(situations)
        answers = [plan for plan in plans if plan is not None]
        answered = situations
        if len(answers) < len(plans):
            unanswered = np.array([plan is None for plan in plans])
            known = None
            if teacher_plans is not None and self.fallback is teacher:
                known = [teacher_plans[index] for index in np.flatnonzero(unanswered)]
            self._fall_back(situations[unanswered], known)
            answered = situations[~unanswered]
        self.subgoals.follow(answered.places, answers, source)
        if log is not None:
            log.open(situations, exchanges=exchanges, teacher_plans=teacher_plans)

    def _allowed_plans(self, plans: list[Plan], situations: Situations) -> list[Plan]:
        """A plan that ``forbid`` rules out counts as no answer."""
        if not isinstance(self.translator, AssignmentTranslator):
            return plans
        return [
            None if self.translator.forbids(plan, situation) else plan
            for plan, situation in zip(plans, situations, strict=True)
        ]

    def _fall_back(self, situations: Situations, known: list[Plan] | None) -> None:
        cause = getattr(self.planner, "last_failure", "It returned None.")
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
            raw = self.fallback.plan(situations) if known is None else known
            plans = self._allowed_plans(_plans(self.fallback, raw, situations), situations)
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


def _plans(planner: Planner, answer: Sequence[Plan], situations: Situations) -> list[Plan]:
    """Check the size of a planner's answer, and read an empty queue as no answer."""
    plans = list(answer)
    if len(plans) != len(situations):
        raise PlannerError(
            f"{name_of(planner)}.plan returned {len(plans)} plans for {len(situations)} "
            "situations. Return one for each: a subgoal, a list of subgoals, or None."
        )
    if are_texts(plans):
        return plans
    return [None if isinstance(plan, list) and not plan else plan for plan in plans]
