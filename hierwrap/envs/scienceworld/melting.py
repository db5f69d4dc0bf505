"""The experiment with which a raw view's demonstrations compare a melting point with a threshold.

The simulator's solver knows when a substance melts. An agent does not, and a melted substance has
another name. So here the expert looks into the pot before each reading of the thermometer, and
stops once a reading settles the question.
"""

import re

from hierwrap.core.episodes import Episode, Recorder, Step
from hierwrap.envs.scienceworld.parsing import read_report

_QUESTION = re.compile(
    r"If the melting point of .+? is above (?P<threshold>-?[\d.]+) degrees celsius, "
    r"focus on the (?P<box_if_above>\w+ box)"
)
_LOOK_IN_POT = "look at metal pot"
_DEGREES_IN_A_WAIT = 75  # about the most that a stove adds during one "wait"
_MOST_READINGS = 30


def asks_for_melting_point(episode: Episode) -> bool:
    """Return whether an episode's task is to compare a melting point with a threshold."""
    return _QUESTION.search(episode.description) is not None


def run_experiment(recorder: Recorder, first: Step, last: Step, answer: Step) -> bool:
    """Record readings until they settle the question, and return whether they give the answer.

    Args:
        recorder: An episode in which the substance has just begun to be heated or cooled.
        first, last: The solver's first and last readings, which name the substance as it was then.
        answer: The solver's choice of a box.
    """
    question = _QUESTION.search(recorder.memory.task)
    if question is None:
        return False
    threshold = float(question["threshold"])
    if recorder.steps[-1].action.endswith(" to freezer"):
        is_above = _cool(recorder, first, threshold)
    else:
        is_above = _heat(recorder, first, last, threshold)
    return is_above == answer.action.endswith(question["box_if_above"])


def _heat(recorder: Recorder, solid: Step, liquid: Step, threshold: float) -> bool | None:
    """Return whether a solid melts above the threshold, or ``None`` if the readings do not tell."""
    liquid_name = liquid.subgoal.removeprefix("measure ")
    heats_slowly = "blast furnace" not in recorder.steps[-1].action
    for _ in range(_MOST_READINGS):
        _do(recorder, _LOOK_IN_POT)
        has_melted = liquid.subgoal != solid.subgoal and liquid_name in recorder.memory.observation
        degrees = _measure(recorder, liquid if has_melted else solid)
        if degrees is None:
            return None
        if has_melted:
            return False if degrees <= threshold else None
        if degrees > threshold:
            return True
        if heats_slowly and threshold - degrees > _DEGREES_IN_A_WAIT:
            _do(recorder, "wait")
    return None


def _cool(recorder: Recorder, liquid: Step, threshold: float) -> bool | None:
    """Return ``False`` if a liquid is still liquid below the threshold, and else ``None``."""
    for _ in range(_MOST_READINGS):
        degrees = _measure(recorder, liquid)
        if degrees is None:
            return None
        if degrees < threshold:
            return False
        _do(recorder, "wait")
    return None


def _do(recorder: Recorder, action: str) -> None:
    """Record an action as a subgoal of its own."""
    if not recorder.over:
        recorder.act(action, subgoal=action, done=True)


def _measure(recorder: Recorder, reading: Step) -> float | None:
    """Repeat one of the solver's readings. Return the degrees, or ``None`` if it is refused."""
    if recorder.over:
        return None
    recorder.act(reading.action, reading.subgoal, done=True)
    effect = read_report(reading.action, recorder.memory.observation)
    return float(effect.note) if effect and effect.verb == "measure" else None
