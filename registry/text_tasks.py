"""The environment ids that the text pipeline can train on."""

from collections.abc import Callable

from hierwrap.core.errors import InputError
from hierwrap.core.specs import resolve
from hierwrap.core.text_task import TextTask

DEFAULT_TEXT_ENV = "HierScienceWorld-v0"

TEXT_TASKS: dict[str, str | Callable[..., TextTask]] = {
    DEFAULT_TEXT_ENV: "hierwrap.envs.scienceworld.task:ScienceWorldTask",
}


def find_text_task(env_id: str, prompt: str | None = None) -> TextTask:
    """Return an id's task, with its default prompts or with the named ones."""
    if env_id not in TEXT_TASKS:
        raise InputError(f"A text executor plays {' or '.join(TEXT_TASKS)}, not {env_id}.")
    make = resolve(TEXT_TASKS[env_id])
    return make() if prompt is None else make(prompt)
