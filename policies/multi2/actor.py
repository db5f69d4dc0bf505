"""A language model as an executor: it writes an action, and says whether its subgoal is done.

The model says so by ending its action with ``DONE``, the text " [done]". Multi² is a method for
text games in which both levels are language models. Its paper calls the executor System 2.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple, TypeAlias

from hierwrap.core.episodes import DONE
from hierwrap.core.llm import ChatLLM, Conversation, CutOff
from hierwrap.core.parts import Rejection
from hierwrap.core.replies.answers import without_reasoning

SourcedAction: TypeAlias = tuple[str, str]
"""An action and its source, which says who chose it: ``("wait", "llm, constrained")``."""

CUT_OFF = ", cut off"
"""Ends the source of an action that a limit on its length cut short."""


class View(NamedTuple):
    """What an agent in a text game may know when it acts.

    Attributes:
        prompt: The question that a fine-tuned model was trained on.
        options: The actions that can be formed from what was observed.
        repeated: The recent actions that gave the same observation more than once.
        task: The task, in the environment's words.
        scene: The surroundings in plain words, for a model that is only prompted.
        history: The episode's actions and observations so far.
        idle: The number of steps since the score last rose.
        episode: A key that is equal for all attempts at the same variation, which is one instance
            of a task.
        opening: The observation before the first action.
        world: The index of the environment in its batch.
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


Agent: TypeAlias = Callable[[Sequence[View]], list[SourcedAction]]
"""Returns an action for each view. `Actor` and the prompted baselines are agents."""


class Actor:
    """Multi²'s executor, with a remedy for each of the two failures that the paper reports.

    The remedies are ``constrain``, for invalid actions, and ``break_loops``, for repeated ones.
    The model writes freely. If a remedy rejects the action, the model picks the likeliest allowed
    action instead. An action that ``max_tokens`` cut short has the source ``"llm, cut off"``.

    Args:
        constrain: Rejects an action that is not among the view's options.
        break_loops: Rejects an action that keeps giving the same observation.
        declares: Whether an action may end in ``[done]``.
        tidies: Whether to keep only the action's line of a reply, without any reasoning, the label
            ``Action:`` or further lines.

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
        self._llm = llm
        self._constrain = constrain
        self._break_loops = break_loops
        self._endings = ("", DONE) if declares else ("",)
        self._tidies = tidies

    def __call__(self, views: Sequence[View]) -> list[SourcedAction]:
        prompts = [_as_conversation(view.prompt) for view in views]
        replies = self._llm.chat(prompts)

        actions = []
        sources = []
        rejected_indices = []
        for index, (reply, view) in enumerate(zip(replies, views, strict=True)):
            action = first_line(reply, "Action:") if self._tidies else reply
            remedy = self._remedy(action, view)
            actions.append(action)
            if remedy is not None:
                sources.append(f"llm, {remedy}")
                rejected_indices.append(index)
            elif self._is_cut_off(reply):
                sources.append("llm" + CUT_OFF)
            else:
                sources.append("llm")

        choices = [self._allowed(views[index]) for index in rejected_indices]
        picked = self._llm.chat([prompts[index] for index in rejected_indices], choices)
        for index, action in zip(rejected_indices, picked, strict=True):
            actions[index] = action
        return list(zip(actions, sources, strict=True))

    def _remedy(self, action: str, view: View) -> str | None:
        """Return the name of the remedy that rejects an action, or ``None`` if the action stands.

        An action always stands if there is no allowed action to replace it.
        """
        action = action.removesuffix(DONE)
        if self._break_loops and action in view.repeated and self._allowed(view):
            return "out of a loop"
        if self._constrain and action not in view.options and self._allowed(view):
            return "constrained"
        return None

    def _allowed(self, view: View) -> list[str]:
        """Return the options that are not barred, each also with ``[done]`` if it may be added."""
        barred = view.repeated if self._break_loops else ()
        actions = [action for action in view.options if action not in barred]
        return [action + ending for action in actions for ending in self._endings]

    def _is_cut_off(self, reply: str) -> bool:
        """Return whether the action itself was cut, and not only some talk after its line."""
        if not isinstance(reply, CutOff):
            return False
        if not self._tidies:
            return True
        # The action is whole if one more character, here an "x", would have left it as it is.
        action = first_line(reply, "Action:")
        return not action or action != first_line(f"{reply}x", "Action:")


def first_line(reply: str, label: str) -> str:
    """Return the line that answers, past any reasoning and label, or "" if the reply has none.

    >>> first_line("<think>Action: wait?</think>Sure.\\nAction: open door\\nResult:", "Action:")
    'open door'
    """
    try:
        answer = without_reasoning(reply)
    except Rejection:
        return ""
    after_label = answer.split(label, maxsplit=1)[-1]
    return after_label.strip().partition("\n")[0]


def _as_conversation(prompt: str | Conversation) -> Conversation:
    if isinstance(prompt, str):
        return [{"role": "user", "content": prompt}]
    return prompt
