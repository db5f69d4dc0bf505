"""``hierwrap.load``, which imports what a run needs only when it is called."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from hierwrap.core.errors import require
from hierwrap.registry.shipped import presets, shipped_run

if TYPE_CHECKING:
    from hierwrap.runs.recipes import Run


def load(run_dir: str | os.PathLike[str]) -> "Run":
    """Return a run's ``executor``, ``planner`` and ``config``. Nothing in its folder is executed.

    Where no such folder exists, the name of a preset stands for the run that ships with it.

    >>> load("navigation").config.executor
    'qmix'
    """
    require("cli", "tomli_w")
    from hierwrap.runs.config import read_config
    from hierwrap.runs.folder import stored_config
    from hierwrap.runs.recipes import load_run

    folder, name = Path(run_dir).expanduser(), str(run_dir).lower()
    if name in presets() and not folder.exists():
        return load_run(read_config(name), shipped_run(name))
    return load_run(stored_config(folder), folder)
