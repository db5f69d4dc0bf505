"""Compare Multi²'s stages and a flat agent on TextCraft's held-out goals, at equal tokens.

Each row has the same number of trials on the dev goals, with seed 0. Its best then plays the
held-out goals with every seed. It resumes.
"""

import argparse
import shutil
import statistics
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from hierwrap.core.episodes import DONE
from hierwrap.runs.config import Config, read_config
from hierwrap.runs.folder import claim
from hierwrap.runs.identity import identify
from hierwrap.runs.result import Result
from hierwrap.runs.text.agents import env_arguments
from hierwrap.runs.text.evaluation import run_protocol
from hierwrap.runs.text.playing import Turn
from hierwrap.runs.trainer import evaluate, train
from hierwrap.runs.workers import Workers

CLONING = [f"executor_sft.learning_rate={rate}" for rate in (2e-3, 1e-3)]
RL = ["rl.beta=3 rl.learning_rate=1e-4", "rl.beta=10 rl.learning_rate=5e-4"]
VIEWS = [RL[0], f"{RL[0]} prompt=raw-task-short"]
TRIALS = {"multi2-online": RL, "multi2": RL, "multi2-sft": CLONING, "single": VIEWS}
HELD_OUT = "task=held-out-depth-2,held-out-depth-3,held-out-depth-4"


class Run(NamedTuple):
    row: str
    trial: int
    seed: int

    def folder(self, out: Path) -> Path:
        return out / f"{self.row}-{self.trial}-{self.seed}"


def configure(run: Run, assignments: list[str]) -> Config:
    """A row spends the tokens of the stages that it lacks on its last one."""
    config = read_config("textcraft-multi2").assigned(assignments)
    own = config.executor_settings
    rl = own.rl_tokens + own.online.rounds * own.online.tokens
    rank = own.planner_sft.rank + own.executor_sft.rank
    changes = {
        "multi2-online": [],
        "multi2": [f"rl_tokens={rl}"],
        "multi2-sft": [f"executor_tokens={own.executor_tokens + rl}"],
        "single": [
            f"rl_tokens={rl}",
            f"executor_sft.rank={rank}",
            f"executor_sft.alpha={2 * rank}",
        ],
    }[run.row]
    changes += TRIALS[run.row][run.trial].split()
    return config.assigned([f"executor={run.row}", f"seed={run.seed}", *changes])


def on_dev(args: argparse.Namespace, run: Run) -> Result:
    """Train a run. A seed's hierarchical runs have equal planners, so only the first trains one."""
    episodes = 1 if run.seed else 0  # only seed 0 picks a trial, so only it plays all
    config = configure(run, [*args.set, "split=dev", f"episodes={episodes}"])
    out = run.folder(args.out)
    if run.row != "single" and run != (first := Run("multi2-sft", 0, run.seed)):
        with claim(out, config, identify(config), resume=True):
            for stage in ("data", "planner"):
                shutil.copytree(first.folder(args.out) / stage, out / stage, dirs_exist_ok=True)
    return train(config, out, resume=True)


def on_test(args: argparse.Namespace, run: Run) -> Result:
    on_dev(args, run)
    config = configure(run, [*args.set, HELD_OUT])
    return evaluate(config, run.folder(args.out), run.folder(args.out / "test"))


def script(turns: Sequence[Turn]) -> list[tuple[str, str]]:
    """Carry out each subgoal as the dataset's expert would."""
    decisions = []
    for _, subgoal, _, steps in turns:
        parts = subgoal.partition(" using ")[2].split(", ")
        fetches = [f"get 64 {part.partition(' ')[2]}" for part in parts]
        actions = fetches if subgoal.startswith("prepare") else [subgoal] * 3
        age = len(list(takewhile(lambda step: not step.done, reversed(steps))))
        action, *later = actions[age:] or actions[-1:]
        decisions.append((action + DONE * (not later), "rule"))
    return decisions


def over_script(args: argparse.Namespace, seed: int) -> Result:
    """Show what a seed's planner would win with an executor that never slips."""
    config = configure(run := Run("multi2-sft", 0, seed), [*args.set, HELD_OUT])
    arguments = env_arguments(config, run.folder(args.out))
    out = args.out / "test" / f"script-{seed}"
    return run_protocol(script, worlds=config.worlds, out=out, env_id=config.env_id, **arguments)


def main(args: argparse.Namespace) -> None:
    workers, dev = Workers(args.workers), {}
    trials = [Run(row, trial, 0) for row in args.rows for trial in range(len(TRIALS[row]))]
    firsts = [Run("multi2-sft", 0, seed) for seed in range(args.seeds) if args.rows != ["single"]]
    firsts += [run for run in trials if run.row == "single"]
    for runs in (firsts, [run for run in trials if run not in firsts]):
        dev |= {runs[i]: r.success_rate for i, r in workers.map(partial(on_dev, args), runs)}
    best = [max((r for r in trials if r.row == row), key=dev.__getitem__) for row in args.rows]
    finals = [run._replace(seed=seed) for run in best for seed in range(args.seeds)]
    test = {finals[i]: result for i, result in workers.map(partial(on_test, args), finals)}
    for row, trial, _ in best:
        rates = [round(100 * test[run].success_rate) for run in finals if run.row == row]
        tried = [f"{100 * dev[run]:.0f}" for run in trials if run.row == row]
        print(row, f"{statistics.mean(rates):.1f}", rates, TRIALS[row][trial], "dev:", *tried)
    if args.rows != ["single"]:
        rates = [round(100 * over_script(args, seed).success_rate) for seed in range(args.seeds)]
        print("script", f"{statistics.mean(rates):.1f}", rates)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/textcraft-rl-table"))
    parser.add_argument("--rows", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--quick", action="store_true", help="only check each row's config")
    args = parser.parse_args()
    if args.quick:
        print(*(configure(Run(row, 0, 0), [*args.set, HELD_OUT]).executor for row in TRIALS))
    else:
        main(args)
