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

    The vector environment only manages the processes: its ``call`` is used, and never its ``step``.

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
        """Call a method of ``World`` on some worlds. Return the results in the order of calls.

        Args:
            method: The method's name, such as ``"step"``.
            calls: The positional arguments for each world to call, by the world's index.
            keywords: Keyword arguments that every call gets.
        """
        try:
            replies = self._workers.call("run", method, calls, keywords)
        except (EOFError, OSError, gym.error.ClosedEnvironmentError):
            exit_codes = self._kill()
            raise WorkerError(
                f"A worker process has died (exit codes {exit_codes}), so all are stopped. "
                "Check the memory, or find the crash with env_workers=0."
            ) from None
        except KeyboardInterrupt:
            # Unread replies would be mistaken for those of the next call, so the workers must end.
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
        self._workers.closed = True  # so that Gymnasium does not try to close dead workers
        for process in self._workers.processes:
            process.kill()
            process.join()
        return [process.exitcode for process in self._workers.processes]


class _Worker(gym.Env):
    """Holds the worlds of one process. It is a ``gym.Env`` only to fit ``AsyncVectorEnv``.

    The worlds are made at first use, because Gymnasium also builds a worker in the main process,
    only to read its spaces.

    Args:
        indices: The indices of this worker's worlds in the batch.
    """

    # Gymnasium requires spaces, so these are placeholders.
    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(1)

    def __init__(self, make_env: Callable[[], FlatEnv], indices: list[int]) -> None:
        self._make_env = make_env
        self._indices = indices
        self._worlds: dict[int, World] = {}

    def run(
        self, method: str, calls: Calls, keywords: dict[str, Any]
    ) -> dict[int, Any] | Exception:
        """Make the calls that are for this worker's worlds. Return the results by world index.

        An error is returned instead of raised, because raising it would end the worker's process.
        """
        try:
            if not self._worlds:
                # Ctrl-C is left to the main process, which saves its work and closes the workers.
                signal.signal(signal.SIGINT, signal.SIG_IGN)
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
