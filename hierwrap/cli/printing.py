"""Progress bars on standard error, and results on standard output."""

import contextlib
import json
from collections.abc import Iterator

from tqdm import tqdm

from hierwrap.runs.recipes import Progress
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
    print(f"success rate  {result.success_rate:.1%} of {result.episodes} episodes")
    print(f"mean return   {result.mean_return:.2f}")
    if result.score is not None:
        print(f"score         {result.score:.2f} under the {result.protocol} protocol")
    print(f"cost          {result.env_steps:,} training steps, {result.seconds:.0f} s")
    print(
        "planner       {spec}: {calls:,} calls, {cache_hits:,} cache hits, "
        "{rejected:,} rejected, {fallbacks:,} fallbacks".format(**result.planner)
    )
