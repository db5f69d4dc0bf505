"""Stages, callbacks, and the one loop that trains them.

Every way of training is a list of stages: RL of an executor, fine-tuning of an adapter, building a
dataset, and so on. The loop here gives each of them checkpoints, exact resume and a safe Ctrl-C.
"""

import abc
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hierwrap.core.interrupts import defer_interrupts
from hierwrap.core.resume import check_resumable
from hierwrap.policies.storage import read_tensors, write_tensors

Metrics = dict[str, Any]
"""The figures of one step of a stage, as JSON values by name."""

State = dict[str, Any]
"""Arrays and JSON values by name. A stage and its callbacks must use different names."""


class Stage(abc.ABC):
    """A resumable piece of training, which takes a known number of steps.

    Making a stage is cheap. Whatever is expensive, or depends on an earlier stage's output,
    belongs in ``start``.

    Args:
        name: What progress bars and ``metrics.jsonl`` call the stage.
        checkpoint: The file that keeps its state. Without one, an interrupted stage starts again.
        save_every: The steps between two checkpoints. The last step is always saved.

    Attributes:
        length: The number of steps, which ``start`` may set.
        job: All that decides the result, as JSON values. A checkpoint of another job is refused.
        callbacks: Called in order, after each step.
        steps_done: The steps so far, including those before a resume.
        history: The metrics of each of those steps.
    """

    def __init__(self, name: str, checkpoint: Path | None = None, save_every: int = 1) -> None:
        self.name = name
        self.checkpoint = checkpoint
        self.save_every = save_every
        self.length = 1
        self.job: Mapping[str, Any] = {}
        self.callbacks: list[Callback] = []
        self.steps_done = 0
        self.history: list[Metrics] = []

    def is_needed(self) -> bool:
        """Return whether to run the stage. One whose output exists already is skipped."""
        return True

    def start(self, resources: contextlib.ExitStack) -> None:  # noqa: B027
        """Open environments and models. ``resources`` closes them when the stage ends."""

    @abc.abstractmethod
    def step(self, index: int) -> Metrics:
        """Train for one step. Seed all randomness from ``index``, so that resuming is exact."""

    def state_dict(self) -> State:
        """Return all that the next step depends on."""
        return {}

    def load_state_dict(self, state: State) -> None:  # noqa: B027
        """Restore a checkpoint, which also holds the callbacks' entries."""

    def finish(self) -> None:  # noqa: B027
        """Write the stage's output, after its last step."""

    def clean_up(self) -> None:  # noqa: B027
        """Delete what only a resume needs, once the later stages have finished too."""


class SingleStep(Stage):
    """A stage that calls one function, which either resumes by itself or is cheap to repeat.

    Args:
        is_needed: Says whether to call the function, when the stage's turn has come.
    """

    def __init__(
        self, name: str, function: Callable[[], None], is_needed: Callable[[], bool] = lambda: True
    ) -> None:
        super().__init__(name)
        self._function = function
        self._is_needed = is_needed

    def is_needed(self) -> bool:
        return self._is_needed()

    def step(self, index: int) -> Metrics:
        self._function()
        return {}


class Callback:
    """Evaluates, logs or shows a stage while it trains. Override the methods that you need."""

    def on_start(self, stage: Stage) -> None:
        """Called before the first step, when a checkpoint has been restored if there is one."""

    def on_step(self, stage: Stage) -> None:
        """Called after each step, before it is saved. It may add to ``stage.history[-1]``."""

    def on_finish(self, stage: Stage) -> None:
        """Called when the stage has written its output and closed its resources."""

    def state_dict(self) -> State:
        """Return what the stage's checkpoint must keep for this callback."""
        return {}

    def load_state_dict(self, state: State) -> None:
        """Restore this callback's entries from the stage's whole checkpoint."""


class AfterEachStep(Callback):
    """Calls a function with the stage after each step."""

    def __init__(self, function: Callable[[Stage], None]) -> None:
        self._function = function

    def on_step(self, stage: Stage) -> None:
        self._function(stage)


def run_stages(stages: Sequence[Stage]) -> None:
    """Train the stages in order, each from its checkpoint if it has one.

    >>> run_stages([SingleStep("greet", lambda: print("hello"))])
    hello
    """
    for stage in stages:
        if stage.is_needed():
            _run_stage(stage)
    for stage in stages:
        stage.clean_up()


def _run_stage(stage: Stage) -> None:
    with contextlib.ExitStack() as resources:
        stage.start(resources)
        if stage.checkpoint is not None and stage.checkpoint.exists():
            _load_checkpoint(stage, stage.checkpoint)
        for callback in stage.callbacks:
            callback.on_start(stage)

        while stage.steps_done < stage.length:
            if stage.checkpoint is None:
                _take_step(stage)
            else:
                _take_step_and_save(stage, stage.checkpoint)
        stage.finish()

    for callback in stage.callbacks:
        callback.on_finish(stage)


def _take_step(stage: Stage) -> None:
    metrics = stage.step(stage.steps_done)
    stage.history.append(metrics)
    stage.steps_done += 1
    for callback in stage.callbacks:
        callback.on_step(stage)


def _take_step_and_save(stage: Stage, checkpoint: Path) -> None:
    """Take a step. Ctrl-C and SIGTERM wait until it has ended and been saved."""
    with defer_interrupts() as held_signals:
        _take_step(stage)
        is_due = stage.steps_done % stage.save_every == 0
        is_last = stage.steps_done == stage.length
        was_interrupted = bool(held_signals)
        if was_interrupted or is_due or is_last:
            _save_checkpoint(stage, checkpoint)


def _save_checkpoint(stage: Stage, path: Path) -> None:
    state = dict(stage.state_dict())
    for callback in stage.callbacks:
        state.update(callback.state_dict())
    state.update(job=stage.job, step=stage.steps_done, metrics=stage.history)
    write_state(path, state)


def _load_checkpoint(stage: Stage, path: Path) -> None:
    state = read_state(path)
    check_resumable(path, _stored_job(state, stage.job), stage.job)
    stage.load_state_dict(state)
    for callback in stage.callbacks:
        callback.load_state_dict(state)
    stage.history = state.get("metrics", [])
    # The oldest checkpoints have no "step". They count "rounds", or else the rows of metrics.
    stage.steps_done = state.get("step") or state.get("rounds") or len(stage.history)


def _stored_job(state: State, current_job: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a checkpoint's job. The oldest checkpoints hold its values without their names."""
    stored = state.get("job", {})
    if isinstance(stored, dict):
        return stored
    values = stored if isinstance(stored, list) else [stored]
    return dict(zip(current_job, values, strict=False))


def write_state(path: Path, state: State) -> None:
    """Write a state to a safetensors file, with its JSON values as metadata."""
    arrays = {}
    notes = {}
    for name, value in state.items():
        if isinstance(value, torch.Tensor | np.ndarray):
            arrays[name] = value
        else:
            notes[name] = value
    write_tensors(path, arrays, notes)


def read_state(path: Path) -> State:
    """Return what ``write_state`` wrote. Every array comes back as a torch tensor."""
    tensors, notes = read_tensors(path)
    return {**tensors, **notes}


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's and numpy's global generators within the block, and restore them after it.

    Tianshou and Stable-Baselines3 draw from these generators.
    """
    numpy_state = np.random.get_state()
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        # numpy's global generator refuses an integer of more than 32 bits, but takes an array.
        np.random.seed(np.random.SeedSequence(seed).generate_state(2))
        try:
            yield
        finally:
            np.random.set_state(numpy_state)


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Set the number of torch's threads within the block."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
