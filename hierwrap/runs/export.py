"""Copies a finished run into a folder that can be handed over, with a model card.

Only the kinds of file that hierwrap knows are copied. So checkpoints, datasets and whatever else
lies in the run's folder stay behind. An export reads the config as plain TOML, and so needs none of
the user's code.
"""

import os
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from hierwrap.core.errors import InputError
from hierwrap.core.files import errors_about, write_text
from hierwrap.core.secrets import refuse_secrets
from hierwrap.core.specs import SpecParts, read_spec
from hierwrap.policies.llm.sources import (
    ADAPTER_CONFIG,
    find_adapter,
    read_adapter_config,
    shipped_adapters,
)
from hierwrap.policies.planners.controls import read_table, table_digest
from hierwrap.policies.planners.settings import LEARNER_FILE
from hierwrap.runs.code_record import CODE
from hierwrap.runs.config import AGREEMENT, PLANNER, RUN_FOLDER, TUNING_RECORD
from hierwrap.runs.folder import CONFIG, EPISODES, EXECUTOR, METRICS, PROTOCOL, check_is_run
from hierwrap.runs.identity import IDENTITY, file_digest
from hierwrap.runs.model_card import model_card
from hierwrap.runs.result import RESULT, stored_result
from hierwrap.runs.source_copy import SOURCE
from hierwrap.runs.tables import read_toml, texts_in

_FILES = (CONFIG, IDENTITY, CODE, RESULT, METRICS, EPISODES, PROTOCOL, EXECUTOR, "*.png", "*.gif")
_PLANNER_FILES = (
    "adapter_model.safetensors",
    LEARNER_FILE,
    "*token*.json",
    "*_config.json",
    AGREEMENT,
    TUNING_RECORD,
    "table.json",
    "view.json",
    "chat_template.*",
    "vocab.*",
    "merges.txt",
    "*.model",
)
"""The files of an adapter with its tokenizer, of a table, and of a planner learner."""
_STORED_PLANNERS = ("lora", "table", "tuned", "falcon")
_GIVEN_PLANNER = "given-planner"
"""Where an export keeps a stored planner that the run was given, and did not tune itself."""


def export_run(run: Path, out: Path, with_source: bool = False, name: str = "") -> None:
    """Write an export of a run to a new or empty folder. Nothing is left there if this fails.

    Args:
        with_source: Whether to include the copy of the user's code, which may hold secrets.
        name: What the model card tells its reader to evaluate. The default is the folder's name.
    """
    check_is_run(run)
    result = stored_result(run)
    if result is None:
        raise InputError(f"{run} has not finished. Resume it, and export it then.")
    if "evaluated" in result.details and not _holds_weights(run):
        raise InputError(f"{run} holds an evaluation, and no weights. Export the run itself.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty. Give another folder.")
    if with_source and not (run / SOURCE).is_dir():
        raise InputError(f"{run} has no copy of any source. Leave out --with-source.")
    with errors_about(run / CONFIG):
        config = read_toml(run / CONFIG)
        refuse_secrets(config)  # a run of format 1 may hold one
    with errors_about(run / RESULT):
        refuse_secrets(result.planner["spec"], "The planner")

    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".export-") as scratch:
        copy = Path(scratch, "run")
        _copy_matching(run, copy, _FILES)
        for folder in _weight_folders(run):
            _copy_planner(folder, copy / folder.name)
        if with_source:
            _copy_matching(run / SOURCE, copy / SOURCE, ["**/*.py"])
        _include_given_planner(config, str(result.planner["fingerprint"]), run, copy)
        _warn_of_local_files(config, copy)
        write_text(copy / "README.md", model_card(copy, config, result, name or out.name))
        if out.exists():
            out.rmdir()
        copy.rename(out)


def _holds_weights(run: Path) -> bool:
    return (run / EXECUTOR).exists() or bool(_weight_folders(run))


def _weight_folders(run: Path) -> list[Path]:
    """Return the run's subfolders that hold a planner or an adapter."""
    adapters = {path.parent for path in run.glob(f"[!.]*/{ADAPTER_CONFIG}")}
    planners = {run / name for name in (PLANNER, _GIVEN_PLANNER) if (run / name).is_dir()}
    return sorted(adapters | planners)


def _copy_planner(folder: Path, target: Path) -> None:
    # hashed-actor and event-values keep their small network in a subfolder.
    _copy_matching(folder, target, [*_PLANNER_FILES, "actor/learner.safetensors", "*.falcon"])


def _copy_matching(folder: Path, target: Path, patterns: Iterable[str]) -> None:
    for pattern in patterns:
        for path in folder.glob(pattern):
            if path.is_file() and not path.name.startswith("."):
                destination = target / path.relative_to(folder)
                destination.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, destination)


def _include_given_planner(config: dict[str, Any], fingerprint: str, run: Path, copy: Path) -> None:
    """Copy in a stored planner from outside the run, and have the exported config evaluate it.

    Args:
        fingerprint: That of the planner which gave the run's result.
    """
    trained_under = "" if config.get("tune_planner") else config.get("planner", "")
    spec = config.get("evaluation", {}).get("planner") or trained_under
    kind, place, query = read_spec(spec)
    is_included = place.startswith(RUN_FOLDER) or place in shipped_adapters()
    if kind not in _STORED_PLANNERS or not place or is_included:
        return
    path = Path(place).expanduser()
    if not path.exists():
        warnings.warn(
            f"{run} is evaluated under {spec}, which is no path from the current folder. Unless it "
            "is on the Hugging Face Hub, export again from the folder in which you trained.",
            stacklevel=2,
        )
        return

    if _digest_of_planner(kind, path) not in fingerprint:
        raise InputError(f"{place} has changed since {run} was evaluated under it. Restore it.")
    included = _GIVEN_PLANNER
    if path.is_dir():
        _copy_planner(path, copy / included)
    else:  # a FALCON controller is one file
        included += "/controller.falcon"
        (copy / _GIVEN_PLANNER).mkdir()
        shutil.copyfile(path, copy / included)
    evaluation = config.setdefault("evaluation", {})
    evaluation["planner"] = str(SpecParts(kind, f"{RUN_FOLDER}/{included}", query))
    write_text(copy / CONFIG, tomli_w.dumps(config))


def _digest_of_planner(kind: str, path: Path) -> str:
    """Return the part of a stored planner's fingerprint that its weights decide."""
    if kind == "lora":
        return find_adapter(path).digest
    if kind == "table":
        return table_digest(read_table(path))
    if kind == "tuned":
        return file_digest(path / LEARNER_FILE)
    return ""  # a FALCON controller's fingerprint is not of its file


def _place_in(text: str) -> str:
    """Return the model in a spec ``hf:MODEL``. Any other text may itself be a path."""
    spec = read_spec(text)
    return spec.name if spec.kind == "hf" else text


def _warn_of_local_files(config: Mapping[str, Any], copy: Path) -> None:
    """Warn of each model or map that the export needs, but that lies elsewhere on this machine."""
    named = [*texts_in(config.get("env", {})), *texts_in(config.get("evaluation", {}))]
    named += [table.get("model", "") for table in config.get("settings", {}).values()]
    named.append(config.get("planner", ""))
    for path in copy.glob(f"*/{ADAPTER_CONFIG}"):
        named.append(str(read_adapter_config(path.parent)["base_model_name_or_path"]))
    for place in sorted(set(map(_place_in, named))):
        looks_like_a_path = "/" in place or "." in place
        if looks_like_a_path and os.path.exists(os.path.expanduser(place)):  # noqa: PTH110, PTH111
            warnings.warn(
                f"The run needs {place}, which is not exported. Hand that over too.", stacklevel=2
            )
