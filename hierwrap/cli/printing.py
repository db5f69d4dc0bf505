"""Progress bars on standard error, and results on standard output."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from hierwrap.runs.recipes import Progress
from hierwrap.runs.reports.choices import choices_summary
from hierwrap.runs.result import Result


@contextlib.contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a callback that shows one bar for each stage."""
    bars: dict[str, tqdm] = {}

    def show(stage: str, done: int, total: int) -> None:
        if stage not in bars:
            for earlier in bars.values():
                earlier.close()
            bars[stage] = tqdm(desc=stage, total=total, initial=done, mininterval=1)
        bars[stage].update(done - bars[stage].n)

    try:
        yield show
    finally:
        for bar in bars.values():
            bar.close()


def print_result(result: Result, as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(result.to_table()))
        return
    if "topics" in result.details:
        _print_scores(result.details)
    print(f"success rate  {result.success_rate:.1%} of {result.episodes} episodes")
    print(f"mean return   {result.mean_return:.2f}")
    if result.score is not None:
        print(f"score         {result.score:.2f} under the {result.protocol} protocol")
    earlier = result.details.get("planner_steps")
    before = f" (and {earlier:,} for the planner beforehand)" if earlier else ""
    print(f"cost          {result.env_steps:,} training steps{before}, {result.seconds:.0f} s")
    print(
        "planner       {spec}: {calls:,} calls, {cache_hits:,} cache hits, "
        "{rejected:,} rejected, {fallbacks:,} fallbacks".format(**result.planner)
    )
    if "choices" in result.details:
        print(f"decisions     {choices_summary(result.details['choices'])}")
    if "tokens" in result.planner:
        print(f"tokens        {result.planner['tokens']:,}")


def _print_scores(details: dict[str, Any]) -> None:
    """Print a protocol's rows with their 95% intervals, and who made the decisions."""
    rows = {**details["tasks"], **details["topics"], "Total": details["total"]}
    width = max(map(len, rows))
    print(f"{'':{width}}  episodes  {'score':19}  success")
    for name, row in rows.items():
        score = "{:5.1f} ({:.1f}-{:.1f})".format(row["score"], *row["score_interval"])
        success = "{:4.0%} ({:.0%}-{:.0%})".format(row["success_rate"], *row["success_interval"])
        print(f"{name:{width}}  {row['episodes']:8}  {score:19}  {success}")
    if used := details.get("tokens_used"):
        print(f"tokens used   {', '.join(f'{count:,} {role}' for role, count in used.items())}")
    for kind in ("subgoal", "action"):
        counts = (f"{count:,} {source}" for source, count in details[f"{kind}_sources"].items())
        print(f"{kind + 's by':14}{', '.join(counts)}")
