"""What is kept of evaluated episodes: transcripts, a film, and tracks for pictures."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hierwrap.core.arrays import Array, to_numpy
from hierwrap.core.files import atomic_write
from hierwrap.core.llm_planner import Exchange, LLMPlanner
from hierwrap.wrappers.batched import BatchedSubgoalWrapper, Info

_FILMED_WORLDS = 4
_MAX_FRAMES = 150
_FRAME_MILLISECONDS = 80


class Transcripts:
    """Keeps each step's subgoals, actions and rewards, and the planner's exchanges before it."""

    def __init__(self, env: BatchedSubgoalWrapper) -> None:
        self._hierarchy, self._log = env.hierarchy, list[Exchange]()
        self.steps: list[list[dict[str, Any]]] = [[] for _ in range(env.num_envs)]
        if isinstance(env.hierarchy.planner, LLMPlanner):
            env.hierarchy.planner.log = self._log

    def before(self, worlds: np.ndarray) -> None:
        for world in np.flatnonzero(worlds).tolist():
            self.steps[world].append({"subgoal": self._hierarchy.subgoals.texts[world].tolist()})
        for world, *said in self._log:
            exchange = dict(zip(Exchange._fields[1:], said, strict=True))
            self.steps[world][-1].setdefault("exchanges", []).append(exchange)
        self._log.clear()

    def after(self, worlds: np.ndarray, actions: Array, info: Info) -> None:
        outcome = {"action": actions, **{k: info[k] for k in ("env_reward", "subgoal_reward")}}
        for key, values in outcome.items():
            rows = to_numpy(values)
            rows = rows.astype(float).round(4) if rows.dtype.kind == "f" else rows
            for world in np.flatnonzero(worlds):
                self.steps[world][-1][key] = rows[world].tolist()


class Film:
    """Films the first few worlds, to show them one after another."""

    def __init__(self, env: BatchedSubgoalWrapper) -> None:
        self._env = env
        self._reels: list[list[np.ndarray]] = [[] for _ in range(_FILMED_WORLDS)]
        self._every, self._steps = 1 + (env.max_steps or 0) // _MAX_FRAMES, 0

    def before(self, worlds: np.ndarray) -> None:
        if self._steps % self._every == 0:
            for world in np.flatnonzero(worlds[:_FILMED_WORLDS]).tolist():
                self._reels[world].append(self._env.render(world))

    def after(self, worlds: np.ndarray, actions: Array, info: Info) -> None:
        self._steps += 1

    def save(self, path: Path) -> None:
        frames = [frame for reel in self._reels for frame in reel][: 2 * _MAX_FRAMES]
        first, *rest = (Image.fromarray(frame).quantize(32, method=2) for frame in frames)
        with atomic_write(path) as scratch:
            first.save(
                scratch,
                "GIF",
                save_all=True,
                append_images=rest,
                duration=_FRAME_MILLISECONDS,
                loop=0,
            )


class Tracks:
    """Feeds the tracker of an environment that offers one."""

    def __init__(self, env: BatchedSubgoalWrapper) -> None:
        self.tracker = env.env.tracker(env)

    def before(self, worlds: np.ndarray) -> None:
        self.tracker.on_step(worlds)

    def after(self, worlds: np.ndarray, actions: Array, info: Info) -> None:
        pass
