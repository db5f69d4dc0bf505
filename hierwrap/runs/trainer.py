"""The trainer: checks a config, trains its stages in a run folder, evaluates, and loads runs.

What differs between executors that are networks and executors that are language models lies behind
``ExecutorKind``. Everything here is the same for both.

A run's *identity* is a digest of the code and the files that it depends on. To *claim* a folder is
to lock it for one run, after checking that it holds no run with another config or identity.
"""

import dataclasses
import importlib.util
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import gymnasium as gym

from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import atomic_write
from hierwrap.core.specs import PlannerLike, Spec
from hierwrap.core.statistics import PlannerWithStatistics, Statistics
from hierwrap.registry.entries import Entry
from hierwrap.registry.executors import find_executor
from hierwrap.runs.code_record import naming_missing_imports, write_code_record
from hierwrap.runs.config import Config
from hierwrap.runs.folder import METRICS, PROTOCOL, claim, resumed_config
from hierwrap.runs.identity import identify, stored_identity
from hierwrap.runs.origin import check_planner_is_tuned, describe_origin, warn_of_edited_code
from hierwrap.runs.progress import Progress, silent
from hierwrap.runs.result import Result, stored_result, write_result
from hierwrap.runs.workers import IN_PROCESS, Workers
from hierwrap.wrappers.batch import Batch

# Torch is imported late, once the extra that the config's executor needs is known to be installed.
if TYPE_CHECKING:
    from hierwrap.policies.training import Stage


class Training(Protocol):
    """The training of one run."""

    def stages(self) -> list["Stage"]:
        """Return the stages of the config's method, each of which resumes from the run folder."""

    def final_result(self) -> Result:
        """Evaluate the final weights on the test episodes, which the run folder then holds."""


class ExecutorKind(Protocol):
    """The module that serves one kind of executor: ``numeric.kind`` or ``text.kind``."""

    def check(self, config: Config) -> None:
        """Refuse a config that cannot work, before anything is written."""

    def plan_training(self, config: Config, run: Path, progress: Progress) -> Training:
        """Return the training of a run, which has not started yet."""

    def evaluate(
        self,
        config: Config,
        run: Path | None,
        out: Path | None,
        progress: Progress,
        workers: Workers,
    ) -> Result:
        """Evaluate a run's weights, or shipped ones if ``run`` is ``None``.

        The episodes are stored in ``out``, if that is given.
        """

    def load_executor(self, config: Config, run: Path | None) -> tuple[Any, Statistics | None]:
        """Return the run's executor, and what its environment's wrappers had learnt."""

    def load_planner(self, config: Config, run: Path | None) -> PlannerLike:
        """Return the planner that the run is evaluated with."""


@dataclass(frozen=True)
class Run:
    """A trained run, as ``hierwrap.train`` and ``hierwrap.load`` return it.

    Attributes:
        config: The run's settings, as they apply to evaluation.
        executor: Maps an observation, and optionally its info, to an action.
        planner: Can be passed as ``planner=`` to any wrapper.
        result: The dict in the run's ``result.json``, or ``None`` if it has not finished.
        folder: The run folder. It is ``None`` for a text preset, which ships adapters alone.
        statistics: What the wrappers of the run's environment learnt, such as a normaliser's mean.
        registered: What the config's id and planner meant when the run was loaded.
    """

    config: Config
    executor: Any
    planner: PlannerLike | PlannerWithStatistics
    result: dict[str, Any] | None = None
    folder: Path | None = None
    statistics: Statistics | None = None
    registered: tuple[Entry, Spec | None] | None = dataclasses.field(default=None, repr=False)

    def restore(self, env: Any) -> None:
        """Give an environment's normalisers what they learnt in this run.

        An environment that is made with ``planner=run.planner`` has that already.
        """
        batch = _batch_of(env)
        if self.statistics is not None:
            batch.restore_statistics(self.statistics)


def check(config: Config) -> None:
    """Refuse a config that cannot work."""
    with using_kind_of(config) as kind:
        kind.check(config)


def train(
    config: Config,
    out: Path,
    resume: bool = False,
    progress: Progress = silent,
    track: str = "",
    callback: Callable[[dict[str, Any]], object] | None = None,
) -> Result:
    """Train into a run folder, and return the evaluation of the final weights.

    Args:
        resume: Whether to go on with the run that the folder holds. A finished run is not trained
            again, and its stored result is returned.
        track: With ``callback``, as for ``hierwrap.train``.
    """
    start_time = time.monotonic()
    if resume:
        # Unless they are given, episode_seeds and deterministic stay as the folder has them.
        config = resumed_config(config, out)
    with using_kind_of(config) as kind, naming_missing_imports(out):
        from hierwrap.policies.training import run_stages
        from hierwrap.runs.metrics import listening
        from hierwrap.runs.tracking import read_destination, tracking

        if track:
            read_destination(track)  # refuses a tracker that is unknown or not installed
        kind.check(config)
        with claim(out, config, identify(config), resume), tracking(out, config, track):
            result = stored_result(out)
            if result is not None:
                return result
            write_code_record(out, config.registered_names)
            training = kind.plan_training(config, out, progress)
            with listening(out, callback):
                run_stages(training.stages())
            result = training.final_result()
            _draw_learning_curve(config, out)
            return _finish(result, start_time, out)


def evaluate(
    config: Config,
    run: Path | None = None,
    out: Path | None = None,
    progress: Progress = silent,
    workers: Workers = IN_PROCESS,
) -> Result:
    """Return the result of evaluating a run's weights, or the shipped ones if ``run`` is ``None``.

    Args:
        config: A config for evaluation, as ``Config.for_evaluation`` gives it.
        out: A folder for the result and the episodes. An evaluation into it can be resumed.
    """
    start_time = time.monotonic()
    with using_kind_of(config) as kind, naming_missing_imports(run), ExitStack() as stack:
        check_planner_is_tuned(config, run)  # refuses the run's planner if its tuning is unfinished
        kind.check(config.updated({"steps": 0}))  # an evaluation takes no training steps
        # The origin says whose weights these are. With their digest in the identity, ``out``
        # cannot be resumed with other weights.
        origin = describe_origin(run)
        warn_of_edited_code(config, run)
        if out is not None:
            _check_can_hold_evaluation(out, run)
            config = resumed_config(config, out)
            identity = dataclasses.replace(identify(config), weights=origin["weights"])
            stack.enter_context(claim(out, config, identity, resume=True))
        result = kind.evaluate(config, run, out, progress, workers)
        return _finish(result.with_details(evaluated=origin), start_time, out)


def load_run(config: Config, folder: Path | None) -> Run:
    """Return a run with a folder's weights, or with the shipped ones if ``folder`` is ``None``."""
    config = config.for_evaluation(folder)
    check_planner_is_tuned(config, folder)
    with using_kind_of(config) as kind, naming_missing_imports(folder):
        executor, statistics = kind.load_executor(config, folder)
        bare_planner = kind.load_planner(config, folder)
    planner: PlannerLike | PlannerWithStatistics = bare_planner
    if statistics is not None:
        planner = PlannerWithStatistics(bare_planner, statistics)
    result = None if folder is None else stored_result(folder)
    table = None if result is None else result.to_table()
    return Run(config, executor, planner, table, folder, statistics)


@contextmanager
def using_kind_of(config: Config) -> Iterator[ExecutorKind]:
    """Yield the module for the config's executor, and give torch the config's threads meanwhile."""
    find_executor(config.executor)  # refuses an unknown executor before torch is imported
    from hierwrap.policies.training import torch_threads

    with torch_threads(config.threads):
        if config.is_text:
            from hierwrap.runs.text import kind as text_kind

            with text_kind.models_on(config.device):
                yield text_kind
        else:
            from hierwrap.runs.numeric import kind as numeric_kind

            yield numeric_kind


def _check_can_hold_evaluation(out: Path, run: Path | None) -> None:
    """Refuse a folder in which an evaluation could overwrite the result of something else."""
    is_the_run = run is not None and out.resolve() == run.resolve()
    if is_the_run or (out / METRICS).exists():
        raise InputError(f"{out} holds a run's own results. Give --out another folder.")
    # A stored identity, or a text evaluation's protocol.json, says what was evaluated there.
    names_its_weights = stored_identity(out) is not None or (out / PROTOCOL).exists()
    if stored_result(out) is not None and not names_its_weights:
        raise InputError(
            f"{out} holds an evaluation of unknown weights. Give --out another folder."
        )


def _draw_learning_curve(config: Config, run: Path) -> None:
    """Write ``curve.png``. It is skipped without matplotlib and SciPy, which text runs may lack."""
    can_draw = all(importlib.util.find_spec(module) for module in ("matplotlib", "scipy"))
    if not can_draw or not (run / METRICS).exists():
        return
    from hierwrap.runs.metrics import read_metrics
    from hierwrap.runs.reports.curves import draw_curves

    points = [row for row in read_metrics(run) if "mean_return" in row]
    figure = draw_curves({f"{config.executor} on {config.env_id}": [points]})
    with atomic_write(run / "curve.png") as scratch:
        figure.savefig(scratch, format="png", dpi=110)


def _finish(result: Result, start_time: float, folder: Path | None) -> Result:
    """Add the time taken and the run's identity to a result, and store it in a folder, if given."""
    seconds = round(result.seconds + time.monotonic() - start_time, 1)
    result = dataclasses.replace(result, seconds=seconds)
    identity = None if folder is None else stored_identity(folder)
    result = result.with_details(identity=None if identity is None else identity.digest)
    if folder is not None:
        write_result(folder, result)
    return result


def _batch_of(env: Any) -> Batch:
    """Return the Batch behind any of the subgoal wrappers."""
    if isinstance(env, Batch):
        return env
    try:
        return env.get_wrapper_attr("batch") if isinstance(env, gym.Wrapper) else env.batch
    except AttributeError:
        raise InputError(f"{quote(env)} has no subgoal wrapper. Give restore one.") from None
