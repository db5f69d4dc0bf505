"""The record of planning: one Decision for each subgoal, from its prompt to its end.

A Hierarchy keeps Decisions only within ``hierarchy.listen``. Transcripts, diagnostics and every
way of training a planner read them.

An *exchange* is one prompt to a language model, with its reply. A *teacher* is a second planner,
such as a rule, whose choices are recorded as labels. A *queue* holds the later subgoals of a plan
that names several. A subgoal's *source* names the planner that chose it, such as "llm", or the
fallback. ``situations.places`` is the pair of index arrays ``(worlds, agents)`` of some agents.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hierwrap.core.arrays import Array, map_tree, pick, to_numpy
from hierwrap.core.errors import InputError
from hierwrap.core.options import numbered
from hierwrap.core.parts import Exchange, Planner, Translator
from hierwrap.core.questions import Question, Questions
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Ending, Plan, Subgoal
from hierwrap.core.values import is_constant, snapshot

_INITIAL_STEPS = 8  # the first length of the buffer of rewards, which grows as needed
_REWARD_COLUMNS = 3  # see ``Decision.rewards``


@dataclass
class Decision:
    """A subgoal that an agent was given, and what came of it.

    Attributes:
        world: The index of the agent's world in its batch.
        agent: The index of the agent in its world.
        obs: The agent's observation, without a subgoal, when the subgoal was chosen.
        prompt: What the translator asked. It is empty if there is no translator.
        options: The replies that the translator offered. It is empty for free text.
        subgoal: The subgoal, or ``None`` if the agent got none.
        text: The subgoal's text, numbered if several options print alike.
        source: Who chose, as in ``info["subgoal_source"]``.
        rewards: ``[steps, 3]``: the environment's reward, the subgoal reward, and the team's mean
            of the environment's reward.
        ending: Why the subgoal ended. It is ``NOT_YET`` if only the episode ended.
        terminated: Whether the agent's episode terminated during the subgoal.
        truncated: Whether the episode was cut short during the subgoal. A reset truncates.
        exchanges: The language model's prompts and replies that led to the subgoal, oldest first,
            if a listener asked for them. An exchange about a whole team has ``agent=None``, and
            belongs to the Decision of the first agent that it asked about.
        from_queue: Whether the subgoal came from an earlier plan, so that no planner was asked.
        label: The option that a listener's teacher chose. It is ``None`` without a teacher,
            without options, if the teacher gave no answer, and for a subgoal from a queue.
        events: The name of each counter of ``events=`` that rose during the subgoal, asked for or
            not, once for each step at which it did.

    >>> decision = Decision(0, 0, None, "Which way?", ("left", "right"), "right", "right", "llm")
    >>> decision.choice, decision.steps
    (1, 0)
    """

    world: int
    agent: int
    obs: Any
    prompt: str
    options: tuple[str, ...]
    subgoal: Subgoal
    text: str
    source: str
    rewards: np.ndarray = field(default_factory=lambda: np.zeros((0, _REWARD_COLUMNS)))
    ending: Ending = Ending.NOT_YET
    terminated: bool = False
    truncated: bool = False
    exchanges: list[Exchange] = field(default_factory=list)
    from_queue: bool = False
    label: str | None = None
    events: list[str] = field(default_factory=list)

    @property
    def steps(self) -> int:
        """The number of steps for which the agent pursued the subgoal."""
        return len(self.rewards)

    @property
    def env_reward(self) -> float:
        """The sum of the environment's rewards while the agent pursued the subgoal."""
        return float(self.rewards[:, 0].sum())

    @property
    def subgoal_reward(self) -> float:
        """The sum of the weighted subgoal rewards while the agent pursued the subgoal."""
        return float(self.rewards[:, 1].sum())

    @property
    def choice(self) -> int | None:
        """The subgoal's index among the options, or ``None`` if it is not one of them."""
        return self.options.index(self.text) if self.text in self.options else None


Listener = Callable[[Decision], None]


@dataclass(eq=False)
class Subscription:
    """The arguments of one call of ``Hierarchy.listen``."""

    on_close: Listener | None
    on_open: Listener | None
    teacher: Planner | None
    wants_exchanges: bool


class DecisionLog:
    """Keeps each agent's open Decision, and passes Decisions to the subscribers.

    Args:
        shape: The numbers of worlds and of agents.
        translator: Writes the prompts and options that the Decisions hold.
    """

    def __init__(self, shape: tuple[int, int], translator: Translator | None) -> None:
        self.subscriptions: list[Subscription] = []
        self._questions = None if translator is None else Questions(translator)
        self._decisions = np.full(shape, None, object)
        self._is_open = np.zeros(shape, bool)
        self._steps = np.zeros(shape, int)
        self._rewards = np.zeros((*shape, _INITIAL_STEPS, _REWARD_COLUMNS))

    @property
    def teacher(self) -> Planner | None:
        """The planner whose choices label the Decisions, if a subscriber gave one."""
        for subscription in self.subscriptions:
            if subscription.teacher is not None:
                return subscription.teacher
        return None

    @property
    def wants_exchanges(self) -> bool:
        """Whether any subscriber reads ``Decision.exchanges``."""
        return any(subscription.wants_exchanges for subscription in self.subscriptions)

    def subscribe(self, subscription: Subscription) -> None:
        """Add a subscriber. A Decision has one label, so subscribers must share their teacher."""
        has_two_teachers = subscription.teacher is not None and self.teacher is not None
        if has_two_teachers and subscription.teacher is not self.teacher:
            raise InputError("Another listener has a different teacher. Use one at a time.")
        self.subscriptions.append(subscription)

    def open(
        self,
        situations: Situations,
        *,
        from_queue: bool = False,
        exchanges: Sequence[Exchange] = (),
        teacher_plans: Sequence[Plan] | None = None,
    ) -> None:
        """Start a Decision for each of these agents, which have just been given subgoals.

        Args:
            situations: The agents.
            from_queue: Whether their subgoals came from their queues.
            exchanges: All that a language model was asked about these agents.
            teacher_plans: The teacher's answer for each situation, if there is a teacher.
        """
        decisions = self._new_decisions(situations, teacher_plans)
        first_in_world: dict[int, Decision] = {}
        for decision in decisions:
            decision.from_queue = from_queue
            self._decisions[decision.world, decision.agent] = decision
            first_in_world.setdefault(decision.world, decision)
        for exchange in exchanges:
            if exchange.agent is None:
                first_in_world[exchange.world].exchanges.append(exchange)
            else:
                self._decisions[exchange.world, exchange.agent].exchanges.append(exchange)
        self._is_open[situations.places] = True
        self._steps[situations.places] = 0

        for subscription in self.subscriptions:
            if subscription.on_open is not None:
                for decision in decisions:
                    subscription.on_open(decision)

    def add_step(self, worlds: np.ndarray, env_rewards: Array, subgoal_rewards: Array) -> None:
        """Add a step's rewards, ``[world, agent]``, to the open Decisions in a mask of worlds."""
        if self._steps.max() == self._rewards.shape[2]:
            self._rewards = np.tile(self._rewards, (1, 1, 2, 1))  # doubles the room for steps
        env_rewards = to_numpy(env_rewards)
        team_rewards = env_rewards.mean(1, keepdims=True)
        columns = np.broadcast_arrays(env_rewards, to_numpy(subgoal_rewards), team_rewards)
        places = (worlds[:, None] & self._is_open).nonzero()
        step_rewards = np.stack(columns, axis=-1)  # [world, agent, 3]
        self._rewards[*places, self._steps[places]] = step_rewards[places]
        self._steps[places] += 1

    def add_events(self, events: Sequence[tuple[int, int, str]]) -> None:
        """Add a step's events, each with its world and agent, to the open Decisions."""
        for world, agent, name in events:
            if self._is_open[world, agent]:
                self._decisions[world, agent].events.append(name)

    def close(
        self,
        agents: np.ndarray,
        endings: np.ndarray,
        *,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        """Complete some open Decisions, and pass them to the subscribers.

        Args:
            agents: The mask of the agents, ``[world, agent]``, or ``[world, 1]`` for whole worlds.
            endings: Each agent's ``Ending``, ``[world, agent]``.
            terminated: Whether the agents' episodes have terminated.
            truncated: Whether the agents' episodes were cut short.
        """
        for world, agent in np.argwhere(agents & self._is_open).tolist():
            self._is_open[world, agent] = False
            decision = self._decisions[world, agent]
            decision.rewards = self._rewards[world, agent, : self._steps[world, agent]].copy()
            decision.ending = Ending(endings[world, agent])
            decision.terminated = terminated
            decision.truncated = truncated
            for subscription in self.subscriptions:
                if subscription.on_close is not None:
                    subscription.on_close(decision)

    def _new_decisions(
        self, situations: Situations, teacher_plans: Sequence[Plan] | None
    ) -> list[Decision]:
        """Return a Decision for each situation's current subgoal, without rewards or exchanges."""
        subgoals = situations.subgoals
        places = situations.places
        if self._questions is None:
            questions = [Question(prompt="", options=())] * len(situations)
        else:
            questions = self._questions.ask(situations)
        observations = map_tree(lambda leaf: to_numpy(leaf[places]), situations.scene.obs)
        # An environment may write its next observation over this one.
        observations = copy.deepcopy(observations)

        decisions = []
        for row, (world, agent) in enumerate(np.transpose(places).tolist()):
            question = questions[row]
            subgoal = subgoals.items[world, agent]
            decision = Decision(
                world=world,
                agent=agent,
                obs=pick(observations, row),
                prompt=question.prompt,
                options=question.options,
                subgoal=subgoal if is_constant(subgoal) else snapshot(subgoal),
                text=subgoals.texts[world, agent],
                source=subgoals.sources[world, agent],
            )
            if self._questions is not None:
                # An option such as "door (2)" shows that several options have this text.
                if numbered(decision.text, 2) in question.options:
                    situation = situations[row]
                    decision.text = self._questions.option_name([subgoal], question, situation)
                if teacher_plans is not None:
                    plan = teacher_plans[row]
                    decision.label = self._questions.label(plan, question, situations[row])
            decisions.append(decision)
        return decisions
