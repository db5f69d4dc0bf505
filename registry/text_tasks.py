"""The environment ids that the text pipeline can train on."""

from collections.abc import Callable
from functools import partial

import gymnasium as gym

from hierwrap.core.errors import InputError
from hierwrap.core.specs import resolve
from hierwrap.core.success import Success
from hierwrap.envs.text.expert_play import Expert
from hierwrap.envs.text.gym_task import GymTextTask
from hierwrap.envs.text.task import TextTask
from hierwrap.registry.environments import register

DEFAULT_TEXT_ENV = "HierScienceWorld-v0"

TEXT_TASKS: dict[str, str | Callable[..., TextTask]] = {
    DEFAULT_TEXT_ENV: "hierwrap.envs.scienceworld.raw_task:text_task",
    "HierTextCraft-v0": "hierwrap.envs.textcraft:TextCraftTask",
}


def register_text(
    env_id: str,
    make_env: Callable[[], gym.Env],
    expert: Expert | None = None,
    *,
    max_steps: int = 50,
    summary: str = "",
    success: Success | None = None,
    max_score: float | None = None,
) -> None:
    """Register a text environment for ``gym.make``, ``play``, ``data``, ``train`` and ``eval``.

    Args:
        make_env: Returns the flat environment. Its observation is a string, the first of which is
            the task, or a dict with ``task`` and ``observation``. The seed chooses the variation.
        expert: ``(obs, info) -> (subgoal, action)``. Without one, training needs a dataset.
        max_steps: The most actions in an episode.
        summary: One line for ``hierwrap list``.
        success: ``(obs, info) -> bool``, asked after each step. The default reads ``is_success``,
            ``success`` or ``won`` in the info. Without those, full points are a success.
        max_score: The ``info["score"]``, or else the return, of a perfect episode. The default is
            ``info["max_score"]``. Without that, a score is taken to run to 100 and a return to 1.
            If an episode shows otherwise, the result leaves out the figures that depend on it.
    """
    if not callable(make_env) or not (expert is None or callable(expert)):
        raise InputError("Give register_text a function that makes the environment, and an expert.")
    make_task = partial(
        GymTextTask, make_env, expert, max_steps, success=success, max_score=max_score
    )
    register(env_id, make_task().make, summary=summary)
    TEXT_TASKS[env_id] = make_task


def find_text_task(env_id: str, prompt: str | None = None) -> TextTask:
    """Return an id's task, with its default prompts or with the named ones."""
    if env_id not in TEXT_TASKS:
        raise InputError(
            f"A text executor plays {' or '.join(TEXT_TASKS)}, not {env_id}. "
            "If it is yours, register it with hierwrap.register_text."
        )
    make = resolve(TEXT_TASKS[env_id])
    return make() if prompt is None else make(prompt)
