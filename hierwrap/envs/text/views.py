"""The raw views by name, and the options with which a user changes one.

A view is written ``NAME`` or ``NAME?OPTION=VALUE&OPTION=VALUE``, as in ``raw?keep=read&task=0``.
That text is stored beside an adapter, so it says all that decides the adapter's prompts.
"""

from dataclasses import replace
from typing import Any

from hierwrap.core.errors import InputError, check_choice, quote
from hierwrap.envs.text.action_view import ActionPrompts
from hierwrap.envs.text.raw_view import RawPrompts, Window
from hierwrap.envs.text.stack_view import StackPrompts

# For a task that holds all that the planner needs, such as a list of recipes.
_TASK_VIEW = RawPrompts(
    task=4000,
    opening=600,
    subgoals=0,
    planner_window=Window(steps=0, characters=0),
    executor_window=Window(steps=2, characters=200),
    flat_window=Window(steps=12, characters=600),
)

RAW_PROMPTS = {
    # For the smallest models, whose executor needs only the start of an observation.
    "raw-short": RawPrompts(
        task=600,
        opening=50,
        subgoals=5,
        planner_window=Window(steps=1, characters=800),
        executor_window=Window(steps=1, characters=50),
    ),
    "raw": RawPrompts(
        task=600,
        opening=600,
        subgoals=5,
        planner_window=Window(steps=3, characters=600),
        executor_window=Window(steps=4, characters=900),
    ),
    "raw-task": _TASK_VIEW,
    "raw-task-short": replace(_TASK_VIEW, flat_window=Window(steps=4, characters=300)),
    # For subgoals that were found in demonstrations, and so are named after actions.
    "raw-actions": ActionPrompts(
        task=1000,
        opening=1000,
        subgoals=12,
        planner_window=Window(steps=6, characters=900),
        executor_window=Window(steps=6, characters=900),
    ),
    # For a planner that breaks subgoals down as it goes.
    "raw-stack": StackPrompts(
        task=4000,
        opening=600,
        subgoals=1,
        planner_window=Window(steps=1, characters=200),
        executor_window=Window(steps=1, characters=200),
        flat_window=Window(steps=4, characters=300),
    ),
    # For models with a long context.
    "raw-long": RawPrompts(
        task=4000,
        opening=4000,
        subgoals=100,
        planner_window=Window(steps=100, characters=10_000),
        executor_window=Window(steps=100, characters=10_000),
    ),
}
"""The raw views that every text environment takes as ``prompt=``."""


_WINDOW_OPTIONS = [
    f"{role}_{field}"
    for role in ("planner", "executor", "flat")
    for field in ("steps", "characters", "each")
]


def is_raw_view(prompt: object) -> bool:
    """Return whether an environment's ``prompt`` names a raw view, with or without options."""
    return isinstance(prompt, str) and prompt.partition("?")[0] in RAW_PROMPTS


def find_raw_prompts(prompt: str) -> RawPrompts:
    """Return the raw view that a name and its options describe.

    >>> view = find_raw_prompts("raw?keep=read&planner_steps=1")
    >>> view.keep, view.planner_window
    ('read', Window(steps=1, characters=600))
    """
    name, _, query = str(prompt).partition("?")
    check_choice("prompt", name, RAW_PROMPTS)
    view = RAW_PROMPTS[name]
    for option in filter(None, query.split("&")):
        key, _, text = option.partition("=")
        view = _with_option(view, key.strip().lower(), text.strip())
    return view


def _with_option(view: RawPrompts, key: str, text: str) -> RawPrompts:
    plain_options = [name for name in vars(view) if not name.endswith("_window")]
    check_choice("option of this view", key, [*plain_options, *_WINDOW_OPTIONS])
    if key == "keep":
        return replace(view, keep=text)
    if not text.isdecimal() or len(text) > 9:
        raise InputError(f"The view's {key} must be a count, such as 3, not {quote(text)}.")
    changes: dict[str, Any] = {key: int(text)}
    if key in _WINDOW_OPTIONS:
        role, _, field = key.partition("_")
        window = vars(view)[f"{role}_window"] or view.planner_window
        changes = {f"{role}_window": replace(window, **{field: int(text)})}
    return replace(view, **changes)
