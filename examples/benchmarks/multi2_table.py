"""Train and score every Multi² row of docs/results.md. It resumes, and takes about 70 minutes.

All rows share one dataset. Evaluations share one process, and so the planner's cache.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

from hierwrap.envs.scienceworld.protocols import find_protocol
from hierwrap.runs.config import Config, read_config
from hierwrap.runs.result import Result
from hierwrap.runs.scienceworld.datasets import build_dataset
from hierwrap.runs.trainer import evaluate, train

FEW = "episodes=14"
SMALL = ("planner_tokens=35000", "review_tokens=0", "executor_tokens=15000", "rl_tokens=2000", FEW)


class Row(NamedTuple):
    """An executor, and either its training settings or the row whose adapters it plays with."""

    executor: str
    changes: tuple[str, ...] = ()
    run: str | None = None


ROWS = {
    "multi2": Row("multi2"),
    "no-rl": Row("multi2-sft", run="multi2"),
    "constrained": Row("multi2", ("constrain=true",), "multi2"),
    "loops-broken": Row("multi2", ("break_loops=true",), "multi2"),
    "glider-protocol": Row("multi2", ("protocol=glider", "episodes=48"), "multi2"),
    "small-multi2": Row("multi2", SMALL),
    "small-glider": Row("glider", SMALL),
    "small-single": Row("single", SMALL),
    "few-multi2": Row("multi2", (FEW,), "multi2"),
    "few-swiftsage": Row("swiftsage", (FEW, "constrain=true"), "small-single"),
    "few-react": Row("react", (FEW, "constrain=true")),
    "few-reflexion": Row("reflexion", (FEW, "constrain=true")),
}


def play(name: str, base: Config, out: Path) -> Result:
    row = ROWS[name]
    config = base.updated({"executor": row.executor}).assigned(row.changes)
    if row.run is None:
        return train(config, out / name, resume=True)
    return evaluate(config, out / row.run, out / name)


def line(name: str, result: Result) -> str:
    total = result.details["total"]
    cells = [
        f"{row['score']:.1f} / {100 * row['success_rate']:.0f}"
        for row in (*result.details["topics"].values(), total)
    ]
    interval = "{:.1f} to {:.1f}".format(*total["score_interval"])
    return "| " + " | ".join([name, *cells, interval, str(result.episodes)]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"default: all of {', '.join(ROWS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/multi2-table"))
    parser.add_argument("--data", type=Path, default=Path("data/multi2"), help="built if missing")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--quick", action="store_true", help="one episode of the shipped agent")
    args = parser.parse_args()
    base = read_config("scienceworld").assigned([f"data={args.data}", *args.set])
    if args.quick:
        one = base.assigned(["episodes=1", "split=dev", "task=lifespan-longest-lived"])
        print(line("shipped", evaluate(one)))
        return
    if not args.data.exists():
        build_dataset(args.data, find_protocol("multi2").tasks, variations=32)
    for name in args.rows or ROWS:
        print(line(name, play(name, base, args.out)), flush=True)


if __name__ == "__main__":
    main()
