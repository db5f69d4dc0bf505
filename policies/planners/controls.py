"""Planners that pick an option without a language model: first, random and table.

They serve as experimental controls, with which a language model's planning is compared.
"""

import abc
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from hierwrap.core.errors import InputError
from hierwrap.core.files import read_text, write_text
from hierwrap.core.parts import Translator
from hierwrap.core.questions import Question, Questions
from hierwrap.core.scene import Situations
from hierwrap.core.subgoals import Plan

TABLE = "table.json"
"""The file, in a planner's folder, that holds a lookup table."""
_FORMAT = 1
_MAX_TABLE_BYTES = 200_000_000
_LISTED_OPTIONS = re.compile(r"(?<=^Available subgoals: ).*(?=\.$)", re.MULTILINE)
"""Matches "north; south" in the line "Available subgoals: north; south." of a prompt."""


class OptionPlanner(abc.ABC):
    """Chooses among the translator's options. Where there are none, the fallback decides.

    Attributes:
        source: The value of ``info["subgoal_source"]`` for this planner's subgoals.
    """

    source: str

    def __init__(self, translator: Translator | None) -> None:
        if translator is None:
            raise InputError(f"The {self.source} planner needs describe=, and options= or events=.")
        self._questions = Questions(translator, options_for=f"The {self.source} planner")

    def plan(self, situations: Situations) -> list[Plan]:
        questions = self._questions.ask(situations)
        with_options = [index for index, question in enumerate(questions) if question.options]
        rngs = [situations.rngs[world] for world in situations.worlds[with_options]]
        choices = self.choose([questions[index] for index in with_options], rngs)
        replies: list[str | None] = [None] * len(questions)
        for index, choice in zip(with_options, choices, strict=True):
            replies[index] = choice
        return self._questions.read(replies, situations)

    @abc.abstractmethod
    def choose(
        self, questions: Sequence[Question], rngs: Sequence[np.random.Generator]
    ) -> Sequence[str | None]:
        """Return an option or ``None`` for each question, given the generator of its world."""


class FirstPlanner(OptionPlanner):
    """Always takes the first option, as a model that ignores its prompt tends to."""

    source = "first"

    def choose(
        self, questions: Sequence[Question], rngs: Sequence[np.random.Generator]
    ) -> list[str]:
        return [question.options[0] for question in questions]


class RandomPlanner(OptionPlanner):
    """Draws one of the options, from the world's seeded generator."""

    source = "random"

    def choose(
        self, questions: Sequence[Question], rngs: Sequence[np.random.Generator]
    ) -> list[str]:
        choices = []
        for question, rng in zip(questions, rngs, strict=True):
            choices.append(question.options[rng.integers(len(question.options))])
        return choices


class TablePlanner(OptionPlanner):
    """Looks up the answer to each prompt. The fallback decides on a prompt that the table lacks.

    Attributes:
        last_failure: The cause that the Hierarchy reports when this planner gives no subgoal.
    """

    source = "table"
    last_failure = "Its table has no answer to this prompt."

    def __init__(self, translator: Translator | None, folder: str = "") -> None:
        super().__init__(translator)
        self.answers = read_table(Path(folder).expanduser()) if folder else {}
        self.fingerprint = f"table+{table_digest(self.answers)}"
        # Options that come from a set may differ in order between processes, and an older table
        # may hold the order of the process that tuned it. So sorted questions are matched too.
        self._in_any_order: dict[Question, str] = {}
        for question, answer in self.answers.items():
            self._in_any_order.setdefault(_with_sorted_options(question), answer)

    def choose(
        self, questions: Sequence[Question], rngs: Sequence[np.random.Generator]
    ) -> list[str | None]:
        return list(map(self._look_up, questions))

    def _look_up(self, question: Question) -> str | None:
        if len(question.options) == 1:  # there is nothing to learn, so no table stores it
            return question.options[0]
        if question in self.answers:
            return self.answers[question]
        return self._in_any_order.get(_with_sorted_options(question))


def _with_sorted_options(question: Question) -> Question:
    """Return a question with its options sorted, and every list of options in its prompt too.

    A prompt holds several lists if it also shows a teammate's options.
    """

    def sort_list(listed: re.Match[str]) -> str:
        options = listed[0].split("; ")
        return "; ".join(sorted(options))

    prompt = _LISTED_OPTIONS.sub(sort_list, question.prompt)
    return Question(prompt, tuple(sorted(question.options)))


def table_digest(answers: Mapping[Question, str]) -> str:
    """Return a short digest of a table's answers."""
    return hashlib.sha256(json.dumps([*answers.items()]).encode()).hexdigest()[:16]


def write_table(folder: Path, answers: Mapping[Question, str]) -> None:
    """Write a table to a folder, which the spec ``table:FOLDER`` then loads."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = [[*question, answer] for question, answer in answers.items()]
    write_text(folder / TABLE, json.dumps({"format": _FORMAT, "answers": rows}))


def read_table(folder: Path) -> dict[Question, str]:
    """Return the answers that ``write_table`` wrote to a folder."""
    try:
        stored = json.loads(read_text(folder / TABLE, _MAX_TABLE_BYTES))
        if stored["format"] != _FORMAT:
            raise ValueError(f"its format is not {_FORMAT}")
        answers = {}
        for prompt, options, answer in stored["answers"]:
            if answer not in options:
                raise ValueError("an answer is not among its options")
            answers[Question(prompt, tuple(options))] = answer
        return answers
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{folder} holds no table ({error}). Give the folder 'planner' of a tuned run."
        ) from None
