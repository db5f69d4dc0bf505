"""What is kept of the first batch of evaluated episodes: transcripts, a GIF and pictures."""

import warnings
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from hierwrap.core.arrays import Tree, map_tree, pick, to_numpy
from hierwrap.core.files import atomic_write
from hierwrap.core.llm_planner import Exchange, LLMPlanner
from hierwrap.runs.rollout import Step
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.env_worlds import EnvWorlds

_RECORDED_WORLDS = 4
_MAX_FRAMES = 150
_FRAME_MILLISECONDS = 80
_FRAME_SIDE = 384


@runtime_checkable
class HasTracker(Protocol):
    """Worlds that draw pictures of their own."""

    def tracker(self, batch: BatchedSubgoalWrapper) -> Any:
        """Return an object with ``on_step(playing)`` and ``save(folder)``."""


def playing_first(step: Step) -> np.ndarray:
    """Return the mask of the worlds that have just moved, and go on with their first episodes."""
    return step.worlds & ~step.finished & (step.episodes < len(step.episodes))


class Transcripts:
    """Keeps each step's subgoals, actions and rewards, and the planner's exchanges before it."""

    def __init__(self, env: BatchedSubgoalWrapper) -> None:
        self._log = list[Exchange]()
        self.steps: list[list[dict[str, Any]]] = [[] for _ in range(env.num_envs)]
        if isinstance(env.hierarchy.planner, LLMPlanner):
            env.hierarchy.planner.log = self._log

    def __call__(self, step: Step) -> None:
        if step.actions is not None:
            rewards = {key: step.info[key] for key in ("env_reward", "subgoal_reward")}
            for world in np.flatnonzero(step.worlds & (step.episodes < len(self.steps))).tolist():
                self.steps[world][-1] |= _as_json(pick({"action": step.actions, **rewards}, world))
        for world in np.flatnonzero(playing := playing_first(step)).tolist():
            self.steps[world].append({"subgoal": step.info["subgoal"][world].tolist()})
        for world, *said in self._log:
            if playing[world]:
                exchange = dict(zip(Exchange._fields[1:], said, strict=True))
                self.steps[world][-1].setdefault("exchanges", []).append(exchange)
        self._log.clear()


class GifRecorder:
    """Records the first few worlds, to show them one after another.

    A Gymnasium or PettingZoo environment is asked for ``rgb_array`` frames if it offers them, and
    the subgoals are written on those.
    """

    def __init__(self, env: BatchedSubgoalWrapper) -> None:
        self._env, self._is_foreign = env, isinstance(env.env, EnvWorlds)
        self._frames: list[list[Image.Image]] = [[] for _ in range(_RECORDED_WORLDS)]
        self._every, self._steps = 1 + (env.max_steps or 0) // _MAX_FRAMES, 0
        can_render = env.render_mode is None and "rgb_array" in env.metadata.get("render_modes", ())
        self._is_recording = can_render or env.render_mode == "rgb_array"
        if can_render and self._is_foreign:
            env.env.each("set_render_mode", range(env.num_envs), "rgb_array")

    def __call__(self, step: Step) -> None:
        self._steps += step.actions is not None
        if not self._is_recording or self._steps % self._every:
            return
        for world in np.flatnonzero(playing_first(step)[:_RECORDED_WORLDS]).tolist():
            try:
                if len(self._frames[world]) < 2 * _MAX_FRAMES:
                    self._frames[world].append(self._frame(world, step.info["subgoal"][world]))
            except Exception as error:  # such as a missing display: the evaluation still counts
                warnings.warn(f"There is no GIF, as render() failed: {error!r}", stacklevel=2)
                self._is_recording = False
                return

    def save(self, path: Path) -> None:
        if frames := [frame for reel in self._frames for frame in reel][: 2 * _MAX_FRAMES]:
            timing = {"duration": _FRAME_MILLISECONDS, "loop": 0}
            with atomic_write(path) as scratch:
                frames[0].save(scratch, "GIF", save_all=True, append_images=frames[1:], **timing)

    def _frame(self, world: int, subgoals: np.ndarray) -> Image.Image:
        frame = Image.fromarray(np.asarray(self._env.render(world), np.uint8))
        if self._is_foreign:
            frame = ImageOps.contain(
                frame.convert("RGB"), (_FRAME_SIDE, _FRAME_SIDE), Image.Resampling.BOX
            )
            caption = "\n".join(text[:80] for text in subgoals[:8])
            ImageDraw.Draw(frame).text(
                (4, 4), caption, "black", stroke_width=2, stroke_fill="white"
            )
        return frame.quantize(32, method=Image.Quantize.FASTOCTREE)


def _as_json(tree: Tree) -> Tree:
    def plain(leaf: Any) -> Any:
        values = to_numpy(leaf)
        if values.dtype == object:
            return [_as_json(value) for value in values]
        return (values.astype(float).round(4) if values.dtype.kind == "f" else values).tolist()

    return map_tree(plain, tree)
