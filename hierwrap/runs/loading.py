"""``hierwrap.load``, which imports what a run needs only when it is called."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from hierwrap.core.errors import require

if TYPE_CHECKING:
    from hierwrap.runs.recipes import Run


def load(run_dir: str | os.PathLike[str]) -> "Run":
    """Return a run folder's ``executor``, ``planner`` and ``config``. Nothing in it is executed."""
    require("cli", "tomli_w", "filelock")
    from hierwrap.runs.recipes import load_run

    return load_run(Path(run_dir))
