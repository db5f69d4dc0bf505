"""Prints results on standard output."""

import json
from collections.abc import Iterable
from typing import Any

from hierwrap.runs.reports.choices import choices_summary
from hierwrap.runs.result import Result


def print_result(result: Result, as_json: bool = False) -> None:
    """Print an evaluation's figures, its cost and who planned."""
    if as_json:
        print(json.dumps(result.to_table()))
        return
    details = result.details
    if "topics" in details:  # a text benchmark's scores, by task and by group of tasks
        _print_scores(details)
    if result.success_rate is None:
        advice = "give the wrapper success="
        print(f"success rate  not measured in {result.episodes} episodes: {advice}")
    else:
        print(f"success rate  {result.success_rate:.1%} of {result.episodes} episodes")
    print(f"mean return   {result.mean_return:.2f}")
    if result.score is not None and result.protocol is not None:
        print(f"score         {result.score:.2f} under the protocol {result.protocol}")
    elif result.score is not None:
        low, high = details["total"]["score_interval"]
        print(f"score         {result.score:.2f} ({low:.2f} to {high:.2f})")
    if "train_score" in details:
        episodes = f"{details['train_episodes']:,} training episodes"
        print(f"              {details['train_score']:.2f} over all {episodes}")
    if "mean_steps" in details:
        _print_diagnosis(details)
    if "metrics" in details:
        _print_metrics(details)
    if result.fallback_rate != 0:  # None means that the share was not recorded
        print(f"fallbacks     {percent(result.fallback_rate) or 'some'} of the evaluated decisions")
    if "deterministic" in details:
        print(f"actions       {'the likeliest' if details['deterministic'] else 'sampled'}")
    if result.is_unfinished:
        print("weights       from the last checkpoint of an unfinished run")
    cost = f"{result.env_steps:,} training steps{_earlier_steps(details)}"
    print(f"cost          {cost}, {result.seconds:.0f} s")
    print(
        "planner       {spec}: {calls:,} calls, {cache_hits:,} cache hits, "
        "{rejected:,} rejected, {fallbacks:,} fallbacks".format(**result.planner)
    )
    if "choices" in details:
        print(f"decisions     {choices_summary(details['choices'])}")
    if "tokens" in result.planner:
        print(f"tokens        {result.planner['tokens']:,}")


def percent(share: float | None) -> str:
    """Return a share in percent. A small one does not look like 0, and an unknown one is blank.

    >>> percent(0.5), percent(1e-5), percent(None)
    ('50.0%', '<0.1%', '')
    """
    if share is None:
        return ""
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def print_table(results: Iterable[tuple[object, Result]], heading: str) -> None:
    """Print a row of figures for each result, and after them its name.

    Args:
        results: Pairs of a name and a result.
        heading: The heading of the column of names.
    """
    print(f"success   return  fallbacks  {heading}")
    for name, result in results:
        success = percent(result.success_rate)
        fallbacks = percent(result.fallback_rate) or "some"
        print(f"{success:>7} {result.mean_return:8.2f}  {fallbacks:>9}  {name}")


def _earlier_steps(details: dict[str, Any]) -> str:
    """Return a note on the steps that trained the planner or a frozen executor before the run."""
    notes = []
    if details.get("planner_steps"):
        notes.append(f"{details['planner_steps']:,} for the planner")
    executor_steps = details.get("executor_steps", 0)
    if executor_steps is None:
        notes.append("an unrecorded number for the executor")
    elif executor_steps:
        notes.append(f"{executor_steps:,} for the executor")
    return f" (and {' and '.join(notes)} beforehand)" if notes else ""


def _print_metrics(details: dict[str, Any]) -> None:
    """Print each metric's mean with its 95% interval, and its mean over all training episodes."""
    width = max(map(len, details["metrics"]))
    heading = "metrics"
    for name, mean in details["metrics"].items():
        low, high = details["metrics_intervals"][name]
        line = f"{heading:14}{name:{width}}  {mean:.4g} ({low:.4g} to {high:.4g})"
        if name in details.get("train_metrics", {}):
            line += f", and {details['train_metrics'][name]:.4g} in training"
        print(line)
        heading = ""


def _print_diagnosis(details: dict[str, Any]) -> None:
    """Print how a text agent used its steps, what helped it, and how accurate its roles are."""
    steps = (
        f"{details['mean_steps']:.1f} an episode, {percent(details['repeated_actions'])} repeated"
    )
    if details["invalid_actions"] is not None:
        steps += f", {percent(details['invalid_actions'])} invalid"
    print(f"steps         {steps}")
    if "valid_actions" in details:
        print(f"valid actions {'; '.join(details['valid_actions']) or 'not used'}")
    if "accuracy" in details:
        roles = ", ".join(f"{role} {percent(share)}" for role, share in details["accuracy"].items())
        print(f"accuracy      {roles}, on dev demonstrations")


def _print_scores(details: dict[str, Any]) -> None:
    """Print a protocol's rows with their 95% intervals, and who made the decisions."""
    rows = {**details["tasks"], **details["topics"], "Total": details["total"]}
    width = max(map(len, rows))
    print(f"{'':{width}}  episodes  {'score':19}  success")
    for name, row in rows.items():
        score = "{:5.1f} ({:.1f}-{:.1f})".format(row["score"], *row["score_interval"])
        success = ""
        if row["success_rate"] is not None:
            rates = row["success_rate"], *row["success_interval"]
            success = "{:4.0%} ({:.0%}-{:.0%})".format(*rates)
        print(f"{name:{width}}  {row['episodes']:8}  {score:19}  {success}")
    if details.get("tokens_used"):
        print(f"tokens used   {_list_counts(details['tokens_used'])}")
    print(f"subgoals by   {_list_counts(details['subgoal_sources'])}")
    print(f"actions by    {_list_counts(details['action_sources'])}")


def _list_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
