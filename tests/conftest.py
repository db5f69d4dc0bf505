"""Settings for the whole test run, made before anything heavy is imported."""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
# Tianshou spends ten seconds of every process on compiling loops that are short in tests.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")
