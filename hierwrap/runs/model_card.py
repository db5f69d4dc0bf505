"""Writes the ``README.md`` of an exported run, which the Hugging Face Hub shows as its model card.

Whatever comes from the run is put into indented code blocks, where Markdown reads it as plain text.
"""

import shlex
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hierwrap.core.specs import read_spec
from hierwrap.runs.code_record import Need, stored_needs, stored_versions
from hierwrap.runs.result import Result
from hierwrap.runs.source_copy import SOURCE

_MAIN_PACKAGES = ("hierwrap", "gymnasium", "torch", "tianshou", "transformers", "peft")
_TEMPLATE = """\
---
library_name: hierwrap
pipeline_tag: reinforcement-learning
tags:
- hierarchical-reinforcement-learning
---

# A hierarchical agent, trained with hierwrap

A planner names subgoals, and an executor pursues them. `config.toml` has every setting.

{settings}

## Result

These figures are of one training seed, on its test episodes. `result.json` has their intervals.

{figures}

## Play it

{command}

{needs}

## Versions

{versions}
"""


def model_card(run: Path, config: Mapping[str, Any], result: Result, name: str) -> str:
    """Return the card of an exported run, given its config's table and what to call it."""
    planner_kind = read_spec(str(result.planner["spec"])).kind
    settings = {
        "environment": config.get("env_id"),
        "executor": config.get("executor"),
        "planner": f"{planner_kind} ({result.planner['fingerprint']})",
        "training steps": f"{result.env_steps:,}",
        "seed": config.get("seed"),
    }
    figures = {
        "episodes": result.episodes,
        "success rate": _rounded(result.success_rate),
        "mean return": _rounded(result.mean_return),
        "score": _rounded(result.score),
        "protocol": result.protocol,
        "share of fallbacks": _rounded(result.fallback_rate),
    }
    needs = stored_needs(run)
    flags = dict.fromkeys(need.flag for need in needs if need.module)
    command = " ".join(["hierwrap eval", shlex.quote(name), *flags])
    return _TEMPLATE.format(
        settings=_listing(settings),
        figures=_listing(figures),
        command=_code_block(command),
        needs=_about_code(needs, has_source=(run / SOURCE).is_dir()),
        versions=_versions(stored_versions(run)),
    )


def _about_code(needs: list[Need], has_source: bool) -> str:
    """Return a paragraph on the code that the reader must supply."""
    if not needs:
        return "This run lists no module that you must import."
    origins = {f"{need.kind} {need.name}": need.module or "register it yourself" for need in needs}
    if has_source:
        advice = (
            f"`{SOURCE}/` has a copy of it, which runs only if you import it. Read it first, and "
            "then copy its contents into the folder where you run the command."
        )
    else:
        advice = "That code is not included, so ask the author for it."
    return f"The run needs these names from its author's code. {advice}\n\n{_listing(origins)}"


def _versions(versions: Mapping[str, str]) -> str:
    if not versions:
        return "The run did not record them."
    listing = _listing({name: versions.get(name) for name in ("python", *_MAIN_PACKAGES)})
    return f"`code.json` lists every package that was installed.\n\n{listing}"


def _rounded(figure: float | None) -> str | None:
    return None if figure is None else f"{figure:.4g}"


def _listing(values: Mapping[str, object]) -> str:
    """Return a code block with a line for each value that is not ``None``."""
    lines = [f"{name}: {value}" for name, value in values.items() if value is not None]
    return _code_block("\n".join(lines))


def _code_block(text: str) -> str:
    return textwrap.indent("\n".join(text.splitlines()), "    ")
