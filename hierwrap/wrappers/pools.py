"""Where the environments of a batch live: in this process, or in worker processes."""

import functools
import signal
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.errors import HierwrapError
from hierwrap.wrappers.world import World, as_world

Calls = Mapping[int, Sequence[Any]]
"""The arguments for each world that is called."""


class WorkerError(HierwrapError, RuntimeError):
    """A worker process died."""


class LocalPool:
    """Calls the methods of each ``World`` in turn."""

    def __init__(self, envs: Mapping[int, Any]) -> None:
        self.worlds = {index: as_world(env) for index, env in envs.items()}

    def __len__(self) -> int:
        return len(self.worlds)

    def map(self, method: str, calls: Calls, **keywords: Any) -> list[Any]:
        """Return the results in the order of ``calls``."""
        worlds: dict[int, World] = self.worlds  # type: ignore[assignment]
        return [getattr(worlds[w], method)(*args, **keywords) for w, args in calls.items()]

    def close(self) -> None:
        for world in self.worlds.values():
            world.env.close()


class WorkerPool:
    """Shares the worlds out among the processes of a Gymnasium ``AsyncVectorEnv``."""

    def __init__(self, make_env: Callable[[], Any], worlds: int, workers: int) -> None:
        shares = [share.tolist() for share in np.array_split(range(worlds), min(workers, worlds))]
        makers = [functools.partial(_Worker, make_env, share) for share in shares]
        self._count, self._workers = worlds, gym.vector.AsyncVectorEnv(makers, shared_memory=False)

    def __len__(self) -> int:
        return self._count

    def map(self, method: str, calls: Calls, **keywords: Any) -> list[Any]:
        try:
            replies = self._workers.call("run", method, calls, keywords)
        except (EOFError, OSError, gym.error.ClosedEnvironmentError):
            raise WorkerError(
                f"A worker process has died (exit codes {self._kill()}), so all are stopped. "
                "Check the memory, or find the crash with env_workers=0."
            ) from None
        except KeyboardInterrupt:  # the replies that are under way would answer the next call
            self._kill()
            raise
        results = {}
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
            results.update(reply)
        return [results[world] for world in calls]

    def close(self) -> None:
        try:
            self._workers.close()
        except (EOFError, OSError):
            self._kill()

    def _kill(self) -> list[int | None]:
        self._workers.closed = True
        for process in self._workers.processes:
            process.kill()
            process.join()
        return [process.exitcode for process in self._workers.processes]


class _Worker(gym.Env):
    """Holds some worlds. They are made at first use, as Gymnasium builds a spare of this."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, make_env: Callable[[], Any], indices: list[int]) -> None:
        self._make_env, self._indices, self._pool = make_env, indices, LocalPool({})

    def run(self, method: str, calls: Calls, keywords: dict[str, Any]) -> Any:
        """Return the results by world, or else the exception."""
        try:
            if not self._pool:
                signal.signal(signal.SIGINT, signal.SIG_IGN)  # the main process saves, then closes
                self._pool = LocalPool({index: self._make_env() for index in self._indices})
            own = {world: calls[world] for world in self._indices if world in calls}
            return dict(zip(own, self._pool.map(method, own, **keywords), strict=True))
        except Exception as error:
            error.add_note(f"In a worker process:\n{traceback.format_exc()}")
            return error

    def close(self) -> None:
        self._pool.close()
