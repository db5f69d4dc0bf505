"""Compare Multi²'s stages and a flat agent on TextCraft's held-out goals, over seeds. It resumes.

The cloning and offline budgets are the same in every row. Tune each with `--set split=dev` first.
"""

import argparse
import statistics
from pathlib import Path

from hierwrap.runs.config import read_config
from hierwrap.runs.recipes import evaluate, train

RUN_OF = {
    "multi2-online": "multi2-online",
    "multi2": "multi2-online",
    "multi2-sft": "multi2-online",
    "single": "single",
}


def success(executor: str, seed: int, args: argparse.Namespace) -> float:
    config = read_config("textcraft").assigned([f"executor={executor}", f"seed={seed}", *args.set])
    run, out = (args.out / name / str(seed) for name in (RUN_OF[executor], executor))
    result = train(config, out, resume=True) if run == out else evaluate(config, run, out)
    # The dev split has no held-out goals.
    return 100 * result.details["topics"].get("Held out", result.details["total"])["success_rate"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/textcraft-table"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--quick", action="store_true", help="only list the rows")
    args = parser.parse_args()
    for executor in RUN_OF:
        rates = [] if args.quick else [success(executor, seed, args) for seed in args.seeds]
        print(executor, *([f"{statistics.mean(rates):.1f}", rates] if rates else []), flush=True)
