"""Kills each kind of Learner, and two other jobs, with SIGKILL at random moments. POSIX only.

After each kill, all that was saved must still be there, and no process may be left. Each job is
then resumed to its end, and must give the very result of one that was never killed. Name jobs to
run only those.
"""

import importlib
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from same_results import SLOW_IMPORTS, sets
from timing import QUICK

from hierwrap.cli.main import main
from hierwrap.policies.storage import read_safetensors, read_tensors


class Job(NamedTuple):
    command: str
    saved: Callable[[Path], int]
    """How much work the folder holds."""
    outcome: Callable[[Path], object]
    kills: int = 10


def noted(pattern, key):
    return lambda out: sum(read_tensors(path)[1][key] for path in out.glob(pattern))


def lines(name):
    return lambda out: (out / name).read_bytes().count(b"\n") if (out / name).exists() else 0


def weights(out):
    paths = [path for path in out.rglob("[!.]*.safetensors") if path.stem != "checkpoint"]
    assert paths
    return {
        (path.relative_to(out), name): values.numpy().tobytes()
        for path in paths
        for name, values in read_safetensors(path)[0].items()
    }


def samples(out):
    return [(out / f"{name}.jsonl").read_text() for name in ("episodes", "planner", "executor")]


def transcripts(out):
    episodes = map(json.loads, (out / "episodes.jsonl").read_text().splitlines())
    return sorted((e["task"], e["variation"], str(e["steps"])) for e in episodes)


def run_of(flags):
    short = sets("steps=3200 worlds=16 episodes=2 max_steps=20 epoch_length=20 pictures=false")
    command = f"train navigation --resume --out {{out}} {short} {flags}"
    return Job(command, noted("executor.safetensors", "env_steps"), weights)


ADAPTERS = noted("**/checkpoint.safetensors", "step")
TEXT = sets(
    "variations=4 tasks=depth-2 planner_tokens=800 executor_tokens=400 rl_tokens=300 max_tokens=3 "
    "planner_sft.batch_size=2 planner_sft.save_every=1 executor_sft.batch_size=2 "
    "executor_sft.save_every=1 rl.batch_size=2 rl.save_every=1 rl.epochs=0.2 "
    "online.rounds=1 online.episodes=1 episodes=1"
)
JOBS = {
    **{
        name: run_of(f"--planner rule --executor {name}")
        for name in ("qmix", "mappo", "dqn", "sac", "sb3-ppo")
    },
    "recurrent": run_of("--planner rule --executor independent-q --set recurrent=true"),
    "tuning": run_of("--planner hf:google/flan-t5-small --tune-planner --set tuning.epochs=0.2"),
    "lora": Job("teach navigation --steps 64 --epochs 2 --out {out}", ADAPTERS, weights),
    "multi2": Job(f"train textcraft-multi2 --resume {TEXT} --out {{out}}", ADAPTERS, weights),
    "falcon": Job(
        "falcon navigation --decisions 2400 --set worlds=8 --out {out}/falcon.safetensors",
        lambda out: any(out.glob("falcon.*")),
        weights,
    ),
    "dataset": Job(
        "data --tasks lifespan-longest-lived --variations 4 --out {out}",
        lines("journal.jsonl"),
        samples,
        kills=5,
    ),
    "evaluation": Job(
        "eval scienceworld --episodes 4 --set worlds=2 --set task=find-plant --out {out}",
        lines("episodes.jsonl"),
        transcripts,
        kills=5,
    ),
}


def start(job, out):
    """Start the command in a fork, which spares it the imports."""

    def run():
        with Path(os.devnull).open("w") as null, redirect_stdout(null), redirect_stderr(null):
            sys.exit(main(job.command.format(out=out).split()))

    (process := multiprocessing.get_context("fork").Process(target=run)).start()
    return process


def finish(job, out):
    """Run to the end, and return the seconds that it took."""
    process, began = start(job, out), time.monotonic()
    process.join()
    # `falcon` refuses to replace its file, which it writes just before its last evaluation.
    assert not process.exitcode or (out / "falcon.safetensors").exists(), f"{job.command} failed"
    return time.monotonic() - began


def kill_after(job, out, seconds):
    """Return whether the job was still running, and so was killed."""
    before, process = job.saved(out), start(job, out)
    process.join(seconds)
    if not process.is_alive():
        return False
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill(), process.join()
    _, left = psutil.wait_procs(children, timeout=5)
    assert not [*filter(is_alive, left)], "a process was left behind"
    assert job.saved(out) >= before, "saved work was lost"
    print(f"  killed at {seconds:.1f} s, with {job.saved(out):,} saved", flush=True)
    return True


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def try_out(job, scratch, rng):
    work, kills = finish(job, whole := scratch / "whole"), 0
    while kills < job.kills:
        out = Path(tempfile.mkdtemp(dir=scratch), "killed")
        while kills < job.kills and kill_after(job, out, rng.uniform(0, 0.6) * work):
            kills += 1
        finish(job, out)
        assert job.outcome(out) == job.outcome(whole), "the result differs"
    print(f"  after {kills} kills, the result is that of an unbroken job", flush=True)


if __name__ == "__main__":
    os.environ["NUMBA_DISABLE_JIT"] = "1"
    for module in SLOW_IMPORTS:
        importlib.import_module(module)
    for name in ["qmix"] if QUICK else sys.argv[1:] or JOBS:
        print(name, flush=True)
        job = run_of("--planner rule --steps 320")._replace(kills=1) if QUICK else JOBS[name]
        with tempfile.TemporaryDirectory() as scratch:
            try_out(job, Path(scratch), random.Random(name))
