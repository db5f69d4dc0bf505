"""Finds the settings that no stage of an unfinished run has used yet, which a resume may change.

A stage that trains an adapter has *begun* once its folder holds a checkpoint or weights. Until
then a resume starts that stage from nothing, so the result is that of a run which had the new
settings from the start.
"""

from pathlib import Path

from hierwrap.policies.planners.settings import EVENT_VALUES, HASHED_ACTOR
from hierwrap.runs.config import PLANNER, Config

Key = tuple[str, ...]
"""The nested names of a setting in a config's table, such as ``("tuning", "epochs")``."""

_DISTILLATION_SETTINGS = ("epochs", "learning_rate", "rank", "dtype")
# Some settings of a text executor, and the folders of the stages that read them.
_TEXT_STAGES = {
    ("planner_sft", "planner_tokens", "review_tokens"): ("planner*", "shared*", "flat*"),
    ("executor_sft", "executor_tokens"): ("executor*", "shared*", "flat*"),
    ("rl", "rl_tokens"): ("executor", "executor-online*", "shared", "flat"),
}


def settings_unused_so_far(config: Config, run: Path, has_begun_test: bool) -> list[Key]:
    """Return the keys that only stages which have not begun will read.

    Args:
        config: The config that is stored in the folder ``run``.
        has_begun_test: Whether the folder holds anything of the evaluation on test episodes.
    """
    if has_begun_test:
        return []
    keys: list[Key] = [("pictures",)]
    if config.dev_episodes:  # otherwise ``episodes`` is the number of dev episodes too
        keys.append(("episodes",))
    if config.tuning.method in (HASHED_ACTOR, EVENT_VALUES) and not _has_begun(run, PLANNER):
        keys.extend(("tuning", name) for name in _DISTILLATION_SETTINGS)
    if config.is_text:
        (table,) = config.to_table()["settings"]
        for names, folders in _TEXT_STAGES.items():
            if not _has_begun(run, *folders):
                keys.extend(("settings", table, name) for name in names)
        has_played_online = any(run.glob("online-*.jsonl"))
        if not has_played_online:
            keys.append(("settings", table, "online"))
    return keys


def _has_begun(run: Path, *folders: str) -> bool:
    """Return whether any folder that matches one of these patterns holds tensors."""
    return any(any(run.glob(f"{folder}/*.safetensors")) for folder in folders)
