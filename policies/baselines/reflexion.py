"""Reflexion (Shinn et al., 2023): ReAct that tries again, with lessons from its failures.

A *view* is what the agent knows when it acts, such as the task and the episode so far. Its
``episode`` is a key that all attempts at the same problem share.
"""

from collections import defaultdict
from collections.abc import Hashable

from hierwrap.core.llm import ChatLLM
from hierwrap.policies.baselines.react import CONTEXT_CHARACTERS, ReAct
from hierwrap.policies.multi2.actor import View, first_line

_KEPT_LESSONS = 3  # the model is shown only this many of the latest lessons


class Reflexion(ReAct):
    """A `ReAct` agent that is shown the lessons of its earlier attempts at the same episode.

    Call `reflect` after each failed attempt. The arguments are those of `ReAct`.

    Attributes:
        lessons: The lessons so far, by the views' ``episode``.

    >>> from hierwrap.policies.llm import LocalLLM
    >>> agent = Reflexion(LocalLLM("google/flan-t5-small", max_tokens=16))
    >>> agent.reflect(View(task="Boil water.", history=[("wait", "No change.")], episode=7), 0)
    >>> len(agent.lessons[7])
    1
    """

    def __init__(
        self,
        llm: ChatLLM,
        *,
        constrain: bool = False,
        break_loops: bool = False,
        context_characters: int = CONTEXT_CHARACTERS,
        examples: str = "",
    ) -> None:
        super().__init__(
            llm,
            constrain=constrain,
            break_loops=break_loops,
            context_characters=context_characters,
            examples=examples,
        )
        self.lessons: dict[Hashable, list[str]] = defaultdict(list)

    def reflect(self, last: View, score: float) -> None:
        """Have the model draw a lesson from an attempt's last view and its score out of 100."""
        question = f"This attempt failed, with {score} of 100 points. What should change next time?"
        (reply,) = self._llm.chat([self._conversation(last, question)])
        self.lessons[last.episode].append(first_line(reply, "Lesson:"))

    def _notes(self, view: View) -> list[str]:
        """Return the prompt's lines between the last observation and the question, with lessons."""
        lessons = self.lessons.get(view.episode, [])[-_KEPT_LESSONS:]
        return super()._notes(view) + [f"Lesson: {lesson}" for lesson in lessons]
