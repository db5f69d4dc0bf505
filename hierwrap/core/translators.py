"""Translators made from a user's functions, for one agent or for a team."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from hierwrap.core.errors import InputError
from hierwrap.core.functions import as_text
from hierwrap.core.options import Options, named_options
from hierwrap.core.parts import Rejection, Translator
from hierwrap.core.replies import answer_lines, read_option, read_sentences, split_by_agent
from hierwrap.core.scene import Situation
from hierwrap.core.subgoals import Plan, Subgoal
from hierwrap.core.values import text_of

Describe = Callable[[Any, dict[str, Any]], str]
Forbid = Callable[[dict[Hashable, Subgoal]], bool]


class FunctionTranslator:
    """Asks for a subgoal in words, or for one of the options where there are any.

    Args:
        describe: ``(obs, info) -> str``.
        options: ``(obs, info) ->`` the subgoals available there.
        queue: Whether the model may answer with several subgoals, one on each line.

    >>> from hierwrap.core.scene import Scene
    >>> translator = FunctionTranslator(lambda obs, info: f"At {obs}.", lambda obs, info: [4, 6])
    >>> situation = Situation(Scene.from_views([[(5, {})]]), 0, 0, "agent", [], None)
    >>> translator.read("Let us try 6.", situation)
    [6]
    """

    def __init__(
        self, describe: Describe, options: Options | None = None, *, queue: bool = False
    ) -> None:
        self._describe, self._options, self._queue = describe, options, queue
        self._question = (
            "List the next subgoals, one a line." if queue else "Name the next subgoal."
        )
        self.template = f"{getattr(describe, '__qualname__', '')} {self._question}"

    def describe(self, situation: Situation) -> str:
        text = as_text("describe", self._describe(situation.obs, situation.info))
        if self._options is None:
            return text
        return f"{text}\nAvailable subgoals: {'; '.join(self._available(situation))}."

    def prompt(self, situation: Situation) -> str:
        return f"{self.describe(situation)}\n{self._question}"

    def choices(self, situation: Situation) -> list[str] | None:
        return None if self._options is None else list(self._available(situation))

    def read(self, reply: str, situation: Situation) -> Plan:
        if self._options is None:
            sentences = read_sentences(reply)
            if not self._queue and len(set(sentences)) > 1:
                raise Rejection("It had several lines, where one subgoal was asked for.")
            return sentences if self._queue else sentences[0]
        available = self._available(situation)
        if reply in available:  # also an option that prints on several lines
            return [available[reply]]
        parts = [s for s in answer_lines(reply) if s[-1] != ":"] if self._queue else [reply]
        return [available[read_option(part, list(available))] for part in parts or [reply]]

    def _available(self, situation: Situation) -> dict[str, Subgoal]:
        assert self._options is not None
        if self not in situation.memo:
            situation.memo[self] = named_options(self._options, situation)
        return situation.memo[self]


class TeamTranslator:
    """Asks about a whole team in one prompt, as L2M2 does.

    It is built on one agent's translator, and uses its ``describe`` and ``frame`` if it has them.
    """

    question = "Give every agent above its next subgoal, in lines of the form NAME: SUBGOAL."

    def __init__(self, member: Translator) -> None:
        self.member = member
        self.template = f"{getattr(member, 'template', '')} {self.question}"

    def prompt(self, team: Sequence[Situation]) -> str:
        describe = getattr(self.member, "describe", self.member.prompt)
        text = "\n\n".join([*(f"{_name(s)}\n{describe(s)}" for s in team), self.question])
        return getattr(self.member, "frame", str)(text)

    def choices(self, team: Sequence[Situation]) -> None:
        return None

    def read(self, reply: str, team: Sequence[Situation]) -> list[Plan]:
        plans = []
        for situation, part in zip(team, split_by_agent(reply, [*map(_name, team)]), strict=True):
            try:
                plans.append(self.member.read(part, situation))
            except Rejection as rejection:
                raise Rejection(f"For {_name(situation)}: {rejection}") from None
        return plans


class AssignmentTranslator:
    """Asks for one agent's subgoal, showing all that its team sees and the subgoals given so far.

    Args:
        member: One agent's translator.
        forbid: ``(assignment) -> bool``, where an assignment maps some agents to their subgoals.
    """

    def __init__(self, member: Translator | None, forbid: Forbid | None = None) -> None:
        if member is None:
            raise InputError("forbid= filters a planner's options. Give describe= and options=.")
        self.member, self._forbid = member, forbid
        self.template = TeamTranslator(member).template

    def prompt(self, situation: Situation) -> str:
        describe = getattr(self.member, "describe", self.member.prompt)
        told = [describe(situation)]
        paragraphs = [f"{_name(situation)}\n{told[0]}"]
        for other in situation.teammates:
            given = "" if other.subgoal is None else f" was given: {text_of(other.subgoal)}"
            text = describe(other)
            paragraphs.append(_name(other) + given + ("" if text in told else f"\n{text}"))
            told.append(text)
        question = f"Name the next subgoal of {_name(situation)}."
        return getattr(self.member, "frame", str)("\n\n".join([*paragraphs, question]))

    def choices(self, situation: Situation) -> Sequence[str] | None:
        choices = self.member.choices(situation)
        if choices is None or self._forbid is None:
            return choices
        return [c for c in choices if not self.forbids(self.member.read(c, situation), situation)]

    def read(self, reply: str, situation: Situation) -> Plan:
        if self.forbids(plan := self.member.read(reply, situation), situation):
            raise Rejection("That subgoal is not allowed beside those of the other agents.")
        return plan

    def forbids(self, plan: Plan, situation: Situation) -> bool:
        """Return whether a plan's first subgoal would make a forbidden assignment."""
        if self._forbid is None or plan is None:
            return False
        given = {s.name: s.subgoal for s in situation.teammates if s.subgoal is not None}
        subgoal = plan[0] if isinstance(plan, list) else plan
        return bool(self._forbid(given | {situation.name: subgoal}))


def _name(situation: Situation) -> str:
    return situation.name if isinstance(situation.name, str) else f"agent_{situation.name}"
