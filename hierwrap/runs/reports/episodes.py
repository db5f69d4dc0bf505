"""Stored episodes of either kind, as the steps that the page's viewer shows."""

import itertools
from typing import Any

from hierwrap.core.errors import InputError
from hierwrap.runs.folder import EPISODES
from hierwrap.runs.records import read_records
from hierwrap.runs.reports.groups import FinishedRun

EPISODES_PER_GROUP = 8


def viewable_episodes(run: FinishedRun) -> list[dict[str, Any]]:
    path = run.folder / EPISODES
    records = itertools.islice(read_records(path), EPISODES_PER_GROUP) if path.exists() else []
    episodes = []
    for number, (place, record) in enumerate(records, start=1):
        try:
            episodes.append(
                _text_episode(record) if "task" in record else _team_episode(record, number)
            )
        except (KeyError, TypeError) as error:
            raise InputError(f"{place}: this is no episode ({error!r}). Evaluate again.") from None
    return [episode for episode in episodes if episode["steps"]]


def _team_episode(record: dict[str, Any], number: int) -> dict[str, Any]:
    outcome = "won" if record["success"] else "lost"
    if record["success"] is None:
        outcome = f"return {record['return']:.2f}"
    return {"title": f"episode {number}, {outcome}", "steps": record.get("transcript", [])}


def _text_episode(record: dict[str, Any]) -> dict[str, Any]:
    steps = [
        {
            "subgoal": step["subgoal"],
            "action": step["action"],
            "observation": step["observation"],
            "env_reward": (step["score"] - before["score"]) / 100,
            "exchanges": [e for e in record.get("exchanges", []) if e["step"] == index],
        }
        for index, (before, step) in enumerate(
            itertools.pairwise([record["start"], *record["steps"]])
        )
    ]
    return {"title": "{task} {variation}, score {score}".format(**record), "steps": steps}
