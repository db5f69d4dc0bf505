"""The raw view for subgoals that are named after actions, as those found in demonstrations are.

Such a name, like "take key", says less than one that an expert wrote. So the executor reads all
that a flat agent does, and then its subgoal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from hierwrap.core.episodes import verb_of
from hierwrap.envs.text.raw_view import RawPrompts, fields, lines_of
from hierwrap.envs.text.transcript import Transcript


@dataclass(frozen=True)
class ActionPrompts(RawPrompts):
    """The `Prompts` of the view ``raw-actions``.

    Args:
        actions: How many actions from before its window the executor reads.
        executor_task: The most characters of the task and the kept observations that the executor
            reads. A flat agent reads them as the planner does.

    >>> from hierwrap.envs.text.raw_view import Window
    >>> view = ActionPrompts(600, 600, 5, Window(1, 800), Window(1, 800))
    >>> memory = Transcript.begin("Make tea.", "").after("go north", "A hall.")
    >>> print(view.executor(memory.after("go east", "A kitchen.", ("take pot",)), "take pot", 2))
    Make tea.
    Done: go north
    Did: go east
    Seen: A kitchen.
    Goal: take pot
    Possible: yes
    Action:
    """

    actions: int = 12
    executor_task: int = 3000

    def planner(self, memory: Transcript, subgoals: Sequence[str]) -> str:
        """Return the question for a subgoal, which lists what was done and not what was asked.

        An action counts if it has the verb of an earlier subgoal. If none has, as when a language
        model named the subgoals, the subgoals themselves are listed.
        """
        verbs = {verb_of(subgoal) for subgoal in subgoals}
        achieved = [action for action, _ in memory.recent[1:] if verb_of(action) in verbs]
        return super().planner(memory, achieved or subgoals).lstrip()

    def executor(self, memory: Transcript, subgoal: str, steps: int) -> str:
        background = "\n".join([self._task(memory), *self._kept(memory)]).lstrip()
        if subgoal:
            background = background[: self.executor_task]
            window = self.executor_window
        else:
            window = self.flat_window or self.planner_window
        shown = window.cut(self._steps(memory))
        earlier = [action for action, _ in memory.recent[1 : len(memory.recent) - len(shown)]]
        latest_earlier = earlier[-self.actions :] if self.actions else []
        lines = [
            background,
            *fields(Done="; ".join(latest_earlier)),
            *lines_of(shown),
            *fields(Goal=subgoal, Possible=_is_possible(subgoal, memory)),
            "Action:",
        ]
        return "\n".join(lines).lstrip()

    def repeated(self, memory: Transcript, subgoal: str) -> set[str]:
        """Leave out the subgoal's own action, as a planner's loops are broken where it plans."""
        return super().repeated(memory, subgoal) - {subgoal}


def _is_possible(subgoal: str, memory: Transcript) -> str:
    """Return "yes" if the subgoal is a valid action now, and "" if that cannot be known."""
    if not subgoal or memory.valid_actions is None:
        return ""
    return "yes" if subgoal in memory.valid_actions else "no"
