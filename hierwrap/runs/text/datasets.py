"""Building a dataset folder from the train variations, or from other projects' files."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hierwrap.core.episodes import Episode, Job
from hierwrap.core.errors import InputError, check_count
from hierwrap.core.llm import LLM
from hierwrap.core.llm_planner import name_of
from hierwrap.envs.text.task import TextTask
from hierwrap.registry.text_tasks import DEFAULT_TEXT_ENV, TEXT_TASKS, find_text_task
from hierwrap.runs import records
from hierwrap.runs.folder import EPISODES
from hierwrap.runs.text.episode_files import read_episode
from hierwrap.runs.text.foreign_records import Notes
from hierwrap.runs.text.importing import read_foreign, source_files
from hierwrap.runs.text.samples import executor_samples, planner_samples
from hierwrap.runs.user_code import code_digests
from hierwrap.runs.workers import IN_PROCESS, Workers

_SETTINGS = "settings.json"
_JOURNAL = "journal.jsonl"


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
    task = find_text_task(env_id, prompt)
    if llm is not None and not task.takes_cutter:
        raise InputError(f"The expert of {env_id} names the subgoals. Leave out the cutter.")
    if llm is not None and workers != IN_PROCESS:
        raise InputError("A model cuts episodes in this process alone. Leave out the workers.")
    protocol = task.protocols.get(tasks) if isinstance(tasks, str) else None
    names = protocol.tasks if protocol else task.task_names(tasks)
    counts = variations if isinstance(variations, Mapping) else dict.fromkeys(names, variations)
    for name in names:
        check_count("variations", counts.get(name))

    folder = Path(out)
    kinds = ["noisy"] * noisy + ["failing"] * failing
    cutter = "rule" if llm is None else getattr(llm, "fingerprint", None) or name_of(llm)
    draws = {"variations": variations, "noisy": noisy, "failing": failing, "seed": seed}
    settings = {"tasks": names, "cutter": cutter, **draws, **_view(env_id, task)}
    inputs = code_digests({"the environment or its expert": TEXT_TASKS[env_id]})
    # A cutter's values may be state, such as the prompts that it has answered.
    inputs |= code_digests({"the cutter": llm}, with_values=False)
    with closing(task), _claim(folder, settings, inputs):
        jobs = [(name, v) for name in names for v in _draw(task, name, counts[name], seed)]
        if not jobs:
            raise InputError(f"{', '.join(names)} has no train variations. Name other tasks.")
        # One line for each variation, so that an interruption never leaves one half done.
        journal = folder / _JOURNAL
        finished = _read_journal(journal)
        left = [job for job in jobs if job not in finished]
        for index, episodes in workers.map(partial(_play, task, kinds, seed, llm), left):
            rows = [{"format": records.FORMAT, **episode.to_record()} for episode in episodes]
            records.append_records(journal, [{"job": left[index], "episodes": rows}])
            finished[left[index]] = episodes
            if progress is not None:
                progress(len(finished), len(jobs))
        left_out = [job for job in jobs if not finished[job]]
        played = [episode for job in jobs for episode in finished[job]]
        notes = Notes()
        missing = (len(jobs) - len(left_out)) * (1 + len(kinds)) - len(played)
        notes["noisy or failing rollouts that the expert could not finish, left out"] = missing
        return write_dataset(folder, task, played, left_out, notes)


def import_dataset(
    out: str | Path,
    sources: Sequence[str | Path],
    *,
    env_id: str = DEFAULT_TEXT_ENV,
    prompt: str | None = None,
    drop_test_data: bool = False,
) -> dict[str, Any]:
    """Turn other projects' episode files into a dataset, and return its counts.

    A bad record is an error, and nothing is written. The counts' ``notes`` say what was dropped.

    Args:
        sources: Files, and folders to search for them.
        prompt: The prompts that the samples hold, if not the environment's default.
        drop_test_data: Whether to leave out the episodes that training would refuse.
    """
    task = find_text_task(env_id, prompt)
    listed = [sources] if isinstance(sources, str | Path) else sources
    notes = Notes()
    files = source_files(map(Path, listed), notes)
    episodes = [task.imports.adapt(episode) for episode in read_foreign(files, notes)]
    episodes = [
        episode if episode.steps[0].subgoal else task.imports.cut(episode) for episode in episodes
    ]
    settings: dict[str, Any] = {"imported": list(map(str, listed)), **_view(env_id, task)}
    if drop_test_data:
        settings["drop_test_data"] = True
        with closing(task):
            episodes = _without_test_data(task, episodes, notes)
    with _claim(Path(out), settings, {"the imported files": _digest_of_files(files)}):
        return write_dataset(Path(out), task, episodes, notes=notes)


def write_dataset(
    folder: Path,
    task: TextTask,
    episodes: Sequence[Episode],
    left_out: Iterable[Job] = (),
    notes: Notes | None = None,
) -> dict[str, Any]:
    """Write the episodes, both sets of samples and their counts. Return the counts."""
    planner = [sample for episode in episodes for sample in planner_samples(task, episode)]
    executor = []
    demonstrated = []
    for episode in episodes:
        samples = list(executor_samples(task, episode))
        executor += samples
        if episode.is_demonstration:
            demonstrated += samples
    counts = {
        "episodes": dict(Counter(episode.kind for episode in episodes)),
        "solved": sum(episode.score == 100 for episode in episodes),
        "subgoal_sources": dict(Counter(episode.subgoal_source for episode in episodes)),
        "planner_samples": len(planner),
        "executor_samples": len(executor),
        "left_out": list(left_out),
        "notes": {note: count for note, count in (notes or {}).items() if count > 0},
    }
    records.write_records(folder / EPISODES, (episode.to_record() for episode in episodes))
    records.write_records(folder / "planner.jsonl", planner)
    records.write_records(folder / "executor.jsonl", executor)
    records.write_records(folder / "planner-messages.jsonl", map(_messages, planner))
    records.write_records(folder / "executor-messages.jsonl", map(_messages, demonstrated))
    records.write_records(folder / "counts.json", [counts])
    return counts


def check_no_test_data(folder: Path, task: TextTask, episodes: Iterable[Episode]) -> None:
    """Refuse a dataset with an episode of a test, or with one of which that cannot be told."""
    leaks = Counter(filter(None, map(task.imports.leak, episodes)))
    if leaks:
        found = ", and ".join(f"{count} {leak.value}" for leak, count in leaks.items())
        raise InputError(
            f"{folder} holds {found}. Remove them, as `hierwrap data --import` does with "
            "--drop-test-data, or add --set allow_test_data=true, which the result will mention."
        )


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


@contextmanager
def _claim(folder: Path, settings: dict[str, Any], inputs: dict[str, str]) -> Iterator[None]:
    """Hold a folder for one dataset, and refuse one that was begun otherwise.

    Args:
        inputs: Digests of the code and the files that the episodes come from, by name.
    """
    path = folder / _SETTINGS
    stored = next(records.read_records(path), ("", None))[1] if path.exists() else None
    if not isinstance(stored, dict):
        settings = {**settings, "inputs": inputs}
    elif "inputs" in stored:  # The first release stored none.
        settings = {**settings, "inputs": stored["inputs"]}
    with records.claim_folder(folder, _SETTINGS, settings):
        before = settings.get("inputs", inputs)
        changed = [name for name in before | inputs if before.get(name) != inputs.get(name)]
        if changed:
            raise InputError(
                f"{folder} was made before a change to {' and '.join(changed)}. "
                "Undo the change, or give another folder."
            )
        try:
            yield
        finally:
            # A folder that holds nothing yet must not refuse the corrected command.
            if not (folder / _JOURNAL).exists() and not (folder / EPISODES).exists():
                path.unlink()


def _digest_of_files(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def _without_test_data(task: TextTask, episodes: Iterable[Episode], notes: Notes) -> list[Episode]:
    kept = []
    for episode in episodes:
        leak = task.imports.leak(episode)
        if leak is None:
            kept.append(episode)
        else:
            notes[f"{leak.value}, dropped"] += 1
    return kept


def _view(env_id: str, task: TextTask) -> dict[str, str]:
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
