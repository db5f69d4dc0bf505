"""The environment ids on which a language model can be trained as the executor.

Such an id has a *text task* (`TextTask`), which provides its splits, evaluation protocols, prompts
and demonstrations. A *variation* is one instance of the environment's problem.
"""

from collections.abc import Callable
from functools import partial

import gymnasium as gym

from hierwrap.core.errors import InputError
from hierwrap.core.metrics import EpisodeMetrics
from hierwrap.core.success import Success
from hierwrap.envs.text.expert_play import Expert
from hierwrap.envs.text.gym_task import GymTextTask
from hierwrap.envs.text.task import TextTask
from hierwrap.registry import DEFAULT_TEXT_ENV
from hierwrap.registry.environments import ENVIRONMENTS, register


def register_text(
    env_id: str,
    make_env: Callable[[], gym.Env],
    expert: Expert | None = None,
    *,
    max_steps: int = 50,
    summary: str = "",
    success: Success | None = None,
    max_score: float | None = None,
    metrics: EpisodeMetrics | None = None,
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
        max_score: The points of a perfect episode. Points are ``info["score"]``, or the return if
            the info has no score. The default is ``info["max_score"]``. If that key is missing, a
            score is taken to run to 100 and a return to 1. If an episode contradicts this guess,
            the result leaves out the figures that depend on the maximum.
        metrics: ``(obs, info) -> dict`` of numbers by name, asked when an episode ends. Results,
            learning curves and reports carry their means.
    """
    if not callable(make_env) or not (expert is None or callable(expert)):
        raise InputError("Give register_text a function that makes the environment, and an expert.")
    make_task = partial(
        GymTextTask, make_env, expert, max_steps, success=success, max_score=max_score
    )
    if metrics is not None:  # a stored run's identity holds a digest of these keywords
        make_task = partial(make_task, metrics=metrics)
    register(env_id, make_task().make, summary=summary, text_task=make_task)


def find_text_task(env_id: str = DEFAULT_TEXT_ENV, prompt: str | None = None) -> TextTask:
    """Return an id's text task, with its default prompts or with those named ``prompt``."""
    entry = ENVIRONMENTS.get(env_id)
    if entry is None or entry.text_task is None:
        raise InputError(
            f"A text executor plays {' or '.join(_text_ids())}, not {env_id}. "
            "If it is yours, register it with hierwrap.register_text."
        )
    make_task = entry.load(entry.text_task)
    return make_task() if prompt is None else make_task(prompt)


def _text_ids() -> list[str]:
    return [env_id for env_id, entry in ENVIRONMENTS.items() if entry.text_task is not None]
