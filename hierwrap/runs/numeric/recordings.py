"""Watchers that record each world's first test episode: its steps, a GIF and other pictures.

A *watcher* is a callback that gets a ``BatchStep`` after every step and every reset of a batch.
After a reset, that step's ``actions`` is ``None``. Its ``worlds`` is the mask of the worlds that
took part, ``finished`` is the mask of those whose episodes have just ended, and ``episodes`` holds
the index of each world's episode.
"""

import warnings
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from hierwrap.core.arrays import Array, Tree, map_tree, pick, to_numpy
from hierwrap.core.episodes import NumericStep
from hierwrap.core.files import atomic_write
from hierwrap.runs.rollout import BatchStep
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.env_worlds import EnvWorlds

_WORLDS_IN_GIF = 4
_FRAMES_PER_EPISODE = 150
_MAX_FRAMES = 2 * _FRAMES_PER_EPISODE
_FRAME_MILLISECONDS = 80
_FRAME_SIDE = 384
_CAPTION_LINES = 8
_CAPTION_COLUMNS = 80


class Tracker(Protocol):
    """Follows the worlds of a batch, and draws pictures that are particular to them."""

    def on_step(self, playing: np.ndarray, /) -> None:
        """Note the state of the worlds in the boolean mask ``playing``."""

    def save(self, folder: Path, /) -> None:
        """Write the pictures."""


@runtime_checkable
class HasTracker(Protocol):
    """Worlds that offer a ``Tracker``."""

    def tracker(self, batch: BatchedSubgoalWrapper) -> Tracker: ...


class StepRecorder:
    """Keeps the subgoals, actions and rewards of each world's first episode.

    Attributes:
        steps: The steps of each world's first episode.
    """

    def __init__(self, worlds: int) -> None:
        self.steps: list[list[NumericStep]] = [[] for _ in range(worlds)]
        self._subgoals: dict[int, list[str]] = {}
        """The subgoals under which each world takes its next action."""

    def __call__(self, step: BatchStep) -> None:
        for world in np.flatnonzero(_in_first_episode(step)).tolist():
            if step.actions is not None:
                recorded = NumericStep(
                    subgoal=self._subgoals[world],
                    action=_as_json(pick(step.actions, world)),
                    env_reward=_as_json(step.info["env_reward"][world]),
                    subgoal_reward=_as_json(step.info["subgoal_reward"][world]),
                )
                self.steps[world].append(recorded)
            self._subgoals[world] = step.info["subgoal"][world].tolist()


class Pictures:
    """Records a GIF of the first few worlds, one after another, and the worlds' tracker if any.

    A Gymnasium or PettingZoo environment is asked for ``rgb_array`` frames if it offers them, and
    the subgoals are written on those. Batched worlds draw their subgoals themselves.
    """

    def __init__(self, env: BatchedSubgoalWrapper) -> None:
        self._env = env
        self._needs_captions = isinstance(env.env, EnvWorlds)
        self._frames: list[list[Image.Image]] = [[] for _ in range(_WORLDS_IN_GIF)]
        self._steps_per_frame = 1 + (env.max_steps or 0) // _FRAMES_PER_EPISODE
        self._steps = 0

        offers_frames = "rgb_array" in env.metadata.get("render_modes", ())
        can_switch_mode = env.render_mode is None and offers_frames
        self._is_recording = can_switch_mode or env.render_mode == "rgb_array"
        if can_switch_mode and isinstance(env.env, EnvWorlds):
            env.env.each("set_render_mode", range(env.num_envs), "rgb_array")
        self._tracker = env.env.tracker(env) if isinstance(env.env, HasTracker) else None

    def __call__(self, step: BatchStep) -> None:
        playing = _in_first_episode(step) & ~step.finished
        if step.actions is not None:
            self._steps += 1
        if self._is_recording and self._steps % self._steps_per_frame == 0:
            self._add_frames(playing, step.info["subgoal"])
        if self._tracker is not None:
            self._tracker.on_step(playing)

    def save(self, folder: Path) -> None:
        """Write ``episodes.gif`` if there are frames, and the tracker's pictures."""
        frames = [frame for world_frames in self._frames for frame in world_frames][:_MAX_FRAMES]
        if frames:
            with atomic_write(folder / "episodes.gif") as scratch:
                frames[0].save(
                    scratch,
                    "GIF",
                    save_all=True,
                    append_images=frames[1:],
                    duration=_FRAME_MILLISECONDS,
                    loop=0,
                )
        if self._tracker is not None:
            self._tracker.save(folder)

    def _add_frames(self, playing: np.ndarray, subgoals: np.ndarray) -> None:
        for world in np.flatnonzero(playing[:_WORLDS_IN_GIF]).tolist():
            if len(self._frames[world]) >= _MAX_FRAMES:
                continue
            try:
                self._frames[world].append(self._draw_frame(world, subgoals[world]))
            except Exception as error:  # such as a missing display: the evaluation still counts
                warnings.warn(f"There is no GIF, as render() failed: {error!r}", stacklevel=2)
                self._is_recording = False
                return

    def _draw_frame(self, world: int, subgoals: np.ndarray) -> Image.Image:
        frame = Image.fromarray(np.asarray(self._env.render(world), np.uint8))
        if self._needs_captions:
            size = _FRAME_SIDE, _FRAME_SIDE
            frame = ImageOps.contain(frame.convert("RGB"), size, Image.Resampling.BOX)
            caption = "\n".join(text[:_CAPTION_COLUMNS] for text in subgoals[:_CAPTION_LINES])
            pen = ImageDraw.Draw(frame)
            pen.text((4, 4), caption, "black", stroke_width=2, stroke_fill="white")
        # A small palette keeps the frames and the GIF small.
        return frame.quantize(colors=32, method=Image.Quantize.FASTOCTREE)


def _in_first_episode(step: BatchStep) -> np.ndarray:
    """Return the mask of the worlds that have just moved in their first episodes."""
    # With N worlds, the episodes with the first N indices are each world's first.
    n_worlds = len(step.episodes)
    is_first_episode = step.episodes < n_worlds
    return step.worlds & is_first_episode


def _as_json(tree: Tree) -> Tree:
    """Return a tree of arrays as nested lists, with floats rounded to four places."""

    def as_list(leaf: Array) -> object:
        values = to_numpy(leaf)
        if values.dtype == object:
            return [_as_json(value) for value in values]
        if values.dtype.kind == "f":
            return values.astype(float).round(4).tolist()
        return values.tolist()

    return map_tree(as_list, tree)
