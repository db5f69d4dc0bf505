"""A language model behind OpenAI's protocol: vLLM, llama.cpp, Ollama or a hosted service."""

import base64
import contextlib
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
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from hierwrap.core.errors import InputError, PlannerError, check_count, check_number, require
from hierwrap.core.llm import Conversation, CutOff
from hierwrap.core.parts import Rejection
from hierwrap.core.replies.answers import without_reasoning
from hierwrap.core.secrets import is_secret_option, redact, refuse_secrets
from hierwrap.policies.llm.caching import CachingLLM, digest
from hierwrap.policies.llm.completions import Completion, ServerFault
from hierwrap.policies.llm.questions import Question, as_messages, as_texts, as_turns, rotations
from hierwrap.policies.llm.truncation import Messages, TruncationCheck

if TYPE_CHECKING:
    from openai import OpenAI

_SPENT: Counter[str] = Counter()
"""The tokens of this process, by model: a run's several environments share one budget."""
_COUNTING = threading.Lock()

_PLAIN_URL = re.compile(r"https?://[^@?#\s]+")
_NEW_LIMIT = "max_completion_tokens"
_RESERVED = {"model", "messages", "stream", "temperature", "max_tokens"}
_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 8.0
_BLANKS_IN_A_ROW = 6
"""A working model is blank now and then, and a planner then asks again. More mean a fault."""
_UNSUPPORTED = re.compile(
    r"unsupported|not support|unknown|unrecogni[sz]ed|not (permitted|allowed)|deprecated|only 1",
    re.I,
)
_SCHEMA = re.compile(r"response.format|schema|grammar|guided|structured.output", re.I)


class ServerLLM(CachingLLM):
    """A served model. Its key comes from ``OPENAI_API_KEY`` alone, and is never stored.

    Args:
        base_url: The server, such as ``http://localhost:8080/v1``, or else ``OPENAI_BASE_URL``.
        system: A system prompt.
        turns: Messages that precede every prompt, such as worked examples.
        temperature, max_tokens, stop, seed, reasoning_effort: Fields of the request. ``None``
            leaves one out.
        extra_body: Any other fields of the request.
        votes: In how many orders of its options a choice is asked.
        concurrency: The most requests at once.
        timeout: The seconds that one request may take.
        retries: How often a time-out, a 429, a 5xx or a response without an answer is tried
            again, with back-off. After that, the server's message is raised as a ``PlannerError``.
        budget: Once this process has spent so many tokens on the model, no request starts.
        cache: A plan cache on disk. The default is the one that ``HIERWRAP_PLAN_CACHE`` names.

    >>> ServerLLM("llama3.1:8b", budget=5000).fingerprint
    'openai:llama3.1:8b'
    """

    _is_deterministic = False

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
        if base_url is not None and not _PLAIN_URL.fullmatch(base_url):
            raise InputError(
                "base_url must be like http://localhost:8080/v1. A run stores it, so put an "
                "address with a password or a query into OPENAI_BASE_URL."
            )
        refuse_secrets({"model": model, "base_url": base_url, "extra_body": extra_body})
        self.model, self.base_url, self.budget = model, base_url, budget
        self.concurrency, self.timeout, self.retries = concurrency, timeout, retries
        self._turns = ((("system", system),) if system else ()) + as_turns(turns)
        stop = as_texts([stop] if isinstance(stop, str) else stop or (), "stop words") or None
        fields = {"stop": stop, "seed": seed, "reasoning_effort": reasoning_effort}
        self._fields = _present(fields | _checked_fields(extra_body or {}))
        self._refused: set[str] = set()
        self._truncation = TruncationCheck(model)
        self._blanks_allowed = 0

    def forget(self, prompt: str, options: Sequence[str] = ()) -> None:
        """Drop a rejected reply from memory and disk, so that the server is asked again."""
        question = (prompt, tuple(options))
        self._forget(rotations(question, self.votes) if len(options) else [question])

    @property
    def tokens(self) -> int:
        """The tokens that the server has billed."""
        return self.tokens_used

    @property
    def settings_digest(self) -> str:
        return digest(self._cache_key, self.votes, self.temperature)

    @property
    def _model_id(self) -> str:
        settings = self.base_url, self._turns, self._fields
        return f"openai:{self.model}" + f"+{digest(*settings)}" * any(settings)

    @property
    def _cache_key(self) -> tuple[str | int | None, ...]:
        return self._url, self._model_id, self.max_tokens

    @property
    def _url(self) -> str:
        return self.base_url or os.environ.get("OPENAI_BASE_URL", "")

    def _answer(self, questions: list[Question]) -> list[str]:
        """Ask in rounds, so that a failure loses few replies that were paid for."""
        size, replies = 4 * self.concurrency, list[str]()
        for start in range(0, len(questions), size):
            replies += super()._answer(questions[start : start + size])
        if any(isinstance(reply, CutOff) for reply in replies):
            advice = "Raise max_tokens: a reasoning model's thinking counts towards it."
            warnings.warn(f"A reply of {self.model} was cut off. {advice}", stacklevel=1)
        return replies

    def _ask(self, questions: list[Question]) -> list[str]:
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
        # Raised out here, because a traceback would show the first error with its credentials.
        raise PlannerError(
            f"The server gave no reply for {self.model}: {cause[:300]} "
            "Check the model's name and options, the base URL and OPENAI_API_KEY."
        )

    def _request(self, client: "OpenAI", question: Question) -> str:
        """Return the reply, asking again without any default field that the server refuses."""
        import openai

        prompt, options = question
        messages, omitted = as_messages(self._turns) + as_messages(prompt), set(self._refused)
        if options:
            messages[-1]["content"] += f"\nReply with one of: {'; '.join(options)}."
        while True:
            body = self._body(options, omitted)
            try:
                reply = self._complete(client, messages, body)
                return _chosen(reply) if options else reply
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if field := _refused_field(str(error), body):
                    self._refused.add(field)
                    omitted.add(field)
                elif "response_format" in body and "response_format" not in self._fields:
                    omitted.add("response_format")  # this once, as the cause is unknown
                else:
                    raise
                if self._body(options, omitted) == body:
                    raise
                if field == "temperature":
                    warnings.warn(
                        f"{self.model} takes no temperature, so it samples.", stacklevel=1
                    )

    def _body(self, options: tuple[str, ...], omitted: set[str]) -> dict[str, Any]:
        # OpenAI's own service has renamed this field, and other servers know only the old name.
        renamed = not self._url or "max_tokens" in omitted or _NEW_LIMIT in self._fields
        defaults = {
            "temperature": self.temperature,
            _NEW_LIMIT if renamed else "max_tokens": self.max_tokens,
            "response_format": _one_of(options) if options else None,
        }
        return _present({k: v for k, v in defaults.items() if k not in omitted}) | self._fields

    def _complete(self, client: "OpenAI", messages: Messages, body: Mapping[str, Any]) -> str:
        """Return a reply to the whole prompt. The client itself retries bad statuses."""
        limit = body.get("max_tokens") or body.get(_NEW_LIMIT)
        failures = 0
        while True:
            try:
                completion = self._send(client, messages, body)
                reply = completion.reply(limit)
                count = functools.partial(self._count_prompt, client, body)
                self._truncation.check(messages, completion.prompt_tokens, count)
                self._check_not_blank(reply)
                return reply
            except ServerFault:
                if failures == self.retries:
                    raise
            time.sleep(min(_FIRST_WAIT_SECONDS * 2**failures, _LONGEST_WAIT_SECONDS))
            failures += 1

    def _send(self, client: "OpenAI", messages: list[Any], body: Mapping[str, Any]) -> Completion:
        """Make one request, and charge it to the budget."""
        if self.budget is not None and _SPENT[self.model] >= self.budget:
            raise PlannerError(
                f"The budget of {self.budget:,} tokens for {self.model} is spent. "
                "A run keeps its last checkpoint: --resume goes on, with the same budget anew."
            )
        response = client.chat.completions.with_raw_response.create(
            model=self.model, messages=messages, extra_body=body
        )
        completion = Completion.parse(response.http_response.text)
        used = completion.total_tokens or _estimated_tokens(messages, completion)
        with _COUNTING:
            self.tokens_used += used
            _SPENT[self.model] += used
        return completion

    def _count_prompt(
        self, client: "OpenAI", body: Mapping[str, Any], messages: Messages
    ) -> int | None:
        """Return how many tokens of the messages the server reads, or ``None`` if it refuses."""
        import openai

        one_token = {name: 1 for name in ("max_tokens", _NEW_LIMIT) if name in body}
        try:
            completion = self._send(client, messages, {**body, **one_token})
        except (openai.BadRequestError, openai.UnprocessableEntityError):
            return None
        if not completion.prompt_tokens:
            completion.reply()  # raises if the count is missing because the request failed
        return completion.prompt_tokens

    def _check_not_blank(self, reply: str) -> None:
        """Let an occasional blank reply through, but only from a server that has been answering."""
        with _COUNTING:
            if _has_answer(reply):
                self._blanks_allowed = _BLANKS_IN_A_ROW
                return
            if self._blanks_allowed:
                self._blanks_allowed -= 1
                return
        if isinstance(reply, CutOff):
            raise ServerFault(
                "Its replies are cut off before the answer. Raise max_tokens: a reasoning "
                "model's thinking counts towards it."
            )
        raise ServerFault("Its replies are empty, or hold only reasoning.")


@functools.lru_cache(maxsize=8)
def _client(url: str, key: str | None, timeout: float, retries: int, process: int) -> "OpenAI":
    """Return a client for this process alone, as connections do not survive a fork."""
    import openai

    return openai.OpenAI(
        base_url=url or None, api_key=key or "none", timeout=timeout, max_retries=retries
    )


def _present(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _checked_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    for name in fields:
        if is_secret_option(name):
            raise InputError(f"A run would store {name}. Put the key into OPENAI_API_KEY.")
        if name in _RESERVED:
            raise InputError(f"{name} cannot be an extra field, as hierwrap sets it. Remove it.")
    return dict(fields)


def _refused_field(error: str, body: Mapping[str, Any]) -> str | None:
    """Return the default field that an error refuses. A temperature above 0 is the user's own."""
    if _UNSUPPORTED.search(error):
        if "max_tokens" in error and "max_tokens" in body:
            return "max_tokens"
        if "temperature" in error and body.get("temperature") == 0:
            return "temperature"
    return "response_format" if "response_format" in body and _SCHEMA.search(error) else None


def _one_of(options: tuple[str, ...]) -> dict[str, Any]:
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


def _has_answer(reply: str) -> bool:
    try:
        return bool(without_reasoning(reply).strip())
    except Rejection:
        return False


def _estimated_tokens(messages: Messages, completion: Completion) -> int:
    """A server that does not count is charged a token for every four characters of an exchange."""
    try:
        reply = completion.reply()
    except ServerFault:
        return 0
    return (len(reply) + sum(len(message["content"]) for message in messages)) // 4


def _without_credentials(message: str, key: str | None, url: str) -> str:
    """Some servers quote a wrong key, a password or the whole address in their error."""
    address = urlsplit(url)
    known = [key, *(value for name, value in parse_qsl(address.query) if is_secret_option(name))]
    if address.username or address.password:
        password = unquote(address.password or "")
        login = f"{unquote(address.username or '')}:{password}"
        known += [base64.b64encode(login.encode()).decode(), password or address.username]
    for secret in filter(None, known):
        message = message.replace(secret, "[key]")
    return redact(message)


def _chosen(reply: str) -> str:
    """Return the option in a reply that follows the schema, and any other reply as it is."""
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(reply, object_pairs_hook=tuple):
            case (("subgoal", str(option)),) if not isinstance(reply, CutOff):
                return option
    return reply
