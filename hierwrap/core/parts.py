"""The interfaces of the parts that a Hierarchy is made of.

Any object with the right methods is a part. ``hierwrap.core.abilities`` lists what else a part may
offer, and ``hierwrap.core.schedule`` has the fifth part, which says when to plan again.

A *Scene* has the observations and infos of all agents in all worlds, and a *situation* is one agent
that needs a subgoal. A *plan* is a subgoal, a list of subgoals, or ``None`` for no answer.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import Array
from hierwrap.core.scene import Scene, Situation, Situations
from hierwrap.core.subgoals import Plan, Subgoals


class Rejection(ValueError):
    """A reply is unusable. The model is shown the message, which must not hint at the answer."""


class TriedInVain(Rejection):
    """Rejects a well-formed subgoal that has failed before. A model's next best may replace it."""


class Exchange(NamedTuple):
    """One prompt to a language model, and its reply.

    Attributes:
        world: The index of the world that the prompt is about.
        agent: The index of the agent that the prompt is about, or ``None`` for a whole team.
        prompt: What the model was asked.
        reply: What the model answered.
        rejection: Why the reply was rejected. It is empty for an accepted reply.
    """

    world: int
    agent: int | None
    prompt: str
    reply: str
    rejection: str


class Planner(Protocol):
    """Chooses subgoals: the high-level policy.

    An optional attribute ``source`` names the planner in ``info["subgoal_source"]``.

    >>> class AlwaysLeft:
    ...     def plan(self, situations):
    ...         return ["left" for situation in situations]
    >>> import hierwrap
    >>> env = hierwrap.SubgoalWrapper(gym.make("CartPole-v1"), AlwaysLeft())
    >>> env.reset(seed=0)[0]["subgoal"]
    'left'
    """

    def plan(self, situations: Situations) -> Sequence[Plan]:
        """Return, for each situation, a subgoal, a list of subgoals, or ``None`` for no answer."""


@runtime_checkable
class TranscribingPlanner(Protocol):
    """A planner that can tell what it asked a language model, for ``Decision.exchanges``."""

    def plan_and_transcribe(self, situations: Situations) -> tuple[Sequence[Plan], list[Exchange]]:
        """Return what ``plan`` does, and every exchange that led to those plans."""


@runtime_checkable
class StudentPlanner(Protocol):
    """A planner that builds on a teacher's answers, such as one that explores around a rule.

    A teacher is a second planner, given to ``Hierarchy.listen``, whose choices serve as labels.
    While there is one, the Hierarchy calls ``plan_from_teacher`` in place of ``plan``. So a teacher
    that keeps a memory or draws random numbers is asked only once.
    """

    def plan_from_teacher(
        self, situations: Situations, teacher_plans: Sequence[Plan]
    ) -> Sequence[Plan]:
        """Return a plan for each situation, given the teacher's plan for each."""


class Translator(Protocol):
    """Writes a language model's prompt for a situation, and reads the model's reply.

    A translator may also have ``keys(situations)``, which returns an integer for each situation.
    Situations with equal keys must have equal prompts, and read a reply as the same plan. It may
    have ``template`` too, the fixed text of its prompts, which goes into a run's fingerprint.
    """

    def prompt(self, situation: Situation) -> str:
        """Return the prompt."""

    def choices(self, situation: Situation) -> Sequence[str] | None:
        """Return every acceptable reply, or ``None`` if the reply is free text."""

    def read(self, reply: str, situation: Situation) -> Plan:
        """Return the plan in a reply, or raise ``Rejection``."""


class Channel(Protocol):
    """Puts subgoals into observations, so that the executor is conditioned on them."""

    @property
    def space(self) -> gym.Space:
        """The space of one agent's ``obs["subgoal"]``."""

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, Array]:
        """Return ``"subgoal"``, and any other key to overwrite, as ``[world, agent, ...]``."""


class Reward(Protocol):
    """Gives the intrinsic reward for progress toward subgoals, and says when they are reached."""

    def begin(self, scene: Scene, worlds: np.ndarray) -> None:
        """Start new episodes in the worlds of a mask."""

    def assign(self, situations: Situations) -> Array:
        """Note that these agents have new subgoals. Return, for each, whether it already holds."""

    def score(self, scene: Scene, subgoals: Subgoals) -> tuple[Array, Array]:
        """Return the last step's rewards, and who reached a subgoal, each ``[world, agent]``."""


Locate: TypeAlias = Callable[[Situations], Array]
"""Returns the numeric form of the subgoals just given, shaped ``[situation, features]``."""
