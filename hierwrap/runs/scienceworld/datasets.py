"""Building a dataset folder from the train variations."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from hierwrap.core.errors import InputError, check_count
from hierwrap.core.llm import LLM
from hierwrap.core.llm_planner import name_of
from hierwrap.envs.scienceworld import ScienceWorld
from hierwrap.envs.scienceworld.tasks import TASKS, task_names
from hierwrap.runs.folder import EPISODES
from hierwrap.runs.records import (
    FORMAT,
    append_records,
    check_format,
    claim_folder,
    resume_records,
    write_records,
)
from hierwrap.runs.scienceworld.cutting import cut_by_llm, cut_by_rule
from hierwrap.runs.scienceworld.demonstrations import demonstrate, spoil
from hierwrap.runs.scienceworld.episodes import Episode, Job
from hierwrap.runs.scienceworld.importing import read_foreign
from hierwrap.runs.scienceworld.samples import executor_samples, planner_samples
from hierwrap.runs.workers import IN_PROCESS, Workers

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
    workers: Workers = IN_PROCESS,
    progress: Callable[[int, int], None] | None = None,
) -> dict[str, Any]:
    """Build or resume a dataset, and return its counts. Equal settings give equal files.

    Args:
        variations: The most train variations of each task, drawn at random.
        noisy: How many rollouts of each variation have harmless random actions mixed in.
        failing: How many more have a random ``focus on``, which nearly always fails the task.
        llm: Cuts demonstrations into subgoals, in place of the rule.
        workers: Where variations are played. The files do not depend on it.
        progress: Called with the numbers of variations finished and planned.
    """
    check_count("variations", variations)
    for name, count in {"noisy": noisy, "failing": failing, "seed": seed}.items():
        check_count(name, count, least=0)
    if llm is not None and workers != IN_PROCESS:
        raise InputError("A model cuts episodes in this process alone. Leave out the workers.")
    folder, kinds = Path(out), ["noisy"] * noisy + ["failing"] * failing
    cutter = "rule" if llm is None else getattr(llm, "fingerprint", None) or name_of(llm)
    draws = {"variations": variations, "noisy": noisy, "failing": failing, "seed": seed}
    settings = {"tasks": task_names(tasks), "cutter": cutter, **draws}
    with closing(_world()) as env, claim_folder(folder, _SETTINGS, settings):
        jobs = [(task, v) for task in task_names(tasks) for v in _draw(env, task, variations, seed)]
        # One line for each variation, so that an interruption never leaves one half done.
        journal = folder / "journal.jsonl"
        finished = _read_journal(journal)
        left = [job for job in jobs if job not in finished]
        for index, episodes in workers.map(partial(_play, kinds, seed, llm), left):
            records = [{"format": FORMAT, **episode.to_record()} for episode in episodes]
            append_records(journal, [{"job": left[index], "episodes": records}])
            finished[left[index]] = episodes
            if progress is not None:
                progress(len(finished), len(jobs))
        left_out = [job for job in jobs if not finished[job]]
        return write_dataset(folder, [e for job in jobs for e in finished[job]], left_out)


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


@cache
def _world() -> ScienceWorld:
    """Return this process's environment, so that a worker starts one JVM for all its jobs."""
    return ScienceWorld("all", "train")


def _play(kinds: list[str], seed: int, llm: LLM | None, job: Job) -> list[Episode]:
    """Return a variation's episodes; none, if its gold path does not reach 100."""
    task, variation = job
    if (demo := demonstrate(_world(), task, variation)) is None:
        return []
    demo = cut_by_rule(demo) if llm is None else cut_by_llm(demo, llm)
    rng = np.random.default_rng([seed, TASKS.index(task), variation])
    return [demo, *(spoil(_world(), demo, kind, rng) for kind in kinds)]


def _read_journal(path: Path) -> dict[Job, list[Episode]]:
    finished = {}
    for place, entry in resume_records(path):
        check_format(entry, place)
        match entry:
            case {"job": [str(task), int(variation)], "episodes": list(records)}:
                finished[task, variation] = [Episode.from_record(r, place) for r in records]
            case _:
                raise InputError(f"{place}: this entry is damaged. Delete its line, and resume.")
    return finished
