"""Building a dataset folder from the train variations."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hierwrap.core.errors import check_count
from hierwrap.core.llm import LLM
from hierwrap.core.llm_planner import name_of
from hierwrap.envs.scienceworld import ScienceWorld
from hierwrap.envs.scienceworld.tasks import TASKS, task_names
from hierwrap.runs.scienceworld.cutting import cut_by_llm, cut_by_rule
from hierwrap.runs.scienceworld.demonstrations import demonstrate, spoil
from hierwrap.runs.scienceworld.episodes import Episode
from hierwrap.runs.scienceworld.importing import read_foreign
from hierwrap.runs.scienceworld.records import (
    EPISODES,
    FORMAT,
    append_records,
    check_format,
    claim_folder,
    resume_records,
    write_records,
)
from hierwrap.runs.scienceworld.samples import executor_samples, planner_samples

_SETTINGS = "settings.json"


def build_dataset(
    out: str | Path,
    tasks: str | Sequence[str] = "all",
    *,
    variations: int = 10,
    noisy: int = 1,
    failing: int = 1,
    seed: int = 0,
    llm: LLM | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> dict[str, Any]:
    """Build or resume a dataset, and return its counts. Equal settings give equal files.

    Args:
        variations: The most train variations of each task, drawn at random.
        noisy: How many rollouts of each variation have harmless random actions mixed in.
        failing: How many more have a random ``focus on``, which nearly always fails the task.
        llm: Cuts demonstrations into subgoals, in place of the rule.
        progress: Called with the numbers of variations finished and planned.
    """
    check_count("variations", variations)
    for name, count in {"noisy": noisy, "failing": failing, "seed": seed}.items():
        check_count(name, count, least=0)
    folder, kinds = Path(out), ["noisy"] * noisy + ["failing"] * failing
    cutter = "rule" if llm is None else getattr(llm, "fingerprint", None) or name_of(llm)
    draws = {"variations": variations, "noisy": noisy, "failing": failing, "seed": seed}
    settings = {"tasks": task_names(tasks), "cutter": cutter, **draws}
    with ScienceWorld(tasks, "train") as env, claim_folder(folder, _SETTINGS, settings):
        jobs = [(task, v) for task in env.tasks for v in _draw(env, task, variations, seed)]
        # One line for each variation, so that an interruption never leaves one half done.
        journal = folder / "journal.jsonl"
        for index in range(len(resume_records(journal)), len(jobs)):
            episodes = _play(env, *jobs[index], kinds, seed, llm)
            records = [{"format": FORMAT, **episode.to_record()} for episode in episodes]
            append_records(journal, [{"job": jobs[index], "episodes": records}])
            if progress is not None:
                progress(index + 1, len(jobs))
        return write_dataset(folder, *_read_journal(journal))


def import_dataset(out: str | Path, sources: Sequence[str | Path]) -> dict[str, Any]:
    """Turn files in Multi²'s or Glider's keys into a dataset. A bad record leaves no trace."""
    episodes = list(read_foreign(map(Path, sources)))
    with claim_folder(Path(out), _SETTINGS, {"imported": list(map(str, sources))}):
        return write_dataset(Path(out), episodes)


def write_dataset(
    folder: Path, episodes: Sequence[Episode], left_out: Iterable[Any] = ()
) -> dict[str, Any]:
    """Write the episodes, both sets of samples and their counts. Return the counts."""
    planner = [sample for episode in episodes for sample in planner_samples(episode)]
    executor = [sample for episode in episodes for sample in executor_samples(episode)]
    counts = {
        "episodes": dict(Counter(episode.kind for episode in episodes)),
        "subgoal_sources": dict(Counter(episode.subgoal_source for episode in episodes)),
        "planner_samples": len(planner),
        "executor_samples": len(executor),
        "left_out": list(left_out),
    }
    write_records(folder / EPISODES, (episode.to_record() for episode in episodes))
    write_records(folder / "planner.jsonl", planner)
    write_records(folder / "executor.jsonl", executor)
    write_records(folder / "counts.json", [counts])
    return counts


def _draw(env: ScienceWorld, task: str, count: int, seed: int) -> list[int]:
    """Draw at random, as neighbouring variations differ in little but a box's colour."""
    rng = np.random.default_rng([seed, TASKS.index(task)])
    return sorted(rng.permutation(env.variations(task))[:count].tolist())


def _play(
    env: ScienceWorld, task: str, variation: int, kinds: list[str], seed: int, llm: LLM | None
) -> list[Episode]:
    demo = demonstrate(env, task, variation)
    if demo is None:
        return []
    demo = cut_by_rule(demo) if llm is None else cut_by_llm(demo, llm)
    rng = np.random.default_rng([seed, TASKS.index(task), variation])
    return [demo, *(spoil(env, demo, kind, rng) for kind in kinds)]


def _read_journal(path: Path) -> tuple[list[Episode], list[Any]]:
    """Return the episodes, and the variations whose gold path did not reach 100."""
    episodes, left_out = [], []
    for place, entry in resume_records(path):
        check_format(entry, place)
        episodes += [Episode.from_record(record, place) for record in entry.get("episodes", [])]
        left_out += [] if entry.get("episodes") else [entry.get("job")]
    return episodes, left_out
