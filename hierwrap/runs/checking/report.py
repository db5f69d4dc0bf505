"""What ``hierwrap.check`` returns, and the text in which it is printed."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from hierwrap.core.decisions import Decision
from hierwrap.core.subgoals import Ending

_MOST_OPTIONS_SHOWN = 12
_ENDINGS = {
    Ending.REACHED: "it was reached",
    Ending.DECLARED: "the executor declared it done",
    Ending.STUCK: "the agent was stuck",
    Ending.EXPIRED: "its time was up",
}


class ShownDecision(NamedTuple):
    """A decision of the config's planner, as the check prints it.

    Attributes:
        episode: The number of its episode, from 1.
        probabilities: The probability of each option, if the planner can tell.
        is_cut_off: Whether the check stopped the episode while the subgoal was being pursued.
    """

    episode: int
    decision: Decision
    probabilities: Mapping[str, float] | None
    is_cut_off: bool


class Estimate(NamedTuple):
    """The cost of a full run, with its evaluations.

    Attributes:
        seconds: The time on this machine, or ``None`` where a server decides it.
        planner_calls: An estimate of the largest number of prompts that reach the planner's model.
        tokens: The same for the tokens that language models read, in play and in training.
    """

    seconds: float | None
    planner_calls: int
    tokens: int


@dataclass
class CheckReport:
    """What a check has found. ``print`` shows it as the command does.

    Attributes:
        decisions: The decisions of the config's planner.
        mistakes: What is certainly wrong. A run would fail, or could not learn.
        notes: What may be wrong.
        estimate: The cost of a full run, unless there is a mistake or no trial was asked for.
    """

    decisions: list[ShownDecision] = field(default_factory=list)
    mistakes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    estimate: Estimate | None = None

    def __str__(self) -> str:
        lines = []
        last_question = None
        for shown in self.decisions:
            lines.append(f"Episode {shown.episode}, agent {shown.decision.agent}")
            question = list(_question_lines(shown))
            if question and question == last_question:
                lines.append(_entry("prompt", "as above, with the same options and replies"))
            else:
                lines += question
            last_question = question
            lines += [*_outcome_lines(shown), ""]
        lines += [f"Note: {note}" for note in self.notes]
        lines += [f"Mistake: {mistake}" for mistake in self.mistakes]
        if self.estimate is not None:
            lines.append(_estimate_line(self.estimate))
        if not self.mistakes:
            lines.append("No mistake was found.")
        return _without_control_characters("\n".join(lines))


def _question_lines(shown: ShownDecision) -> Iterator[str]:
    """Yield the entries for a decision's prompts, replies and options."""
    decision = shown.decision
    for exchange in decision.exchanges:
        yield _entry("prompt", exchange.prompt)
        yield _entry("reply", exchange.reply)
        if exchange.rejection:
            yield _entry("rejected", exchange.rejection)
    if decision.prompt and not decision.exchanges and not decision.from_queue:
        yield _entry("prompt", decision.prompt)
    if decision.options and not decision.from_queue:
        yield _entry("options", _options_text(decision.options, shown.probabilities))


def _outcome_lines(shown: ShownDecision) -> Iterator[str]:
    """Yield the entries for a decision's choice, its rewards and its end."""
    decision = shown.decision
    chooser = "an earlier plan" if decision.from_queue else decision.source
    yield _entry("choice", f"{decision.text or 'no subgoal'} (by {chooser})")
    task_reward = f"{decision.env_reward:.3g} from the task"
    yield _entry("rewards", f"{task_reward}, {decision.subgoal_reward:.3g} from the subgoal")
    steps = "1 step" if decision.steps == 1 else f"{decision.steps} steps"
    yield _entry("ended", f"after {steps}, as {_why_ended(shown)}")


def _options_text(options: tuple[str, ...], probabilities: Mapping[str, float] | None) -> str:
    """Return a line for each option, with the likeliest first if the probabilities are known."""
    lines = list(options)
    if probabilities is not None:
        likeliest_first = sorted(options, key=lambda option: -probabilities[option])
        lines = [f"{probabilities[option]:6.1%}  {option}" for option in likeliest_first]
    if len(lines) > _MOST_OPTIONS_SHOWN:
        lines[_MOST_OPTIONS_SHOWN:] = [f"and {len(lines) - _MOST_OPTIONS_SHOWN} more"]
    return "\n".join(lines)


def _why_ended(shown: ShownDecision) -> str:
    if shown.decision.ending in _ENDINGS:
        return _ENDINGS[shown.decision.ending]
    if shown.is_cut_off:
        return "the check stopped the episode"
    return "the episode terminated" if shown.decision.terminated else "the episode was truncated"


def _entry(label: str, text: str) -> str:
    """Return a text with a label before its first line, and with its other lines aligned."""
    margin = f"  {label:9}"
    return margin + textwrap.indent(text, " " * len(margin)).removeprefix(" " * len(margin))


def _estimate_line(estimate: Estimate) -> str:
    """Return an estimate in words.

    >>> _estimate_line(Estimate(200, 1234, 56789))
    'A full run takes about 3.3 minutes, and up to about 1,200 planner calls and 57,000 tokens.'
    """
    calls = f"{_two_digits(estimate.planner_calls)} planner calls"
    usage = f"up to about {calls} and {_two_digits(estimate.tokens)} tokens"
    if estimate.seconds is None:
        return f"A full run takes {usage}. Its time depends on the server."
    if not estimate.tokens:
        return f"A full run takes about {_duration(estimate.seconds)}."
    return f"A full run takes about {_duration(estimate.seconds)}, and {usage}."


def _duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{_two_digits(seconds / 3600)} hours"
    if seconds >= 120:
        return f"{_two_digits(seconds / 60)} minutes"
    return f"{_two_digits(seconds)} seconds"


def _two_digits(number: float) -> str:
    """Return a number rounded to two significant digits, such as ``12,000`` for 12,345."""
    rounded = float(f"{number:.2g}")
    return f"{rounded:,.15g}"


def _without_control_characters(text: str) -> str:
    r"""Return a text in which a terminal finds no commands.

    >>> print(_without_control_characters("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
