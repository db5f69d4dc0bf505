"""A language model as a planner, with L2M2's verification and self-correction.

Each reply is read by a Translator. If the translator rejects it, the model is asked again with
the reason added to its prompt. L2M2 (Geng et al., 2025) is the method that this follows.

A *situation* is one agent that needs a subgoal. A *plan* is a subgoal or a list of subgoals. An
*exchange* is one prompt with its reply. A translator may give each situation a *key*, an integer
that is equal only for situations with equal prompts.

``implements(thing, Protocol)`` tells whether a model or a translator has an optional ability. A
reply may be of a subclass of ``str``: ``Stored`` if it came from the plan cache on disk, ``CutOff``
if it reached ``max_tokens``, or ``Garbled`` if the model wrote a token that has no text.
"""

import contextlib
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hierwrap.core.abilities import (
    CountsCacheHits,
    CountsTokens,
    HasFingerprint,
    HasKeys,
    HasSettingsDigest,
    HasTemperature,
    TrimsReplies,
    implements,
)
from hierwrap.core.errors import PlannerError, check_count, quote
from hierwrap.core.llm import (
    LLM,
    BatchLLM,
    ChoiceLLM,
    CutOff,
    ForgettingLLM,
    Garbled,
    RankingLLM,
    Stored,
)
from hierwrap.core.parts import Exchange, Rejection, Translator, TriedInVain
from hierwrap.core.scene import Situation, Situations
from hierwrap.core.subgoals import Plan
from hierwrap.core.translators import TeamTranslator, template_of

_MAX_REMEMBERED = 100_000  # above this many plans by key, all are forgotten
_RUNNERS_UP = 8  # the replies that are tried in place of a subgoal that has failed before

_Subject = Situation | list[Situation]
"""What one prompt is about: an agent, or a whole team."""


@dataclass
class _Request:
    """One subject's prompt, which grows with each rejection, and at last its plan."""

    subject: _Subject
    prompt: str
    choices: Sequence[str] | None
    """The acceptable replies, or ``None`` if the reply is free text."""
    plan: Plan = None
    was_stale: bool = False
    """Whether the last reply to this prompt was a rejected one from a cache on disk."""


class LLMPlanner:
    """Asks a language model, verifies its reply, and asks again with what was wrong.

    Args:
        llm: Any ``str -> str`` callable. ``hierwrap.core.llm`` lists what else it may offer.
        translator: Writes the prompts and reads the replies.
        retries: How many more times to ask after a rejected reply.
        team: Whether to ask once for each world, instead of once for each agent.

    Attributes:
        calls: How many prompts the model has answered.
        cache_hits: How many prompts a cache has answered.
        rejected: How many replies have failed verification.
        last_failure: Why a situation last went without a plan.

    >>> import gymnasium as gym, hierwrap
    >>> env = hierwrap.SubgoalWrapper(
    ...     gym.make("CartPole-v1"),
    ...     planner=lambda prompt: "left" if "rejected" in prompt else "up",
    ...     describe=lambda obs, info: "A pole stands on a cart.",
    ...     options=lambda obs, info: ["left", "right"],
    ... )
    >>> env.reset(seed=0)[0]["subgoal"], env.hierarchy.planner.rejected
    ('left', 1)
    """

    source = "llm"

    def __init__(
        self, llm: LLM, translator: Translator, *, retries: int = 2, team: bool = False
    ) -> None:
        check_count("retries", retries, least=0)
        self.llm = llm
        self.retries = retries
        # Its methods take a _Subject of the kind that ``team`` chooses, which no type can say.
        self.translator: Any = TeamTranslator(translator) if team else translator
        self.calls = 0
        self.cache_hits = 0
        self.rejected = 0
        self.last_failure = "No subgoal was available."
        self._transcript: list[Exchange] | None = None
        """The exchanges so far, during ``plan_and_transcribe``."""
        self._plans_by_key: dict[int, Plan] = {}

    @property
    def fingerprint(self) -> str:
        """Identifies the model's revision, its adapter and the prompt.

        A stored run resumes only under an equal fingerprint, so no release may change it.
        """
        llm = self.llm
        model = llm.fingerprint if implements(llm, HasFingerprint) else None
        prompt = template_of(self.translator) or name_of(self.translator)
        prompt_digest = hashlib.sha256(prompt.encode()).hexdigest()[:8]
        return f"{model or name_of(llm)}/{prompt_digest}"

    @property
    def settings_digest(self) -> str | None:
        """Identifies the decoding settings and the server, if the model tells them."""
        llm = self.llm
        return llm.settings_digest if implements(llm, HasSettingsDigest) else None

    @property
    def tokens(self) -> int | None:
        """The tokens that a server has counted, if the model is on one."""
        llm = self.llm
        return llm.tokens if implements(llm, CountsTokens) else None

    def plan(self, situations: Situations) -> list[Plan]:
        """Return a verified plan for each situation, or ``None`` where the retries ran out."""
        if isinstance(self.translator, TeamTranslator):
            return self._plan_teams(situations)
        if self._transcript is None and self._can_reuse_plans():
            return self._plan_distinct(situations)
        return self._plan_each(situations)

    def plan_and_transcribe(self, situations: Situations) -> tuple[list[Plan], list[Exchange]]:
        """Return the plans, and every exchange. Each situation gets a prompt, even a repeat."""
        exchanges: list[Exchange] = []
        self._transcript = exchanges
        try:
            return self.plan(situations), exchanges
        finally:
            self._transcript = None

    def _can_reuse_plans(self) -> bool:
        """Return whether equal keys are certain to lead to equal plans."""
        llm = self.llm
        is_greedy = implements(llm, HasTemperature) and llm.temperature == 0
        return is_greedy and implements(self.translator, HasKeys)

    def _plan_teams(self, situations: Situations) -> list[Plan]:
        """Return a plan for each situation, from one prompt for each world."""
        worlds = situations.worlds
        # For each world, the indices of its situations.
        teams = [np.flatnonzero(worlds == world) for world in np.unique(worlds)]
        answers = self._plan_each([list(situations[rows]) for rows in teams])
        plans: list[Plan] = [None] * len(situations)
        for rows, answer in zip(teams, answers, strict=True):
            if answer is not None:
                for row, plan in zip(rows, answer, strict=True):
                    plans[row] = plan
        return plans

    def _plan_distinct(self, situations: Situations) -> list[Plan]:
        """Return a plan for each situation, asking only about keys that have no plan yet."""
        remembered = self._plans_by_key
        if len(remembered) > _MAX_REMEMBERED:
            remembered.clear()
        keys = self.translator.keys(situations).tolist()
        row_of_key = dict(zip(keys, range(len(keys)), strict=True))
        new_keys = [key for key in row_of_key if key not in remembered]
        if new_keys:
            plans = self._plan_each(situations[[row_of_key[key] for key in new_keys]])
            for key, plan in zip(new_keys, plans, strict=True):
                if plan is not None:
                    remembered[key] = plan
        self.cache_hits += len(keys) - len(new_keys)
        return list(map(remembered.get, keys))

    def _plan_each(self, subjects: Sequence[_Subject]) -> list[Plan]:
        """Return a plan for each subject, asking until its reply is accepted or the retries end."""
        requests = [
            _Request(subject, self.translator.prompt(subject), self.translator.choices(subject))
            for subject in subjects
        ]
        # A subject with an empty list of choices is not asked about, and gets no plan.
        pending = [
            request for request in requests if request.choices is None or len(request.choices) > 0
        ]
        for attempt in range(self.retries + 1):
            if not pending:
                break
            pending = self._attempt(pending, is_last=attempt == self.retries)
        return [request.plan for request in requests]

    def _attempt(self, requests: list[_Request], is_last: bool) -> list[_Request]:
        """Ask each request once, and return the requests whose replies were rejected.

        ``is_last`` says that no retry will follow.
        """
        llm = self.llm
        is_choice = implements(llm, ChoiceLLM) and all(
            request.choices is not None for request in requests
        )
        rejected = []
        stale = []
        for request, reply in zip(requests, self._call_model(requests, is_choice), strict=True):
            prompt = request.prompt  # as it was asked, before ``_verify`` adds a rejection
            if self._verify(request, reply, is_last):
                continue
            if implements(llm, ForgettingLLM):
                options = request.choices if is_choice else None
                # Drop the rejected reply from the model's caches, so that it is not given again.
                llm.forget(prompt, () if options is None else options)
                if isinstance(reply, Stored) and not request.was_stale:
                    # The model has not been asked yet, so this does not use up a retry.
                    request.prompt = prompt
                    request.was_stale = True
                    stale.append(request)
                    continue
            request.was_stale = False
            rejected.append(request)
        if stale:
            rejected += self._attempt(stale, is_last)
        return rejected

    def _call_model(self, requests: list[_Request], is_choice: bool) -> Sequence[object]:
        """Return the model's reply to each request, and count the calls and the cache hits.

        With ``is_choice``, the model picks one of each request's choices instead of writing.
        """
        llm = self.llm
        prompts = [request.prompt for request in requests]
        hits_before = _cache_hits_of(llm)
        if is_choice and implements(llm, ChoiceLLM):
            choices = [request.choices for request in requests if request.choices is not None]
            replies = llm.choose(prompts, choices)
        elif implements(llm, BatchLLM):
            replies = llm.batch(prompts)
        else:
            replies = [llm(prompt) for prompt in prompts]
        if len(replies) != len(prompts):
            raise PlannerError(
                f"The planner gave {len(replies)} replies to {len(prompts)} prompts."
            )
        hits = _cache_hits_of(llm) - hits_before
        self.cache_hits += hits
        self.calls += len(prompts) - hits
        return replies

    def _verify(self, request: _Request, reply: object, is_last: bool) -> bool:
        """Store a reply's plan, or add its fault to the prompt. Return whether it was valid."""
        if not isinstance(reply, str):
            kind = f"of type {type(reply).__name__}"
            raise PlannerError(f"The planner returned {quote(reply)}, {kind}. Return a string.")
        try:
            request.plan = self.translator.read(self._usable_text(reply, is_last), request.subject)
        except Rejection as rejection:
            self.rejected += 1
            self.last_failure = f"The reply {quote(reply)} was rejected. {rejection}"
            self._transcribe(request, reply, str(rejection))
            if isinstance(rejection, TriedInVain) and self._take_runner_up(request):
                return True
            request.prompt += f"\nYour reply was rejected. {rejection} Answer again."
            return False
        self._transcribe(request, reply, rejection="")
        return True

    def _take_runner_up(self, request: _Request) -> bool:
        """Store the plan of the model's likeliest acceptable reply. Return whether there is one.

        A small fine-tuned model cannot follow a rejection in its prompt, and would repeat itself.
        """
        llm = self.llm
        if not implements(llm, RankingLLM):
            return False
        self.calls += 1
        for reply in llm.likeliest_replies(request.prompt, _RUNNERS_UP):
            with contextlib.suppress(Rejection):
                request.plan = self.translator.read(reply, request.subject)
                self._transcribe(request, reply, rejection="")
                return True
        return False

    def _usable_text(self, reply: str, is_last: bool) -> str:
        """Return the part of a reply that the translator should read, or raise ``Rejection``."""
        if isinstance(reply, Garbled):
            raise Rejection("It held a character that the model's tokenizer cannot write.")
        if not isinstance(reply, CutOff):
            return reply
        # Once the retries have run out, the start of a plan is better than the fallback.
        if is_last and implements(self.translator, TrimsReplies):
            start = self.translator.whole_part(reply)  # without the unfinished last subgoal
            if start:
                return start
        raise Rejection("It was cut off. Be brief, or raise max_tokens.")

    def _transcribe(self, request: _Request, reply: str, rejection: str) -> None:
        """Record an exchange, if a transcript is kept. An accepted reply has an empty rejection."""
        if self._transcript is None:
            return
        subject = request.subject
        if isinstance(subject, list):
            exchange = Exchange(subject[0].world, None, request.prompt, reply, rejection)
        else:
            exchange = Exchange(subject.world, subject.agent, request.prompt, reply, rejection)
        self._transcript.append(exchange)


def name_of(thing: object) -> str:
    """Return a function's or a class's qualified name. For any other object, name its class.

    >>> name_of(str.upper), name_of("text")
    ('str.upper', 'str')
    """
    return getattr(thing, "__qualname__", type(thing).__qualname__)


def _cache_hits_of(llm: LLM) -> int:
    return llm.cache_hits if implements(llm, CountsCacheHits) else 0
