"""``history=N``: a line before each prompt, with the agent's last subgoals and how each ended."""

from hierwrap.core.llm_planner import name_of
from hierwrap.core.parts import Translator
from hierwrap.core.scene import Situation
from hierwrap.core.subgoals import Ending
from hierwrap.core.translators import TranslatorWrapper, describe_agent, template_of
from hierwrap.core.values import text_of

_HEADING = "Earlier subgoals, oldest first"


class HistoryTranslator(TranslatorWrapper):
    """Wraps a translator, and lists the agent's last subgoals before its prompt.

    Args:
        length: The most subgoals to list. Earlier episodes are never listed.
        can_be_reached: Whether anything tells that a subgoal is reached. If not, a subgoal whose
            time is up has not failed, and the line does not say so.

    >>> import gymnasium as gym, hierwrap
    >>> env = hierwrap.SubgoalWrapper(
    ...     gym.make("CartPole-v1"),
    ...     planner=lambda prompt: print(prompt.splitlines()[0]) or "lean left",
    ...     describe=lambda obs, info: "A pole stands on a cart.",
    ...     reached=lambda subgoal, obs, info: False,
    ...     replan_every=1,
    ...     history=2,
    ... )
    >>> _ = env.reset(seed=0), env.step(0)
    Earlier subgoals, oldest first: none.
    Earlier subgoals, oldest first: lean left (not reached).
    """

    keys = None
    """The wrapped translator's keys are hidden, as equal keys no longer mean equal prompts."""

    def __init__(self, inner: Translator, length: int, can_be_reached: bool) -> None:
        super().__init__(inner)
        self._length = length
        self._can_be_reached = can_be_reached
        # This fixed text of the prompts goes into a run's fingerprint.
        self.template = f"{_HEADING} ({length}) {template_of(inner) or name_of(inner)}"

    def describe(self, situation: Situation) -> str:
        """Return an agent's part of a team's prompt."""
        return f"{self._line(situation)}\n{describe_agent(self._inner, situation)}"

    def prompt(self, situation: Situation) -> str:
        return f"{self._line(situation)}\n{self._inner.prompt(situation)}"

    def _line(self, situation: Situation) -> str:
        assert situation.subgoals is not None
        held = situation.subgoals.held_at_end(situation.world, situation.agent)
        attempts = list(zip(situation.history, held, strict=True))
        texts = [
            f"{text_of(attempt.subgoal)} ({self._outcome(attempt.ending, has_held)})"
            for attempt, has_held in attempts[-self._length :]
        ]
        return f"{_HEADING}: {'; '.join(texts) or 'none'}."

    def _outcome(self, ending: Ending, has_held: bool) -> str:
        if has_held:
            return "reached"
        if ending == Ending.STUCK:
            return "got stuck"
        if ending == Ending.DECLARED:
            return "declared done"
        return "not reached" if self._can_be_reached else "ended"
