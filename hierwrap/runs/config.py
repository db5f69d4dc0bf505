"""A run's settings, which are read from a preset, an id or a TOML file, and checked whole.

A *table* is a dict of settings, as in TOML. ``[env]`` and ``[evaluation]`` name tables of a config.
"""

import dataclasses
import difflib
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from hierwrap.core.errors import InputError, quote, unknown
from hierwrap.core.files import errors_about
from hierwrap.core.secrets import refuse_secrets
from hierwrap.core.settings import Natural, Seed, Settings, between
from hierwrap.core.specs import SpecParts, read_spec
from hierwrap.core.templates import read_template
from hierwrap.policies.planners.settings import (
    AUTO,
    HASHED_ACTOR,
    HASHED_ACTOR_KEYS,
    LEARNER_FILE,
    TuningSettings,
)
from hierwrap.registry.environments import ENVIRONMENTS, MAX_WORLDS, unknown_id
from hierwrap.registry.executors import EXECUTORS, default_executor, find_executor
from hierwrap.registry.shipped import presets
from hierwrap.runs.code_record import naming_missing_imports
from hierwrap.runs.migrations import config_from_format_1
from hierwrap.runs.seeds import SeedSize, episode_seed
from hierwrap.runs.tables import lower_path, merged, nested, read_assignment, read_toml

FORMAT = 2
DEFAULT_EPISODES = 32
PLANNER = "planner"
"""The folder, within a run's, of its tuned planner."""
AGREEMENT = "agreement.json"
"""The file that is written last into the folder of a taught or a distilled adapter."""
TUNING_RECORD = "tuning.json"
"""The file that is written last into the folder of an adapter that learnt from the reward."""
RUN_FOLDER = "{run}"
"""Stands for the run's folder in the planner of ``[evaluation]``, as in ``lora:{run}/adapter``."""
PROTOCOL_KEYS = ("task", "split")
"""The keys of ``[env]`` that choose which of a text protocol's episodes are played."""

_TUNED_PLANNER_FILES = {
    "table.json": "table",
    LEARNER_FILE: "tuned",
    AGREEMENT: "lora",
    TUNING_RECORD: "lora",
}
"""The files that mark a planner whose tuning has finished, each with the kind of its spec.

``table`` is a lookup table over prompts, ``tuned`` is what a registered planner learner has learnt,
and ``lora`` is a language model's adapter.
"""
_WITHOUT_TUNING = dict.fromkeys(["tune_planner", "frozen_executor", "tuning"])
"""The changes that turn tuning off. Each value is ``None``, which removes its key in a merge."""


@dataclass(frozen=True)
class Config(Settings):
    """All that decides what ``train`` and ``evaluate`` do.

    Args:
        env_id: A registered id.
        executor: The name of the algorithm that pursues subgoals, from ``hierwrap list``.
        planner: A planner spec. Empty means the environment's default planner.
        steps: The training budget in environment steps, over all worlds. It is 0, or at least
            ``worlds``.
        episodes: How many test episodes an evaluation plays. With 0, a text environment plays its
            whole protocol, and any other plays 32.
        seed: The seed of the run. Training, dev and test episodes get separate blocks of seeds.
        worlds: How many copies of the environment are stepped together (``num_envs``).
        env_workers: How many processes step them. With 0, the run's process does.
        device: The torch device of the executor. ``cuda`` has not been run.
        threads: The number of torch's threads. Small networks are quickest on one.
        pictures: Whether to draw the evaluated episodes, which takes a few seconds.
        summary: One line that describes a preset in ``hierwrap list``.
        tune_planner: Whether the planner learns from the task's reward too.
        frozen_executor: A run or a preset, whose executor then plays without learning.
        tuning: How the planner learns, if it does.
        env: The arguments of the environment's entry point.
        settings: A table of settings for each executor, by the executor's name.
        evaluation: Keys that replace those above for evaluation, such as another planner.
        deterministic: Whether evaluation takes the executor's likeliest action, or else samples.
            ``"auto"`` takes whichever does better on the dev episodes.
        episode_seeds: The size of the seeds that episodes are reset with. The presets have
            ``"64-bit"``, with which their figures were measured.
        dev_episodes: How many dev episodes each point of the learning curve plays. 0 means as many
            as ``episodes``, or 32 if that is 0 too.

    >>> config = Config("HierNavigation-v0", "qmix").with_keys({"gamma": 0.5, "n_agents": 2})
    >>> config.executor_settings.gamma, config.env
    (0.5, {'n_agents': 2})
    """

    env_id: str
    executor: str
    planner: str = ""
    steps: Natural = 50_000
    episodes: Annotated[int, between(0, 1_000_000)] = DEFAULT_EPISODES
    seed: Seed = 0
    worlds: Annotated[int, between(1, MAX_WORLDS)] = 32
    env_workers: Annotated[int, between(0, 1024)] = 0
    device: str = "cpu"
    threads: Annotated[int, between(1, 1024)] = 1
    pictures: bool = True
    summary: str = ""
    tune_planner: bool = False
    frozen_executor: str = ""
    tuning: TuningSettings = field(default_factory=TuningSettings)
    env: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    evaluation: dict[str, Any] = field(default_factory=dict)
    deterministic: bool | Literal["auto"] = "auto"
    episode_seeds: SeedSize = "32-bit"
    dev_episodes: Annotated[int, between(0, 1_000_000)] = 0

    def __post_init__(self) -> None:
        refuse_secrets(vars(self))
        super().__post_init__()
        self._normalise()
        if self.frozen_executor and not self.tune_planner:
            raise InputError("Nothing learns over a frozen executor. Add --tune-planner.")
        if self.tune_planner and self.is_text:
            raise InputError(f"{self.executor} has its own planner. Leave out --tune-planner.")
        if self.deterministic is False and self.is_text:
            raise InputError(f"{self.executor} samples by its temperature. Set that instead.")

    @property
    def is_text(self) -> bool:
        """Whether the executor is a language model, and not a network."""
        return EXECUTORS[self.executor].is_text

    @property
    def env_arguments(self) -> dict[str, Any]:
        """The arguments of the environment's entry point, the planner included."""
        return {**self.env, "planner": self.planner} if self.planner else dict(self.env)

    @property
    def whole_steps(self) -> int:
        """The steps that training takes: ``steps``, rounded down to a multiple of ``worlds``."""
        return self.steps - self.steps % self.worlds

    @property
    def dev_episode_count(self) -> int:
        """The number of dev episodes in each point of the learning curve."""
        return self.dev_episodes or self.episodes or DEFAULT_EPISODES

    @property
    def executor_settings(self) -> Any:
        """The chosen executor's settings, as an instance of that executor's dataclass."""
        table = self.settings.get(self._settings_table, {})
        if self.is_text:
            defaults = ENVIRONMENTS[self.env_id].text_defaults or {}
            table = merged(defaults.get("settings", {}), table)
        return self._settings_type.from_table(table)

    @property
    def registered_names(self) -> list[tuple[str, str]]:
        """The names that a user may have registered, each as ``(kind, name)``."""
        return [
            ("id", self.env_id),
            ("executor", self.executor),
            ("planner", self.planner),
            ("planner", self.for_evaluation().planner),
            ("tuning method", self.tuning.method),
        ]

    def episode_seed(self, purpose: str, epoch: int = 0) -> int:
        """Return the first seed of the ``"train"``, ``"dev"`` or ``"test"`` episodes."""
        return episode_seed(purpose, self.seed, epoch, self.episode_seeds)

    def for_evaluation(self, run: Path | None = None) -> Self:
        """Return the config with ``[evaluation]`` applied, and without tuning.

        Args:
            run: The run's folder. If it is given, the planner is the one that was tuned there.
        """
        changes: dict[str, Any] = dict(_WITHOUT_TUNING)
        if run is not None and self.tune_planner:
            changes["planner"] = self.tuned_spec(run / PLANNER)
        changes.update(self.evaluation)
        planner = self.evaluation.get("planner")
        if run is not None and isinstance(planner, str):
            changes["planner"] = planner.replace(RUN_FOLDER, str(run))
        return self.updated({**changes, "evaluation": None})

    def tuned_spec(self, folder: Path) -> str:
        """Return the spec of the planner that was tuned into a folder."""
        kind = tuned_planner_kind(folder) or "lora"
        if kind == "tuned":
            return f"tuned:{folder}"
        # The tuned model keeps the options of the one that it started from, such as its dtype.
        return str(SpecParts(kind, str(folder), read_spec(self.planner).query))

    def plans_with(self, folder: Path) -> bool:
        """Return whether the planner is the one that is stored in a folder."""
        kind, path, _ = read_spec(self.planner)
        return kind in _TUNED_PLANNER_FILES.values() and Path(path) == folder

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with nested changes merged in. ``None`` restores a key's default."""
        if self.tuning.method == AUTO:
            changes = _with_implied_method(changes)
        return self.from_table(merged(dataclasses.asdict(self), changes), "key")

    def with_keys(self, keys: Mapping[str, Any]) -> Self:
        """Return a copy with some keys changed.

        A key is looked up first in the config, and then in the executor's settings. Any other key
        is an argument of the environment. A dotted key, such as ``env.size``, says which is meant.
        """
        # The plain keys, such as executor, go first and together. They decide where the other keys
        # belong, and which are allowed.
        config = self.updated({key: keys[key] for key in keys if key in _PLAIN_KEYS})
        for key, value in keys.items():
            if key not in _PLAIN_KEYS:
                config = config._with_key(key, value)
        return config

    def assigned(self, assignments: Iterable[str]) -> Self:
        """Return a copy with ``KEY=VALUE`` texts applied in order. Keys are as in ``with_keys``."""
        config = self
        for assignment in assignments:
            config = config._with_key(*read_assignment(assignment))
        return config

    def to_table(self) -> dict[str, Any]:
        """Return every setting, defaults included, as TOML can hold it."""
        table = {"format": FORMAT, **dataclasses.asdict(self)}
        table["settings"] = {self._settings_table: dataclasses.asdict(self.executor_settings)}
        evaluation_env = self.evaluation.get("env")
        if isinstance(evaluation_env, dict):
            table["evaluation"]["env"] = _with_template_text(evaluation_env)
        if not self.tune_planner:
            table.update(_WITHOUT_TUNING)
        return merged({}, table)  # drops the keys that are None

    def _normalise(self) -> None:
        """Give names their registered spelling, and put a prompt template's text in its place."""
        if self.env_id.strip().lower() not in map(str.lower, ENVIRONMENTS):
            raise unknown_id(self.env_id)
        settings = {}
        for name, table in self.settings.items():
            if not isinstance(table, dict):
                raise InputError(f"Put {quote(name)} under [settings.{self.executor}].")
            settings[_registered_spelling("executor", name, EXECUTORS)] = table
        normalised = {
            "env": _with_template_text(self.env),
            "env_id": _registered_spelling("environment id", self.env_id, ENVIRONMENTS),
            "executor": _registered_spelling("executor", self.executor, EXECUTORS),
            "settings": settings,
        }
        for name, value in normalised.items():
            object.__setattr__(self, name, value)  # the dataclass is frozen

    @property
    def _settings_table(self) -> str:
        """The name of the executor's table in ``settings``, or of the table that it shares.

        For example, VDN reads the table ``qmix`` unless it has its own.
        """
        shared = EXECUTORS[self.executor].table
        return shared if shared and self.executor not in self.settings else self.executor

    @property
    def _settings_type(self) -> type[Settings]:
        return find_executor(self.executor).settings_type

    def _with_key(self, key: str, value: Any) -> Self:
        """Return a copy with one key changed. ``env.size`` becomes ``{"env": {"size": value}}``."""
        return self.updated(nested(self._path_of(key), value))

    def _path_of(self, key: str) -> list[str]:
        """Return the nested names under which a key belongs, such as ``["env", "size"]``.

        Only an environment's arguments keep their case.
        """
        typed = key.split(".")
        names = lower_path(typed)
        first = names[0]
        if first == "settings" and len(names) > 1 and names[1] not in EXECUTORS:
            return ["settings", self._settings_table, *names[1:]]

        env_arguments = inspect.signature(ENVIRONMENTS[self.env_id].function).parameters
        has_capitals = typed[0] != first
        if has_capitals and typed[0] in env_arguments:
            return ["env", *typed]
        if first in Config.names():
            return names
        executor_settings = self._settings_type.names()
        if first in executor_settings:
            return ["settings", self._settings_table, *names]

        # Any other key goes to the environment, unless it looks like a misspelt setting.
        is_known_to_env = first in [*map(str.lower, env_arguments), *PROTOCOL_KEYS]
        known = [*Config.names(), *executor_settings]
        near_misses = difflib.get_close_matches(first, known, n=1, cutoff=0.85)
        if near_misses and not is_known_to_env:
            raise unknown("key", first, near_misses)
        return ["env", *typed]


_PLAIN_KEYS = set(Config.names()) - {"tuning", "env", "settings", "evaluation"}
"""The keys of a config that hold one value, and not a table."""


def tuned_planner_kind(folder: Path) -> str | None:
    """Return the kind of spec that loads the planner in a folder, if its tuning has finished."""
    for file, kind in _TUNED_PLANNER_FILES.items():
        if (folder / file).exists():
            return kind
    return None


def read_config(source: str | Path) -> Config:
    """Return the config of a preset's name, a TOML file's path, or a registered id.

    An id gets the default of every key, and an executor that can take its actions.

    >>> read_config("navigation").executor, read_config("HierNavigation-v0").executor
    ('qmix', 'independent-ppo')
    """
    path = presets().get(str(source).lower(), Path(source))
    if path.is_file():
        with naming_missing_imports(path.parent), errors_about(path):
            return config_from_table(read_toml(path))
    if path.suffix.lower() == ".toml":
        raise InputError(f"There is no file {source}. Check the path.")
    if str(source) in ENVIRONMENTS:
        return Config(str(source), default_executor(ENVIRONMENTS[str(source)]))
    if len(path.parts) > 1:
        raise InputError(
            f"There is no run folder or file {source}. Check the path. If it is an id of yours, "
            "add --import MODULE."
        )
    if "-v" in str(source):  # It looks like an id, which ends in a version such as "-v0".
        raise unknown_id(str(source))
    raise unknown("preset", str(source), presets())


def config_from_table(table: dict[str, Any]) -> Config:
    """Return the config in a table of any format so far."""
    table = dict(table)
    version = table.pop("format", FORMAT)
    if version not in (1, FORMAT):
        raise InputError(
            f"Its format is {quote(version)}, not the number {FORMAT}. "
            "Upgrade hierwrap if a later version wrote it."
        )
    if version == 1:
        table = config_from_format_1(table)
    for key in table:
        if key not in Config.names():
            error = unknown("key", key, Config.names())
            raise InputError(f"{error} Other keys go under [env] or [settings.EXECUTOR].")
    return Config.from_table(_with_implied_method(table), "key")


def _with_implied_method(table: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return some keys of a config, with the method ``hashed-actor`` if they set one of its keys.

    >>> _with_implied_method({"tuning": {"epochs": 2}})
    {'tuning': {'epochs': 2, 'method': 'hashed-actor'}}
    """
    tuning = table.get("tuning")
    if not isinstance(tuning, Mapping) or tuning.get("method") is not None:
        return table
    if all(tuning.get(key) is None for key in HASHED_ACTOR_KEYS):
        return table
    return {**table, "tuning": {**tuning, "method": HASHED_ACTOR}}


def _with_template_text(env: dict[str, Any]) -> dict[str, Any]:
    """Put a prompt template's text in place of its path, so that a run keeps what it used."""
    arguments = dict(env)
    for key, value in env.items():
        if key.lower() == "prompt_template":
            # read_template takes a text or a path, and returns the pieces between {prompt} fields.
            arguments[key] = "{prompt}".join(read_template(value))
    return arguments


def _registered_spelling(kind: str, name: str, registered: Iterable[str]) -> str:
    """Return the registered name that differs from a name in case at most."""
    by_lower_case = {choice.lower(): choice for choice in registered}
    if name.strip().lower() not in by_lower_case:
        raise unknown(kind, name, by_lower_case.values())
    return by_lower_case[name.strip().lower()]
