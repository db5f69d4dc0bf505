"""Translators that write prompts from a user's functions, for one agent or for a team.

A *situation* is one agent that needs a subgoal. A translator's ``template`` stands for the fixed
text of its prompts. It is hashed into the planner's *fingerprint*, which must be equal for a stored
run to resume. Shipped weights depend on the exact prompts too.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from hierwrap.core.abilities import Describes, Frames, HasTemplate, implements
from hierwrap.core.errors import InputError
from hierwrap.core.functions import as_text
from hierwrap.core.options import Options, named_options
from hierwrap.core.parts import Rejection, Translator
from hierwrap.core.replies import answer_lines, read_option, read_sentences, split_by_agent
from hierwrap.core.scene import Info, Observation, Situation
from hierwrap.core.subgoals import Plan, Subgoal, first_subgoal
from hierwrap.core.values import text_of

Describe = Callable[[Observation, Info], str]
Forbid = Callable[[dict[Hashable, Subgoal]], bool]


class FunctionTranslator:
    """Asks for a subgoal in free text, or for one of the options if there are any.

    Args:
        describe: ``(obs, info) -> str``, what the model is told about the state.
        options: ``(obs, info) -> list``, the subgoals that are available in that state.
        queue: Whether the model may answer with several subgoals, one on each line.
        list_options: Whether the prompt lists the options.

    >>> from hierwrap.core.scene import Scene
    >>> translator = FunctionTranslator(lambda obs, info: f"At {obs}.", lambda obs, info: [4, 6])
    >>> situation = Situation(Scene.from_views([[(5, {})]]), 0, 0, "agent", [], None)
    >>> print(translator.prompt(situation))
    At 5.
    Available subgoals: 4; 6.
    Name the next subgoal.
    >>> translator.read("Let us try 6.", situation)
    [6]
    """

    def __init__(
        self,
        describe: Describe,
        options: Options | None = None,
        *,
        queue: bool = False,
        list_options: bool = True,
    ) -> None:
        self._describe = describe
        self._options = options
        self._queue = queue
        self._lists_options = list_options and options is not None
        if queue:
            self._question = "List the next subgoals, one a line."
        else:
            self._question = "Name the next subgoal."
        function_name = getattr(describe, "__qualname__", "")  # a partial has none
        self.template = f"{function_name} {self._question}"
        if not list_options:
            self.template += " (unlisted options)"

    def describe(self, situation: Situation) -> str:
        """Return the user's description, followed by the options."""
        text = as_text("describe", self._describe(situation.obs, situation.info))
        if not self._lists_options:
            return text
        return f"{text}\nAvailable subgoals: {'; '.join(self._available(situation))}."

    def prompt(self, situation: Situation) -> str:
        return f"{self.describe(situation)}\n{self._question}"

    def choices(self, situation: Situation) -> list[str] | None:
        return None if self._options is None else list(self._available(situation))

    def read(self, reply: str, situation: Situation) -> Plan:
        if self._options is None:
            return self._read_free_text(reply)
        available = self._available(situation)
        if reply in available:  # this also finds an option that prints on several lines
            return [available[reply]]
        parts = [reply]
        if self._queue:
            # A line that ends in a colon introduces the list.
            parts = [line for line in answer_lines(reply) if not line.endswith(":")] or [reply]
        return [available[read_option(part, list(available))] for part in parts]

    def _read_free_text(self, reply: str) -> Plan:
        """Return a reply's one subgoal, or the list of its subgoals under ``queue``."""
        sentences = read_sentences(reply)
        if self._queue:
            return sentences
        if len(set(sentences)) > 1:
            raise Rejection("It had several lines, where one subgoal was asked for.")
        return sentences[0]

    def _available(self, situation: Situation) -> dict[str, Subgoal]:
        """Return the options by name. The user's function is called once for each situation."""
        assert self._options is not None
        if self not in situation.memo:
            situation.memo[self] = named_options(self._options, situation)
        return situation.memo[self]


class TeamTranslator:
    """Asks about a whole team in one prompt, as L2M2 (Geng et al., 2025) does.

    Args:
        member: One agent's translator, which describes each agent and reads each agent's line.
    """

    question = "Give every agent above its next subgoal, in lines of the form NAME: SUBGOAL."

    def __init__(self, member: Translator) -> None:
        self.member = member
        self.template = f"{template_of(member)} {self.question}"

    def prompt(self, team: Sequence[Situation]) -> str:
        paragraphs = [
            f"{_agent_name(situation)}\n{describe_agent(self.member, situation)}"
            for situation in team
        ]
        return _join(self.member, [*paragraphs, self.question])

    def choices(self, team: Sequence[Situation]) -> None:
        """Return ``None``, as a team's reply is free text."""

    def read(self, reply: str, team: Sequence[Situation]) -> list[Plan]:
        """Return a plan for each agent, or raise ``Rejection``."""
        names = [_agent_name(situation) for situation in team]
        plans = []
        for situation, name, part in zip(team, names, split_by_agent(reply, names), strict=True):
            try:
                plans.append(self.member.read(part, situation))
            except Rejection as rejection:
                raise Rejection(f"For {name}: {rejection}") from None
        return plans


class AssignmentTranslator:
    """Asks for one agent's subgoal, showing all that its team sees and the subgoals given so far.

    It writes the prompts for an ``AssignmentPlanner``.

    Args:
        member: One agent's translator.
        forbid: ``(assignment) -> bool``, where an assignment maps some agents to their subgoals.
    """

    def __init__(self, member: Translator | None, forbid: Forbid | None = None) -> None:
        if member is None:
            raise InputError("forbid= filters a planner's options. Give describe= and options=.")
        self.member = member
        self._forbid = forbid
        self.template = TeamTranslator(member).template

    def prompt(self, situation: Situation) -> str:
        name = _agent_name(situation)
        descriptions = [describe_agent(self.member, situation)]
        paragraphs = [f"{name}\n{descriptions[0]}"]
        for teammate in situation.teammates:
            paragraph = _agent_name(teammate)
            if teammate.subgoal is not None:
                paragraph += f" was given: {text_of(teammate.subgoal)}"
            description = describe_agent(self.member, teammate)
            if description not in descriptions:  # what several agents see alike is said once
                paragraph += f"\n{description}"
                descriptions.append(description)
            paragraphs.append(paragraph)
        return _join(self.member, [*paragraphs, f"Name the next subgoal of {name}."])

    def choices(self, situation: Situation) -> Sequence[str] | None:
        """Return the agent's options that are not forbidden."""
        choices = self.member.choices(situation)
        if choices is None or self._forbid is None:
            return choices
        return [
            choice
            for choice in choices
            if not self.forbids(self.member.read(choice, situation), situation)
        ]

    def read(self, reply: str, situation: Situation) -> Plan:
        plan = self.member.read(reply, situation)
        if self.forbids(plan, situation):
            raise Rejection("That subgoal is not allowed beside those of the other agents.")
        return plan

    def forbids(self, plan: Plan, situation: Situation) -> bool:
        """Return whether a plan's first subgoal would make a forbidden assignment."""
        if self._forbid is None or plan is None:
            return False
        assignment = {
            teammate.name: teammate.subgoal
            for teammate in situation.teammates
            if teammate.subgoal is not None
        }
        assignment[situation.name] = first_subgoal(plan)
        return bool(self._forbid(assignment))


class TranslatorWrapper:
    """The base of a translator that adds to another's prompts. It forwards all else to it."""

    def __init__(self, inner: Translator) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # or unpickling would look for _inner without end
            raise AttributeError(name)
        return getattr(self._inner, name)


def template_of(translator: object) -> str:
    """Return the fixed text of a translator's prompts, which is empty if it does not tell."""
    return translator.template if implements(translator, HasTemplate) else ""


def describe_agent(member: Translator, situation: Situation) -> str:
    """Return one agent's part of a team's prompt."""
    if implements(member, Describes):
        return member.describe(situation)
    return member.prompt(situation)


def _join(member: Translator, paragraphs: Sequence[str]) -> str:
    """Return a team's prompt, inside the user's prompt template if there is one."""
    text = "\n\n".join(paragraphs)
    return member.frame(text) if implements(member, Frames) else text


def _agent_name(situation: Situation) -> str:
    return situation.name if isinstance(situation.name, str) else f"agent_{situation.name}"
