"""The executors that a config's ``executor`` can name."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hierwrap.core.errors import check_choice, require
from hierwrap.core.functions import check_function
from hierwrap.core.specs import resolve
from hierwrap.registry.entries import Entry
from hierwrap.registry.names import check_new_name
from hierwrap.registry.origins import note_origin

# Each is the name of a pip extra of hierwrap, followed by the modules that it must provide.
_TRAIN_EXTRA = ("train", "torch", "tianshou", "safetensors", "matplotlib", "scipy")
_SB3_EXTRA = ("sb3", "stable_baselines3", "sb3_contrib", "safetensors", "matplotlib")
_LLM_EXTRA = ("llm", "torch", "transformers", "peft", "accelerate")
_PACKAGE = "hierwrap.policies.executors"
# This learner trains whichever Tianshou algorithm an entry's ``build`` returns.
_REGISTERED_LEARNER = "registered:RegisteredLearner"


@dataclass(frozen=True)
class ExecutorEntry:
    """One executor. Its classes are named in strings, so that listing executors imports none.

    Args:
        summary: One line for ``hierwrap list``.
        settings: Its dataclass of settings, as ``"module:Class"``.
        extra: The pip extra that it needs, followed by that extra's modules.
        learner: The ``ExecutorLearner`` that trains it, as ``"module:Class"``. This is empty for a
            language model.
        table: The section of a config's ``settings`` to read if the executor has no section under
            its name. For example, VDN reads ``qmix``, so that both run with the same settings.
        build: As given to ``register_executor``.
        actions: As given to ``register_executor``.
        defaults: The ``settings`` that ``register_executor`` was given.
    """

    summary: str
    settings: str
    extra: tuple[str, ...]
    learner: str = ""
    table: str = ""
    build: str | Callable[..., Any] = ""
    actions: str = "either"
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_text(self) -> bool:
        """Whether the executor is a language model, and not a network."""
        return not self.learner

    @functools.cached_property
    def settings_type(self) -> Any:
        """The dataclass that ``settings`` names, or a subclass of it if there are ``defaults``.

        Each entry of ``defaults`` adds a field, or replaces the default of an existing field.
        """
        base: Any = resolve(self.settings)
        if not self.defaults:
            return base
        declared_types = {known.name: known.type for known in dataclasses.fields(base)}
        fields = []
        for name, default in self.defaults.items():
            # A dataclass takes a dict only from a factory.
            with_default = field(default_factory=functools.partial(copy.deepcopy, default))
            fields.append((name, declared_types.get(name, type(default)), with_default))
        return dataclasses.make_dataclass("Settings", fields, bases=(base,), frozen=True)


def _network(
    summary: str, learner: str, settings: str, extra: tuple[str, ...] = _TRAIN_EXTRA, **fields: Any
) -> ExecutorEntry:
    """Return the entry of an executor that is a neural network, and not a language model.

    Args:
        learner: ``"module:Class"``, for a module in ``policies/executors/learners``.
        settings: The name of a class in ``policies/executors/settings.py``.
        fields: Further fields of ``ExecutorEntry``.
    """
    return ExecutorEntry(
        summary=summary,
        settings=f"{_PACKAGE}.settings:{settings}",
        extra=extra,
        learner=f"{_PACKAGE}.learners.{learner}",
        **fields,
    )


def _q_learner(summary: str, learner: str) -> ExecutorEntry:
    return _network(summary, learner, "QMIXSettings", table="qmix")


def _language_model(summary: str) -> ExecutorEntry:
    settings = "hierwrap.policies.multi2.settings:Multi2Settings"
    return ExecutorEntry(summary, settings, _LLM_EXTRA, table="multi2")


EXECUTORS = {
    "qmix": _q_learner("QMIX, on Tianshou", "team:QMIXLearner"),
    "vdn": _q_learner("value decomposition, on Tianshou", "team:VDNLearner"),
    "independent-q": _q_learner(
        "independent Q-learning, on Tianshou", "hindsight:independent_q_learner"
    ),
    "independent-ppo": _network("Tianshou's PPO", "team:IndependentPPOLearner", "PPOSettings"),
    "mappo": _network("Tianshou's PPO, with a central critic", "team:MAPPOLearner", "PPOSettings"),
    "sb3-ppo": _network("Stable-Baselines3's PPO", "sb3:SB3Learner", "SB3Settings", _SB3_EXTRA),
    "dqn": _network(
        "Tianshou's DQN",
        _REGISTERED_LEARNER,
        "DQNSettings",
        build=f"{_PACKAGE}.dqn_sac:dqn",
        actions="discrete",
    ),
    "sac": _network(
        "Tianshou's soft actor-critic",
        _REGISTERED_LEARNER,
        "SACSettings",
        build=f"{_PACKAGE}.dqn_sac:sac",
    ),
    "multi2": _language_model(
        "Multi²: a cloned LLM planner, and an LLM executor with implicit Q-learning"
    ),
    "multi2-online": _language_model("Multi², and then advantage-weighted cloning of its own play"),
    "multi2-play": _language_model(
        "a cloned LLM planner and executor, which both go on to learn from their own play"
    ),
    "multi2-sft": _language_model("Multi² without RL: a cloned LLM planner and executor"),
    "glider": _language_model("Glider: one adapter as both planner and executor"),
    "single": _language_model("one LLM without a planner: cloning, then implicit Q-learning"),
    "single-play": _language_model("one LLM without a planner: cloning, then its own play"),
    "single-sft": _language_model("one LLM without a planner: cloning alone"),
    "swiftsage": _language_model(
        "SwiftSage: a cloned LLM, and a prompted one for when it is stuck"
    ),
    "react": _language_model("ReAct: a prompted LLM that thinks, then acts"),
    "reflexion": _language_model("Reflexion: ReAct that tries again after reflecting"),
    "random-action": _language_model("a random valid action at each step of a text game"),
}
_BUILT_IN = tuple(EXECUTORS)


def register_executor(
    name: str,
    build: str | Callable[[Any, Any, Any], Any],
    *,
    actions: str = "either",
    settings: Mapping[str, Any] | None = None,
    summary: str = "",
) -> None:
    """Make a Tianshou algorithm an executor for ``train``, ``evaluate`` and ``load``.

    Args:
        name: Letters, digits, hyphens and underscores.
        build: A function, or ``"module:function"``, of ``(observation_space, action_space,
            settings)`` that returns an on-policy or off-policy algorithm for one agent. An
            observation is one vector, and all agents share the algorithm.
        actions: The action spaces that the algorithm supports: ``"discrete"``, ``"continuous"``
            (a Box) or ``"either"``.
        settings: Default values by name. A name that ``AlgorithmSettings`` has gets that default,
            and any other name becomes a new setting.
        summary: One line for ``hierwrap list``.

    >>> build = "hierwrap.policies.executors.dqn_sac:dqn"
    >>> register_executor("wide-dqn", build, actions="discrete", settings={"width": 512})
    >>> EXECUTORS.pop("wide-dqn").settings_type().width
    512
    """
    check_new_name("an executor", name, _BUILT_IN)
    if not isinstance(build, str):
        check_function("build", build)
    check_choice("kind of actions", actions, ["discrete", "continuous", "either"])
    defaults = {}
    for key, value in (settings or {}).items():
        # Settings hold a config's lists as tuples.
        defaults[key.lower()] = tuple(value) if isinstance(value, list) else value
    EXECUTORS[name.lower()] = _network(
        summary,
        _REGISTERED_LEARNER,
        "AlgorithmSettings",
        build=build,
        actions=actions,
        defaults=defaults,
    )
    note_origin("executor", name)


def find_executor(name: str) -> ExecutorEntry:
    """Return an executor's entry, once the packages that it needs are known to be installed."""
    check_choice("executor", name, EXECUTORS)
    require(*EXECUTORS[name].extra)
    return EXECUTORS[name]


def default_executor(environment: Entry) -> str:
    """Return the executor of a run that names none. PPO takes every kind of numeric action."""
    if environment.text_task is None:
        return "independent-ppo"
    return (environment.text_defaults or {}).get("executor", "multi2")
