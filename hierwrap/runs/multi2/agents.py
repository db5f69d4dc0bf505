"""The methods that can be compared, and how each is put together to play ScienceWorld."""

from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hierwrap.core.errors import InputError
from hierwrap.envs.scienceworld import Memory, executor_prompt
from hierwrap.envs.scienceworld.deeds import read_report
from hierwrap.envs.scienceworld.options import executor_options
from hierwrap.envs.scienceworld.prompts import surroundings
from hierwrap.policies.baselines.react import ReAct
from hierwrap.policies.baselines.reflexion import Reflexion
from hierwrap.policies.baselines.swiftsage import Agent, SwiftSage
from hierwrap.policies.executors.text.actor import Actor, Decision, View
from hierwrap.policies.llm import LocalLLM
from hierwrap.runs.config import Config
from hierwrap.runs.multi2.settings import Settings
from hierwrap.runs.scienceworld.episodes import Step
from hierwrap.runs.scienceworld.playing import Turn


class Method(NamedTuple):
    """Which of the `Trainer`'s courses a method takes, and the subfolders that it plays with."""

    course: str = ""
    rl: bool = False
    planner: str = ""
    executor: str = ""


METHODS = {
    "multi2": Method("multi2", True, "planner", "executor"),
    "multi2-sft": Method("multi2", False, "planner", "executor-sft"),
    "glider": Method("glider", True, "shared", "shared"),
    "single": Method("flat", True, executor="flat"),
    "swiftsage": Method("flat", False, executor="flat-sft"),
    "react": Method(),
    "reflexion": Method(),
}
_SHIPPED = {"planner": "scienceworld-v1", "executor": "scienceworld-executor-v1"}


class Player:
    """An agent as a ScienceWorld executor. Call it with turns, or `act` in one environment."""

    def __init__(self, agent: Agent, fingerprint: str) -> None:
        self.agent, self.fingerprint = agent, fingerprint
        self._episodes: dict[int, Hashable] = {}

    def __call__(self, turns: Sequence[Turn]) -> list[Decision]:
        for turn in turns:
            if not turn.steps:
                self._episodes[turn.world] = turn.memory.task, turn.memory.observation
        return self.agent([view(turn, self._episodes.get(turn.world)) for turn in turns])

    def act(self, info: dict[str, Any]) -> str:
        """Return the action for the ``info`` that ``reset`` or ``step`` has just given."""
        memory: Memory = info["memory"]
        steps = tuple(Step(*pair) for pair in memory.recent[1:])
        return self([Turn(0, info["subgoal"], memory, steps)])[0][0]


def make_player(config: Config, run: Path | None) -> Player:
    """Return the config's executor, with a run's adapters or else the shipped ones."""
    settings: Settings = config.executor_settings
    stage = METHODS[config.executor].executor
    remedies = {"constrain": settings.constrain, "break_loops": settings.break_loops}
    llm = model(config, adapter(config, run, stage) if stage else None)
    agent: Agent
    if not stage:
        agent = (Reflexion if config.executor == "reflexion" else ReAct)(llm, **remedies)
    else:
        agent = Actor(llm, declares=bool(METHODS[config.executor].planner), **remedies)
    if config.executor == "swiftsage":
        agent = SwiftSage(agent, ReAct(model(config, None), **remedies), settings.patience)
    return Player(agent, f"{config.executor} {llm.fingerprint} {remedies}")


def model(config: Config, adapter: str | None) -> LocalLLM:
    settings: Settings = config.executor_settings
    return LocalLLM(
        None if adapter else settings.model,
        adapter,
        temperature=settings.temperature,
        max_tokens=settings.max_tokens,
        seed=config.seed,
    )


def adapter(config: Config, run: Path | None, stage: str) -> str:
    """Return the folder of a run's adapter, or the name of the shipped one."""
    if run is not None and (run / stage).is_dir():
        return str(run / stage)
    if run is None and stage in _SHIPPED and config.executor_settings.model == Settings.model:
        return _SHIPPED[stage]
    lack = f"{run} has no" if run else "For this model and executor, hierwrap ships no"
    raise InputError(
        f"{lack} {stage!r} adapter. Train one with `hierwrap train PRESET --executor "
        f"{config.executor}`, and evaluate that run's folder."
    )


def view(turn: Turn, episode: Hashable) -> View:
    memory = turn.memory
    return View(
        prompt=executor_prompt(memory, turn.subgoal),
        options=executor_options(memory, turn.subgoal),
        repeated=_repeated(memory),
        task=memory.task,
        scene=surroundings(memory),
        history=[(step.action, step.observation) for step in turn.steps],
        idle=_idle([step.score for step in turn.steps]),
        episode=episode,
    )


def _repeated(memory: Memory) -> set[str]:
    """Waiting and measuring are meant to recur, and so are left out."""
    again = (step for step, count in Counter(memory.recent).items() if count > 1)
    deeds = ((action, read_report(action, seen)) for action, seen in again)
    return {action for action, deed in deeds if not deed or deed.verb not in ("wait", "measure")}


def _idle(scores: list[int]) -> int:
    return len(scores) - 1 - scores.index(max(scores)) if scores else 0
