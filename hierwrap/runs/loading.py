"""``hierwrap.load``, which imports what a run needs only when it is called."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from hierwrap.core.errors import require
from hierwrap.registry.shipped import shipped_run

if TYPE_CHECKING:
    from hierwrap.runs.recipes import Run


def load(run_dir: str | os.PathLike[str]) -> "Run":
    """Return a run's ``executor``, ``planner`` and ``config``. Nothing in its folder is executed.

    Where no such folder exists, the name of a preset stands for the run that ships with it.

    >>> load("navigation").config.executor
    'qmix'
    """
    require("cli", "tomli_w", "filelock")
    from hierwrap.runs.recipes import load_run

    folder = Path(run_dir).expanduser()
    return load_run(folder if folder.exists() else shipped_run(str(run_dir)) or folder)
