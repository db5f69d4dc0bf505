"""Remember a model's replies, so that each distinct question reaches it once."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import TypeAlias

Question: TypeAlias = tuple[str, tuple[str, ...]]  # a prompt, and its options if it has any
Ask: TypeAlias = Callable[[list[Question]], list[str]]


class ReplyCache:
    """The most recently used replies of one model.

    >>> cache = ReplyCache(capacity=100)
    >>> cache.answer([("a", ()), ("a", ())], lambda new: [prompt.upper() for prompt, _ in new])
    (['A', 'A'], 1)
    """

    def __init__(self, capacity: int = 50_000) -> None:
        self._capacity = capacity
        self._replies: OrderedDict[Question, str] = OrderedDict()

    def answer(
        self, questions: Sequence[Question], ask: Ask, keep_empty: bool = True
    ) -> tuple[list[str], int]:
        """Return a reply to each question, and how many of them ``ask`` did not have to give."""
        replies = {question: self._replies.get(question) for question in questions}
        new = [question for question, reply in replies.items() if reply is None]
        known = {question: reply for question, reply in replies.items() if reply is not None}
        if new:
            known.update(zip(new, ask(new), strict=True))
        for question, reply in known.items():
            if reply or keep_empty:
                self._remember(question, reply)
        return [known[question] for question in questions], len(questions) - len(new)

    def _remember(self, question: Question, reply: str) -> None:
        self._replies.pop(question, None)
        self._replies[question] = reply
        if len(self._replies) > self._capacity:
            self._replies.popitem(last=False)
