"""The executors that ``--executor`` can name."""

from dataclasses import dataclass

from hierwrap.core.errors import check_choice, require

_TRAIN = ("train", "torch", "tianshou", "safetensors", "matplotlib", "scipy")
_SB3 = ("sb3", "stable_baselines3", "sb3_contrib", "safetensors", "matplotlib")


@dataclass(frozen=True)
class Executor:
    """String entry points, so that listing executors imports none of them.

    Args:
        recipe: The module that trains and evaluates it.
        settings: Its dataclass of settings.
        extra: The extra that it needs, followed by that extra's modules.
        learner: The class that the recipe builds, where one recipe serves several.
        table: The executor whose table of settings it shares, so that they compare on equal terms.
    """

    summary: str
    recipe: str
    settings: str
    extra: tuple[str, ...]
    learner: str = ""
    table: str = ""


def _team(summary: str, module: str, learner: str, extra: tuple[str, ...] = _TRAIN) -> Executor:
    home = f"hierwrap.runs.team.learners.{module}"
    entry_points = "hierwrap.runs.team.recipe", f"{home}:Settings"
    table = "qmix" if module == "q" else ""
    return Executor(summary, *entry_points, extra, f"{home}:{learner}", table)


def _text(summary: str) -> Executor:
    home, extra = "hierwrap.runs.text", ("llm", "torch", "transformers", "peft", "accelerate")
    return Executor(
        summary, f"{home}.recipe", f"{home}.settings:Multi2Settings", extra, table="multi2"
    )


EXECUTORS = {
    "qmix": _team("QMIX, on Tianshou", "q", "QMIXLearner"),
    "vdn": _team("value decomposition, on Tianshou", "q", "VDNLearner"),
    "independent-q": _team("independent Q-learning, on Tianshou", "q", "IndependentQLearner"),
    "independent-ppo": _team(
        "PPO with shared weights, on Tianshou", "ppo", "IndependentPPOLearner"
    ),
    "mappo": _team("PPO with a central critic, on Tianshou", "ppo", "MAPPOLearner"),
    "sb3-ppo": _team("Stable-Baselines3's PPO, with shared weights", "sb3", "SB3Learner", _SB3),
    "multi2": _text("Multi²: a cloned LLM planner, and an LLM executor with implicit Q-learning"),
    "multi2-sft": _text("Multi² without RL"),
    "glider": _text("Glider: one adapter as both planner and executor"),
    "single": _text("one LLM without a planner: cloning, then implicit Q-learning"),
    "swiftsage": _text("SwiftSage: a cloned LLM, and a prompted one for when it is stuck"),
    "react": _text("ReAct: a prompted LLM that thinks, then acts"),
    "reflexion": _text("Reflexion: ReAct that tries again after reflecting"),
}


def find_executor(name: str) -> Executor:
    check_choice("executor", name, EXECUTORS)
    require(*EXECUTORS[name].extra)
    return EXECUTORS[name]
