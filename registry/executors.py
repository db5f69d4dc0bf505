"""The executors that ``--executor`` can name."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hierwrap.core.errors import InputError, check_choice, quote, require
from hierwrap.core.functions import check_function
from hierwrap.core.specs import resolve

_TRAIN = ("train", "torch", "tianshou", "safetensors", "matplotlib", "scipy")
_SB3 = ("sb3", "stable_baselines3", "sb3_contrib", "safetensors", "matplotlib")
_BUILDERS = "hierwrap.policies.executors.single_agent"


@dataclass(frozen=True)
class ExecutorEntry:
    """String entry points, so that listing executors imports none of them.

    Args:
        recipe: The module that trains and evaluates it.
        settings: Its dataclass of settings.
        extra: The extra that it needs, followed by that extra's modules.
        learner: The class that the recipe builds, where one recipe serves several.
        table: The executor whose table of settings it shares, so that they compare on equal terms.
        build, actions, defaults: As given to ``register_executor``.
    """

    summary: str
    recipe: str
    settings: str
    extra: tuple[str, ...]
    learner: str = ""
    table: str = ""
    build: str | Callable[..., Any] = ""
    actions: str = "either"
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @functools.cached_property
    def settings_type(self) -> Any:
        """The dataclass of settings, with the further keys and other values of ``defaults``."""
        base: Any = resolve(self.settings)
        kinds = {own.name: own.type for own in dataclasses.fields(base)}
        fields = [(k, kinds.get(k, type(v)), v) for k, v in self.defaults.items()]
        return (
            dataclasses.make_dataclass("Settings", fields, bases=(base,), frozen=True)
            if fields
            else base
        )


def _network(
    summary: str, learner: str, settings: str, extra: tuple[str, ...] = _TRAIN, **others: Any
) -> ExecutorEntry:
    home, settings = "hierwrap.runs.learners", f"hierwrap.policies.executors.settings:{settings}"
    return ExecutorEntry(summary, f"{home}.recipe", settings, extra, f"{home}.{learner}", **others)


def _q_learner(summary: str, learner: str) -> ExecutorEntry:
    return _network(summary, f"team:{learner}", "QMIXSettings", table="qmix")


def _registered(summary: str, settings: str, **others: Any) -> ExecutorEntry:
    return _network(summary, "registered:RegisteredLearner", settings, **others)


def _text(summary: str) -> ExecutorEntry:
    home, extra = "hierwrap.runs.text", ("llm", "torch", "transformers", "peft", "accelerate")
    return ExecutorEntry(
        summary, f"{home}.recipe", f"{home}.settings:Multi2Settings", extra, table="multi2"
    )


EXECUTORS = {
    "qmix": _q_learner("QMIX, on Tianshou", "QMIXLearner"),
    "vdn": _q_learner("value decomposition, on Tianshou", "VDNLearner"),
    "independent-q": _q_learner("independent Q-learning, on Tianshou", "IndependentQLearner"),
    "independent-ppo": _network("Tianshou's PPO", "team:IndependentPPOLearner", "PPOSettings"),
    "mappo": _network("Tianshou's PPO, with a central critic", "team:MAPPOLearner", "PPOSettings"),
    "sb3-ppo": _network("Stable-Baselines3's PPO", "sb3:SB3Learner", "SB3Settings", _SB3),
    "dqn": _registered(
        "Tianshou's DQN", "DQNSettings", build=f"{_BUILDERS}:dqn", actions="discrete"
    ),
    "sac": _registered("Tianshou's soft actor-critic", "SACSettings", build=f"{_BUILDERS}:sac"),
    "multi2": _text("Multi²: a cloned LLM planner, and an LLM executor with implicit Q-learning"),
    "multi2-online": _text("Multi², and then advantage-weighted cloning of its own play"),
    "multi2-sft": _text("Multi² without RL"),
    "glider": _text("Glider: one adapter as both planner and executor"),
    "single": _text("one LLM without a planner: cloning, then implicit Q-learning"),
    "swiftsage": _text("SwiftSage: a cloned LLM, and a prompted one for when it is stuck"),
    "react": _text("ReAct: a prompted LLM that thinks, then acts"),
    "reflexion": _text("Reflexion: ReAct that tries again after reflecting"),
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
    """Make a Tianshou algorithm an executor for ``train``, ``eval`` and ``load``.

    Args:
        name: Letters, digits, hyphens and underscores.
        build: A function, or ``"module:function"``, of ``(observation_space, action_space,
            settings)`` that returns an on-policy or off-policy algorithm for one agent. An
            observation is one vector, and all agents share the algorithm.
        actions: What it takes: a ``"discrete"`` space, a ``"continuous"`` Box, or ``"either"``.
        settings: Further settings, or other defaults, for ``--set`` and ``[settings.NAME]``.
        summary: One line for ``hierwrap list``.
    """
    is_word = isinstance(name, str) and name.replace("-", "_").isidentifier()
    if not is_word or name.lower() in _BUILT_IN:
        raise InputError(f"{quote(name)} cannot name an executor. Choose a word that is not taken.")
    if not isinstance(build, str):
        check_function("build", build)
    check_choice("kind of actions", actions, ["discrete", "continuous", "either"])
    defaults = {
        k.lower(): tuple(v) if isinstance(v, list) else v for k, v in (settings or {}).items()
    }
    own = {"build": build, "actions": actions, "defaults": defaults}
    EXECUTORS[name.lower()] = _registered(summary, "AlgorithmSettings", **own)


def find_executor(name: str) -> ExecutorEntry:
    check_choice("executor", name, EXECUTORS)
    require(*EXECUTORS[name].extra)
    return EXECUTORS[name]
