"""Wall time of `import hierwrap` after gymnasium, and of `hierwrap --help`: medians."""

import statistics
import subprocess
import sys
import time

from timing import QUICK

IMPORT = "import gymnasium, time; t = time.time(); import hierwrap; print(time.time() - t)"


def python(*arguments):
    return subprocess.check_output([sys.executable, *arguments], text=True)


def whole(*arguments):
    start = time.perf_counter()
    python(*arguments)
    return time.perf_counter() - start


if __name__ == "__main__":
    measures = {
        "import hierwrap, after gymnasium": lambda: float(python("-c", IMPORT)),
        "hierwrap --help": lambda: whole("-m", "hierwrap", "--help"),
        "a process that only imports gymnasium": lambda: whole("-c", "import gymnasium"),
    }
    for label, measure in measures.items():
        print(f"{label}: {statistics.median(measure() for _ in range(1 if QUICK else 15)):.3f} s")
