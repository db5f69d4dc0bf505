"""The environment ids, and the faces that each can be opened with."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import pettingzoo
from gymnasium.vector import AutoresetMode

from hierwrap.core.errors import InputError, check_count, quote, require, unknown
from hierwrap.envs.spatial.simulated import SimulatedTask
from hierwrap.registry.entries import Entry
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.planner_env import JointPlanner, PlannerBatch
from hierwrap.wrappers.pools import WorkerPool
from hierwrap.wrappers.single import SubgoalWrapper
from hierwrap.wrappers.stack import flat_env, stack
from hierwrap.wrappers.team_vector import TeamVectorEnv
from hierwrap.wrappers.team_views import JointTeam, ParallelTeam
from hierwrap.wrappers.vector import SubgoalVectorEnv, read_autoreset_mode

ENVIRONMENTS: dict[str, Entry] = {}
MAX_WORLDS = 2**20
_MAX_WORKERS = 1024


def register(
    env_id: str, entry_point: str | Callable[..., Any], *, team: bool = False, summary: str = ""
) -> None:
    """Register a hierarchical environment with Gymnasium and, if it is a team, with PettingZoo.

    Args:
        env_id: A name such as ``"HierMaze-v0"``.
        entry_point: A function, or ``"module:function"``, that returns a ``SubgoalWrapper``. For a
            team it returns a ``ParallelSubgoalWrapper``, or it takes ``num_envs`` and ``device``
            and returns a ``BatchedSubgoalWrapper``.
        summary: One line for ``hierwrap list``.
    """
    if not (isinstance(entry_point, str) or callable(entry_point)):
        raise InputError(f"Register a function that makes the wrapper, not {quote(entry_point)}.")
    entry, own = Entry(entry_point, team, summary), {"env_id": env_id}
    vector = f"{__name__}:vector_env"
    carried = own | {"registered_as": entry}
    gym.register(env_id, f"{__name__}:gym_env", vector_entry_point=vector, kwargs=carried)
    if team:
        pettingzoo.register("parallel", env_id, f"{__name__}:parallel_env", kwargs=own)
    ENVIRONMENTS[env_id] = entry


def gym_env(env_id: str, registered_as: Entry | None = None, **arguments: Any) -> gym.Env:
    """A spec carries its entry along, for the new processes of an ``AsyncVectorEnv``."""
    if registered_as is not None:
        ENVIRONMENTS.setdefault(env_id, Entry(*registered_as))
    entry = find(env_id)
    if entry.team:
        return JointTeam(batched_env(env_id, **arguments))
    env = entry.create(**arguments)
    # An id is one environment, however many wrappers it is made of.
    env.get_wrapper_attr("show_as_unwrapped")(env)
    return env


def vector_env(
    num_envs: int,
    env_id: str,
    registered_as: Entry,
    env_workers: int = 0,
    max_episode_steps: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    disable_env_checker: bool | None = None,
    **arguments: Any,
) -> gym.vector.VectorEnv:
    """The entry point of ``gym.make_vec``. The worlds share one planner wherever they can.

    Args:
        max_episode_steps: As for ``gym.make``, where -1 also means no further limit.
        autoreset_mode: As for ``SyncVectorEnv``.
        disable_env_checker: Taken as ``gym.make`` takes it. No checker runs here in any case.
        **arguments: For the id's entry point.
    """
    entry = ENVIRONMENTS.setdefault(env_id, Entry(*registered_as))
    limit = None if max_episode_steps == -1 else max_episode_steps
    if limit is not None:
        check_count("max_episode_steps", limit)
    mode = read_autoreset_mode(autoreset_mode)

    envs: list[Any]
    if entry.team:
        batch = batched_env(env_id, num_envs, env_workers=env_workers, **arguments)
        can_pause_worlds = "worlds" in inspect.signature(batch.env.step).parameters
        if can_pause_worlds or mode != AutoresetMode.NEXT_STEP:
            return TeamVectorEnv(batch, max_episode_steps=limit, autoreset_mode=mode)
        # A world that resets sits out that step, which these worlds cannot do within a batch.
        batch.close()
        envs = [gym_env(env_id, **arguments) for _ in range(num_envs)]
    else:
        envs, pool = _make_worlds(entry, num_envs, env_workers, arguments)
        if isinstance(envs[0], SubgoalWrapper):
            return SubgoalVectorEnv(envs, pool, max_episode_steps=limit, autoreset_mode=mode)
        # Wrappers round the subgoal wrapper need each world to have its own.

    if limit is not None:
        envs = [gym.wrappers.TimeLimit(env, limit) for env in envs]
    return gym.vector.SyncVectorEnv([lambda env=env: env for env in envs], autoreset_mode=mode)


def parallel_env(env_id: str, **arguments: Any) -> pettingzoo.ParallelEnv:
    """Return a team id as a PettingZoo parallel environment.

    >>> parallel_env("HierNavigation-v0", planner="rule", n_agents=2).possible_agents
    ['agent_0', 'agent_1']
    """
    if not (entry := find(env_id)).team:
        raise InputError(f"{env_id} has one agent. Use gymnasium.make or gymnasium.make_vec.")
    if entry.is_batched:
        return ParallelTeam(batched_env(env_id, **arguments))
    return entry.create(**arguments)


def batched_env(
    env_id: str,
    num_envs: int = 1,
    device: str | None = "cpu",
    *,
    env_workers: int = 0,
    **arguments: Any,
) -> BatchedSubgoalWrapper:
    """Return any id as a batch, with tensors shaped ``[worlds, agents, ...]``.

    Args:
        device: Where the tensors live. ``None`` gives numpy, unless the id is batched itself.
        env_workers: How many processes step the environments; 0 steps them in this one. The
            planner and its cache stay in this process.
        **arguments: For the id's entry point.

    >>> batched_env("HierNavigation-v0", num_envs=3, planner="rule").reset()[0]["subgoal"].shape
    torch.Size([3, 4, 2])
    """
    entry = find(env_id)
    if not entry.is_batched:
        require("train", *["torch"] if device else [])
        wrappers, pool = _make_worlds(entry, num_envs, env_workers, arguments)
        return stack(wrappers, device, pool)
    check_count("num_envs", num_envs, most=MAX_WORLDS)
    if env_workers:
        raise InputError(f"{env_id} steps all its worlds as one. Leave out env_workers.")
    return entry.create(num_envs=num_envs, device=device or "cpu", **arguments)


def planner_env(
    env_id: str,
    executor: Callable[[Any], Any],
    num_envs: int | None = None,
    *,
    subgoal_names: Sequence[str] = (),
    **arguments: Any,
) -> Any:
    """Return an id turned around: one step is one subgoal, which a frozen executor pursues.

    Args:
        executor: From a batch's observations to its actions, such as ``load(run).executor``.
        num_envs: Gives a batch, for ``to_tianshou`` and ``to_sb3``, instead of a Gymnasium env.
        subgoal_names: What the actions stand for. The default is every subgoal of a plane, or else
            the options met in 256 random decisions, in alphabetical order.

    >>> import torch
    >>> planner_env("HierPassage-v0", lambda obs: torch.zeros(1, 5, dtype=int)).action_space
    MultiDiscrete([10 10 10 10 10])
    """
    if "planner" in arguments:
        raise InputError("In a planner_env the actions are the plans. Leave planner= out.")
    flat = batched_env(env_id, 1 if num_envs is None else num_envs, planner="none", **arguments)
    batch = PlannerBatch(flat, executor, subgoal_names)
    return JointPlanner(batch) if num_envs is None else batch


def simulated_task(env: BatchedSubgoalWrapper, subgoal_names: Sequence[str]) -> PlannerBatch:
    """Return a planner's face that needs no executor, for an environment that has one."""
    return SimulatedTask(env, subgoal_names)


def find(env_id: str) -> Entry:
    if env_id not in ENVIRONMENTS:
        raise unknown_id(env_id)
    return ENVIRONMENTS[env_id]


def unknown_id(env_id: str) -> InputError:
    error = unknown("environment id", env_id, ENVIRONMENTS)
    return InputError(f"{error} If it is yours, import its module first, or add --import MODULE.")


def _make_worlds(
    entry: Entry, worlds: int, workers: int, arguments: dict[str, Any]
) -> tuple[list[Any], WorkerPool | None]:
    """Return a wrapper for each world, or else one wrapper and the worlds in worker processes."""
    check_count("num_envs", worlds, most=MAX_WORLDS)
    check_count("env_workers", workers, least=0, most=_MAX_WORKERS)
    if not workers:
        return [entry.create(**arguments) for _ in range(worlds)], None
    flat_env(first := entry.create(**arguments))
    unplanned = arguments | {"planner": "none"} if "planner" in arguments else arguments
    return [first], WorkerPool(lambda: flat_env(entry.create(**unplanned)), worlds, workers)
