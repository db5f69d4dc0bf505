"""ReAct (Yao et al., 2023): a prompted model thinks, and then acts."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Sequence

from hierwrap.core.llm import ChatLLM, Conversation, TokenizingLLM
from hierwrap.policies.executors.text.actor import Actor, SourcedAction, View, first_line

_EXAMPLE = (
    "You play a text game. Give one line of thought when asked, and then one action. For example:\n"
    "Task: Fetch the spoon from the kitchen.\n"
    "Thought: The spoon is in the kitchen, and its door is closed.\n"
    "Action: open door to kitchen\n"
)
CONTEXT_CHARACTERS = 32_000
_REPLY_SHARE = 0.2


class ReAct:
    """Asks for a thought, and then for the action that follows from it.

    The model reads the episode as a conversation, with whole observations and its own thoughts.
    The oldest steps go when the context is full.

    Args:
        constrain, break_loops: As for `Actor`.
        context_characters: The longest conversation for a model that does not say how long its
            context is, as a server does not.

    >>> from hierwrap.policies.llm import LocalLLM
    >>> agent = ReAct(LocalLLM("google/flan-t5-small", max_tokens=16), constrain=True)
    >>> agent([View(task="Eat the apple.", options=["eat apple", "wait1"])])[0][0]
    'eat apple'
    """

    def __init__(
        self,
        llm: ChatLLM,
        *,
        constrain: bool = False,
        break_loops: bool = False,
        context_characters: int = CONTEXT_CHARACTERS,
    ) -> None:
        self._context_characters = context_characters
        self._llm = llm
        remedies = {"constrain": constrain, "break_loops": break_loops}
        self._actor = Actor(llm, **remedies, declares=False, tidies=True)
        self._thoughts: dict[int, dict[int, str]] = defaultdict(dict)

    def __call__(self, views: Sequence[View]) -> list[SourcedAction]:
        for view in views:
            if not view.history:
                self._thoughts[view.world].clear()
        replies = self._llm.chat([self._conversation(view, "Thought:") for view in views])
        asked = []
        for view, reply in zip(views, replies, strict=True):
            thought = self._thoughts[view.world][len(view.history)] = first_line(reply, "Thought:")
            conversation = self._conversation(view, f"Thought: {thought}\nAction:")
            asked.append(view._replace(prompt=conversation))
        return self._actor(asked)

    def _notes(self, view: View) -> list[str]:
        return [view.scene]

    def _conversation(self, view: View, question: str) -> Conversation:
        """Leave out as few old steps as possible, and then the end of the latest observation."""
        observed = list(enumerate([("", view.opening), *view.history], -1))
        longest = max(len(seen) for _, (_, seen) in observed)

        def write(dropped: int, cut: int = 0) -> Conversation:
            texts = [f"{_EXAMPLE}\nTask: {view.task}"]
            for index, (action, seen) in observed[dropped:]:
                if index >= 0:
                    thought = self._thoughts[view.world].get(index)
                    texts += [f"Thought: {thought}\n" * bool(thought) + f"Action: {action}", ""]
                texts[-1] += f"\nObservation: {seen[: longest - cut]}" * bool(seen)
            texts[-1] = "\n".join(filter(None, [texts[-1], *self._notes(view), question]))
            roles = ("user", "assistant")
            return [{"role": roles[i % 2], "content": t.strip()} for i, t in enumerate(texts)]

        dropped = self._least(len(view.history), write)
        return write(dropped, self._least(longest, lambda cut: write(dropped, cut)))

    def _least(self, most: int, write: Callable[[int], Conversation]) -> int:
        """Return the smallest number, up to ``most``, for which a conversation fits."""
        return bisect.bisect_left(range(most), True, key=lambda number: self._fits(write(number)))

    def _fits(self, conversation: Conversation) -> bool:
        if not isinstance(llm := self._llm, TokenizingLLM):
            return sum(len(turn["content"]) for turn in conversation) <= self._context_characters
        return llm.count_tokens(conversation) <= (1 - _REPLY_SHARE) * llm.context_length
