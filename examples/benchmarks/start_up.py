"""The median wall time of `import hierwrap` after gymnasium, and of `hierwrap --help`.

Bytecode is cached beforehand, as pip does when it installs a package.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from unittest import mock

from timing import QUICK

REPEATS = 1 if QUICK else 15
TIMED_IMPORT = """
import gymnasium, time
start = time.time()
import hierwrap
print(time.time() - start)
"""


def run_python(*arguments):
    """Run a new interpreter, and return what it prints."""
    return subprocess.check_output([sys.executable, *arguments], text=True)


def process_seconds(*arguments):
    """Return the wall time of a new interpreter, from its start to its exit."""
    start = time.perf_counter()
    run_python(*arguments)
    return time.perf_counter() - start


MEASURES = {
    "import hierwrap, after gymnasium": lambda: float(run_python("-c", TIMED_IMPORT)),
    "hierwrap --help": lambda: process_seconds("-m", "hierwrap", "--help"),
    "a process that only imports gymnasium": lambda: process_seconds("-c", "import gymnasium"),
}


def main():
    with tempfile.TemporaryDirectory() as bytecode_folder:
        variables = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode_folder}
        with mock.patch.dict(os.environ, variables):
            for label, measure in MEASURES.items():
                measure()  # writes the bytecode
                times = [measure() for _ in range(REPEATS)]
                print(f"{label}: {statistics.median(times):.3f} s")


if __name__ == "__main__":
    main()
