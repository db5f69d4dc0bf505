"""A language model behind OpenAI's protocol: vLLM, llama.cpp, Ollama or a hosted service."""

import functools
import json
import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hierwrap.core.errors import (
    InputError,
    PlannerError,
    check_count,
    check_number,
    require,
)
from hierwrap.policies.llm.caching import CachingLLM
from hierwrap.policies.llm.disk_cache import Question

_SPENT: Counter[str] = Counter()
"""The tokens of this process, by model: a run's several environments share one budget."""
_COUNTING = threading.Lock()


class ServerLLM(CachingLLM):
    """Finds its server and key in ``OPENAI_BASE_URL`` and ``OPENAI_API_KEY``, and stores neither.

    Args:
        concurrency: The most requests at once.
        timeout: The seconds that one request may take.
        retries: How often a time-out, a 429 or a 5xx is tried again, with back-off.
        budget: Once this process has spent so many tokens on the model, no request starts.
        cache: A plan cache on disk. The default is the one that ``HIERWRAP_PLAN_CACHE`` names.

    >>> ServerLLM("llama3.1:8b", budget=5000).fingerprint
    'openai:llama3.1:8b'
    """

    _caches_empty_replies = False

    def __init__(
        self,
        model: str,
        *,
        temperature: float = 0.0,
        max_tokens: int = 150,
        concurrency: int = 8,
        timeout: float = 60.0,
        retries: int = 5,
        budget: int | None = None,
        cache: str | os.PathLike[str] | None = None,
    ) -> None:
        require("openai", "openai")
        super().__init__(temperature, max_tokens, cache)
        check_count("concurrency", concurrency)
        check_count("retries", retries, least=0)
        check_count("budget", budget or 0, least=0)
        check_number("timeout", timeout)
        self.model, self.fingerprint = model, f"openai:{model}"
        self.concurrency, self.timeout, self.retries = concurrency, timeout, retries
        self.budget, self.tokens, self._constrains = budget, 0, True

    @property
    def _identity(self) -> tuple[str | int, ...]:
        return os.environ.get("OPENAI_BASE_URL", ""), self.fingerprint, self.max_tokens

    def _answer(self, questions: list[Question]) -> list[str]:
        """Ask in rounds, so that a failure loses few replies that were paid for."""
        size, replies = 4 * self.concurrency, list[str]()
        for start in range(0, len(questions), size):
            replies += super()._answer(questions[start : start + size])
        return replies

    def _ask(self, questions: list[Question]) -> list[str]:
        import openai

        url, key = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
        if not url and not key:
            raise InputError("openai: needs a server. Set OPENAI_BASE_URL, OPENAI_API_KEY or both.")
        client = _client(url, key, self.timeout, self.retries, os.getpid())
        try:
            with ThreadPoolExecutor(self.concurrency) as threads:
                return list(threads.map(functools.partial(self._request, client), questions))
        except openai.APIError as error:
            # Some servers quote a wrong key in their error.
            cause = str(error).replace(key, "[key]") if key else str(error)
        raise PlannerError(
            f"The server gave no reply for {self.model}: {cause[:300]} "
            "Check the model's name, OPENAI_BASE_URL and OPENAI_API_KEY."
        )

    def _request(self, client: Any, question: Question) -> str:
        import openai

        prompt, options = question
        if not options:
            return self._complete(client, prompt)
        prompt += f"\nReply with one of: {'; '.join(options)}."
        if self._constrains:
            try:
                return _unwrap(self._complete(client, prompt, response_format=_one_of(options)))
            except (openai.BadRequestError, openai.UnprocessableEntityError):
                self._constrains = False  # the reply is verified in any case
        return self._complete(client, prompt)

    def _complete(self, client: Any, prompt: str, **extra: Any) -> str:
        if self.budget is not None and _SPENT[self.model] >= self.budget:
            raise PlannerError(
                f"The budget of {self.budget:,} tokens for {self.model} is spent. "
                "A run keeps its last checkpoint: --resume goes on, with the same budget anew."
            )
        # OpenAI's own service has renamed this field, and other servers know only the old name.
        limit = "max_tokens" if os.environ.get("OPENAI_BASE_URL") else "max_completion_tokens"
        completion = client.chat.completions.create(
            model=self.model,
            messages=[{"role": "user", "content": prompt}],
            temperature=self.temperature,
            **{limit: self.max_tokens, **extra},
        )
        if isinstance(completion, str):
            raise PlannerError("The server's reply is not JSON. OPENAI_BASE_URL should end in /v1.")
        reply = (completion.choices and completion.choices[0].message.content) or ""
        # A server that does not count is charged a token for every four characters.
        used = getattr(completion.usage, "total_tokens", None) or len(prompt + reply) // 4
        with _COUNTING:
            self.tokens += used
            _SPENT[self.model] += used
        return reply


@functools.lru_cache(maxsize=8)
def _client(url: str | None, key: str | None, timeout: float, retries: int, process: int) -> Any:
    """Return a client for this process alone, as connections do not survive a fork."""
    import openai

    return openai.OpenAI(
        base_url=url or None, api_key=key or "none", timeout=timeout, max_retries=retries
    )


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


def _unwrap(reply: str) -> str:
    try:
        return str(json.loads(reply)["subgoal"])
    except (ValueError, TypeError, KeyError, RecursionError):
        return reply
