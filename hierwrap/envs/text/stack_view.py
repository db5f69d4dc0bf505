"""The raw view for a planner that breaks a subgoal down only when it has to.

A *stack* is the subgoals that are still open, written with "; " between them. The executor pursues
the last one, its *top*. When that one ends, it is taken off, and the planner reads how it went. The
planner then replies with subgoals to put on the stack, or with "next" to go on with those that
wait. This is decomposition as needed (Prasad et al., 2024), with a planner that learns it.

To the rest of hierwrap a stack is one subgoal, so episodes and reports store it as its text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from hierwrap.core.errors import InputError, quote
from hierwrap.core.parts import Rejection
from hierwrap.envs.text.raw_view import RawPrompts, fields, split_subgoals
from hierwrap.envs.text.transcript import Transcript

SEPARATOR = "; "
_NEXT = "next"
_MOST_OPEN_SUBGOALS = 100


@dataclass(frozen=True)
class StackPrompts(RawPrompts):
    """The `Prompts` of the view ``raw-stack``. Both roles read only the top of a stack.

    >>> from hierwrap.envs.text.raw_view import Window
    >>> view = StackPrompts(600, 600, 1, Window(1, 800), Window(1, 800))
    >>> view.subgoal_for("boil water; fill pot", earlier=["drink tea; get hot water"])
    'drink tea; boil water; fill pot'
    >>> view.reply_for("drink tea; boil water", earlier=["drink tea; boil water; fill pot"])
    'next'
    """

    allows_queue: ClassVar[bool] = False

    def planner(self, memory: Transcript, subgoals: Sequence[str]) -> str:
        return super().planner(memory, [top_of(stack) for stack in subgoals])

    def executor(self, memory: Transcript, subgoal: str, steps: int) -> str:
        """Return the prompt for an action, which numbers the step within its subgoal."""
        if not subgoal:
            return super().executor(memory, subgoal, steps)
        steps_since = memory.recent[len(memory.recent) - steps :]
        lines = [
            *fields(Goal=top_of(subgoal), Step=str(steps + 1)),
            *self.executor_window.read(steps_since),
            "Action:",
        ]
        return "\n".join(lines)

    def subgoal_for(self, reply: str, earlier: Sequence[str]) -> str:
        """Return the stack after a reply. With nothing left on it, the first stack starts again."""
        added = split_subgoals(reply)
        if [subgoal.lower() for subgoal in added] == [_NEXT]:
            added = []
        stack = [*_waiting(earlier), *added]
        if len(stack) > _MOST_OPEN_SUBGOALS:
            raise Rejection(f"At most {_MOST_OPEN_SUBGOALS} subgoals can be open.")
        if stack:
            return SEPARATOR.join(stack)
        if not earlier:
            raise Rejection("No subgoal is waiting yet.")
        return earlier[0]

    def reply_for(self, subgoal: str, earlier: Sequence[str]) -> str:
        """Return the reply that turns the last of the earlier stacks into this one."""
        waiting = _waiting(earlier)
        stack = subgoal.split(SEPARATOR)
        if stack[: len(waiting)] == waiting:
            return SEPARATOR.join(stack[len(waiting) :]) or _NEXT
        raise InputError(
            f"The subgoal {quote(subgoal)} drops a subgoal that waited in {quote(earlier[-1])}. "
            "Under raw-stack, an expert takes off only the last one, and adds new ones at the end."
        )


def top_of(stack: str) -> str:
    """Return the subgoal of a stack that is pursued now."""
    return stack.rpartition(SEPARATOR)[2]


def _waiting(earlier: Sequence[str]) -> list[str]:
    """Return the latest stack's subgoals below its top."""
    return earlier[-1].split(SEPARATOR)[:-1] if earlier else []
