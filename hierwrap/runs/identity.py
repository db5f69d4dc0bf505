"""What a run depends on beside its config: the user's code, and the files that it names.

A resume, the reuse of a finished run and a report's pooling of seeds all compare this identity.
"""

import functools
import hashlib
import json
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hierwrap.core.abilities import HasFingerprint, HasSettingsDigest, implements
from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import write_text
from hierwrap.core.llm_planner import LLMPlanner
from hierwrap.core.specs import SPECS, make_llm, resolve
from hierwrap.policies.planners.settings import AUTO
from hierwrap.registry.environments import ENVIRONMENTS, batched_env
from hierwrap.registry.executors import EXECUTORS
from hierwrap.registry.planner_learners import find_planner_learner
from hierwrap.registry.shipped import find_run
from hierwrap.runs.config import Config
from hierwrap.runs.user_code import code_digests
from hierwrap.wrappers.batch import Batch
from hierwrap.wrappers.env_worlds import EnvWorlds

IDENTITY = "identity.json"
_FORMAT = 1
_ENTRY_POINT = "the entry point"
_TEXT_ENVIRONMENT = "the text environment"
_WEIGHT_FILES = (
    "executor.safetensors",
    "*/adapter_model.safetensors",
    "*/table.json",
    "*/learner.safetensors",
)
_DIGESTS_SEEN: dict[str, tuple[object, set[str]]] = {}
"""Each id's entry point, and the digests that its code has had in this process.

A digest can change without an edit, as when training fills a list that the entry point names.
"""


@dataclass(frozen=True)
class Identity:
    """The digests (short hashes) of all that a run depends on beside its config.

    Attributes:
        code: The digests of the user's functions and classes, by names such as ``describe``.
        contents: The digests of what the config only names, such as a planner, a map or a dataset.
        weights: The digest of the weights that an evaluation plays.
        from_start: Whether the identity was recorded when the run began. If not, it guards later
            resumes, but says nothing of the steps before.
    """

    code: dict[str, str] = field(default_factory=dict)
    contents: dict[str, str] = field(default_factory=dict)
    weights: str = ""
    from_start: bool = True

    @property
    def digest(self) -> str | None:
        """One digest that all seeds of an experiment share, or ``None`` unless ``from_start``."""
        return digest_of([self.code, self.contents]) if self.from_start else None

    def check_same(self, stored: "Identity", folder: Path) -> None:
        """Raise an error that names what has changed since a folder's identity was stored."""
        if stored.weights != self.weights:
            raise InputError(
                f"{folder} holds the evaluation of other weights. Give --out another folder."
            )
        changed = _differing(stored.code, self.code)
        if changed:
            raise InputError(
                f"{folder} was made with other code for {', '.join(changed)}, so its figures would "
                "be another experiment's. Undo that edit, or give another folder."
            )
        for name in _differing(stored.contents, self.contents):
            before = quote(stored.contents.get(name))
            now = quote(self.contents.get(name))
            raise InputError(
                f"{folder} was started with {name}={before}, not {now}. "
                "Give it what it was started with, or give another folder."
            )


def identify(config: Config) -> Identity:
    """Return the identity that a run of this config has now."""
    identity = Identity(_registered_code(config))
    if config.is_text:
        _add_text_inputs(identity, config)
    else:
        _add_environment(identity, config, prefix="")
        if config.evaluation:
            _add_environment(identity, config.for_evaluation(), prefix="evaluation's ")
    if config.frozen_executor:
        identity.contents["frozen executor"] = weights_digest(find_run(config.frozen_executor))
    return identity


def edited_since(config: Config, run: Path) -> list[str]:
    """Return which of an id's entry point and text environment were edited since a run began."""
    stored = stored_identity(run)
    if stored is None:
        return []
    now = _registered_code(config)
    _, digests_seen = _DIGESTS_SEEN[config.env_id]
    return [
        name
        for name in (_ENTRY_POINT, _TEXT_ENVIRONMENT)
        if stored.code.get(name) != now.get(name) and stored.code.get(name) not in digests_seen
    ]


def weights_digest(run: Path) -> str:
    """Return a digest of all that a run has learnt: its executor, adapters and planner."""
    digests: list[str] = []
    for pattern in _WEIGHT_FILES:
        digests.extend(file_digest(path) for path in sorted(run.glob(pattern)))
    return digest_of(digests)


def files_digest(batch: Batch) -> str | None:
    """Return the digest of the files that a batch's worlds were built from, such as maps."""
    return batch.env.fingerprint if implements(batch.env, HasFingerprint) else None


def file_digest(path: Path) -> str:
    """Return a short digest of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def digest_of(value: Any) -> str:
    """Return a short digest of JSON values."""
    text = json.dumps(value, default=str, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def write_identity(folder: Path, identity: Identity) -> None:
    """Write a folder's ``identity.json``."""
    table = {"format": _FORMAT, **asdict(identity)}
    write_text(folder / IDENTITY, json.dumps(table, indent=2) + "\n")


def stored_identity(folder: Path) -> Identity | None:
    """Return a folder's identity, if it has one."""
    path = folder / IDENTITY
    if not path.exists():
        return None
    try:
        table = json.loads(path.read_bytes())
        if table["format"] != _FORMAT:
            raise ValueError(f"its format is {quote(table['format'])}, not {_FORMAT}")
        code = dict(table["code"])
        return Identity(code, dict(table["contents"]), table["weights"], table["from_start"])
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(
            f"Cannot read {path} ({error}). Upgrade hierwrap, or restore it."
        ) from None


def _registered_code(config: Config) -> dict[str, str]:
    """Return the digests of what the user registered under the names in a config.

    They are also added to ``_DIGESTS_SEEN``, which `edited_since` reads.
    """
    entry_point = ENVIRONMENTS[config.env_id].function
    build = EXECUTORS[config.executor].build
    registered: dict[str, Any] = {_ENTRY_POINT: entry_point}
    registered[_TEXT_ENVIRONMENT] = ENVIRONMENTS[config.env_id].text_task
    registered["the executor"] = resolve(build) if build else None
    if config.tune_planner and config.tuning.method != AUTO:
        registered["the planner learner"] = find_planner_learner(config.tuning.method)
    planners = {"the planner": config.planner}
    planners["the evaluation's planner"] = config.for_evaluation().planner
    for name, spec in planners.items():
        entry = SPECS.get(spec.strip().lower())
        # The built-in specs have string entry points, and register_planner gives a function.
        if entry is not None and not isinstance(entry.entry_point, str):
            registered[name] = entry.entry_point(None)  # ignores its argument, returns the planner
    # An environment that the user has installed as a package is still theirs.
    digests = code_digests(registered, packages=_package_of(entry_point))
    _note_digests(config.env_id, entry_point, digests.values())
    return digests


def _note_digests(env_id: str, entry_point: object, digests: Iterable[str]) -> None:
    """Add digests to those seen for an id. A new entry point starts with none."""
    earlier_entry_point, seen = _DIGESTS_SEEN.get(env_id, (None, set()))
    if earlier_entry_point is not entry_point:
        seen = set()
    _DIGESTS_SEEN[env_id] = entry_point, seen.union(digests)


def _package_of(function: object) -> list[str]:
    """Return ``[package]`` for an entry point, or ``[]`` if it is Gymnasium's or functools's."""
    if isinstance(function, functools.partial):
        function = function.func
    package = str(function.__module__).partition(".")[0]
    return [] if package in ("gymnasium", "functools") else [package]


def _add_environment(identity: Identity, config: Config, prefix: str) -> None:
    """Open one world, and add the functions that its wrapper was given, its planner and its map.

    Args:
        prefix: Starts the name of each added digest. A digest that the identity already holds
            under the bare name is not added again.
    """
    with closing(batched_env(config.env_id, 1, config.device, **config.env_arguments)) as batch:
        hierarchy = batch.hierarchy
        worlds = batch.env
        layers = worlds.first.layers() if isinstance(worlds, EnvWorlds) else [worlds]
        # ``hierarchy.given`` holds the wrapper's arguments by name, such as ``describe``.
        given = {"the environment": [type(layer) for layer in layers], **hierarchy.given}
        if isinstance(hierarchy.planner, LLMPlanner):
            given["planner"] = hierarchy.planner.llm
        contents = {"planner": hierarchy.report()["fingerprint"]}
        if implements(hierarchy.planner, HasSettingsDigest):
            contents["planner's server and decoding settings"] = hierarchy.planner.settings_digest
        contents["map"] = files_digest(batch)
    packages = _package_of(ENVIRONMENTS[config.env_id].function)
    # Only the user's code counts. The values in closures are left out, as they may be random.
    for name, digest in code_digests(given, with_values=False, packages=packages).items():
        if digest != identity.code.get(name):
            identity.code[prefix + name] = digest
    for name, value in contents.items():
        if value is not None and value != identity.contents.get(name):
            identity.contents[prefix + name] = str(value)


def _add_text_inputs(identity: Identity, config: Config) -> None:
    """Add a text run's backbone, its dataset, and a planner that it does not train."""
    from hierwrap.policies.llm.sources import find_model

    settings = config.executor_settings
    if not settings.model.startswith("openai:"):
        identity.contents["model"] = find_model(settings.model).fingerprint
    episodes = Path(settings.data, "episodes.jsonl")
    if settings.data and episodes.is_file():
        identity.contents["dataset"] = file_digest(episodes)
    llm = make_llm(config.for_evaluation().planner or "none")
    if implements(llm, HasFingerprint):
        identity.contents["planner"] = str(llm.fingerprint)


def _differing(before: dict[str, str], now: dict[str, str]) -> list[str]:
    return [name for name in before | now if before.get(name) != now.get(name)]
