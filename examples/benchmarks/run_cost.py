"""A whole `train navigation` under the LLM from a cold cache, against the same under the rule.

Each run has a new process, and pays for its imports, its model and its pictures.
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

from timing import QUICK, afresh, compare

SHORT = ["steps=8", "worlds=2", "episodes=1", "max_steps=2", "pictures=false"]


def whole_run(planner):
    from hierwrap.runs.config import read_config
    from hierwrap.runs.trainer import train

    config = read_config("navigation").updated({"planner": planner}).assigned(SHORT * QUICK)
    with tempfile.TemporaryDirectory() as folder:
        train(config, Path(folder))
    return time.process_time()


if __name__ == "__main__":
    os.environ.pop("HIERWRAP_PLAN_CACHE", None)
    rule, llm = (partial(afresh, whole_run, spec) for spec in ("rule", "lora:navigation-v1"))
    compare("the rule, with the LLM as its peer", rule, llm, rounds=3)
