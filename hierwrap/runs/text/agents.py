"""The methods that can be compared, and how each is put together to play."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from hierwrap.core.episodes import Step, memory_of
from hierwrap.core.errors import InputError
from hierwrap.core.specs import PlannerLike
from hierwrap.core.text_task import Prompts, TextTask
from hierwrap.policies.baselines.react import ReAct
from hierwrap.policies.baselines.reflexion import Reflexion
from hierwrap.policies.baselines.swiftsage import Agent, SwiftSage
from hierwrap.policies.executors.text.actor import Actor, Decision, View
from hierwrap.policies.llm import LocalLLM, specs
from hierwrap.policies.llm.caching import CachingLLM
from hierwrap.registry.text_tasks import find_text_task
from hierwrap.runs.config import Config
from hierwrap.runs.text.playing import Turn
from hierwrap.runs.text.settings import Multi2Settings
from hierwrap.wrappers.actions import split_done


class Method(NamedTuple):
    """Which of the `Trainer`'s procedures a method takes, and the subfolders that it plays with."""

    procedure: str = ""
    rl: bool = False
    planner: str = ""
    executor: str = ""
    online: bool = False


METHODS = {
    "multi2": Method("multi2", True, "planner", "executor"),
    "multi2-online": Method("multi2", True, "planner", "executor-online", online=True),
    "multi2-sft": Method("multi2", False, "planner", "executor-sft"),
    "glider": Method("glider", True, "shared", "shared"),
    "single": Method("flat", True, executor="flat"),
    "swiftsage": Method("flat", False, executor="flat-sft"),
    "react": Method(),
    "reflexion": Method(),
}
_SERVED = "openai:"


class Player:
    """An agent as a text executor. Call it with turns, or `act` in one environment."""

    def __init__(
        self, agent: Agent, prompts: Prompts, fingerprint: str, models: Sequence[CachingLLM]
    ) -> None:
        self._models = models
        self.agent, self.fingerprint, self._prompts = agent, fingerprint, prompts
        self._episodes: dict[int, tuple[str, str]] = {}
        self._steps: list[Step] = []
        self._last: tuple[str, bool] | None = None

    @property
    def tokens_used(self) -> int:
        return sum(llm.tokens_used for llm in self._models)

    def __call__(self, turns: Sequence[Turn]) -> list[Decision]:
        return self.agent([self._view(turn) for turn in turns])

    def act(self, info: dict[str, Any]) -> str:
        """Return the action for the ``info`` that ``reset`` or ``step`` has just given."""
        memory = memory_of(info)
        if self._last is None or len(memory.recent) <= 1:
            self._steps = []
        else:
            self._steps.append(Step.from_info(info, subgoal=self._last[0], done=self._last[1]))
        ((action, _),) = self([Turn(0, info["subgoal"], memory, tuple(self._steps))])
        self._last = info["subgoal"], split_done(action)[1]
        return action

    def _view(self, turn: Turn) -> View:
        world, subgoal, memory, steps = turn
        if not steps or world not in self._episodes:
            self._episodes[world] = memory.task, memory.observation
        own = takewhile(lambda step: step.subgoal == subgoal and not step.done, reversed(steps))
        scores = [step.score for step in steps]
        return View(
            prompt=self._prompts.executor(memory, subgoal, len(list(own))),
            options=self._prompts.options(memory, subgoal),
            repeated=self._prompts.repeated(memory),
            task=memory.task,
            scene=self._prompts.scene(memory),
            history=[(step.action, step.observation) for step in steps],
            idle=len(scores) - 1 - scores.index(max(scores)) if scores else 0,
            episode=self._episodes[world],
            opening=self._episodes[world][1],
            world=world,
        )


def given_arguments(config: Config) -> dict[str, Any]:
    return {key.lower(): value for key, value in config.env_arguments.items()}


def text_task(config: Config) -> TextTask:
    return find_text_task(config.env_id, given_arguments(config).get("prompt"))


def make_player(config: Config, run: Path | None) -> Player:
    """Return the config's executor, with a run's adapters or else the shipped ones."""
    settings: Multi2Settings = config.executor_settings
    stage = METHODS[config.executor].executor
    remedies = {"constrain": settings.constrain, "break_loops": settings.break_loops}
    is_served = served(config)
    llm = model(config, adapter(config, run, stage) if stage and not is_served else None)
    models = [llm]
    agent: Agent
    if not stage:
        agent = (Reflexion if config.executor == "reflexion" else ReAct)(llm, **remedies)
    else:
        agent = Actor(
            llm, declares=bool(METHODS[config.executor].planner), tidies=is_served, **remedies
        )
    if config.executor == "swiftsage":
        models.append(model(config, None))
        agent = SwiftSage(agent, ReAct(models[-1], **remedies), settings.patience)
    # The first release's prompted agents read less, and their episodes must not be mixed in.
    version = " conversation" * (not isinstance(agent, Actor))
    fingerprint = f"{config.executor} {llm.fingerprint} {remedies}{version}"
    return Player(agent, text_task(config).prompts, fingerprint, models)


def served(config: Config) -> bool:
    return config.executor_settings.model.startswith(_SERVED)


def load_planner(config: Config, run: Path | None) -> PlannerLike:
    """Return the planner that was trained with the executor, unless the config names another."""
    stage = METHODS[config.executor].planner
    if config.planner or not stage:
        return config.planner or "none"
    if served(config):
        return model(config, None)
    found = adapter(config, run, stage)
    settings: Multi2Settings = config.executor_settings
    if settings.temperature:
        return model(config, found)
    return f"lora:{found}" + f"?max_tokens={settings.max_tokens}" * (settings.max_tokens > 150)


def env_arguments(config: Config, run: Path | None) -> dict[str, Any]:
    taught = {"prompt": text_task(config).prompt, "queue": config.executor_settings.whole_plan}
    return {
        **({} if config.planner else taught),
        **given_arguments(config),
        "planner": load_planner(config, run),
    }


def model(config: Config, adapter: str | None) -> CachingLLM:
    """Return the served model, or else the backbone, bare or with an adapter."""
    settings: Multi2Settings = config.executor_settings
    if served(config):
        return specs.openai(settings.model.removeprefix(_SERVED))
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
    shipped = text_task(config).adapters
    if run is None and stage in shipped and config.executor_settings.model == Multi2Settings.model:
        return shipped[stage]
    lack = f"{run} has no" if run else "For this model and executor, hierwrap ships no"
    raise InputError(
        f"{lack} {stage!r} adapter. Train one with `hierwrap train PRESET --executor "
        f"{config.executor}`, and evaluate that run's folder."
    )
