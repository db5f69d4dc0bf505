"""The environment ids on which a language model can be trained as the executor.

Such an id has a *text task* (`TextTask`), which provides its splits, evaluation protocols, prompts
and demonstrations. A *variation* is one instance of the environment's problem.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium as gym

from hierwrap.core.errors import InputError
from hierwrap.core.functions import check_function
from hierwrap.core.metrics import EpisodeMetrics
from hierwrap.core.success import Success
from hierwrap.envs.installation import Extra, Finding
from hierwrap.envs.text.expert_play import Expert
from hierwrap.envs.text.gym_task import GymTextTask
from hierwrap.envs.text.named_tasks import Splits, check_splits, check_tasks
from hierwrap.envs.text.task import TextTask
from hierwrap.envs.text.transcript import ListActions
from hierwrap.registry.environments import ENVIRONMENTS, register

DEFAULT_TEXT_ENV = "HierScienceWorld-v0"
"""The id that the text commands and functions use when they are given none."""

# A gold path is cheap, and says less than an expert's labels, so a run takes many more of them.
_SETTINGS_WITH_DEMONSTRATION = {
    "variations": 400,
    "planner_tokens": 80_000,
    "review_tokens": 0,
    "executor_tokens": 160_000,
}


def register_text(
    env_id: str,
    make_env: Callable[..., gym.Env],
    expert: Expert | None = None,
    *,
    demonstration: ListActions | None = None,
    valid_actions: ListActions | None = None,
    tasks: Sequence[str] = (),
    splits: Splits | None = None,
    prompt: str | None = None,
    max_steps: int = 50,
    summary: str = "",
    success: Success | None = None,
    max_score: float | None = None,
    metrics: EpisodeMetrics | None = None,
    extra: Extra | None = None,
    doctor: str | Callable[[], list[Finding]] | None = None,
) -> None:
    """Register a text environment for ``gym.make``, ``play``, ``data``, ``train`` and ``eval``.

    Training needs one of ``demonstration``, ``expert`` and a dataset.

    Args:
        make_env: Returns the flat environment. Its observation is a string, the first of which is
            the task, or a dict with ``task`` and ``observation``. The seed chooses the variation.
            Its keyword arguments can be given to ``gym.make`` and in a config.
        expert: ``(obs, info) -> (subgoal, action)``, from any state.
        demonstration: ``(obs, info) -> list[str]``, asked after a reset for a gold action sequence.
            hierwrap finds the subgoals in it.
        valid_actions: ``(obs, info) -> list[str]``, asked at each step. A text executor is then
            held to those actions, unless a run sets ``constrain=False``.
        tasks: The names of the benchmark's tasks. ``make_env`` is given one of them as ``task=``.
        splits: The seeds of ``"train"``, ``"dev"`` and ``"test"``, as ranges or lists. The default
            has 0 to 999 for test, 1000 to 1999 for dev, and the rest for train.
        prompt: The default view, which may have options, as ``"raw-actions?keep=read"`` has. It is
            ``"raw-actions"`` with ``demonstration``, and else ``"raw"``.
        max_steps: The most actions in an episode.
        summary: One line for ``hierwrap list``.
        success: ``(obs, info) -> bool``, asked after each step. The default reads ``is_success``,
            ``success`` or ``won`` in the info. Without those, full points are a success.
        max_score: The points of a perfect episode. Points are ``info["score"]``, or the return if
            the info has no score. The default is ``info["max_score"]``. If that key is missing, a
            score is taken to run to 100 and a return to 1. If an episode contradicts this guess,
            the result leaves out the figures that depend on the maximum.
        metrics: ``(obs, info) -> dict`` of numbers by name, asked when an episode ends. Results,
            learning curves and reports carry their means.
        extra, doctor: As for ``register``.
    """
    if not callable(make_env) or not (expert is None or callable(expert)):
        raise InputError("Give register_text a function that makes the environment, and an expert.")
    if expert is not None and demonstration is not None:
        raise InputError("Give register_text an expert or demonstration=, and not both.")
    for name, function in (("demonstration", demonstration), ("valid_actions", valid_actions)):
        if function is not None:
            check_function(name, function)
    check_tasks(tasks)
    if splits is not None:
        check_splits(splits)

    optional: dict[str, Any] = {
        "metrics": metrics,
        "demonstration": demonstration,
        "valid_actions": valid_actions,
        "tasks": tasks,
        "splits": splits,
    }
    # A stored run's identity holds a digest of these arguments, so unused ones are left out.
    given = {name: value for name, value in optional.items() if value}
    make_task: Callable[..., GymTextTask] = partial(
        GymTextTask, make_env, expert, max_steps, success=success, max_score=max_score, **given
    )
    if prompt is not None or demonstration is not None:
        make_task = partial(_with_default_view, make_task, prompt or "raw-actions")
    make = make_task().make
    register(env_id, make, summary=summary, extra=extra, text_task=make_task, doctor=doctor)

    defaults: dict[str, Any] = {"settings": {"constrain": valid_actions is not None}}
    if demonstration is not None:
        defaults["executor"] = "multi2-sft"
        defaults["settings"].update(_SETTINGS_WITH_DEMONSTRATION)
    ENVIRONMENTS[env_id] = ENVIRONMENTS[env_id]._replace(text_defaults=defaults)


def find_text_task(
    env_id: str = DEFAULT_TEXT_ENV,
    prompt: str | None = None,
    arguments: Mapping[str, Any] | None = None,
) -> TextTask:
    """Return an id's text task, with its default prompts or with those named ``prompt``.

    Args:
        arguments: Those of the environment, which may change what is demonstrated.
    """
    entry = ENVIRONMENTS.get(env_id)
    if entry is None or entry.text_task is None:
        raise InputError(
            f"A text executor plays {' or '.join(_text_ids())}, not {env_id}. "
            "If it is yours, register it with hierwrap.register_text."
        )
    make_task = entry.load(entry.text_task)
    task = make_task() if prompt is None else make_task(prompt)
    return task.configured(arguments) if arguments else task


def _with_default_view(
    make_task: Callable[[str], GymTextTask], default: str, prompt: str | None = None
) -> GymTextTask:
    return make_task(prompt or default)


def _text_ids() -> list[str]:
    return [env_id for env_id, entry in ENVIRONMENTS.items() if entry.text_task is not None]
