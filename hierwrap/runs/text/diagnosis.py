"""The figures of a text result that say how an agent wastes its steps."""

from collections.abc import Sequence
from typing import Any

from hierwrap.core.episodes import Episode
from hierwrap.envs.text.raw_view import LOOP_WINDOW
from hierwrap.envs.text.task import TextTask


def describe_actions(task: TextTask, episodes: Sequence[Episode]) -> dict[str, Any]:
    """Return ``mean_steps``, and the shares ``invalid_actions`` and ``repeated_actions``.

    An action is repeated if it gave the same observation within the last few steps too. The share
    of invalid ones is ``None`` if the environment does not tell.
    """
    invalid: list[bool | None] = []
    repeated = []
    for episode in episodes:
        befores = (episode.start, *episode.steps)
        invalid += [task.is_invalid(*pair) for pair in zip(befores, episode.steps, strict=False)]
        outcomes = [(step.action, step.observation) for step in episode.steps]
        for index, outcome in enumerate(outcomes):
            repeated.append(outcome in outcomes[max(index - LOOP_WINDOW, 0) : index])
    return {
        "mean_steps": round(len(repeated) / len(episodes), 2),
        "invalid_actions": None if None in invalid else share_of(invalid),
        "repeated_actions": share_of(repeated),
    }


def share_of(flags: Sequence[bool | None]) -> float:
    """Return the share of true flags, to four decimals, or 0 if there is no flag."""
    return round(sum(map(bool, flags)) / max(len(flags), 1), 4)
