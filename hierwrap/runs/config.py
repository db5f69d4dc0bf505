"""A run's settings: read from a preset or a TOML file, changed by flags, and checked whole."""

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
from hierwrap.core.templates import read_template
from hierwrap.policies.planners.settings import TuningSettings
from hierwrap.registry.environments import ENVIRONMENTS, MAX_WORLDS, unknown_id
from hierwrap.registry.executors import EXECUTORS, find_executor
from hierwrap.registry.shipped import presets
from hierwrap.runs.migrations import config_from_format_1
from hierwrap.runs.seeds import SeedSize, episode_seed
from hierwrap.runs.tables import lower_path, merged, read_assignment, read_toml

FORMAT = 2
PLANNER = "planner"
"""The folder, within a run's, of its tuned planner."""
PROTOCOL_KEYS = ("task", "split")
"""The keys of ``[env]`` that choose which of a text protocol's episodes are played."""

_UNTUNED = dict.fromkeys(["tune_planner", "frozen_executor", "tuning"])


@dataclass(frozen=True)
class Config(Settings):
    """What ``train`` and ``eval`` do.

    Args:
        env_id: A registered id.
        executor: A name from ``hierwrap list``.
        planner: A planner spec. Empty means the environment's default.
        steps: The training budget, over all worlds: 0, or at least ``worlds``.
        seed: Training, dev and test episodes come from separate blocks of seeds.
        episodes: How many episodes an evaluation plays. 0 leaves that to the executor's protocol.
        worlds: How many worlds are stepped together.
        env_workers: How many processes step them; 0 steps them in the run's own.
        device: For torch. ``cuda`` has not been run.
        threads: Torch's threads. Small networks are quickest on one.
        pictures: Whether to draw the evaluated episodes, which takes a few seconds.
        tune_planner: Whether the planner learns from the task's reward too, as ``tuning`` says.
        frozen_executor: A run or a preset, whose executor then plays without learning.
        env: The environment's arguments.
        settings: A table of settings for each executor, by name.
        evaluation: Keys that replace those above for evaluation, such as another planner.
        deterministic: Whether evaluation takes the executor's likeliest action, or else samples.
            ``"auto"`` takes whichever does better on the dev episodes.
        episode_seeds: The size of the seeds that episodes are reset with. The presets have
            ``"64-bit"``, with which their figures were measured.
    """

    env_id: str
    executor: str
    planner: str = ""
    steps: Natural = 50_000
    episodes: Annotated[int, between(0, 1_000_000)] = 32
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

    def __post_init__(self) -> None:
        refuse_secrets(vars(self))
        super().__post_init__()
        if self.env_id.strip().lower() not in map(str.lower, ENVIRONMENTS):
            raise unknown_id(self.env_id)
        if loose := [key for key, value in self.settings.items() if not isinstance(value, dict)]:
            raise InputError(f"Put {quote(loose[0])} under [settings.{self.executor}].")
        object.__setattr__(self, "env", _with_template_text(self.env))
        object.__setattr__(self, "env_id", _match_case("environment id", self.env_id, ENVIRONMENTS))
        object.__setattr__(self, "executor", _match_case("executor", self.executor, EXECUTORS))
        tables = {_match_case("executor", k, EXECUTORS): v for k, v in self.settings.items()}
        object.__setattr__(self, "settings", tables)
        if self.frozen_executor and not self.tune_planner:
            raise InputError("Nothing learns over a frozen executor. Add --tune-planner.")
        if self.tune_planner and not EXECUTORS[self.executor].learner:
            raise InputError(f"{self.executor} has its own planner. Leave out --tune-planner.")
        if self.deterministic is False and not EXECUTORS[self.executor].learner:
            raise InputError(f"{self.executor} samples by its temperature. Set that instead.")

    @property
    def env_arguments(self) -> dict[str, Any]:
        return {**self.env, "planner": self.planner} if self.planner else dict(self.env)

    @property
    def whole_steps(self) -> int:
        """The steps that training takes: ``steps``, rounded down to a multiple of ``worlds``."""
        return self.steps - self.steps % self.worlds

    @property
    def executor_settings(self) -> Any:
        """The chosen executor's settings, as an instance of its dataclass."""
        return self._settings_type.from_table(self.settings.get(self._table, {}))

    def episode_seed(self, purpose: str, epoch: int = 0) -> int:
        """Return the first seed of the ``"train"``, ``"dev"`` or ``"test"`` episodes."""
        return episode_seed(purpose, self.seed, epoch, self.episode_seeds)

    def for_evaluation(self, run: Path | None = None) -> Self:
        """Apply ``[evaluation]``. Given a run's folder, plan with what was tuned there."""
        tuned = {"planner": self.tuned_spec(run / PLANNER)} if run and self.tune_planner else {}
        return self.updated({**_UNTUNED, **tuned, **self.evaluation, "evaluation": None})

    def tuned_spec(self, folder: Path) -> str:
        """Return the spec of the planner that was tuned into a folder, with the same options."""
        kind = "table" if (folder / "table.json").exists() else "lora"
        return f"{kind}:{folder}" + "".join(self.planner.partition("?")[1:])

    def plans_with(self, folder: Path) -> bool:
        """Return whether the planner is the adapter or the table in a folder."""
        kind, _, argument = self.planner.partition(":")
        return kind in ("lora", "table") and Path(argument.partition("?")[0]) == folder

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with nested changes merged in. ``None`` restores a key's default."""
        return self.from_table(merged(dataclasses.asdict(self), changes), "key")

    def assigned(self, assignments: Iterable[str]) -> Self:
        """Apply ``KEY=VALUE`` texts. A bare key is the run's, else the executor's or the env's."""
        config = self
        for assignment in assignments:
            key, change = read_assignment(assignment)
            for name in reversed(config._path(key.split("."))):
                change = {name: change}
            config = config.updated(change)
        return config

    def to_table(self) -> dict[str, Any]:
        """Return every setting, defaults included, as TOML can hold it."""
        own = dataclasses.asdict(self.executor_settings)
        table = {"format": FORMAT, **dataclasses.asdict(self), "settings": {self._table: own}}
        if isinstance(later := self.evaluation.get("env"), dict):
            table["evaluation"]["env"] = _with_template_text(later)
        # Stored checkpoints are matched by this table, so it gains no key that a run does not use.
        return merged({}, table if self.tune_planner else table | _UNTUNED)

    @property
    def _table(self) -> str:
        """The executor's own table of settings if there is one, and else its family's."""
        family = EXECUTORS[self.executor].table
        return family if family and self.executor not in self.settings else self.executor

    @property
    def _settings_type(self) -> type[Settings]:
        return find_executor(self.executor).settings_type

    def _path(self, typed: list[str]) -> list[str]:
        """Return where a dotted key belongs. Only an environment's arguments keep their case."""
        names = lower_path(typed)
        if names[0] == "settings" and len(names) > 1 and names[1] not in EXECUTORS:
            return ["settings", self._table, *names[1:]]
        arguments = inspect.signature(ENVIRONMENTS[self.env_id].function).parameters
        if typed[0] != names[0] and typed[0] in arguments:
            return ["env", *typed]
        if names[0] in Config.names():
            return names
        if names[0] in (own := self._settings_type.names()):
            return ["settings", self._table, *names]
        typo = _near_miss(names[0], [*Config.names(), *own])
        if typo and names[0] not in [*map(str.lower, arguments), *PROTOCOL_KEYS]:
            raise unknown("key", names[0], [typo])
        return ["env", *typed]


def read_config(source: str | Path) -> Config:
    """Return the config in a preset, given by name, or in a TOML file."""
    path = presets().get(str(source).lower(), Path(source))
    if not path.is_file():
        if path.suffix.lower() == ".toml":
            raise InputError(f"There is no file {source}. Check the path.")
        if str(source) in ENVIRONMENTS:
            raise InputError(f"{source} is an id. Name it as env_id in a TOML file, and give that.")
        raise unknown("preset", str(source), presets())
    with errors_about(path):
        return config_from_table(read_toml(path))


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
    for key in table.keys() - Config.names():
        error = unknown("key", key, Config.names())
        raise InputError(f"{error} Other keys go under [env] or [settings.EXECUTOR].")
    return Config.from_table(table, "key")


def _with_template_text(env: dict[str, Any]) -> dict[str, Any]:
    """Put a prompt template's text in place of its path, so that a run keeps what it used."""
    templates = {key: env[key] for key in env if key.lower() == "prompt_template"}
    return env | {key: "{prompt}".join(read_template(path)) for key, path in templates.items()}


def _match_case(kind: str, name: str, choices: Iterable[str]) -> str:
    spellings = {choice.lower(): choice for choice in choices}
    if name.strip().lower() not in spellings:
        raise unknown(kind, name, spellings.values())
    return spellings[name.strip().lower()]


def _near_miss(name: str, choices: list[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name, choices, n=1, cutoff=0.85)), None)
