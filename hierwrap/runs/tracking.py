"""Sends a run's config, metrics and pictures to Weights & Biases or to trackio.

Tracking is asked for by each command, and is no part of a config. So a config that is passed on
never sends anything anywhere. A *destination* is ``TRACKER:PROJECT``. The run's ``tracking.json``
holds its name there, and the last step of each stage that each destination has been sent.
"""

import contextlib
import dataclasses
import itertools
import json
import re
import secrets
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

from hierwrap.core.errors import InputError, check_choice, quote, require
from hierwrap.core.files import write_text
from hierwrap.core.settings import Settings
from hierwrap.runs.config import Config
from hierwrap.runs.folder import TRACKING
from hierwrap.runs.metrics import Row, listening, read_metrics, scalars_of, x_axis_of
from hierwrap.runs.result import stored_result

_FORMAT = 1
_DEFAULT_PROJECT = "hierwrap"
_TEST_STAGE = "test"


class _Tracker(Protocol):
    """One run in a tracker. It is made from a project, the run's name and its config's table."""

    def log(self, values: dict[str, Any], axis: str, step: int) -> None:
        """Add a point to each of some curves. ``axis`` names what ``step`` counts."""

    def picture(self, path: Path) -> Any:
        """Return a file as a value for ``log``."""

    def close(self, has_failed: bool) -> None:
        """Send what is still waiting."""


class _Wandb:
    def __init__(self, project: str, name: str, config: dict[str, Any]) -> None:
        import wandb

        self._wandb = wandb
        try:
            # "create_new" leaves alone a run that the user's script has opened.
            self._run = wandb.init(
                project=project,
                id=name,
                name=name,
                config=config,
                resume="allow",
                reinit="create_new",
            )
        except wandb.Error as error:
            raise InputError(
                f"Weights & Biases did not start: {error} To log offline, set WANDB_MODE=offline."
            ) from error

    def log(self, values: dict[str, Any], axis: str, step: int) -> None:
        # wandb's own step may never fall, but each of our stages counts from 0.
        for name in values:
            self._run.define_metric(name, step_metric=axis)
        self._run.log({**values, axis: step})

    def picture(self, path: Path) -> Any:
        return self._wandb.Image(str(path))

    def close(self, has_failed: bool) -> None:
        self._run.finish(exit_code=int(has_failed))


class _Trackio:
    def __init__(self, project: str, name: str, config: dict[str, Any]) -> None:
        import trackio

        self._trackio = trackio
        # What trackio prints would spoil the output of --json.
        with contextlib.redirect_stdout(sys.stderr):
            self._run = trackio.init(project, name, config=config, resume="allow")

    def log(self, values: dict[str, Any], axis: str, step: int) -> None:
        self._run.log(values, step=step)

    def picture(self, path: Path) -> Any:
        return self._trackio.Image(str(path))

    def close(self, has_failed: bool) -> None:
        with contextlib.redirect_stdout(sys.stderr):
            self._trackio.finish()


_TRACKERS: dict[str, Callable[[str, str, dict[str, Any]], _Tracker]] = {
    "wandb": _Wandb,
    "trackio": _Trackio,
}


def read_destination(track: str) -> tuple[str, str]:
    """Return the tracker and the project of ``TRACKER[:PROJECT]``, if that tracker is installed.

    >>> read_destination("Trackio"), read_destination("wandb:mazes")
    (('trackio', 'hierwrap'), ('wandb', 'mazes'))
    """
    tracker, _, project = str(track).partition(":")
    tracker = tracker.strip().lower()
    project = project.strip() or _DEFAULT_PROJECT
    check_choice("tracker", tracker, _TRACKERS)
    if not re.fullmatch(r"\w[\w. -]{0,99}", project):
        raise InputError(f"{quote(project)} cannot name a project. Use letters, digits and '-'.")
    require(tracker, tracker)
    return tracker, project


@contextlib.contextmanager
def tracking(run: Path, config: Config, track: str) -> Iterator[None]:
    """Send a run's earlier rows, then each new one, and at the end its result and its pictures.

    The caller must hold the lock on the run's folder. An empty ``track`` sends nothing.
    """
    if not track:
        yield
        return
    sender = _Sender(run, config, track)
    has_failed = True
    try:
        for row in read_metrics(run):
            sender.send_row(row)
        with listening(run, sender.send_row):
            yield
        sender.send_result()
        has_failed = False
    finally:
        sender.tracker.close(has_failed)


@dataclasses.dataclass(frozen=True)
class _Record(Settings):
    """The contents of ``tracking.json``.

    Attributes:
        name: The run's name in every tracker.
        sent: For each destination, the last step of each stage that it has been sent.
    """

    name: str
    sent: dict[str, dict[str, int]]


class _Sender:
    """Sends each row to a tracker once, however often the run is resumed."""

    def __init__(self, run: Path, config: Config, track: str) -> None:
        self._run = run
        tracker, project = read_destination(track)
        self._record = _Record.from_json_file(run / TRACKING, _FORMAT) or _new_record(run)
        self._last_steps = self._record.sent.setdefault(f"{tracker}:{project}", {})
        self._save()
        self.tracker = _TRACKERS[tracker](project, self._record.name, config.to_table())

    def send_row(self, row: Row) -> None:
        if row["step"] <= self._last_steps.get(row["stage"], -1):
            return
        scalars = scalars_of(row)
        if scalars:
            self.tracker.log(scalars, *x_axis_of(row))
            self._note_sent(row["stage"], row["step"])

    def send_result(self) -> None:
        """Send the figures of the test episodes, and the run's pictures."""
        result = stored_result(self._run)
        if result is None or _TEST_STAGE in self._last_steps:
            return
        figures = scalars_of(result.to_table())
        values: dict[str, Any] = {f"{_TEST_STAGE}/{name}": figures[name] for name in figures}
        for path in sorted([*self._run.glob("*.png"), *self._run.glob("*.gif")]):
            values[f"pictures/{path.name}"] = self.tracker.picture(path)
        self.tracker.log(values, "env_steps", result.env_steps)
        self._note_sent(_TEST_STAGE, 0)

    def _note_sent(self, stage: str, step: int) -> None:
        self._last_steps[stage] = step
        self._save()

    def _save(self) -> None:
        table = {"format": _FORMAT, **dataclasses.asdict(self._record)}
        write_text(self._run / TRACKING, json.dumps(table, indent=2) + "\n")


def _new_record(run: Path) -> _Record:
    """Return the record of a run that has not been tracked. Its name is unique."""
    parts = run.resolve().parts
    # The folders of a sweep, such as "planner=rule/seed=0", say how its runs differ.
    sweep = list(itertools.takewhile(lambda part: "=" in part, reversed(parts)))
    names = parts[-len(sweep) - 1 :]
    folder_name = re.sub(r"[^A-Za-z0-9_-]+", "-", "_".join(names))[-56:]
    return _Record(f"{folder_name}-{secrets.token_hex(3)}", sent={})
