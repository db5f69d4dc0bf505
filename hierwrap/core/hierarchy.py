"""The Hierarchy: every agent's subgoal in N worlds, and the calls that choose and reward it.

A Hierarchy never steps an environment. ``hierwrap.wrappers.batch.Batch`` does, and calls it.

A *Scene* has the observations and infos of all agents, and a *situation* is one agent that needs a
subgoal. A planner may answer with several subgoals, and the later ones wait in the agent's *queue*.
A subgoal *holds* in a state where it counts as reached. A *teacher* is a second planner whose
choices are recorded as labels. An *exchange* is one prompt to a language model, with its reply.
"""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hierwrap.core.abilities import ExplainsFailure, HasFingerprint, TakesTurns, implements
from hierwrap.core.arrays import Array, all_true, any_true, to_numpy
from hierwrap.core.decisions import DecisionLog, Listener, Subscription
from hierwrap.core.errors import PlannerError, check_number
from hierwrap.core.events import EventReward
from hierwrap.core.llm_planner import name_of
from hierwrap.core.metrics import EpisodeMetrics, Score, check_metrics_and_score
from hierwrap.core.parts import Channel, Locate, Planner, Reward, Translator
from hierwrap.core.planning import PlannerCall, costs_of, source_of
from hierwrap.core.rewards import FunctionReward
from hierwrap.core.scene import Generators, Scene, Situations
from hierwrap.core.schedule import Schedule
from hierwrap.core.subgoals import Ending, Plan, Subgoals, places_of
from hierwrap.core.success import Success


class Hierarchy:
    """Holds every agent's subgoal, and calls the parts that choose, show and reward it.

    A Batch calls ``begin`` after a reset or ``score`` after a step, and then ``replan``. A wrapper
    then reads ``encode`` and ``info``. Masks of agents are boolean arrays, ``[world, agent]``, and
    masks of worlds are ``[world]``. ``hierwrap.core.assembly.assemble`` builds a Hierarchy from a
    wrapper's arguments.

    Args:
        planner: Chooses the subgoals. ``None`` gives the flat task, with the same spaces.
        channel: Puts subgoals into observations.
        reward: Rewards progress toward subgoals, and says when they are reached.
        schedule: Says when to plan again.
        translator: The environment's translator, for Decisions and for training a planner.
        rule: The environment's scripted planner, for teaching.
        locate: Gives each new subgoal a numeric form, which goes to ``subgoals.targets``.
        extend_scene: Adds to each Scene before any part sees it.
        wrap_planner: Is applied to every planner that chooses here: ``planner``, whatever replaces
            it, the fallback, and a planner given to ``plan_with``. For example, it can make
            teammates choose one after another, and refuse forbidden combinations of subgoals.
        subgoal_weight: The factor on the subgoal reward.
        fallback: What to do without an answer: ``"keep"``, ``"none"``, ``"raise"`` or a Planner.
        spec: The planner's name in reports.
        success: ``(obs, info) -> bool``, whether the task is solved, if its info does not say.
        metrics: ``(obs, info) -> dict``, an agent's figures at the end of its episode.
        score: ``(means) -> float``, a score of the metrics' means. It is kept as ``task_score``.
        can_be_reached: Whether ``reward`` can tell that a subgoal is reached.
        given: The arguments that the Hierarchy was assembled from, whose code identifies a run.

    Attributes:
        subgoals: Each agent's subgoal, queue and history.
        ages: The steps since each agent was last given a subgoal, ``[world, agent]``.
        decisions: How often the planner or its fallback has chosen for an agent.
        fallbacks: How many of those decisions the fallback made.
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
        wrap_planner: Callable[[Planner], Planner] | None = None,
        subgoal_weight: float = 1.0,
        fallback: str | Planner = "keep",
        spec: str | None = None,
        success: Success | None = None,
        metrics: EpisodeMetrics | None = None,
        score: Score | None = None,
        can_be_reached: bool = True,
        given: Mapping[str, object] | None = None,
    ) -> None:
        check_number("subgoal_weight", subgoal_weight)
        check_metrics_and_score(metrics, score)
        self.planner = planner
        self.channel = channel
        self.reward = reward
        self.schedule = schedule
        self.translator = translator
        self.rule = rule
        self.locate = locate
        self.extend_scene = extend_scene
        self.wrap_planner = wrap_planner
        self.subgoal_weight = subgoal_weight
        self.fallback = fallback
        self.spec = spec or ("none" if planner is None else name_of(planner))
        self.success = success
        self.metrics = metrics
        self.task_score = score
        self.can_be_reached = can_be_reached
        self.given = dict(given or {})
        self.decisions = 0
        self.fallbacks = 0

    def allocate(self, worlds: int, agents: Sequence[Hashable]) -> None:
        """Make room for a number of worlds, each with these agents."""
        shape = worlds, len(agents)
        self.subgoals = Subgoals(worlds, agents)
        self.ages = np.zeros(shape, int)
        self._rngs = Generators()
        self._log: DecisionLog | None = None
        self._endings = np.zeros(shape, np.int8)
        self._needs_plan = np.ones(shape, bool)
        """Who has not been planned for since its episode began, or since it joined."""
        self._holds = np.zeros(shape, bool)
        """Whose subgoal held after the last step."""
        self._subgoal_changed = np.zeros(shape, bool)
        self._was_stuck = np.zeros(shape, bool)
        self._repeated_and_satisfied = np.zeros(shape, bool)
        """Who was given its old subgoal again while it held. Reaching such a subgoal starts no new
        plan, so a planner that insists on what is already true is not asked at every step."""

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

        >>> import gymnasium as gym, hierwrap
        >>> env = hierwrap.SubgoalWrapper(gym.make("CartPole-v1"), "rule", rule=lambda *_: "stay")
        >>> with env.hierarchy.listen(lambda decision: print(decision.text, decision.steps)):
        ...     _ = env.reset(seed=0)
        ...     _ = env.step(0)
        stay 1
        """
        log = self._log or DecisionLog(self.ages.shape, self.translator)
        subscription = Subscription(listener, on_open, teacher, exchanges)
        log.subscribe(subscription)
        self._log = log
        try:
            yield
            if len(log.subscriptions) == 1:
                log.close(np.ones_like(self._needs_plan), self._endings, truncated=True)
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
        """Drop the subgoals in a mask of agents or of worlds. An agent that returns starts anew."""
        if not any_true(agents):
            return
        self.subgoals.clear(agents)
        self.ages[agents] = 0
        self._endings[agents] = Ending.NOT_YET.value
        self._needs_plan[agents] = True
        self._subgoal_changed[agents] = False
        self._was_stuck[agents] = False
        # A mask of worlds comes from ``begin``, which resets the reward itself.
        if isinstance(self.reward, EventReward) and agents.ndim == 2:
            self.reward.forget(agents)

    def score(
        self, scene: Scene, declared: np.ndarray | None, playing: np.ndarray
    ) -> tuple[Array, np.ndarray]:
        """Reward a step, and note whose subgoal has ended.

        Args:
            scene: What the step led to. Only the agents that took part are ``present``.
            declared: The mask of the agents that said that their subgoals are done, if any can.
            playing: The mask of the agents that will act again. Only they make a team replan.

        Returns:
            The weighted subgoal rewards, and who reached a subgoal, each ``[world, agent]``.
        """
        self.subgoals.restore()  # the step may have written over a mutable subgoal
        rewards, reached = self.reward.score(scene, self.subgoals)
        reached = to_numpy(reached)
        self._holds = reached
        self.ages += scene.present
        self._subgoal_changed.fill(False)

        if declared is None:
            declared = np.zeros(reached.shape, bool)
        newly_reached = self._without_repeats(scene, reached)
        endings = self.schedule.endings(scene, self.ages, newly_reached, declared)
        if self.schedule.stuck is not None:
            self._end_newly_stuck(scene, endings)
        self._endings = self.schedule.for_teams(endings, playing)
        return self.subgoal_weight * rewards, reached

    def record(
        self,
        worlds: np.ndarray,
        env_rewards: Array,
        subgoal_rewards: Array,
        playing: np.ndarray,
        truncated: np.ndarray,
    ) -> None:
        """Add a step's rewards to the Decisions of the worlds that stepped, if anyone listens.

        An agent that is not ``playing`` has terminated, unless its world is ``truncated``.

        Args:
            worlds: The mask of the worlds that stepped, ``[world]``.
            env_rewards: The environment's rewards, ``[world, agent]``.
            subgoal_rewards: The weighted subgoal rewards, ``[world, agent]``.
            playing: The mask of the agents that will act again, ``[world, agent]``.
            truncated: The mask of the worlds whose episodes were cut short, ``[world]``.
        """
        if self._log is None:
            return
        self._log.add_step(worlds, env_rewards, subgoal_rewards)
        if isinstance(self.reward, EventReward):
            self._log.add_events(self.reward.last_events())
        finished = worlds[:, None] & ~playing
        self._log.close(finished & truncated[:, None], self._endings, truncated=True)
        self._log.close(finished, self._endings, terminated=True)

    def ended(self, acted: np.ndarray, playing: np.ndarray) -> np.ndarray:
        """Return the mask of the agents whose subgoal or episode ended with the last step.

        Args:
            acted, playing: The masks of the agents that took the step, and that will act again.
        """
        has_ended = np.logical_or(self._endings, ~playing)
        return has_ended & acted & self.subgoals.active

    def replan(self, scene: Scene, playing: np.ndarray) -> None:
        """Give a subgoal to each present agent that needs one and is in the mask ``playing``."""
        if self.planner is None or not (any_true(self._endings) or any_true(self._needs_plan)):
            return
        remaining = scene.present & playing
        # ``Ending.NOT_YET`` is 0, so an ending is true exactly where a subgoal has ended.
        due = np.logical_or(self._needs_plan, self._endings) & remaining
        if not any_true(due):
            return
        if any_true(remaining != scene.present):  # an agent that has just left is no teammate
            scene = dataclasses.replace(scene, present=remaining)
        self.plan_with(self.planner, scene, due)

    def plan_with(self, planner: Planner, scene: Scene, due: np.ndarray) -> None:
        """Give the agents in the mask ``due`` their next subgoals.

        An agent goes on with its queue if the schedule allows. ``planner`` chooses for the others.
        """
        subgoals = self.subgoals
        situations = self.situations(scene, due)
        # Identities tell whether a new subgoal repeats the old one. ``values`` has keys that are
        # equal exactly if the subgoals are. With ``locate``, texts serve, as they hide a point's
        # rounding errors, and a real move shows in the targets instead.
        identities = subgoals.values if self.locate is None else subgoals.texts
        old_identities = identities[due]

        if self._log is not None:
            self._log.close(due, self._endings)
        subgoals.close(due, self._endings, self._holds)
        unserved = self._serve_from_queues(situations, due)
        for turn in self._turns(planner, unserved):
            self._decide(planner, turn)
        subgoals.restore()  # planning may have written over a mutable subgoal, such as an array

        repeated = identities[due] == old_identities  # [situation]
        holds, moved = self._on_subgoals_assigned(situations)
        self._repeated_and_satisfied[due] = repeated & holds
        self._subgoal_changed[due] = ~repeated | moved
        self.ages[due] = 0
        self._endings[due] = Ending.NOT_YET.value
        self._needs_plan[due] = False

    def situations(self, scene: Scene, agents: np.ndarray) -> Situations:
        """Return what a planner is shown about the agents in a mask."""
        return Situations(scene, *places_of(agents), self.subgoals, self._rngs)

    def encode(self, scene: Scene) -> dict[str, Array]:
        """Return the entries to add to the observations, each ``[world, agent, ...]``."""
        return self.channel.encode(scene, self.subgoals)

    def info(self) -> dict[str, np.ndarray]:
        """Return the entries to add to the infos, each ``[world, agent]``."""
        return {
            "subgoal": self.subgoals.texts.copy(),
            "subgoal_source": self.subgoals.sources.copy(),
            "subgoal_changed": self._subgoal_changed.copy(),
        }

    def report(self) -> dict[str, Any]:
        """Return who has planned so far, and at what cost.

        ``decisions`` counts the times that the planner or its fallback chose for an agent, and
        ``fallbacks`` counts the fallback's part of them. A subgoal from a queue is no decision.
        """
        planner = self.planner
        fingerprint = planner.fingerprint if implements(planner, HasFingerprint) else self.spec
        return {
            "spec": self.spec,
            "fingerprint": fingerprint,
            **costs_of(self.planner),
            "decisions": self.decisions,
            "fallbacks": self.fallbacks,
        }

    def _without_repeats(self, scene: Scene, reached: np.ndarray) -> np.ndarray:
        """Return the mask ``reached``, less the agents whose repeated subgoal has kept holding."""
        if not any_true(self._repeated_and_satisfied):
            return reached
        self._repeated_and_satisfied &= reached | ~scene.present
        if isinstance(self.reward, FunctionReward) and self.reward.meaning is not None:
            # With ``meaning``, one subgoal can earn several bonuses, such as one for each piece of
            # wood. It may hold all the while, but each new bonus counts as reaching it again.
            self._repeated_and_satisfied &= ~self.reward.newly_achieved
        return reached & ~self._repeated_and_satisfied

    def _end_newly_stuck(self, scene: Scene, endings: np.ndarray) -> None:
        """End the subgoals of the agents that are stuck, and were not at their last step."""
        stuck = self.schedule.who_is_stuck(scene)
        is_finished = (endings == Ending.REACHED) | (endings == Ending.DECLARED)
        endings[stuck & ~self._was_stuck & ~is_finished] = Ending.STUCK
        self._was_stuck[scene.present] = stuck[scene.present]

    def _serve_from_queues(self, situations: Situations, due: np.ndarray) -> Situations:
        """Start the queued subgoals that come next. Return the situations that need a planner."""
        subgoals = self.subgoals
        if not any_true(subgoals.queued):
            return situations
        served = due & subgoals.queued & self.schedule.continues_queue(self._endings)
        queues = subgoals.queues[served].tolist()
        subgoals.follow(places_of(served), queues, subgoals.sources[served])
        # ``served`` is [world, agent], and ``served[due]`` is the same mask over the situations.
        if self._log is not None and any_true(served):
            self._log.open(situations[served[due]], from_queue=True)
        return situations[~served[due]]

    def _wrapped(self, planner: Planner) -> Planner:
        return planner if self.wrap_planner is None else self.wrap_planner(planner)

    def _turns(self, planner: Planner, situations: Situations) -> list[Situations]:
        """Return the batches in which a planner is asked about some situations.

        There is one batch, unless teammates take turns, so that each sees what the others chose.
        """
        if not situations:
            return []
        wrapped = self._wrapped(planner)
        if implements(wrapped, TakesTurns):
            return wrapped.split_into_turns(situations)
        return [situations]

    def _decide(self, planner: Planner, situations: Situations) -> None:
        """Ask the teacher, the planner and then the fallback, and give out the subgoals."""
        log = self._log
        teacher = None if log is None else log.teacher
        teacher_plans = None if teacher is None else PlannerCall(teacher).plan(situations)
        wants_exchanges = log is not None and log.wants_exchanges
        source = source_of(planner)

        call = PlannerCall(planner, teacher, teacher_plans, wants_exchanges)
        plans = self._wrapped(call).plan(situations)
        self.decisions += len(situations)

        answers = [plan for plan in plans if plan is not None]
        answered = situations
        if len(answers) < len(plans):
            has_answer = np.array([plan is not None for plan in plans])
            self._fall_back(situations, np.flatnonzero(~has_answer), teacher, teacher_plans)
            answered = situations[has_answer]
        self.subgoals.follow(answered.places, answers, source)

        # A Decision is opened at once, as a later turn or ``locate`` may change its prompt.
        if log is not None:
            log.open(situations, exchanges=call.exchanges, teacher_plans=teacher_plans)

    def _fall_back(
        self,
        situations: Situations,
        rows: np.ndarray,
        teacher: Planner | None,
        teacher_plans: Sequence[Plan] | None,
    ) -> None:
        """Give the fallback's subgoals to the situations whose indices are in ``rows``."""
        self._report_failure()
        unanswered = situations[rows]
        self.fallbacks += len(unanswered)

        plans: Sequence[Plan]
        if self.fallback == "keep":
            # Each is put in a list, or a subgoal that is itself a list would be taken for a queue.
            plans = [[old] for old in self.subgoals.items[unanswered.places]]
        elif isinstance(self.fallback, str):
            plans = [None] * len(unanswered)
        else:
            if teacher_plans is not None:
                teacher_plans = [teacher_plans[row] for row in rows]
            call = PlannerCall(self.fallback, teacher, teacher_plans)
            plans = self._wrapped(call).plan(unanswered)
        self.subgoals.follow(unanswered.places, plans, "fallback")

    def _report_failure(self) -> None:
        """Raise an error if ``fallback="raise"``. Otherwise warn, the first time."""
        planner = self.planner
        cause = "It returned None."
        if implements(planner, ExplainsFailure):
            cause = planner.last_failure
        problem = f"The planner {self.spec} gave no usable subgoal. {cause}"
        if self.fallback == "raise":
            raise PlannerError(f"{problem} Allow more retries, or choose another fallback.")
        if self.fallbacks == 0:
            warnings.warn(f"{problem} So the fallback decides. This is counted.", stacklevel=2)

    def _on_subgoals_assigned(self, situations: Situations) -> tuple[np.ndarray, np.ndarray]:
        """Tell ``locate`` and the reward about new subgoals.

        Returns:
            For each situation, whether its subgoal already holds, and whether its target moved.
        """
        has_subgoal = self.subgoals.active[situations.places]
        holds = np.zeros(len(situations), bool)
        moved = np.zeros(len(situations), bool)
        if any_true(has_subgoal):
            assigned = situations if all_true(has_subgoal) else situations[has_subgoal]
            if self.locate is not None:
                targets = self.locate(assigned)
                moved[has_subgoal] = self.subgoals.set_targets(assigned.places, targets)
            holds[has_subgoal] = to_numpy(self.reward.assign(assigned))
        return holds, moved
