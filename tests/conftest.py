"""Settings for the whole test run, made before anything heavy is imported."""

import os
import signal
import tempfile

from hypothesis import settings

from tests.cluster import LOOPBACK

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
# Tianshou spends ten seconds of every process on compiling loops that are short in tests.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")
# So does Java's optimizing compiler, in every ScienceWorld simulator.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
# trackio reads the name of its folder when it is imported.
TRACKIO_FOLDER = tempfile.TemporaryDirectory()
os.environ["TRACKIO_DIR"] = TRACKIO_FOLDER.name
os.environ.update(LOOPBACK)
# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
