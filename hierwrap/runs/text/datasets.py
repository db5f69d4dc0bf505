"""Building a dataset folder from the train variations."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hierwrap.core.episodes import Episode, Job
from hierwrap.core.errors import InputError, check_count
from hierwrap.core.llm import LLM
from hierwrap.core.llm_planner import name_of
from hierwrap.core.text_task import TextTask
from hierwrap.registry.text_tasks import DEFAULT_TEXT_ENV, find_text_task
from hierwrap.runs import records
from hierwrap.runs.folder import EPISODES
from hierwrap.runs.text.episode_files import read_episode
from hierwrap.runs.text.importing import read_foreign
from hierwrap.runs.text.samples import executor_samples, planner_samples
from hierwrap.runs.workers import IN_PROCESS, Workers

_SETTINGS = "settings.json"


def build_dataset(
    out: str | Path,
    tasks: str | Sequence[str] = "all",
    *,
    variations: int | Mapping[str, int] = 10,
    noisy: int = 1,
    failing: int = 1,
    seed: int = 0,
    llm: LLM | None = None,
    workers: Workers = IN_PROCESS,
    progress: Callable[[int, int], None] | None = None,
    env_id: str = DEFAULT_TEXT_ENV,
    prompt: str | None = None,
) -> dict[str, Any]:
    """Build or resume a dataset, and return its counts. Equal settings give equal files.

    Args:
        tasks: Names of tasks, ``"all"``, or the name of a protocol for its tasks.
        variations: The most train variations of each task, drawn at random; or that by task.
        noisy: How many rollouts of each variation have harmless random actions mixed in.
        failing: How many more have a random action that spoils the task.
        llm: Cuts demonstrations into subgoals, in place of the rule.
        workers: Where variations are played. The files do not depend on it.
        progress: Called with the numbers of variations finished and planned.
        prompt: The prompts that the samples hold, if not the environment's default.
    """
    for name, count in {"noisy": noisy, "failing": failing, "seed": seed}.items():
        check_count(name, count, least=0, most=math.inf if name == "seed" else 1_000_000)
    if llm is not None and workers != IN_PROCESS:
        raise InputError("A model cuts episodes in this process alone. Leave out the workers.")
    folder, kinds = Path(out), ["noisy"] * noisy + ["failing"] * failing
    cutter = "rule" if llm is None else getattr(llm, "fingerprint", None) or name_of(llm)
    draws = {"variations": variations, "noisy": noisy, "failing": failing, "seed": seed}
    task = find_text_task(env_id, prompt)
    protocol = task.protocols.get(tasks) if isinstance(tasks, str) else None
    names = protocol.tasks if protocol else task.task_names(tasks)
    counts = variations if isinstance(variations, Mapping) else dict.fromkeys(names, variations)
    for name in names:
        check_count("variations", counts.get(name))
    settings = {"tasks": names, "cutter": cutter, **draws, **_identity(env_id, task)}
    with closing(task), records.claim_folder(folder, _SETTINGS, settings):
        jobs = [(name, v) for name in names for v in _draw(task, name, counts[name], seed)]
        # One line for each variation, so that an interruption never leaves one half done.
        journal = folder / "journal.jsonl"
        finished = _read_journal(journal)
        left = [job for job in jobs if job not in finished]
        for index, episodes in workers.map(partial(_play, task, kinds, seed, llm), left):
            rows = [{"format": records.FORMAT, **episode.to_record()} for episode in episodes]
            records.append_records(journal, [{"job": left[index], "episodes": rows}])
            finished[left[index]] = episodes
            if progress is not None:
                progress(len(finished), len(jobs))
        left_out = [job for job in jobs if not finished[job]]
        return write_dataset(folder, task, [e for job in jobs for e in finished[job]], left_out)


def import_dataset(
    out: str | Path,
    sources: Sequence[str | Path],
    *,
    env_id: str = DEFAULT_TEXT_ENV,
    prompt: str | None = None,
) -> dict[str, Any]:
    """Turn other projects' episode files into a dataset. A bad record leaves no trace."""
    task = find_text_task(env_id, prompt)
    episodes = [e if e.steps[0].subgoal else task.cut(e) for e in read_foreign(map(Path, sources))]
    settings = {"imported": list(map(str, sources)), **_identity(env_id, task)}
    with records.claim_folder(Path(out), _SETTINGS, settings):
        return write_dataset(Path(out), task, episodes)


def write_dataset(
    folder: Path, task: TextTask, episodes: Sequence[Episode], left_out: Iterable[Job] = ()
) -> dict[str, Any]:
    """Write the episodes, both sets of samples and their counts. Return the counts."""
    planner = [sample for episode in episodes for sample in planner_samples(task, episode)]
    executor = [sample for episode in episodes for sample in executor_samples(task, episode)]
    counts = {
        "episodes": dict(Counter(episode.kind for episode in episodes)),
        "subgoal_sources": dict(Counter(episode.subgoal_source for episode in episodes)),
        "planner_samples": len(planner),
        "executor_samples": len(executor),
        "left_out": list(left_out),
    }
    records.write_records(folder / EPISODES, (episode.to_record() for episode in episodes))
    records.write_records(folder / "planner.jsonl", planner)
    records.write_records(folder / "executor.jsonl", executor)
    shown = (s for e in episodes if e.is_demonstration for s in executor_samples(task, e))
    records.write_records(folder / "planner-messages.jsonl", map(_messages, planner))
    records.write_records(folder / "executor-messages.jsonl", map(_messages, shown))
    records.write_records(folder / "counts.json", [counts])
    return counts


def check_origin(folder: Path, env_id: str) -> None:
    """Refuse a dataset that was made for another environment."""
    path = folder / _SETTINGS
    for place, settings in records.read_records(path) if path.exists() else ():
        records.check_format(settings, place)
        if (origin := settings.get("env_id", DEFAULT_TEXT_ENV)) != env_id:
            raise InputError(
                f"{folder} was made for {origin}. Make it with `hierwrap data --env {env_id}`."
            )


def _messages(sample: dict[str, Any]) -> dict[str, Any]:
    turns = {"user": sample["prompt"], "assistant": sample["reply"]}
    return {"messages": [{"role": role, "content": text} for role, text in turns.items()]}


def _identity(env_id: str, task: TextTask) -> dict[str, str]:
    """The first datasets were all of one kind, and do not name it."""
    is_first_kind = (env_id, task.prompt) == (DEFAULT_TEXT_ENV, "short")
    return {} if is_first_kind else {"env_id": env_id, "prompt": task.prompt}


def _draw(task: TextTask, name: str, count: int, seed: int) -> list[int]:
    """Draw at random, as neighbouring variations often differ in little."""
    rng = np.random.default_rng([seed, task.tasks.index(name)])
    return sorted(rng.permutation(task.variations(name, "train"))[:count].tolist())


def _play(task: TextTask, kinds: list[str], seed: int, llm: LLM | None, job: Job) -> list[Episode]:
    rng = np.random.default_rng([seed, task.tasks.index(job[0]), job[1]])
    return task.demonstrate(job, kinds, rng, llm)


def _read_journal(path: Path) -> dict[Job, list[Episode]]:
    finished = {}
    for place, entry in records.resume_records(path):
        records.check_format(entry, place)
        match entry:
            case {"job": [str(task), int(variation)], "episodes": list(rows)}:
                finished[task, variation] = [read_episode(row, place) for row in rows]
            case _:
                raise InputError(f"{place}: this entry is damaged. Delete its line, and resume.")
    return finished
