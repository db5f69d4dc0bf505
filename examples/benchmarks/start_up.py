"""Wall time of `import hierwrap` after gymnasium, and of `hierwrap --help`: medians.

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
    with tempfile.TemporaryDirectory() as bytecode:
        caching = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode}
        with mock.patch.dict(os.environ, caching):
            for label, measure in measures.items():
                times = [measure() for _ in range(2 if QUICK else 16)][1:]
                print(f"{label}: {statistics.median(times):.3f} s")
