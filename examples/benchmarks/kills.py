"""Kills four kinds of job with SIGKILL at random moments, and checks what that costs.

After each kill, all that was saved must still be there, and no process may be left. Each job is
then resumed to its end, and must give the very result of one that was never killed.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from timing import QUICK

from hierwrap.policies.storage import CHECKPOINT, read_safetensors, read_tensors

KILLS_PER_JOB = 1 if QUICK else 5


class Job(NamedTuple):
    command: str
    saved: Callable[[Path], int]
    """How much work the folder holds."""
    outcome: Callable[[Path], object]


def noted(name, key):
    return lambda out: read_tensors(out / name)[1][key] if (out / name).exists() else 0


def lines(name):
    return lambda out: (out / name).read_bytes().count(b"\n") if (out / name).exists() else 0


def weights(name):
    return lambda out: {k: v.tolist() for k, v in read_safetensors(out / name)[0].items()}


def samples(out):
    return [(out / f"{name}.jsonl").read_text() for name in ("episodes", "planner", "executor")]


def transcripts(out):
    episodes = map(json.loads, (out / "episodes.jsonl").read_text().splitlines())
    return sorted((e["task"], e["variation"], str(e["steps"])) for e in episodes)


DATA = "--tasks lifespan-longest-lived --variations 4" if QUICK else "--tasks multi2 --variations 1"
JOBS = {
    "dataset": Job(f"data {DATA}", lines("journal.jsonl"), samples),
    "QMIX": Job(
        "train navigation --resume --set epoch_length=100 --set pictures=false",
        noted("executor.safetensors", "env_steps"),
        weights("executor.safetensors"),
    ),
    "LoRA": Job(
        "teach navigation --steps 3200 --epochs 24",
        noted(CHECKPOINT, "step"),
        weights("adapter_model.safetensors"),
    ),
    "evaluation": Job(
        "eval scienceworld --episodes 14 --set worlds=2", lines("episodes.jsonl"), transcripts
    ),
}


def start(job, out):
    command = [sys.executable, "-m", "hierwrap", *job.command.split(), "--out", str(out)]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def finish(job, out):
    """Run to the end. Return the seconds until the folder appeared, and those after that."""
    process, began = start(job, out), time.monotonic()
    while not out.exists() and process.poll() is None:
        time.sleep(0.05)
    ready = time.monotonic()
    assert process.wait() == 0, f"hierwrap {job.command} failed"
    return ready - began, time.monotonic() - ready


def kill_after(job, out, seconds):
    """Return whether the job was still running, and so was killed."""
    process, deadline, saved = start(job, out), time.monotonic() + seconds, job.saved(out)
    while time.monotonic() < deadline and process.poll() is None:
        saved, before = job.saved(out), saved
        assert saved >= before, "a resumed job fell behind its checkpoint"
        time.sleep(0.05)
    if process.poll() is not None:
        assert process.returncode == 0, f"hierwrap {job.command} failed"
        return False
    children = process.children(recursive=True)
    process.kill(), process.wait()
    _, left = psutil.wait_procs(children, timeout=5)
    assert not [*filter(is_alive, left)], "a process was left behind"
    assert job.saved(out) >= saved, "saved work was lost"
    print(
        f"  killed at {seconds:.1f} s, with {len(children)} children: {saved:,} saved", flush=True
    )
    return True


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def try_out(job, scratch, rng):
    start_up, work = finish(job, whole := scratch / "whole")
    kills = 0
    while kills < KILLS_PER_JOB:
        out = Path(tempfile.mkdtemp(dir=scratch), "killed")
        while kills < KILLS_PER_JOB and kill_after(job, out, start_up + rng.uniform(0, 0.6) * work):
            kills += 1
        finish(job, out)
        assert job.outcome(out) == job.outcome(whole), "the result differs"
    print(f"  after {kills} kills, the result is that of an unbroken job", flush=True)


if __name__ == "__main__":
    for name in ["dataset"] if QUICK else JOBS:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            try_out(JOBS[name], Path(scratch), random.Random(name))
