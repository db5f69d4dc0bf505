"""Times rivals side by side. Run alone, it times a function against itself."""

import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

QUICK = "--quick" in sys.argv


def seconds(function):
    """Return the CPU time of one call, which other processes hardly disturb."""
    start = time.process_time()
    function()
    return time.process_time() - start


def afresh(function, *arguments):
    """Call a function in a new process, which has imported, compiled and cached nothing."""
    if QUICK:
        return function(*arguments)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def compare(label, ours, peer, rounds=9):
    """Let two functions take turns. Each returns its own seconds, for the same amount of work."""
    pairs = [(ours(), peer()) for _ in range(1 if QUICK else rounds)]
    ratio = statistics.median(theirs / own for own, theirs in pairs)
    own, theirs = (statistics.median(times) for times in zip(*pairs, strict=True))
    times = f"{own:.3f} s against {theirs:.3f} s"
    print(f"{label}: {ratio:.2f} times the peer's speed ({times})", flush=True)


if __name__ == "__main__":
    compare("noise", *[lambda: seconds(lambda: sum(range(10**6)))] * 2)
