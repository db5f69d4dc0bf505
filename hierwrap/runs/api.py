"""``hierwrap.train``, ``evaluate``, ``load``, ``check`` and ``to_trl``.

They import the trainer only when they are called, so that ``import hierwrap`` stays quick.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hierwrap.core.errors import require
from hierwrap.core.functions import check_function

if TYPE_CHECKING:
    from hierwrap.runs.checking.report import CheckReport
    from hierwrap.runs.planners.trl_problems import PlannerProblems
    from hierwrap.runs.trainer import Run

PathLike = str | os.PathLike[str]

CHECKED_DECISIONS = 5
TRIAL_SECONDS = 10.0


def train(
    target: PathLike | Callable[..., Any],
    out: PathLike | None = None,
    *,
    resume: bool = False,
    track: str = "",
    callback: Callable[[dict[str, Any]], object] | None = None,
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
        track: ``"wandb"`` or ``"trackio"`` sends the config, the metrics and the pictures to that
            tracker. A project's name may follow a colon, as in ``"wandb:mazes"``.
        callback: A function that is called with each new row of ``metrics.jsonl``, as a dict.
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

    if callback is not None:
        check_function("callback", callback)
    config, name = targets.training_config(target, keys, resume)
    folder = targets.run_folder(out, name, resume)
    with progress_bars() as progress:
        trainer.train(config, folder, resume, progress, track, callback)
    return load(folder.absolute())


def evaluate(run: "Run | PathLike", *, out: PathLike | None = None, **keys: Any) -> dict[str, Any]:
    """Play test episodes with a run's weights, and return the dict that ``result.json`` holds.

    Args:
        run: What ``train`` or ``load`` returned, a run folder, a preset that ships weights,
            or a run's ``OWNER/NAME[@REVISION]`` on the Hugging Face Hub.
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
            that ship with it, and ``OWNER/NAME[@REVISION]`` for a run on the Hugging Face Hub.

    >>> load("navigation").config.executor
    'qmix'
    """
    _require_trainer()
    from hierwrap.runs import targets

    return targets.load(run_dir)


def check(
    target: PathLike | Callable[..., Any],
    *,
    decisions: int = CHECKED_DECISIONS,
    trial_seconds: float = TRIAL_SECONDS,
    **keys: Any,
) -> "CheckReport":
    """Play a few episodes before any training, look for mistakes, and estimate a run's cost.

    Args:
        target: As for ``train``.
        decisions: The most decisions to show of each of three episodes.
        trial_seconds: For how long to train, to time a full run. With 0, there is no estimate.
        **keys: As for ``train``.

    Returns:
        A report to print, with the lists ``decisions``, ``mistakes`` and ``notes``, and an
        ``estimate`` with ``seconds``, ``planner_calls`` and ``tokens``.

    >>> check("navigation", planner="rule", trial_seconds=0).mistakes
    []
    """
    _require_trainer()
    require("train", "torch", "safetensors")
    from hierwrap.runs import targets
    from hierwrap.runs.checking.checker import check_config

    config, _ = targets.training_config(target, keys, resume=False)
    return check_config(config, decisions, trial_seconds)


def to_trl(run: "Run | PathLike", *, planner: Any = "random", **keys: Any) -> "PlannerProblems":
    """Return a dataset and a reward function with which TRL's ``GRPOTrainer`` trains a planner.

    A row of the dataset is one decision of an episode. A reply's reward is the return of that
    episode, when it is played again with the reply in that decision.

    Args:
        run: As for ``evaluate``. Its executor plays in the environment of its training, and does
            not learn.
        planner: Who makes the episode's other decisions: ``"random"``, or a language model as a
            spec or as a ``str -> str`` callable. Without options, it must be a language model.
        **keys: As for ``evaluate``. ``seed`` chooses the training episodes.

    Returns:
        An object with the methods ``dataset(episodes)``, ``reward`` and ``close``.
    """
    _require_trainer()
    require("trl", "datasets", "torch", "safetensors")
    from hierwrap.runs import targets
    from hierwrap.runs.planners.trl_problems import PlannerProblems

    config, weights = targets.frozen_executor_config(run, keys)
    return PlannerProblems(config, weights, planner)


def _require_trainer() -> None:
    """Raise an error that names the extra ``cli``, if a module that training needs is missing."""
    require("cli", "tqdm", "tomli_w", "filelock", "tensorboard")
