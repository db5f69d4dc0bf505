"""Scoring any text executor under a protocol, with transcripts that let it resume."""

import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict, replace
from functools import partial
from itertools import chain, groupby, zip_longest
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from hierwrap.core.episodes import Episode, Job
from hierwrap.core.errors import InputError, check_choice, check_count
from hierwrap.core.llm_planner import name_of
from hierwrap.core.resume import decoding_of
from hierwrap.envs.text.gym_task import GymTextTask
from hierwrap.envs.text.scores import ADVICE, VERDICT
from hierwrap.envs.text.task import EvalProtocol, TextTask
from hierwrap.registry.environments import batched_env, gym_env
from hierwrap.registry.text_tasks import DEFAULT_TEXT_ENV, find_text_task
from hierwrap.runs.folder import EPISODES
from hierwrap.runs.records import (
    FORMAT,
    append_records,
    check_format,
    claim_folder,
    read_records,
    resume_records,
)
from hierwrap.runs.result import Result, add_counts
from hierwrap.runs.text.costs import recount
from hierwrap.runs.text.episode_files import read_episode
from hierwrap.runs.text.playing import TextExecutor, play
from hierwrap.runs.text.scores import knows_success, tabulate
from hierwrap.runs.workers import IN_PROCESS, Workers

Record = dict[str, Any]

DEFAULT_PROTOCOL = "multi2"
TERMS = "protocol.json"
# Stored only where set, so that an evaluation which was begun without them resumes.
_OPTIONAL_RULES = ("mean_of_episodes", "at_random")
# Every stored protocol begins with these keys. One that lacks such a field has the value given.
_STORED_RULES: dict[str, Any] = {
    "name": "",
    "topics": {},
    "max_steps": 0,
    "max_moves": None,
    "variations": 0,
    "simplifications": "",
}


def run_protocol(
    executor: TextExecutor,
    protocol: str | EvalProtocol = DEFAULT_PROTOCOL,
    *,
    split: str = "test",
    task: str | Sequence[str] | None = None,
    episodes: int = 0,
    worlds: int = 4,
    workers: Workers = IN_PROCESS,
    seed: int = 0,
    out: str | Path | None = None,
    progress: Callable[[int, int], None] | None = None,
    env_id: str = DEFAULT_TEXT_ENV,
    **env_arguments: Any,
) -> Result:
    """Play a protocol's episodes, and return the scores by task and by topic.

    Where the environment does not tell an episode's success or its score's scale, the result has
    ``None`` for that figure, and ``details["unmeasured"]`` says why.

    Args:
        executor: Its ``fingerprint``, or else its name, is stored to guard a resumed evaluation.
        task: Some of the protocol's tasks, instead of all.
        episodes: Plays only this many, spread evenly over the tasks. 0 plays all.
        worlds: How many episodes share a batch.
        workers: Other processes, which get pickled copies of the executor and the planner.
        out: A folder for ``protocol.json`` and ``episodes.jsonl``. What it holds is not replayed.
        progress: Called with the numbers of episodes finished and planned.
        **env_arguments: ``planner`` and the other arguments of the environment ``env_id``.

    >>> def idle(turns):
    ...     return ["focus on air"] * len(turns)
    >>> result = run_protocol(idle, "glider", episodes=1, planner="none")
    >>> result.score, result.protocol
    (0.0, 'glider (1 of its episodes)')
    """
    with closing(find_text_task(env_id)) as text_task:
        rules = find_protocol(text_task, protocol) if isinstance(protocol, str) else protocol
        if isinstance(protocol, str) and out is not None:
            rules = _rules_begun_with(rules, Path(out))
        tasks = rules.tasks if task is None else text_task.task_names(task)
        fixed = text_task.env_arguments(rules, split)
        _check(rules, tasks, episodes, worlds, sorted(fixed.keys() & env_arguments.keys()))
        arguments = {"env_id": env_id, **fixed, **env_arguments}
        with gym_env(**arguments) as env:
            hierarchy = env.get_wrapper_attr("hierarchy")
            report, decoding = hierarchy.report(), decoding_of(hierarchy.planner)
        planned = _jobs(text_task, rules, split)
    jobs = [job for job in planned if job[0] in tasks][: episodes or None]
    if not jobs:
        raise InputError(f"The {split} split has no variation of {', '.join(tasks)}.")
    terms = {"protocol": _rules_table(rules), "split": split, "seed": seed}
    terms |= _players(executor, report, env_arguments) | decoding
    with nullcontext() if out is None else claim_folder(Path(out), TERMS, terms):
        records = {} if out is None else _stored(text_task, Path(out, EPISODES), jobs, report)
        play_jobs = partial(play_records, text_task, arguments, executor, worlds, seed)
        left = [job for job in jobs if job not in records]
        with closing(_spread(play_jobs, left, workers)) as played:
            for record in played:
                records[record["task"], record["variation"]] = record
                if out is not None:
                    append_records(Path(out, EPISODES), [record])
                if progress is not None:
                    progress(len(records), len(jobs))
    label = _label(text_task, rules, split, len(jobs), len(planned))
    return _result(rules, label, [records[job] for job in jobs], report)


def find_protocol(task: TextTask, name: str) -> EvalProtocol:
    """Return a protocol by name. Where there is only one, the default name stands for it."""
    if name == DEFAULT_PROTOCOL and len(task.protocols) == 1:
        (name,) = task.protocols
    check_choice("protocol", name, task.protocols)
    return task.protocols[name]


def stored_terms(folder: Path) -> dict[str, Any]:
    """Return the terms under which the evaluation in a folder began, or nothing if it has none."""
    if (folder / TERMS).exists():
        for place, terms in read_records(folder / TERMS):
            check_format(terms, place)
            return terms
    return {}


def _rules_table(rules: EvalProtocol) -> dict[str, Any]:
    table = _STORED_RULES | asdict(rules)
    return {key: value for key, value in table.items() if value or key not in _OPTIONAL_RULES}


def _rules_begun_with(rules: EvalProtocol, folder: Path) -> EvalProtocol:
    """An evaluation that began before its protocol had a cap on moves goes on without the cap."""
    no_cap: dict[str, Any] = {"max_moves": None}
    table = _rules_table(rules)
    has_cap = table["max_moves"] is not None
    if has_cap and stored_terms(folder).get("protocol") == table | no_cap:
        return replace(rules, **no_cap)
    return rules


def _check(
    rules: EvalProtocol, tasks: Sequence[str], episodes: int, worlds: int, fixed: list[str]
) -> None:
    check_count("episodes", episodes, least=0)
    check_count("worlds", worlds)
    for name in tasks:
        check_choice(f"task of the protocol {rules.name}", name, rules.tasks)
    if fixed:
        raise InputError(f"The protocol {rules.name} sets {fixed[0]}. Leave that argument out.")


def _jobs(task: TextTask, rules: EvalProtocol, split: str) -> list[Job]:
    """List every task's first variation, then every task's second, so that any start is fair."""
    if rules.at_random:
        # All tasks are shuffled, so that protocols with different tasks share one draw.
        rng = np.random.default_rng(0)
        orders = {
            name: rng.permutation(task.variations(name, split)).tolist() for name in task.tasks
        }
    else:
        orders = {name: task.variations(name, split) for name in rules.tasks}
    rows = [
        [(name, variation) for variation in orders[name][: rules.variations]]
        for name in rules.tasks
    ]
    return [job for job in chain.from_iterable(zip_longest(*rows)) if job]


def _players(executor: Any, report: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Return all that is known to decide how an episode goes, for a resumed job to match."""
    plain = {k: v for k, v in arguments.items() if isinstance(v, str | int | float | None)}
    return {
        "executor": getattr(executor, "fingerprint", name_of(executor)),
        "planner": report["fingerprint"],
        "arguments": {k: v for k, v in plain.items() if k not in ("planner", "timeout")},
    }


def _stored(
    task: TextTask, path: Path, jobs: list[Job], report: dict[str, Any]
) -> dict[Job, Record]:
    """Return the records that a file holds of these jobs, with all that a new record has."""
    wanted = set(jobs)
    stored = {}
    for place, record in resume_records(path):
        episode = read_episode(record, place)
        job = episode.task, episode.variation
        if job not in wanted:
            continue
        # Release 0.1.0 stored neither an episode's own counts nor its return.
        if "decisions" not in record.get("planner", {}):
            record["planner"] = recount(record, has_planner=report["spec"] != "none")
        if isinstance(task, GymTextTask) and VERDICT not in record:
            record |= _judged_again(task, episode)
        stored[job] = record
    return stored


def _judged_again(task: GymTextTask, episode: Episode) -> Record:
    judged = task.judge(episode)
    if judged is None:
        raise InputError(
            f"The stored episode of seed {episode.variation} has no return, and the environment "
            "does not repeat it. Evaluate into another folder."
        )
    episode, verdict = judged
    return episode.to_record() | {VERDICT: verdict.to_record()}


def _spread(
    play_jobs: Callable[[list[Job]], Iterator[Record]], jobs: list[Job], workers: Workers
) -> Generator[Record, None, None]:
    """Play here, or else hand each task to a worker, which returns its episodes together."""
    pieces = [list(own) for _, own in groupby(sorted(jobs), itemgetter(0))]
    if workers != IN_PROCESS:
        for _, records in workers.map(partial(_collect, play_jobs), pieces):
            yield from records
    elif jobs:
        yield from play_jobs(jobs)


def _collect(play_jobs: Callable[[list[Job]], Iterator[Record]], jobs: list[Job]) -> list[Record]:
    return list(play_jobs(jobs))


def play_records(
    task: TextTask,
    arguments: dict[str, Any],
    executor: TextExecutor,
    worlds: int,
    seed: int,
    jobs: list[Job],
) -> Iterator[Record]:
    """Yield each episode's record, with what its planning and its actions have cost."""
    with closing(batched_env(num_envs=len(jobs[:worlds]), device=None, **arguments)) as envs:
        for played in play(envs, task, executor, jobs, seed):
            yield {"format": FORMAT, **played.to_record()}


def _label(task: TextTask, rules: EvalProtocol, split: str, played: int, planned: int) -> str:
    """Name a protocol so that another kind of result cannot pass for the published one."""
    notes = ["changed rules"] * (rules != task.protocols.get(rules.name, rules))
    notes += [f"{split} split"] * (split != "test")
    notes += [f"{played} of its episodes"] * (played < planned)
    return f"{rules.name} ({', '.join(notes)})" if notes else rules.name


def _result(
    rules: EvalProtocol, label: str, records: list[Record], report: dict[str, Any]
) -> Result:
    episodes = [read_episode(record, "A transcript") for record in records]
    details = tabulate(rules, episodes)
    success_rate = details["total"]["success_rate"]
    score = details["total"]["score"]

    verdicts = [record[VERDICT] for record in records if VERDICT in record]
    doubts = [verdict["doubt"] for verdict in verdicts if verdict["doubt"]]
    if not knows_success(verdicts):
        success_rate = None
        doubts.append("Some episodes state their success, and others end with full points alone.")
    if doubts:
        score = None
        missing = "score" if success_rate is not None else "score and no success rate"
        details = {"unmeasured": f"The result has no {missing}. {doubts[0]} {ADVICE}"}
        warnings.warn(details["unmeasured"], stacklevel=3)

    details["rules"] = _rules_table(rules)
    for key in ("subgoal_sources", "action_sources", "tokens_used"):
        details[key] = dict(sum((Counter(record.get(key)) for record in records), Counter()))
    names = {key: report[key] for key in ("spec", "fingerprint")}
    planner = add_counts(names, *(record["planner"] for record in records))
    planner["decisions"] = sum(record["planner"]["decisions"] for record in records)
    return Result(
        success_rate=success_rate,
        mean_return=float(np.mean(list(map(_return_of, records, episodes)))),
        episodes=len(episodes),
        planner=planner,
        score=score,
        protocol=label,
        details=details,
    )


def _return_of(record: Record, episode: Episode) -> float:
    """ScienceWorld needs no verdict: its rewards add up to its score over 100."""
    return record[VERDICT]["return"] if VERDICT in record else episode.score / 100
