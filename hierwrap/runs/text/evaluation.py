"""Scores any text executor under a benchmark's protocol. Its stored episodes let it resume.

A benchmark has named *tasks*, each with numbered *variations*, and a *job* is one variation of one
task. A *record* is one episode's line in ``episodes.jsonl``. An evaluation's *terms* are all that
must stay the same for it to resume, and ``protocol.json`` stores them.

A *topic* is a group of tasks whose scores are reported together. ``rules`` is always a protocol.
``report`` is the hierarchy's report, whose ``spec`` and ``fingerprint`` identify the planner.

A user's environment adds a *verdict* to each record. It holds the return, the success, whether the
success was stated (``has_signal``), and any evidence against the score's scale (``doubt``).
"""

import dataclasses
import json
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from hierwrap.core.abilities import HasFingerprint, implements
from hierwrap.core.episodes import Episode, Job
from hierwrap.core.errors import InputError, check_choice, check_count
from hierwrap.core.llm_planner import name_of
from hierwrap.core.resume import decoding_of
from hierwrap.envs.text.gym_task import GymTextTask
from hierwrap.envs.text.scores import ADVICE, VERDICT
from hierwrap.envs.text.task import EvalProtocol, TextTask
from hierwrap.registry.environments import gym_env
from hierwrap.registry.text_tasks import DEFAULT_TEXT_ENV, find_text_task
from hierwrap.runs.choices import describe_choices
from hierwrap.runs.folder import EPISODES, PROTOCOL
from hierwrap.runs.migrations import (
    as_stored_rules,
    began_without_move_cap,
    guards_nested_arguments,
    recount_planner,
)
from hierwrap.runs.records import (
    append_records,
    check_format,
    claim_folder,
    read_records,
    resume_records,
)
from hierwrap.runs.result import Result, add_counts
from hierwrap.runs.scores import tabulate, tabulate_metrics
from hierwrap.runs.text.diagnosis import describe_actions
from hierwrap.runs.text.episode_files import read_episode
from hierwrap.runs.text.playing import Record, TextExecutor, play_records, stored_decisions
from hierwrap.runs.workers import IN_PROCESS, Workers

DEFAULT_PROTOCOL = "multi2"

T = TypeVar("T")
PlayJobs = Callable[[list[Job]], Iterator[Record]]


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
        executor: Takes a list of turns, and returns an action for each. Its ``fingerprint``, or
            else its name, is stored, so that only the same executor can resume the evaluation.
        protocol: The name of one of the environment's protocols, or a protocol.
        split: ``"train"``, ``"dev"`` or ``"test"``.
        task: Some of the protocol's tasks, instead of all.
        episodes: Plays only this many, spread evenly over the tasks. 0 plays all.
        worlds: How many episodes share a batch.
        workers: Other processes, which get pickled copies of the executor and the planner.
        seed: Seeds the planner's random choices. The variations do not depend on it.
        out: A folder for ``protocol.json`` and ``episodes.jsonl``. What it holds is not replayed.
        progress: Called with the numbers of episodes finished and planned.
        env_id: A text environment's id.
        **env_arguments: ``planner`` and the environment's other arguments.

    >>> def idle(turns):
    ...     return ["focus on air"] * len(turns)
    >>> result = run_protocol(idle, "glider", episodes=1, planner="none")
    >>> result.score, result.protocol
    (0.0, 'glider (1 of its episodes)')
    """
    check_count("episodes", episodes, least=0)
    check_count("worlds", worlds)
    folder = None if out is None else Path(out)
    with closing(find_text_task(env_id, arguments={**env_arguments, "task": task})) as text_task:
        rules = _find_rules(text_task, protocol, folder)
        tasks = rules.tasks if task is None else text_task.task_names(task)
        for name in tasks:
            check_choice(f"task of the protocol {rules.name}", name, rules.tasks)
        arguments = _all_arguments(text_task, rules, split, env_id, env_arguments)
        with gym_env(**arguments) as env:
            hierarchy = env.get_wrapper_attr("hierarchy")
            report = hierarchy.report()
            decoding = decoding_of(hierarchy.planner)  # a digest of its server and settings, or {}
        all_jobs = _protocol_jobs(text_task, rules, split)

    jobs = [(name, variation) for name, variation in all_jobs if name in tasks]
    if episodes:
        jobs = jobs[:episodes]
    if not jobs:
        raise InputError(f"The {split} split has no variation of {', '.join(tasks)}.")

    records: dict[Job, Record] = {}
    with ExitStack() as stack:
        if folder is not None:
            terms = {
                "protocol": _rules_table(rules),
                "split": split,
                "seed": seed,
                **_describe_agent(executor, report, env_arguments),
                **decoding,
            }
            if guards_nested_arguments(stored_terms(folder)):
                terms["nested_arguments"] = _nested_arguments(env_arguments)
            stack.enter_context(claim_folder(folder, PROTOCOL, terms))
            records = _stored_records(text_task, folder / EPISODES, jobs, report)

        play_jobs = partial(play_records, text_task, arguments, executor, worlds, seed)
        unplayed = [job for job in jobs if job not in records]
        new_records = stack.enter_context(closing(_play_on(workers, play_jobs, unplayed)))
        for record in new_records:
            records[record["task"], record["variation"]] = record
            if folder is not None:
                append_records(folder / EPISODES, [record])
            if progress is not None:
                progress(len(records), len(jobs))

    label = _protocol_label(text_task, rules, split, played=len(jobs), planned=len(all_jobs))
    return _summarise(text_task, rules, label, [records[job] for job in jobs], report)


def find_protocol(task: TextTask, name: str) -> EvalProtocol:
    """Return a protocol by name. Where there is only one, the default name stands for it."""
    if name == DEFAULT_PROTOCOL and len(task.protocols) == 1:
        (name,) = task.protocols
    check_choice("protocol", name, task.protocols)
    return task.protocols[name]


def stored_terms(folder: Path) -> dict[str, Any]:
    """Return the ``protocol.json`` of the evaluation in a folder, or nothing if it has none."""
    if (folder / PROTOCOL).exists():
        for place, terms in read_records(folder / PROTOCOL):
            check_format(terms, place)
            return terms
    return {}


def take_turns(groups: Iterable[Sequence[T]]) -> list[T]:
    """Return every group's first item, then every group's second, so that any prefix is balanced.

    >>> take_turns([["a1", "a2"], ["b1"], ["c1", "c2"]])
    ['a1', 'b1', 'c1', 'a2', 'c2']
    """
    numbered = [(turn, item) for group in groups for turn, item in enumerate(group)]
    return [item for _, item in sorted(numbered, key=itemgetter(0))]


def _find_rules(task: TextTask, protocol: str | EvalProtocol, out: Path | None) -> EvalProtocol:
    """Return the protocol to play. A resumed evaluation keeps the rules that it began with."""
    if not isinstance(protocol, str):
        return protocol
    rules = find_protocol(task, protocol)
    if out is not None and began_without_move_cap(_rules_table(rules), stored_terms(out)):
        no_cap: dict[str, Any] = {"max_moves": None}
        return dataclasses.replace(rules, **no_cap)
    return rules


def _rules_table(rules: EvalProtocol) -> dict[str, Any]:
    """Return a protocol as the dict that ``protocol.json`` and ``result.json`` store."""
    return as_stored_rules(dataclasses.asdict(rules))


def _all_arguments(
    task: TextTask, rules: EvalProtocol, split: str, env_id: str, given: dict[str, Any]
) -> dict[str, Any]:
    """Return the environment's id and arguments: those that the protocol fixes, and those given."""
    refuse_fixed_arguments(task, rules, given)
    return {"env_id": env_id, **task.env_arguments(rules, split), **given}


def refuse_fixed_arguments(task: TextTask, rules: EvalProtocol, given: Iterable[str]) -> None:
    """Refuse the name of any argument of the environment that a protocol fixes."""
    fixed = task.env_arguments(rules, "test")
    for name in sorted(given):
        if name in fixed:
            raise InputError(
                f"The evaluation protocol {rules.name!r} sets {name}={fixed[name]!r}. Leave that "
                "argument out. For a game of your own, give max_steps to register_text."
            )


def _protocol_jobs(task: TextTask, rules: EvalProtocol, split: str) -> list[Job]:
    """Return the task and the variation of each episode of a protocol, with the tasks in turn."""
    if rules.at_random:
        # All of the benchmark's tasks are shuffled, so that its protocols share one draw.
        rng = np.random.default_rng(0)
        variations = {
            name: rng.permutation(task.variations(name, split)).tolist() for name in task.tasks
        }
    else:
        variations = {name: task.variations(name, split) for name in rules.tasks}
    jobs_by_task = []
    for name in rules.tasks:
        chosen = variations[name][: rules.variations]
        jobs_by_task.append([(name, variation) for variation in chosen])
    return take_turns(jobs_by_task)


def _describe_agent(
    executor: TextExecutor, report: dict[str, Any], arguments: dict[str, Any]
) -> dict[str, Any]:
    """Return all that is known to decide how an episode goes, which must match on resuming."""
    plain_arguments = {
        name: value
        for name, value in arguments.items()
        if isinstance(value, str | int | float | None) and name not in ("planner", "timeout")
    }
    name = executor.fingerprint if implements(executor, HasFingerprint) else name_of(executor)
    return {"executor": name, "planner": report["fingerprint"], "arguments": plain_arguments}


def _nested_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the environment's arguments that are lists or tables of plain values."""
    nested = {}
    for name, value in arguments.items():
        if isinstance(value, list | tuple | dict):
            # An object within one is named by its type, as its text may hold an address.
            nested[name] = json.loads(json.dumps(value, default=name_of))
    return nested


def _stored_records(
    task: TextTask, path: Path, jobs: list[Job], report: dict[str, Any]
) -> dict[Job, Record]:
    """Return the records that a file holds of these jobs, with the counts that a result needs."""
    wanted = set(jobs)
    stored = {}
    for place, record in resume_records(path):
        episode = read_episode(record, place)
        job = episode.task, episode.variation
        if job not in wanted:
            continue
        # Format 1 stored neither an episode's individual counts nor its return.
        if "decisions" not in record.get("planner", {}):
            record["planner"] = recount_planner(record, has_planner=report["spec"] != "none")
        if isinstance(task, GymTextTask) and VERDICT not in record:
            record.update(_replay_for_verdict(task, episode))
        stored[job] = record
    return stored


def _replay_for_verdict(task: GymTextTask, episode: Episode) -> Record:
    """Replay a stored episode that lacks a verdict, and return the fields to update it with."""
    judged = task.judge(episode)
    if judged is None:
        raise InputError(
            f"The stored episode of seed {episode.variation} has no return, and the environment "
            "does not repeat it. Evaluate into another folder."
        )
    episode, verdict = judged
    return {**episode.to_record(), VERDICT: verdict.to_record()}


def _play_on(
    workers: Workers, play_jobs: PlayJobs, jobs: list[Job]
) -> Generator[Record, None, None]:
    """Yield each job's record. With workers, each plays a whole task before it returns any."""
    if workers != IN_PROCESS:
        jobs_by_task = [list(group) for _, group in groupby(sorted(jobs), itemgetter(0))]
        for _, records in workers.map(partial(_play_all, play_jobs), jobs_by_task):
            yield from records
    elif jobs:
        yield from play_jobs(jobs)


def _play_all(play_jobs: PlayJobs, jobs: list[Job]) -> list[Record]:
    return list(play_jobs(jobs))


def _protocol_label(
    task: TextTask, rules: EvalProtocol, split: str, played: int, planned: int
) -> str:
    """Name a protocol so that another kind of result cannot pass for the published one."""
    notes = []
    if rules != task.protocols.get(rules.name, rules):
        notes.append("changed rules")
    if split != "test":
        notes.append(f"{split} split")
    if played < planned:
        notes.append(f"{played} of its episodes")
    return f"{rules.name} ({', '.join(notes)})" if notes else rules.name


def _summarise(
    task: TextTask, rules: EvalProtocol, label: str, records: list[Record], report: dict[str, Any]
) -> Result:
    """Return the result of the records, without any figure that their verdicts put in doubt."""
    episodes = [_played_episode(record) for record in records]
    details = tabulate(rules, episodes)
    success_rate = details["total"]["success_rate"]
    score = details["total"]["score"]

    verdicts = [record[VERDICT] for record in records if VERDICT in record]
    doubts = [verdict["doubt"] for verdict in verdicts if verdict["doubt"]]
    if not _knows_success(verdicts):
        success_rate = None
        doubts.append("Some episodes state their success, and others end with full points alone.")
    if doubts:
        score = None
        missing = "score" if success_rate is not None else "score and no success rate"
        details = {"unmeasured": f"The result has no {missing}. {doubts[0]} {ADVICE}"}
        warnings.warn(details["unmeasured"], stacklevel=3)

    if all("decisions" in record for record in records):  # those of format 1 have none
        details.update(describe_choices(episodes))
    details.update(tabulate_metrics(episodes))
    details.update(describe_actions(task, episodes))
    details["rules"] = _rules_table(rules)
    for key in ("subgoal_sources", "action_sources", "tokens_used"):
        totals = Counter[str]()
        for record in records:
            totals.update(record.get(key, {}))
        details[key] = dict(totals)
    planner_names = {"spec": report["spec"], "fingerprint": report["fingerprint"]}
    return Result(
        success_rate=success_rate,
        mean_return=float(np.mean([episode.total_return for episode in episodes])),
        episodes=len(episodes),
        planner=add_counts(planner_names, *(record["planner"] for record in records)),
        score=score,
        protocol=label,
        details=details,
    )


def _played_episode(record: Record) -> Episode:
    """Return a record's episode with its return and its decisions."""
    episode = read_episode(record, place="A transcript")
    # An environment that gives no verdict has rewards that add up to its score over 100.
    total_return = record[VERDICT]["return"] if VERDICT in record else episode.score / 100
    return dataclasses.replace(
        episode,
        total_return=total_return,
        length=len(episode.steps),
        decisions=stored_decisions(record),
    )


def _knows_success(verdicts: Sequence[dict[str, Any]]) -> bool:
    """Return whether the episodes that score 100 are all the successes, and no others.

    An environment may state success only at its last step, or only when it is won. Once any
    episode has such a signal, an episode without one is therefore a failure.

    >>> unsure = {"success": None, "has_signal": False}
    >>> _knows_success([unsure]), _knows_success([unsure, {"success": True, "has_signal": True}])
    (False, True)
    """
    inferred = [verdict["success"] for verdict in verdicts if not verdict["has_signal"]]
    some_have_signal = len(inferred) < len(verdicts)
    if some_have_signal:
        return not any(inferred)
    return None not in inferred
