"""Makes a dataset folder, by playing an expert on train variations or by importing files.

The folder holds the episodes, and the samples of both roles. ``docs/reference/datasets.md`` lists
its files.

A text benchmark has named *tasks*, each with numbered *variations*, and a *job* is one variation of
one task. The two *roles* are the planner and the executor. To *cut* an episode is to split its
steps into subgoals, and the *cutter* is the code or the language model that does so. A *leak* is
the reason why an episode must not be trained on: it is, or may be, of a test variation.
"""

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
from hierwrap.core.errors import InputError, check_choice, check_count
from hierwrap.core.llm import LLM
from hierwrap.core.llm_planner import name_of
from hierwrap.envs.text.finding import with_subgoals
from hierwrap.envs.text.task import TextTask
from hierwrap.registry.environments import ENVIRONMENTS
from hierwrap.registry.text_tasks import DEFAULT_TEXT_ENV, find_text_task
from hierwrap.runs import records
from hierwrap.runs.folder import EPISODES
from hierwrap.runs.text.episode_files import read_episode
from hierwrap.runs.text.foreign_records import Notes
from hierwrap.runs.text.importing import read_foreign, source_files
from hierwrap.runs.text.samples import (
    ExecutorSample,
    PlannerSample,
    executor_samples,
    planner_samples,
)
from hierwrap.runs.user_code import code_digests
from hierwrap.runs.workers import IN_PROCESS, Workers

_SETTINGS = "settings.json"
# The journal has one line for each variation, so an interruption never leaves one half stored.
_JOURNAL = "journal.jsonl"
_MOST_ROLLOUTS = 1_000_000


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
    env_arguments: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Build or resume a dataset, and return its counts. Equal settings give equal files.

    Args:
        out: The dataset's folder.
        tasks: Names of tasks, ``"all"``, or the name of a protocol for its tasks.
        variations: The most train variations of each task, drawn at random. A dict gives
            each task's count.
        noisy: How many rollouts of each variation have harmless random actions mixed in.
        failing: How many more have a random action that fails the task.
        seed: Decides the variations and the random actions.
        llm: Cuts demonstrations into subgoals, in place of the expert, the rule or the finder.
        workers: Where variations are played. The files do not depend on it.
        progress: Called with the numbers of variations finished and planned.
        env_id: A registered text environment.
        prompt: The prompts that the samples hold, if not the environment's default.
        env_arguments: For the flat environment of an id from ``register_text``.
    """
    check_count("noisy", noisy, least=0, most=_MOST_ROLLOUTS)
    check_count("failing", failing, least=0, most=_MOST_ROLLOUTS)
    check_count("seed", seed, least=0, most=math.inf)
    task = _configured_task(env_id, prompt, env_arguments or {})
    if llm is not None and workers != IN_PROCESS:
        raise InputError("A model cuts episodes in this process alone. Leave out the workers.")
    protocol = task.protocols.get(tasks) if isinstance(tasks, str) else None
    names = protocol.tasks if protocol else task.task_names(tasks)
    counts = variations if isinstance(variations, Mapping) else dict.fromkeys(names, variations)
    for name in names:
        check_count("variations", counts.get(name))

    folder = Path(out)
    kinds = rollout_kinds(noisy, failing)
    settings = {
        "tasks": names,
        "cutter": _name_of_cutter(llm),
        "variations": variations,
        "noisy": noisy,
        "failing": failing,
        "seed": seed,
        **_view_settings(env_id, task),
    }
    inputs = code_digests({"the environment or its expert": ENVIRONMENTS[env_id].text_task})
    # A cutter's values may be state, such as the prompts that it has answered.
    inputs |= code_digests({"the cutter": llm}, with_values=False)
    with closing(task), _claim(folder, settings, inputs):
        jobs = [job for name in names for job in _draw_jobs(task, name, counts[name], seed)]
        if not jobs:
            raise InputError(f"{', '.join(names)} has no train variations. Name other tasks.")
        play = partial(_play, task, kinds, seed, llm)
        finished = _play_all(play, jobs, folder / _JOURNAL, workers, progress)

        left_out = [job for job in jobs if not finished[job]]
        played = with_subgoals([episode for job in jobs for episode in finished[job]])
        # Each solved variation should give the expert's episode, and one for each of the kinds.
        expected = (len(jobs) - len(left_out)) * (1 + len(kinds))
        missing = expected - len(played)
        notes = Notes()
        notes["noisy or failing rollouts that the expert could not finish, left out"] = missing
        return write_dataset(folder, task, played, left_out, notes)


def import_dataset(
    out: str | Path,
    sources: Sequence[str | Path],
    *,
    env_id: str = DEFAULT_TEXT_ENV,
    prompt: str | None = None,
    drop_test_data: bool = False,
    llm: LLM | None = None,
    env_arguments: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Turn other projects' episode files into a dataset, and return its counts.

    A bad record is an error, and nothing is written. The counts' ``notes`` say what was dropped.

    Args:
        out: The dataset's folder.
        sources: Files, and folders to search for them.
        env_id: A registered text environment.
        prompt: The prompts that the samples hold, if not the environment's default.
        drop_test_data: Whether to leave out the episodes that training would refuse.
        llm: Cuts the episodes that have no subgoals.
        env_arguments: As for `build_dataset`.
    """
    task = _configured_task(env_id, prompt, env_arguments or {})
    listed = [sources] if isinstance(sources, str | Path) else sources
    notes = Notes()
    files = source_files(map(Path, listed), notes)
    episodes = []
    for foreign in read_foreign(files, notes):
        # This names and words the episode's task as the live environment does.
        episode = task.imports.adapt(foreign)
        episodes.append(episode if episode.has_subgoals else task.imports.cut(episode, llm))

    settings: dict[str, Any] = {"imported": list(map(str, listed)), **_view_settings(env_id, task)}
    if drop_test_data:
        settings["drop_test_data"] = True
        with closing(task):
            episodes = _without_test_data(task, episodes, notes)
    if llm is not None:
        settings["cutter"] = _name_of_cutter(llm)
    with _claim(Path(out), settings, {"the imported files": _digest_of_files(files)}):
        return write_dataset(Path(out), task, with_subgoals(episodes), notes=notes)


def write_dataset(
    folder: Path,
    task: TextTask,
    episodes: Sequence[Episode],
    left_out: Iterable[Job] = (),
    notes: Notes | None = None,
) -> dict[str, Any]:
    """Write the episodes, both roles' samples and their counts. Return the counts.

    Args:
        left_out: The variations that the expert could not solve.
        notes: What else was dropped.
    """
    demonstrations = [episode for episode in episodes if episode.is_demonstration]
    planner = [sample for demo in demonstrations for sample in planner_samples(task, demo)]
    executor: list[ExecutorSample] = []
    demonstrated: list[ExecutorSample] = []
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
    records.write_records(folder / "planner.jsonl", map(dict, planner))
    records.write_records(folder / "executor.jsonl", map(dict, executor))
    records.write_records(folder / "planner-messages.jsonl", map(_messages, planner))
    records.write_records(folder / "executor-messages.jsonl", map(_messages, demonstrated))
    records.write_records(folder / "counts.json", [counts])
    return counts


def check_no_test_data(folder: Path, task: TextTask, episodes: Iterable[Episode]) -> None:
    """Refuse a dataset with an episode that comes from a test variation, or that may do so."""
    verdicts = [task.imports.leak(episode) for episode in episodes]
    leaks = Counter(leak for leak in verdicts if leak is not None)
    if leaks:
        found = ", and ".join(f"{count} {leak.value}" for leak, count in leaks.items())
        raise InputError(
            f"{folder} holds {found}. Remove them, as `hierwrap data --import` does with "
            "--drop-test-data, or add --set allow_test_data=true, which the result will mention."
        )


def check_origin(folder: Path, env_id: str) -> None:
    """Refuse a dataset that was made for another environment."""
    path = folder / _SETTINGS
    if not path.exists():
        return
    for place, settings in records.read_records(path):
        records.check_format(settings, place)
        origin = settings.get("env_id", DEFAULT_TEXT_ENV)
        if origin != env_id:
            raise InputError(
                f"{folder} was made for {origin}. Make it with `hierwrap data --env {env_id}`."
            )


def _messages(sample: PlannerSample | ExecutorSample) -> dict[str, Any]:
    """Return a sample as a chat, which is what TRL's ``SFTTrainer`` reads."""
    question = {"role": "user", "content": sample["prompt"]}
    answer = {"role": "assistant", "content": sample["reply"]}
    return {"messages": [question, answer]}


def _name_of_cutter(llm: LLM | None) -> str:
    if llm is None:
        return "rule"
    # A user's function has no fingerprint.
    return getattr(llm, "fingerprint", None) or name_of(llm)


@contextmanager
def _claim(folder: Path, settings: dict[str, Any], inputs: dict[str, str]) -> Iterator[None]:
    """Hold a folder for one dataset, and refuse one that was started from other inputs.

    Args:
        inputs: Digests of the code and the files that the episodes come from, by name.
    """
    path = folder / _SETTINGS
    stored = None
    if path.exists():
        _, stored = next(records.read_records(path), ("", None))
    # A stored folder is claimed with its stored inputs, as the check below has a clearer message.
    if not isinstance(stored, dict):
        settings = {**settings, "inputs": inputs}
    elif "inputs" in stored:  # Release 0.1.0 stored none.
        settings = {**settings, "inputs": stored["inputs"]}
    with records.claim_folder(folder, _SETTINGS, settings):
        before = settings.get("inputs", inputs)
        all_names = before | inputs
        changed = [name for name in all_names if before.get(name) != inputs.get(name)]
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


def _configured_task(env_id: str, prompt: str | None, arguments: Mapping[str, Any]) -> TextTask:
    """Return an id's text task, and refuse an argument that would not change its episodes."""
    task = find_text_task(env_id, prompt, arguments)
    for name in arguments:
        check_choice(
            "argument of the flat environment", name.lower(), map(str.lower, task.env_options)
        )
    return task


def _view_settings(env_id: str, task: TextTask) -> dict[str, Any]:
    """Return the ``env_id``, the ``prompt`` and any ``env`` to store, unless they are defaults."""
    if (env_id, task.prompt) == (DEFAULT_TEXT_ENV, "short"):
        return {}
    settings: dict[str, Any] = {"env_id": env_id, "prompt": task.prompt}
    if task.env_options:
        settings["env"] = dict(task.env_options)
    return settings


def _draw_jobs(task: TextTask, name: str, count: int, seed: int) -> list[Job]:
    """Draw a task's train variations at random, as neighbouring ones often differ in little."""
    rng = np.random.default_rng([seed, task.tasks.index(name)])
    shuffled = rng.permutation(task.variations(name, "train"))
    return [(name, variation) for variation in sorted(shuffled[:count].tolist())]


def _play_all(
    play: Callable[[Job], list[Episode]],
    jobs: list[Job],
    journal: Path,
    workers: Workers,
    progress: Callable[[int, int], None] | None,
) -> dict[Job, list[Episode]]:
    """Return each job's episodes. Those that the journal lacks are played, and added to it."""
    finished = _read_journal(journal)
    pending = [job for job in jobs if job not in finished]
    for index, episodes in workers.map(play, pending):
        job = pending[index]
        rows = [{"format": records.FORMAT, **episode.to_record()} for episode in episodes]
        records.append_records(journal, [{"job": job, "episodes": rows}])
        finished[job] = episodes
        if progress is not None:
            progress(len(finished), len(jobs))
    return finished


def _play(task: TextTask, kinds: list[str], seed: int, llm: LLM | None, job: Job) -> list[Episode]:
    """Play one variation with a fresh generator, so that the jobs' order does not matter."""
    name, variation = job
    rng = np.random.default_rng([seed, task.tasks.index(name), variation])
    return task.demonstrate(job, kinds, rng, llm)


def rollout_kinds(noisy: int, failing: int) -> list[str]:
    """Return the kind of each rollout that follows a variation's demonstration."""
    return ["noisy"] * noisy + ["failing"] * failing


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
