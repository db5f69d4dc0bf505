"""A language model that answers with an action, and says whether its subgoal is done."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple, TypeAlias

from hierwrap.core.episodes import DONE
from hierwrap.core.llm import ChatLLM, Conversation, CutOff
from hierwrap.core.parts import Rejection
from hierwrap.core.replies.answers import without_reasoning

Decision: TypeAlias = tuple[str, str]  # an action, and who chose it

CUT_OFF = ", cut off"
"""Ends the source of an action that is not whole, as a limit on its length was reached."""


class View(NamedTuple):
    """What an agent in a text game may know when it acts.

    Attributes:
        prompt: The question that a fine-tuned model was trained on.
        options: The actions that can be formed from what was observed.
        repeated: The actions that lately gave the same observation again.
        scene: The surroundings in plain words, for a model that is only prompted.
        history: The episode's actions and observations so far.
        idle: The number of steps since the score last rose.
        episode: Equal for attempts that began alike.
        opening: The observation before the first action.
    """

    prompt: str | Conversation = ""
    options: Sequence[str] = ()
    repeated: Collection[str] = ()
    task: str = ""
    scene: str = ""
    history: Sequence[tuple[str, str]] = ()
    idle: int = 0
    episode: Hashable = None
    opening: str = ""
    world: int = -1


class Actor:
    """Multi²'s System 2, with a remedy for each of the two failures that the paper reports.

    The model writes freely. Where a remedy objects, it picks the likeliest allowed action instead.
    An action that ``max_tokens`` cut short has the source ``"llm, cut off"``.

    Args:
        constrain: Objects to an action that is not among the options.
        break_loops: Objects to an action that keeps giving the same observation.
        declares: Whether an action may end in ``[done]``.
        tidies: Whether to drop the reasoning, label and further lines round an action.

    >>> from hierwrap.policies.llm import LocalLLM
    >>> actor = Actor(LocalLLM("google/flan-t5-small"), constrain=True, declares=False)
    >>> actor([View("Which animal barks?", options=["a stone", "a big dog"])])
    [('a big dog', 'llm, constrained')]
    """

    def __init__(
        self,
        llm: ChatLLM,
        *,
        constrain: bool = False,
        break_loops: bool = False,
        declares: bool = True,
        tidies: bool = False,
    ) -> None:
        self._llm, self._constrain, self._break_loops = llm, constrain, break_loops
        self._endings, self._tidies = ("", DONE) if declares else ("",), tidies

    def __call__(self, views: Sequence[View]) -> list[Decision]:
        prompts = [_as_conversation(view.prompt) for view in views]
        written = self._llm.chat(prompts)
        replies = [first_line(reply, "Action:") if self._tidies else reply for reply in written]
        sources = [self._source(*pair) for pair in zip(replies, views, strict=True)]
        again = [index for index, source in enumerate(sources) if source != "llm"]
        chosen = self._llm.chat(
            [prompts[i] for i in again], [self._allowed(views[i]) for i in again]
        )
        for index, reply in zip(again, chosen, strict=True):
            replies[index] = reply
        for index, reply in enumerate(written):
            if index not in again and self._is_cut_off(reply):
                sources[index] += CUT_OFF
        return list(zip(replies, sources, strict=True))

    def _is_cut_off(self, reply: str) -> bool:
        """Return whether the action itself was cut, and not only some talk after its line."""
        if not isinstance(reply, CutOff):
            return False
        if not self._tidies:
            return True
        # The action is whole if more of the reply would have left it as it is.
        action = first_line(reply, "Action:")
        return not action or action != first_line(f"{reply}x", "Action:")

    def _source(self, reply: str, view: View) -> str:
        action = reply.removesuffix(DONE)
        if self._break_loops and action in view.repeated and self._allowed(view):
            return "llm, out of a loop"
        if self._constrain and action not in view.options and self._allowed(view):
            return "llm, constrained"
        return "llm"

    def _allowed(self, view: View) -> list[str]:
        barred = view.repeated if self._break_loops else ()
        return [a + ending for a in view.options if a not in barred for ending in self._endings]


def first_line(reply: str, label: str) -> str:
    """Return the line that answers, past any reasoning and label; "" if the reply has none.

    >>> first_line("<think>Action: wait?</think>Sure.\\nAction: open door\\nResult:", "Action:")
    'open door'
    """
    try:
        answer = without_reasoning(reply)
    except Rejection:
        return ""
    return answer.split(label, maxsplit=1)[-1].strip().partition("\n")[0]


def _as_conversation(prompt: str | Conversation) -> Conversation:
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
