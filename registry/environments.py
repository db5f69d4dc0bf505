"""Registers environment ids, and opens an id through Gymnasium, PettingZoo or a batched API.

A *spec* here is Gymnasium's ``EnvSpec``, and not a planner's. It carries the id's `Entry`, so a
process that has only the spec can still make the environment.

An entry *is batched* if its entry point takes ``num_envs``, and so makes all the worlds at once.
Any other entry point makes one world, and is called again for each further one.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import pettingzoo
from gymnasium.vector import AutoresetMode

from hierwrap.core.assembly import deferred_assembly
from hierwrap.core.errors import InputError, check_count, quote, require, unknown
from hierwrap.envs.installation import Extra, Finding
from hierwrap.envs.spatial.simulated import SimulatedTask
from hierwrap.envs.text.task import TextTask
from hierwrap.registry.entries import Entry
from hierwrap.registry.origins import note_origin
from hierwrap.wrappers.batched import BatchedSubgoalWrapper
from hierwrap.wrappers.planner_env import JointPlanner, PlannerBatch
from hierwrap.wrappers.pools import WorkerPool
from hierwrap.wrappers.single import SubgoalWrapper
from hierwrap.wrappers.stack import flat_env, stack
from hierwrap.wrappers.team_views import JointTeam, ParallelTeam
from hierwrap.wrappers.vector import SubgoalVectorEnv, TeamVectorEnv, read_autoreset_mode

ENVIRONMENTS: dict[str, Entry] = {}
"""Every registered id, in the order of registration."""

MAX_WORLDS = 2**20
_MAX_WORKERS = 1024


def register(
    env_id: str,
    entry_point: str | Callable[..., Any],
    *,
    team: bool = False,
    summary: str = "",
    extra: Extra | None = None,
    text_task: str | Callable[..., TextTask] | None = None,
    doctor: str | Callable[[], list[Finding]] | None = None,
) -> None:
    """Register a hierarchical environment with Gymnasium and, if it is a team, with PettingZoo.

    Each function may be given as a ``"module:function"`` string, which is imported at first use.
    ``Extra`` and ``Finding`` are in ``hierwrap.envs.installation``.

    Args:
        env_id: A name such as ``"HierMaze-v0"``.
        entry_point: A function that returns a ``SubgoalWrapper``. For a team it returns a
            ``ParallelSubgoalWrapper``, or it takes ``num_envs`` and ``device`` and returns a
            ``BatchedSubgoalWrapper``.
        team: Whether the environment has several agents.
        summary: One line for ``hierwrap list``.
        extra: The optional packages that the id needs. When one is missing, ``hierwrap list``,
            ``hierwrap doctor`` and the error on making the id all give the install command.
        text_task: A function that returns the id's ``TextTask``, which text executors train on.
            It is given the name of a prompt if the user chose one. ``register_text`` builds both
            this and the entry point from a plain Gymnasium environment.
        doctor: A function without arguments that returns a ``Finding`` for each requirement that
            pip does not install, such as a game. ``hierwrap doctor`` prints them.

    >>> import hierwrap
    >>> def make(planner="none"):
    ...     channel = hierwrap.OneHotChannel(["left", "right"])
    ...     return hierwrap.SubgoalWrapper(gym.make("CartPole-v1"), planner, channel=channel)
    >>> register("HierCartPoleExample-v0", make, summary="CartPole with two subgoals")
    >>> gym.make("HierCartPoleExample-v0").observation_space["subgoal"].shape
    (2,)
    """
    if not _is_function(entry_point):
        raise InputError(f"Register a function that makes the wrapper, not {quote(entry_point)}.")
    for name, function in (("text_task", text_task), ("doctor", doctor)):
        if function is not None and not _is_function(function):
            raise InputError(f'{name} must be a function or "module:name", not {quote(function)}.')
    if extra is not None and (not isinstance(extra, Extra) or isinstance(extra.modules, str)):
        raise InputError(
            f"extra must be hierwrap.envs.installation.Extra(name, [modules]), not {quote(extra)}."
        )

    entry = Entry(entry_point, team, summary, extra, text_task, doctor)
    gym.register(
        env_id,
        f"{__name__}:gym_env",
        vector_entry_point=f"{__name__}:vector_env",
        kwargs={"env_id": env_id, "registered_as": entry},
    )
    if team:
        pettingzoo.register(
            "parallel", env_id, f"{__name__}:parallel_env", kwargs={"env_id": env_id}
        )
    ENVIRONMENTS[env_id] = entry
    note_origin("id", env_id)


def find(env_id: str) -> Entry:
    """Return an id's entry, or raise an error that names the nearest id."""
    if env_id not in ENVIRONMENTS:
        raise unknown_id(env_id)
    return ENVIRONMENTS[env_id]


def unknown_id(env_id: str) -> InputError:
    """Return the error for an id that is not registered."""
    error = unknown("environment id", env_id, ENVIRONMENTS)
    return InputError(
        f"{error} If it is yours, call hierwrap.register({quote(env_id)}, YOUR_FUNCTION) first, "
        "with team=True for a team. Or add --import MODULE for a module that does so."
    )


def gym_env(env_id: str, registered_as: Entry | None = None, **arguments: Any) -> gym.Env:
    """Return an id as a Gymnasium environment. This is the entry point of ``gym.make``.

    Args:
        registered_as: The entry that the id's spec carries.
        **arguments: For the id's entry point.
    """
    if registered_as is not None:
        _register_from_spec(env_id, registered_as)
    entry = find(env_id)
    if entry.team:
        return JointTeam(batched_env(env_id, **arguments))
    env = entry.create(**arguments)
    # An id is one environment, however many wrappers it is made of. So env.unwrapped is given the
    # spaces, steps and rewards of the outermost wrapper.
    show_as_unwrapped = env.get_wrapper_attr("show_as_unwrapped")
    show_as_unwrapped(env)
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
    """Return an id as a vector environment. This is the entry point of ``gym.make_vec``.

    The worlds share one planner wherever they can, so that its prompts are batched and cached.

    Args:
        registered_as: The entry that the id's spec carries.
        env_workers: As for ``batched_env``.
        max_episode_steps: As for ``gym.make``, where -1 also means no further limit.
        autoreset_mode: As for ``SyncVectorEnv``.
        disable_env_checker: Accepted because ``gym.make`` accepts it. No checker runs here.
        **arguments: For the id's entry point.
    """
    _register_from_spec(env_id, registered_as)
    entry = find(env_id)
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
        # Under NEXT_STEP, a world that resets takes no action in that step. This batch can only
        # step all its worlds, so each world becomes a separate environment.
        batch.close()
        envs = [gym_env(env_id, **arguments) for _ in range(num_envs)]
    else:
        envs, pool = _make_worlds(entry, num_envs, env_workers, arguments)
        if isinstance(envs[0], SubgoalWrapper):
            return SubgoalVectorEnv(envs, pool, max_episode_steps=limit, autoreset_mode=mode)
        # Wrappers outside the subgoal wrapper need a separate subgoal wrapper in each world.

    if limit is not None:
        envs = [gym.wrappers.TimeLimit(env, limit) for env in envs]
    return gym.vector.SyncVectorEnv([lambda env=env: env for env in envs], autoreset_mode=mode)


def parallel_env(env_id: str, **arguments: Any) -> pettingzoo.ParallelEnv:
    """Return a team id as a PettingZoo parallel environment.

    Args:
        env_id: An id that was registered with ``team=True``.
        **arguments: For the id's entry point.

    >>> parallel_env("HierNavigation-v0", planner="rule", n_agents=2).possible_agents
    ['agent_0', 'agent_1']
    """
    entry = find(env_id)
    if not entry.team:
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
        env_id: A registered id.
        num_envs: The number of worlds, which are copies of the environment that step together.
        device: Where the tensors live. ``None`` gives numpy, unless the id is batched itself.
        env_workers: How many processes step the environments; 0 steps them in this one. The
            planner and its cache stay in this process.
        **arguments: For the id's entry point.

    >>> batched_env("HierNavigation-v0", num_envs=3, planner="rule").reset()[0]["subgoal"].shape
    torch.Size([3, 4, 2])
    """
    entry = find(env_id)
    if not entry.is_batched:
        if device:
            require("train", "torch")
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
    """Return an environment whose actions are subgoals, for training a high-level policy.

    In one step, a frozen executor pursues the chosen subgoals until new ones are due.

    Args:
        env_id: A registered id.
        executor: Maps a batch's observations to its actions, as ``load(run).executor`` does.
        num_envs: If given, the result is a batch of that many worlds, for ``to_tianshou`` and
            ``to_sb3``. Otherwise it is a Gymnasium environment.
        subgoal_names: The subgoal that each action stands for. A spatial environment knows its
            names. For any other, hierwrap samples 256 random decisions and sorts the options that
            it meets. Pass the names if rare options may be missed.
        **arguments: For the id's entry point.

    >>> import torch
    >>> planner_env("HierPassage-v0", lambda obs: torch.zeros(1, 5, dtype=int)).action_space
    MultiDiscrete([10 10 10 10 10])
    """
    if "planner" in arguments:
        raise InputError("In a planner_env the actions are the plans. Leave planner= out.")
    worlds = 1 if num_envs is None else num_envs
    unplanned = batched_env(env_id, worlds, planner="none", **arguments)
    batch = PlannerBatch(unplanned, executor, subgoal_names)
    return JointPlanner(batch) if num_envs is None else batch


def simulated_task(env: BatchedSubgoalWrapper, subgoal_names: Sequence[str]) -> PlannerBatch:
    """Return a planner's environment for a spatial task, which needs no executor.

    One agent jumps straight to each subgoal, on the layouts of ``env``.
    """
    return SimulatedTask(env, subgoal_names)


def _is_function(target: object) -> bool:
    return isinstance(target, str) or callable(target)


def _register_from_spec(env_id: str, fields: Sequence[Any]) -> None:
    """Add an id that this process has not registered, as in a worker of ``AsyncVectorEnv``."""
    entry = Entry(*fields)
    if entry.extra is not None:  # a spec that was read from JSON holds lists for tuples
        entry = entry._replace(extra=Extra(*entry.extra))
    ENVIRONMENTS.setdefault(env_id, entry)


def _make_worlds(
    entry: Entry, worlds: int, workers: int, arguments: dict[str, Any]
) -> tuple[list[Any], WorkerPool | None]:
    """Return the subgoal wrappers for a batch, and the pool of worker processes if there is one.

    Without workers, there is a wrapper for each world. With workers, there is a single wrapper,
    whose hierarchy plans for all worlds, and the pool holds each world's flat environment.
    """
    check_count("num_envs", worlds, most=MAX_WORLDS)
    check_count("env_workers", workers, least=0, most=_MAX_WORKERS)
    first = entry.create(**arguments)
    if not workers:
        with deferred_assembly():  # the first world's hierarchy serves them all
            others = [entry.create(**arguments) for _ in range(worlds - 1)]
        return [first, *others], None

    flat_env(first)  # refuses a wrapper that workers cannot step, before any of them starts
    worker_arguments = dict(arguments)
    if "planner" in arguments:
        worker_arguments["planner"] = "none"  # only this process plans

    def make_flat_env() -> Any:
        with deferred_assembly():
            return flat_env(entry.create(**worker_arguments))

    return [first], WorkerPool(make_flat_env, worlds, workers)
