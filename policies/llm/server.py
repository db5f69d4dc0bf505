"""A language model behind OpenAI's protocol: vLLM, llama.cpp, Ollama or a hosted service.

A question that the caches lack goes down this chain:

1. `_query_model` spreads the questions over threads, and turns a failure into a `PlannerError`.
2. `_request` writes one request, and leaves out the default fields that the server refuses.
3. `_complete` checks the response with the `responses` module, and retries with back-off.
4. `_send` makes the HTTP call, and counts its tokens against the budget.

A question is a prompt and the options to choose from. Without options, the model writes freely.
The default fields are the temperature, the limit on the reply's length, and the JSON schema that
restricts a reply to the options.
"""

import base64
import functools
import json
import os
import re
import threading
import time
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import parse_qsl, unquote, urlsplit

from hierwrap.core.errors import InputError, PlannerError, check_count, check_number, require
from hierwrap.core.llm import Conversation, CutOff
from hierwrap.core.parts import Rejection
from hierwrap.core.replies.answers import without_reasoning
from hierwrap.core.secrets import is_secret_option, redact, refuse_secrets
from hierwrap.policies.llm.caching import CacheKey, CachingLLM, digest
from hierwrap.policies.llm.disk_cache import is_whole
from hierwrap.policies.llm.questions import (
    Messages,
    Question,
    as_messages,
    as_texts,
    as_turns,
    rotations,
)
from hierwrap.policies.llm.responses import Completion, ServerFault, TruncationCheck

if TYPE_CHECKING:
    from openai import OpenAI

Fields: TypeAlias = dict[str, Any]
"""Fields of a request's JSON body, besides its model and its messages."""

_TOKENS_SPENT: Counter[str] = Counter()
"""The tokens of this process, by model, so that a run's several environments share one budget."""
_COUNTERS_LOCK = threading.Lock()

_RESERVED_FIELDS = {"model", "messages", "stream", "temperature", "max_tokens"}
_MAX_COMPLETION_TOKENS = "max_completion_tokens"
_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 8.0
_BLANKS_IN_A_ROW = 6
"""A working model is sometimes blank, and a planner then asks again. More blanks mean a fault."""

_URL_WITHOUT_CREDENTIALS = re.compile(r"https?://[^@?#\s]+")
_SAYS_UNSUPPORTED = re.compile(
    r"unsupported|not support|unknown|unrecogni[sz]ed|not (permitted|allowed)|deprecated|only 1",
    re.I,
)
_MENTIONS_SCHEMA = re.compile(r"response.format|schema|grammar|guided|structured.output", re.I)


class ServerLLM(CachingLLM):
    """A served model. Its key comes from ``OPENAI_API_KEY`` alone, and is never stored.

    Args:
        model: The model's name on the server.
        base_url: The server, such as ``http://localhost:8080/v1``, or else ``OPENAI_BASE_URL``.
        system: A system prompt.
        turns: Messages that precede every prompt, such as worked examples.
        temperature: Replies are cached at 0, and ``None`` leaves the field out of the request.
            A model that refuses 0 is treated as if ``None`` had been given.
        max_tokens, stop, seed, reasoning_effort: Fields of the request. ``None`` leaves one out.
        extra_body: Any other fields of the request.
        votes: How often a choice is asked, each time with its options in another order. The
            commonest reply wins, which cancels the model's preference for a place in the list.
        concurrency: The most requests at once.
        timeout: The seconds that one request may take.
        retries: How often a time-out, a 429, a 5xx or a response without an answer is tried
            again, with back-off. After that, the server's message is raised as a ``PlannerError``.
        budget: Once this process has spent so many tokens on the model, no request starts.
        cache: The path of an SQLite file that keeps replies between runs. The default is the
            environment variable ``HIERWRAP_PLAN_CACHE``.

    >>> ServerLLM("llama3.1:8b", budget=5000).fingerprint
    'openai:llama3.1:8b'
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        system: str | None = None,
        turns: Conversation = (),
        temperature: float | None = 0.0,
        max_tokens: int | None = 150,
        stop: str | Sequence[str] | None = None,
        seed: int | None = None,
        reasoning_effort: str | None = None,
        extra_body: Mapping[str, Any] | None = None,
        votes: int = 1,
        concurrency: int = 8,
        timeout: float = 60.0,
        retries: int = 5,
        budget: int | None = None,
        cache: str | os.PathLike[str] | None = None,
    ) -> None:
        require("openai", "openai")
        super().__init__(temperature, max_tokens, votes, cache)
        check_count("concurrency", concurrency)
        check_count("retries", retries, least=0)
        check_count("budget", budget or 0, least=0)
        check_number("timeout", timeout)
        if base_url is not None and not _URL_WITHOUT_CREDENTIALS.fullmatch(base_url):
            raise InputError(
                "base_url must be like http://localhost:8080/v1. A run stores it, so put an "
                "address with a password or a query into OPENAI_BASE_URL."
            )
        refuse_secrets({"model": model, "base_url": base_url, "extra_body": extra_body})
        self.model = model
        self.base_url = base_url
        self.budget = budget
        self.concurrency = concurrency
        self.timeout = timeout
        self.retries = retries
        # self.temperature becomes None if the server refuses it. settings_digest must not change.
        self._requested_temperature = temperature
        self._opening_turns = as_turns(turns)
        if system:
            self._opening_turns = (("system", system), *self._opening_turns)
        self._user_fields = _user_fields(stop, seed, reasoning_effort, extra_body or {})
        self._refused_fields: set[str] = set()
        self._truncation = TruncationCheck(model)
        self._blanks_allowed = 0  # No blank reply passes before the server's first real answer.

    def forget(self, prompt: str, options: Sequence[str] = ()) -> None:
        """Drop a rejected reply from memory and disk, so that the server is asked again."""
        question = (prompt, tuple(options))
        if len(options) > 0:
            # Each vote is cached as its own question, with the options in another order.
            self._forget(rotations(question, self.votes))
        else:
            self._forget([question])

    @property
    def tokens(self) -> int:
        """The tokens that the server has billed."""
        return self.tokens_used

    @property
    def settings_digest(self) -> str:
        """A digest of every setting that can change a reply, in ``fingerprint`` or not."""
        return digest(self._cache_key, self.votes, self._requested_temperature)

    @property
    def _model_id(self) -> str:
        """Names the model in ``fingerprint``, which must be unchanged for a run to resume."""
        settings = (self.base_url, self._opening_turns, self._user_fields)
        if any(settings):
            return f"openai:{self.model}+{digest(*settings)}"
        return f"openai:{self.model}"

    @property
    def _cache_key(self) -> CacheKey:
        """Everything that decides a reply at temperature 0, besides the question."""
        return self._url, self._model_id, self.max_tokens

    @property
    def _url(self) -> str:
        """The server's address, which is empty for OpenAI's service."""
        return self.base_url or os.environ.get("OPENAI_BASE_URL", "")

    def _should_store(self, reply: str) -> bool:
        """Return whether a reply is greedy, complete and not blank, and so may be cached."""
        # The temperature is checked again, as the server may have refused 0 in this very request.
        return self.temperature == 0 and is_whole(reply) and _has_answer(reply)

    def _answer(self, questions: list[Question]) -> list[str]:
        """Ask in rounds and cache each round, so that a failure loses few billed replies."""
        round_size = 4 * self.concurrency
        replies: list[str] = []
        for start in range(0, len(questions), round_size):
            replies += super()._answer(questions[start : start + round_size])
        if any(isinstance(reply, CutOff) for reply in replies):
            advice = "Raise max_tokens: a reasoning model's thinking counts towards it."
            warnings.warn(f"A reply of {self.model} was cut off. {advice}", stacklevel=1)
        return replies

    def _query_model(self, questions: list[Question]) -> list[str]:
        """Return the server's reply to each question, asking up to ``concurrency`` at once."""
        import openai

        key = os.environ.get("OPENAI_API_KEY")
        if not self._url and not key:
            raise InputError("openai: needs a server. Set OPENAI_BASE_URL, OPENAI_API_KEY or both.")
        client = _client(self._url, key, self.timeout, self.retries, os.getpid())
        try:
            with ThreadPoolExecutor(self.concurrency) as threads:
                return list(threads.map(functools.partial(self._request, client), questions))
        except (openai.APIError, ServerFault) as error:
            cause = _without_credentials(str(error), key, self._url)
        # Raised outside the handler, or the traceback would show the first error's credentials.
        raise PlannerError(
            f"The server gave no reply for {self.model}: {cause[:300]} "
            "Check the model's name and options, the base URL and OPENAI_API_KEY."
        )

    def _request(self, client: "OpenAI", question: Question) -> str:
        """Return the reply, asking again without any default field that the server refuses."""
        import openai

        prompt, options = question
        messages = as_messages(self._opening_turns) + as_messages(prompt)
        if options:
            messages[-1]["content"] += f"\nReply with one of: {'; '.join(options)}."
        omitted = set(self._refused_fields)
        while True:
            fields = self._fields(options, omitted)
            try:
                reply = self._complete(client, messages, fields)
                return _chosen_option(reply) if options else reply
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                refused = _refused_field(str(error), fields)
                if refused is not None:
                    self._stop_sending(refused)
                # Where the error names no field, the schema is the suspect, for this request only.
                omitted.add(refused or "response_format")
                would_repeat_request = self._fields(options, omitted) == fields
                if would_repeat_request:
                    raise

    def _stop_sending(self, field: str) -> None:
        """Leave a default field out of all later requests."""
        self._refused_fields.add(field)
        if field == "temperature":
            # A cached sample would pass for the greedy reply, in this run and in other seeds' runs.
            self.temperature = None
            warnings.warn(
                f"{self.model} takes no temperature, so it samples, and its replies are not "
                "cached. Set temperature=none to say so, and a budget to limit the cost.",
                stacklevel=1,
            )

    def _fields(self, options: tuple[str, ...], omitted: set[str]) -> Fields:
        """Return a request's fields: our defaults that are not omitted, and then the user's."""
        # OpenAI's service has renamed max_tokens to max_completion_tokens. Most other servers know
        # only the old name, so they get the new one only if they refuse the old or the user set it.
        takes_new_name = (
            not self._url or "max_tokens" in omitted or _MAX_COMPLETION_TOKENS in self._user_fields
        )
        limit_name = _MAX_COMPLETION_TOKENS if takes_new_name else "max_tokens"
        defaults = {
            "temperature": self.temperature,
            limit_name: self.max_tokens,
            "response_format": _choice_schema(options) if options else None,
        }
        wanted = {name: value for name, value in defaults.items() if name not in omitted}
        return _without_none(wanted) | self._user_fields

    def _complete(self, client: "OpenAI", messages: Messages, fields: Fields) -> str:
        """Return the reply, after checking that the server did not truncate the prompt.

        This method retries a response that holds no answer. The client retries bad HTTP statuses.
        """
        max_tokens = fields.get("max_tokens") or fields.get(_MAX_COMPLETION_TOKENS)
        count_tokens = functools.partial(self._count_prompt_tokens, client, fields)
        failures = 0
        while True:
            try:
                completion = self._send(client, messages, fields)
                reply = completion.reply(max_tokens)
                self._truncation.check(messages, completion.prompt_tokens, count_tokens)
                self._check_not_blank(reply)
                return reply
            except ServerFault:
                if failures == self.retries:
                    raise
            time.sleep(min(_FIRST_WAIT_SECONDS * 2**failures, _LONGEST_WAIT_SECONDS))
            failures += 1

    def _send(self, client: "OpenAI", messages: list[Any], fields: Fields) -> Completion:
        """Make one request, and count its tokens against the budget."""
        if self.budget is not None and _TOKENS_SPENT[self.model] >= self.budget:
            raise PlannerError(
                f"The budget of {self.budget:,} tokens for {self.model} is spent. "
                "A run keeps its last checkpoint: --resume goes on, with the same budget anew."
            )
        response = client.chat.completions.with_raw_response.create(
            model=self.model, messages=messages, extra_body=fields
        )
        completion = Completion.parse(response.http_response.text)
        tokens = completion.total_tokens or _estimated_tokens(messages, completion)
        with _COUNTERS_LOCK:
            self.tokens_used += tokens
            _TOKENS_SPENT[self.model] += tokens
        return completion

    def _count_prompt_tokens(
        self, client: "OpenAI", fields: Fields, messages: Messages
    ) -> int | None:
        """Return how many tokens of the messages the server reads, or ``None`` if it refuses."""
        import openai

        one_token_reply = dict(fields)
        for name in ("max_tokens", _MAX_COMPLETION_TOKENS):
            if name in fields:
                one_token_reply[name] = 1
        try:
            completion = self._send(client, messages, one_token_reply)
        except (openai.BadRequestError, openai.UnprocessableEntityError):
            return None
        if not completion.prompt_tokens:
            completion.reply()  # raises if the count is missing because the request failed
        return completion.prompt_tokens

    def _check_not_blank(self, reply: str) -> None:
        """Let an occasional blank reply through, but only from a server that has been answering."""
        with _COUNTERS_LOCK:
            if _has_answer(reply):
                self._blanks_allowed = _BLANKS_IN_A_ROW
                return
            if self._blanks_allowed > 0:
                self._blanks_allowed -= 1
                return
        if isinstance(reply, CutOff):
            raise ServerFault(
                "Its replies are cut off before the answer. Raise max_tokens: a reasoning "
                "model's thinking counts towards it."
            )
        raise ServerFault("Its replies are empty, or hold only reasoning.")


@functools.lru_cache(maxsize=8)
def _client(url: str, key: str | None, timeout: float, retries: int, process_id: int) -> "OpenAI":
    """Return a cached client.

    ``process_id`` is only part of the cache's key. Connections do not survive a fork, so each
    process needs a client of its own.
    """
    import openai

    return openai.OpenAI(
        base_url=url or None, api_key=key or "none", timeout=timeout, max_retries=retries
    )


def _user_fields(
    stop: str | Sequence[str] | None,
    seed: int | None,
    reasoning_effort: str | None,
    extra_body: Mapping[str, Any],
) -> Fields:
    """Check and return the fields that the user set. These are sent even if a server objects."""
    if isinstance(stop, str):
        stop = [stop]
    stop_words = as_texts(stop or (), "stop words")
    for name in extra_body:
        if is_secret_option(name):
            raise InputError(f"A run would store {name}. Put the key into OPENAI_API_KEY.")
        if name in _RESERVED_FIELDS:
            raise InputError(f"{name} cannot be an extra field, as hierwrap sets it. Remove it.")
    fields = {"stop": stop_words or None, "seed": seed, "reasoning_effort": reasoning_effort}
    return _without_none({**fields, **extra_body})


def _without_none(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}


def _refused_field(error: str, fields: Fields) -> str | None:
    """Return the name of the default field that a server's error refuses, if there is one."""
    if _SAYS_UNSUPPORTED.search(error):
        if "max_tokens" in error and "max_tokens" in fields:
            return "max_tokens"
        # Only the default of 0 may be dropped. The user chose any other temperature.
        if "temperature" in error and fields.get("temperature") == 0:
            return "temperature"
    if "response_format" in fields and _MENTIONS_SCHEMA.search(error):
        return "response_format"
    return None


def _choice_schema(options: tuple[str, ...]) -> Fields:
    """Return a ``response_format`` that allows only the replies ``{"subgoal": OPTION}``."""
    schema = {
        "type": "object",
        "properties": {"subgoal": {"type": "string", "enum": list(options)}},
        "required": ["subgoal"],
        "additionalProperties": False,
    }
    return {
        "type": "json_schema",
        "json_schema": {"name": "plan", "strict": True, "schema": schema},
    }


def _chosen_option(reply: str) -> str:
    """Return the option in a reply that follows `_choice_schema`, and any other reply as it is."""
    if isinstance(reply, CutOff):
        return reply
    try:
        # As pairs, because a dict would hide that a reply names two subgoals.
        pairs = json.loads(reply, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return reply
    match pairs:
        case (("subgoal", str(option)),):
            return option
    return reply


def _has_answer(reply: str) -> bool:
    """Return whether a reply holds any text besides the model's reasoning."""
    try:
        return bool(without_reasoning(reply).strip())
    except Rejection:
        return False


def _estimated_tokens(messages: Messages, completion: Completion) -> int:
    """Estimate one token for every four characters, for a server that does not count tokens."""
    try:
        reply = completion.reply()
    except ServerFault:
        return 0
    prompt_characters = sum(len(message["content"]) for message in messages)
    return (prompt_characters + len(reply)) // 4


def _without_credentials(message: str, key: str | None, url: str) -> str:
    """Redact a server's error, which may quote a wrong key, a password or the whole address."""
    address = urlsplit(url)
    secrets = [key]
    for name, value in parse_qsl(address.query):
        if is_secret_option(name):
            secrets.append(value)
    if address.username or address.password:
        username = unquote(address.username or "")
        password = unquote(address.password or "")
        basic_auth = base64.b64encode(f"{username}:{password}".encode()).decode()
        secrets += [basic_auth, password or address.username]
    for secret in secrets:
        if secret:
            message = message.replace(secret, "[key]")
    return redact(message)
