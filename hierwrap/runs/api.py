"""``hierwrap.train``, ``hierwrap.evaluate`` and ``hierwrap.load``.

They import the trainer only when they are called, so that ``import hierwrap`` stays quick.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hierwrap.core.errors import require

if TYPE_CHECKING:
    from hierwrap.runs.trainer import Run

PathLike = str | os.PathLike[str]


def train(
    target: PathLike | Callable[..., Any],
    out: PathLike | None = None,
    *,
    resume: bool = False,
    **keys: Any,
) -> "Run":
    """Train an executor, its planner or both, and evaluate the final weights on test episodes.

    Args:
        target: A preset's name, a TOML file's path, a registered id, or an entry-point function
            that returns a subgoal wrapper. The last two get the executor ``independent-ppo``,
            or ``multi2`` for a text environment, unless ``executor=`` names another.
        out: The run folder, which must be new or empty. The default is a new one under ``runs/``.
        resume: Whether to go on with the run in ``out``, which must have the same settings. A
            finished run is loaded.
        **keys: The keys of a config, such as ``steps``, ``planner`` and ``tune_planner``. Any other
            key is a setting of the executor if that has it, and else an argument of the entry
            point. ``planner`` may also be a callable or a Planner. With a function as the target,
            ``env_id`` is the id to register it under.

    Returns:
        What ``load`` returns for the run folder. Its ``result`` is the dict in ``result.json``.

    >>> import gymnasium as gym, hierwrap, tempfile
    >>> def make(planner="first"):
    ...     return hierwrap.SubgoalWrapper(
    ...         gym.make("CartPole-v1"),
    ...         planner,
    ...         describe=lambda obs, info: "Keep the pole up.",
    ...         options=lambda obs, info: ["balance"],
    ...     )
    >>> run = train(make, tempfile.mkdtemp(), steps=80, worlds=2, episodes=2, pictures=False)
    >>> run.result["env_steps"], run.result["episodes"]
    (80, 2)
    """
    _require_trainer()
    from hierwrap.runs import targets, trainer
    from hierwrap.runs.progress import progress_bars

    config, name = targets.training_config(target, keys, resume)
    folder = targets.run_folder(out, name, resume)
    with progress_bars() as progress:
        trainer.train(config, folder, resume, progress)
    return load(folder.absolute())


def evaluate(run: "Run | PathLike", *, out: PathLike | None = None, **keys: Any) -> dict[str, Any]:
    """Play test episodes with a run's weights, and return the dict that ``result.json`` holds.

    Args:
        run: What ``train`` or ``load`` returned, a run folder, or a preset that ships weights.
        out: A folder for the result and the episodes. An interrupted evaluation goes on from it.
        **keys: As for ``train``. For example, ``planner="random"`` gives a control over the same
            executor, and ``seed`` chooses other episodes.

    >>> result = evaluate("navigation", planner="rule", episodes=4)
    >>> result["success_rate"], result["planner"]["fallbacks"]
    (1.0, 0)
    """
    _require_trainer()
    from hierwrap.runs import targets, trainer
    from hierwrap.runs.progress import progress_bars

    config, weights = targets.evaluation_config(run, keys)
    folder = None if out is None else Path(out).expanduser()
    with progress_bars() as progress:
        return trainer.evaluate(config, weights, folder, progress).to_table()


def load(run_dir: PathLike) -> "Run":
    """Return a run's ``executor``, ``planner``, ``config`` and ``result``.

    Nothing in the run's folder is executed, so a custom id must be registered first.

    Args:
        run_dir: A run folder. Where no such folder exists, a preset's name stands for the weights
            that ship with it.

    >>> load("navigation").config.executor
    'qmix'
    """
    _require_trainer()
    from hierwrap.runs import targets

    return targets.load(run_dir)


def _require_trainer() -> None:
    """Raise an error that names the extra ``cli``, if a module that training needs is missing."""
    require("cli", "tqdm", "tomli_w", "filelock", "tensorboard")
