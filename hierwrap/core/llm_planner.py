"""A language model as a planner, with L2M2's verification and self-correction."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hierwrap.core.errors import PlannerError, check_count, quote
from hierwrap.core.llm import LLM, BatchLLM, ChoiceLLM, CutOff, ForgettingLLM, Garbled, Stored
from hierwrap.core.parts import Exchange, Rejection, Translator
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan
from hierwrap.core.translators import TeamTranslator

_MAX_REMEMBERED = 100_000


@dataclass
class _Question:
    about: Any
    prompt: str
    choices: Sequence[str] | None
    plan: Plan = None
    was_stale: bool = False
    """Whether the last reply to this prompt was a rejected one from a cache on disk."""


class LLMPlanner:
    """Asks a model, verifies its reply, and asks again with what was wrong.

    Args:
        llm: Any ``str -> str`` callable.
        translator: Writes the prompts and reads the replies.
        retries: How many more times to ask after a rejected reply.
        team: Whether to ask once for each world, instead of once for each agent.
    """

    source = "llm"

    def __init__(
        self, llm: LLM, translator: Translator, *, retries: int = 2, team: bool = False
    ) -> None:
        check_count("retries", retries, least=0)
        self.llm, self.retries = llm, retries
        self.translator: Any = TeamTranslator(translator) if team else translator
        self.calls = self.cache_hits = self.rejected = 0
        self.last_failure = "No subgoal was available."
        """Why a situation last went without a plan."""
        self.log: list[Exchange] | None = None
        """Set this to a list to have every exchange appended."""
        self._remembered: dict[int, Plan] = {}

    @property
    def fingerprint(self) -> str:
        """Identifies the model's revision, its adapter and the prompt.

        A stored run resumes only under an equal one, so a later release must not change it.
        """
        model = getattr(self.llm, "fingerprint", None) or name_of(self.llm)
        prompt = getattr(self.translator, "template", None) or name_of(self.translator)
        return f"{model}/{hashlib.sha256(prompt.encode()).hexdigest()[:8]}"

    @property
    def settings_digest(self) -> str | None:
        """Identifies the decoding settings and the server, where the model tells them."""
        return getattr(self.llm, "settings_digest", None)

    @property
    def tokens(self) -> int | None:
        """What a server has counted, where the model is on one."""
        return getattr(self.llm, "tokens", None)

    def plan(self, situations: Situations) -> list[Plan]:
        if isinstance(self.translator, TeamTranslator):
            return self._plan_teams(situations)
        repeats = hasattr(self.translator, "keys") and getattr(self.llm, "temperature", None) == 0
        if repeats and self.log is None:
            return self._plan_distinct(situations)
        return self._consult(situations)

    def plan_and_transcribe(self, situations: Situations) -> tuple[list[Plan], list[Exchange]]:
        """Return the plans, and every exchange. Each situation gets a prompt of its own."""
        outer_log = self.log
        exchanges: list[Exchange] = []
        self.log = exchanges
        try:
            return self.plan(situations), exchanges
        finally:
            self.log = outer_log
            if outer_log is not None:
                outer_log.extend(exchanges)

    def _plan_teams(self, situations: Situations) -> list[Plan]:
        members = [np.flatnonzero(situations.worlds == w) for w in np.unique(situations.worlds)]
        answers = self._consult([list(situations[team]) for team in members])
        plans: list[Plan] = [None] * len(situations)
        for team, answer in zip(members, answers, strict=True):
            for index, plan in zip(team, answer or [], strict=False):
                plans[index] = plan
        return plans

    def _plan_distinct(self, situations: Situations) -> list[Plan]:
        """Write a prompt only for the keys that the model has not answered yet."""
        if len(self._remembered) > _MAX_REMEMBERED:
            self._remembered.clear()
        keys = self.translator.keys(situations).tolist()
        places = dict(zip(keys, range(len(keys)), strict=True))
        new = {key: index for key, index in places.items() if key not in self._remembered}
        if new:
            plans = zip(new, self._consult(situations[list(new.values())]), strict=True)
            self._remembered.update((key, plan) for key, plan in plans if plan is not None)
        self.cache_hits += len(keys) - len(new)
        return list(map(self._remembered.get, keys))

    def _consult(self, subjects: Sequence[Any]) -> list[Plan]:
        """Return a verified plan for each subject, or ``None`` where the retries ran out."""
        translator = self.translator
        questions = [_Question(s, translator.prompt(s), translator.choices(s)) for s in subjects]
        unanswered = [q for q in questions if q.choices is None or len(q.choices)]
        for left in range(self.retries, -1, -1):
            if not unanswered:
                break
            unanswered = self._try_once(unanswered, is_last=not left)
        return [question.plan for question in questions]

    def _try_once(self, questions: list[_Question], is_last: bool) -> list[_Question]:
        """Ask each question, and return those whose reply was rejected."""
        is_choice = isinstance(self.llm, ChoiceLLM) and all(
            q.choices is not None for q in questions
        )
        rejected = []
        stale = []
        for question, reply in zip(questions, self._ask(questions, is_choice), strict=True):
            prompt = question.prompt
            if self._verify(question, reply, is_last):
                continue
            if isinstance(self.llm, ForgettingLLM):
                options = question.choices if is_choice else None
                self.llm.forget(prompt, () if options is None else options)
                if isinstance(reply, Stored) and not question.was_stale:
                    # The model has not been asked yet, so this does not use up a retry.
                    question.prompt = prompt
                    question.was_stale = True
                    stale.append(question)
                    continue
            question.was_stale = False
            rejected.append(question)
        if stale:
            rejected += self._try_once(stale, is_last)
        return rejected

    def _verify(self, question: _Question, reply: object, is_last: bool) -> bool:
        if not isinstance(reply, str):
            kind = f"of type {type(reply).__name__}"
            raise PlannerError(f"The planner returned {quote(reply)}, {kind}. Return a string.")
        try:
            if isinstance(reply, Garbled):
                raise Rejection("It held a character that the model's tokenizer cannot write.")
            text = self._whole_part(reply, is_last) if isinstance(reply, CutOff) else reply
            question.plan = self.translator.read(text, question.about)
        except Rejection as rejection:
            self.rejected += 1
            self.last_failure = f"The reply {quote(reply)} was rejected. {rejection}"
            self._note(question, reply, str(rejection))
            question.prompt += f"\nYour reply was rejected. {rejection} Answer again."
            return False
        self._note(question, reply, "")
        return True

    def _whole_part(self, reply: CutOff, is_last: bool) -> str:
        """Once the retries have run out, the start of a plan is better than a fallback."""
        can_trim = is_last and hasattr(self.translator, "whole_part")
        if can_trim and (whole := self.translator.whole_part(reply)):
            return whole
        raise Rejection("It was cut off. Be brief, or raise max_tokens.")

    def _note(self, question: _Question, reply: str, rejection: str) -> None:
        if self.log is not None:
            is_team = isinstance(question.about, list)
            first = question.about[0] if is_team else question.about
            agent = None if is_team else first.agent
            self.log.append(Exchange(first.world, agent, question.prompt, reply, rejection))

    def _ask(self, questions: list[_Question], is_choice: bool) -> Sequence[object]:
        llm, prompts = self.llm, [q.prompt for q in questions]
        choices = [q.choices for q in questions if q.choices is not None]
        hits_before = getattr(llm, "cache_hits", 0)
        if is_choice and isinstance(llm, ChoiceLLM):
            replies = llm.choose(prompts, choices)
        else:
            replies = llm.batch(prompts) if isinstance(llm, BatchLLM) else [*map(llm, prompts)]
        if len(replies) != len(prompts):
            raise PlannerError(
                f"The planner gave {len(replies)} replies to {len(prompts)} prompts."
            )
        hits = getattr(llm, "cache_hits", 0) - hits_before
        self.cache_hits += hits
        self.calls += len(prompts) - hits
        return replies


def name_of(thing: object) -> str:
    return getattr(thing, "__qualname__", type(thing).__qualname__)
