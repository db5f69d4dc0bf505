"""Steps the environments of a batch in worker processes. The planner stays in the main process."""

import functools
import signal
import traceback
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from hierwrap.core.errors import HierwrapError
from hierwrap.wrappers.env_worlds import Calls, FlatEnv, World, as_world


class WorkerError(HierwrapError, RuntimeError):
    """A worker process died."""


class WorkerPool:
    """Shares the worlds out among the processes of a Gymnasium ``AsyncVectorEnv``.

    Args:
        make_env: Makes one flat environment. It is called in the workers.
        worlds: The number of environments.
        workers: The most processes to start.
    """

    def __init__(self, make_env: Callable[[], FlatEnv], worlds: int, workers: int) -> None:
        shares = np.array_split(range(worlds), min(workers, worlds))
        makers = [functools.partial(_Worker, make_env, share.tolist()) for share in shares]
        self._world_count = worlds
        self._workers = gym.vector.AsyncVectorEnv(makers, shared_memory=False)

    def __len__(self) -> int:
        return self._world_count

    def map(self, method: str, calls: Calls, **keywords: Any) -> list[Any]:
        """Call a method of ``World`` on some worlds. Return the results in the order of calls."""
        try:
            replies = self._workers.call("run", method, calls, keywords)
        except (EOFError, OSError, gym.error.ClosedEnvironmentError):
            exit_codes = self._kill()
            raise WorkerError(
                f"A worker process has died (exit codes {exit_codes}), so all are stopped. "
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
        """End every worker, and return the exit codes."""
        self._workers.closed = True
        for process in self._workers.processes:
            process.kill()
            process.join()
        return [process.exitcode for process in self._workers.processes]


class _Worker(gym.Env):
    """Holds some worlds. They are made at first use, as Gymnasium builds one spare worker."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(1)

    def __init__(self, make_env: Callable[[], FlatEnv], indices: list[int]) -> None:
        self._make_env = make_env
        self._indices = indices
        self._worlds: dict[int, World] = {}

    def run(
        self, method: str, calls: Calls, keywords: dict[str, Any]
    ) -> dict[int, Any] | Exception:
        """Make the calls that are for this worker's worlds. Return the results, or the error."""
        try:
            if not self._worlds:
                signal.signal(signal.SIGINT, signal.SIG_IGN)  # the main process saves, then closes
                self._worlds = {index: as_world(self._make_env()) for index in self._indices}
            return {
                index: getattr(world, method)(*calls[index], **keywords)
                for index, world in self._worlds.items()
                if index in calls
            }
        except Exception as error:
            error.add_note(f"In a worker process:\n{traceback.format_exc()}")
            return error

    def close(self) -> None:
        for world in self._worlds.values():
            world.env.close()
