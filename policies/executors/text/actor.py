"""A language model that answers with an action, and says whether its subgoal is done."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from hierwrap.core.episodes import DONE
from hierwrap.core.llm import BatchLLM, ChoiceLLM

Decision: TypeAlias = tuple[str, str]  # an action, and who chose it


class Model(BatchLLM, ChoiceLLM, Protocol):
    """A model that both writes replies and picks among given ones, as `LocalLLM` does."""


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
    """

    prompt: str = ""
    options: Sequence[str] = ()
    repeated: Collection[str] = ()
    task: str = ""
    scene: str = ""
    history: Sequence[tuple[str, str]] = ()
    idle: int = 0
    episode: Hashable = None


class Actor:
    """Multi²'s System 2, with a remedy for each of the two failures that the paper reports.

    The model writes freely. Where a remedy objects, it picks the likeliest allowed action instead.

    Args:
        constrain: Objects to an action that is not among the options.
        break_loops: Objects to an action that keeps giving the same observation.

    >>> from hierwrap.policies.llm import LocalLLM
    >>> actor = Actor(LocalLLM("google/flan-t5-small"), constrain=True, declares=False)
    >>> actor([View("Which animal barks?", options=["a stone", "a big dog"])])
    [('a big dog', 'llm, constrained')]
    """

    def __init__(
        self,
        llm: Model,
        *,
        constrain: bool = False,
        break_loops: bool = False,
        declares: bool = True,
    ) -> None:
        self._llm, self._constrain, self._break_loops = llm, constrain, break_loops
        self._endings = ("", DONE) if declares else ("",)

    def __call__(self, views: Sequence[View]) -> list[Decision]:
        replies = self._llm.batch([view.prompt for view in views])
        sources = [self._source(*pair) for pair in zip(replies, views, strict=True)]
        again = [index for index, source in enumerate(sources) if source != "llm"]
        chosen = self._llm.choose(
            [views[index].prompt for index in again],
            [self._allowed(views[index]) for index in again],
        )
        for index, reply in zip(again, chosen, strict=True):
            replies[index] = reply
        return list(zip(replies, sources, strict=True))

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
