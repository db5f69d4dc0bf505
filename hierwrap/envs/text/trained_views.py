"""Records beside each Multi² adapter which prompts it was trained on, and refuses any others.

Multi² is the method that trains a language model's adapters to plan and to act in a text game. A
*view* is a named way to write their prompts, which an environment takes as ``prompt=``. With
``queue=True``, a planner's reply may list several subgoals, which are pursued in turn.

An adapter that is given other prompts still answers, but badly, and nothing else would tell.
"""

import dataclasses
import json
import tomllib
from dataclasses import dataclass
from pathlib import Path

from hierwrap.core.errors import InputError
from hierwrap.core.files import read_text, write_text
from hierwrap.core.settings import Natural, Settings
from hierwrap.core.specs import LocalModel, PlannerLike, make_llm

VIEW_FILE = "view.json"
_FORMAT = 1
_MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class TrainedView(Settings):
    """The contents of ``view.json``, which lies beside an adapter's weights.

    Attributes:
        prompt: The name of the prompts that the adapter learnt to answer.
        whole_plan: Whether it learnt to give several subgoals in one reply.
        reply_tokens: The length of the longest reply that it was trained on, or 0 if not recorded.
    """

    prompt: str
    whole_plan: bool = False
    reply_tokens: Natural = 0


def write_view(adapter: Path, view: TrainedView) -> None:
    """Store a view in an adapter's folder."""
    adapter.mkdir(parents=True, exist_ok=True)
    table = {"format": _FORMAT, **dataclasses.asdict(view)}
    write_text(adapter / VIEW_FILE, json.dumps(table) + "\n")


def read_view(adapter: Path, default_prompt: str) -> TrainedView | None:
    """Return what the adapter in a folder was trained on, or ``None`` if Multi² did not train it.

    Args:
        default_prompt: The environment's default, for a run whose config names no prompt.
    """
    view = TrainedView.from_json_file(adapter / VIEW_FILE, _FORMAT)
    return view or _view_of_run(adapter.resolve().parent / "config.toml", default_prompt)


def planner_view(
    planner: PlannerLike, prompt: str | None, queue: bool | None, default_prompt: str
) -> tuple[str | None, bool]:
    """Return the ``prompt`` and the ``queue`` to ask a planner with.

    A planner that Multi² trained gets the values that it was trained with, and a request that does
    not suit it is refused. Any other planner gets the values that the user gave.

    Args:
        prompt, queue: What the user gave, or ``None``.
        default_prompt: The environment's default, for a run whose config names no prompt.

    >>> planner_view("rule", None, None, "raw")
    (None, False)
    """
    llm = make_llm(planner) if isinstance(planner, str) else planner
    if not isinstance(llm, LocalModel) or llm.adapter is None:
        return prompt, bool(queue)
    view = read_view(Path(llm.adapter), default_prompt)
    if view is None:
        return prompt, bool(queue)
    if prompt is not None and prompt != view.prompt:
        raise InputError(
            f"The planner {llm.adapter} was trained on prompt={view.prompt!r}, so it cannot read "
            f"prompt={prompt!r}. Use the prompt that it was trained on, or another planner."
        )
    if view.whole_plan and queue is not None and not queue:
        raise InputError(
            f"The planner {llm.adapter} was trained with whole_plan, so it needs queue=True. "
            "Leave queue and whole_plan as they were in training."
        )
    return prompt or view.prompt, view.whole_plan or bool(queue)


def _view_of_run(path: Path, default_prompt: str) -> TrainedView | None:
    """Return the view that the run's config at ``path`` implies, or ``None`` if it implies none.

    This serves the runs of release 0.1.0, which have no ``view.json``.
    """
    if not path.is_file():
        return None
    try:
        config = tomllib.loads(read_text(path, _MAX_BYTES))
        (settings,) = config["settings"].values()  # A stored config has one executor's table.
        arguments = {key.lower(): value for key, value in config.get("env", {}).items()}
        prompt = arguments.get("prompt", default_prompt)
        return TrainedView(prompt, settings["whole_plan"])
    except (ValueError, LookupError, AttributeError, TypeError):
        return None  # The adapter lies beside some other file of that name.
