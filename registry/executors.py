"""The executors that ``--executor`` can name."""

from dataclasses import dataclass

from hierwrap.core.errors import check_choice, require


@dataclass(frozen=True)
class Executor:
    """String entry points, so that listing executors imports none of them.

    Args:
        recipe: The module that trains and evaluates it.
        settings: Its dataclass of settings.
        extra: The extra that it needs, followed by that extra's modules.
        learner: The class that the recipe builds, where one recipe serves several.
    """

    summary: str
    recipe: str
    settings: str
    extra: tuple[str, ...]
    learner: str = ""


def _team(summary: str, module: str, learner: str, *extra: str) -> Executor:
    home = f"hierwrap.policies.executors.{module}"
    extra = extra or ("train", "torch", "tianshou", "safetensors", "matplotlib")
    return Executor(
        summary, "hierwrap.runs.team.recipe", f"{home}:Settings", extra, f"{home}:{learner}"
    )


EXECUTORS = {
    "qmix": _team("QMIX, on Tianshou", "q_learners", "QMIXLearner"),
    "vdn": _team("value decomposition, on Tianshou", "q_learners", "VDNLearner"),
    "independent-q": _team(
        "independent Q-learning, on Tianshou", "q_learners", "IndependentLearner"
    ),
}


def find_executor(name: str) -> Executor:
    check_choice("executor", name, EXECUTORS)
    require(*EXECUTORS[name].extra)
    return EXECUTORS[name]
