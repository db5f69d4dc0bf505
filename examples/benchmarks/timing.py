"""Helpers for the benchmarks that time hierwrap against a peer.

Run alone, it times a function against itself, which shows the machine's noise.
"""

import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

QUICK = "--quick" in sys.argv
"""Whether a benchmark only has to show that it runs, as in the tests."""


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
    """Call two functions in turn, and print the median ratio of their speeds.

    Each function does the same amount of work, and returns the seconds that it took.
    """
    our_times = []
    peer_times = []
    ratios = []
    for _ in range(1 if QUICK else rounds):
        our_times.append(ours())
        peer_times.append(peer())
        ratios.append(peer_times[-1] / our_times[-1])
    ratio = statistics.median(ratios)
    times = f"{statistics.median(our_times):.3f} s against {statistics.median(peer_times):.3f} s"
    print(f"{label}: {ratio:.2f} times the peer's speed ({times})", flush=True)


def time_a_sum():
    return seconds(lambda: sum(range(10**6)))


if __name__ == "__main__":
    compare("noise", time_a_sum, time_a_sum)
